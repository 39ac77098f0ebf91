"""Cuts PostgreSQL's byte stream into messages, and builds them."""

import struct

from fencepost_conformance.errors import SetupError

MAX_MESSAGE_BYTES = 64 * 1024 * 1024

_length = struct.Struct("!I").unpack_from


def message(kind: bytes, body: bytes = b"") -> bytes:
    """`kind` is one letter, or empty for the start-up messages."""
    return kind + (len(body) + 4).to_bytes(4) + body


class Framer:
    def __init__(self) -> None:
        self._buffer = bytearray()
        self._needed = 0  # by the message that the buffer starts, so that a long one is copied once

    def feed(self, data: bytes, typed: bool = True) -> list[bytes]:
        """The messages that are now whole. Start-up messages open with their length, and come singly."""
        if self._buffer:
            self._buffer += data
            if len(self._buffer) < self._needed:
                return []
            data = bytes(self._buffer)
            self._buffer.clear()
        found: list[bytes] = []
        start, size, self._needed, skip = 0, len(data), 0, int(typed)
        last = size - skip - 4  # where the last whole header can start
        while start <= last:
            (length,) = _length(data, start + skip)
            if not 4 <= length <= MAX_MESSAGE_BYTES:
                raise SetupError(
                    f"a PostgreSQL message claims {length} bytes; the proxy takes 4 to {MAX_MESSAGE_BYTES}"
                )
            if (end := start + skip + length) > size:
                self._needed = end - start
                break
            found.append(data[start:end])
            start = end
            if not typed:
                break
        if start < size:
            self._buffer += data[start:]
        return found


def strings(whole: bytes, count: int) -> list[bytes]:
    """The first `count` strings of a message's body, then the rest of it."""
    parts = whole[5:].split(b"\0", count)
    if len(parts) <= count:
        raise SetupError(f"the driver sent a malformed PostgreSQL message of type {whole[:1]!r}")
    return parts


def error_fields(whole: bytes) -> dict[bytes, str]:
    return {field[:1]: field[1:].decode(errors="replace") for field in whole[5:].split(b"\0") if field}
