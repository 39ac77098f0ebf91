"""Pruning and anonymising. Each reads a page, and then changes what on it still needs changing."""

from dataclasses import replace

from fencepost_model.commands.state import Row, State
from fencepost_model.commands.transitions import Participants, all_registered
from fencepost_model.core import UNAVAILABLE, Call, Ok, Step


def _can_forget(participants: Participants, state: State, call: Call, id_: str) -> bool:
    row = state.commands[id_]
    return row.pruned or all_registered(participants, row.plan, state.settings_of(call.actor))


def prune(participants: Participants, state: State, now: int, call: Call) -> Step[State]:
    old = sorted(
        (row.lease_end, id_)
        for id_, row in state.commands.items()
        if row.receipt and not row.pruned and row.lease_end + call.args["keep_us"] <= now
    )
    due = tuple(id_ for _, id_ in old if _can_forget(participants, state, call, id_))
    because = ("CMD-51",) if len(due) < len(old) else ()
    return Step(state, call.then("prune_page", (due[: call.args["limit"]], because)))


def prune_page(state: State, now: int, call: Call) -> Step[State]:
    page, because = call.memo
    rows = {id_: replace(state.commands[id_], pruned=True) for id_ in page if not state.commands[id_].pruned}
    return Step(replace(state, commands=state.commands | rows), Ok(len(rows)), (*because, "CMD-43"))


def _names(row: Row, call: Call) -> bool:
    name, scope = call.args["user"], row.scope
    return scope.tenant == call.args["tenant"] and name in {scope.user, scope.actor} - row.erased


def anonymise(participants: Participants, state: State, now: int, call: Call) -> Step[State]:
    named = {id_: row for id_, row in state.commands.items() if _names(row, call)}
    final = sorted(id_ for id_, row in named.items() if row.receipt)
    page = tuple(final[: call.args["limit"]])
    if not all(_can_forget(participants, state, call, id_) for id_ in page):
        return Step(state, UNAVAILABLE, ("CMD-51",))
    return Step(state, call.then("anonymise_page", (page, len(named) - len(final))))


def anonymise_page(state: State, now: int, call: Call) -> Step[State]:
    page, pending = call.memo
    rows = {
        id_: replace(row, pruned=True, erased=row.erased | {call.args["user"]})
        for id_ in page
        if _names(row := state.commands[id_], call)
    }
    after = replace(state, commands=state.commands | rows)
    return Step(after, Ok({"changed": len(rows), "pending": pending}), ("CMD-46",))


def keys_in_use(state: State, now: int, call: Call) -> Step[State]:
    versions = {row.key.version for row in state.commands.values() if not row.pruned}
    return Step(state, Ok(sorted(versions)), ("CMD-47",))
