"""Searches a model exhaustively, within bounds: its invariants hold, and no state is a dead end."""

import time
from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from fencepost_conformance import events
from fencepost_conformance.oracle.matching import as_json, spelled
from fencepost_conformance.results import Verdict
from fencepost_conformance.simulation import Simulation
from fencepost_conformance.suite import Bounds, Happening, Pick, Request, Suite
from fencepost_model.core import UNKNOWN, Answer, Ask, Call, Step, freeze, steps_of

MAX_STATES = 1_000_000

Edge = tuple[str | None, str | None, str]  # a thing's stage before and after a call; None where it is absent


class _Open(NamedTuple):
    at: Call | Ask
    request: Request
    asked: tuple[events.Asked, ...] = ()


class _Spent(NamedTuple):
    calls: int = 0
    faults: int = 0
    clock_moves: int = 0


@dataclass(frozen=True, eq=False, slots=True)
class _Node:
    state: Any
    now: int
    open: tuple[_Open | None, ...]  # by actor
    spent: _Spent
    parent: _Node | None = None
    edge: tuple[Any, ...] = ()  # (request if the call starts here, call, what came of it, fault)


@dataclass(frozen=True)
class Flaw:
    requirement: str
    what: str
    history: list[events.Event]  # a shortest one, after the opening


@dataclass(frozen=True)
class Divergence:
    """The last call of this history gets these two answers."""

    shipped: str
    variant: str
    history: list[events.Event]
    calls: int  # with those of the opening, which the history leaves out


@dataclass
class Exploration:
    bounds: str
    states: int = 0
    complete: bool = True
    seconds: float = 0
    flaws: list[Flaw] = field(default_factory=list)  # the first of each requirement
    edges: set[Edge] = field(default_factory=set)
    compared: bool = False  # it is of a variant
    divergence: Divergence | None = None

    @property
    def verdict(self) -> Verdict:
        return "fail" if self.flaws else "pass" if self.complete else "inconclusive"


def opened[S: Hashable](suite: Suite[S], bounds: Bounds[S]) -> Simulation[S]:
    simulation = Simulation.of(suite, suite.settings(Pick()) if bounds.settings is None else bounds.settings)
    bounds.opening(simulation)
    return simulation


class Explorer[S: Hashable]:
    """Breadth first, so the first history to show a flaw is a shortest one."""

    def __init__(self, suite: Suite[S], bounds: Bounds[S]) -> None:
        self._suite = suite
        self._model = suite.model
        self._bounds = bounds
        self._start = opened(suite, bounds)
        self._edges: set[Edge] = set()
        self._flaws: dict[str, Flaw] = {}
        self._revived: set[tuple[S, int]] = set()

    def run(self, max_states: int = MAX_STATES) -> Exploration:
        began = time.monotonic()
        queue = deque([_Node(self._start.state, self._start.now, (None,) * self._bounds.actors, _Spent())])
        seen: dict[Any, list[_Spent]] = {}
        while queue and len(seen) < max_states:
            node = queue.popleft()
            self._check_for_dead_end(node)
            for after in self._successors(node):
                calls = tuple(o and (o.at, o.asked, repr(o.request.plan)) for o in after.open)
                ways = seen.setdefault((after.state, after.now, calls), [])
                # Reached before with no more spent, it has no future that the earlier visit lacks.
                if not any(all(a <= b for a, b in zip(way, after.spent, strict=True)) for way in ways):
                    ways.append(after.spent)
                    queue.append(after)
        seconds = time.monotonic() - began
        return Exploration(
            str(self._bounds), len(seen), not queue, seconds, [*self._flaws.values()], self._edges
        )

    def _simulation(self, node: _Node) -> Simulation[S]:
        return replace(
            self._start, state=node.state, now=node.now, calls=self._start.calls + node.spent.calls
        )

    def _check_for_dead_end(self, node: _Node) -> None:
        """Every call still open dies here, and then no more goes wrong."""
        simulation, requirement = self._simulation(node), self._bounds.progress
        simulation.calls = self._start.calls + self._bounds.max_calls
        for actor in (actor for actor, call in enumerate(node.open) if call):
            simulation.state = self._model.crashed(simulation.state, actor)
        if requirement not in self._flaws and (key := (simulation.state, node.now)) not in self._revived:
            self._revived.add(key)
            if not self._bounds.revive(simulation):
                self._flaws[requirement] = Flaw(requirement, "this ends in a dead end", _history(node))

    def _successors(self, node: _Node) -> Iterator[_Node]:
        bounds, spent = self._bounds, node.spent
        for actor, call in enumerate(node.open):
            if call:
                yield from self._proceed(node, actor, call, None, spent)
            elif spent.calls < bounds.max_calls:
                for request in bounds.calls(self._simulation(node), actor):
                    yield from self._begin(node, actor, request)
        if spent.clock_moves < bounds.max_clock_moves:
            for now in sorted({at for at in self._suite.deadlines(node.state) if at > node.now}):
                yield _Node(
                    node.state, now, node.open, spent._replace(clock_moves=spent.clock_moves + 1), node
                )

    def _begin(self, node: _Node, actor: int, request: Request | Happening) -> Iterator[_Node]:
        spent = node.spent._replace(calls=node.spent.calls + 1)
        caller = events.OUTSIDE if isinstance(request, Happening) else actor
        call = Call(self._start.calls + spent.calls, caller, request.op, freeze(dict(request.args)))
        plain = Request(request.op, request.args) if isinstance(request, Happening) else request
        return self._proceed(node, actor, _Open(call, plain), plain, spent)

    def _proceed(
        self, node: _Node, actor: int, call: _Open, new: Request | None, spent: _Spent
    ) -> Iterator[_Node]:
        at = call.at

        def after(state: S, then: Answer | Call | Ask, fault: str | None = None, **changes: Any) -> _Node:
            still = call._replace(at=then, **changes) if isinstance(then, (Call, Ask)) else None
            opened = (*node.open[:actor], still, *node.open[actor + 1 :])
            cost = spent._replace(faults=spent.faults + 1) if fault else spent
            return _Node(state, node.now, opened, cost, node, (new, at, then, fault))

        def taken(step: Step[S], fault: str | None = None) -> _Node:
            reached = after(step.state, step.then, fault)
            if step.state == node.state:
                return reached
            old, now = self._suite.stages(node.state), self._suite.stages(step.state)
            moved = (thing for thing in {*old, *now} if old.get(thing) != now.get(thing))
            self._edges |= {(old.get(thing), now.get(thing), call.request.op) for thing in moved}
            for requirement in self._model.broken(node.state, step.state):
                if requirement not in self._flaws:
                    self._flaws[requirement] = Flaw(requirement, "the last step breaks it", _history(reached))
            return reached

        if isinstance(at, Ask):
            asked = (*call.asked, events.Asked(actor, at.then.id, at.name, at.args))
            reply = freeze(self._suite.reply(node.state, call.request, asked))
            yield after(node.state, replace(at.then, reply=reply), asked=asked)
            return
        yield from (
            taken(step) for step in steps_of(self._model, node.state, node.now, at) if not step.breaks
        )
        if spent.faults < self._bounds.max_faults and at.actor != events.OUTSIDE:
            yield from (taken(step, "lost_request") for step in self._model.interrupted(node.state, at))
            yield after(node.state, UNKNOWN, "lost_request")
            yield after(self._model.crashed(node.state, actor), UNKNOWN, "crash")


def _history(last: _Node) -> list[events.Event]:
    """The path to a node as a timeline shows it, with a model step where a run would have statements."""
    found: list[events.Event] = []
    node = last
    while parent := node.parent:
        found[:0] = _events(parent, node)
        node = parent
    return found


def _events(parent: _Node, node: _Node) -> Iterator[events.Event]:
    if not node.edge:
        yield events.ClockMoved(node.now)
        return
    new, at, then, fault = node.edge
    call = at.then if isinstance(at, Ask) else at
    if call.actor == events.OUTSIDE:
        yield events.Happened(call.id, call.op, spelled(call.args))
        return
    if new:
        yield events.Started(call.actor, call.id, call.op, spelled(call.args))
    if isinstance(at, Ask):
        yield events.Replied(call.actor, call.id, spelled(then.reply))
    elif fault:
        yield events.Faulted(call.actor, call.id, fault, f"step {call.op}")
    else:
        changed = node.state != parent.state
        yield events.Ran((events.Statement(call.actor, call.id, f"step {call.op}", committed=changed),))
    if isinstance(then, Ask):
        yield events.Asked(call.actor, call.id, then.name, spelled(then.args))
    elif not isinstance(then, Call) and fault != "crash":
        yield events.Answered(call.actor, call.id, spelled(as_json(then)))
