"""A lockout's versions, and the guard that orders a change against the work it would stop."""

from datetime import datetime
from typing import NamedTuple

from fencepost_impl.clock import to_micros
from fencepost_impl.counters.retention import pin
from fencepost_impl.counters.windows import Meter
from fencepost_impl.errors import Unavailable
from fencepost_impl.locks import lock_id
from fencepost_impl.transaction import Database, Result, Statement

_LATEST = """
    SELECT version, starts_at, expires_at, ended_at FROM fencepost.lockouts
    WHERE root = {} ORDER BY version DESC LIMIT 1"""
_WITH_KEYS = "SELECT {}, latest.* FROM (SELECT 1) AS always LEFT JOIN ({}) AS latest ON true"
_ADD = """
    INSERT INTO fencepost.lockouts (root, command_id, version, starts_at, expires_at, ended_at)
    VALUES (%s, %s, %s, %s, %s, %s)"""


class Lockout(NamedTuple):
    version: int
    start: datetime
    expiry: datetime
    ended: datetime | None

    def in_force(self, now: datetime) -> bool:
        return self.ended is None and now < self.expiry

    def snapshot(self) -> dict[str, int | None]:
        return {
            "version": self.version,
            "start_us": to_micros(self.start),
            "expires_us": to_micros(self.expiry),
            "ended_us": to_micros(self.ended) if self.ended else None,
        }


def guard(tenant: str, operation: str, user: str, *, shared: bool) -> Statement:
    """An advisory lock, because a user who was never locked out has no row to lock."""
    function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    return Statement(
        f"SELECT {function}(%s::bigint)", [lock_id("fencepost.lockout", tenant, operation, user)]
    )


def read_latest(meter: Meter) -> Statement:
    root = meter.root("subject")
    return Statement(_LATEST.format(root.sql), root.params)


def latest(found: Result) -> Lockout | None:
    return Lockout(*found.row) if found.row else None


def current(database: Database, meter: Meter) -> Lockout | None:
    """With no lock held, only one snapshot for both shows that the ring could have found the row."""
    keys, lockout = meter.history.recorded(), read_latest(meter)
    params = [*(keys.params or ()), *(lockout.params or ())]
    (found,) = database.read(Statement(_WITH_KEYS.format(keys.sql, lockout.sql), params))
    recorded, version, *times = found.rows[0]
    if meter.history.fit(recorded) is None:
        raise Unavailable("the counter keys omit, replace or predate a key that has been used")
    return Lockout(version, *times) if version else None


def add(root: bytes, command_id: str, lockout: Lockout) -> list[Statement]:
    """The window must be locked."""
    return [Statement(_ADD, [root, command_id, *lockout]), pin(root, lockout.ended or lockout.expiry)]
