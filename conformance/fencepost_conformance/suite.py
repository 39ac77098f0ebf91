"""The public API for writing a suite. docs/writing-a-suite.md is its manual."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fencepost_conformance.errors import SetupError
from fencepost_conformance.events import Asked
from fencepost_model.core import Model
from fencepost_spec import requirements

if TYPE_CHECKING:
    from fencepost_conformance.actor import Actor
    from fencepost_conformance.history import History
    from fencepost_conformance.simulation import Simulation

ACTORS = 3


@dataclass(frozen=True)
class Request:
    """A call to make. `args` may hold Symbols from the model's state, or values from earlier answers."""

    op: str
    args: Mapping[str, Any] = field(default_factory=dict)
    plan: Any = None  # JSON for `Suite.reply`; the driver never sees it


@dataclass(frozen=True)
class Happening:
    """An event in the outside world, told to the service and then to the model."""

    op: str
    args: Mapping[str, Any] = field(default_factory=dict)


class Pick:
    """Turns drawn integers into choices. Zeros pick the first option, so put the plainest first."""

    def __init__(self, draws: bytes = b"") -> None:
        self._draws = iter(draws)
        self._more = random.Random(draws) if any(draws) else None

    def __call__[T](self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def below(self, limit: int) -> int:
        draw = next(self._draws, None)
        if draw is not None and limit <= 256:
            return draw * limit // 256
        return self._more.randrange(limit) if self._more else 0

    def weighted[T](self, weights: Mapping[T, int]) -> T:
        return self([option for option, weight in weights.items() for _ in range(weight)])

    def one_in(self, times: int) -> bool:
        return self.below(times) == times - 1


@dataclass(frozen=True, kw_only=True)
class Bounds[S: Hashable]:
    """One exhaustive search of the model: every order of these calls' steps, faults and clock moves."""

    about: str  # the calls and values, in words
    calls: Callable[[Simulation[S], int], Iterable[Request | Happening]]  # all that an idle actor may start
    revive: Callable[[Simulation[S]], bool]  # from any state, with no more faults: can the work get done?
    progress: str  # the requirement that a dead end breaks
    settings: Mapping[str, Any] | None = None
    opening: Callable[[Simulation[S]], object] = lambda simulation: None
    actors: int = 2
    max_calls: int = 5  # those that leave no trace in the state are free
    max_faults: int = 1
    max_clock_moves: int = 2  # each to one of the model's deadlines

    def __str__(self) -> str:
        return (
            f"{self.about}; at most: actors {self.actors}, calls {self.max_calls}, "
            f"faults {self.max_faults}, clock moves {self.max_clock_moves}"
        )


class Service:
    """Something besides PostgreSQL that a suite's drivers talk to. This one is nothing."""

    def environment(self, actor: Actor) -> dict[str, str]:
        """Variables for this actor's driver. See `Actor.ask` and `Proxy.listen`."""
        return {}

    def reset(self, now: int) -> None:
        """A new history begins."""

    def move_clock(self, now: int) -> None:
        """Virtual time has moved."""

    def happen(self, op: str, args: Mapping[str, Any]) -> None:
        """Act out a Happening."""


class Suite[S: Hashable](ABC):
    """A model, and the calls worth checking against it."""

    name: str
    model: Model[S]
    file: str | None = None  # where a user's own suite was loaded from
    optional: tuple[str, ...] = ()  # calls that a driver may leave out
    unfaulted: tuple[str, ...] = ("observe", "preset", "corrupt")
    secret_kinds: tuple[str, ...] = ()  # kinds of Symbol that must never reach a store or a log
    asks_in_transaction: tuple[str, ...] = ()  # questions that stand for application code, not for a peer
    timeless = False  # nothing in the model expires, so the clock stands still
    review_explains = False  # `review` can judge an unfinished history, and names a failure's cause first
    examples = 100  # random histories in a default run; as many again are sampled from `races`
    moves = 12  # per random history

    def page(self) -> str:
        """The Markdown that defines the suite's requirements."""
        return requirements.pages()[self.name]

    def requirement(self, name: str) -> requirements.Requirement:
        """One of its own, or of a suite that it builds on."""
        if found := (requirements.everything() | requirements.of_page(self.page())).get(name):
            return found
        raise SetupError(f"the {self.name} suite names {name}, which its page does not define")

    def settings(self, pick: Pick) -> Mapping[str, Any]:
        """What `configure`, `reset` and `Model.start` get. Scripts and vectors pick all zeros."""
        return {}

    @abstractmethod
    def choose(self, history: History[S], actor: int, pick: Pick) -> Request | Happening | None:
        """An idle actor's next call, from `history.state` and `pick` alone."""

    @abstractmethod
    def conclude(self, history: History[S]) -> None:
        """Read everything back. Every actor is idle, and no fault follows."""

    def deadlines(self, state: S) -> Iterable[int]:
        """Instants at which an answer would change. The clock aims just before, at and just after them."""
        return ()

    def tours(self) -> Iterable[Callable[[History[S]], object]]:
        """Scripts that run once each, so that every seed exercises every requirement."""
        return ()

    def openings(self) -> Sequence[Callable[[History[S]], object]]:
        """Scripts that reach a deep state, for random histories to go on from."""
        return ()

    def races(self) -> Iterable[Callable[[History[S]], tuple[Request, Request]]]:
        """Scripts that prepare two conflicting calls, for actors 0 and 1 to interleave and be faulted in."""
        return ()

    def bounds(self) -> Sequence[Bounds[S]]:
        """What `fencepost explore` searches."""
        return ()

    def stages(self, state: S) -> Mapping[Any, str]:
        """For the state diagram: the stage, in a word or three, of each thing that the state holds."""
        return {}

    def reply(self, state: S, request: Request, asked: Sequence[Asked]) -> Any:
        """The outside world's reply to the last of a call's questions. It must have no side effect."""
        raise SetupError(f"the driver asked {asked[-1].name!r}, but the {self.name} suite has no questions")

    def secrets(self) -> Iterable[str]:
        """Planted values that must never reach a store or a log."""
        return ()

    def review(self, history: History[S]) -> None:  # noqa: B027 - optional
        """Check the suite's own rules against `history.events`, raising Violation."""

    def service(self) -> AbstractContextManager[Service]:
        return nullcontext(Service())

    def from_vector(self, op: str, args: Mapping[str, Any]) -> Request:
        """The call that a vector's step stands for."""
        return Request(op, args)

    def to_vector(self, answer: dict[str, Any], asked: Sequence[Asked]) -> dict[str, Any]:
        """An answer, in the form that vectors expect."""
        return answer
