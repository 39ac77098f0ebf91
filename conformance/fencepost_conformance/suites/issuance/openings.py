"""States for random histories, races and tours to go on from, and the moves that reach them."""

from collections.abc import Callable
from functools import partial

from fencepost_conformance.api import History, Request
from fencepost_conformance.suites.issuance import samples
from fencepost_conformance.suites.issuance.calls import (
    ID,
    NEXT_ACTION,
    claim,
    reserve,
    transition,
)
from fencepost_model.issuance import Journal
from fencepost_model.issuance.validation import Json
from fencepost_spec import issuance as spec

Run = History[Journal]


def current(history: Run, actor: int = 0) -> Json:
    return history.seen_by(actor).rows[ID].record


def act(history: Run, kind: str, edits: Json | None = None) -> None:
    history.call(0, transition(history, current(history), kind, edits))


def move_to(history: Run, member: str, ticks: int = 0) -> None:
    history.move_clock(current(history)[member] * 1000 + ticks)


def leased(history: Run, phase: str = "reserved") -> Json:
    history.call(0, reserve())
    history.call(0, claim())
    for earlier in spec.PHASES[: spec.PHASES.index(phase)]:
        act(history, NEXT_ACTION[earlier])
    return current(history)


def one_short_of_the_limit(history: Run) -> None:
    if history.offers("preset"):
        record = samples.a_record(ID, "submitted", history.now, saved=spec.MAX_SUBMISSIONS - 1)
        history.call(0, Request("preset", {"record": record}))
        history.call(0, claim())
        return
    leased(history, "submitted")
    for _ in range(spec.MAX_SUBMISSIONS - 2):
        act(history, "resubmit")


def inside_a_transaction(history: Run) -> None:
    leased(history, "prepared")
    history.call(0, Request("begin"))
    act(history, "submit")


def no_schema(history: Run) -> None:
    history.use({"installed": False})


OPENINGS: list[Callable[[Run], object]] = [
    leased,
    partial(leased, phase="submitted"),
    partial(leased, phase="confirmed"),
    one_short_of_the_limit,
    inside_a_transaction,
    no_schema,
]
