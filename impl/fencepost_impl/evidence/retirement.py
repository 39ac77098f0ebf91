"""Which of a `Vault`'s keys are in use, and retiring those that are not. Neither needs a key.

A writer shares a lock on each key that it will use, and a retirement holds that lock alone. Each reads only
once it has the lock, so whichever comes second sees what the first committed.
"""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from fencepost_impl.distinct import distinct
from fencepost_impl.errors import Refused, Unavailable
from fencepost_impl.evidence.vault import Vault
from fencepost_impl.keys import MAX_VERSION
from fencepost_impl.locks import lock_alone, lock_id
from fencepost_impl.migrations.runner import needs_tables
from fencepost_impl.transaction import Database, Result, Statement
from fencepost_spec.commands import Code
from fencepost_spec.evidence import RingName

log = logging.getLogger("fencepost.evidence")

_IN_USE = Statement(f"""
    SELECT {distinct("fencepost.evidence", "key_version")},
           {distinct("fencepost.phone_attempts", "key_version")},
           {distinct("fencepost.evidence", "encode(substring(response FOR 4), 'hex')")}""")
_SHARE_LOCKS = """
    SELECT pg_advisory_xact_lock_shared(%s::bigint) IS NULL,
           pg_advisory_xact_lock_shared(%s::bigint) IS NULL"""
# A retired key is a row of the key history that has no digest. A vault serves every tenant, so its rows
# are under the empty name, which no tenant can have, with the ring's name as their operation.
_RETIRE = """
    INSERT INTO fencepost.counter_keys (ring, tenant, operation, version) VALUES ('vault', '', %s, %s)
    ON CONFLICT DO NOTHING"""
_RETIRED = """
    SELECT operation, version FROM fencepost.counter_keys
    WHERE (tenant, operation, version) IN (('', %s, %s), ('', %s, %s))"""


class KeysInUse(NamedTuple):
    keys: list[int]
    response_keys: list[int]


def record_keys(database: Database) -> KeysInUse:
    """The versions that a `Vault` still needs, ascending."""
    with needs_tables(["evidence"]):
        return _in_use(database.read(_IN_USE)[0])


def retire_record_key(database: Database, ring: str, version: int) -> None:
    """Forbid, for ever, writing under a version of `"keys"` or `"response_keys"`. It can then be dropped.

    Raises the refusal `in_use` while anything stored needs it. It is safe to repeat.
    """
    if ring not in tuple(RingName):
        raise ValueError(f"the ring must be {' or '.join(RingName)}")
    if type(version) is not int or not 1 <= version <= MAX_VERSION:
        raise ValueError(f"a key version must be an integer from 1 to {MAX_VERSION}")
    ring = str(ring)
    with needs_tables(["evidence"]), database.transaction() as tx:
        _, found = tx.run(lock_alone(_lock_id(ring, version)), _IN_USE)
        if version in getattr(_in_use(found), ring):
            raise Refused(
                Code.IN_USE, f"version {version} of {ring} is needed until a sweep removes its rows"
            )
        tx.commit(Statement(_RETIRE, [ring, version]))


def hold_keys(vault: Vault) -> list[Statement]:
    """Keep the newest keys from retiring until the transaction ends. Give the results to `refuse_retired`."""
    newest = [
        (RingName.KEYS.value, vault.keys.newest.version),
        (RingName.RESPONSE_KEYS.value, vault.response_keys.newest.version),
    ]
    return [
        Statement(_SHARE_LOCKS, [_lock_id(*key) for key in newest]),
        Statement(_RETIRED, [part for key in newest for part in key]),
    ]


def refuse_retired(held: Sequence[Result]) -> None:
    _, retired = held
    if retired.row:
        ring, version = retired.row
        problem = f"version {version} of the vault's {ring} is retired; give this process a newer one"
        log.warning(problem)  # inside a command, the caller may learn only that it failed
        raise Unavailable(problem)


def _lock_id(ring: str, version: int) -> int:
    return lock_id("fencepost.vault-key", ring, version)


def _in_use(found: Result) -> KeysInUse:
    records, attempts, responses = found.rows[0]
    response_keys = {int.from_bytes(bytes.fromhex(version)) for version in set(responses) - {None}}
    return KeysInUse(sorted({*records, *attempts} - {None}), sorted(response_keys))
