"""One turn of the recovery worker.

Functions named for a step take the call that has reached it. The others say what the turn does next.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fencepost_model.core import Answer, Ask, Call, Error, Ok, Step
from fencepost_model.issuance import transitions
from fencepost_model.issuance.validation import Json, Refusal, confirmed_attempt, saved_attempts
from fencepost_model.reconciler import passes
from fencepost_model.reconciler.passes import Pass
from fencepost_model.reconciler.state import Recovery
from fencepost_spec.issuance import MAX_SUBMISSIONS, Code
from fencepost_spec.reconciler import ESCALATE_FROM_CLAIM, Flag, Outcome

Next = tuple[Answer | Call | Ask, tuple[str, ...]]  # what comes next, and the requirements that say so


@dataclass(frozen=True)
class Turn:
    """What the worker knows. It is the memo of every step after the claim."""

    record: Json  # as the worker last wrote it
    claimed_at: int
    because: tuple[str, ...] = ()  # why it is at this step
    current: Pass | None = None
    allowed: str = ""  # what policy is being asked about: sign, broadcast or publish
    action: Json = field(default_factory=frozendict)  # the transition it is about to make
    flag: Flag | None = None  # written with that transition


def _at(call: Call, op: str, turn: Turn, because: tuple[str, ...], **known: Any) -> Call:
    return call.then(op, replace(Turn(turn.record, turn.claimed_at, because), **known))


def _ask(call: Call, turn: Turn, name: str, args: Json, because: tuple[str, ...], **known: Any) -> Next:
    then = _at(call, f"after_{name}", turn, because, **known)
    return Ask(name, {"requestId": turn.record["requestId"], **args}, then), because


def _write(call: Call, turn: Turn, because: tuple[str, ...], flag: Flag | None = None, **action: Any) -> Next:
    return _at(call, "write", turn, because, action=frozendict(action), flag=flag), because


def _defer(call: Call, turn: Turn, category: str, *because: str, flag: Flag | None = None) -> Next:
    return _write(call, turn, because, flag, kind="defer", category=category)


def _block(call: Call, turn: Turn, category: str, *because: str, flag: Flag | None = None) -> Next:
    return _write(call, turn, because, flag, kind="block", category=category)


def _ask_policy(call: Call, turn: Turn, allowed: str, *because: str) -> Next:
    return _ask(call, turn, "policy", {}, because, allowed=allowed)


def _broadcast(call: Call, turn: Turn, *because: str) -> Next:
    return _ask(call, turn, "broadcast", {"submission": turn.record["submission"]}, because)


def _ended(request_id: str, outcome: Outcome) -> Ok:
    return Ok({"requestId": request_id, "outcome": outcome.value})


def provider_failed(call: Call, *because: str) -> Next:
    return _defer(call, call.memo, "dependency_unavailable", *because, "REC-38")


def work(state: Recovery, now: int, call: Call) -> list[Step[Recovery]]:
    due = {
        request_id: row.record["nextAttemptAtMs"]
        for request_id, row in state.journal.rows.items()
        if not transitions.why_not_due(row.record, now) and state.flags.get(request_id) != Flag.DAMAGED
    }
    oldest_first = sorted(due, key=due.__getitem__)
    if call.args["alone"] and due:
        oldest = [request_id for request_id in oldest_first if due[request_id] == min(due.values())]
        return [_claim(state, now, call, request_id, "REC-23", "REC-22") for request_id in oldest]
    # Any due row may be locked by another call, and so passed over.
    claims = [_claim(state, now, call, request_id, "REC-22") for request_id in oldest_first]
    return [*claims, Step(state, Ok(None), ("REC-22",))]


def _claim(state: Recovery, now: int, call: Call, request_id: str, *because: str) -> Step[Recovery]:
    row = state.journal.rows[request_id]
    if row.damage:
        flagged = replace(state, flags=state.flags | {request_id: Flag.DAMAGED})
        return Step(flagged, _ended(request_id, Outcome.DAMAGED), ("REC-24", *because))
    token = transitions.new_token(row.record, call)
    turn = Turn(transitions.revised(row.record, now, transitions.claim(row.record, now, token)), now)
    then, why = _go_on(call, turn)
    claimed = replace(state, journal=state.journal.save(turn.record))
    return Step(claimed, then, (*because, *why), takeover="leaseToken" in row.record)


def flagged_by_another(state: Recovery) -> list[Step[Recovery]]:
    """A turn whose own `damaged` flag was lost cannot tell another turn's from it."""
    damaged = (request_id for request_id, flag in state.flags.items() if flag == Flag.DAMAGED)
    return [Step(state, _ended(request_id, Outcome.DAMAGED), ("REC-24",)) for request_id in damaged]


def _go_on(call: Call, turn: Turn) -> Next:
    if turn.record["phase"] == "reserved":
        return _ask(call, turn, "prepare", {}, ("REC-25",))
    if turn.record["phase"] == "prepared":
        return _ask_policy(call, turn, "sign", "REC-26", "REC-25")
    return _ask_gateway(call, turn, passes.over(turn.record), "REC-35")


def _ask_gateway(call: Call, turn: Turn, current: Pass, *because: str) -> Next:
    then = _at(call, "after_gateway", turn, (), current=current)
    return Ask("gateway", current.request, then), (*because, *current.because)


def after_prepare(call: Call) -> Next:
    if call.reply is None:
        return provider_failed(call)
    return _write(call, call.memo, ("REC-25",), kind="prepare", preparation=call.reply)


def after_policy(call: Call) -> Next:
    turn: Turn = call.memo
    if call.reply is None:
        return _defer(call, turn, "policy_unavailable", "REC-38")
    if call.reply == "deny":
        return _block(call, turn, "policy_denied", "REC-37")
    if turn.allowed == "sign":
        attestation = {"attestationHash": turn.record["preparation"]["attestationHash"]}
        return _ask(call, turn, "sign", attestation, turn.because)
    if turn.allowed == "broadcast":
        return _broadcast(call, turn, *turn.because)
    return _at(call, "publish", turn, ("REC-40",), action=frozendict(kind="complete")), ("REC-40",)


def after_sign(call: Call) -> Next:
    if call.reply is None:
        return provider_failed(call)
    kind = "submit" if call.memo.record["phase"] == "prepared" else "resubmit"
    return _write(call, call.memo, ("REC-27",), kind=kind, submission=call.reply)


def after_broadcast(call: Call) -> Next:
    if call.reply is None:
        return provider_failed(call)
    return _defer(call, call.memo, "receipt_pending", *call.memo.because)


def after_gateway(call: Call) -> Next:
    turn: Turn = call.memo
    current: Pass = call.memo.current.after(call.reply)
    if current.waiting:
        return _ask_gateway(call, turn, current)
    if current.kind == "revoked":
        then, because = _block(call, turn, "artifact_invalid", "REC-33", flag=Flag.REVOKED)
    elif turn.record["phase"] == "submitted":
        then, because = _after_search(call, turn, current)
    else:
        then, because = _after_recheck(call, turn, current)
    return then, (*because, *current.because)


def _after_search(call: Call, turn: Turn, done: Pass) -> Next:
    is_expired = transitions.is_expired(turn.record["submission"], turn.claimed_at)
    if done.kind == "confirmed":
        return _write(call, turn, ("REC-35",), kind="confirm", receipt=done.receipt)
    if done.kind == "pending" and "insufficient_confirmations" in done.found:
        return _defer(call, turn, "receipt_pending", "REC-30")
    if is_expired and len(saved_attempts(turn.record)) == MAX_SUBMISSIONS:
        return _defer(call, turn, "receipt_pending", "REC-32", flag=Flag.SUBMISSION_LIMIT)
    if done.kind == "unavailable":
        return _unanswered(call, turn)
    if is_expired:
        return _ask_policy(call, turn, "sign", "REC-26", "REC-29")
    return _ask_policy(call, turn, "broadcast", "REC-28", "REC-26")


def _after_recheck(call: Call, turn: Turn, done: Pass) -> Next:
    if done.kind == "confirmed":
        return _ask_policy(call, turn, "publish", "REC-36", "REC-35")
    attempt = confirmed_attempt(turn.record, turn.record["receipt"])
    is_gone = "reorg_detected" in done.found and attempt and transitions.is_expired(attempt, turn.claimed_at)
    if "moved" in done.found or is_gone:
        return _defer(call, turn, "receipt_pending", "REC-34", flag=Flag.REORGANISED)
    if done.kind == "pending":
        return _defer(call, turn, "receipt_pending", "REC-35")
    return _unanswered(call, turn)


def _unanswered(call: Call, turn: Turn) -> Next:
    again = turn.record.get("failureCategory") == "dependency_unavailable"
    if again and turn.record["attempts"] >= ESCALATE_FROM_CLAIM:
        return _defer(call, turn, "dependency_unavailable", "REC-31", "REC-46", flag=Flag.GATEWAY_UNAVAILABLE)
    return _defer(call, turn, "dependency_unavailable", "REC-31")


def write(state: Recovery, now: int, call: Call) -> Step[Recovery]:
    """One fenced transition, and the flag that goes with it."""
    turn: Turn = call.memo
    held, request_id = turn.record, turn.record["requestId"]
    try:
        stored = state.journal.find(request_id) or {}
        change = transitions.transition(stored, now, held["leaseToken"], held["revision"], turn.action)
    except Refusal as refusal:
        return Step(state, *_refused(call, turn, refusal.code))
    record = transitions.revised(stored, now, change)
    flags = state.flags | {request_id: turn.flag} if turn.flag else state.flags
    then, because = _written(call, replace(turn, record=record))
    return Step(
        replace(state, journal=state.journal.save(record), flags=flags), then, (*because, *turn.because)
    )


def _refused(call: Call, turn: Turn, code: Code) -> Next:
    if code == Code.LEASE_LOST:
        return _ended(turn.record["requestId"], Outcome.LEASE_LOST), ("REC-42",)
    if code in (Code.SUBMISSION_EXPIRED, Code.SUBMISSION_DUPLICATE):
        return provider_failed(call)
    if code in (Code.DATA_INVALID, Code.PREPARATION_INVALID, Code.SUBMISSION_INVALID):
        return _block(call, turn, "artifact_invalid", "REC-39")
    return Error(code), ("REC-24",)  # damaged in the middle of the turn


def _written(call: Call, turn: Turn) -> Next:
    kind = turn.action["kind"]
    if kind == "prepare":
        return _go_on(call, turn)
    if kind in ("submit", "resubmit"):
        return _broadcast(call, turn, "REC-27")
    if kind == "confirm":
        return _ask_policy(call, turn, "publish", "REC-36")
    outcome = {"complete": Outcome.PUBLISHED, "defer": Outcome.DEFERRED, "block": Outcome.BLOCKED}[kind]
    return _ended(turn.record["requestId"], outcome), ()


def publish(state: Recovery, now: int, call: Call) -> Step[Recovery]:
    """`complete`, the provider's write and the flag's removal: all of them or none."""
    turn: Turn = call.memo
    completion = write(state, now, call)
    if completion.state == state:
        return completion
    if call.args["publish"] == "deny":
        return Step(state, *_block(call, turn, "policy_denied", "REC-41", "REC-37"))
    if call.args["publish"] == "fail":
        return Step(state, *provider_failed(call, "REC-41"))
    request_id = turn.record["requestId"]
    publications = tuple(
        sorted((*state.publications, (request_id, turn.record["receipt"]["transactionHash"])))
    )
    flags = frozendict({flagged: why for flagged, why in state.flags.items() if flagged != request_id})
    return replace(completion, state=Recovery(completion.state.journal, flags, publications))


STORE_STEPS: dict[str, Callable[[Recovery, int, Call], Step[Recovery] | Sequence[Step[Recovery]]]] = {
    step.__name__: step for step in (work, write, publish)
}
REPLY_STEPS: dict[str, Callable[[Call], Next]] = {
    step.__name__: step for step in (after_prepare, after_policy, after_sign, after_broadcast, after_gateway)
}
