"""Runs one history to its end, whatever happens, and keeps the totals."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from fencepost_conformance import events, trace
from fencepost_conformance.errors import Inconclusive, Unsupported, Violation, Void
from fencepost_conformance.history import History
from fencepost_conformance.scheduler import Scheduler
from fencepost_conformance.search.moves import Drawn, Shape
from fencepost_conformance.suite import Pick, Suite

ILL_ADVISED = "the driver did what this SHOULD advises against"

_TRIES = 5

Plan = list[trace.Move | Drawn]


@dataclass
class Totals:
    histories: int = 0
    calls: int = 0
    statements: int = 0
    lock_waits: int = 0
    takeovers: int = 0
    void: int = 0
    tolerated: int = 0  # histories that ended in a known failure
    pairs: dict[str, int] = field(default_factory=dict)  # explored completely, with their schedules
    cut_short: list[str] = field(default_factory=list)  # pairs in which some history did not reach its end
    faults: Counter[str] = field(default_factory=Counter)
    exercised: set[str] = field(default_factory=set)
    broken: set[str] = field(default_factory=set)  # SHOULDs
    undecided: list[str] = field(default_factory=list)  # why, for each inconclusive history

    def absorb(self, other: Totals) -> None:
        for name, mine in vars(self).items():
            theirs = getattr(other, name)
            setattr(self, name, mine | theirs if type(mine) in (set, dict) else mine + theirs)

    def add(self, history: History[Any]) -> None:
        self.histories += 1
        self.takeovers += len(history.judge.oracle.noted("takeover"))
        self.exercised |= history.judge.oracle.noted("exercised") | history.judge.rules.exercised
        self.broken |= history.broken_shoulds()
        for event in history.events:
            if isinstance(event, events.Ran):
                for statement in event.statements:
                    if statement.blocked_by:
                        self.lock_waits += 1
                    else:
                        self.statements += 1
            elif isinstance(event, events.Started):
                self.calls += 1
            elif isinstance(event, events.Faulted):
                self.faults[event.fault] += 1


class Found(BaseException):
    """A violation, on its way out of the search. Not an Exception, so that Hypothesis lets it pass."""

    def __init__(self, history: History[Any], violation: Violation) -> None:
        self.settings = history.settings
        self.steps = history.steps
        self.violation = violation
        self.plan: Plan = []  # the draws behind the steps, if there were any
        self.at = time.monotonic()

    @property
    def moves(self) -> Plan:
        return [step.move for step in self.steps]


class Runner:
    def __init__(self, suite: Suite[Any], scheduler: Scheduler, strict: bool = False) -> None:
        self.suite = suite
        self.scheduler = scheduler
        self.strict = strict
        self.totals = Totals()
        self.shapes: dict[str, Shape] = {}  # by op, as the systematic pass found them
        self.tolerate: Callable[[Found], bool] = lambda found: False
        self.progress: Callable[[History[Any]], None] = lambda history: None

    def uncounted(self) -> Runner:
        """A runner whose histories stay out of this one's totals."""
        other = Runner(self.suite, self.scheduler, self.strict)
        other.shapes = self.shapes
        return other

    @contextmanager
    def history(self, settings: Mapping[str, Any] | None = None) -> Iterator[History[Any]]:
        """Yield a new history, then drain it and read everything back. Raises Found."""
        history = History(
            self.suite, self.scheduler, self.suite.settings(Pick()) if settings is None else settings
        )
        try:
            with suppress(Unsupported):
                yield history
            history.end()
            if self.strict and (broken := history.broken_shoulds()):
                raise Violation(min(broken), ILL_ADVISED)
        except (Violation, Void, Inconclusive) as stop:
            history.abandon()
            if isinstance(stop, Violation):
                if not self.tolerate(found := Found(history, stop)):
                    raise found from None
                self.totals.tolerated += 1
            elif isinstance(stop, Void):
                self.totals.void += 1
            else:
                self.totals.undecided.append(str(stop))
        else:
            self.totals.add(history)
        self.progress(history)

    def script(self, script: Callable[[History[Any]], object]) -> History[Any]:
        """A void history shows nothing, and coverage rests on this one, so it is run again."""
        for _ in range(_TRIES):
            void = self.totals.void
            with self.history() as history:
                script(history)
            if self.totals.void == void:
                break
        else:
            self.totals.undecided.append(f"a real timer cut a scripted history short {_TRIES} times")
        return history

    def attempt(self, settings: Mapping[str, Any] | None, plan: Plan) -> Found | None:
        try:
            with self.history(settings) as history:
                for move in plan:
                    if isinstance(move, Drawn):
                        move.play(history, self.shapes)
                    else:
                        history.play(move)
        except Found as found:
            return found
        return None
