"""Finds or fetches a server's programs, and runs one so that it cannot outlive us."""

import asyncio
import os
import pwd
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs
lazy import rattler  # slow to load, and needed once per machine

from fencepost_conformance.errors import SetupError

START_SECONDS = 120

# The shell reads a pipe from us. However we die, even by SIGKILL, the read returns and it stops the server.
_WATCHDOG = 'signal=$1; shift; exec 3<&0; "$@" & pid=$!; (read _ <&3; kill -s "$signal" $pid) & wait $pid'


def as_server_user() -> dict[str, Any]:
    """Arguments for subprocess. PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def fetch(package: str, version: str) -> Path:
    """The bin directory of conda-forge's build, downloaded into the cache on first use."""
    # Root's own cache is closed to the user that the server runs as.
    cache = platformdirs.site_cache_path if os.geteuid() == 0 else platformdirs.user_cache_path
    prefix = cache("fencepost") / f"{package}-{version}"
    try:
        prefix.mkdir(parents=True, exist_ok=True)
        with _only_process_in(prefix):
            if not (prefix / "complete").exists():
                asyncio.run(_install(f"{package} {version}.*", prefix))
                (prefix / "complete").touch()
    except Exception as error:  # rattler's errors share no base class
        raise SetupError(f"cannot fetch {package} {version} from conda-forge: {error}") from error
    return prefix / "bin"


@contextmanager
def _only_process_in(directory: Path) -> Iterator[None]:
    with (directory / "lock").open("w") as lock:
        os.lockf(lock.fileno(), os.F_LOCK, 0)
        yield


async def _install(spec: str, prefix: Path) -> None:
    downloads = prefix.parent / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)


@contextmanager
def private_directory() -> Iterator[Path]:
    """A directory that only the server's user can enter."""
    with tempfile.TemporaryDirectory(prefix="fencepost-") as name:
        if owner := as_server_user():
            shutil.chown(name, owner["user"], owner["group"])
        yield Path(name)


@contextmanager
def running(
    command: Sequence[str | Path], home: Path, stop: str, ready: Callable[[], bool]
) -> Iterator[None]:
    """Run a server in `home` until the block ends, then send it the signal named `stop`."""
    log = home / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            ["sh", "-c", _WATCHDOG, "sh", stop, *command],
            cwd=home,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
            **as_server_user(),
        )
    with server:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            if server.poll() is not None or time.monotonic() > deadline:
                said = log.read_text(errors="replace").strip()[-500:]
                raise SetupError(f"{Path(command[0]).name} did not start: {said}")
            time.sleep(0.002)
        yield
