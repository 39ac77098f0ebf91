"""One step of a supervisor: a transaction that decides, one script, and a transaction that records its reply.

No lock is held while the script runs. The lane's revision tells the second transaction whether the first
one's decision still stands.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from fencepost_impl.clock import from_micros
from fencepost_impl.errors import Refused
from fencepost_impl.transaction import Database, Statement, Transaction
from fencepost_impl.velocity.cache import Cache, MarkerLost, Stage, Term
from fencepost_impl.velocity.config import VelocityConfig
from fencepost_impl.velocity.journal import Journal, View
from fencepost_impl.velocity.rows import NO_WINDOW, Lane, Record, Window, column_text
from fencepost_spec.velocity import Code, Did, LaneState, Outcome


@dataclass(frozen=True)
class Progress:
    """What one step did, and the lane as it left it."""

    did: Did
    records: int  # replayed, assumed, or passed by the floor
    generation: int
    lease_end: datetime


class _Plan(NamedTuple):
    """What the deciding transaction chose, and the lane as it left it."""

    aim: Did
    lane: Lane
    term: Term
    records: Sequence[Record] = ()

    @property
    def epoch(self) -> str:
        assert self.lane.epoch, "only an acquired lane has no epoch"
        return self.lane.epoch


class Recovery:
    def __init__(self, database: Database, journal: Journal, cache: Cache, config: VelocityConfig) -> None:
        self._database = database
        self._journal = journal
        self._cache = cache
        self._config = config

    def step(self, owner: str) -> Progress:
        plan = self._decide(owner)
        try:
            match plan.aim:
                case Did.FENCED:
                    return self._fence(plan)
                case Did.REPLAYED:
                    return self._replay(plan)
                case Did.RESOLVED:
                    return self._assume(plan)
                case Did.WARMING:
                    return self._advance(plan, "replaying", LaneState.REPLAYING)
                case Did.PUBLISHED:
                    return self._advance(plan, "published", LaneState.PUBLISHED)
                case Did.ACTIVATED:
                    return self._advance(plan, "confirmed", LaneState.HEALTHY)
                case Did.RENEWED:
                    return self._renew(plan)
                case _:
                    return _progress(Did.WAITING, plan.lane)
        except MarkerLost:
            return self._start_over(plan)

    def _decide(self, owner: str) -> _Plan:
        with self._database.transaction() as tx:
            now, found, _ = self._journal.enter(tx, shared=False)
            term = Term(earliest=now - self._config.skew_us, until=now + self._config.lease_us)
            lane = found
            if lane.state == LaneState.UNAVAILABLE or now >= lane.lease_end_us:
                lane = lane.next_generation()._replace(owner=owner)
            elif lane.state == LaneState.HEALTHY:
                return _Plan(Did.RENEWED, lane, term)
            elif lane.owner != owner:
                return _Plan(Did.WAITING, lane, term)
            aim, records = self._next_work(tx, lane, now)
            if aim == Did.PUBLISHED:
                lane = lane._replace(state=LaneState.CLOSED)
            lane = lane._replace(lease_end_us=term.until).revised()
            tx.commit(self._journal.save_lane(lane, new=not found.generation))
        return _Plan(aim, lane, term, records)

    def _next_work(self, tx: Transaction, lane: Lane, now: int) -> tuple[Did, list[Record]]:
        journal, page = self._journal, self._config.page
        if lane.state == LaneState.ACQUIRED:
            return Did.FENCED, []
        if lane.state == LaneState.PUBLISHED:
            return Did.ACTIVATED, []
        if lane.state == LaneState.REPLAYING:
            if settled := journal.open_records(*tx.run(journal.settled_above(lane.applied, page))):
                return Did.REPLAYED, settled
            if unresolved := journal.open_records(*tx.run(journal.unresolved(now, page))):
                return Did.RESOLVED, unresolved
            assert lane.warm_at_us is not None, "recording a fence sets it"
            if now < lane.warm_at_us:
                return Did.WARMING, []
        return Did.PUBLISHED, []

    def _fence(self, plan: _Plan) -> Progress:
        epoch, first = self._cache.fence(plan.term, plan.lane.generation)
        with self._recording(plan) as (tx, (now, lane, _)):
            if lane.warm_at_us is None:
                unused = self._config.never_used and first
                warm_up = 0 if unused else max(policy.window_us for policy in self._config.policies)
                lane = lane._replace(warm_at_us=now + warm_up)
            return self._save(tx, Did.FENCED, lane._replace(state=LaneState.REPLAYING, epoch=epoch))

    def _replay(self, plan: _Plan) -> Progress:
        windows: dict[str, Window] = {}
        for record in plan.records:
            for counter, window in record.read_snapshots():
                for alias in counter.aliases:
                    windows[alias] = max(window, windows.get(alias, NO_WINDOW))
        self._cache.restore(plan.term, plan.epoch, windows)
        last = plan.records[-1].position
        assert last is not None
        with self._recording(plan) as (tx, view):
            return self._save(tx, Did.REPLAYED, view.lane._replace(applied=last), len(plan.records))

    def _assume(self, plan: _Plan) -> Progress:
        """Journal unresolved attempts as counted. The next step replays them like any others."""
        journal, records = self._journal, plan.records
        aliases = {
            alias for record in records for counter in record.read_counters() for alias in counter.aliases
        }
        valkey_now, windows = self._cache.read(plan.term, plan.epoch, sorted(aliases))
        statements = journal.find_again(records), journal.draw_positions(len(records))
        with self._recording(plan, *statements) as (tx, (_, lane, [found, drawn])):
            if found.rowcount < len(records):
                raise Refused(Code.STALE, "an unresolved record was pruned during this step")
            journal.open_records(found)  # refuses if one was damaged meanwhile
            updates = []
            for record, (position,) in zip(records, drawn.rows, strict=True):
                assumed = record._replace(
                    outcome=Outcome.UNKNOWN,
                    snapshots=column_text(_count(record, windows, valkey_now)),
                    position=position,
                    expires_us=max(record.expires_us, valkey_now + record.window_us + self._config.skew_us),
                )
                updates.append(journal.update(journal.sealed(assumed)))
            tx.commit(*updates)
        return _progress(Did.RESOLVED, lane, len(records))

    def _advance(self, plan: _Plan, stage: Stage, state: LaneState) -> Progress:
        self._cache.advance(plan.term, plan.epoch, stage)
        with self._recording(plan) as (tx, (_, lane, _)):
            return self._save(tx, plan.aim, lane._replace(state=state))

    def _renew(self, plan: _Plan) -> Progress:
        journal = self._journal
        self._cache.advance(plan.term, plan.epoch, "confirmed")
        with self._recording(plan) as (tx, (now, lane, _)):
            [leading] = tx.run(journal.settled_above(lane.floor, self._config.page))
            floor, passed = lane.floor, 0
            for record in map(journal.intact, leading.rows):
                if record is None or now < record.expires_us:
                    break
                assert record.position is not None
                floor, passed = record.position, passed + 1
            # Not revised: renewals commute, so one supervisor's must not void another's.
            lane = lane._replace(floor=floor, lease_end_us=max(lane.lease_end_us, plan.term.until))
            tx.commit(journal.save_lane(lane))
        return _progress(Did.RENEWED, lane, passed)

    def _start_over(self, plan: _Plan) -> Progress:
        with self._recording(plan) as (tx, (_, lane, _)):
            if lane.state == LaneState.HEALTHY:
                return self._save(tx, Did.INVALIDATED, lane._replace(state=LaneState.UNAVAILABLE))
            return self._save(tx, Did.RESTARTED, lane.next_generation())

    @contextmanager
    def _recording(self, plan: _Plan, *statements: Statement) -> Iterator[tuple[Transaction, View]]:
        """The transaction that records a script's reply, if the plan still stands."""
        with self._database.transaction() as tx:
            view = self._journal.enter(tx, *statements, shared=False)
            if view.lane.revision != plan.lane.revision:
                raise Refused(Code.STALE, "the lane changed during this step")
            if view.now >= view.lane.lease_end_us:
                raise Refused(Code.STALE, "the lease ended during this step")
            yield tx, view

    def _save(self, tx: Transaction, did: Did, lane: Lane, records: int = 0) -> Progress:
        tx.commit(self._journal.save_lane(lane.revised()))
        return _progress(did, lane, records)


def _count(record: Record, windows: dict[str, Window], now: int) -> list[Window]:
    """Do to `windows` what this attempt's debit would do to Valkey's counters."""
    snapshots = []
    for counter in record.read_counters():
        before = max(windows[alias] for alias in counter.aliases)
        after = Window(before.end_us if before.attempts else now + record.window_us, before.attempts + 1)
        windows.update(dict.fromkeys(counter.aliases, after))
        snapshots.append(after)
    return snapshots


def _progress(did: Did, lane: Lane, records: int = 0) -> Progress:
    return Progress(did, records, lane.generation, from_micros(lane.lease_end_us))
