"""What checking costs: calls per second with and without the harness, and the gain from a second process."""

import statistics
import subprocess
import sys
import time
from functools import partial

from fencepost_conformance import suites
from fencepost_conformance.rig import rig
from fencepost_conformance.search import work
from fencepost_conformance.search.runner import Runner
from fencepost_conformance.servers.postgres import private_server
from fencepost_conformance.settings import Settings
from tests.benchmarks.report import Row
from tests.benchmarks.unharnessed import unharnessed

SUITES = (
    *("issuance", "reconciler", "commands", "counters", "lockouts"),
    *("evidence", "captcha", "velocity", "migrations"),
)
PAIR = ("lockouts", "captcha")


def rows(effort):
    with private_server() as server:
        for name in SUITES:
            suite = suites.load(name)
            with unharnessed(suite, server) as drivers:
                runs = [_both(suite, server, drivers, effort) for _ in range(effort.runs)]
            checked, bare, share = map(statistics.median, zip(*runs, strict=True))
            yield Row(f"Checked calls/s, {name}", checked, "no harness", bare, least=0.25)
            yield Row("  per cent of them that ended alike with no harness", 100 * share)


def _both(suite, server, drivers, effort):
    calls, checking, histories = _checked(suite, server, effort)
    alike, seconds = map(sum, zip(*(drivers.replay(*history) for history in histories), strict=True))
    return calls / checking, alike / seconds, alike / calls


def _checked(suite, server, effort):
    """The calls of a default check, its seconds, and each history's settings and events."""
    histories, settings = [], Settings(seed=0)
    with rig(suite, server, settings.command) as scheduler:
        for actor in scheduler.actors:
            scheduler.greet(actor.index)
        runner = Runner(suite, scheduler)
        runner.progress = lambda history: histories.append((history.settings, history.events))
        began = time.monotonic()
        for item in work.everything(runner, settings):
            item()
            if effort.size < 1 and len(histories) >= effort.of(200, least=5):
                break
        return runner.totals.calls, time.monotonic() - began, histories


def jobs(effort):
    fewer = [] if effort.size >= 1 else [f"--examples={effort.of(20)}"]

    def seconds(jobs):
        command = [
            sys.executable,
            "-m",
            "fencepost_conformance",
            "check",
            *PAIR,
            *fewer,
            "--seed=0",
            f"--jobs={jobs}",
        ]
        began = time.monotonic()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.monotonic() - began

    one, two = effort.medians(partial(seconds, 1), partial(seconds, 2))
    yield Row(f"Checks of {' and '.join(PAIR)} per minute, --jobs 2", 60 / two, "--jobs 1", 60 / one)
