"""The lane, the journal and Valkey, for each scope.

Digests are their inputs, a bad seal is a flag, and an epoch is a number. A position is not a number here:
callers draw positions in one order and commit in another, so a record only knows which ones it must follow.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from fencepost_model.window import Window
from fencepost_spec.velocity import LaneState, Outcome


class Rules(NamedTuple):
    lease: int
    skew: int
    retain: int
    page: int
    longest_window: int
    never_used: bool
    valkey_ahead: int = 0  # Valkey's clock minus the database's


class Alias(NamedTuple):
    key: int
    policy: str
    window: int
    dimension: str
    value: str


Counters = frozendict[Alias, Window]
Snapshots = frozendict[str, Window]  # by dimension
Serial = tuple[str, int]  # a record's id and deadline; the id alone is free again after pruning


class Record(NamedTuple):
    id: str
    fingerprint: tuple[str, frozendict[str, str]]
    window: int
    limits: frozendict[str, int]
    aliases: frozendict[str, frozenset[Alias]]
    deadline: int
    expires: int
    outcome: Outcome = Outcome.PENDING
    snapshots: Snapshots = frozendict()
    follows: frozenset[Serial] | None = None  # records with a lower position; None until it has one
    damaged: bool = False

    @property
    def serial(self) -> Serial:
        return self.id, self.deadline

    @property
    def settled(self) -> bool:
        return self.follows is not None

    @property
    def assumed(self) -> bool:
        return self.settled and self.outcome == Outcome.UNKNOWN

    @property
    def allowed(self) -> bool:
        return self.outcome == Outcome.COMMITTED and all(
            self.snapshots[dimension].count <= limit for dimension, limit in self.limits.items()
        )


class Lane(NamedTuple):
    state: LaneState = LaneState.UNAVAILABLE
    generation: int = 0
    owner: str = ""
    lease_end: int = 0
    decider: int = 0  # stands for `revision`: the actor whose step last wrote it, one call at a time
    epoch: int | None = None
    floor: frozenset[Serial] = frozenset()  # the records at or below it
    applied: frozenset[Serial] = frozenset()
    first_fence: int | None = None
    warm_at: int | None = None
    damaged: bool = False

    def healthy(self, now: int) -> bool:
        return self.state == LaneState.HEALTHY and now < self.lease_end


class Stage(IntEnum):
    REPLAYING = 1
    PUBLISHED = 2
    CONFIRMED = 3


class Marker(NamedTuple):
    generation: int
    epoch: int
    stage: Stage
    end: int
    first: bool


class Valkey(NamedTuple):
    """What can still be reached. A marker that is broken, and other epochs' counters, are left out."""

    marker: Marker | None = None
    counters: Counters = frozendict()
    epochs: int = 0
    loss: Literal["emptied", "broken"] | None = None  # why there is no marker; a broken one's key may remain

    def live(self, now: int) -> Marker | None:
        return self.marker if self.marker and now < self.marker.end else None


class Debit(NamedTuple):
    at: int
    epoch: int
    window: Window


class Scope(NamedTuple):
    lane: Lane | None = None
    journal: frozendict[str, Record] = frozendict()
    valkey: Valkey = Valkey()
    # What really happened, which no loss erases and no store holds. The invariants judge by it.
    debited: frozenset[Serial] = frozenset()
    last_debit: frozendict[Alias, Debit] = frozendict()

    def having(self, *records: Record) -> Scope:
        return self._replace(journal=self.journal | {record.id: record for record in records})

    def settled(self) -> frozenset[Serial]:
        return frozenset(record.serial for record in self.journal.values() if record.settled)

    def above(self, passed: frozenset[Serial]) -> list[Record]:
        return [record for record in self.journal.values() if record.settled and record.serial not in passed]

    def unresolved(self, now: int) -> list[Record]:
        return [record for record in self.journal.values() if not record.settled and now < record.expires]


def scope_name(args: Mapping[str, Any]) -> str:
    return "/".join(args[part] for part in ("namespace", "tenant") if part in args)


class State(NamedTuple):
    rules: Rules
    scopes: frozendict[str, Scope] = frozendict()  # by `scope_name`
