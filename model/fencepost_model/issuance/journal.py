"""The table of records, and the driver's calls on it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from fencepost_model.core import UNAVAILABLE, Call, Error, Model, Ok, Step
from fencepost_model.issuance import invariants, transitions
from fencepost_model.issuance.validation import (
    Json,
    Refusal,
    check_input,
    fits_depth,
    is_valid_record,
    require,
)
from fencepost_spec import issuance as spec
from fencepost_spec.canonical import MAX_DEPTH, digest
from fencepost_spec.issuance import Code

_COLUMNS = {
    "request_id": "requestId",
    "revision": "revision",
    "phase": "phase",
    "lease_token": "leaseToken",
    "lease_until": "leaseUntilMs",
    "next_attempt_at": "nextAttemptAtMs",
    "created_at": "createdAtMs",
    "updated_at": "updatedAtMs",
}


@dataclass(frozen=True)
class Row:
    record: Json
    damage: tuple[Code, str] | None = None  # how every call that finds this row is refused
    written_by: int | None = None  # the `preset` or `corrupt` call that last wrote it, if one did


@dataclass(frozen=True)
class Journal:
    rows: frozendict[str, Row] = field(default_factory=frozendict)
    installed: bool = True
    began_installed: bool = True

    def find(self, request_id: str) -> Json | None:
        row = self.rows.get(request_id)
        if row and row.damage:
            raise Refusal(*row.damage)
        return row.record if row else None

    def save(self, record: Json) -> Journal:
        old = self.rows.get(record["requestId"])
        row = replace(old, record=record) if old else Row(record)
        return replace(self, rows=self.rows | {record["requestId"]: row})


Steps = list[Step[Journal]]


class IssuanceModel(Model[Journal]):
    def start(self, config: Mapping[str, Any]) -> Journal:
        installed = spec.Settings.model_validate(dict(config)).installed
        return Journal(installed=installed, began_installed=installed)

    def step(self, state: Journal, now: int, call: Call) -> Steps:
        if call.op == "reserve":
            return _reserve(state, now // 1000, call)
        if call.op == "ensure_schema":
            return _ensure_schema(state)
        if call.op == "claim_too_late":
            return _claim_too_late(state, now // 1000, call)
        if call.op in ("preset", "corrupt"):
            return _put_row(state, call)
        request_id = call.args["requestId"]
        if not spec.is_storable(request_id):
            absent = Error(Code.NOT_FOUND) if call.op == "transition" else Ok(None)
            return [Step(state, absent, ("ISS-09",)), Step(state, UNAVAILABLE, breaks="ISS-09")]
        return _on_row(_ROW_CALLS[call.op], state, now // 1000, call, request_id)

    def broken(self, before: Journal, after: Journal) -> Iterator[str]:
        for request_id, old in before.rows.items():
            new = after.rows.get(request_id)
            if new is None:
                yield "ISS-46"
            elif new != old and new.written_by == old.written_by:
                yield from ["ISS-20"] if old.damage else invariants.broken_by(old.record, new.record)


RowCall = Callable[[Journal, int, Call, Json | None], Steps]


def _on_row(decide: RowCall, state: Journal, now: int, call: Call, request_id: str) -> Steps:
    """What the four store calls share: find and check the row, and turn a refusal into an answer."""
    if not state.installed:
        return [Step(state, UNAVAILABLE, ("ISS-46",))]
    try:
        steps = decide(state, now, call, state.find(request_id))
    except Refusal as refusal:
        steps = [_refused(state, refusal)]
    if request_id not in state.rows:
        return steps
    if call.op in ("claim", "transition"):
        steps = [replace(step, after_locks="ISS-18") for step in steps]
    if call.private:
        steps = [replace(step, because=(*step.because, "ISS-45"), pinned=True) for step in steps]
    return steps


def _refused(state: Journal, refusal: Refusal) -> Step[Journal]:
    return Step(state, Error(refusal.code), (refusal.requirement,))


def _check_time(now: int) -> None:
    require(now >= 0, Code.INVALID_DATABASE_TIME, "ISS-22")


def _reserve(state: Journal, now: int, call: Call) -> Steps:
    reserved = call.args["input"]
    try:
        check_input(reserved)
    except Refusal as refusal:
        return [_refused(state, refusal)]
    request_id = reserved["request"]["requestId"]
    refuse = [
        Step(state, Error(Code.DATA_INVALID), ("ISS-08",)),
        Step(state, UNAVAILABLE, breaks="ISS-08"),
    ]
    if not spec.is_storable(reserved):
        return refuse
    steps = _on_row(_insert_or_compare, state, now, call, request_id)
    if fits_depth(reserved, MAX_DEPTH - 1) and len(request_id.encode()) <= spec.MAX_REQUEST_ID_BYTES:
        return steps
    return refuse + [replace(step, breaks="ISS-08") for step in steps]


def _insert_or_compare(state: Journal, now: int, call: Call, record: Json | None) -> Steps:
    _check_time(now)
    if record is None:
        record = transitions.new_record(call.args["input"], now)
        return [Step(state.save(record), Ok(record), ("ISS-01", "ISS-07"))]
    require(record["inputDigest"] == digest(call.args["input"]), Code.INPUT_CONFLICT, "ISS-03")
    return [Step(state, Ok(record), ("ISS-02",))]


def _get(state: Journal, now: int, call: Call, record: Json | None) -> Steps:
    return [Step(state, Ok(record), ("ISS-10",))]


def _claim(state: Journal, now: int, call: Call, record: Json | None) -> Steps:
    if record is None:
        return [Step(state, Ok(None), ("ISS-12",))]
    _check_time(now)
    if reason := transitions.why_not_due(record, now):
        return [Step(state, Ok(None), (reason,))]
    change = transitions.claim(record, now, transitions.new_token(record, call))
    claimed = transitions.revised(record, now, change)
    steps = [
        Step(state.save(claimed), Ok(claimed), change.because, takeover="leaseToken" in record),
        Step(state, call.then("claim_too_late", (claimed["leaseUntilMs"], change.because[0]))),
    ]
    if not fits_depth(record["input"], MAX_DEPTH - 1):
        steps.append(Step(state, Error(Code.DATA_INVALID), breaks="ISS-08"))
    return steps


def _claim_too_late(state: Journal, now: int, call: Call) -> Steps:
    """A claim may give up once the lease it was about to write is over."""
    lease_end, requirement = call.memo
    if now < lease_end:
        return []
    return [Step(state, answer, (requirement,)) for answer in (Ok(None), Error(Code.LEASE_LOST))]


def _transition(state: Journal, now: int, call: Call, record: Json | None) -> Steps:
    if record is None:
        raise Refusal(Code.NOT_FOUND, "ISS-19")
    _check_time(now)
    change = transitions.transition(
        record, now, call.args["token"], call.args["revision"], call.args["action"]
    )
    changed = transitions.revised(record, now, change)
    return [Step(state.save(changed), Ok(changed), change.because)]


_ROW_CALLS: dict[str, RowCall] = {"get": _get, "claim": _claim, "transition": _transition}


def _ensure_schema(state: Journal) -> Steps:
    if state.began_installed:
        return [Step(state, Ok(), ("ISS-46",))]
    because = ("ISS-47", "ISS-46") if state.installed else ("ISS-46",)
    return [Step(replace(state, installed=True), Ok(), because), Step(state, UNAVAILABLE, breaks="ISS-47")]


def _put_row(state: Journal, call: Call) -> Steps:
    if not state.installed:
        return [Step(state, UNAVAILABLE, ("ISS-46",))]
    record, columns = call.args["record"], call.args.get("columns", {})
    damage = None
    if not is_valid_record(record):
        damage = (Code.RECORD_INVALID, "ISS-20")
    elif any(value != record.get(_COLUMNS[name]) for name, value in columns.items()):
        damage = (Code.PROJECTION_INVALID, "ISS-21")
    request_id = columns.get("request_id", record.get("requestId"))
    return [Step(replace(state, rows=state.rows | {request_id: Row(record, damage, call.id)}), Ok())]
