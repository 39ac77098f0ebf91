"""Records to and from the journal's table."""

from datetime import datetime
from functools import partial
from typing import Any

import orjson

from fencepost_impl.clock import to_micros
from fencepost_impl.issuance.held import Version
from fencepost_impl.issuance.validation import encoded, keccak, parse_record, remember_valid
from fencepost_impl.issuance.values import MEMBERS, IssuanceError, Record
from fencepost_impl.pipeline import Row, Statement
from fencepost_spec.issuance import TABLE, Code

# Times travel as the server keeps them, in microseconds since 2000. A datetime cannot hold all that a
# damaged column can, and decimal arithmetic is slow.
COLUMNS = """record::text, request_id, revision, phase, lease_token, timestamptz_send(lease_until),
    timestamptz_send(next_attempt_at), timestamptz_send(created_at), timestamptz_send(updated_at)"""
_YEAR_2000_MS = 946_684_800_000
_READ = f"SELECT {COLUMNS} FROM {TABLE} WHERE request_id = %s"
_LOCK = f"{_READ} FOR UPDATE"
# The subquery hands the row up only once it has the lock, so the clock is read after any wait.
_LOCK_THEN_TIME = f"SELECT clock_timestamp(), locked.* FROM ({_LOCK}) AS locked"

INSTANT = "timestamptz 'epoch' + %s::interval"
INSERT_INTO = f"""
INSERT INTO {TABLE}
    (record, request_id, revision, phase, lease_token, lease_until, next_attempt_at, created_at, updated_at)
"""
# In the statements that use these, the server writes the times, which spares a round trip to fetch its clock.
_INSTANT_NOW = "date_trunc('milliseconds', clock_timestamp(), 'UTC') AS instant"
_MS = "LATERAL (SELECT (extract(epoch FROM instant) * 1000)::bigint AS ms) AS counted"
_INSERT_NOW = f"""{INSERT_INTO}
SELECT %s::jsonb || jsonb_build_object('nextAttemptAtMs', ms, 'createdAtMs', ms, 'updatedAtMs', ms),
    %s, %s, %s, NULL, NULL, instant, instant, instant
FROM (SELECT {_INSTANT_NOW}) AS clock, {_MS}
WHERE ms >= 0
ON CONFLICT (request_id) DO NOTHING RETURNING created_at"""

# The lease is tested once more, because the process may have stalled since it read the clock.
_UPDATE = f"""
UPDATE {TABLE}
SET record = %s, revision = %s, phase = %s, lease_token = %s,
    lease_until = {INSTANT}, next_attempt_at = {INSTANT}, updated_at = {INSTANT}
WHERE request_id = %s AND revision = %s AND clock_timestamp() < {INSTANT}
RETURNING ctid::text, xmin::text"""

# A promoted standby or another database may reuse a version, but not with this token and revision.
_LOCK_UNCHANGED = f"""
SELECT FROM {TABLE} WHERE ctid = %s::tid AND xmin = %s::xid AND lease_token = %s AND revision = %s
FOR UPDATE"""
# Only the members that change are sent, since parsing JSON is much of the server's work.
_UPDATE_NOW = f"""
UPDATE {TABLE}
SET record = (record - %s::text[]) || (%s::jsonb || jsonb_build_object('updatedAtMs', ms)),
    revision = %s, phase = %s, lease_token = %s, lease_until = {INSTANT}, updated_at = instant
FROM (SELECT {_INSTANT_NOW} FROM ({_LOCK_UNCHANGED}) AS locked) AS clock, {_MS}
WHERE ctid = %s::tid AND ms >= 0 AND ms < %s
RETURNING ctid::text, xmin::text, ms"""


def interval(millis: float | None) -> str | None:
    return None if millis is None else f"{millis} milliseconds"


def read(request_id: str) -> Statement:
    return Statement(_READ, [request_id])


def lock(request_id: str) -> Statement:
    return Statement(_LOCK, [request_id])


def lock_then_time(request_id: str) -> Statement:
    return Statement(_LOCK_THEN_TIME, [request_id])


def insert_now(record: Record) -> Statement:
    """Stores it with database time for its times, which it returns. Does nothing if the id is taken."""
    params = [encoded(record.to_json()).decode(), record.request_id, record.revision, record.phase]
    # Later calls need the id's hash, and here it costs no wait.
    return Statement(_INSERT_NOW, params, partial(keccak, record.request_id))


def update(old: Record, new: Record, lease_until_ms: int | None) -> Statement:
    """Changes no row unless `old` is still current and database time is before `lease_until_ms`."""
    text = encoded(new.to_json())
    values = [text.decode(), new.revision, new.phase, new.lease_token]
    times = map(interval, (new.lease_until_ms, new.next_attempt_at_ms, new.updated_at_ms))
    guard = [old.request_id, old.revision, interval(lease_until_ms)]
    return Statement(_UPDATE, [*values, *times, *guard], partial(remember_valid, text))


def update_now(old: Record, version: Version, new: Record, until_ms: int) -> Statement:
    """Stamps `new` with database time and writes it, if that is before `until_ms` and the row is as it was.

    It returns the new version and the time.
    """
    changes = [(name, now) for name, was, now in zip(MEMBERS, old, new, strict=True) if now is not was]
    removed = ",".join(name for name, value in changes if value is None)
    added = orjson.dumps({name: value for name, value in changes if value is not None}).decode()
    values = [f"{{{removed}}}", added, new.revision, new.phase, new.lease_token, interval(new.lease_until_ms)]
    return Statement(_UPDATE_NOW, [*values, *version, old.lease_token, old.revision, version.ctid, until_ms])


def checked_if_any(row: Row | None) -> Record | None:
    return None if row is None else checked(row)


def checked(row: Row) -> Record:
    """The record in a row of `COLUMNS`, once it is known to be valid and to agree with its columns."""
    try:
        value = orjson.loads(row[0])
    except ValueError:
        raise IssuanceError(Code.RECORD_INVALID, "the record has no canonical form") from None
    record = parse_record(value)
    if (*row[1:5], *map(_millis, row[5:])) != _columns(record):
        raise IssuanceError(Code.PROJECTION_INVALID, "a column disagrees with the record")
    return record


def now_ms(instant: datetime) -> int:
    now = to_micros(instant) // 1000
    if now < 0:
        raise IssuanceError(Code.INVALID_DATABASE_TIME, "the database's clock is before 1970")
    return now


def _millis(sent: bytes | None) -> int | tuple[int, int] | None:
    """A time between two milliseconds equals no number."""
    if sent is None:
        return None
    millis, micros = divmod(int.from_bytes(sent, signed=True), 1000)
    return (millis, micros) if micros else millis + _YEAR_2000_MS


def _columns(record: Record) -> tuple[Any, ...]:
    return (
        record.request_id,
        record.revision,
        record.phase,
        record.lease_token,
        record.lease_until_ms,
        record.next_attempt_at_ms,
        record.created_at_ms,
        record.updated_at_ms,
    )
