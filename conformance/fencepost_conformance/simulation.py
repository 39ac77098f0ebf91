"""Runs whole calls on the model alone, one after another."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from fencepost_conformance import events
from fencepost_conformance.clock import START
from fencepost_model.core import Answer, Ask, Call, Ok, freeze, steps_of

if TYPE_CHECKING:
    from fencepost_conformance.suite import Happening, Request, Suite


Replier = Callable[[Sequence[events.Asked]], Any]


@dataclass
class Simulation[S: Hashable]:
    """It has History's methods for whole calls. Random values stay Symbols."""

    suite: Suite[S]
    settings: Mapping[str, Any]
    state: S
    now: int = START
    calls: int = 0

    @staticmethod
    def of(suite: Suite[S], settings: Mapping[str, Any]) -> Simulation[S]:
        return Simulation(suite, settings, suite.model.start(freeze(settings)))

    def call(self, actor: int, request: Request) -> Any:
        answer, _ = self.converse(actor, request)
        return answer.value if isinstance(answer, Ok) else None

    def happen(self, happening: Happening) -> None:
        self.converse(events.OUTSIDE, happening)

    def move_clock(self, to: int) -> None:
        self.now = max(self.now, to)

    def converse(
        self, actor: int, request: Any, replier: Replier | None = None
    ) -> tuple[Answer, list[events.Asked]]:
        """Take the preferred step each time. Returns the answer and the questions on the way to it."""
        self.calls += 1
        asked: list[events.Asked] = []
        at: Answer | Call | Ask = Call(self.calls, actor, request.op, freeze(dict(request.args)))
        while isinstance(at, (Call, Ask)):
            if isinstance(at, Ask):
                asked.append(events.Asked(actor, self.calls, at.name, at.args))
                reply = replier(asked) if replier else self.suite.reply(self.state, request, asked)
                at = replace(at.then, reply=freeze(reply))
            else:
                step = steps_of(self.suite.model, self.state, self.now, at)[0]
                self.state, at = step.state, step.then
        return at, asked
