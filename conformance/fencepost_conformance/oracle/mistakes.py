"""Finds which of a model's known mistakes explains a rejected history."""

from collections.abc import Container, Hashable, Mapping, Sequence
from typing import Any

from fencepost_conformance.events import Event
from fencepost_conformance.oracle.worlds import Oracle
from fencepost_model.core import Call, Model, Step, steps_of


class Fallible[S: Hashable](Model[S]):
    """A model that may also make its mistakes, except those against the `kept` requirements."""

    def __init__(self, model: Model[S], kept: Container[str] = ()) -> None:
        self.met: set[str] = set()  # the requirements of the mistakes it had the chance to make
        self._model = model
        self._kept = kept

    def start(self, config: Mapping[str, Any]) -> S:
        return self._model.start(config)

    def step(self, state: S, now: int, call: Call) -> list[Step[S]]:
        wrong = [step for step in self._model.mistakes(state, now, call) if step.because[0] not in self._kept]
        self.met.update(step.because[0] for step in wrong)
        return [*steps_of(self._model, state, now, call), *wrong]

    def interrupted(self, state: S, call: Call) -> Sequence[Step[S]]:
        return self._model.interrupted(state, call)

    def crashed(self, state: S, actor: int) -> S:
        return self._model.crashed(state, actor)

    def delayed(self, state: S, call: Call) -> Call:
        return self._model.delayed(state, call)

    def outrun(self, before: S, after: S) -> str | None:
        return self._model.outrun(before, after)


def mistake_behind(model: Model[Any], settings: Mapping[str, Any], history: Sequence[Event]) -> str | None:
    """A requirement whose mistake the explanation needs. Of rival explanations, the lowest id wins."""
    fallible = Fallible(model)
    if not Oracle(fallible, settings, "mistake").accepts(history):
        return None
    kept: set[str] = set()
    for requirement in sorted(fallible.met, reverse=True):
        if Oracle(Fallible(model, kept | {requirement}), settings, "mistake").accepts(history):
            kept.add(requirement)
    return min(fallible.met - kept, default=None)
