"""A design change, tried on the model without a fork.

A variant is a Python file with any of:

    CONSTANTS = {"NAME": value}              constants of the suite's vocabulary or model
    def step(shipped, state, now, call)      replaces transitions; `shipped(state, now, call)` is the old one
    def calls(simulation, actor)             new calls, which the shipped model is not given
    def broken(shipped, before, after)       replaces the invariants in the same way
    def deadlines(shipped, state)            and the instants that the clock may move to
"""

import copy
import inspect
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fencepost_conformance import events, notation
from fencepost_conformance.errors import SetupError
from fencepost_conformance.explore import Divergence, Exploration, Explorer, opened
from fencepost_conformance.files import raised_by, run_python
from fencepost_conformance.oracle.matching import as_json, differences, spelled
from fencepost_conformance.simulation import Simulation
from fencepost_conformance.suite import Bounds, Happening, Request, Suite
from fencepost_model.core import Call, Model, Step, steps_of

_PARAMETERS = {
    "step": ("shipped", "state", "now", "call"),
    "calls": ("simulation", "actor"),
    "broken": ("shipped", "before", "after"),
    "deadlines": ("shipped", "state"),
}


class Variant(Model[Any]):
    def __init__(self, suite: Suite[Any], path: Path) -> None:
        file = vars(run_python(path))
        _check_definitions(path, file)
        self._path = path
        self._suite = suite
        self._shipped = suite.model
        self._calls = file.get("calls", lambda simulation, actor: ())
        self._step = file.get("step", _as_shipped)
        self._broken = file.get("broken", _as_shipped)
        self._deadlines = file.get("deadlines", _as_shipped)
        self._constants = [
            (home, name, value)
            for name, value in file.get("CONSTANTS", {}).items()
            for home in _homes(suite, name, value)
        ]

    @contextmanager
    def constants(self) -> Iterator[None]:
        before = [(home, name, home[name]) for home, name, _ in self._constants]
        try:
            for home, name, value in self._constants:
                home[name] = value
            yield
        finally:
            for home, name, value in before:
                home[name] = value

    def start(self, config: Mapping[str, Any]) -> Any:
        with self.constants():
            return self._shipped.start(config)

    def step(self, state: Any, now: int, call: Call) -> Sequence[Step[Any]]:
        with self.constants():
            steps = self._step(lambda *args: steps_of(self._shipped, *args), state, now, call)
        return self._several(f"step, for {call.op},", [steps] if isinstance(steps, Step) else steps, Step)

    def interrupted(self, state: Any, call: Call) -> Sequence[Step[Any]]:
        with self.constants():
            return self._shipped.interrupted(state, call)

    def crashed(self, state: Any, actor: int) -> Any:
        return self._shipped.crashed(state, actor)

    def broken(self, before: Any, after: Any) -> Iterable[str]:
        with self.constants():
            return self._several("broken", self._broken(self._shipped.broken, before, after), str)

    def deadlines(self, state: Any) -> Iterable[int]:
        with self.constants():
            return self._several("deadlines", self._deadlines(self._suite.deadlines, state), int)

    def new_calls(self, simulation: Simulation[Any], actor: int) -> list[Request | Happening]:
        return self._several("calls", self._calls(simulation, actor), Request, Happening)

    def _several(self, function: str, given: Any, *kinds: type) -> list[Any]:
        """What one of the file's functions returned or yielded, once it is known to be of the right kind."""
        items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else None
        if items is not None and all(isinstance(item, kinds) for item in items):
            return items
        gave = f"{given if items is None else items!r:.60}"
        raise SetupError(f"{self._path}: {function} gave {gave}, not a list of {kinds[0].__name__}")


def _as_shipped(shipped: Callable[..., Any], *args: Any) -> Any:
    return shipped(*args)


def _check_definitions(path: Path, file: Mapping[str, Any]) -> None:
    if not isinstance(file.get("CONSTANTS", {}), Mapping):
        raise SetupError(f"{path}: CONSTANTS must be a dict of names and values")
    if not (file.get("CONSTANTS") or "step" in file or "broken" in file):
        raise SetupError(f"{path} changes nothing: it must define CONSTANTS, step or broken")
    for name in (name for name in _PARAMETERS if name in file):
        try:
            inspect.signature(file[name]).bind(*_PARAMETERS[name])
        except TypeError:
            raise SetupError(
                f"{path}: {name} must be a function of ({', '.join(_PARAMETERS[name])})"
            ) from None


def _homes(suite: Suite[Any], name: str, value: Any) -> list[dict[str, Any]]:
    """The namespace that defines a constant, and each that has imported it."""
    package = type(suite.model).__module__
    own = (f"fencepost_spec.{suite.name}", f"fencepost_model.{suite.name}", package)
    spaces = {
        module: vars(sys.modules[module])
        for module in list(sys.modules)
        if module.startswith(("fencepost_", package))
    }
    defining = [space for module, space in spaces.items() if module.startswith(own) and name in space]
    if not defining or not name.isupper():
        known = {
            key
            for module, space in spaces.items()
            if module.startswith(own)
            for key, shipped in space.items()
            if key.isupper() and type(shipped) is int
        }
        raise SetupError(
            f"the {suite.name} model has no constant {name}; its numbers are {', '.join(sorted(known))}"
        )
    if type(value) is not (kind := type(defining[0][name])):
        raise SetupError(f"the constant {name} must be of type {kind.__name__}, not {type(value).__name__}")
    return [space for space in spaces.values() if name in space and space[name] is defining[0][name]]


def review(shipped: Suite[Any], path: Path) -> list[Exploration]:
    """Explore the variant, and find where it first answers otherwise than the shipped model."""
    variant = Variant(shipped, path)
    changed = copy.copy(shipped)
    vars(changed).update(model=variant, deadlines=variant.deadlines)
    try:
        return [_review_within(bounds, shipped, changed, variant) for bounds in shipped.bounds()]
    except SetupError:
        raise
    except Exception as error:
        failure = raised_by(path, error)
        if str(failure).startswith(f"{path}, line"):
            raise failure from None
        cause = f"{type(error).__name__}: {error}"
        raise SetupError(
            f"{path} leads to a state that the {shipped.name} suite cannot handle ({cause})"
        ) from None


def _review_within(
    bounds: Bounds[Any], shipped: Suite[Any], changed: Suite[Any], variant: Variant
) -> Exploration:
    def calls(simulation: Simulation[Any], actor: int) -> list[Request | Happening]:
        return [*bounds.calls(simulation, actor), *variant.new_calls(simulation, actor)]

    with variant.constants():  # so that an opening "one short of the limit" follows the limit
        search = Explorer(changed, replace(bounds, calls=calls)).run()
    return replace(search, compared=True, divergence=_diverge(shipped, changed, variant, bounds))


class _Pair(NamedTuple):
    old: Simulation[Any]
    new: Simulation[Any]
    history: tuple[events.Event, ...] = ()
    calls: int = 0
    clock_moves: int = 0


def _diverge(
    shipped: Suite[Any], changed: Suite[Any], variant: Variant, bounds: Bounds[Any]
) -> Divergence | None:
    """Breadth first, over whole calls made on both models in step."""
    queue, seen = deque([_Pair(opened(shipped, bounds), opened(changed, bounds))]), set()
    while queue:
        pair = queue.popleft()
        if (key := (pair.old.state, pair.new.state, pair.new.now, pair.clock_moves)) in seen:
            continue
        seen.add(key)
        for actor, request, is_new in _requests(pair, variant, bounds):
            old, new = replace(pair.old), replace(pair.new)
            answer = spelled(as_json(new.converse(actor, request)[0]))
            history = (*pair.history, *_events(actor, new.calls, request, answer))
            if is_new:
                old.calls += 1
            elif found := differences(
                was := spelled(as_json(old.converse(actor, request)[0])), answer, frozendict()
            ):
                return Divergence(*notation.contrast(was, answer, found), list(history), new.calls)
            queue.append(_Pair(old, new, history, pair.calls + 1, pair.clock_moves))
        deadlines = {*shipped.deadlines(pair.old.state), *changed.deadlines(pair.new.state)}
        for now in sorted(deadlines) if pair.clock_moves < bounds.max_clock_moves else ():
            if now > pair.new.now:
                history = (*pair.history, events.ClockMoved(now))
                queue.append(
                    _Pair(
                        replace(pair.old, now=now),
                        replace(pair.new, now=now),
                        history,
                        pair.calls,
                        pair.clock_moves + 1,
                    )
                )
    return None


def _requests(
    pair: _Pair, variant: Variant, bounds: Bounds[Any]
) -> Iterator[tuple[int, Request | Happening, bool]]:
    for actor in range(bounds.actors if pair.calls < bounds.max_calls else 0):
        for source, is_new in ((bounds.calls, False), (variant.new_calls, True)):
            for request in source(pair.new, actor):
                yield events.OUTSIDE if isinstance(request, Happening) else actor, request, is_new


def _events(
    actor: int, call: int, request: Request | Happening, answer: dict[str, Any]
) -> list[events.Event]:
    if actor == events.OUTSIDE:
        return [events.Happened(call, request.op, spelled(request.args))]
    return [
        events.Started(actor, call, request.op, spelled(request.args)),
        events.Answered(actor, call, answer),
    ]
