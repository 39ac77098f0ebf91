"""The fixed window that every counter is made of, and the plain limiter of the `window` suite."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from fencepost_model import rounding
from fencepost_model.core import Call, Model, Ok, Step
from fencepost_spec.counters import MAX_COUNT


@dataclass(frozen=True)
class Window:
    count: int
    start: int
    end: int

    @property
    def length(self) -> int:
        return self.end - self.start


def running(window: Window | None, now: int) -> Window | None:
    return window if window and now < window.end else None


def charged(window: Window | None, now: int, length: int) -> Window:
    """The window after one more attempt. One that is missing or has ended starts anew."""
    current = running(window, now) or Window(0, now, now + length)
    return replace(current, count=min(current.count + 1, MAX_COUNT))


@dataclass(frozen=True)
class Limiter:
    limit: int
    length: int
    windows: frozendict[str, Window]


class WindowModel(Model[Limiter]):
    def start(self, config: Mapping[str, Any]) -> Limiter:
        return Limiter(config["limit"], config["window_ms"] * 1000, frozendict())

    def step(self, state: Limiter, now: int, call: Call) -> list[Step[Limiter]]:
        key = call.args["key"]

        def admit(window: Window, *because: str) -> Step[Limiter]:
            return Step(replace(state, windows=state.windows | {key: window}), Ok(True), because)

        first = charged(None, now, state.length)
        if (window := state.windows.get(key)) is None:
            crowded = any(other.count == state.limit for other in state.windows.values())
            return [admit(first, "WIN-04" if crowded else "WIN-01")]
        steps = []
        if not rounding.surely_past(window.end, now):
            if window.count < state.limit:
                steps.append(admit(charged(window, window.start, state.length), "WIN-01"))
            else:
                steps.append(Step(state, Ok(False), ("WIN-02",)))
        if rounding.maybe_past(window.end, now):
            steps.append(admit(first, "WIN-03"))
        return steps

    def mistakes(self, state: Limiter, now: int, call: Call) -> Iterator[Step[Limiter]]:
        """A later hit moves the end."""
        key = call.args["key"]
        if window := running(state.windows.get(key), now):
            moved = Window(min(window.count + 1, state.limit), window.start, now + state.length)
            after = replace(state, windows=state.windows | {key: moved})
            yield Step(after, Ok(window.count < state.limit), ("WIN-03",))

    def broken(self, before: Limiter, after: Limiter) -> Iterator[str]:
        for key, old in before.windows.items():
            new = after.windows[key]
            if new.count > after.limit:
                yield "WIN-02"
            if new.end != old.end and not rounding.maybe_past(old.end, new.start):
                yield "WIN-03"
