"""A private Valkey for a suite's drivers, and the things that befall it.

| Happening                      | Effect                                                                 |
|--------------------------------|------------------------------------------------------------------------|
| `valkey_flush`                 | Every key is deleted                                                   |
| `valkey_evict`, `nth`          | The server evicts one key, counting from the one that expires first    |
| `valkey_restart`               | A new, empty server takes over the connections                         |
| `valkey_snapshot`              | The data is saved                                                      |
| `valkey_restart_from_snapshot` | A restart with the data that this history last saved, if it saved any  |
| `valkey_clock`, `ahead_us`     | From now on, Valkey's clock is this far ahead of the database's        |
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from fencepost_conformance.actor import Actor
from fencepost_conformance.errors import SetupError
from fencepost_conformance.servers.valkey import ValkeyServer, private_valkey
from fencepost_conformance.suite import Service
from fencepost_conformance.wire.channel import Proxy, dial
from fencepost_conformance.wire.valkey import Shared, ValkeyChannel

_NEVER_MS = 2**50


class ValkeyService(Service):
    def __init__(self, server: ValkeyServer) -> None:
        self._server = server
        self._admin: Any = server.client()
        self._shared = Shared()
        self._proxies: list[Proxy] = []
        self._database_now = self._ahead = 0
        self._saved = False

    def environment(self, actor: Actor) -> dict[str, str]:
        # Beside the server's own socket, where no other user can reach it.
        path = f"{self._server.socket_path}.{len(self._proxies)}"
        actor.proxy.listen_at(path, self._server.socket_path, partial(ValkeyChannel, self._shared))
        self._proxies.append(actor.proxy)
        return {"VALKEY_URL": f"unix://{path}"}

    def reset(self, now: int) -> None:
        self._admin.flushall()
        self._ahead, self._saved = 0, False
        self.move_clock(now)

    def move_clock(self, now: int) -> None:
        self._database_now = now
        self._shared.now = now + self._ahead
        self._expire()

    def happen(self, op: str, args: Mapping[str, Any]) -> None:
        match op:
            case "valkey_flush":
                self._admin.flushall()
            case "valkey_evict":
                self._evict(args["nth"])
            case "valkey_restart":
                self._restart(from_snapshot=False)
            case "valkey_snapshot":
                self._server.snapshot()
                self._saved = True
            case "valkey_restart_from_snapshot":
                self._restart(from_snapshot=self._saved)
            case "valkey_clock":
                self._ahead = args["ahead_us"]
                self.move_clock(self._database_now)
            case _:
                raise SetupError(f"nothing called {op!r} can happen to Valkey")

    def _expire(self) -> None:
        self._admin.execute_command(*self._shared.expire())

    def _evict(self, nth: int) -> None:
        """A real eviction, of a chosen key: for a moment it is the only one that the policy may take."""
        admin = self._admin
        others = sorted((admin.pexpiretime(key), key) for key in admin.keys())  # noqa: SIM118
        if not others:
            return
        admin.pexpireat(others.pop(nth % len(others))[1], _NEVER_MS)
        for _, key in others:
            admin.persist(key)
        admin.config_set("maxmemory-policy", "volatile-ttl", "maxmemory", 1)
        admin.config_set("maxmemory-policy", "noeviction", "maxmemory", 0)  # it evicts before any command
        for at, key in others:
            if at > 0:
                admin.pexpireat(key, at)

    def _restart(self, from_snapshot: bool) -> None:
        self._admin.connection_pool.disconnect()
        self._server.restart(from_snapshot=from_snapshot)
        self._shared.scripts.clear()
        self._expire()
        for proxy in self._proxies:
            for channel in proxy.channels:
                if isinstance(channel, ValkeyChannel) and channel.server.open:
                    channel.reconnect(dial(self._server.socket_path))


@contextmanager
def valkey_service() -> Iterator[ValkeyService]:
    with private_valkey() as server:
        yield ValkeyService(server)
