"""The periodic calls: sweeping abandoned commands and draining the outbox."""

from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

from fencepost_model.commands import transitions
from fencepost_model.commands.state import STUCK, State
from fencepost_model.core import Ask, Call, Error, Ok, Step
from fencepost_spec.commands import Code


class Sweep(NamedTuple):
    left: tuple[str, ...]
    next: str | None
    patience: int
    dry: bool  # it only lists the stuck ones
    aborted: tuple[str, ...] = ()
    stuck: tuple[str, ...] = ()


def sweep(state: State, now: int, call: Call) -> Step[State]:
    dry, limit = call.op == "stuck", call.args["limit"]
    patience = 0 if dry else state.settings_of(call.actor)["abandon_after_us"]
    rows = {id_: row for id_, row in state.commands.items() if id_ > (call.args.get("after") or "")}
    lapsed = {id_: row for id_, row in rows.items() if not row.receipt and row.lease_end <= now}
    due = sorted(id_ for id_, row in lapsed.items() if row.lease_end + patience <= now)
    page = Sweep(tuple(due[:limit]), due[limit - 1] if len(due) >= limit else None, patience, dry)
    return _swept(state, call, page, ("CMD-36",) if len(due) < len(lapsed) else ("CMD-35",))


def sweep_one(participants: transitions.Participants, state: State, now: int, call: Call) -> Step[State]:
    page: Sweep = call.memo
    row, settings = state.commands[page.left[0]], state.settings_of(call.actor)
    if now < row.lease_end + page.patience:  # taken over since the page was read
        return _swept(state, call, page._replace(left=page.left[1:]), ("CMD-36",))
    outcome = transitions.recover(participants, state, now, row.scope, settings)
    if outcome.answer == STUCK:
        return sweep_past_stuck(state, call)
    if page.dry:
        return _swept(state, call, page._replace(left=page.left[1:]), ())
    if outcome.state is not state:
        page = page._replace(aborted=(*page.aborted, row.scope.id))
    return _swept(outcome.state, call, page._replace(left=page.left[1:]), ("CMD-35", *outcome.because))


def sweep_past_stuck(state: State, call: Call) -> Step[State]:
    page: Sweep = call.memo
    return _swept(
        state, call, page._replace(left=page.left[1:], stuck=page.stuck + page.left[:1]), ("CMD-35",)
    )


def _swept(state: State, call: Call, page: Sweep, because: tuple[str, ...]) -> Step[State]:
    because = ("CMD-52",) if page.dry else because
    if page.left:
        return Step(state, call.then("sweep_one", page), because)
    swept = {"aborted": page.aborted, "stuck": page.stuck, "next": page.next}
    return Step(state, Ok(page.stuck if page.dry else swept), because)


def undelivered(state: State) -> list[dict[str, Any]]:
    return [
        state.commands[id_].heading | {"name": event.name, "result": event.result}
        for id_, event in sorted(state.outbox.items())
        if not event.delivered
    ]


def drain(state: State, now: int, call: Call) -> list[Step[State]]:
    """Any batch of the right size will do."""
    if not (waiting := undelivered(state)):
        return [Step(state, Ok(0), ("CMD-37",))]
    steps = []
    for batch in combinations(waiting, min(call.args["limit"], len(waiting))):
        then = call.then("published", tuple(event["id"] for event in batch))
        steps.append(Step(state, Ask("publish", {"events": batch}, then), ("CMD-37",)))
    return steps


def published(state: State, now: int, call: Call) -> Step[State]:
    if call.reply != "ok":
        return Step(state, Error(Code.PUBLISH_FAILED.value), ("CMD-39",))
    delivered = {id_: state.outbox[id_]._replace(delivered=True) for id_ in call.memo}
    return Step(replace(state, outbox=state.outbox | delivered), Ok(len(delivered)), ("CMD-38",))
