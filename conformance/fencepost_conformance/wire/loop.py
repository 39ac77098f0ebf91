"""One thread serves every socket and pipe, so nothing moves unless the scheduler polls."""

import os
import select
from collections.abc import Callable
from functools import partial
from typing import Protocol


class File(Protocol):
    def fileno(self) -> int: ...
    def close(self) -> None: ...


class Loop:
    def __init__(self) -> None:
        self._readers: dict[int, Callable[[], None]] = {}
        self._writers: dict[int, Callable[[], None]] = {}

    def on_readable(self, file: File, ready: Callable[[], None]) -> None:
        self._readers[file.fileno()] = ready

    def once_writable(self, file: File, ready: Callable[[], None]) -> None:
        self._writers[file.fileno()] = ready

    def forget(self, file: File) -> None:
        self._readers.pop(file.fileno(), None)
        self._writers.pop(file.fileno(), None)

    def poll(self, seconds: float) -> bool:
        """Handle whatever is ready within the time; say whether anything was."""
        # Of the ways to wait, only select counts in microseconds, and there are few files.
        readable, writable, _ = select.select(self._readers, self._writers, (), seconds)
        handlers = [*map(self._readers.__getitem__, readable), *map(self._writers.pop, writable)]
        for ready in handlers:
            ready()
        return bool(handlers)


class Stream:
    """A socket or pipe that never blocks. `received` gets what arrives, and b"" at the end."""

    def __init__(self, loop: Loop, file: File, received: Callable[[bytes], None] | None) -> None:
        self.open = True
        self._loop = loop
        self._file = file
        self._number = file.fileno()
        self._unsent = bytearray()
        os.set_blocking(self._number, False)
        if received:
            loop.on_readable(file, partial(self._read, received))

    def write(self, data: bytes | bytearray) -> None:
        self._unsent += data
        self._flush()

    def close(self) -> None:
        if self.open:
            self.open = False
            self._loop.forget(self._file)
            self._file.close()

    def _flush(self) -> None:
        if not self.open:
            return
        try:
            del self._unsent[: os.write(self._number, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:  # the peer is gone, which the reading side reports
            self._unsent.clear()
        if self._unsent:
            self._loop.once_writable(self._file, self._flush)

    def _read(self, received: Callable[[bytes], None]) -> None:
        if not self.open:
            return
        try:
            data = os.read(self._number, 65536)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self.close()
        received(data)
