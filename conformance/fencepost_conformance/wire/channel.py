"""A proxied connection, whatever its protocol: holding, releasing and losing statements."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from selectors import EVENT_READ
from typing import ClassVar, Literal

from fencepost_conformance.errors import SetupError
from fencepost_conformance.events import Statement
from fencepost_conformance.wire.loop import Loop, Stream

Address = str | tuple[str, int]  # a unix socket's path, or a host and port
Kind = Callable[["Proxy", socket.socket, socket.socket], "Channel"]


@dataclass(slots=True)
class Unit:
    """Messages that go to the server together."""

    text: str
    step: bool = True  # false for set-up and housekeeping, which is neither held nor faulted
    commits: bool = False
    cancellable: bool = False
    rolls_back: bool = False

    @property
    def ends(self) -> bool:
        return self.commits or self.rolls_back

    def is_stop(self, until: str) -> bool:
        return (until == "commit" and self.commits) or (until == "cancellable" and self.cancellable)


@dataclass(frozen=True)
class Mutation:
    """How `fencepost mutants` has the proxy tamper with statements, by their text."""

    replace: Mapping[str, str] = field(default_factory=dict)
    commit_after: frozenset[str] = frozenset()


class Proxy:
    """One actor's connections to every store."""

    def __init__(self, loop: Loop, actor: int) -> None:
        self.loop = loop
        self.actor = actor
        self.call = 0
        self.gate: Literal["open", "hold", "dead"] = "open"
        # A held gate lets this many steps through by itself, short of one that is a stop for `until`.
        self.credit = 0
        self.until = "answer"
        self.alone = False  # nothing can block this actor, and nothing will stop it
        self.channels: list[Channel] = []
        self.finished: list[Statement] = []
        self.trips: list[str] = []
        self.sent = bytearray()
        self.mutation = Mutation()
        self.timed_out = False  # a real server timeout fired
        self.refused = 0  # statements cut off at a dead gate
        self._listeners: list[socket.socket] = []

    def listen(self, server: Address, kind: Kind) -> int:
        """Open a loopback port that leads to `server` through channels of this kind."""
        listener = socket.create_server(("127.0.0.1", 0))
        self._serve(listener, server, kind)
        return int(listener.getsockname()[1])

    def listen_at(self, path: str, server: Address, kind: Kind) -> None:
        """The same on a unix socket, which a private directory can keep from other users."""
        self._serve(socket.create_server(path, family=socket.AF_UNIX), server, kind)

    def _serve(self, listener: socket.socket, server: Address, kind: Kind) -> None:
        self._listeners.append(listener)

        def accept(_: int) -> None:
            client = listener.accept()[0]
            if client.family != socket.AF_UNIX:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.channels.append(kind(self, client, dial(server)))

        self.loop.watch(listener, EVENT_READ, accept)

    def in_transaction(self, besides: Channel | None = None) -> bool:
        for channel in self.channels:
            if channel.in_transaction and channel is not besides and channel.client.open:
                return True
        return False

    def admits(self, channel: Channel, unit: Unit) -> bool:
        """Whether the unit can go on credit. An actor's own connections still take turns."""
        if not self.credit or unit.is_stop(self.until):
            return False
        for other in self.channels:
            if other is not channel and (other.busy or (other.held and not other.late)):
                return False
        self.credit -= 1
        return True

    def close(self) -> None:
        for listener in self._listeners:
            self.loop.forget(listener)
            listener.close()
        for channel in self.channels:
            channel.client.close()
            channel.server.close()


def dial(address: Address) -> socket.socket:
    try:
        if isinstance(address, str):
            server = socket.socket(socket.AF_UNIX)
            server.connect(address)
        else:
            server = socket.create_connection(address, timeout=10)
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except OSError as error:
        raise SetupError(f"the server at {address} has gone away: {error}") from error
    return server


class Channel(ABC):
    """A subclass cuts the client's bytes into units, calls `offer` with one, and `finish` at its reply."""

    store: ClassVar[str]

    def __init__(self, proxy: Proxy, client: socket.socket, server: socket.socket) -> None:
        self.proxy = proxy
        self.client = Stream(proxy.loop, client, self._client_sent)
        self.connect(server)
        self.pid = 0  # the backend's, where the store has locks to wait for
        self.in_transaction = False
        self.call = 0
        self.held: Unit | None = None
        self.running: Unit | None = None
        self.latest = ""  # the text of the last unit to finish
        self.blocked_by: tuple[Channel, ...] = ()
        self.late = False  # its client is gone, and its commit is still on the way
        self.closing = False
        self._lose_reply = False

    def connect(self, server: socket.socket) -> None:
        self.server = Stream(self.proxy.loop, server, self._server_sent)
        self._socket = server

    @abstractmethod
    def from_client(self, data: bytes) -> None: ...

    @abstractmethod
    def from_server(self, data: bytes) -> None: ...

    @abstractmethod
    def send(self, cancelled: bool) -> None:
        """Send the offered unit to the server or, if cancelled, something that fails as a timeout would."""

    @property
    def busy(self) -> bool:
        # Locks outlive a closed socket, so a closing channel is busy until the server's side has gone.
        return self.closing or self.running is not None

    def offer(self, unit: Unit, gone: bool = False) -> None:
        """`gone` says that it went ahead with an earlier unit, and cannot be held."""
        proxy = self.proxy
        self.held, self.call = unit, proxy.call
        if not unit.step or proxy.gate == "open" or proxy.admits(self, unit) or gone:
            self.release()
        elif proxy.gate == "dead":
            proxy.refused += 1
            self.close()

    def release(self, cancelled: bool = False, lose_reply: bool = False) -> None:
        self.running, self.held = self.held, None
        self._lose_reply = lose_reply or self.late
        self.send(cancelled)

    def delay(self) -> None:
        self.late = True
        self.client.close()

    def finish(self, result: str, committed: bool, ended: bool) -> None:
        """Call this before passing the reply on: it closes the client's side if the reply is to be lost."""
        assert self.running
        if self.call and (self.running.step or self.blocked_by):
            outcome = self.statement(result)
            outcome.committed, outcome.ended, outcome.waited = committed, ended, bool(self.blocked_by)
            self.proxy.finished.append(outcome)
        self.latest, self.running = self.running.text, None
        self.blocked_by = ()
        if self._lose_reply:
            self.close()

    def statement(self, result: str = "") -> Statement:
        assert self.running
        made = Statement(self.proxy.actor, self.call, self.running.text, result, self.store)
        made.late, made.nested = self.late, not self.late and self.proxy.in_transaction(self)
        return made

    def reply(self, data: bytes | bytearray) -> None:
        """Pass on the replies that the client is waiting for, which ends a round trip."""
        if not self.late:  # by now its actor may be making another call
            self.proxy.trips.append(self.store)
        self.client.write(data)

    def close(self) -> None:
        self.client.close()
        self.held = None
        if self.server.open and not self.closing:
            self.closing = True
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_WR)

    def _client_sent(self, data: bytes) -> None:
        if data:
            self.proxy.sent += data
            self.from_client(data)
        else:
            self.close()

    def _server_sent(self, data: bytes) -> None:
        if not data:
            self.client.close()
            self.proxy.channels.remove(self)
        elif not self.closing:
            self.from_server(data)
