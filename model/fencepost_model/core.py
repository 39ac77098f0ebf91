"""What every model is made of: calls, answers and atomic steps.

A call is a short program. Each step is one transaction (or one read, or one Valkey command), and it ends
in the call's answer, in the call's next step, or in a question to the outside world. Other calls may run
between steps. Lost replies, late commits and callers' own transactions are the oracle's business, so no
transition mentions them.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


def freeze(value: Any) -> Any:
    """Make JSON hashable: objects become frozendicts and arrays tuples."""
    if type(value) is str:  # most values
        return value
    if isinstance(value, (dict, frozendict)):
        return frozendict({key: freeze(item) for key, item in value.items()})
    if isinstance(value, (list, tuple)):
        return tuple(map(freeze, value))
    return value


def without[K, V](mapping: frozendict[K, V], key: K) -> frozendict[K, V]:
    return frozendict({other: value for other, value in mapping.items() if other != key})


@dataclass(frozen=True, order=True)
class Symbol:
    """A random string the implementation chooses. It is bound on first sight and must be fresh.

    Once bound, it reaches the model as this symbol wherever the string appears in arguments.
    """

    kind: str
    origin: str


@dataclass(frozen=True)
class Anything:
    """Stands in an answer for a value the specification leaves open."""


ANY = Anything()


@dataclass(frozen=True)
class Ok:
    value: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", freeze(self.value))


@dataclass(frozen=True)
class Error:
    code: str


@dataclass(frozen=True)
class Unknown:
    """The caller cannot tell whether the call was applied."""


Answer = Ok | Error | Unknown
UNAVAILABLE = Error("unavailable")
UNKNOWN = Unknown()


@dataclass(frozen=True)
class Call:
    """A call, at the step named `op`. Its first step has the name the driver was given."""

    id: int
    actor: int
    op: str
    args: Mapping[str, Any]
    memo: Any = None  # what earlier steps learned; hashable
    reply: Any = None  # what the outside world answered to the last Ask
    private: bool = False  # made inside the caller's own transaction

    def then(self, op: str, memo: Any = None) -> Call:
        return Call(self.id, self.actor, op, self.args, memo, None, self.private)

    def fresh(self, kind: str, nth: int = 0) -> Symbol:
        return Symbol(kind, f"{self.id}.{nth}" if nth else str(self.id))


@dataclass(frozen=True)
class Ask:
    """The call must now put this question to the outside world; `then` runs with its `reply`."""

    name: str
    args: Any
    then: Call

    def __post_init__(self) -> None:
        object.__setattr__(self, "args", freeze(self.args))


@dataclass(frozen=True)
class Step[S: Hashable]:
    """One thing a call may do next. A step that changes the state needs a commit point of its own."""

    state: S
    then: Answer | Call | Ask
    because: tuple[str, ...] = ()  # requirements this branch exercises; a mismatch blames the first
    after_locks: str | None = None  # the requirement that `now` be read after any lock wait
    breaks: str | None = None  # a SHOULD this branch breaks; allowed, and reported
    takeover: bool = False  # it displaces an owner whose lease has ended
    local: bool = False  # it changes only process memory or the outside world, so needs no commit
    pinned: bool = False  # a read that must still hold when the caller's transaction commits
    store: str | None = None  # it is one command to this store, so happens just as one completes
    contended: bool = False  # it passes over a locked row, so needs another call or transaction to be open


class Model[S: Hashable](ABC):
    """A state machine. States are immutable and hashable; times are microseconds since 1970."""

    @abstractmethod
    def start(self, config: Mapping[str, Any]) -> S:
        """The state after `reset`, with every actor configured by `config`."""

    @abstractmethod
    def step(self, state: S, now: int, call: Call) -> Step[S] | Sequence[Step[S]]:
        """What the call may do. Of several steps the preferred comes first; none means "not now"."""

    def interrupted(self, state: S, call: Call) -> Sequence[Step[S]]:
        """How a call may go on when a fault kept this step from being applied.

        `unknown` is always allowed after a fault and need not be listed.
        """
        return [Step(state, UNAVAILABLE)]

    def mistakes(self, state: S, now: int, call: Call) -> Iterable[Step[S]]:
        """Steps that wrong implementations take, each with the MUST it breaks first in `because`.

        They are never allowed. A rejected history that one of them explains is blamed on its requirement,
        even if the damage showed only in a later call.
        """
        return ()

    def crashed(self, state: S, actor: int) -> S:
        """The state once an actor has lost its memory."""
        return state

    def delayed(self, state: S, call: Call) -> Call:
        """The call that a late commit finishes, with whatever it needs from its actor's changing memory."""
        return call

    def outrun(self, before: S, after: S) -> str | None:
        """The requirement that bars this change, made by an old clock reading, now that others have acted."""
        return None

    def broken(self, before: S, after: S) -> Iterable[str]:
        """The requirements whose invariants this change of state breaks."""
        return ()


def steps_of[S: Hashable](model: Model[S], state: S, now: int, call: Call) -> Sequence[Step[S]]:
    found = model.step(state, now, call)
    return [found] if isinstance(found, Step) else found
