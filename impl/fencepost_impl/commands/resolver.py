"""Find out what became of a command, and close the ones that their owners abandoned."""

import logging
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import timedelta

from fencepost_impl.clock import CLOCK
from fencepost_impl.commands import retention, rows
from fencepost_impl.commands.outcomes import Aborted, Absent, Pending, Receipt, Stuck
from fencepost_impl.commands.participant import Context, Participant, Round, lent
from fencepost_impl.errors import Refused, Unavailable
from fencepost_impl.transaction import Database, Result, Statement
from fencepost_spec.commands import Code, Reason, Scope, Vote

log = logging.getLogger("fencepost.commands")

Policy = Callable[[Scope], bool]


@dataclass(frozen=True)
class Swept:
    aborted: list[str]
    stuck: list[str]
    next: str | None  # pass it as `after` for the next page; None after the last


@dataclass(frozen=True)
class Anonymised:
    changed: int  # audit records
    pending: int  # commands that still have the name, and cannot lose it until they are final


class Resolver:
    """The calls that need neither a payload nor a key. A `Coordinator` has them all."""

    def __init__(self, database: Database, participants: Iterable[Participant] = ()) -> None:
        self._database = database
        self._participants: dict[str, Participant] = {}
        for participant in sorted(participants, key=lambda each: not each.decides_first):
            if participant.name in self._participants:
                raise ValueError(f"two participants are named {participant.name!r}")
            self._participants[participant.name] = participant

    def lookup(self, scope: Scope, policy: Policy) -> Receipt | Pending:
        """The receipt, or pending. A "no", another scope and an unused ID are all `forbidden` alike."""
        outcome = self.admit(scope, policy)
        if isinstance(outcome, Absent):
            raise Refused(Code.FORBIDDEN)
        return outcome

    def admit(self, scope: Scope, policy: Policy) -> Receipt | Pending | Absent:
        """Like `lookup`, but a caller that the policy allows may learn that the ID is unused."""
        allowed = allows(policy, scope)
        # Read even after a "no", or the time taken would tell it from an absent command.
        (found,) = self._database.read(rows.read(scope.id))
        stored = rows.stored(found)
        if not allowed or (stored and not stored.belongs_to(scope)):
            raise Refused(Code.FORBIDDEN)
        return stored.outcome(now=found.rows[0][-1]) if stored else Absent()

    def recover(self, scope: Scope, policy: Policy) -> Receipt | Pending | Stuck:
        """Like `lookup`, but abort the command if its lease has ended and it certainly did not commit."""
        outcome = self.lookup(scope, policy)
        if not isinstance(outcome, Pending):
            return outcome
        recovered, _ = self._recover(scope.id, timedelta(0))
        if recovered is None:
            raise Refused(Code.FORBIDDEN)
        return recovered

    def sweep(
        self, after: str | None = None, limit: int = 100, abandon_after: timedelta = timedelta(minutes=10)
    ) -> Swept:
        """Recover one page of the commands whose lease ended at least `abandon_after` ago."""
        if limit < 1 or abandon_after < timedelta(0):
            raise ValueError("limit must be at least 1, and abandon_after must not be negative")
        (page,) = self._database.read(rows.abandoned(after or "", abandon_after, limit))
        aborted, stuck = [], []
        for (id,) in page.rows:
            outcome, by_us = self._recover(id, abandon_after)
            if by_us:
                aborted.append(id)
            elif isinstance(outcome, Stuck):
                stuck.append(id)
        return Swept(aborted, stuck, page.rows[-1][0] if len(page.rows) == limit else None)

    def stuck(self, limit: int = 100) -> list[tuple[str, Stuck]]:
        """Of the first `limit` commands past their lease, those that recovery could not close."""
        (page,) = self._database.read(rows.abandoned("", timedelta(0), limit))
        outcomes = [(id, self._recover(id, timedelta(0), dry_run=True)[0]) for (id,) in page.rows]
        return [(id, outcome) for id, outcome in outcomes if isinstance(outcome, Stuck)]

    def prune(self, keep: timedelta = timedelta(days=30), limit: int = 100) -> int:
        """Make tombstones of up to `limit` final commands whose lease ended at least `keep` ago.

        It passes over those with a participant that is not registered, and so cannot forget them.
        """
        if limit < 1 or keep < timedelta(0):
            raise ValueError("limit must be at least 1, and keep must not be negative")
        (page,) = self._database.read(retention.old(keep, self._participants, limit))
        return self._bury([id for (id,) in page.rows])[-1].rowcount if page.rows else 0

    def unprunable(self, limit: int = 1000) -> dict[str, int]:
        """Each unregistered participant of the oldest `limit` final commands, and how many have it."""
        counts = dict[str, int](self._database.read(retention.oldest_plans(limit))[0].rows)
        return {name: counts[name] for name in sorted(self._unregistered(counts))}

    def anonymise(self, tenant: str, name: str, limit: int = 100) -> Anonymised:
        """Remove a user's or actor's name from up to `limit` commands. Repeat until both counts are 0."""
        if limit < 1:
            raise ValueError("limit must be at least 1")
        ids, plans, pending = self._database.read(retention.named(tenant, name, limit))[0].rows[0]
        self._require_participants(plans)
        changed = self._bury(ids, *retention.unname(ids, name))[-1].rowcount if ids else 0
        return Anonymised(changed, pending)

    def keys_in_use(self) -> list[int]:
        """The fingerprint keys that a repeat may still need. Any other can leave the ring."""
        return sorted(set(self._database.read(retention.KEYS_IN_USE)[0].value) - {None})

    def _bury(self, ids: list[str], *then: Statement) -> list[Result]:
        forgotten = [write for each in self._participants.values() for write in lent(each.forget(ids))]
        return self._database.write(retention.lock(ids), *forgotten, retention.bury(ids), *then)

    def _recover(
        self, id: str, grace: timedelta, dry_run: bool = False
    ) -> tuple[Receipt | Pending | Stuck | None, bool]:
        """The outcome, or None for a tombstone, and whether this call brought it about."""
        with self._database.transaction() as tx:
            found, clock = tx.run(rows.lock(id), CLOCK)
            stored = rows.stored(found)
            if stored is None or stored.state == "tombstone":
                return None, False
            if not stored.lapsed(clock.value - grace):
                return stored.outcome(clock.value), False
            if missing := self._unregistered(stored.plan):
                return Stuck(missing[0], "is not registered"), False

            context = Context(Scope(**stored.scope), stored.generation)
            plan = self._plan(stored.plan)
            asked = ", ".join(stored.plan)
            try:
                votes = [(each, each.vote(context)) for each in plan]
                phases = Round(tx, votes + [(each, each.release(context)) for each in plan])
                now = phases.read(now=clock.value).now
                verdicts = phases.verdicts()
                for each in plan:
                    asked = each.name
                    if next(verdicts) is not Vote.NOT_COMMITTED:
                        return Stuck(asked, "cannot prove that it did not commit"), False
                releases = [statement for writes in verdicts for statement in lent(writes)]
            except Exception as error:
                if isinstance(error, Unavailable) and error.transient:
                    raise
                return Stuck(asked, f"raised {type(error).__name__}"), False
            if dry_run:
                return stored.outcome(now), False
            tx.commit(*releases, rows.abort(id, Reason.FAILED, now))
        return Aborted(Reason.FAILED), True

    def _plan(self, names: Collection[str]) -> list[Participant]:
        """The registered participants among these, in the order of deciding."""
        return [participant for name, participant in self._participants.items() if name in names]

    def _unregistered(self, names: Collection[str]) -> list[str]:
        return [name for name in names if name not in self._participants]

    def _require_participants(self, names: Collection[str]) -> None:
        if missing := self._unregistered(names):
            raise Unavailable(f"no participant named {missing[0]!r} is registered")


def allows[T](policy: Callable[[T], bool], request: T) -> bool:
    """Only `True` allows: a forgotten `await` or a stray object must not."""
    try:
        return policy(request) is True
    except Exception as error:
        log.warning("a policy raised %s, which counts as a refusal", type(error).__name__)
        return False
