"""What each call makes of a record at a given time. Nothing here touches the database."""

import uuid
from collections.abc import Mapping
from typing import Any

from fencepost_impl.issuance import validation
from fencepost_impl.issuance.values import Input, IssuanceError, Record, Submission
from fencepost_spec import issuance as spec
from fencepost_spec.canonical import OBJECT, plain_json
from fencepost_spec.issuance import Code

_FROM = {
    "prepare": "reserved",
    "submit": "prepared",
    "resubmit": "submitted",
    "confirm": "submitted",
    "complete": "confirmed",
}
_NO_LEASE = {"lease_token": None, "lease_until_ms": None}


def reserved(input: Input, input_digest: str, now: int) -> Record:
    return Record(
        request_id=input["request"]["requestId"],
        input=input,
        input_digest=input_digest,
        phase="reserved",
        revision=1,
        attempts=0,
        next_attempt_at_ms=now,
        created_at_ms=now,
        updated_at_ms=now,
    )


def lease_is_live(record: Record, now: int) -> bool:
    return record.lease_until_ms is not None and record.lease_until_ms > now


def is_due(record: Record, now: int) -> bool:
    if record.phase in spec.FINAL_PHASES or record.next_attempt_at_ms > now:
        return False
    return not lease_is_live(record, now)


def claimed(record: Record, now: int) -> Record:
    """For a record that is due."""
    return record._replace(
        lease_token=str(uuid.uuid4()),
        lease_until_ms=now + spec.LEASE_MS,
        attempts=record.attempts + 1,
        revision=record.revision + 1,
        updated_at_ms=now,
    )


def transitioned(record: Record, token: Any, revision: Any, action: Any, now: int) -> Record:
    if not isinstance(action, OBJECT) or not isinstance(action.get("kind"), str):
        raise IssuanceError(Code.ACTION_INVALID, "an action is an object with a kind")
    if not lease_is_live(record, now):
        raise IssuanceError(Code.LEASE_LOST, "the record has no live lease")
    if token != record.lease_token:
        raise IssuanceError(Code.LEASE_LOST, "the lease has another token")
    if not spec.is_positive(revision) or revision != record.revision:
        raise IssuanceError(Code.LEASE_LOST, "the record is at another revision")
    kind = action["kind"]
    if kind not in spec.ACTIONS:
        raise IssuanceError(Code.ACTION_INVALID, f"the kinds are {', '.join(spec.ACTIONS)}")
    validation.shape(action, spec.ACTIONS[kind], "action")
    if kind in _FROM and record.phase != _FROM[kind]:
        raise IssuanceError(Code.PHASE_CONFLICT, f"{kind} needs phase {_FROM[kind]}, not {record.phase}")
    changes: dict[str, Any] = {"failure_category": None, **_effect(record, action, now)}
    return record._replace(revision=record.revision + 1, updated_at_ms=now, **changes)


def untimed(record: Record, action: Any) -> tuple[Record, int] | None:
    """The owner's transition but for `updated_at_ms`, and the time before which it is allowed."""
    new = transitioned(record, record.lease_token, record.revision, action, now=0)
    if action["kind"] == "defer":  # more of its record depends on the time
        return None
    assert record.lease_until_ms is not None
    if "submission" in action:
        return new, min(record.lease_until_ms, _deadline_ms(action["submission"]))
    return new, record.lease_until_ms


def _effect(record: Record, action: Mapping[str, Any], now: int) -> dict[str, Any]:
    match action["kind"]:
        case "prepare":
            validation.check_preparation(action.get("preparation"))
            return {"phase": "prepared", "preparation": plain_json(action["preparation"])}
        case "submit":
            return {"phase": "submitted", "submission": _new_attempt(record, action.get("submission"), now)}
        case "resubmit":
            attempt = _new_attempt(record, action.get("submission"), now)
            return {"previous_submissions": record.submissions, "submission": attempt}
        case "confirm":
            validation.check_receipt(action.get("receipt"), record)
            return {"phase": "confirmed", "receipt": plain_json(action["receipt"])}
        case "complete":
            return {"phase": "completed", **_NO_LEASE}
        case "defer":
            category = _category(action, spec.DEFER_CATEGORIES)
            return {"failure_category": category, "next_attempt_at_ms": now + _backoff(record), **_NO_LEASE}
        case _:
            category = _category(action, spec.BLOCK_CATEGORIES)
            return {"failure_category": category, "phase": "blocked", **_NO_LEASE}


def _new_attempt(record: Record, value: Any, now: int) -> Submission:
    if len(record.submissions) >= spec.MAX_SUBMISSIONS:
        raise IssuanceError(Code.SUBMISSION_LIMIT, f"{spec.MAX_SUBMISSIONS} attempts are saved")
    validation.check_submission(value, record)
    attempt: Submission = plain_json(value)
    if is_expired(attempt, now):
        raise IssuanceError(Code.SUBMISSION_EXPIRED, "the deadline is not after database time")
    if validation.identity(attempt) in map(validation.identity, record.submissions):
        raise IssuanceError(Code.SUBMISSION_DUPLICATE, "an attempt with this nonce and deadline is saved")
    return attempt


def is_expired(attempt: Submission, now: int) -> bool:
    return _deadline_ms(attempt) <= now


def _deadline_ms(attempt: Submission) -> int:
    return int(attempt["operation"]["deadline"]) * 1000


def _category(action: Mapping[str, Any], allowed: tuple[str, ...]) -> Any:
    if action.get("category") not in allowed:
        raise IssuanceError(Code.FAILURE_INVALID, f"{action['kind']} takes {', '.join(allowed)}")
    return action["category"]


def _backoff(record: Record) -> int:
    doublings = min(max(record.attempts - 1, 0), 8)
    return min(spec.FIRST_BACKOFF_MS << doublings, spec.MAX_BACKOFF_MS)
