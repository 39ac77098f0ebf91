"""The requirements that show in the order of statements, and not in answers."""

from fencepost_conformance.api import Violation, events
from fencepost_conformance.suites import _neighbours
from fencepost_conformance.suites.velocity.calls import Run
from fencepost_conformance.wire.valkey import NO_EXPIRY
from fencepost_model.velocity.state import scope_name


def review(history: Run) -> None:
    _check_scripts(history)
    _neighbours.review(history, "VEL-52", _unrelated)


def _unrelated(one: events.Started, other: events.Started) -> bool:
    if scope_name(one.args) != scope_name(other.args):
        return True
    return one.op == other.op == "attempt" and one.args["id"] != other.args["id"]


def _check_scripts(history: Run) -> None:
    ops = {event.call: event.op for event in history.events if isinstance(event, events.Started)}
    committed: set[int] = set()
    debited: set[int] = set()
    for event in history.events:
        if isinstance(event, events.Faulted) and event.store == "valkey" and event.fault == "lost_request":
            debited.add(event.call)  # the caller cannot know that it never arrived
        for statement in event.statements if isinstance(event, events.Ran) else ():
            call, op = statement.call, ops[statement.call]
            if op != "attempt" and any(ops.get(holder) == "attempt" for holder in statement.behind):
                history.exercised("VEL-19")
            if statement.store == "postgres":
                committed |= {call} if statement.committed and not statement.late else set()
                continue
            history.exercised("VEL-49")
            if statement.result.endswith(NO_EXPIRY):
                raise Violation("VEL-49", f"{op} (call {call}) {NO_EXPIRY}", ("an expiry on every key",))
            if op != "attempt":
                continue
            history.exercised("VEL-04")
            if call not in committed:
                raise Violation(
                    "VEL-04", f"call {call} reached Valkey before any commit", ("the intent first",)
                )
            if call in debited:
                raise Violation("VEL-16", f"call {call} sent Valkey a second command", ("one debit",))
            debited.add(call)
