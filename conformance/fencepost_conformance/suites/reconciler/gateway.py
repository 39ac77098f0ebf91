"""A real HTTPS gateway on loopback, one port per actor. Each request is put to the scheduler as an ask.

The reply says how to respond. Besides what `fencepost_model.reconciler.responses` reads, it may have:

- `gzip`: compress the body.
- `coding`: send it as gzip `"in two members"` or `"cut short"`, or as it is but `"mislabelled"`.
- `delayMs`: take this long, either in silence or, with `drip`, spreading the `"body"` or `"all"` over it.
- `endless`: send the body with no length, and then keep the connection open for `GRACE_MS`.
- `abandon`: the requirement that the client hang up before all that is over.
"""

import gzip
import select
import socket
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import trustme

from fencepost_conformance.api import Actor, History, Service, Violation
from fencepost_model.issuance.validation import Json
from fencepost_spec import protocol
from fencepost_spec.reconciler import CA_VARIABLE, PORT_VARIABLE

GRACE_MS = 3_000  # how late a client on a busy machine may be in hanging up
ODD_CODINGS: Mapping[str, Callable[[bytes], tuple[bytes, str]]] = {
    "in two members": lambda body: (gzip.compress(body[:9]) + gzip.compress(body[9:]), "gzip"),
    "cut short": lambda body: (gzip.compress(body)[:-1], "gzip"),
    "mislabelled": lambda body: (body, "br"),
}

_HOST = "127.0.0.1"
_TLS_HANDSHAKE = b"\x16"
_REPORTED_HEADERS = ("content-type", "cache-control", "authorization", "cookie")


class Gateway(Service):
    def __init__(self, stack: ExitStack) -> None:
        authority = trustme.CA()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(_HOST).configure_cert(self.tls)
        self.exchanges: list[_Exchange] = []
        self._authority_file = stack.enter_context(authority.cert_pem.tempfile())
        self._stack = stack

    def environment(self, actor: Actor) -> dict[str, str]:
        server = self._stack.enter_context(_Server(self, actor))
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        self._stack.callback(server.shutdown)
        return {PORT_VARIABLE: str(server.server_port), CA_VARIABLE: self._authority_file}

    def reset(self, now: int) -> None:
        for exchange in self.exchanges:
            exchange.hang_up()
        self.settle()

    def settle(self) -> list[_Exchange]:
        """Once no call is open: wait for every response to end, and turn away requests that came too late."""
        exchanges, self.exchanges = self.exchanges, []
        for exchange in exchanges:
            if exchange.reply is None:
                exchange.hang_up()
            while not exchange.over.wait(0.01):
                exchange.actor.drop_questions()
        return exchanges

    def check_abandoned(self, history: History[Any]) -> None:
        """Judge the responses that were to be abandoned."""
        slow = [(e.reply["abandon"], e) for e in self.settle() if e.reply and "abandon" in e.reply]
        for requirement, exchange in slow:
            history.exercised(requirement, "REC-20")
            if exchange.caller_waited and requirement == "REC-49":  # the only SHOULD among them
                history.broken.add(requirement)
            elif exchange.caller_waited:
                raise Violation(requirement, "the call waited for the whole response", ("hanging up on it",))
            elif exchange.client_stayed:
                raise Violation("REC-20", "the call answered and left its connection open", ("closing it",))


@contextmanager
def running() -> Iterator[Gateway]:
    with ExitStack() as stack:
        yield Gateway(stack)


class _Server(ThreadingHTTPServer):
    def __init__(self, gateway: Gateway, actor: Actor) -> None:
        self.gateway, self.actor = gateway, actor
        super().__init__((_HOST, 0), _Exchange)

    def server_bind(self) -> None:
        self.socket.bind(self.server_address)  # without HTTPServer's look-up of the host's name
        self.server_port = self.socket.getsockname()[1]


class _Exchange(BaseHTTPRequestHandler):
    """One connection, which carries one request."""

    def __init__(self, connection: socket.socket, address: Any, server: _Server) -> None:
        self.actor = server.actor
        self.reply: Json | None = None
        self.client_stayed = self.caller_waited = False
        self.over = threading.Event()
        self._plain = connection.dup()  # wrapping takes the original's descriptor away
        server.gateway.exchanges.append(self)
        try:
            with suppress(OSError, CancelledError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                # Plain HTTP is served too, so that a client that sends it is caught.
                if connection.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE:
                    connection = server.gateway.tls.wrap_socket(connection, server_side=True)
                with connection:
                    super().__init__(connection, address, server)
        finally:
            self._plain.close()
            self.over.set()

    def hang_up(self) -> None:
        with suppress(OSError):
            self._plain.shutdown(socket.SHUT_RDWR)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        call, request = self.actor.call, self._request()
        if self._hangs_up_within(0):  # its time ran out, perhaps in mid-request, and its call may be over
            return
        self.reply = reply = self.actor.ask("gateway", request)
        if "fail" not in reply:
            self.client_stayed = self._respond(reply)
            self.caller_waited = self.client_stayed and self.actor.call == call

    do_GET = do_POST  # a followed redirect may arrive as either

    def _request(self) -> Json:
        text = self.rfile.read(int(self.headers.get("content-length", 0))).decode(errors="replace")
        try:
            body = protocol.decode(text)
        except ValueError:
            body = text
        headers = {name: self.headers[name] for name in _REPORTED_HEADERS if name in self.headers}
        return {"method": self.command, "path": self.path, "headers": headers, "body": body}

    def _respond(self, reply: Json) -> bool:
        """Whether the client was still there for the last piece."""
        pieces, pause_ms = _pieces(reply)
        for index, piece in enumerate(pieces):
            if index and self._hangs_up_within(pause_ms):
                return False
            if index == len(pieces) - 1 and "abandon" in reply:
                break  # it has had its chance; the drop ends its wait
            self.connection.sendall(piece)
        return True

    def _hangs_up_within(self, ms: float) -> bool:
        """The client has sent its whole request, so anything more from it is the end."""
        poller = select.poll()
        poller.register(self._plain, select.POLLIN)
        return bool(poller.poll(ms))


def _pieces(reply: Json) -> tuple[list[bytes], float]:
    """The bytes of a response, and the pause between one piece and the next."""
    body = reply["body"].encode("utf-8", "surrogateescape") + b" " * reply.get("padding", 0)
    headers = {**reply["headers"], "connection": "close"}
    if reply.get("gzip"):
        body, headers["content-encoding"] = gzip.compress(body), "gzip"
    elif "coding" in reply:
        body, headers["content-encoding"] = ODD_CODINGS[reply["coding"]](body)
    if not reply.get("endless"):  # without a length, the body ends when the connection does
        headers["content-length"] = len(body)
    lines = [f"HTTP/1.1 {reply['status']} -", *(f"{name}: {value}" for name, value in headers.items())]
    head = "\r\n".join([*lines, "", ""]).encode()
    if reply.get("endless"):
        return [head + body, b""], GRACE_MS
    if "delayMs" not in reply:
        return [head + body], 0
    if "drip" not in reply:
        return [b"", head + body], reply["delayMs"]
    first, dripped = (head, body) if reply["drip"] == "body" else (b"", head + body)
    return [first, *(bytes([byte]) for byte in dripped)], reply["delayMs"] / len(dripped)
