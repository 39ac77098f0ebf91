"""The calls of the `migrations` suite. None of them depends on the time."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from fencepost_model.core import Ask, Call, Error, Model, Ok, Step, Symbol
from fencepost_model.migrations import files, guards, invariants, scripts
from fencepost_model.migrations.guards import Refusal
from fencepost_model.migrations.state import Command, History, Migration, State, features, needed_by
from fencepost_spec.migrations import NEEDS, PROFILE_FEATURES, Code

Steps = list[Step[State]]


@dataclass(frozen=True)
class Run:
    """What a `migrate` call remembers between its transactions."""

    seen: int  # the ledger's length as this runner left it
    applied: tuple[str, ...] = ()


def migrate(state: State, call: Call) -> Steps:
    if refusal := guards.check(_history(call)):
        return [_refuse(state, refusal)]
    return apply(state, call.then("apply", Run(seen=len(state.ledger))))


def migrate_files(state: State, call: Call) -> Steps:
    if files.read(call.args["files"], call.args["path"]) is None:
        return [_refuse(state, Refusal(Code.HISTORY_INVALID, "MIG-24"))]
    return [replace(step, because=("MIG-24", *step.because)) for step in migrate(state, call)]


def apply(state: State, call: Call) -> Steps:
    """One transaction of `migrate`."""
    history = _history(call)
    if refusal := guards.compare(history, state):
        step = _refuse(state, refusal)
    elif len(state.ledger) == len(history):
        step = Step(state, Ok({"applied": call.memo.applied}), ("MIG-03",))
    else:
        step = _apply_first_pending(state, call, history)
    if call.memo.seen != len(state.ledger):
        step = replace(step, because=("MIG-04", *step.because))
    return _allowing_for_line_endings(step, state, history)


def _apply_first_pending(state: State, call: Call, history: History) -> Step[State]:
    pending = history[len(state.ledger)]
    effect = scripts.effect(pending.sql or "")
    if refusal := _rejection(state, pending, effect):
        return _refuse(state, refusal)
    after = replace(
        state,
        ledger=(*state.ledger, pending),
        marks=state.marks + effect.marks,
        tables=state.tables + effect.tables,
    )
    run = Run(len(after.ledger), (*call.memo.applied, str(pending.version)))
    then: Ok | Call | Ask = (
        Ok({"applied": run.applied}) if pending == history[-1] else call.then("apply", run)
    )
    because: tuple[str, ...] = ("MIG-01",)
    if pending.is_feature:
        because = ("MIG-19", "MIG-18", *because) if state.charged else ("MIG-18", *because)
    if "files" in call.args:
        then = Ask("applied", {"version": run.applied[-1]}, call.then("reported", then))
        because = ("MIG-25", *because)
    return Step(after, then, because)


def reported(state: State, call: Call) -> Steps:
    return [Step(state, call.memo)]


def _rejection(state: State, pending: Migration, effect: scripts.Effect) -> Refusal | None:
    tables = state.tables + effect.tables
    taken = pending.is_feature and pending.name in state.foreign
    if taken or len(set(tables)) < len(tables) or effect.stopped_by in scripts.CLASHING:
        return Refusal(Code.OBJECT_EXISTS, "MIG-12")
    if effect.stopped_by in scripts.ENDING:
        return Refusal(Code.STEP_FAILED, "MIG-15")
    if effect.stopped_by:
        return Refusal(Code.STEP_FAILED, "MIG-11")
    return None


def status(state: State, call: Call) -> Steps:
    history = _history(call)
    if refusal := guards.check(history):
        return [_refuse(state, refusal)]
    if refusal := guards.compare(history, state):
        step = _refuse(state, refusal)
    else:
        versions = [str(step.version) for step in history]
        done = len(state.ledger)
        step = Step(state, Ok({"applied": versions[:done], "pending": versions[done:]}), ("MIG-17",))
    return _allowing_for_line_endings(step, state, history)


def history_for(state: State, call: Call) -> Steps:
    if not NEEDS.keys() >= set(call.args["features"]):
        return [_refuse(state, Refusal(Code.HISTORY_INVALID, "MIG-26"))]
    wanted = {each for name in call.args["features"] for each in (*needed_by(name), name)}
    listed = enumerate((name for name in NEEDS if name in wanted), 1)
    return [Step(state, Ok([{"version": str(n), "feature": name} for n, name in listed]), ("MIG-26",))]


def require(state: State, call: Call) -> Steps:
    installed = all(map(state.has, call.args["features"]))
    return [Step(state, Ok() if installed else Error(Code.NOT_INSTALLED), ("MIG-21",))]


def use(state: State, call: Call) -> Steps:
    """The command's reservation."""
    command = Command(call.args["id"], call.args["feature"])
    charged = state.charged if command.feature == "commands" else state.charged | {command}
    reserve = Step(replace(state, charged=charged), call.then("work", command))
    if state.has(command.feature):
        return [replace(reserve, because=_why_it_works(state, command))]
    if command.feature == "lockouts" and state.has("counters"):
        return [_fail_closed(state), reserve]  # lockouts need not be read before the work
    return [_fail_closed(state)]


def work(state: State, call: Call) -> Steps:
    command: Command = call.memo
    if not state.has(command.feature):
        return [_fail_closed(state)]
    return [Step(replace(state, committed=state.committed | {command}), Ok(), _why_it_works(state, command))]


def observe(state: State, call: Call) -> Steps:
    if call.args["what"] == "app":
        marks = [*state.marks, *(command.id for command in state.committed)]
        return [Step(state, Ok({"marks": sorted(marks), "tables": sorted(state.tables)}), ("MIG-02",))]
    # The same charges must give the same digest, and other charges a fresh one.
    ids = sorted(command.id for command in state.charged)
    digest = Symbol("digest", "+".join(ids)) if ids else None
    return [Step(state, Ok(digest), ("MIG-19",) if ids else ())]


def _history(call: Call) -> History:
    if "files" in call.args:
        return files.read(call.args["files"], call.args["path"]) or ()
    return tuple(map(Migration.of, call.args["history"]))


def _refuse(state: State, refusal: Refusal) -> Step[State]:
    return Step(state, Error(refusal.code), (refusal.requirement,))


def _fail_closed(state: State) -> Step[State]:
    return _refuse(state, Refusal(Code.NOT_INSTALLED, "MIG-22"))


def _why_it_works(state: State, command: Command) -> tuple[str, ...]:
    profiles = set(features(state.ledger)).intersection(PROFILE_FEATURES)
    return ("MIG-20", "MIG-23") if command.feature in profiles and len(profiles) > 1 else ("MIG-23",)


def _allowing_for_line_endings(step: Step[State], state: State, history: History) -> Steps:
    if step.then == Error(Code.STEP_CHANGED) or not guards.line_endings_differ(history, state.ledger):
        return [step]
    return [
        replace(step, because=(*step.because, "MIG-14")),
        Step(state, Error(Code.STEP_CHANGED), ("MIG-14",), breaks="MIG-14"),
    ]


_TRANSITIONS: dict[str, Callable[[State, Call], Steps]] = {
    "migrate": migrate,
    "migrate_any": migrate,
    "migrate_files": migrate_files,
    "apply": apply,
    "reported": reported,
    "history_for": history_for,
    "status": status,
    "require": require,
    "use": use,
    "work": work,
    "observe": observe,
}


class Migrations(Model[State]):
    def start(self, config: Mapping[str, Any]) -> State:
        return State(foreign=frozenset(config["foreign"]))

    def step(self, state: State, now: int, call: Call) -> Steps:
        return _TRANSITIONS[call.op](state, call)

    def broken(self, before: State, after: State) -> Iterable[str]:
        return invariants.broken(before, after)
