"""Every distinct interleaving of two calls, and every fault at every commit point."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from fencepost_conformance import events
from fencepost_conformance.errors import Inconclusive
from fencepost_conformance.history import History
from fencepost_conformance.oracle.world import World
from fencepost_conformance.search import races
from fencepost_conformance.search.labels import EVERYTHING, OPAQUE, Label, Labels, locks, rows
from fencepost_conformance.search.moves import Duel
from fencepost_conformance.search.reduction import Step, mark_reversals, next_start
from fencepost_conformance.search.runner import Runner
from fencepost_conformance.suite import Pick
from fencepost_conformance.wire import sql

_MAX_STEPS = 2_000  # a call that polls for a lock has no last schedule
_SNAPSHOT = re.compile(r"REPEATABLE READ|SERIALIZABLE", re.IGNORECASE)
_NOTHING = Label()
_QUESTION = Label(needs=frozenset([EVERYTHING]))  # its reply is made from the model's state
_OUTSIDE = Label(shows=frozenset(["(the outside world)"]))


class _Run:
    """Plays one schedule, and reads its steps off the events."""

    def __init__(self, history: History[Any], labels: Labels | None) -> None:
        self.steps: list[Step] = []
        self._history = history
        self._labels = labels
        self._read = len(history.events)
        self._free = [history.runnable(actor) for actor in (0, 1)]
        self._open = [_NOTHING, _NOTHING]  # all that each call's open transaction has done
        self._snapshot = [False, False]

    def play(self, start: list[Step]) -> None:
        """Follow `start`, then let each call go as far as it can."""
        history, actor = self._history, 0
        for actor, run in groupby(step.actor for step in start[:-1]):
            history.advance(actor, limit=len(list(run)))
        self._note()
        self.steps[:] = start[:-1]
        if start:
            self._release(actor := start[-1].actor)
            if len(self.steps) < len(start):
                raise Inconclusive("a call ran other statements when its schedule was repeated")
            self.steps[len(start) - 1].instead_of = start[-1].instead_of
        while history.runnable(actor) or history.runnable(actor := 1 - actor):
            if len(self.steps) > _MAX_STEPS:
                raise Inconclusive(f"two calls were still running after {_MAX_STEPS} statements")
            history.advance(actor, "ask")
            if not self._note():
                self._release(actor)

    def _release(self, actor: int) -> None:
        worlds, first = self._history.judge.oracle.worlds, len(self.steps)
        self._history.advance(actor, limit=1)
        asked = self._note() and self.steps[first].label is _QUESTION
        if asked and _states(worlds) != _states(self._history.judge.oracle.worlds):
            self.steps[first].label |= _OUTSIDE

    def _note(self) -> bool:
        """Add a step for each release since the last look; say whether there was any event."""
        seen, self._read = self._history.events[self._read :], len(self._history.events)
        for event in seen:
            if isinstance(event, events.Replied):
                self._add(event.actor).label = _QUESTION
            elif isinstance(event, events.Answered) and event.actor < 2:
                self._free[event.actor] = False
            elif isinstance(event, events.Ran):
                for statement in sorted(event.statements, key=lambda statement: statement.waited):
                    self._ran(statement)
        return bool(seen)

    def _add(self, actor: int) -> Step:
        self.steps.append(Step(actor, _NOTHING, self._free[1 - actor], self._open[actor].takes))
        return self.steps[-1]

    def _ran(self, statement: events.Statement) -> None:
        actor = statement.actor
        if actor > 1:
            return
        released = not statement.waited and statement.text != sql.PREPARE
        step = self._add(actor) if released or not self.steps else self.steps[-1]
        if self._labels:
            step.label |= self._effect(statement, self._labels)
        step.blocked |= bool(statement.blocked_by) and step.actor == actor
        step.wakes |= statement.waited and step.actor != actor
        self._free[actor] = not statement.blocked_by

    def _effect(self, statement: events.Statement, labels: Labels) -> Label:
        if statement.store != "postgres":
            store = frozenset([f"({statement.store})"])
            return Label(store, shows=store)
        actor = statement.actor
        # Above READ COMMITTED, even a statement that reads nothing may fix what later ones see.
        self._snapshot[actor] |= bool(_SNAPSHOT.search(statement.text))
        label = OPAQUE if self._snapshot[actor] else labels.of(statement.text)
        self._open[actor] = whole = self._open[actor] | label
        if not (statement.ended or statement.result.startswith("error")):
            return label
        self._open[actor], self._snapshot[actor] = _NOTHING, False
        if statement.committed and rows(whole.takes):
            # The oracle judges all that the transaction read against the state at this point.
            return label | Label(rows(whole.needs), shows=whole.takes)
        return label | Label(shows=locks(whole.takes))


def _states(worlds: Iterable[World]) -> set[Any]:
    return {world.state for world in worlds}


def interleavings(runner: Runner, race: races.Race, reduce: bool = True) -> Iterator[History[Any]]:
    """Run each schedule and yield its history. Unreduced, that is every order of statements."""
    labels: Labels | None = None
    start: list[Step] | None = []
    runs: list[_Run] = []

    def script(history: History[Any]) -> None:
        nonlocal labels
        for actor, request in enumerate(race(history)):
            history.start(actor, request)
        if reduce:  # only now does the schema surely exist
            labels = labels or Labels(runner.scheduler.admin)
        runs.append(_Run(history, labels))
        runs[-1].play(start or [])

    while start is not None:
        runs.clear()
        yield runner.script(script)
        steps = runs[-1].steps if runs else []
        if reduce:
            mark_reversals(steps)
        else:
            for step in steps:
                step.wanted = step.choice
        start = next_start(steps)


def complete(runner: Runner, pair: list[races.Side]) -> None:
    totals = runner.totals
    before = (len(totals.undecided), totals.tolerated)
    schedules = sum(1 for _ in interleavings(runner, pair[0].race))
    for side in pair:
        duels = [races.faulted(fault, n) for n in range(side.shape.commits) for fault in events.FAULTS]
        for clock in () if runner.suite.timeless else ("before", "during"):
            duels += [Duel(0, n, None, clock) for n in range(side.shape.statements)]
        for duel in duels:
            races.duel(runner, side, duel, Pick())
        schedules += len(duels)
    if before == (len(totals.undecided), totals.tolerated):
        totals.pairs[races.name(pair)] = schedules
    else:
        totals.cut_short.append(races.name(pair))
