"""Counting on windows that have several aliases."""

from collections.abc import Iterable

from fencepost_model.velocity.state import Counters, Record, Snapshots
from fencepost_model.window import Window, charged


def merged(windows: Iterable[Window | None]) -> Window | None:
    return max(filter(None, windows), key=lambda window: (window.end, window.count), default=None)


def counted(counters: Counters, record: Record, now: int) -> tuple[Counters, Snapshots]:
    """Add 1 to each of the record's dimensions."""
    snapshots = frozendict(
        {
            dimension: charged(merged(map(counters.get, aliases)), now, record.window)
            for dimension, aliases in record.aliases.items()
        }
    )
    written = {alias: window for name, window in snapshots.items() for alias in record.aliases[name]}
    return counters | written, snapshots


def restored(counters: Counters, records: Iterable[Record], now: int) -> Counters:
    for record in records:
        for dimension, snapshot in record.snapshots.items():
            for alias in record.aliases[dimension] if now < snapshot.end else ():
                counters = counters | {alias: merged([counters.get(alias), snapshot]) or snapshot}
    return counters
