"""Replays vectors and saved counterexamples, on a driver or on the model."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from fencepost_conformance import events, notation
from fencepost_conformance.clock import START
from fencepost_conformance.errors import SetupError, Violation
from fencepost_conformance.history import Judge
from fencepost_conformance.oracle import matching
from fencepost_conformance.oracle.matching import Bindings
from fencepost_conformance.scheduler import Scheduler
from fencepost_conformance.search.runner import ILL_ADVISED, Found, Runner
from fencepost_conformance.simulation import Replier, Simulation
from fencepost_conformance.suite import Pick, Request, Suite
from fencepost_conformance.trace import Exchange, Expected, Free, Played, Trace
from fencepost_model.core import ANY, Symbol, freeze

Outcome = tuple[dict[str, Any], list[events.Asked]]  # a call's answer, and the questions that it asked
Caller = Callable[[int, int, Request, Replier | None], Outcome]  # takes the actor and the time

_PLACEHOLDER = re.compile(r"\$([a-z_]+)(\d+)")
_TRIES = 50  # a recorded race between two woken waiters goes the same way about half the time


def is_vector(trace: Trace) -> bool:
    return isinstance(trace.steps[0], Expected)


def settings_of(suite: Suite[Any], trace: Trace) -> dict[str, Any]:
    return dict(suite.settings(Pick())) if trace.settings is None else trace.settings


def vector_difference(suite: Suite[Any], trace: Trace, scheduler: Scheduler | None) -> str | None:
    """The first step whose answer is not the expected one. Without a scheduler, the model answers."""
    settings = settings_of(suite, trace)
    call = _driver(suite, scheduler, settings) if scheduler else _model(suite, settings)
    bindings: Bindings = frozendict()
    now = START
    for number, step in enumerate(trace.steps, 1):
        assert isinstance(step, Expected)
        now = (step.at_us or now) if step.at_ms is None else step.at_ms * 1000
        args = matching.map_leaves(step.args, partial(_filled, bindings))
        replier = partial(_recorded_reply, step.asks) if step.asks else None
        answer, asked = call(step.actor, now, suite.from_vector(step.op, args), replier)
        expected, actual = matching.map_leaves(step.expect, _symbol), suite.to_vector(answer, asked)
        if step.asks and matching.match(expected, actual, bindings) is not None:
            questions = [
                {"name": one.name, "args": matching.map_leaves(one.args, _symbol)} for one in step.asks
            ]
            expected = {"call": {"asks": questions, "answer": expected}}
            actual = {
                "call": {"asks": [{"name": one.name, "args": one.args} for one in asked], "answer": actual}
            }
        if (bound := matching.match(expected, actual, bindings)) is None:
            want, got = notation.contrast(expected, actual, matching.differences(expected, actual, bindings))
            return f"step {number} ({step.op}): expected {want}, got {got}"
        bindings = bound
    return None


def _symbol(leaf: Any) -> Any:
    found = _PLACEHOLDER.fullmatch(leaf) if isinstance(leaf, str) else None
    return Symbol(found[1], found[2]) if found else ANY if leaf == "$any" else leaf


def _filled(bindings: Bindings, leaf: Any) -> Any:
    return bindings.get(_symbol(leaf), leaf)


def _recorded_reply(asks: list[Exchange], asked: Sequence[events.Asked]) -> Any:
    """A question too many gets the last reply again, and shows as a difference afterwards."""
    return asks[min(len(asked), len(asks)) - 1].reply


def _driver(suite: Suite[Any], scheduler: Scheduler, settings: dict[str, Any]) -> Caller:
    scheduler.reset(settings)
    ids, state = count(1), suite.model.start(freeze(settings))

    def call(index: int, now: int, request: Request, replier: Replier | None) -> Outcome:
        if now != scheduler.clock.now:
            scheduler.move_clock(now)
        actor, reply = scheduler.actors[index], replier or partial(suite.reply, state, request)
        seen = list(scheduler.start(events.Started(index, next(ids), request.op, request.args)))

        def asked() -> list[events.Asked]:
            return [event for event in seen if isinstance(event, events.Asked)]

        for event in scheduler.advance(actor, lambda *_: reply(asked()), sys.maxsize):
            seen.append(event)  # each reply looks at what has been seen
        if not isinstance(last := seen[-1], events.Answered):
            raise SetupError(f"the driver's {request.op} waits for a lock that nobody will release")
        return last.answer, asked()

    return call


def _model(suite: Suite[Any], settings: dict[str, Any]) -> Caller:
    simulation = Simulation.of(suite, settings)
    issued: dict[Symbol, str] = {}

    def shown(value: Any) -> Any:
        def leaf(item: Any) -> Any:
            return issued.setdefault(item, matching.spelled(item)) if isinstance(item, Symbol) else item

        return matching.map_leaves(value, leaf)

    def call(actor: int, now: int, request: Request, replier: Replier | None) -> Outcome:
        simulation.now = now
        args = matching.symbolic(request.args, frozendict(issued))
        answer, asked = simulation.converse(actor, replace(request, args=args), replier)
        return shown(matching.as_json(answer)), [replace(one, args=shown(one.args)) for one in asked]

    return call


def played(trace: Trace) -> list[Played]:
    return [step for step in trace.steps if isinstance(step, Played)]


def schedule_on_model(suite: Suite[Any], trace: Trace, strict: bool = False) -> Violation | None:
    """Judge what the trace recorded, with no driver or server."""
    judge = Judge(suite, settings_of(suite, trace))
    try:
        for step in played(trace):
            for event in step.saw:
                judge.see(event)
    except Violation as violation:
        return violation
    broken = judge.oracle.noted("breaks")
    return Violation(min(broken), ILL_ADVISED) if strict and broken else None


def schedule_on_driver(runner: Runner, trace: Trace) -> Found | None:
    """Make the trace's moves again, until every race inside the server has its recorded winner."""
    steps = played(trace)
    for _ in range(_TRIES):
        try:
            with runner.history(settings_of(runner.suite, trace)) as history:
                for step in steps:
                    history.play(step.move)
        except Found as found:
            if found.violation.requirement == trace.broke or _same_winners(steps, found.steps):
                return found
            last: Found | None = found
        else:
            if _same_winners(steps, history.steps):
                return None
            last = None
    return last


def _same_winners(recorded: list[Played], replayed: list[Played]) -> bool:
    if any(isinstance(step.move, Free) for step in recorded):  # the whole of it was a race
        return False
    return all(a == b for a, b in zip(_winners(recorded), _winners(replayed), strict=False))


def _winners(steps: list[Played]) -> Iterator[list[tuple[int, str]]]:
    for step in steps:
        for event in step.saw:
            if isinstance(event, events.Ran) and (woken := [s for s in event.statements if s.waited]):
                yield sorted((statement.call, statement.result) for statement in woken)
