"""Turns drawn integers into moves.

Draws have a fixed range and are resolved against the state only afterwards. Two waiters woken together
race inside the server, so a generator whose choices depended on the state could not be rerun.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from fencepost_conformance import trace
from fencepost_conformance.events import FaultName
from fencepost_conformance.history import History
from fencepost_conformance.suite import ACTORS, Happening, Pick, Request

DRAWS = 16

_SKEWS = (0, 0, 0, 0, 0, 1_000_000, -1_000_000, 3_600_000_000, -3_600_000_000)
_DRIFTS = (1_000, 1, 1_000_000, 20_000_000)
_FAULTS: dict[FaultName, int] = {
    "lost_reply": 3,
    "lost_request": 2,
    "late_commit": 3,
    "timeout": 2,
    "crash": 1,
}


class Shape(NamedTuple):
    """How long a kind of call is, so that stalls and faults land inside it. The default is a guess."""

    statements: int = 6
    commits: int = 1


@dataclass(frozen=True)
class Drawn:
    kind: Literal["call", "calls", "stall", "duel", "resume", "clock", "crowd"]
    draws: bytes

    def play(self, history: History[Any], shapes: Mapping[str, Shape]) -> None:
        getattr(_Draw(history, Pick(self.draws), shapes), self.kind)()


@dataclass(frozen=True)
class Duel:
    """One call runs part of the way and stalls, another runs, and then the first goes on."""

    commits: int = 0  # commit points that the first call passes
    lead: int | None = None  # statements that it runs after those; None is up to its next commit point
    fault: FaultName | None = None  # hits it there
    clock: Literal["still", "before", "during"] = "still"  # when time passes, seen from the second call
    follow: int | None = None  # statements that the second call runs before the first goes on

    @staticmethod
    def drawn(pick: Pick, shape: Shape) -> Duel:
        fault = pick.weighted(_FAULTS) if pick.one_in(2) else None
        at_commit = fault == "late_commit" or (fault != "timeout" and not pick.one_in(2))
        return Duel(
            commits=pick.below(shape.commits or 1) if at_commit else 0,
            lead=None if at_commit else pick.below(shape.statements or 1),
            fault=fault,
            clock=pick(("still", "before", "during")),
            follow=pick.below(shape.statements or 1) if pick.one_in(4) else None,
        )

    def stall(self, history: History[Any], actor: int) -> None:
        for _ in range(self.commits):
            history.advance(actor, "commit")
            history.advance(actor, limit=1)
        history.advance(actor, "commit" if self.lead is None else "answer", self.lead)
        if self.fault == "timeout":  # BEGIN and COMMIT cannot time out
            history.advance(actor, "cancellable")
        if self.fault:
            history.fault(actor, self.fault)

    def play(self, history: History[Any], first: int, second: Callable[[], int], pick: Pick) -> None:
        """`first` has started its call; `second` starts the other and says who did."""
        self.stall(history, first)
        if self.clock == "before":
            pass_time(history, pick)
        other = second()
        history.advance(other, limit=self.follow)
        if self.clock == "during":
            pass_time(history, pick)
        history.advance(first)
        history.advance(other)


def pass_time(history: History[Any], pick: Pick) -> None:
    """Aim at one of the model's own deadlines: exactly on it, one tick before, or one after."""
    ahead = sorted({at for at in history.suite.deadlines(history.state) if at > history.now})
    if ahead and not pick.one_in(5):
        history.move_clock(pick((ahead[0], pick(ahead))) + pick((0, 0, -1, 1)))
    else:
        history.move_clock(history.now + pick(_DRIFTS))


@dataclass(frozen=True)
class _Draw:
    history: History[Any]
    pick: Pick
    shapes: Mapping[str, Shape]

    def begin(self) -> tuple[int, Shape]:
        """Have some actor, an idle one if there is any, start whatever the suite chooses."""
        history, pick = self.history, self.pick
        actor = pick([index for index in range(ACTORS) if history.idle(index)] or range(ACTORS))
        history.finish(actor)
        skew = pick(_SKEWS)
        chosen = history.suite.choose(history, actor, pick)
        if isinstance(chosen, Happening):
            history.happen(chosen)
        elif isinstance(chosen, Request) and history.offers(chosen.op):
            history.start(actor, chosen, skew)
        return actor, self.shapes.get(chosen.op if chosen else "", Shape())

    def call(self) -> None:
        self.history.advance(self.begin()[0])

    def calls(self) -> None:
        self.call()
        self.call()

    def stall(self) -> None:
        actor, shape = self.begin()
        Duel.drawn(self.pick, shape).stall(self.history, actor)

    def duel(self) -> None:
        actor, shape = self.begin()
        Duel.drawn(self.pick, shape).play(self.history, actor, lambda: self.begin()[0], self.pick)

    def resume(self) -> None:
        history, pick = self.history, self.pick
        actor = pick([index for index in range(ACTORS) if not history.idle(index)] or range(ACTORS))
        if pick.one_in(3):
            history.fault(actor, pick.weighted(_FAULTS))
        history.advance(actor, limit=pick((None, None, 1, 2, 3)))
        history.land(pick.below(ACTORS))

    def crowd(self) -> None:
        for _ in range(ACTORS):
            self.begin()
        self.history.play(trace.Free())

    def clock(self) -> None:
        pass_time(self.history, self.pick)
