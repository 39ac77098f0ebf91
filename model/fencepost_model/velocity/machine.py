"""Routes each step to its scope, and plays what befalls Valkey."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from fencepost_model.core import Call, Error, Model, Ok, Step
from fencepost_model.velocity import attempt, invariants, operator, supervisor
from fencepost_model.velocity.state import Rules, Scope, State, Valkey, scope_name
from fencepost_spec.velocity import NAME, Code

_STEPS: dict[str, Callable[[Scope, Rules, int, Call], attempt.Steps]] = {
    "attempt": attempt.intent,
    "debit": attempt.debit,
    "result": attempt.result,
    "supervise": supervisor.decide,
    "script": supervisor.script,
    "record": supervisor.record,
    "invalidate": operator.invalidate,
    "prune": operator.prune,
    "status": operator.status,
    "observe": operator.observe,
    "corrupt": operator.corrupt,
}

_UNUSED = Scope()
LOSSES: dict[str, Literal["emptied", "broken"]] = {
    "valkey_flush": "emptied",
    "valkey_restart": "broken",
    "valkey_restart_from_snapshot": "broken",
    "valkey_evict": "broken",
}


class Velocity(Model[State]):
    def start(self, config: Mapping[str, Any]) -> State:
        lease, skew, retain = (config[name] for name in ("lease_us", "skew_us", "retain_us"))
        longest = max(policy["window_us"] for policy in config["policies"])
        return State(Rules(lease, skew, retain, config["page"], longest, config["never_used"]))

    def step(self, state: State, now: int, call: Call) -> Sequence[Step[State]]:
        if call.op not in _STEPS:
            return [Step(_befall(state, call), Ok(), local=True)]
        if not re.fullmatch(NAME, call.args["tenant"]):
            return [Step(state, Error(Code.INVALID), ("VEL-01",))]
        name = scope_name(call.args)
        scope = state.scopes.get(name, _UNUSED)
        store = "valkey" if call.op in ("debit", "script") else None

        def lifted(step: Step[Any]) -> Step[State]:
            after = state if step.state == scope else state._replace(scopes=state.scopes | {name: step.state})
            return replace(step, state=after, store=store)

        return [lifted(step) for step in _STEPS[call.op](scope, state.rules, now, call)]

    def interrupted(self, state: State, call: Call) -> Sequence[Step[State]]:
        if call.op in ("debit", "result"):
            return [Step(state, then) for then in attempt.unheard(call)]
        return super().interrupted(state, call)

    def broken(self, before: State, after: State) -> Iterable[str]:
        for name, scope in after.scopes.items():
            if scope is not (earlier := before.scopes.get(name, _UNUSED)):
                yield from invariants.broken(earlier, scope)


def _befall(state: State, event: Call) -> State:
    if event.op == "valkey_snapshot":  # whatever comes back from it belongs to another boot
        return state
    if event.op == "valkey_clock":
        return state._replace(rules=state.rules._replace(valkey_ahead=event.args["ahead_us"]))
    scopes = {
        name: scope._replace(valkey=Valkey(epochs=scope.valkey.epochs, loss=LOSSES[event.op]))
        for name, scope in state.scopes.items()
    }
    return state._replace(scopes=frozendict(scopes))
