"""The calls that an application makes."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from valkey import Valkey

from fencepost_impl.clock import from_micros
from fencepost_impl.errors import Refused
from fencepost_impl.transaction import Database
from fencepost_impl.velocity import upkeep
from fencepost_impl.velocity.attempt import Attempt, Verdict
from fencepost_impl.velocity.cache import Cache
from fencepost_impl.velocity.config import VelocityConfig, check_count, check_name
from fencepost_impl.velocity.journal import Journal
from fencepost_impl.velocity.recovery import Progress, Recovery
from fencepost_spec.velocity import MAX_PAGE, Code, LaneState, Outcome, attempt_problem


@dataclass(frozen=True)
class LaneStatus:
    state: LaneState
    generation: int
    healthy: bool  # whether attempts are being served
    owner: str
    lease_end: datetime
    warm_at: datetime | None


@dataclass(frozen=True)
class AttemptStatus:
    outcome: Outcome
    assumed: bool  # its fate is unknown, and a recovery has counted it to be safe
    expires: datetime


class VelocityStore:
    """Rate limits that Valkey counts and PostgreSQL can rebuild. Safe to share between threads.

    It keeps no state in memory, so any number of processes may serve one namespace. A tenant is served only
    while some `Supervisor` looks after it.
    """

    def __init__(self, database: Database, valkey: Valkey, config: VelocityConfig) -> None:
        if not isinstance(database, Database):
            raise TypeError("velocity commits its own transactions; pass a Database")
        if not isinstance(valkey, Valkey):
            raise TypeError("pass a valkey.Valkey client for one standalone server")
        if not valkey.connection_pool.connection_kwargs.get("socket_timeout"):
            raise ValueError(
                "give the Valkey client a socket_timeout, or a silent server stalls every attempt"
            )
        self.config = config
        self._database = database
        self._valkey = valkey

    def attempt(self, tenant: str, policy: str, attempt_id: str, values: Mapping[str, str]) -> Verdict:
        """Count one attempt in each of the policy's dimensions. Repeating its id counts nothing more.

        Go ahead only on a verdict that is `allowed`. `Refused`, `Unavailable` and `OutcomeUnknown` all deny.
        """
        journal = Journal(self.config, tenant)
        attempt = Attempt(
            self._database, journal, self.config, self.config.policy(policy), attempt_id, values
        )
        return attempt.run(self._cache(journal))

    def supervise(self, tenant: str, owner: str) -> Progress:
        """Take one step: renew a healthy lane, or bring any other nearer to health."""
        check_name("the owner", owner)
        journal = Journal(self.config, tenant)
        return Recovery(self._database, journal, self._cache(journal), self.config).step(owner)

    def invalidate(self, tenant: str) -> bool:
        """Stop trusting a healthy lane's counters, so that they are rebuilt. Says whether it was healthy."""
        journal = Journal(self.config, tenant)
        with self._database.transaction() as tx:
            lane = journal.enter(tx, shared=False).lane
            if lane.state != LaneState.HEALTHY:
                return False
            tx.commit(journal.save_lane(lane._replace(state=LaneState.UNAVAILABLE).revised()))
        return True

    def prune(self, tenant: str, limit: int = MAX_PAGE) -> int:
        """Delete up to `limit` records that expired at least `retain` ago. Says how many."""
        check_count("limit", limit, MAX_PAGE)
        return upkeep.prune(self._database, Journal(self.config, tenant).scope, self.config.retain, limit)

    def status(self, tenant: str) -> LaneStatus | None:
        """The tenant's lane, or None if no supervisor has run for it."""
        journal = Journal(self.config, tenant)
        now, lane = journal.open_lane(*self._database.read(journal.clock_and_lane())[0].rows)
        if not lane.generation:
            return None
        return LaneStatus(
            state=LaneState(lane.state),
            generation=lane.generation,
            healthy=lane.serves(now),
            owner=lane.owner,
            lease_end=from_micros(lane.lease_end_us),
            warm_at=None if lane.warm_at_us is None else from_micros(lane.warm_at_us),
        )

    def find(self, tenant: str, attempt_id: str) -> AttemptStatus | None:
        """What the journal holds for this attempt. None does not rule out an intent still in flight."""
        if problem := attempt_problem(attempt_id, {}, ()):
            raise Refused(Code.INVALID, problem)
        journal = Journal(self.config, tenant)
        record = journal.open_record(*self._database.read(journal.find(journal.digest(attempt_id))))
        if record is None:
            return None
        assumed = record.outcome == Outcome.UNKNOWN and record.position is not None
        return AttemptStatus(Outcome(record.outcome), assumed, from_micros(record.expires_us))

    def _cache(self, journal: Journal) -> Cache:
        return Cache(self._valkey.connection_pool, *journal.scope)
