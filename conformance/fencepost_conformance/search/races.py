"""The systematic pass: the suite's conflicting pairs of calls, interleaved and faulted."""

import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from fencepost_conformance import events, trace
from fencepost_conformance.history import History
from fencepost_conformance.search.moves import DRAWS, Duel, Shape
from fencepost_conformance.search.runner import Runner
from fencepost_conformance.suite import Pick, Request

Race = Callable[[History[Any]], tuple[Request, Request]]

_WRITE = re.compile(r"\b(INSERT INTO|DELETE FROM|MERGE INTO|UPDATE \S+( AS)?( \w+)? SET)\b", re.IGNORECASE)
_READ = re.compile(r"\bFROM\b|advisory", re.IGNORECASE)
_SKEW = 3_600_000_000  # the second caller's clock is an hour fast


@dataclass(frozen=True)
class Side:
    """One call of a pair, and what it does when it runs alone."""

    number: int  # of the race, within its suite
    race: Race
    actor: int
    op: str
    shape: Shape
    decisions: tuple[int, ...]  # how far it runs before each write that follows a read in its transaction


def probe(runner: Runner, number: int, race: Race, actor: int, sides: list[Side]) -> None:
    with runner.history() as history:
        requests = race(history)
        before = len(history.events)
        history.call(actor, requests[actor])
        ran = events.statements(history.events[before:])
        asks = sum(isinstance(event, events.Replied) for event in history.events[before:])
        op, shape = requests[actor].op, Shape(len(ran) + asks, sum(s.committed for s in ran))
        sides.append(Side(number, race, actor, op, shape, tuple(_decisions(history.events[before:]))))
        runner.shapes[op] = max(shape, runner.shapes.get(op, shape))
        history.call(1 - actor, requests[1 - actor])


def _decisions(seen: list[events.Event]) -> Iterator[int]:
    """Where check-then-act goes wrong. Only the last such place in each transaction is kept."""
    released, has_read = 0, False
    latest: int | None = None
    for event in seen:
        released += isinstance(event, events.Replied)
        for statement in events.statements([event]):
            if _WRITE.search(statement.text):
                latest, has_read = released if has_read else latest, False
            elif _READ.search(statement.text):
                has_read = True
            released += 1
            if statement.ended:
                yield from () if latest is None else (latest,)
                latest, has_read = None, False


def pairs(sides: list[Side]) -> list[list[Side]]:
    return [list(pair) for _, pair in groupby(sides, lambda side: side.number)]


def name(pair: list[Side]) -> str:
    return f"{pair[0].number}. {' and '.join(side.op for side in pair)}"


def together(runner: Runner, side: Side) -> None:
    with runner.history() as history:
        for actor, request in enumerate(side.race(history)):
            history.start(actor, request)
        history.play(trace.Free())


def faulted(fault: events.FaultName, commits: int) -> Duel:
    """The fault at a commit point or, since a commit cannot time out, early in its transaction."""
    return Duel(commits, 0 if fault == "timeout" else None, fault)


def duel(runner: Runner, side: Side, schedule: Duel, pick: Pick) -> None:
    def script(history: History[Any]) -> None:
        requests = side.race(history)
        other = 1 - side.actor

        def second() -> int:
            history.start(other, requests[other], _SKEW)
            return other

        history.start(side.actor, requests[side.actor])
        schedule.play(history, side.actor, second, pick)

    runner.script(script)


def certain(all_sides: list[Side], timeless: bool) -> list[tuple[Side, Duel]]:
    """In every run: a stall at each decision and commit point, and each fault at each kind of commit."""
    chosen: list[tuple[Side, Duel]] = []
    covered: set[tuple[str, int]] = set()
    for side in all_sides:
        chosen += [(side, Duel(lead=lead)) for lead in side.decisions]
        for commits in range(side.shape.commits):
            chosen.append((side, Duel(commits)))
            if not timeless:
                chosen.append((side, Duel(commits, clock="during")))
            if (side.op, commits) not in covered:
                covered.add((side.op, commits))
                chosen += [(side, faulted(fault, commits)) for fault in events.FAULTS]
    return chosen


def sampled(all_sides: list[Side], rng: random.Random) -> tuple[Side, Duel, Pick]:
    side, pick = rng.choice(all_sides), Pick(rng.randbytes(DRAWS))
    return side, Duel.drawn(pick, side.shape), pick
