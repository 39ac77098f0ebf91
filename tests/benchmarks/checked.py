"""What checking costs: calls per second with and without the harness, and the gain from a second process."""

import statistics
import subprocess
import sys
import time
from functools import partial
from typing import NamedTuple

from fencepost_conformance import events, suites
from fencepost_conformance.rig import rig
from fencepost_conformance.search import work
from fencepost_conformance.search.runner import Runner
from fencepost_conformance.servers.postgres import private_server
from fencepost_conformance.settings import Settings
from tests.benchmarks.report import Row
from tests.benchmarks.unharnessed import Unharnessed, unharnessed

SUITES = (
    *("issuance", "reconciler", "commands", "counters", "lockouts"),
    *("evidence", "captcha", "velocity", "migrations"),
)
PAIR = ("lockouts", "captcha")
REPLAYED = 25  # histories of each suite


class Kept(NamedTuple):
    settings: dict
    seen: list
    seconds: float  # under the harness


def rows(effort):
    with private_server() as server:
        for name in SUITES:
            suite = suites.load(name)
            with unharnessed(suite, server) as drivers:
                runs = [_both(suite, server, drivers, effort) for _ in range(effort.runs)]
            whole, alike, bare = map(statistics.median, zip(*runs, strict=True))
            yield Row(f"Checked calls/s, {name}", whole, "no harness", bare, least=0.25)
            yield Row("  in the very histories that were repeated", alike, "no harness", bare)


def _both(suite, server, drivers, effort):
    whole, histories = _checked(suite, server, effort)
    sample = histories[:: max(1, len(histories) // effort.of(REPLAYED, least=5))]
    alike = [one for one in sample if drivers.replay(one.settings, one.seen)]  # which also warms the drivers
    calls = sum(isinstance(event, events.Started) for one in alike for event in one.seen)
    began = time.monotonic()
    for one in alike:
        drivers.replay(one.settings, one.seen)
    return whole, calls / sum(one.seconds for one in alike), calls / (time.monotonic() - began)


def _checked(suite, server, effort):
    """The rate of a default check, and those of its histories that need no harness to repeat."""
    histories, settings, ends = [], Settings(seed=0), []

    def keep(history):
        ends.append(time.monotonic())
        if Unharnessed.can_replay(suite, history.events):
            histories.append(Kept(history.settings, history.events, ends[-1] - ends[-2]))

    with rig(suite, server, settings.command) as scheduler:
        for actor in scheduler.actors:
            scheduler.greet(actor.index)
        runner = Runner(suite, scheduler)
        runner.progress = keep
        ends.append(time.monotonic())
        for item in work.everything(runner, settings):
            item()
            if effort.size < 1 and len(histories) >= effort.of(200, least=5):
                break
        return runner.totals.calls / (time.monotonic() - ends[0]), histories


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
