"""Sweeps. Each reads a page of what is due, and then changes each row that still is."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from fencepost_model.commands.state import State
from fencepost_model.core import Call, Ok, Step, without
from fencepost_model.evidence.state import changed, configured, tables, with_record, without_attempt
from fencepost_spec.evidence import MAX_LIFETIME_US, TERMINAL
from fencepost_spec.evidence import State as Is

Rows = Iterator[tuple[int, str]]


class Sweep(NamedTuple):
    candidates: Callable[[State], Rows]  # the time and ID of each row that only needs to be old enough
    wait: Callable[[State, Call], int]  # how long after its time a row is due
    change: Callable[[State, str], State]
    done: str  # the requirement that it changes a row under
    spared: str  # and leaves one under


class Page(NamedTuple):
    sweep: str
    left: tuple[str, ...]
    done: tuple[str, ...] = ()


def _due(sweep: Sweep, state: State, now: int, call: Call) -> list[str]:
    wait = sweep.wait(state, call)
    return [id_ for at, id_ in sorted(set(sweep.candidates(state))) if now >= at + wait]


def read_page(sweep: Sweep, state: State, now: int, call: Call) -> Step[State]:
    due = _due(sweep, state, now, call)
    page = Page(call.op, tuple(due[: call.args["limit"]]))
    return _swept(state, call, page, (sweep.spared,) if len(due) < len(tables(state).records) else ())


def change_one(sweep: Sweep, state: State, now: int, call: Call) -> Step[State]:
    page: Page = call.memo
    row, rest = page.left[0], page._replace(left=page.left[1:])
    if row not in _due(sweep, state, now, call):
        return _swept(state, call, rest, (sweep.spared,))
    return _swept(sweep.change(state, row), call, rest._replace(done=(*page.done, row)), (sweep.done,))


def _swept(state: State, call: Call, page: Page, because: tuple[str, ...]) -> Step[State]:
    return Step(state, call.then("change_one", page) if page.left else Ok(page.done), because)


def _unused(state: State) -> Rows:
    return ((r.stored("expires_at"), id_) for id_, r in tables(state).records.items() if r.state == Is.ISSUED)


def _expire(state: State, record: str) -> State:
    return with_record(state, replace(tables(state).records[record], state=Is.EXPIRED))


def _erasable(state: State) -> Rows:
    for id_, record in tables(state).records.items():
        if record.state in TERMINAL and not record.erased:
            yield record.stored("expires_at"), id_


def _erase(state: State, record: str) -> State:
    return with_record(state, tables(state).records[record].storing("response", None))


def _dead(state: State) -> Rows:
    for id_, record in tables(state).records.items():
        issuer, consumer = state.commands[id_], state.commands[record.consumer or id_]
        if record.state in TERMINAL and issuer.pruned and consumer.pruned:
            yield record.stored("expires_at"), id_


def _delete_record(state: State, record: str) -> State:
    return changed(state, records=without(tables(state).records, record))


def _attempts(state: State) -> Rows:
    return ((attempt.at + attempt.shifted, id_) for id_, attempt in tables(state).attempts.items())


def kept_for(least: int) -> Callable[[State, Call], int]:
    return lambda state, call: least + int(call.args["keep_us"])


def _retention(state: State, call: Call) -> int:
    return configured(state.settings_of(call.actor)).retention_us


SWEEPS = {
    "expire": Sweep(_unused, lambda state, call: 0, _expire, "EVI-47", "EVI-48"),
    "erase": Sweep(_erasable, _retention, _erase, "EVI-49", "EVI-50"),
    "prune_records": Sweep(_dead, kept_for(0), _delete_record, "EVI-55", "EVI-55"),
    "prune_attempts": Sweep(_attempts, kept_for(MAX_LIFETIME_US), without_attempt, "EVI-56", "EVI-56"),
}
