"""Prune ended windows and retire old keys.

Both hold the key history exclusively while they delete. Otherwise a charge that had found a root through an
alias, and one that came after the alias was deleted, would count one value in two windows.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from fencepost_impl.clock import from_micros
from fencepost_impl.counters.windows import COUNTERS, KeyHistory, key_history_lock
from fencepost_impl.errors import Refused, Unavailable
from fencepost_impl.keys import KeyRing
from fencepost_impl.pipeline import Row
from fencepost_impl.transaction import Database, Statement
from fencepost_spec.commands import Code

BATCH = 500  # rows that retiring a key reads or changes at a time

_OURS = "tenant = %(tenant)s AND operation = %(operation)s"

# The lock keeps the rows where they are, so their addresses save a look into the primary key for each.
# The limit is a subquery. As a bare parameter it would have each call on a large table planned afresh.
_PRUNE = f"""
    DELETE FROM fencepost.counter_windows WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM fencepost.counter_windows
        WHERE {_OURS} AND ends_at <= (SELECT clock_timestamp()) AND pinned_to IS NULL
        ORDER BY ends_at LIMIT (SELECT %(limit)s::bigint)))"""
_KEYS = f"SELECT version, digest IS NULL FROM fencepost.counter_keys WHERE {_OURS} AND ring = %(ring)s"
# In the order of the index. Not EXISTS, for which the planner may hash every alias once for each page.
_PAGE = f"""
    SELECT (pinned_to IS NULL OR greatest(pinned_to, ends_at) > statement_timestamp()) AND %(version)s >= (
            SELECT coalesce(max(key_version), 0) FROM fencepost.counter_aliases WHERE root = w.root),
        root, pinned_to IS NULL, ends_at
    FROM fencepost.counter_windows AS w
    WHERE {_OURS} AND (pinned_to IS NULL, ends_at) > (%(unpinned)s, %(end)s)
    ORDER BY pinned_to IS NULL, ends_at FETCH FIRST %(limit)s ROWS WITH TIES"""
_DROP_ALIASES = """
    DELETE FROM fencepost.counter_aliases WHERE root = ANY(%(ids)s::bytea[]) AND key_version <= %(version)s"""
_RETIRE = f"UPDATE fencepost.counter_keys SET digest = NULL WHERE {_OURS} AND version = %(version)s"
_USERS = """
    SELECT tenant, operation FROM fencepost.counter_keys
    WHERE ring = %s AND version = %s AND digest IS NOT NULL ORDER BY 1, 2"""


class Filed(NamedTuple):
    """What is filed under a history's keys. The SQL is given `tenant`, `operation` and `version`."""

    what: str
    page: str  # the `limit` rows after a cursor, each as: whether it needs the key, its ID, its cursor
    start: Mapping[str, object]  # the cursor's parameters, as they are for the first page
    drop: str | None = None  # unfiles the rows with these `ids` from the key

    def read(self, params: Mapping[str, object], after: Row | None) -> Statement:
        cursor = dict(zip(self.start, after[2:], strict=True)) if after else self.start
        return Statement(self.page, {**params, **cursor})


_WINDOWS = Filed("a window or lockout", _PAGE, {"unpinned": False, "end": from_micros(-1)}, _DROP_ALIASES)


def prune_windows(database: Database, tenant: str, operation: str, limit: int = 100) -> int:
    """Delete up to `limit` windows that have ended, with their aliases. Returns how many."""
    if limit < 1:
        raise ValueError("limit must be at least 1")
    prune = Statement(_PRUNE, {"tenant": tenant, "operation": operation, "limit": limit})
    return database.write(_lock(tenant, operation), prune)[-1].rowcount


def retire_key(
    database: Database, tenant: str, operation: str, version: int, ring: str = COUNTERS, batch: int = BATCH
) -> None:
    """Stop needing the oldest key. From then on a ring may have it or not.

    Attempts wait for `batch` windows at a time. After `Unavailable` or `OutcomeUnknown`, call it again.
    """
    if ring not in (COUNTERS, "evidence"):
        raise ValueError("only the rings counters and evidence have windows; see captcha.retire_token_key")
    retire(database, tenant, operation, version, ring, _WINDOWS, batch)


def retire(
    database: Database, tenant: str, operation: str, version: int, ring: str, filed: Filed, batch: int = BATCH
) -> None:
    """Retire a key of any history, unless something is filed under it and no newer one."""
    if batch < 1:
        raise ValueError("batch must be at least 1")
    params = {"tenant": tenant, "operation": operation, "version": version, "ring": ring, "limit": batch}
    # No lock: once a newer key is recorded every write files under it, so a row that passes stays passed.
    with database.transaction() as tx:
        keys = tx.run(Statement(_KEYS, params))[0].rows
        if any(retired and each >= version for each, retired in keys):
            return
        live = sorted(each for each, retired in keys if not retired)
        if len(live) < 2 or live[0] != version:
            raise Refused(
                Code.CONFLICT, f"only the oldest of two or more keys can retire; {live} are recorded"
            )
        after = None
        while page := tx.run(filed.read(params, after))[0].rows:
            if any(needs_the_key for needs_the_key, *_ in page):
                raise Refused(Code.IN_USE, f"{filed.what} is known by no newer key; prune once it has ended")
            after = page[-1]

    # The key is marked last, or a ring that still has it could find a closed lockout that others cannot.
    lock, mark, after = _lock(tenant, operation), Statement(_RETIRE, params), None
    if filed.drop is None:
        database.write(lock, mark)
        return
    while True:
        with database.transaction() as tx:
            page = tx.run(lock, filed.read(params, after))[-1].rows
            drop = Statement(filed.drop, {**params, "ids": [id for _, id, *_ in page]})
            if len(page) < batch:
                tx.commit(drop, mark)
                return
            tx.commit(drop)
        after = page[-1]


def record_keys(database: Database, keys: KeyRing, tenant: str, operation: str, ring: str = COUNTERS) -> None:
    """Record a ring's new keys as an attempt would, so that an idle operation's old key can retire."""
    history = KeyHistory(keys, tenant, operation, ring)
    with database.transaction() as tx:
        fit = history.fit(tx.run(*history.lock())[-1].value)
        if fit is None:
            raise Unavailable("these keys omit, replace or predate a key that has been used")
        tx.commit(*history.record(fit))


def users_of_key(database: Database, version: int, ring: str = COUNTERS) -> list[tuple[str, str]]:
    """Each tenant and operation for which this key is recorded and not retired."""
    return database.read(Statement(_USERS, [ring, version]))[0].rows


def pin(root: bytes, until: datetime) -> Statement:
    """Keep a locked window for ever, and until then keep it reachable too."""
    return Statement("UPDATE fencepost.counter_windows SET pinned_to = %s WHERE root = %s", [until, root])


def _lock(tenant: str, operation: str) -> Statement:
    return Statement("SELECT pg_advisory_xact_lock(%s::bigint)", [key_history_lock(tenant, operation)])
