"""Key histories and windows, for anything that counts in PostgreSQL.

A window is filed under its plain value. Aliases and roots exist to give that same behaviour without
storing the value, so a model that needs neither shows when they fail to.
"""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal, NamedTuple

from fencepost_model import keys
from fencepost_model.window import Window, charged, running


class Counter(NamedTuple):
    owner: tuple[Hashable, ...]  # whose key history it falls under, such as a tenant and an operation
    dimension: str
    value: str


Snapshots = frozendict[Counter, Window]
Refusal = keys.Misfit | Literal["window changed"]
Lapse = Literal["window ended", "over the limit"]


@dataclass(frozen=True)
class Store:
    histories: frozendict[tuple[Hashable, ...], keys.Ring] = frozendict()
    windows: frozendict[Counter, Window] = frozendict()
    retired: frozendict[tuple[Hashable, ...], int] = frozendict()  # the last version retired
    linked: frozendict[Counter, int] = frozendict()  # the newest version under which a window has an alias
    gone: frozendict[Counter, int] = frozendict()  # the ends of deleted windows that have no successor

    def live(self, owner: tuple[Hashable, ...], ring: keys.Ring) -> keys.Ring:
        return tuple(key for key in ring if key.version > self.retired.get(owner, 0))

    def misfit(self, owner: tuple[Hashable, ...], ring: keys.Ring) -> keys.Misfit | None:
        return keys.misfit(self.live(owner, ring), self.histories.get(owner, ()))

    def written(self, owner: tuple[Hashable, ...], ring: keys.Ring, windows: Snapshots) -> Store:
        """With these windows, reached through a ring that fits."""
        return replace(
            self,
            histories=self.histories | {owner: self.live(owner, ring)},
            windows=self.windows | windows,
            linked=self.linked | dict.fromkeys(windows, ring[0].version),
            gone=frozendict({counter: end for counter, end in self.gone.items() if counter not in windows}),
        )

    def without(self, counters: Collection[Counter]) -> Store:
        windows = {counter: window for counter, window in self.windows.items() if counter not in counters}
        linked = {counter: version for counter, version in self.linked.items() if counter not in counters}
        gone = self.gone | {counter: w.end for counter, w in self.windows.items() if counter in counters}
        return replace(self, windows=frozendict(windows), linked=frozendict(linked), gone=gone)


def charge(
    store: Store,
    now: int,
    owner: tuple[Hashable, ...],
    ring: keys.Ring,
    values: Mapping[str, str],
    length: int,
) -> tuple[Store, Snapshots] | Refusal:
    """Add 1 to the window of each dimension's value, whatever the limits."""
    if misfit := store.misfit(owner, ring):
        return misfit
    counters = [Counter(owner, dimension, value) for dimension, value in values.items()]
    if any((window := running(store.windows.get(c), now)) and window.length != length for c in counters):
        return "window changed"
    snapshots = frozendict(
        {counter: charged(store.windows.get(counter), now, length) for counter in counters}
    )
    return store.written(owner, ring, snapshots), snapshots


def within(windows: Mapping[Counter, Window], limits: Mapping[str, int]) -> bool:
    return all(window.count <= limits[counter.dimension] for counter, window in windows.items())


def lapse(store: Store, now: int, snapshots: Snapshots, limits: Mapping[str, int]) -> Lapse | None:
    """Why an allowance no longer holds, if it does not."""
    current = {counter: store.windows.get(counter) for counter in snapshots}
    if any(
        not window or now >= window.end or window.start != snapshots[c].start for c, window in current.items()
    ):
        return "window ended"
    if not within({counter: store.windows[counter] for counter in snapshots}, limits):
        return "over the limit"
    return None


def prunable(
    store: Store, now: int, owner: tuple[Hashable, ...], limit: int, kept: Collection[Counter] = ()
) -> list[tuple[Counter, ...]]:
    """Each batch that pruning may delete: the earliest ends first, and equal ends in any order."""
    ends = {c: w.end for c, w in store.windows.items() if c.owner == owner and w.end <= now and c not in kept}
    if len(ends) <= limit:
        return [tuple(ends)]
    last = sorted(ends.values())[limit - 1]
    certain = tuple(counter for counter, end in ends.items() if end < last)
    tied = [counter for counter, end in ends.items() if end == last]
    return [certain + some for some in combinations(tied, limit - len(certain))]


def stranded(store: Store, owner: tuple[Hashable, ...], version: int) -> set[Counter]:
    """The windows that no key newer than this one leads to."""
    return {
        counter for counter, newest in store.linked.items() if counter.owner == owner and newest <= version
    }


def retire(store: Store, owner: tuple[Hashable, ...], version: int) -> Store | Literal["conflict", "in_use"]:
    history = store.histories.get(owner, ())
    if version <= store.retired.get(owner, 0):
        return store
    if len(history) < 2 or history[-1].version != version:
        return "conflict"
    if stranded(store, owner, version):
        return "in_use"
    return replace(
        store, histories=store.histories | {owner: history[:-1]}, retired=store.retired | {owner: version}
    )
