"""The calls that counters add to those of commands."""

from collections.abc import Collection
from dataclasses import replace

from fencepost_model import keys
from fencepost_model.commands import transitions
from fencepost_model.commands.model import INVALID, Commands, Steps
from fencepost_model.commands.participant import Stop
from fencepost_model.commands.state import State, aborted
from fencepost_model.commands.witness import Witness
from fencepost_model.core import UNAVAILABLE, Call, Error, Ok, Step
from fencepost_model.counters import store
from fencepost_model.counters.participant import Counting
from fencepost_model.counters.state import configured
from fencepost_spec.commands import Reason

COUNTING = Counting()


class Counters(Commands):
    participants: transitions.Participants = (COUNTING, Witness())
    rechecked = ("CNT-27",)
    observed: tuple[str, ...] = ("CNT-06",)

    def outrun(self, before: State, after: State) -> str | None:
        """Deleting a window takes the key history's lock, so a later charge reads a time past its end."""
        gone, windows = COUNTING.tables(before).store.gone, COUNTING.tables(after).store.windows
        return "CNT-11" if any(c in windows and windows[c].start < end for c, end in gone.items()) else None

    def on_probe(self, state: State, now: int, call: Call) -> Steps:
        job = self.job(call.args["command"], state.settings_of(call.actor))
        if isinstance(job, Stop):
            return Step(state, INVALID, job.because)
        if COUNTING.name not in job.inputs or job.inputs[COUNTING.name].profile != "mfa_completion":
            return Step(state, INVALID, ("CNT-31",))

        outcome = transitions.reserve(
            self.participants, state, now, job, now, may_take_over=False, only=COUNTING
        )
        if job.id in state.commands:
            return Step(state, outcome.answer, ("CNT-31",), "CMD-13")
        if not outcome.owner:
            over = ("CNT-30",) if outcome.state is not state else ()
            return Step(outcome.state, outcome.answer, over + outcome.because, "CNT-11")
        if call.args["correct"]:
            return Step(state, Ok({"state": "passed"}), ("CNT-29",), "CNT-11")
        tables = COUNTING.tables(outcome.state)
        guessed = COUNTING.holding(
            outcome.state, replace(tables, guesses=tuple(sorted((*tables.guesses, job.id))))
        )
        return Step(transitions.denied(guessed, outcome.owner), aborted(Reason.DENIED), ("CNT-28",), "CNT-11")

    def on_counter_only(self, state: State, now: int, call: Call) -> Steps:
        settings, operation = configured(state.settings_of(call.actor)), call.args["operation"]
        fine = settings.profile(operation) and settings.signals.get(operation, {"velocity"}) == {"velocity"}
        return Step(state, Ok() if fine else INVALID, ("CNT-33",))

    def kept_windows(self, state: State) -> Collection[store.Counter]:
        """Those that pruning must leave."""
        return ()

    def on_prune_windows(self, state: State, now: int, call: Call) -> Steps:
        tables, owner = COUNTING.tables(state), (call.args["tenant"], call.args["operation"])
        return [
            Step(
                COUNTING.holding(state, replace(tables, store=tables.store.without(batch))),
                Ok(len(batch)),
                ("CNT-36",),
                after_locks="CNT-11",
            )
            for batch in store.prunable(
                tables.store, now, owner, call.args["limit"], self.kept_windows(state)
            )
        ]

    def on_record_ring(self, state: State, now: int, call: Call) -> Steps:
        tables, owner = COUNTING.tables(state), (call.args["tenant"], call.args["operation"])
        ring = keys.ring(state.settings_of(call.actor)["counters"]["keys"])
        if tables.store.misfit(owner, ring):
            return Step(state, UNAVAILABLE, ("CNT-40",))
        after = tables.store.written(owner, ring, frozendict())
        return Step(COUNTING.holding(state, replace(tables, store=after)), Ok(), ("CNT-40",))

    def on_retire_key(self, state: State, now: int, call: Call) -> Step[State]:
        tables, owner = COUNTING.tables(state), (call.args["tenant"], call.args["operation"])
        after = store.retire(tables.store, owner, call.args["version"])
        if isinstance(after, str):
            return Step(state, Error(after), ("CNT-37" if after == "conflict" else "CNT-38",))
        return Step(COUNTING.holding(state, replace(tables, store=after)), Ok(), ("CNT-38",))

    def on_preset(self, state: State, now: int, call: Call) -> Steps:
        tables, args = COUNTING.tables(state), call.args
        windows = {
            counter: replace(window, count=int(args["count"]))
            for counter, window in tables.store.windows.items()
            if counter[:2] == ((args["tenant"], args["operation"]), args["dimension"])
        }
        damaged = replace(tables.store, windows=tables.store.windows | windows)
        return Step(
            COUNTING.holding(state, replace(tables, store=damaged, preset=tables.preset.union(windows))), Ok()
        )

    def on_corrupt(self, state: State, now: int, call: Call) -> Steps:
        tables, command = COUNTING.tables(state), call.args["id"]
        if not (charge := tables.charge(command)):
            return Step(state, Ok())
        stored = {
            "generation": replace(charge, generation=charge.generation + 1),
            "allowed": replace(charge, allowed=False),
        }.get(call.args.get("field", ""))
        return Step(
            COUNTING.holding(state, replace(tables, damaged=tables.damaged | {command: stored})), Ok()
        )
