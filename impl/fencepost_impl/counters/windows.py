"""Fixed windows, found by keyed aliases that survive key rotation. It knows nothing of commands."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from fencepost_impl.clock import from_micros, to_micros
from fencepost_impl.errors import Unavailable
from fencepost_impl.keys import KeyRing
from fencepost_impl.locks import lock_id
from fencepost_impl.transaction import Result, Statement
from fencepost_spec.counters import MAX_COUNT

COUNTERS = "counters"  # the ring of the command counters

_NEVER = from_micros(0)

# A ring whose newest key is recorded either adds nothing or does not fit, so it can share the lock.
_LOCK_KEYS = """
    SELECT CASE
        WHEN EXISTS (
            SELECT FROM fencepost.counter_keys
            WHERE tenant = %(tenant)s AND operation = %(operation)s AND version = %(newest)s)
        THEN pg_advisory_xact_lock_shared(%(lock)s::bigint)
        ELSE pg_advisory_xact_lock(%(lock)s::bigint)
    END IS NULL"""
_RECORDED = "ARRAY(SELECT (version, digest) FROM fencepost.counter_keys WHERE tenant = %s AND operation = %s)"
_RECORD_KEYS = "INSERT INTO fencepost.counter_keys (ring, tenant, operation, version, digest) VALUES {}"
# One statement creates or locks each row in turn. FOR UPDATE would lock nothing before the first insert.
_LOCK_WINDOWS = """
    INSERT INTO fencepost.counter_windows AS w (root, tenant, operation, dimension) VALUES {}
    ON CONFLICT (root) DO UPDATE SET count = w.count
    RETURNING dimension, root, count, starts_at, ends_at"""
_SAVE_WINDOWS = """
    INSERT INTO fencepost.counter_windows (root, tenant, operation, dimension, count, starts_at, ends_at)
    VALUES {}
    ON CONFLICT (root) DO UPDATE
    SET count = excluded.count, starts_at = excluded.starts_at, ends_at = excluded.ends_at"""
_ADD_ALIASES = """
    INSERT INTO fencepost.counter_aliases (alias, key_version, root) VALUES {}
    ON CONFLICT (alias) DO NOTHING"""
# One look-up for each root. With IN, a plan made while the table was new would go on reading all of it.
_PEEK = f"""
    SELECT found.*, {_RECORDED} FROM unnest(ARRAY[{{}}]) AS wanted, LATERAL (
        SELECT dimension, root, count, starts_at, ends_at FROM fencepost.counter_windows
        WHERE root = wanted LIMIT 1) AS found"""


@dataclass(frozen=True)
class Window:
    root: bytes = field(repr=False)
    count: int
    start: datetime
    end: datetime

    @property
    def is_new(self) -> bool:
        """It was created to be locked, and has never run."""
        return self.end == _NEVER

    def restarted(self, now: datetime, length: timedelta) -> Window:
        return Window(self.root, 0, now, now + length)

    def charged(self, now: datetime, length: timedelta) -> Window:
        window = self.restarted(now, length) if now >= self.end else self
        if window.end - window.start != length:
            raise Unavailable("a window of another length is running; this policy can start once it ends")
        return replace(window, count=min(window.count + 1, MAX_COUNT))

    def snapshot(self) -> dict[str, Any]:
        """As JSON. The count is text because a double cannot hold it."""
        return {"count": str(self.count), "start_us": to_micros(self.start), "end_us": to_micros(self.end)}

    def upholds(self, snapshot: Mapping[str, Any], limit: int, now: datetime) -> bool:
        """Whether an allowance granted at that snapshot still stands."""
        same = (to_micros(self.start), to_micros(self.end)) == (snapshot["start_us"], snapshot["end_us"])
        return same and now < self.end and self.count <= limit


class Fit(NamedTuple):
    """A ring fits the key history. Its versions up to these are retired, and recorded."""

    retired: int
    recorded: int


class Found(NamedTuple):
    windows: dict[str, Window]  # by dimension
    fit: Fit | None


def key_history_lock(tenant: str, operation: str) -> int:
    return lock_id("fencepost.counter-keys", tenant, operation)


class KeyHistory:
    """The key versions that a tenant's operation has used, as statements for the caller's batches."""

    def __init__(self, keys: KeyRing, tenant: str, operation: str, ring: str = COUNTERS) -> None:
        self._scope = (tenant, operation)
        self._ring = ring
        self._digests = sorted(keys.macs("fencepost.counter-key", tenant, operation).items())

    def lock(self) -> list[Statement]:
        """Two statements. Give the second one's value to `fit`."""
        tenant, operation = self._scope
        name = key_history_lock(tenant, operation)
        newest = self._digests[-1][0]
        return [
            Statement(_LOCK_KEYS, {"tenant": tenant, "operation": operation, "newest": newest, "lock": name}),
            Statement(f"SELECT {_RECORDED}", self._scope),
        ]

    def recorded(self) -> Statement:
        """An SQL expression whose value to give to `fit`. It takes no lock."""
        return Statement(_RECORDED, self._scope)

    def fit(self, history: list[tuple[int, bytes | None]]) -> Fit | None:
        """None unless the recorded keys are exactly the ring's oldest ones, leaving out the retired."""
        retired = max((version for version, digest in history if digest is None), default=0)
        recorded = sorted(key for key in history if key[0] > retired)
        ours = [key for key in self._digests if key[0] > retired]
        return Fit(retired, recorded[-1][0] if recorded else 0) if recorded == ours[: len(recorded)] else None

    def record(self, fit: Fit) -> list[Statement]:
        """Write the ring's keys that are newer than the recorded ones."""
        keys = [
            (self._ring, *self._scope, version, digest)
            for version, digest in self._digests
            if version > fit.recorded
        ]
        return _insert(_RECORD_KEYS, keys)


class Meter:
    """The windows of some dimension values, as statements for the caller's batches.

    To change them: run `lock()`, read the clock, then give what `locked` found to `charge` or `save`.
    """

    def __init__(
        self,
        keys: KeyRing,
        tenant: str,
        operation: str,
        values: Iterable[tuple[str, str]],
        ring: str = COUNTERS,
    ) -> None:
        """`values` pairs each dimension with its value, in lock order."""
        self._scope = (tenant, operation)
        self.history = KeyHistory(keys, tenant, operation, ring)
        self._aliases = {
            dimension: sorted(keys.macs("fencepost.alias", tenant, operation, dimension, value).items())
            for dimension, value in values
        }

    def root(self, dimension: str) -> Statement:
        """An SQL expression for the root of a dimension's window.

        A new window's root is the newest key's alias. Racers agree on it: they share the key history's lock
        only if that key is recorded, and a ring fits only if it has every recorded key.
        """
        aliases = [alias for _, alias in self._aliases[dimension]]
        found = f"SELECT root FROM fencepost.counter_aliases WHERE alias IN {_row(aliases)} LIMIT 1"
        return Statement(f"coalesce(({found}), %s)", [*aliases, aliases[-1]])

    def lock(self) -> list[Statement]:
        """Lock the key history, then each window."""
        tenant, operation = self._scope
        rows, params = [], []
        for dimension in self._aliases:
            root = self.root(dimension)
            rows.append(f"({root.sql}, %s, %s, %s)")
            params += [*(root.params or ()), tenant, operation, dimension]
        return [*self.history.lock(), Statement(_LOCK_WINDOWS.format(", ".join(rows)), params)]

    def locked(self, results: Sequence[Result]) -> Found:
        """Read the results of `lock`."""
        _, recorded, windows = results
        return Found(_windows(windows), self.history.fit(recorded.value))

    def peek(self) -> Statement:
        """Read the key history and the windows at one instant, without a lock."""
        roots = [self.root(dimension) for dimension in self._aliases]
        params = [param for root in roots for param in root.params or ()]
        return Statement(_PEEK.format(", ".join(root.sql for root in roots)), [*self._scope, *params])

    def peeked(self, result: Result) -> Found:
        """Read the result of `peek`. A window that does not exist is left out."""
        return Found(_windows(result), self.history.fit(result.row[-1]) if result.row else None)

    def charge(
        self, found: Found, now: datetime, length: timedelta
    ) -> tuple[dict[str, Window], list[Statement]]:
        """Each window after one more attempt, and the writes that make it so."""
        windows = {dimension: window.charged(now, length) for dimension, window in found.windows.items()}
        return windows, self.save(found, windows)

    def save(self, found: Found, windows: Mapping[str, Window]) -> list[Statement]:
        """Write these locked windows, their missing aliases and the ring's new keys."""
        if found.fit is None:
            raise Unavailable("the counter keys omit, replace or predate a key that has been used")
        keys = self.history.record(found.fit)
        saved = [(w.root, *self._scope, name, w.count, w.start, w.end) for name, w in windows.items()]
        aliases = [
            (alias, version, window.root)
            for name, window in windows.items()
            for version, alias in self._aliases[name]
            if version > found.fit.retired
        ]
        return [*keys, *_insert(_SAVE_WINDOWS, saved), *_insert(_ADD_ALIASES, aliases)]


def _insert(sql: str, rows: Sequence[Sequence[object]]) -> list[Statement]:
    values = [value for row in rows for value in row]
    return [Statement(sql.format(", ".join(map(_row, rows))), values)] if rows else []


def _windows(result: Result) -> dict[str, Window]:
    return {name: Window(root, int(count), start, end) for name, root, count, start, end, *_ in result.rows}


def _row(values: Sequence[object]) -> str:
    return f"({', '.join(['%s'] * len(values))})"
