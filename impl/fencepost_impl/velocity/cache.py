"""One scope's marker and counters in Valkey. Each method is one script, sent once."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any, Literal, NamedTuple

from valkey import ConnectionPool, ValkeyError

from fencepost_impl.errors import OutcomeUnknown, Refused, Unavailable
from fencepost_impl.velocity.rows import Counter, Window, read_windows
from fencepost_spec.velocity import Code

Stage = Literal["replaying", "published", "confirmed"]


def _script(*parts: str) -> bytes:
    """These files as one script, under a first line that names it in Valkey's logs."""
    texts = [(files(__package__) / "lua" / f"{part}.lua").read_bytes() for part in parts]
    lines = (line.strip() for text in texts for line in text.splitlines())
    # Valkey hashes the whole text at every call, so comments and indentation stay behind.
    code = (line for line in lines if line and not line.startswith(b"--"))
    return b"\n".join([f"-- {parts[-1]}".encode(), *code])


_DEBIT = _script("common", "debit")
_FENCE = _script("common", "supervisor", "fence")
_RESTORE = _script("common", "supervisor", "restore")
_READ = _script("common", "supervisor", "read")
_ADVANCE = _script("common", "supervisor", "advance")


class MarkerLost(Exception):
    """Valkey no longer holds this epoch's live marker, so its counters prove nothing."""


class Term(NamedTuple):
    """The span of Valkey's time in which a supervisor's script may act."""

    earliest: int
    until: int


class Cache:
    """Raises `Unavailable` if a script was never sent, and `OutcomeUnknown` if it may have run."""

    def __init__(self, pool: ConnectionPool, namespace: str, tenant: str) -> None:
        self._pool = pool
        self._prefix = f"fencepost:velocity:{namespace}/{tenant}"  # no name holds a slash

    def debit(
        self, epoch: str, deadline: int, window_us: int, counters: Sequence[Counter]
    ) -> list[Window] | None:
        """Add 1 in every dimension. Gives their windows, or None if Valkey refused and counted nothing."""
        keys = self._keys(epoch, (alias for counter in counters for alias in counter.aliases))
        reply = self._send(_DEBIT, keys, [epoch, deadline, window_us, len(counters[0].aliases)])
        return None if reply == b"refused" else read_windows(reply)

    def fence(self, term: Term, generation: int) -> tuple[str, bool]:
        """Gives this generation's epoch, and whether Valkey had no marker before it."""
        epoch, first = self._supervise(_FENCE, term, secrets.token_hex(16), [], [generation])
        return epoch.decode(), bool(first)

    def restore(self, term: Term, epoch: str, windows: Mapping[str, Window]) -> None:
        """Merge a window into the counter of each alias."""
        numbers = [number for window in windows.values() for number in window]
        self._supervise(_RESTORE, term, epoch, windows, numbers)

    def read(self, term: Term, epoch: str, aliases: Sequence[str]) -> tuple[int, dict[str, Window]]:
        """Gives Valkey's time, and the open window of each alias or `NO_WINDOW`."""
        now, windows = self._supervise(_READ, term, epoch, aliases, [])
        return now, {alias: Window(*window) for alias, window in zip(aliases, windows, strict=True)}

    def advance(self, term: Term, epoch: str, stage: Stage) -> None:
        self._supervise(_ADVANCE, term, epoch, [], [stage])

    def _supervise(
        self, script: bytes, term: Term, epoch: str, aliases: Iterable[str], arguments: Sequence[str | int]
    ) -> list[Any]:
        reply: list[Any] = self._send(script, self._keys(epoch, aliases), [*term, epoch, *arguments])
        match reply[0]:
            case b"clock_skew":
                raise Refused(Code.CLOCK_SKEW, "Valkey's clock is more than `skew` behind PostgreSQL's")
            case b"stale":
                raise Refused(Code.STALE, "by Valkey's clock, the lease ended before the script arrived")
            case b"lost":
                raise MarkerLost
        return reply[1:]

    def _keys(self, epoch: str, aliases: Iterable[str]) -> list[str]:
        return [f"{self._prefix}/marker", *(f"{self._prefix}/{epoch}/{alias}" for alias in aliases)]

    def _send(self, script: bytes, keys: Sequence[str], arguments: Sequence[str | int]) -> Any:
        # A bare connection, because the client's own commands resend if the application has turned retries
        # on. The script goes whole, because a hash costs a second trip after each restart.
        connection: Any
        try:
            connection = self._pool.get_connection("EVAL")
        except ValkeyError as error:
            raise Unavailable(f"no connection to Valkey: {error}") from None
        try:
            connection.send_command("EVAL", script, len(keys), *keys, *arguments, check_health=False)
            reply = connection.read_response(disable_decoding=True)
        except BaseException as error:
            connection.disconnect()  # or its next borrower could read this script's reply
            if isinstance(error, ValkeyError):
                raise OutcomeUnknown(f"no usable reply from Valkey: {error}") from None
            raise
        finally:
            self._pool.release(connection)
        return reply
