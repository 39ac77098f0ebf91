"""One scope's rows in PostgreSQL: its lock, its statements and their seals.

A row becomes a `Lane` or a `Record` only here, after its seal is checked, so damage is never sealed again.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from fencepost_impl.clock import to_micros
from fencepost_impl.errors import Refused
from fencepost_impl.keys import Begun, Key
from fencepost_impl.locks import lock_id
from fencepost_impl.pipeline import Chore, Row
from fencepost_impl.transaction import OwnTransaction, Result, Statement
from fencepost_impl.velocity.config import VelocityConfig, name_problem
from fencepost_impl.velocity.rows import Counter, Lane, Record, column_text
from fencepost_spec.velocity import Code, Outcome

_LANE_SEAL = "velocity lane"
_RECORD_SEAL = "velocity record"

_LANE_COLUMNS = ", ".join([*Lane._fields, "seal"])
_LANE_VALUES = ", ".join(["%s"] * (len(Lane._fields) + 1))
RECORD_COLUMNS = ", ".join([*Record._fields, "seal"])
_RECORD_VALUES = ", ".join(["%s"] * (len(Record._fields) + 1))

_FIXED = Record._fields.index("expires_us")  # how many leading columns never change

_LOCK_SHARED = "SELECT pg_advisory_xact_lock_shared(%s::bigint)"
_LOCK_EXCLUSIVE = "SELECT pg_advisory_xact_lock(%s::bigint)"
# One statement, so that a reader without the lock sees the lane as it was at that time.
_TIMED_LANE = f"""
    clock_timestamp(), {_LANE_COLUMNS} FROM (SELECT 1) AS one
    LEFT JOIN fencepost.velocity_lane ON namespace = %s AND tenant = %s"""
_CLOCK_AND_LANE = f"SELECT {_TIMED_LANE}"
_INSERT_LANE = f"INSERT INTO fencepost.velocity_lane ({_LANE_COLUMNS}) VALUES ({_LANE_VALUES})"
_UPDATE_LANE = f"""
    UPDATE fencepost.velocity_lane SET ({_LANE_COLUMNS}) = ({_LANE_VALUES})
    WHERE namespace = %s AND tenant = %s"""

_RECORDS = f"SELECT {RECORD_COLUMNS} FROM fencepost.velocity_journal"
_OF_SCOPE = f"{_RECORDS} WHERE namespace = %s AND tenant = %s"
_BY_DIGEST = f"{_RECORDS} WHERE digest = %s"
_BY_DIGESTS = f"{_RECORDS} WHERE digest = ANY(%s)"
_SETTLED_ABOVE = f"{_OF_SCOPE} AND position > %s ORDER BY position LIMIT %s"
_UNRESOLVED = f"{_OF_SCOPE} AND position IS NULL AND expires_us > %s ORDER BY expires_us, digest LIMIT %s"
_INSERT_RECORD = f"""
    INSERT INTO fencepost.velocity_journal ({RECORD_COLUMNS}) VALUES ({_RECORD_VALUES})
    ON CONFLICT (digest) DO NOTHING"""
_UPDATE_RECORD = """
    UPDATE fencepost.velocity_journal
    SET expires_us = %s, outcome = %s, snapshots = %s, position = %s, seal = %s WHERE digest = %s"""
_UPDATE_UNCHANGED = f"{_UPDATE_RECORD} AND ({RECORD_COLUMNS}) IS NOT DISTINCT FROM ({_RECORD_VALUES})"

# Only under the scope's lock: replay trusts that no smaller position is still to be committed.
_DRAW = "SELECT nextval('fencepost.velocity_position')"
_DRAW_CLOCK_AND_LANE = f"{_DRAW}, {_TIMED_LANE}"


@lru_cache(maxsize=1024)
def scope_lock(scope: tuple[str, str], *, shared: bool) -> Statement:
    return Statement(_LOCK_SHARED if shared else _LOCK_EXCLUSIVE, (lock_id("velocity", *scope),))


@lru_cache(maxsize=1024)  # between two renewals, every attempt reads the very same row
def _intact_lane(key: Key, row: Row) -> Lane:
    *fields, seal = row
    if not key.verify(seal, _LANE_SEAL, *fields):
        raise Refused(Code.DAMAGED, "the lane was edited, or was sealed with another journal key")
    return Lane(*fields)


class View(NamedTuple):
    """What a transaction saw once it held the scope's lock."""

    now: int
    lane: Lane  # of generation 0 if there is no row
    results: list[Result]


class Draft(NamedTuple):
    """The columns of a record that never change, and their share of its seal."""

    fingerprint: bytes
    fixed: Row
    seal: Begun

    def row(
        self,
        expires_us: int,
        outcome: str = Outcome.PENDING,
        snapshots: str | None = None,
        position: int | None = None,
    ) -> Row:
        rest = (expires_us, outcome, snapshots, position)
        return (*self.fixed, *rest, self.seal.mac(*rest))


class Journal:
    def __init__(self, config: VelocityConfig, tenant: str) -> None:
        if problem := name_problem("the tenant", tenant):
            raise Refused(Code.INVALID, problem)
        self.scope = (config.namespace, tenant)
        self._key = config.sealing_key

    def digest(self, attempt_id: str) -> bytes:
        return self._key.begun("velocity attempt", *self.scope).mac(attempt_id)

    def enter(
        self, tx: OwnTransaction, *statements: Statement, shared: bool, meanwhile: Chore | None = None
    ) -> View:
        """Take the lock, run the statements, and read the lane and the clock, in one round trip."""
        _, *results, last = tx.run(
            scope_lock(self.scope, shared=shared), *statements, self.clock_and_lane(meanwhile)
        )
        return View(*self.open_lane(*last.rows), results)

    def enter_to_settle(self, tx: OwnTransaction, meanwhile: Chore | None) -> tuple[int, Lane, int]:
        """`enter` for an attempt's result. Gives the time, the lane and a new position."""
        lock = scope_lock(self.scope, shared=True)
        [found] = tx.run(lock, Statement(_DRAW_CLOCK_AND_LANE, self.scope, meanwhile))[1].rows
        return *self.open_lane(found[1:]), found[0]

    def clock_and_lane(self, meanwhile: Chore | None = None) -> Statement:
        return Statement(_CLOCK_AND_LANE, self.scope, meanwhile)

    def open_lane(self, found: Row) -> tuple[int, Lane]:
        now, row = to_micros(found[0]), found[1:]
        if row[0] is None:
            return now, Lane(*self.scope)
        return now, _intact_lane(self._key, row)

    def save_lane(self, lane: Lane, *, new: bool = False) -> Statement:
        row = (*lane, self._key.mac(_LANE_SEAL, *lane))
        return Statement(_INSERT_LANE, row) if new else Statement(_UPDATE_LANE, (*row, *self.scope))

    def sealed(self, record: Record) -> Row:
        return (*record, self._key.mac(_RECORD_SEAL, *record))

    def draft(self, digest: bytes, fingerprint: bytes, window_us: int, counters: Sequence[Counter]) -> Draft:
        fixed = (digest, *self.scope, fingerprint, window_us, column_text(counters))
        return Draft(fingerprint, fixed, self._key.begun(_RECORD_SEAL).then(*fixed))

    def intact(self, row: Row) -> Record | None:
        *fields, seal = row
        return Record(*fields) if self._key.verify(seal, _RECORD_SEAL, *fields) else None

    def open_records(self, result: Result) -> list[Record]:
        records = []
        for row in result.rows:
            record = self.intact(row)
            if record is None:
                raise Refused(Code.DAMAGED, f"the journal record with digest {row[0].hex()} has a bad seal")
            records.append(record)
        return records

    def open_record(self, result: Result) -> Record | None:
        return self.open_records(result)[0] if result.rows else None

    def find(self, digest: bytes) -> Statement:
        return Statement(_BY_DIGEST, [digest])

    def find_again(self, records: Sequence[Record]) -> Statement:
        return Statement(_BY_DIGESTS, [[record.digest for record in records]])

    def settled_above(self, position: int, limit: int) -> Statement:
        return Statement(_SETTLED_ABOVE, (*self.scope, position, limit))

    def unresolved(self, now: int, limit: int) -> Statement:
        return Statement(_UNRESOLVED, (*self.scope, now, limit))

    def draw_positions(self, count: int) -> Statement:
        return Statement(f"{_DRAW} FROM generate_series(1, %s::integer)", [count])

    def insert(self, row: Row) -> Statement:
        return Statement(_INSERT_RECORD, row)

    def update(self, row: Row, only_from: Row = ()) -> Statement:
        """With `only_from`, it changes nothing unless the stored row is that one in every column."""
        params = (*row[_FIXED:], row[0], *only_from)
        return Statement(_UPDATE_UNCHANGED if only_from else _UPDATE_RECORD, params)
