"""The `damage` call of the `evidence` and `captcha` suites."""

from collections.abc import Sequence

from fencepost_impl.errors import Unavailable
from fencepost_impl.transaction import Database, Statement

_TICK = "interval '1 microsecond'"
_LAST = "length(response) - 1"
_ALTERED = {
    **{digest: f"sha256({digest})" for digest in ("verifier", "binding", "proof", "lookup", "seal")},
    "response": f"set_byte(response, {_LAST}, mod(get_byte(response, {_LAST}) + 1, 256))",
    "tenant": "tenant || 'x'",
    "kind": "CASE kind WHEN 'phone_reset' THEN 'reset_grant' WHEN 'reset_grant' THEN 'captcha'"
    " ELSE 'phone_reset' END",
    "key_version": "key_version + 1",
    "generation": "generation + 1",
    "expires_at": f"expires_at + {_TICK}",
    "issued_at": f"issued_at - {_TICK}",
}
_LOCK = "SELECT FROM fencepost.evidence WHERE id = ANY(%s::text[]) FOR UPDATE"
_SET = "UPDATE fencepost.phone_attempts SET"
_OF_ATTEMPT = {
    "attempt": f"{_SET} charged_at = charged_at + {_TICK}",
    "attempt.fingerprint": f"{_SET} fingerprint = sha256(fingerprint)",
    "attempt.snapshots": f"""{_SET} snapshots = regexp_replace(snapshots, '"[0-9]+"', '"0"', 'g')""",
    "attempt.row": "DELETE FROM fencepost.phone_attempts",
}
_SWAP = """
    UPDATE fencepost.evidence AS one SET {} FROM fencepost.evidence AS other
    WHERE (one.id, other.id) IN ((%(id)s, %(swap)s), (%(swap)s, %(id)s))"""


def damage(database: Database, id: str, columns: Sequence[str], swap: str | None) -> bool:
    """Alter these columns of a record, or exchange them with another's. Gives whether it was done."""
    ids = sorted({id, swap or id})
    changes = {name: _ALTERED[name] for name in columns if name not in _OF_ATTEMPT}
    writes = [
        Statement(f"{_OF_ATTEMPT[name]} WHERE id = %s", [id]) for name in columns if name in _OF_ATTEMPT
    ]
    if changes and swap:
        assignments = ", ".join(f"{name} = other.{name}" for name in changes)
        writes.append(Statement(_SWAP.format(assignments), {"id": id, "swap": swap}))
    elif changes:
        assignments = ", ".join(f"{name} = {value}" for name, value in changes.items())
        writes.append(Statement(f"UPDATE fencepost.evidence SET {assignments} WHERE id = %s", [id]))
    try:
        with database.transaction() as tx:
            if tx.run(Statement(_LOCK, [ids]))[0].rowcount < len(ids):
                return False
            tx.commit(*writes)
    except Unavailable as error:
        if error.constraint:
            return False
        raise
    return True
