import signal

import pytest

from fencepost_conformance.servers.postgres import private_server, scratch_database
from fencepost_conformance.servers.valkey import private_valkey

# A shell's background job ignores SIGINT, and so would everything it starts. Some tests press Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--replays", type=int, default=10, help="of each planted bug's counterexample")


@pytest.fixture(scope="session")
def server():
    """The DSN of a private PostgreSQL server."""
    with private_server() as dsn:
        yield dsn


@pytest.fixture
def dsn(server):
    """The DSN of an empty database, on the real clock."""
    with scratch_database(server) as dsn:
        yield dsn


@pytest.fixture
def valkey():
    """A private, empty Valkey server on the real clock, with `url`, `client`, `snapshot` and `restart`."""
    with private_valkey() as server:
        yield server
