"""One attempt: journal the intent, debit Valkey once, journal the result."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from fencepost_impl.clock import from_micros
from fencepost_impl.errors import OutcomeUnknown, Refused, StoreError, Unavailable
from fencepost_impl.pipeline import Chore, Row
from fencepost_impl.transaction import Database
from fencepost_impl.velocity.cache import Cache
from fencepost_impl.velocity.config import Policy, VelocityConfig
from fencepost_impl.velocity.journal import Draft, Journal
from fencepost_impl.velocity.rows import Counter, Lane, Record, Window, column_text
from fencepost_spec.velocity import Code, LaneState, Outcome, attempt_problem


@dataclass(frozen=True)
class Verdict:
    """The answer to a counted attempt. It is true exactly if the attempt is allowed."""

    windows: Mapping[str, Window]  # by dimension, this attempt included
    exceeded: tuple[str, ...]  # the dimensions that are over their limits
    repeat: bool  # an earlier call made this attempt, and this one counted nothing
    expires: datetime  # until when a repeat gets this verdict

    @property
    def allowed(self) -> bool:
        return not self.exceeded

    def __bool__(self) -> bool:
        return self.allowed


class _Intent(NamedTuple):
    """Proof that this call's insert was acknowledged, which is the only permission to debit."""

    lane: Lane
    deadline: int
    expires_us: int
    row: Row  # the record as it was stored, with its seal


def counters_for(
    config: VelocityConfig, tenant: str, policy: Policy, values: Mapping[str, str]
) -> list[Counter]:
    counters, keys = [], [*config.keys]
    named = ("velocity alias", config.namespace, tenant, policy.name, policy.window_us)
    for dimension, limit in policy.limits.items():
        aliases = [key.begun(*named, dimension).mac(values[dimension]).hex() for key in keys]
        counters.append(Counter(dimension, limit, aliases))
    return counters


class Attempt:
    def __init__(
        self,
        database: Database,
        journal: Journal,
        config: VelocityConfig,
        policy: Policy,
        attempt_id: str,
        values: Mapping[str, str],
    ) -> None:
        if not isinstance(values, Mapping):
            raise Refused(Code.INVALID, "values must map each dimension to its text")
        if problem := attempt_problem(attempt_id, values, policy.limits):
            raise Refused(Code.INVALID, problem)
        self._database = database
        self._journal = journal
        self._config = config
        self._policy = policy
        self._values = dict(values)
        self._id = attempt_id
        self._digest: bytes  # these three are `_derive`'s to fill
        self._counters: list[Counter]
        self._draft: Draft

    def _derive(self) -> None:
        """What the first statements do not need, and so is worked out while they run."""
        config, policy = self._config, self._policy
        self._digest = self._journal.digest(self._id)
        pairs = (text for pair in sorted(self._values.items()) for text in pair)
        fingerprint = config.sealing_key.mac("velocity fingerprint", self._digest, policy.name, *pairs)
        self._counters = counters_for(config, self._journal.scope[1], policy, self._values)
        self._draft = self._journal.draft(self._digest, fingerprint, policy.window_us, self._counters)

    def run(self, cache: Cache) -> Verdict:
        intent = self._record_intent()
        if isinstance(intent, Verdict):
            return intent
        assert intent.lane.epoch
        try:
            windows = cache.debit(intent.lane.epoch, intent.deadline, self._policy.window_us, self._counters)
        except Unavailable:
            self._record_result(intent, Outcome.NOT_COMMITTED)
            raise
        except OutcomeUnknown:
            self._record_result(intent, Outcome.UNKNOWN)
            raise
        if windows is None:
            self._record_result(intent, Outcome.NOT_COMMITTED)
            raise Refused(Code.NOT_COUNTED, "Valkey has lost its counters, or the debit reached it too late")
        verdict: Verdict

        def judge() -> None:
            nonlocal verdict
            verdict = _verdict(zip(self._counters, windows, strict=True), intent.expires_us, repeat=False)

        self._record_result(intent, Outcome.COMMITTED, column_text(windows), meanwhile=judge)
        return verdict

    def _record_intent(self) -> _Intent | Verdict:
        journal, config = self._journal, self._config
        # Nearly every id is new. An insert that meets a record, old or a rival's, comes round to read it.
        for again in (False, True, True):
            reads, chore = ([journal.find(self._digest)], None) if again else ([], self._derive)
            with self._database.transaction() as tx:
                now, lane, found = journal.enter(tx, *reads, shared=True, meanwhile=chore)
                if not lane.serves(now):
                    raise Refused(Code.UNHEALTHY, _why_unhealthy(lane))
                if found and (earlier := journal.open_record(*found)):
                    return self._repeat(earlier, now)
                deadline = now + config.lease_us
                expires_us = deadline + self._policy.window_us + config.skew_us
                row = self._draft.row(expires_us)
                [inserted] = tx.commit(journal.insert(row))
            if inserted.rowcount:
                return _Intent(lane, deadline, expires_us, row)
        raise Unavailable("the journal neither takes this attempt's record nor shows an earlier one")

    def _repeat(self, record: Record, now: int) -> Verdict:
        if record.fingerprint != self._draft.fingerprint:
            raise Refused(Code.CONFLICT, "this attempt id was used with another policy or other values")
        if now >= record.expires_us:
            raise Refused(Code.EXPIRED, "this attempt is too old to repeat")
        if record.outcome == Outcome.NOT_COMMITTED:
            raise Refused(Code.NOT_COUNTED, "this attempt was not counted; try again under a new id")
        if record.outcome != Outcome.COMMITTED:
            raise Refused(Code.IN_DOUBT, "this attempt is still running, or its verdict was lost")
        return _verdict(record.read_snapshots(), record.expires_us, repeat=True)

    def _record_result(
        self, intent: _Intent, outcome: Outcome, snapshots: str | None = None, meanwhile: Chore | None = None
    ) -> None:
        journal = self._journal
        try:
            with self._database.transaction() as tx:
                now, lane, drawn = journal.enter_to_settle(tx, meanwhile)
                if lane.generation != intent.lane.generation:
                    raise Refused(Code.SUPERSEDED, "a recovery began while this attempt was running")
                if now >= intent.expires_us:
                    raise Refused(Code.EXPIRED, "this attempt expired before its result was recorded")
                # An unknown attempt gets its position when a recovery assumes it.
                position = None if outcome == Outcome.UNKNOWN else drawn
                row = self._draft.row(intent.expires_us, outcome, snapshots, position)
                # Only this call may change the record within its generation and before it expires.
                if not tx.commit(journal.update(row, only_from=intent.row))[0].rowcount:
                    raise Refused(Code.DAMAGED, f"the record {self._digest.hex()} was edited or deleted")
        except StoreError as error:
            # Whatever became of this transaction, the intent stands and may yet be counted.
            raise OutcomeUnknown(f"the attempt's result may be unrecorded: {error}", error.sqlstate) from None


def _verdict(counted: Iterable[tuple[Counter, Window]], expires_us: int, *, repeat: bool) -> Verdict:
    snapshots = list(counted)
    return Verdict(
        windows={counter.dimension: window for counter, window in snapshots},
        exceeded=tuple(counter.dimension for counter, window in snapshots if window.attempts > counter.limit),
        repeat=repeat,
        expires=from_micros(expires_us),
    )


def _why_unhealthy(lane: Lane) -> str:
    if not lane.generation:
        return "no supervisor has run for this tenant"
    if lane.state == LaneState.HEALTHY:
        return "no supervisor has renewed this tenant's lease"
    return f"this tenant's counters are being recovered or warmed up (the lane is {lane.state})"
