"""Lockouts as two participants: one joins every counted command, and the other is a change's effect."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from fencepost_model.commands.participant import Go, Participant, Stop
from fencepost_model.commands.state import Job, State
from fencepost_model.counters.model import COUNTING
from fencepost_model.counters.participant import ring
from fencepost_model.counters.state import configured
from fencepost_model.lockouts import invariants
from fencepost_model.lockouts.state import Tables, Target, Version
from fencepost_model.window import Window
from fencepost_spec import lockouts
from fencepost_spec.commands import Reason


class Admitted(NamedTuple):
    """A change, and what was read before its policy was asked."""

    change: lockouts.Change
    epoch: int | None
    at: int


class Changing(Participant[Tables]):
    name = "lockouts"
    empty = Tables()
    is_effect = True
    after_locks = "LCK-17"

    def finalize(self, state: State, now: int, job: Job) -> Go | Stop:
        change, epoch, admitted_at = job.inputs[self.name]
        tables, target = self.tables(state), Target(change.tenant, change.operation, change.user)
        if epoch is None or epoch != tables.epochs.get((change.tenant, change.actor)):
            return Stop(Reason.DENIED, ("LCK-09",))
        if COUNTING.tables(state).store.misfit(target.subject.owner, ring(job)):
            return Stop(Reason.CONFLICT, ("LCK-11",))
        if now >= admitted_at + lockouts.Settings(**job.settings["lockouts"]).admission_ttl_us:
            return Stop(Reason.DENIED, ("LCK-10",))
        new = _next_version(tables.current(target), now, change)
        if isinstance(new, Stop):
            return new
        histories = tables.histories | {target: (*tables.histories.get(target, ()), new)}
        state = self.holding(_rooted(state, now, job, target), replace(tables, histories=histories))
        return Go(state, ("LCK-13" if change.action == "start" else "LCK-15",), new.snapshot)

    def observe(self, state: State) -> Mapping[str, Any]:
        return {"lockouts": [{"id": row.command} | row.snapshot for row in self.tables(state).rows]}

    def broken(self, before: State, after: State) -> Iterable[str]:
        return invariants.broken(self.name, before, after)


def _next_version(current: Version | None, now: int, change: lockouts.Change) -> Version | Stop:
    version = current.version if current else 0
    if version != change.expected_version:
        return Stop(Reason.CONFLICT, ("LCK-12",))
    if change.duration_us is not None:
        if current and current.in_force(now):
            return Stop(Reason.CONFLICT, ("LCK-14",))
        return Version(change.id, version + 1, now, now + change.duration_us)
    assert current, "an end expects a version of at least 1"
    if current.ended_us is not None:
        return Stop(Reason.CONFLICT, ("LCK-16",))
    return current._replace(command=change.id, version=version + 1, ended_us=now)


def _rooted(state: State, now: int, job: Job, target: Target) -> State:
    """Record the ring, and give the subject a window if it has none."""
    tables, subject = COUNTING.tables(state), target.subject
    window = tables.store.windows.get(subject) or Window(
        0, now, now + configured(job.settings).credential.window_us
    )
    store = tables.store.written(subject.owner, ring(job), frozendict({subject: window}))
    return COUNTING.holding(state, replace(tables, store=store))


CHANGING = Changing()


class Enforcing(Participant[None]):
    name = "lockout enforcement"
    empty = None
    after_locks = "LCK-17"

    def joins(self, plan: Iterable[str]) -> bool:
        return COUNTING.name in plan

    def check(self, state: State, now: int, job: Job) -> Go | Stop:
        target = Target(job.scope.tenant, job.scope.operation, job.scope.user or "")
        lockout = CHANGING.tables(state).current(target)
        if not lockout or not lockouts.lockable(target.operation, configured(job.settings)):
            return Go(state)
        if not lockout.in_force(now):
            return Go(state, ("LCK-02",))
        because = ["LCK-01"]
        if len(ring(job)) > 1:
            because.append("LCK-04")
        if COUNTING.tables(state).store.windows[target.subject].start > lockout.start_us:
            because.append("LCK-05")
        return Stop(Reason.DENIED, tuple(because))

    def finalize(self, state: State, now: int, job: Job) -> Go | Stop:
        """The guard keeps the check true, so a lockout that is in force here has slipped past it."""
        verdict = self.check(state, now, job)
        return Stop(Reason.DENIED, ("LCK-03",)) if isinstance(verdict, Stop) else Go(state)
