"""What the coordinator stores, and what a call carries from one step to the next."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from fencepost_model.core import Ok
from fencepost_model.keys import Key
from fencepost_spec.commands import Scope

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Job:
    """A well-formed request in the hands of one process."""

    scope: Scope
    request: Hashable  # equal exactly when the fingerprints would be
    event: str
    inputs: frozendict[str, Any]  # by participant, as its `prepare` returned them
    settings: Settings
    generation: int = 0  # once reserved

    @property
    def id(self) -> str:
        return self.scope.id


class Closer(NamedTuple):
    """Who made a command final. Only the invariants read this."""

    generation: int | None  # None for recovery
    within_lease: bool


@dataclass(frozen=True)
class Row:
    scope: Scope
    request: Hashable
    key: Key
    plan: frozenset[str]
    generation: int
    lease_end: int
    receipt: Ok | None = None
    closer: Closer | None = None
    # A tombstone keeps its other members here, for the invariants. No transition may reveal them.
    pruned: bool = False
    erased: frozenset[str] = frozenset()  # names that are null in its audit record and event

    @property
    def state(self) -> str:
        return str(self.receipt.value["state"]) if self.receipt else "pending"

    @property
    def heading(self) -> dict[str, str | None]:
        """What its audit record and its event say of whose command it is."""
        names = {"actor": self.scope.actor, "user": self.scope.user}
        shown = {role: None if name in self.erased else name for role, name in names.items()}
        return {"id": self.scope.id, "tenant": self.scope.tenant, **shown}


class Event(NamedTuple):
    name: str
    result: Any
    delivered: bool = False


@dataclass(frozen=True)
class State:
    tables: frozendict[str, Any]  # each participant's own, by its name
    settings: Settings  # of every actor that has not been reconfigured
    commands: frozendict[str, Row] = frozendict()
    effects: tuple[str, ...] = ()  # the stand-in's rows, sorted
    audit: frozendict[str, str] = frozendict()  # the outcome, by command
    outbox: frozendict[str, Event] = frozendict()
    reconfigured: frozendict[int, Settings] = frozendict()
    handles: frozendict[tuple[int, str], Job] = frozendict()  # by actor and command

    def settings_of(self, actor: int) -> Settings:
        return self.reconfigured.get(actor, self.settings)

    def with_row(self, row: Row) -> State:
        return replace(self, commands=self.commands | {row.scope.id: row})


def committed(result: Any) -> Ok:
    return Ok({"state": "committed", "result": result})


def aborted(reason: str) -> Ok:
    return Ok({"state": "aborted", "reason": str(reason)})


def pending(row: Row, now: int) -> Ok:
    return Ok({"state": "pending", "retry_after_us": max(1, row.lease_end - now)})


ABSENT = Ok({"state": "absent"})
STUCK = Ok({"state": "stuck"})
