"""A private PostgreSQL server, and scratch databases on it or on the user's."""

import re
import secrets
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from fencepost_conformance.errors import SetupError
from fencepost_conformance.servers import process

VERSIONS = (15, 16, 17, 18)
_INSTALLED = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql@*/bin")


def programs(version: int | None = None) -> Path:
    """The directory of the machine's PostgreSQL, or of conda-forge's if the machine has none that fits."""
    on_path = [Path(found).resolve().parent] if (found := shutil.which("initdb")) else []
    elsewhere = [path for pattern in _INSTALLED for path in sorted(Path("/").glob(pattern), reverse=True)]
    for directory in on_path + elsewhere:
        if _major(directory) in ((version,) if version else VERSIONS):
            return directory
    return process.fetch("postgresql", str(version or VERSIONS[-1]))


def _major(directory: Path) -> int | None:
    try:
        said = subprocess.check_output(
            [directory / "postgres", "-V"], cwd=directory, text=True, **process.as_server_user()
        )
    except OSError, subprocess.CalledProcessError:  # client programs only, or closed to the server's user
        return None
    return int(re.findall(r"\d+", said)[0])


@contextmanager
def private_server(version: int | None = None, **settings: str) -> Iterator[str]:
    """Start a server on a private unix socket and yield a superuser's DSN."""
    directory = programs(version)
    with process.private_directory() as home:
        # The proxies listen on loopback, where any local user could reach a server that trusted them.
        password = secrets.token_hex(16)
        (home / "password").write_text(password)
        (home / "password").chmod(0o644)
        options = ["--username=fencepost", "--auth=md5", "--pwfile=password", "--encoding=UTF8", "--locale=C"]
        made = subprocess.run(
            [directory / "initdb", "--no-sync", *options, "data"],
            cwd=home,
            capture_output=True,
            text=True,
            **process.as_server_user(),
        )
        if made.returncode:
            raise SetupError(f"initdb failed: {made.stderr.strip()}")
        settings = {
            "listen_addresses": "",
            "port": "5432",
            "unix_socket_directories": str(home),
            "fsync": "off",
            "full_page_writes": "off",
            "jit": "off",
        } | settings
        dsn = make_conninfo(
            host=str(home), port=settings["port"], user="fencepost", password=password, dbname="postgres"
        )
        command = [str(directory / "postgres"), "-D", "data", *(f"--{k}={v}" for k, v in settings.items())]
        with process.running(command, home, "QUIT", lambda: pq.PGconn.ping(dsn.encode()) == pq.Ping.OK):
            yield dsn


def parse(dsn: str) -> dict[str, Any]:
    try:
        return conninfo_to_dict(dsn)
    except psycopg.Error:
        # libpq's own message quotes the text, password included.
        raise SetupError("--dsn is not a PostgreSQL URL such as postgresql://user@host:5432/db") from None


def connect(dsn: str) -> psycopg.Connection[tuple[Any, ...]]:
    try:
        return psycopg.connect(make_conninfo(**{"connect_timeout": "10", **parse(dsn)}), autocommit=True)
    except psycopg.Error as error:
        raise SetupError(f"cannot connect to PostgreSQL: {' '.join(str(error).split())}") from None


@contextmanager
def scratch_database(dsn: str) -> Iterator[str]:
    """Create a database, yield its DSN, and drop it."""
    name = f"fencepost_{secrets.token_hex(6)}"
    with connect(dsn) as admin:
        if admin.info.parameter_status("is_superuser") != "on":
            raise SetupError(f"the virtual clock needs a superuser, and role {admin.info.user} is not one")
        if admin.info.parameter_status("in_hot_standby") == "on":
            raise SetupError("the server is a read-only standby; give --dsn a primary")
        try:
            admin.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'")
            yield make_conninfo(dsn, dbname=name)
        finally:
            # A signal would make psycopg cancel the statement, and leave the database behind.
            held = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
            try:
                admin.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, held)
