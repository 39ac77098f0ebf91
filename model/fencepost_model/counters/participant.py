"""Counters as a participant: charge, take over, check and vote."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from fencepost_model import keys
from fencepost_model.commands.participant import Deny, Go, Participant, Stop
from fencepost_model.commands.state import Job, Row, Settings, State
from fencepost_model.counters import invariants, store
from fencepost_model.counters.state import Attempt, Charge, Tables, Terms, configured
from fencepost_model.window import Window
from fencepost_spec import counters
from fencepost_spec.commands import Code, Command, Reason, Vote

_REQUIREMENT: dict[store.Refusal | store.Lapse, str] = {
    "key omitted": "CNT-16",
    "key swapped": "CNT-17",
    "key out of order": "CNT-18",
    "window changed": "CNT-13",
    "window ended": "CNT-24",
    "over the limit": "CNT-23",
}


def ring(job: Job) -> keys.Ring:
    return keys.ring(job.settings["counters"]["keys"])


def _owner(job: Job) -> tuple[str, str]:
    return job.scope.tenant, job.scope.operation


class Counting(Participant[Tables]):
    name = counters.PARTICIPANT
    empty = Tables()
    after_locks = "CNT-11"

    def prepare(self, command: Command, settings: Settings) -> Attempt | Stop | None:
        try:
            given = counters.attempt(command, configured(settings))
        except counters.Misfit as misfit:
            return Stop(Code.INVALID, (misfit.requirement,))
        except ValidationError as error:
            bad_address = any(e["loc"] == ("network",) and e["type"] == "value_error" for e in error.errors())
            return Stop(Code.INVALID, ("CNT-04" if bad_address else "CNT-03",))
        if given is None:
            return None
        terms = Terms(given.policy.window_us, given.policy.freshness_us, frozendict(given.limits.items()))
        respelt = given.values["network"] != command.inputs[self.name]["network"]
        return Attempt(
            given.profile.name, terms, frozendict(given.values.items()), given.prepared_at_us, respelt
        )

    def reserve(self, state: State, now: int, job: Job) -> Go | Deny | Stop:
        attempt: Attempt = job.inputs[self.name]
        tables, terms = self.tables(state), attempt.terms
        prepared_at = now if attempt.prepared_at is None else attempt.prepared_at
        if not prepared_at <= now < prepared_at + terms.freshness:
            return Stop(Code.UNAVAILABLE, ("CNT-14",))
        counted = store.charge(tables.store, now, _owner(job), ring(job), attempt.values, terms.window)
        if isinstance(counted, str):
            return Stop(Code.UNAVAILABLE, (_REQUIREMENT[counted],))

        after, snapshots = counted
        charge = Charge(
            1, store.within(snapshots, terms.limits), terms, prepared_at, snapshots, ring(job)[0].version
        )
        state = self.holding(state, replace(tables, store=after, charges=tables.charges | {job.id: charge}))
        met = tuple(_situations(tables.store, job, attempt, snapshots))
        if not charge.allowed:
            return Deny(state, ("CNT-07", "CNT-08", "CNT-09", *met))
        return Go(state, (*met, "CNT-06"))

    def take_over(self, state: State, now: int, job: Job) -> Go | Stop:
        tables = self.tables(state)
        if not (charge := self._allowance(state, job.id, job.generation - 1)):
            return Stop(Code.UNAVAILABLE, ("CNT-22",))
        if charge.terms != job.inputs[self.name].terms:
            return Stop(Code.UNAVAILABLE, ("CNT-21",))
        charges = tables.charges | {job.id: replace(charge, generation=job.generation)}
        return Go(self.holding(state, replace(tables, charges=charges)), ("CNT-19",))

    def check(self, state: State, now: int, job: Job) -> Go | Stop:
        tables = self.tables(state)
        if not (charge := self._allowance(state, job.id, job.generation)):
            return Stop(Reason.DENIED, ("CNT-22",))
        if tables.store.misfit(_owner(job), ring(job)):
            return Stop(Reason.DENIED, ("CNT-26",))
        if lapse := store.lapse(tables.store, now, charge.snapshots, charge.terms.limits):
            return Stop(Reason.DENIED, (_REQUIREMENT[lapse],))
        if now >= charge.prepared_at + charge.terms.freshness:
            return Stop(Reason.DENIED, ("CNT-25",))
        return Go(state, ("CNT-15",) if ring(job)[0].version > charge.newest_key else ())

    def vote(self, state: State, row: Row) -> tuple[Vote, tuple[str, ...]]:
        if self._allowance(state, row.scope.id, row.generation):
            return Vote.NOT_COMMITTED, ()
        return Vote.UNKNOWN, ("CNT-22",)

    def release(self, state: State, now: int, row: Row) -> Go:
        return Go(state, ("CNT-20",))

    def observe(self, state: State) -> Mapping[str, Any]:
        tables = self.tables(state)
        charges = [
            {
                "id": command,
                "generation": charge.generation,
                "allowed": charge.allowed,
                "snapshots": {
                    counter.dimension: _shown(window) for counter, window in charge.snapshots.items()
                },
            }
            for command in sorted(tables.charges)
            if (charge := tables.charge(command)) and not state.commands[command].pruned
        ]
        in_order = sorted(
            (*tables.store.windows.items(), *tables.closed),
            key=lambda kv: (kv[0][:2], kv[1].start, kv[1].end, kv[1].count),
        )
        windows = [
            {"tenant": owner[0], "operation": owner[1], "dimension": dimension} | _shown(window)
            for (owner, dimension, _), window in in_order
        ]
        return {"guesses": tables.guesses, "charges": charges, "windows": windows}

    def broken(self, before: State, after: State) -> Iterable[str]:
        return invariants.broken(self.tables(before), self.tables(after), after.commands)

    def _allowance(self, state: State, command: str, generation: int) -> Charge | None:
        charge = self.tables(state).charge(command)
        return charge if charge and charge.allowed and charge.generation == generation else None


def _shown(window: Window) -> dict[str, Any]:
    return {"count": str(window.count), "start_us": window.start, "end_us": window.end}


def _situations(before: store.Store, job: Job, attempt: Attempt, snapshots: store.Snapshots) -> Iterable[str]:
    """The requirements that this charge puts to the test, beyond those of every charge."""
    for counter, new in snapshots.items():
        if not (old := before.windows.get(counter)):
            continue
        if old.start != new.start:
            yield "CNT-10"
        elif old.count == counters.MAX_COUNT:
            yield "CNT-12"
        elif _owner(job) in before.retired:
            yield "CNT-39"
        elif before.histories[_owner(job)] != ring(job):
            yield "CNT-15"
        elif attempt.respelt and counter.dimension == "network":
            yield "CNT-05"
