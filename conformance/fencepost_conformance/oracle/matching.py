"""Compares what the model expects with what came back, binding symbols on first sight."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from fencepost_model.core import Answer, Anything, Error, Ok, Symbol
from fencepost_spec.canonical import OBJECT

Bindings = frozendict[Symbol, str]

_SCALARS = (str, int, bool, type(None))  # most leaves; testing for a Mapping first is slow


class _Absent:
    def __repr__(self) -> str:
        return "absent"


ABSENT = _Absent()


@dataclass(frozen=True)
class Difference:
    path: tuple[str | int, ...]
    expected: Any
    actual: Any


def as_json(answer: Answer) -> dict[str, Any]:
    if isinstance(answer, Ok):
        return {"ok": answer.value}
    return {"error": answer.code} if isinstance(answer, Error) else {"unknown": True}


def match(expected: Any, actual: Any, bindings: Bindings) -> Bindings | None:
    """The bindings under which the two are equal, or None."""
    bound = dict(bindings)
    if next(_compare(expected, actual, bound, ()), None):
        return None
    return bindings if len(bound) == len(bindings) else frozendict(bound)


def differences(expected: Any, actual: Any, bindings: Bindings) -> list[Difference]:
    return list(_compare(expected, actual, dict(bindings), ()))


def _compare(
    expected: Any, actual: Any, bound: dict[Symbol, str], path: tuple[str | int, ...]
) -> Iterator[Difference]:
    if isinstance(expected, OBJECT) and isinstance(actual, OBJECT):
        for key in {**expected, **actual}:
            want, got = expected.get(key, ABSENT), actual.get(key, ABSENT)
            if not (type(want) in _SCALARS and type(want) is type(got) and want == got):
                yield from _compare(want, got, bound, (*path, key))
    elif (
        isinstance(expected, (list, tuple))
        and isinstance(actual, (list, tuple))
        and len(expected) == len(actual)
    ):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from _compare(pair[0], pair[1], bound, (*path, index))
    elif isinstance(expected, Symbol) and expected not in bound:
        if isinstance(actual, str) and actual and actual not in bound.values():
            bound[expected] = actual
        else:
            yield Difference(path, expected, actual)
    elif isinstance(expected, Symbol):
        if bound[expected] != actual:
            yield Difference(path, bound[expected], actual)
    elif not _same(expected, actual):
        yield Difference(path, expected, actual)


def _same(expected: Any, actual: Any) -> bool:
    if isinstance(expected, Anything):
        return actual is not ABSENT
    if type(expected) in (int, float) and type(actual) in (int, float):
        return _double(expected) == _double(actual)
    return isinstance(expected, bool) == isinstance(actual, bool) and bool(expected == actual)


def _double(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """A plain JSON-shaped copy with each leaf changed."""
    if type(value) in _SCALARS:
        return change(value)
    if isinstance(value, OBJECT):
        return {key: map_leaves(item, change) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [map_leaves(item, change) for item in value]
    return change(value)


def symbolic(value: Any, bindings: Bindings) -> Any:
    """The value with each bound string replaced by its symbol."""
    if not bindings:
        return value
    symbols = {text: symbol for symbol, text in bindings.items()}
    return map_leaves(value, lambda leaf: symbols.get(leaf, leaf) if isinstance(leaf, str) else leaf)


def spelled(value: Any) -> Any:
    """The value with each symbol written as a trace writes it."""
    return map_leaves(value, lambda leaf: f"${leaf.kind}@{leaf.origin}" if isinstance(leaf, Symbol) else leaf)


def concrete(value: Any, bindings: Bindings) -> Any:
    """The value as a driver gets it. A symbol never seen stays spelled, and so equals nothing real."""
    texts = {spelled(symbol): text for symbol, text in bindings.items()}
    return map_leaves(spelled(value), lambda leaf: texts.get(leaf, leaf) if isinstance(leaf, str) else leaf)
