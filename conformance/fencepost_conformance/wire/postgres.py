"""A PostgreSQL connection, one statement at a time, in the simple and the extended protocol."""

import socket
from collections import deque
from dataclasses import dataclass

from fencepost_conformance.errors import SetupError
from fencepost_conformance.wire import sql
from fencepost_conformance.wire.channel import Channel, Proxy, Unit
from fencepost_conformance.wire.framing import Framer, error_fields, message, strings

_ENCRYPTION_REQUESTS = {message(b"", code.to_bytes(4)) for code in (80877103, 80877104)}
_FLUSH = message(b"H")
_RAISE = (
    b"DO $$BEGIN RAISE query_canceled USING MESSAGE = 'canceling statement due to statement timeout'; END$$"
)
_UNKNOWN = sql.read(b"(a statement that was never prepared)")

# Sets, because `in` with two bytes objects is many times slower.
_UNIT_ENDS = {b"E", b"Q", b"S", b"H", b"F"}  # Execute, Query, Sync, Flush, FunctionCall
_ANSWERED_BY_READY = {b"Q", b"S", b"F"}
# Each Parse, Bind, Close, Describe and Execute gets exactly one of these.
_FINAL_REPLIES = {b"1", b"2", b"3", b"T", b"n", b"C", b"I", b"s"}


@dataclass(slots=True)
class _Part:
    """The messages of one unit."""

    unsent: bytes
    end: bytes  # the type of the last
    replies: int
    sql: sql.Sql

    def take(self) -> bytes:
        data, self.unsent = self.unsent, b""
        return data


def _extended(text: bytes) -> _Part:
    """A statement of our own, under a name that spares the client's unnamed one."""
    name = b"fencepost\0"
    messages = [
        message(b"C", b"S" + name),
        message(b"P", name + text + bytes(3)),
        message(b"B", b"\0" + name + bytes(6)),
        message(b"E", bytes(5)),
    ]
    return _Part(b"".join(messages), b"E", len(messages), sql.read(text))


class PostgresChannel(Channel):
    store = "postgres"

    def __init__(self, proxy: Proxy, client: socket.socket, server: socket.socket) -> None:
        super().__init__(proxy, client, server)
        self._requests, self._responses = Framer(), Framer()
        self._greeted = self._authenticated = False
        self._gathered: list[bytes] = []  # messages that do not yet make a part
        self._queue: deque[_Part] = deque()
        self._part = _Part(b"", b"", 0, _UNKNOWN)  # the one that is held or running
        self._replies = bytearray()  # kept, as the server keeps them, until the client's Sync or Flush
        self._statements: dict[bytes, sql.Sql] = {}
        self._portals: dict[bytes, sql.Sql] = {}
        self._explicit = False  # between BEGIN and its end
        self._uninvited = 0  # statements of a mutation still to run, whose replies the client must not see
        self._result = ""
        self._cancelled = self._committed = self._skipping = False

    def from_client(self, data: bytes) -> None:
        while not self._greeted:
            if not (first := self._requests.feed(data, typed=False)):
                return
            data, self._greeted = b"", first[0] not in _ENCRYPTION_REQUESTS
            if self._greeted:
                self.server.write(message(b"", first[0][4:8] + sql.without_timeouts(first[0][8:])))
            else:
                self.client.write(b"N")
        for whole in self._requests.feed(data):
            self._gather(whole)
        self._advance()

    def _gather(self, whole: bytes) -> None:
        """Track which SQL each statement and portal stands for, and rewrite it.

        A pipeline is split at each Execute, so batching hides no interleaving.
        """
        kind, read = whole[:1], _UNKNOWN
        if kind == b"B":
            portal, name, _ = strings(whole, 2)
            self._portals[portal] = self._statements.get(name, _UNKNOWN)
        elif kind == b"E":
            read = self._portals.get(strings(whole, 1)[0], _UNKNOWN)
        elif kind == b"P":
            name, text, rest = strings(whole, 2)
            self._statements[name] = read = self._read(text)
            whole = message(b"P", b"\0".join((name, read.rewritten, rest)))
        elif kind == b"Q":
            read = self._read(strings(whole, 1)[0])
            whole = message(b"Q", read.rewritten + b"\0")
        elif kind == b"C":
            (self._statements if whole[5:6] == b"S" else self._portals).pop(whole[6:-1], None)
        elif kind == b"p":  # a password
            self.server.write(whole)
            return
        elif kind == b"X":
            return
        self._gathered.append(whole)
        if kind in _UNIT_ENDS:
            replies = len(self._gathered) - (kind != b"E")
            self._queue.append(_Part(b"".join(self._gathered), kind, replies, read))
            self._gathered.clear()

    def _advance(self) -> None:
        while self._skipping and self._queue:
            # After an error the server ignores everything up to Sync.
            skipped = self._queue.popleft()
            self._skipping = skipped.end != b"S"
            self.server.write(skipped.take())
        while self._queue and self._authenticated and not (self.held or self.running or self.closing):
            self._part = self._queue.popleft()
            self.offer(self._describe(), gone=not self._part.unsent)

    def _read(self, text: bytes) -> sql.Sql:
        read = sql.read(text)
        mutant = self.proxy.mutation.replace.get(read.text) if self.proxy.call else None
        return read if mutant is None else sql.read(mutant.encode())

    def _describe(self) -> Unit:
        end, this = self._part.end, self._part.sql
        if end == b"S" and self.in_transaction and not self._explicit:
            return Unit(sql.IMPLICIT_COMMIT, commits=True)
        if end not in {b"E", b"Q"}:
            return Unit(sql.PREPARE, step=False)
        if this.inert or (this.housekeeping and not self.in_transaction):
            return Unit(this.text, step=False)
        control = this.begins or this.commits or this.rolls_back
        implicit = end == b"Q" and not self._explicit and not control
        return Unit(this.text, True, this.commits or implicit, not control, this.rolls_back)

    def send(self, cancelled: bool) -> None:
        part, queue = self._part, self._queue
        self._cancelled, self._committed, self._result = cancelled, False, ""
        data, flush = part.take(), part.end == b"E"
        if cancelled:
            data = message(b"Q", _RAISE + b"\0") if part.end == b"Q" else _extended(_RAISE).unsent
        elif flush and queue and not self.proxy.mutation.commit_after:
            if data and self.proxy.alone and queue[-1].end == b"S":
                # No other call can come between these statements, so they need no trip each.
                data, flush = data + b"".join([later.take() for later in queue]), False
            if queue[0].end == b"S" and (self._explicit or part.sql.begins):
                # This Sync will commit nothing, so it is no step.
                data, part.end, flush = data + queue.popleft().take(), b"S", False
        if data:
            self.server.write(data + _FLUSH if flush else data)
        if part.end == b"H" and not part.replies:
            self._done()

    def from_server(self, data: bytes) -> None:
        for whole in self._responses.feed(data):
            if self.closing:
                return
            kind = whole[:1]
            if kind == b"E":
                self._failed(error_fields(whole))
            if self.running:
                self._heard(kind, whole)
            else:
                if kind == b"K":
                    self.pid = int.from_bytes(whole[5:9])
                self._authenticated |= kind == b"Z"
                self.client.write(whole)
            if self._queue and (self._skipping or not self.running):
                self._advance()

    def _failed(self, fields: dict[bytes, str]) -> None:
        code = fields.get(b"C", "")
        self._result = f"error {code}"
        timer = code in ("57014", "55P03", "25P03", "25P04", "57P05") and "timeout" in fields.get(b"M", "")
        self.proxy.timed_out |= timer and not self._cancelled

    def _heard(self, kind: bytes, whole: bytes) -> None:
        assert self.running
        part = self._part
        if self._cancelled and kind in {b"1", b"2", b"3"}:  # to the substitute, which the client never sent
            return
        if not self._uninvited:
            self._replies += whole
        if kind in _FINAL_REPLIES:
            if kind == b"C":
                self._completed(whole[5:-1].decode())
            part.replies -= 1
            if not part.replies and part.end not in _ANSWERED_BY_READY:
                self.in_transaction |= self.running.step and not (part.sql.commits or part.sql.rolls_back)
                self._done()
        elif kind == b"Z":
            self._committed |= self.running.commits and not self._result.startswith(("error", "ROLLBACK"))
            self.in_transaction = self._explicit = whole[5:6] != b"I"
            self._done()
        elif kind in {b"G", b"W"}:
            raise SetupError("the driver used COPY FROM STDIN, which the proxy cannot schedule")
        elif kind == b"E" and part.end not in _ANSWERED_BY_READY:
            # The server reports an error before it releases its locks, so the unit runs on until Sync.
            part.end, self._skipping = b"S", True
            if not any(queued.end == b"S" for queued in self._queue):
                self.client.write(self._replies)
                self._replies.clear()

    def _completed(self, tag: str) -> None:
        self._result = tag
        self._committed |= tag == "COMMIT"
        if tag in ("BEGIN", "START TRANSACTION"):
            self.in_transaction = self._explicit = True
        elif tag in ("COMMIT", "ROLLBACK") and (self._part.sql.commits or self._part.sql.rolls_back):
            self.in_transaction = self._explicit = False

    def _done(self) -> None:
        assert self.running
        if self._uninvited:
            self._uninvited -= 1
        elif (
            self._explicit
            and self.running.text in self.proxy.mutation.commit_after
            and "error" not in self._result
        ):
            self._uninvited = 2
            self._queue.extendleft((_extended(b"BEGIN ISOLATION LEVEL READ COMMITTED"), _extended(b"COMMIT")))
        self.finish(self._result, self._committed, ended=self._committed or not self.in_transaction)
        if self._part.end != b"E":
            self.reply(self._replies)
            self._replies.clear()
