"""A copy of a PostgreSQL server, as a standby or to be killed."""

import os
import signal
import subprocess
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from psycopg import pq
from psycopg.conninfo import make_conninfo

from fencepost_conformance.servers import process
from fencepost_conformance.servers.postgres import programs


class Copy:
    def __init__(self, home, dsn, settings):
        self.dsn = make_conninfo(dsn, host=str(home))
        self._home = home
        self._settings = {"listen_addresses": "", "unix_socket_directories": home, "jit": "off"} | settings
        self._running = ExitStack()

    def start(self):
        command = [programs() / "postgres", "-D", "data", *(f"--{k}={v}" for k, v in self._settings.items())]
        self._running.enter_context(process.running(command, self._home, "QUIT", self._ready))

    def kill(self):
        """SIGKILL the server and every process that it has started."""
        postmaster = int((self._home / "data/postmaster.pid").read_text().split()[0])
        os.kill(postmaster, signal.SIGSTOP)  # so that it neither starts a child nor frees a child's id
        try:
            _await_state(postmaster, "T")
            children = [int(pid) for pid in subprocess.check_output(["pgrep", "-P", str(postmaster)]).split()]
            for child in children:
                os.kill(child, signal.SIGKILL)
            for child in children:  # no server starts while one of them holds the shared memory
                _await_state(child, "Z")
        finally:
            os.kill(postmaster, signal.SIGKILL)
        self.close()

    def close(self):
        self._running.close()

    def _ready(self):
        return pq.PGconn.ping(self.dsn.encode()) == pq.Ping.OK


def _await_state(pid, state):
    while Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != state:
        os.sched_yield()


@contextmanager
def copy_of(dsn, standby=False, **settings):
    """It has PostgreSQL's own defaults, so fsync is on."""
    with process.private_directory() as home:
        backup = [programs() / "pg_basebackup", "-D", "data", "--checkpoint=fast", "--no-sync", "-d", dsn]
        subprocess.run(backup, cwd=home, check=True, **process.as_server_user())
        if standby:
            (home / "data/standby.signal").touch()
        with closing(Copy(home, dsn, settings)) as server:
            server.start()
            yield server
