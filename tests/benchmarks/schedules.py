"""Schedules per second with the oracle on, beside PostgreSQL's isolationtester and frontrun.

Two sessions each do BEGIN, SELECT FOR UPDATE, UPDATE and COMMIT on one row, in all 24 possible orders.
"""

import shlex
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from fencepost_conformance import events
from fencepost_conformance.driver import DriverCommand
from fencepost_conformance.rig import rig
from fencepost_conformance.search.exhaustive import interleavings
from fencepost_conformance.search.runner import Runner
from fencepost_conformance.servers.postgres import connect, private_server, programs, scratch_database
from tests.benchmarks.report import Row
from tests.conformance.tally.suite import TallySuite, add, driver

STEPS = [
    "BEGIN",
    "SELECT count FROM tally WHERE key = 'a' FOR UPDATE",
    "UPDATE tally SET count = count + 1 WHERE key = 'a'",
    "COMMIT",
]
LIBPQ = shlex.join([sys.executable, str(Path(__file__).with_name("libpq_driver.py"))])
DRIVERS = (DriverCommand(f"{LIBPQ} pipeline"), DriverCommand(LIBPQ), driver("lean", "unix"))


class TwoAdds(TallySuite):
    def conclude(self, history):
        """Each answer already shows the count."""


def ours(runner, rounds):
    began = time.monotonic()
    for _ in range(rounds):
        histories = list(interleavings(runner, lambda history: (add(), add()), reduce=False))
    rate = len(histories) * rounds / (time.monotonic() - began)
    return rate, [[s.actor for s in events.statements(h.events) if not s.waited] for h in histories]


def isolationtester(dsn, orders, rounds):
    lines = ["setup { UPDATE tally SET count = 0; }"]
    for session in (0, 1):
        lines += [
            f"session s{session}",
            *(f"step s{session}_{n} {{ {sql}; }}" for n, sql in enumerate(STEPS)),
        ]
    for order in orders * rounds:
        lines.append("permutation " + " ".join(f"s{s}_{order[:at].count(s)}" for at, s in enumerate(order)))
    tester = programs().parent / "lib/pgxs/src/test/isolation/isolationtester"
    began = time.monotonic()
    subprocess.run([tester, dsn], input="\n".join(lines), text=True, check=True, stdout=subprocess.DEVNULL)
    return len(orders) * rounds / (time.monotonic() - began)


def frontrun(dsn, schedules):
    """It patches the interpreter, so it gets one of its own, started by its own command."""
    command = [sys.executable, "-m", "frontrun.cli", sys.executable, "-m", "tests.benchmarks.frontrun_peer"]
    ran = subprocess.run([*command, dsn, str(schedules), *STEPS[1:3]], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return float(ran.stdout)


def rows(effort):
    rounds = effort.of(10)
    with private_server() as server, scratch_database(server) as dsn:
        with connect(dsn) as database:
            database.execute(
                "CREATE TABLE tally (key text PRIMARY KEY, count int); INSERT INTO tally VALUES ('a', 0)"
            )
        with ExitStack() as stack:
            runners = [Runner(TwoAdds(), stack.enter_context(rig(TwoAdds(), server, d))) for d in DRIVERS]
            orders, *others = (ours(runner, 1)[1] for runner in runners)
            assert len(orders) == 24 and all(same == orders for same in others)
            pipelined, stepwise, plain, testers, frontruns = effort.medians(
                *(lambda runner=runner: ours(runner, rounds)[0] for runner in runners),
                partial(isolationtester, dsn, orders, rounds),
                partial(frontrun, dsn, effort.of(60, least=4)),
            )
    yield Row("Schedules/s, libpq in a pipeline", pipelined, "isolationtester", testers, least=5)
    yield Row("Schedules/s, libpq with a trip per statement", stepwise, "isolationtester", testers, least=3)
    yield Row("Schedules/s, psycopg with a trip per statement", plain, "isolationtester", testers, least=3)
    yield Row("Schedules/s, psycopg with a trip per statement", plain, "frontrun", frontruns)
