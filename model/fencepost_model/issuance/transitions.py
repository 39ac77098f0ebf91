"""What happens to one record. Times here are milliseconds; a failed guard raises `Refusal`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from fencepost_model.core import Call, Symbol, freeze
from fencepost_model.issuance.validation import (
    Json,
    check_preparation,
    check_receipt,
    check_submission,
    confirmed_attempt,
    identity,
    require,
    same_number,
    saved_attempts,
    shaped,
)
from fencepost_spec import issuance as spec
from fencepost_spec.canonical import digest, plain_json
from fencepost_spec.issuance import Code

NO_LEASE = {"leaseToken": None, "leaseUntilMs": None}

# The phase each action starts from, and the one it leads to. None is any phase, or the same one.
PHASE_CHANGES = {
    "prepare": ("reserved", "prepared"),
    "submit": ("prepared", "submitted"),
    "resubmit": ("submitted", None),
    "confirm": ("submitted", "confirmed"),
    "complete": ("confirmed", "completed"),
    "defer": (None, None),
    "block": (None, "blocked"),
}


class Change(NamedTuple):
    """Members to set, where None removes one, and the requirements that say so."""

    members: Json
    because: tuple[str, ...]


def new_record(reserved: Json, now: int) -> Json:
    return frozendict(
        requestId=reserved["request"]["requestId"],
        input=freeze(plain_json(reserved)),
        inputDigest=digest(reserved),
        phase="reserved",
        revision=1,
        attempts=0,
        nextAttemptAtMs=now,
        createdAtMs=now,
        updatedAtMs=now,
    )


def revised(record: Json, now: int, change: Change) -> Json:
    merged = {**record, **change.members, "revision": record["revision"] + 1, "updatedAtMs": now}
    return frozendict({name: value for name, value in merged.items() if value is not None})


def why_not_due(record: Json, now: int) -> str | None:
    """The requirement that forbids a claim now, if one does."""
    if record["phase"] in spec.FINAL_PHASES:
        return "ISS-15"
    if record["nextAttemptAtMs"] > now:
        return "ISS-14"
    if record.get("leaseUntilMs", now) > now:
        return "ISS-13"
    return None


def new_token(record: Json, call: Call) -> Symbol:
    """One call can claim twice: by a commit that lands late, and by trying again once that lease is over."""
    token = call.fresh("token")
    return call.fresh("token", int(record["revision"])) if record.get("leaseToken") == token else token


def claim(record: Json, now: int, token: Symbol) -> Change:
    """For a record that is due."""
    lease = {"leaseToken": token, "leaseUntilMs": now + spec.LEASE_MS, "attempts": record["attempts"] + 1}
    if "leaseUntilMs" not in record:
        return Change(lease, ("ISS-11", "ISS-44"))
    if record["leaseUntilMs"] == now:
        return Change(lease, ("ISS-16", "ISS-17", "ISS-44"))
    return Change(lease, ("ISS-17", "ISS-44"))


def transition(record: Json, now: int, token: Any, revision: Any, action: Any) -> Change:
    kind = action.get("kind") if isinstance(action, Mapping) else None
    require(isinstance(kind, str), Code.ACTION_INVALID, "ISS-23")
    require("leaseToken" in record and token == record["leaseToken"], Code.LEASE_LOST, "ISS-24")
    require(same_number(revision, record["revision"]), Code.LEASE_LOST, "ISS-25")
    require(now != record["leaseUntilMs"], Code.LEASE_LOST, "ISS-16")
    require(now < record["leaseUntilMs"], Code.LEASE_LOST, "ISS-26")
    require(kind in spec.ACTIONS, Code.ACTION_INVALID, "ISS-23")
    shaped(action, spec.ACTIONS[action["kind"]])
    start, end = PHASE_CHANGES[action["kind"]]
    require(start in (None, record["phase"]), Code.PHASE_CONFLICT, "ISS-27")
    members, because = _ACTIONS[action["kind"]](record, now, action)
    return Change({"phase": end or record["phase"], "failureCategory": None, **members}, (*because, "ISS-44"))


def is_expired(submission: Json, now: int) -> bool:
    return bool(submission["operation"]["deadline"] * 1000 <= now)


def backoff(attempts: int) -> int:
    doublings = min(max(int(attempts) - 1, 0), 8)
    return min(spec.FIRST_BACKOFF_MS << doublings, spec.MAX_BACKOFF_MS)


def _prepare(record: Json, now: int, action: Json) -> Change:
    check_preparation(action.get("preparation"))
    return Change({"preparation": action["preparation"]}, ("ISS-28",))


def _submit(record: Json, now: int, action: Json) -> Change:
    check_submission(record, action.get("submission"))
    require(not is_expired(action["submission"], now), Code.SUBMISSION_EXPIRED, "ISS-32")
    return Change({"submission": action["submission"]}, ("ISS-30",))


def _resubmit(record: Json, now: int, action: Json) -> Change:
    saved = saved_attempts(record)
    require(len(saved) < spec.MAX_SUBMISSIONS, Code.SUBMISSION_LIMIT, "ISS-35")
    newest = _submit(record, now, action).members
    require(identity(action["submission"]) not in map(identity, saved), Code.SUBMISSION_DUPLICATE, "ISS-34")
    return Change({**newest, "previousSubmissions": saved}, ("ISS-33",))


def _confirm(record: Json, now: int, action: Json) -> Change:
    check_receipt(record, action.get("receipt"))
    is_newest = confirmed_attempt(record, action["receipt"]) == record["submission"]
    return Change({"receipt": action["receipt"]}, ("ISS-36",) if is_newest else ("ISS-37", "ISS-36"))


def _complete(record: Json, now: int, action: Json) -> Change:
    return Change(NO_LEASE, ("ISS-39",))


def _defer(record: Json, now: int, action: Json) -> Change:
    require(action.get("category") in spec.DEFER_CATEGORIES, Code.FAILURE_INVALID, "ISS-43")
    wait = backoff(record["attempts"])
    members = {**NO_LEASE, "failureCategory": action["category"], "nextAttemptAtMs": now + wait}
    return Change(members, ("ISS-41", "ISS-40") if wait == spec.MAX_BACKOFF_MS else ("ISS-40",))


def _block(record: Json, now: int, action: Json) -> Change:
    require(action.get("category") in spec.BLOCK_CATEGORIES, Code.FAILURE_INVALID, "ISS-43")
    return Change({**NO_LEASE, "failureCategory": action["category"]}, ("ISS-42",))


_ACTIONS: dict[str, Callable[[Json, int, Json], Change]] = {
    "prepare": _prepare,
    "submit": _submit,
    "resubmit": _resubmit,
    "confirm": _confirm,
    "complete": _complete,
    "defer": _defer,
    "block": _block,
}
