"""A Valkey connection, one command at a time, on the virtual clock."""

import hashlib
import re
import socket
from collections import deque
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from fencepost_conformance.errors import SetupError
from fencepost_conformance.wire import resp
from fencepost_conformance.wire.channel import Channel, Proxy, Unit

NO_EXPIRY = "left a key with no expiry"  # ends a command's result

# On one line, so that errors keep the script's own line numbers.
_SHIM = b" ".join(re.sub(rb"--.*", b"", Path(__file__).with_name("valkey_clock.lua").read_bytes()).split())
_FORWARD = b"return redis.pcall(unpack(ARGV))"
_READS_CLOCK = b"TIME EXPIRE PEXPIRE SETEX PSETEX TTL PTTL SET GETEX".split()
_SESSION = b"HELLO AUTH SELECT".split()
_HOUSEKEEPING = _SESSION + b"CLIENT COMMAND PING QUIT SCRIPT MULTI DISCARD".split()
_UNSUPPORTED = b"FCALL FCALL_RO SUBSCRIBE PSUBSCRIBE SSUBSCRIBE MONITOR".split()

# Virtual time is years ahead, so the server itself never finds a key due.
_EXPIRE = b"""
local lasting = 0
for _, key in ipairs(redis.call('KEYS', '*')) do
  local at = redis.call('PEXPIRETIME', key)
  if at == -1 then lasting = lasting + 1 elseif at < tonumber(ARGV[1]) then redis.call('DEL', key) end
end
return lasting
"""


@dataclass
class Shared:
    """What all the channels to one server have in common."""

    now: int = 0
    scripts: dict[bytes, bytes] = field(default_factory=dict)  # as the clients wrote them, by their hash

    def expire(self) -> list[bytes]:
        """A command that deletes the keys that are due, and counts those that never will be."""
        return [b"EVAL", _EXPIRE, b"0", b"%d" % (self.now // 1000)]

    def learn(self, script: bytes) -> None:
        self.scripts[hashlib.sha1(script, usedforsecurity=False).hexdigest().encode()] = script


class ValkeyChannel(Channel):
    store = "valkey"

    def __init__(self, shared: Shared, proxy: Proxy, client: socket.socket, server: socket.socket) -> None:
        super().__init__(proxy, client, server)
        self._shared = shared
        self._requests, self._responses = resp.Framer(), resp.Framer()
        self._queue: deque[list[bytes]] = deque()
        self._command: list[bytes] = []
        self._reply = b""  # to the running step, while the expiry that follows it runs
        self._replies = bytearray()  # kept until the end of the client's pipeline
        self._session: list[bytes] = []
        self._unwanted = 0  # replies to the session's set-up, repeated after a restart
        self._queueing = False  # between MULTI and EXEC

    def reconnect(self, server: socket.socket) -> None:
        """Carry on with a restarted server. The client sees nothing, as behind a load balancer."""
        self.server.close()
        self.connect(server)
        self.server.write(b"".join(self._session))
        self._unwanted = len(self._session)

    def from_client(self, data: bytes) -> None:
        self._requests.feed(data)
        while taken := self._requests.take():
            whole, words = taken
            if not words or whole != resp.encode(words):
                raise SetupError("the driver sent Valkey a command that is not an array of strings")
            self._queue.append([words[0].upper(), *words[1:]])
        self._advance()

    def _advance(self) -> None:
        if self._queue and not (self.held or self.busy):
            self._command = self._queue.popleft()
            self.offer(self._describe())

    def _describe(self) -> Unit:
        name, *words = self._command
        if name in _UNSUPPORTED:
            raise SetupError(f"the driver used Valkey's {name.decode()}, which the proxy cannot schedule")
        self._note(name, words)
        if name.startswith(b"EVALSHA") and words and (script := self._shared.scripts.get(words[0].lower())):
            name, *words = self._command = [name.replace(b"SHA", b""), script, *words[1:]]
        # A hash that is still here is unknown to the server, and NOSCRIPT varies with the server's age.
        if name in _HOUSEKEEPING or name.startswith(b"EVALSHA") or self._queueing:
            return Unit(name.decode(), step=False)
        subject = _title(words[0]) if name.startswith(b"EVAL") and words else ""
        return Unit(f"{name.decode(errors='replace')} {subject}".strip(), commits=True)

    def _note(self, name: bytes, words: list[bytes]) -> None:
        action = words[0].upper() if name == b"SCRIPT" and words else b""
        if name in _SESSION:
            self._session.append(resp.encode(self._command))
        elif name in (b"MULTI", b"EXEC", b"DISCARD"):
            self._queueing = name == b"MULTI"
        elif name in (b"EVAL", b"EVAL_RO") and words:
            self._shared.learn(words[0])
        elif action == b"LOAD":
            self._shared.learn(words[-1])
        elif action == b"FLUSH":
            self._shared.scripts.clear()

    def send(self, cancelled: bool) -> None:
        assert self.running
        command = self._command
        if command[0] in _READS_CLOCK:
            command = [b"EVAL", _FORWARD, b"0", *command]
        if command[0] in (b"EVAL", b"EVAL_RO") and len(command) > 2:
            command = [command[0], _shimmed(command[1]), *command[2:], b"%d" % self._shared.now]
        expiry = resp.encode(self._shared.expire()) if self.running.step else b""
        self.server.write(resp.encode(command) + expiry)

    def from_server(self, data: bytes) -> None:
        self._responses.feed(data)
        while not self.closing and (taken := self._responses.take()):
            if self._unwanted:
                self._unwanted -= 1
            else:
                self._heard(taken[0])

    def _heard(self, whole: bytes) -> None:
        assert self.running
        step = self.running.step
        if step and not self._reply:
            self._reply = whole
            return
        reply, self._reply = self._reply or whole, b""
        result = f"error {reply[1:].split()[0].decode(errors='replace')}" if reply[:1] == b"-" else "OK"
        if step and whole != b":0\r\n":
            result += f", {NO_EXPIRY}"
        # Even a script that fails keeps what it wrote.
        self.finish(result, committed=step, ended=True)
        self._replies += reply
        if not self._queue:
            self.reply(self._replies)
            self._replies.clear()
        self._advance()


def _shimmed(script: bytes) -> bytes:
    flags = script[: script.find(b"\n") + 1] if script.startswith(b"#!") else b""
    return flags + _SHIM + b" " + script[len(flags) :]


@lru_cache(maxsize=256)
def _title(script: bytes) -> str:
    """A script's first line, for timelines."""
    lines = [line for line in script.decode(errors="replace").strip().splitlines() if line[:2] != "#!"]
    return " ".join("".join(lines[:1]).split())[:80]
