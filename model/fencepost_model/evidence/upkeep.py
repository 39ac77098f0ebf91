"""Calls on records outside any command: revoke, listing and retiring keys, and the driver's `damage`."""

from dataclasses import replace
from typing import Any

from fencepost_model.commands.state import State
from fencepost_model.core import Call, Error, Ok, Step
from fencepost_model.evidence.state import changed, in_use, tables, with_record, without_attempt
from fencepost_spec.commands import Code
from fencepost_spec.evidence import ATTEMPT_DAMAGE, TERMINAL, Kind, RingName
from fencepost_spec.evidence import State as Is

_NEXT_KIND = {
    Kind.PHONE_RESET: Kind.RESET_GRANT,
    Kind.RESET_GRANT: Kind.CAPTCHA,
    Kind.CAPTCHA: Kind.PHONE_RESET,
}


def revoke(state: State, now: int, call: Call) -> Step[State]:
    record = tables(state).records.get(call.args["id"])
    if not record or record.stored("tenant") != call.args["tenant"]:
        return Step(state, Ok(), ("EVI-45",) if record else ())
    if record.state in TERMINAL:
        return Step(state, Ok(str(record.state)), ("EVI-45",))
    return Step(with_record(state, replace(record, state=Is.REVOKED)), Ok(str(Is.REVOKED)), ("EVI-44",))


def record_keys(state: State, now: int, call: Call) -> Step[State]:
    used = sorted(in_use(state))
    listed = {name.value: [version for ring, version in used if ring == name] for name in RingName}
    return Step(state, Ok(listed), ("EVI-57",))


def retire_record_key(state: State, now: int, call: Call) -> Step[State]:
    version = call.args["ring"], call.args["version"]
    if version in in_use(state):
        return Step(state, Error(Code.IN_USE.value), ("EVI-58",))
    return Step(changed(state, retired=tables(state).retired | {version}), Ok(), ("EVI-60",))


def damage(state: State, now: int, call: Call) -> list[Step[State]]:
    """A constraint may refuse any of it."""
    target, other = call.args["id"], call.args["swap"]
    touched = {target, other or target}
    refused = Step(state, Ok(False))
    if not touched <= tables(state).records.keys():
        return [refused]
    after = changed(state, tampered=tuple(sorted((*tables(state).tampered, *touched))))
    for column in call.args["columns"]:
        after = _swapped(after, target, other, column) if other else _altered(after, target, column)
    return [Step(after, Ok(True)), refused]


def _swapped(state: State, one: str, other: str, column: str) -> State:
    first, second = tables(state).records[one], tables(state).records[other]
    state = with_record(state, first.storing(column, second.stored(column)))
    return with_record(state, second.storing(column, first.stored(column)))


def _altered(state: State, target: str, column: str) -> State:
    record = tables(state).records[target]
    if column in ATTEMPT_DAMAGE:
        return _altered_attempt(state, target, column) if target in tables(state).attempts else state
    if column == "generation":
        return with_record(state, replace(record, generation=record.generation and record.generation + 1))
    return with_record(state, record.storing(column, _other(column, record.stored(column))))


def _altered_attempt(state: State, target: str, column: str) -> State:
    if column == "attempt.row":
        return without_attempt(state, target)
    old = tables(state).attempts[target]
    new = replace(old, shifted=old.shifted + 1) if column == "attempt" else replace(old, altered=True)
    return changed(state, attempts=tables(state).attempts | {target: new})


def _other(column: str, value: Any) -> Any:
    match column:
        case "tenant":
            return value + "x"
        case "kind":
            return _NEXT_KIND[value]
        case "key_version" | "expires_at":
            return value + 1
        case "issued_at":
            return value - 1
    return value and (*value, "altered")
