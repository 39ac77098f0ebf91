"""Keeps the harness, the drivers and their backends on one core during a history, on Linux.

They take turns, so a second core has little to do, and waking it costs as much as a short statement.
"""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

_STAY = 0.25  # seconds; then the kernel chooses again, in case other work has come to this core


class Core:
    def __init__(
        self, database: str, children: Callable[[], Iterable[int]], backends: Callable[[], Iterable[int]]
    ) -> None:
        self._database = database.encode()
        self._children = children
        self._backends = backends
        self._allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
        self._chosen = self._allowed
        self._until = 0.0
        self._placed: set[int] = set()
        self._wanted = len(self._allowed) > 1
        self._entered = False

    def enter(self) -> None:
        """Take this thread to the core, unless it is time to see where the kernel would have it."""
        self._entered = self._wanted
        if self._entered and time.monotonic() < self._until:
            _place(0, self._chosen)

    def gather(self) -> None:
        """Bring the others. Call it once this thread has entered, and then waited for something."""
        if not self._entered:
            return
        if time.monotonic() >= self._until:
            self._chosen, self._until, self._placed = {_current()}, time.monotonic() + _STAY, set()
            _place(0, self._chosen)
        self._bring()

    def leave(self) -> None:
        """Free this thread. Otherwise whatever it starts would be tied to the core too."""
        if self._entered:
            self._entered = False
            _place(0, self._allowed)

    def scatter(self) -> None:
        """Give every process all its cores back, for good."""
        self.leave()
        if self._wanted:
            self._chosen, self._wanted, self._placed = self._allowed, False, set()
            self._bring()

    def _bring(self) -> None:
        children, backends = {*self._children()} - self._placed, {*self._backends()} - self._placed
        for pid in (*children, *filter(self._is_backend, backends)):
            _place(pid, self._chosen)
        self._placed |= children | backends

    def _is_backend(self, pid: int) -> bool:
        """The server may be on another machine, and the number somebody else's on this one."""
        try:
            return self._database in Path(f"/proc/{pid}/cmdline").read_bytes()
        except OSError:
            return False


def _place(pid: int, cores: set[int]) -> None:
    with suppress(OSError):  # it is another user's, or has gone
        os.sched_setaffinity(pid, cores)


def _current() -> int:
    return int(Path("/proc/thread-self/stat").read_bytes().rpartition(b")")[2].split()[36])
