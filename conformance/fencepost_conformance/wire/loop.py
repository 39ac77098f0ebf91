"""One thread serves every socket and pipe, so nothing moves unless the scheduler polls."""

import os
import select
import time
from collections.abc import Callable
from selectors import EVENT_READ, EVENT_WRITE, DefaultSelector, SelectorKey
from typing import Protocol

_AWAKE = 0.0004  # seconds for which a wait stays awake
_CROWDED = 0.03  # seconds for which none does, once the core is wanted


class File(Protocol):
    def fileno(self) -> int: ...
    def close(self) -> None: ...


class Loop:
    def __init__(self) -> None:
        self._selector = DefaultSelector()
        self._crowded_until = 0.0

    def watch(self, file: File, events: int, ready: Callable[[int], None]) -> None:
        """From now on call `ready` with those of these events that are due."""
        self.forget(file)
        if events:
            self._selector.register(file, events, ready)

    def forget(self, file: File) -> None:
        if file in self._selector.get_map():
            self._selector.unregister(file)

    def poll(self, seconds: float) -> bool:
        """Handle whatever is ready within the time; say whether anything was."""
        due = self._wait(seconds)
        for key, events in due:
            key.data(events)
        return bool(due)

    def _wait(self, seconds: float) -> list[tuple[SelectorKey, int]]:
        now = time.monotonic()
        if seconds and now > self._crowded_until:
            # Waking an idle core takes longer than most replies do, so the wait starts awake.
            until = now + min(seconds, _AWAKE)
            while not (due := self._selector.select(0)) and now < until:
                os.sched_yield()
                before, now = now, time.monotonic()
                if now - before > _AWAKE:  # another process had a use for this core
                    self._crowded_until = now + _CROWDED
            if due or seconds <= _AWAKE:
                return due
        if 0 < seconds < 0.001:  # a selector counts in milliseconds
            select.select([self._selector], (), (), seconds)
            seconds = 0
        return self._selector.select(seconds)

    def close(self) -> None:
        self._selector.close()


class Stream:
    """A socket or pipe that never blocks. `received` gets what arrives, and b"" at the end."""

    def __init__(self, loop: Loop, file: File, received: Callable[[bytes], None] | None) -> None:
        self.open = True
        self._loop = loop
        self._file = file
        self._number = file.fileno()
        self._received = received
        self._unsent = bytearray()
        os.set_blocking(self._number, False)
        self._watch()

    def write(self, data: bytes | bytearray) -> None:
        if self._unsent:
            self._unsent += data
        elif self.open and (sent := self._send(data)) < len(data):
            self._unsent += data[sent:]
            self._watch()

    def close(self) -> None:
        if self.open:
            self.open = False
            self._loop.forget(self._file)
            self._file.close()

    def _watch(self) -> None:
        events = (EVENT_READ if self._received else 0) | (EVENT_WRITE if self._unsent else 0)
        self._loop.watch(self._file, events, self._ready)

    def _send(self, data: bytes | bytearray) -> int:
        try:
            return os.write(self._number, data)
        except BlockingIOError:
            return 0
        except OSError:  # the peer is gone, which the reading side reports
            return len(data)

    def _ready(self, events: int) -> None:
        if events & EVENT_WRITE and self.open:
            del self._unsent[: self._send(self._unsent)]
            self._watch()
        if not (events & EVENT_READ and self.open and self._received):
            return
        try:
            data = os.read(self._number, 65536)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self.close()
        self._received(data)
