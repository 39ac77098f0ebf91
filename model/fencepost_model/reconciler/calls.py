"""The driver's calls, and the invariants that hold across all of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fencepost_model.core import UNAVAILABLE, Ask, Call, Model, Ok, Step
from fencepost_model.issuance import IssuanceModel
from fencepost_model.reconciler import passes, worker
from fencepost_model.reconciler.passes import Pass
from fencepost_model.reconciler.state import Recovery
from fencepost_spec.reconciler import DEFAULT_READ_URL, Flag

_JOURNAL = IssuanceModel()
_LIMITS = {"reconcile_within": "REC-18", "reconcile_and_cancel": "REC-19"}


class ReconcilerModel(Model[Recovery]):
    def start(self, config: Mapping[str, Any]) -> Recovery:
        return Recovery()

    def step(self, state: Recovery, now: int, call: Call) -> Step[Recovery] | Sequence[Step[Recovery]]:
        if call.op == "run":
            return Step(state, replace(call, op="work", args=frozendict(call.args, looping=True)))
        found = self._step(state, now, call)
        if "looping" not in call.args:
            return found
        return [_in_a_loop(call, step) for step in ([found] if isinstance(found, Step) else found)]

    def _step(self, state: Recovery, now: int, call: Call) -> Step[Recovery] | Sequence[Step[Recovery]]:
        if call.op in worker.STORE_STEPS:
            return worker.STORE_STEPS[call.op](state, now // 1000, call)
        if call.op in worker.REPLY_STEPS:
            return Step(state, *worker.REPLY_STEPS[call.op](call))
        if call.op in ("reconcile", "reconcile_until") or call.op in _LIMITS:
            return _continue_pass(state, call, _begin_pass(call))
        if call.op == "after_response":
            return _after_response(state, call)
        if call.op == "observe":
            return _observe(state, call.args["requestId"])
        steps = _JOURNAL.step(state.journal, now, call)
        return [_beside(state, step) for step in steps]

    def interrupted(self, state: Recovery, call: Call) -> Sequence[Step[Recovery]]:
        if call.op == "publish":
            return [Step(state, UNAVAILABLE), Step(state, *worker.provider_failed(call, "REC-41"))]
        if call.op == "work":
            return [Step(state, UNAVAILABLE), *worker.flagged_by_another(state)]
        return [Step(state, UNAVAILABLE)]

    def broken(self, before: Recovery, after: Recovery) -> Iterator[str]:
        yield from _JOURNAL.broken(before.journal, after.journal)
        for request_id, row in after.journal.rows.items():
            phase = row.record["phase"]
            if len(after.published(request_id)) != (phase == "completed"):
                yield "REC-40"
            if after.flags.get(request_id) == Flag.REVOKED and phase != "blocked":
                yield "REC-33"


def _in_a_loop(call: Call, step: Step[Recovery]) -> Step[Recovery]:
    """Where a turn would answer, the loop takes another or pauses."""
    if isinstance(step.then, Call | Ask):
        return step
    again = isinstance(step.then, Ok) and step.then.value is not None
    return replace(step, then=call.then("work") if again else Ok(), because=("REC-50", *step.because))


def _beside(state: Recovery, step: Step[Any]) -> Step[Recovery]:
    """A journal step, in a state that also has flags and publications."""
    return replace(step, state=replace(state, journal=step.state))


def _begin_pass(call: Call) -> Pass:
    begun = passes.begin(call.args["record"], call.args.get("readUrl", DEFAULT_READ_URL))
    if call.op == "reconcile_until":
        return replace(begun, left_requests=call.args["requests"], limit="REC-19")
    if call.op not in _LIMITS:
        return begun
    limited = replace(begun, left_ms=call.args["ms"], limit=_LIMITS[call.op])
    return limited if limited.left_ms else replace(limited, waiting=(), because=(limited.limit,))


def _after_response(state: Recovery, call: Call) -> list[Step[Recovery]]:
    read, coding = call.memo.after(call.reply), call.reply.get("coding")
    if coding is None:
        return _continue_pass(state, call, read)
    failed = call.memo.after({"fail": "network"})
    right, wrong = (read, failed) if coding == "in two members" else (failed, read)
    return [
        *_continue_pass(state, call, replace(right, because=("REC-48",))),
        *(replace(step, breaks="REC-48") for step in _continue_pass(state, call, wrong)),
    ]


def _continue_pass(state: Recovery, call: Call, current: Pass) -> list[Step[Recovery]]:
    then = (
        Ask("gateway", current.request, call.then("after_response", current))
        if current.waiting
        else Ok(current.result)
    )
    steps = [Step(state, then, current.because)]
    if "ms" in call.args and (current.waiting or current.kind != "unavailable"):
        # A short limit is real time, which may run out at any point on a busy machine. That shows nothing.
        steps.append(Step(state, Ok({"kind": "unavailable"})))
    return steps


def _observe(state: Recovery, request_id: str) -> Step[Recovery]:
    row, flag = state.journal.rows.get(request_id), state.flags.get(request_id)
    seen = {
        "phase": row.record["phase"] if row else None,
        "publications": state.published(request_id),
        "flag": flag.value if flag else None,
    }
    return Step(state, Ok(seen), (_FLAGGED_BY[flag], "REC-40") if flag else ("REC-40",))


_FLAGGED_BY = {
    Flag.DAMAGED: "REC-24",
    Flag.SUBMISSION_LIMIT: "REC-32",
    Flag.REVOKED: "REC-33",
    Flag.REORGANISED: "REC-34",
    Flag.GATEWAY_UNAVAILABLE: "REC-46",
}
