"""The journal's requirements that show on the wire and not in answers."""

from collections.abc import Iterator, Mapping
from typing import Any

from fencepost_conformance.api import START, History, Violation, events
from fencepost_conformance.suites import _neighbours
from fencepost_model.issuance import Journal


def review(history: History[Journal]) -> None:
    started = {event.call: event for event in history.events if isinstance(event, events.Started)}
    timed = {call: event for call, event in started.items() if event.op in ("claim", "transition")}
    _note_waits_across_a_clock_move(history, timed)
    _check_writes_are_within_the_lease(history, timed)
    _check_callers_exclude_each_other(history, started)
    _neighbours.review(history, "ISS-52", _unrelated)
    if history.state.began_installed:
        _check_starting_up_waits_for_nobody(history, started)


def _note_waits_across_a_clock_move(history: History[Journal], timed: dict[int, events.Started]) -> None:
    """The oracle enforces ISS-18. It is exercised only if the clock moved during a lock wait."""
    waiting: set[int] = set()
    for event in history.events:
        if isinstance(event, events.Ran):
            waiting -= {statement.call for statement in event.statements}
            waiting |= {statement.call for statement in event.statements if statement.blocked_by}
        elif isinstance(event, events.ClockMoved) and waiting & timed.keys():
            history.exercised("ISS-18")


def _statements_in_time(history: History[Journal]) -> Iterator[tuple[int, events.Statement]]:
    now = START
    for event in history.events:
        if isinstance(event, events.ClockMoved):
            now = event.now
        elif isinstance(event, events.Ran):
            yield from ((now, statement) for statement in event.statements)


def _check_writes_are_within_the_lease(history: History[Journal], timed: dict[int, events.Started]) -> None:
    records = {e.call: e.answer.get("ok") or {} for e in history.events if isinstance(e, events.Answered)}
    ends = {r["leaseToken"]: r["leaseUntilMs"] * 1000 for r in records.values() if "leaseToken" in r}
    began: dict[int, int] = {}
    for now, statement in _statements_in_time(history):
        if (call := timed.get(statement.call)) is None:
            continue
        first, written = began.setdefault(call.call, now), records.get(call.call, {})
        token = call.args.get("token", written.get("leaseToken"))
        if isinstance(token, str) and token in ends and first < ends[token] <= now:
            history.exercised("ISS-50")
            if written and statement.result == "UPDATE 1" and not statement.waited:
                history.broken.add("ISS-50")


def _check_callers_exclude_each_other(history: History[Journal], started: dict[int, events.Started]) -> None:
    """The oracle sees that nobody writes a row that a caller holds, but not whether two hold it at once."""
    held: dict[int, set[str]] = {}  # request ids, by actor
    for event in history.events:
        if isinstance(event, events.Faulted):
            held.pop(event.actor, None)
        elif isinstance(event, events.Ran):
            for statement in event.statements:
                if statement.ended or statement.result.startswith("error"):
                    held.pop(statement.actor, None)
        elif isinstance(event, events.Answered) and started[event.call].private and event.answer.get("ok"):
            request_id = event.answer["ok"]["requestId"]
            if any(request_id in ids for actor, ids in held.items() if actor != event.actor):
                seen = f"call {event.call} read {request_id} while another caller's transaction held it"
                raise Violation("ISS-45", seen, ("waiting for that transaction",))
            held.setdefault(event.actor, set()).add(request_id)


def _request_id(call: events.Started) -> Any:
    """The record that a call is about, if it names one. A bad input may not."""
    request = call.args["input"].get("request") if call.op == "reserve" else call.args
    return request.get("requestId") if isinstance(request, Mapping) else None


def _unrelated(one: events.Started, other: events.Started) -> bool:
    """A caller's transaction is left out, since it may hold the rows of its earlier calls."""
    ours, theirs = (None if call.private else _request_id(call) for call in (one, other))
    return ours is not None and theirs not in (ours, None)


def _check_starting_up_waits_for_nobody(
    history: History[Journal], started: dict[int, events.Started]
) -> None:
    writing: set[int] = set()  # actors with a write that has not been committed
    for statement in events.statements(history.events):
        if started[statement.call].op == "ensure_schema":
            if writing - {statement.actor}:
                history.exercised("ISS-51")
            if statement.blocked_by:
                history.broken.add("ISS-51")
        elif statement.ended:
            writing.discard(statement.actor)
        elif statement.result.startswith(("INSERT", "UPDATE")):
            writing.add(statement.actor)
