"""One way that things may stand: the model's state, and how far each open call has got."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fencepost_conformance.oracle.matching import Bindings
from fencepost_model.core import Ask, Call, Error, Ok, Unknown


class Position(NamedTuple):
    """How far an open call has got."""

    at: Call | Ask | Ok | Error | Unknown
    since: int  # its next clock reading is no earlier
    because: tuple[str, ...] = ()
    after_locks: str | None = None  # it has its answer by a reading that a lock wait would make stale


class Private(NamedTuple):
    """A step taken inside a caller's transaction."""

    call: Call
    now: int
    then: Any


@dataclass(slots=True)
class World:
    """Never changed once made, so it is hashed only once."""

    state: Any
    open: Mapping[int, Position]  # a late commit goes under its call's negated id
    bindings: Bindings
    private: Mapping[int, tuple[Private, ...]]  # by actor
    state_hash: int
    _hash: int = field(init=False, compare=False)

    def __post_init__(self) -> None:
        self._hash = hash((self.state_hash, frozenset(self.open.items()), frozenset(self.private.items())))

    def __hash__(self) -> int:
        return self._hash

    def moved(self, call: int, to: Position | None) -> World:
        """With the call at another position or, for None, gone."""
        return World(self.state, _set(self.open, call, to), self.bindings, self.private, self.state_hash)

    def having(self, state: Any) -> World:
        return World(state, self.open, self.bindings, self.private, hash(state))

    def binding(self, bindings: Bindings | None) -> World | None:
        if bindings is None or bindings is self.bindings:
            return None if bindings is None else self
        return World(self.state, self.open, bindings, self.private, self.state_hash)

    def privately(self, actor: int, steps: tuple[Private, ...] | None) -> World:
        return World(self.state, self.open, self.bindings, _set(self.private, actor, steps), self.state_hash)


def _set(mapping: Mapping[int, Any], key: int, value: Any) -> dict[int, Any]:
    changed = {**mapping, key: value}
    if value is None:
        del changed[key]
    return changed
