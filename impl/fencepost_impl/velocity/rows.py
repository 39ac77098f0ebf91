"""The lane and the journal record. Their fields are their tables' columns, apart from the seal."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import orjson

from fencepost_impl.clock import from_micros
from fencepost_spec.velocity import LaneState, Outcome


class Window(NamedTuple):
    """One dimension's window. The order of the fields makes `max` the merge of two windows."""

    end_us: int
    attempts: int

    @property
    def end(self) -> datetime:
        return from_micros(self.end_us)


NO_WINDOW = Window(0, 0)


class Counter(NamedTuple):
    """One dimension of an attempt. It has an alias for each digest key."""

    dimension: str
    limit: int
    aliases: list[str]


class Lane(NamedTuple):
    """Whether a scope's counters may be trusted, and if not, how far their recovery has come."""

    namespace: str
    tenant: str
    state: str = LaneState.UNAVAILABLE
    generation: int = 0
    owner: str = ""
    lease_end_us: int = 0
    revision: int = 0
    epoch: str | None = None
    floor: int = 0
    applied: int = 0
    warm_at_us: int | None = None

    def serves(self, now: int) -> bool:
        return self.state == LaneState.HEALTHY and now < self.lease_end_us

    def next_generation(self) -> Lane:
        """Start recovery again from the floor, trusting nothing that Valkey holds."""
        return self._replace(
            state=LaneState.ACQUIRED, generation=self.generation + 1, epoch=None, applied=self.floor
        )

    def revised(self) -> Lane:
        """Make every step that was decided on the lane as it was stale."""
        return self._replace(revision=self.revision + 1)


class Record(NamedTuple):
    """One attempt."""

    digest: bytes
    namespace: str
    tenant: str
    fingerprint: bytes
    window_us: int
    counters: str
    expires_us: int
    outcome: str = Outcome.PENDING
    snapshots: str | None = None
    position: int | None = None

    def read_counters(self) -> list[Counter]:
        return [Counter(*counter) for counter in orjson.loads(self.counters)]

    def read_snapshots(self) -> Iterator[tuple[Counter, Window]]:
        """Each dimension with the window that this attempt left; nothing if it was not counted."""
        if self.snapshots is not None:
            yield from zip(self.read_counters(), read_windows(self.snapshots), strict=True)


def read_windows(text: str | bytes) -> list[Window]:
    return [Window(*window) for window in orjson.loads(text)]


def column_text(items: Sequence[Counter] | Sequence[Window]) -> str:
    """The `counters` or `snapshots` column that holds these."""
    return orjson.dumps([*map(tuple, items)]).decode()
