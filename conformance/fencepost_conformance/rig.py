"""Everything one suite runs on: a scratch database, its clock, the suite's service and the actors."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import psycopg
from psycopg.conninfo import make_conninfo

from fencepost_conformance.actor import Actor
from fencepost_conformance.clock import Clock
from fencepost_conformance.driver import Driver, DriverCommand
from fencepost_conformance.errors import SetupError
from fencepost_conformance.scheduler import Scheduler
from fencepost_conformance.servers import postgres
from fencepost_conformance.suite import ACTORS, Service, Suite
from fencepost_conformance.wire.channel import Address, Proxy
from fencepost_conformance.wire.loop import Loop
from fencepost_conformance.wire.postgres import PostgresChannel
from fencepost_spec.protocol import Greeting

_MAX_SOCKET_PATH = 103  # bytes, on macOS
_SESSION = {
    "timezone": "Asia/Kathmandu",  # code that assumes UTC, or whole hours, goes wrong
    "deadlock_timeout": "1ms",  # the server judges cycles, and there is no reason to wait for it
    "statement_timeout": "0",
    "lock_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "idle_session_timeout": "0",
    "synchronous_commit": "off",
    "plan_cache_mode": "force_generic_plan",  # on a few rows, planning takes longer than running
    # An index would hand rows over in key order, and hide a missing ORDER BY. Bitmap scans remain.
    "enable_indexscan": "off",
    "enable_indexonlyscan": "off",
}


@contextmanager
def rig(suite: Suite[Any], dsn: str, command: DriverCommand) -> Iterator[Scheduler]:
    with _launched(suite.name, suite.service(), dsn, command) as scheduler:
        if suite.name not in scheduler.greet().suites:
            hint = "; it is Fencepost's own, so give yours with --driver" * (
                command.text == DriverCommand().text
            )
            raise SetupError(f"the driver does not offer the {suite.name} suite{hint}")
        scheduler.direct(scheduler.actors[:1], "setup", {})
        scheduler.clock.check_nothing_escapes()
        yield scheduler


def greeting(dsn: str, command: DriverCommand) -> Greeting:
    with _launched("", nullcontext(Service()), dsn, command) as scheduler:
        return scheduler.greet()


@contextmanager
def _launched(
    suite: str, starting: AbstractContextManager[Service], dsn: str, command: DriverCommand
) -> Iterator[Scheduler]:
    with ExitStack() as stack:
        scratch = stack.enter_context(postgres.scratch_database(_without_tls(dsn)))
        admin = stack.enter_context(postgres.connect(scratch))
        for name, value in _SESSION.items():
            admin.execute(
                f"ALTER DATABASE {admin.info.dbname} SET {name} = '{value}'; SET {name} = '{value}'"
            )
        clock = Clock(admin)
        sockets = stack.enter_context(TemporaryDirectory(prefix="fencepost-"))
        loop = stack.enter_context(closing(Loop()))
        service = stack.enter_context(starting)
        actors = [stack.enter_context(closing(Actor(index, loop))) for index in range(ACTORS)]
        for actor in actors:
            environment = _listen(actor.proxy, admin.info, sockets) | service.environment(actor)
            actor.launch = partial(Driver, loop, command, environment)
        yield Scheduler(suite, actors, admin, clock, service, command.timeout)


def _without_tls(dsn: str) -> str:
    given = postgres.parse(dsn)
    if given.get("sslmode", os.environ.get("PGSSLMODE")) in ("require", "verify-ca", "verify-full"):
        raise SetupError("the proxy cannot speak TLS, which --dsn requires; use a local server or a tunnel")
    return make_conninfo(dsn, sslmode="disable", gssencmode="disable")


def _address(server: psycopg.ConnectionInfo) -> Address:
    if server.host.startswith("/"):
        return f"{server.host}/.s.PGSQL.{server.port}"
    return (server.hostaddr, server.port)


def _listen(proxy: Proxy, server: psycopg.ConnectionInfo, sockets: str) -> dict[str, str]:
    """Open the ways to the server, and return the variables that tell a driver of them."""
    port = proxy.listen(_address(server), PostgresChannel)
    path = f"{sockets}/.s.PGSQL.{port}"
    if fits := len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
        proxy.listen_at(path, _address(server), PostgresChannel)
    login = f"{quote(server.user, safe='')}:{quote(server.password, safe='')}"
    return {
        "PGHOST": "127.0.0.1",
        "FENCEPOST_SOCKET_HOST": sockets if fits else "127.0.0.1",
        "PGPORT": str(port),
        "PGDATABASE": server.dbname,
        "PGUSER": server.user,
        "PGPASSWORD": server.password,
        "PGSSLMODE": "disable",
        "PGGSSENCMODE": "disable",
        "DATABASE_URL": f"postgresql://{login}@127.0.0.1:{port}/{server.dbname}",
    }
