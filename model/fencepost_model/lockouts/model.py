"""The executor: change, (ask: admission), admitted, the coordinator's steps, (ask: disclosure), disclose."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from fencepost_model import keys
from fencepost_model.commands import transitions
from fencepost_model.commands.model import INVALID, Steps
from fencepost_model.commands.participant import Stop
from fencepost_model.commands.state import Job, State
from fencepost_model.commands.transitions import FORBIDDEN, Outcome
from fencepost_model.commands.witness import Witness
from fencepost_model.core import UNAVAILABLE, Answer, Ask, Call, Ok, Step
from fencepost_model.counters import store
from fencepost_model.counters.model import COUNTING, Counters
from fencepost_model.counters.state import configured
from fencepost_model.lockouts.participants import CHANGING, Admitted, Enforcing
from fencepost_model.lockouts.state import Target, Version
from fencepost_model.window import running
from fencepost_spec import lockouts
from fencepost_spec.commands import Code


class Lockouts(Counters):
    participants = (COUNTING, Enforcing(), Witness(), CHANGING)
    observed = ("LCK-18",)

    def on_raise_epoch(self, state: State, now: int, call: Call) -> Steps:
        tables, actor = CHANGING.tables(state), (call.args["tenant"], call.args["actor"])
        epoch = tables.epochs.get(actor, 0) + 1
        return Step(
            CHANGING.holding(state, replace(tables, epochs=tables.epochs | {actor: epoch})), Ok(epoch)
        )

    def on_current_lockout(self, state: State, now: int, call: Call) -> Steps:
        target, ring = Target(**call.args), keys.ring(state.settings_of(call.actor)["counters"]["keys"])
        if COUNTING.tables(state).store.misfit(target.subject.owner, ring):
            return Step(state, UNAVAILABLE, ("LCK-26",))
        latest = CHANGING.tables(state).current(target)
        return Step(state, Ok(latest.snapshot if latest else None), ("LCK-25",))

    def kept_windows(self, state: State) -> Collection[store.Counter]:
        return {target.subject for target in CHANGING.tables(state).histories}

    def on_retire_key(self, state: State, now: int, call: Call) -> Step[State]:
        """Close the past lockouts that stand in the way, if then nothing else does."""
        counted, tables = COUNTING.tables(state), CHANGING.tables(state)
        stranded = store.stranded(
            counted.store, (call.args["tenant"], call.args["operation"]), call.args["version"]
        )
        in_the_way = {target: rows for target, rows in tables.histories.items() if target.subject in stranded}
        past = {
            target: rows
            for target, rows in in_the_way.items()
            if not rows[-1].in_force(now) and not running(counted.store.windows[target.subject], now)
        }
        step = super().on_retire_key(_closed(state, past), now, call)
        if step.then != Ok():
            because = ("LCK-23",) if len(past) < len(in_the_way) else ()
            return Step(state, step.then, because + step.because, "LCK-17")
        return replace(step, because=("LCK-24",) * bool(past) + step.because, after_locks="LCK-17")

    def on_change(self, state: State, now: int, call: Call) -> Steps:
        job = _job(state, now, call)
        if isinstance(job, Stop):
            return Step(state, INVALID, job.because)
        if job.id in state.commands:
            return Step(state, self._disclosure(call, job))
        return Step(state, self.ask_policy(job.id, "admission", call.then("admitted", job)), ("LCK-08",))

    def on_recover_change(self, state: State, now: int, call: Call) -> Steps:
        job = _job(state, now, call)
        if isinstance(job, Stop):
            return Step(state, INVALID, job.because)
        return Step(state, self._disclosure(call, job))

    def on_admitted(self, state: State, now: int, call: Call) -> Steps:
        if call.reply != "allow":
            return Step(state, FORBIDDEN, ("LCK-08",))
        return Step(state, self.start_job(now, call, call.memo))

    def may_take_over(self, job: Job) -> bool:
        return CHANGING.name not in job.inputs

    def concluded(self, call: Call, job: Job, outcome: Outcome) -> Answer | Ask:
        return self._disclosure(call, job, outcome.because) if CHANGING.name in job.inputs else outcome.answer

    def interrupted(self, state: State, call: Call) -> Sequence[Step[State]]:
        steps = list(super().interrupted(state, call))
        if "change" in call.args and call.op in ("reservation", "begin", "commit", "abort"):
            steps.append(Step(state, self._disclosure(call, call.memo[0], ())))
        return steps

    def _disclosure(self, call: Call, job: Job, decided_by: tuple[str, ...] | None = None) -> Ask:
        """`decided_by` is None for a repeat, and otherwise says what ended this call's own attempt."""
        # What admission read no longer matters, and keeping it would keep equal worlds apart.
        request = replace(job, inputs=frozendict(), generation=0)
        return self.ask_policy(job.id, "disclosure", call.then("disclose", (request, decided_by)))

    def on_disclose(self, state: State, now: int, call: Call) -> Steps:
        job, decided_by = call.memo
        if call.reply != "allow":
            return Step(state, FORBIDDEN, ("LCK-19",))
        outcome = transitions.recover(self.participants, state, now, job.scope, job.settings)
        row, because = state.commands.get(job.id), (decided_by or ()) + outcome.because
        if row and row.scope == job.scope:
            if row.state == "committed" and transitions.mismatch(row, job):
                return Step(state, FORBIDDEN, ("LCK-21",))
            if decided_by is None and row.state != "aborted":
                because = ("LCK-20" if row.receipt else "LCK-22", *because)
        return Step(outcome.state, outcome.answer, because, "CMD-13")


def _closed(state: State, past: Mapping[Target, tuple[Version, ...]]) -> State:
    counted, tables = COUNTING.tables(state), CHANGING.tables(state)
    windows = {target.subject: counted.store.windows[target.subject] for target in past}
    counted = replace(
        counted, store=counted.store.without(windows), closed=counted.closed.union(windows.items())
    )
    still_open = frozendict({target: rows for target, rows in tables.histories.items() if target not in past})
    tables = replace(tables, histories=still_open, closed=tables.closed.union(*past.values()))
    return CHANGING.holding(COUNTING.holding(state, counted), tables)


def _job(state: State, now: int, call: Call) -> Job | Stop:
    settings = state.settings_of(call.actor)
    try:
        change = lockouts.Change.model_validate(call.args["change"])
    except ValueError:
        return Stop(Code.INVALID, ("LCK-06",))
    if (change.duration_us or 0) > settings["lockouts"]["max_duration_us"]:
        return Stop(Code.INVALID, ("LCK-06",))
    if not lockouts.lockable(change.operation, configured(settings)):
        return Stop(Code.INVALID, ("LCK-07",))
    admitted = Admitted(change, CHANGING.tables(state).epochs.get((change.tenant, change.actor)), now)
    command = change.command
    return Job(
        command.scope, command.text, command.event_name, frozendict({CHANGING.name: admitted}), settings
    )
