"""Says which requirement a rejected history broke, and what the model would have allowed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fencepost_conformance import events
from fencepost_conformance.clock import START
from fencepost_conformance.errors import Violation
from fencepost_conformance.notation import brief, contrast
from fencepost_conformance.oracle.matching import Difference, as_json, differences, match
from fencepost_conformance.oracle.mistakes import mistake_behind
from fencepost_conformance.oracle.world import Position, World
from fencepost_conformance.oracle.worlds import Excuse, Oracle
from fencepost_model.core import UNAVAILABLE, Ask, Call

_EXCUSES: dict[Excuse, str] = {"indefinite refusal": "GEN-03", "stale time": "", "process clock": "GEN-05"}
_YEAR = 365 * 86_400 * 10**6


def blame(oracle: Oracle[Any], settings: Mapping[str, Any], history: Sequence[events.Event]) -> Violation:
    """`oracle` has accepted all of the history but its last event."""
    event = history[-1]
    if not isinstance(event, events.Answered | events.Asked):
        raise AssertionError(f"the model has no step for {event}")
    actual = event.answer if isinstance(event, events.Answered) else {f"ask {event.name}": event.args}
    started = oracle.calls[event.call].started
    options = _options(oracle, event.call, actual)
    nearest = options[0][1] if options else []
    requirement = (
        _plain_cause(oracle, event, actual, nearest)
        or mistake_behind(oracle.model, settings, history)
        or _excuse(oracle, settings, history)
        or _missing_commit(oracle, event.call, actual)
        or next((position.because[0] for position, _ in options if position.because), None)
        or next(_steps_not_taken(oracle, event.call), "GEN-01")
    )
    shown = [contrast(_expected(position), actual, found)[0] for position, found in options]
    came = contrast(_expected(options[0][0]), actual, nearest)[1] if options else brief(actual)
    detail = f" ({brief(event.detail)})" if isinstance(event, events.Answered) and event.detail else ""
    allowed = tuple(dict.fromkeys(shown))[:4] or ("no answer yet: nothing was committed",)
    return Violation(requirement, f"{came}{detail}, from {started.op} (call {event.call})", allowed)


def _steps_not_taken(oracle: Oracle[Any], call: int) -> Iterator[str]:
    """The requirements of the steps that the call still had to take when it answered."""
    for world in reversed(oracle.worlds):
        at = world.open[call].at
        if isinstance(at, Call) and (state := oracle.view(world, at.actor)) is not None:
            yield from (step.because[0] for step in oracle.model_steps(state, oracle.now, at) if step.because)


def _expected(position: Position) -> dict[str, Any]:
    assert not isinstance(position.at, Call)
    return (
        {f"ask {position.at.name}": position.at.args}
        if isinstance(position.at, Ask)
        else as_json(position.at)
    )


def _options(oracle: Oracle[Any], call: int, actual: Any) -> list[tuple[Position, list[Difference]]]:
    """What the call might have said, nearest to what it did say first, and otherwise latest first."""
    reached = [(world.open[call], world.bindings) for world in reversed(oracle.worlds)]
    ready = [(position, bindings) for position, bindings in reached if not isinstance(position.at, Call)]
    if not ready and not _missing_commit(oracle, call, actual):  # it skipped a write that was due
        ready = oracle.calls[call].uncommitted[::-1]
    options = [(position, differences(_expected(position), actual, bound)) for position, bound in ready]
    return sorted(options, key=lambda o: (-min(len(d.path) for d in o[1]), len(o[1]), not o[0].because))


def _plain_cause(
    oracle: Oracle[Any], event: events.Answered | events.Asked, actual: Any, nearest: list[Difference]
) -> str | None:
    progress = oracle.calls[event.call]
    if isinstance(event, events.Answered) and event.failed and not progress.faulted:
        return "GEN-04"
    if any(_is_real_time(d.actual, d.expected) for d in nearest):
        return "GEN-05"
    going_on = (world for world in oracle.worlds if world.open[event.call].at != UNAVAILABLE)
    if progress.started.private and all(_pulled_away(oracle, world, event) for world in going_on):
        return "GEN-12"
    return None


def _pulled_away(oracle: Oracle[Any], world: World, event: events.Answered | events.Asked) -> bool:
    at = world.open[event.call].at
    if isinstance(at, Call) and at.op == "commit":
        return oracle.replayed(world.state, at.memo) is None
    return oracle.view(world, event.actor) is None


def _is_real_time(actual: Any, expected: Any) -> bool:
    """Virtual time lies years ahead, so an instant from a real clock shows."""
    if type(actual) not in (int, float) or type(expected) not in (int, float):
        return False
    return any(
        abs(expected * unit - START) < 2 * _YEAR and 2 * _YEAR < START - actual * unit < 25 * _YEAR
        for unit in (1, 10**3, 10**6)
    )


def _excuse(oracle: Oracle[Any], settings: Mapping[str, Any], history: Sequence[events.Event]) -> str | None:
    for excuse, requirement in _EXCUSES.items():
        lenient = Oracle(oracle.model, settings, excuse)
        if not lenient.accepts(history):
            continue
        excused = (value for notes in lenient.worlds.values() for kind, value in notes if kind == "excused")
        return requirement or min(excused, default=None)
    return None


def _missing_commit(oracle: Oracle[Any], call: int, actual: Any) -> str | None:
    """The answer was right at some moment of the call, but not at a commit point."""
    progress = oracle.calls[call]
    for position, bindings in progress.uncommitted:
        if match(_expected(position), actual, bindings) is not None:
            if isinstance(position.at, Ask) and position.because:
                return position.because[0]
            return "GEN-01" if progress.commits else "GEN-02"
    return None
