"""Operations per second of the library and its peers.

A loop is a context manager that takes `Stores`, and gives a function that does one operation. That function's
argument is a new name, or whatever the loop's `prepare` makes of one before the timing starts.
"""

import multiprocessing
import statistics
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import batched
from typing import NamedTuple

from psycopg_pool import ConnectionPool

from fencepost_conformance.servers.postgres import private_server, scratch_database
from fencepost_conformance.servers.valkey import private_valkey
from fencepost_impl import migrations
from fencepost_impl.issuance import ensure_issuance_recovery_schema
from fencepost_impl.transaction import Database
from tests.benchmarks import commands, issuance, velocity
from tests.benchmarks.report import Row

WARM_UP = 20  # operations; enough for every statement to be prepared
TURN = 25  # operations
DURABLE = {"fsync": "on", "full_page_writes": "on"}
HISTORY = [
    *migrations.features("counters.ordered_windows", "velocity"),
    migrations.step(100, "orders", "CREATE TABLE orders (id text)"),
]


class Stores(NamedTuple):
    dsn: str
    valkey_url: str


class Contest(NamedTuple):
    measure: str
    ours: object
    peer: str
    theirs: object
    least: float
    prepare: object = str


CONTESTS = [
    Contest("Issuance lifecycles/s", issuance.store, "bare psycopg", issuance.bare, 0.8, issuance.documents),
    Contest("Commands/s, uncounted", commands.uncounted, "DBOS", commands.dbos, 3),
    Contest("Commands/s, four counters", commands.counted, "DBOS", commands.dbos, 2),
    Contest("Velocity attempts/s", velocity.attempts, "pyrate-limiter", velocity.pyrate, 3),
]


def alone(effort):
    with private_server() as server, _processes(2) as together:
        for contest in CONTESTS:
            with installed(server) as stores:
                sides = [
                    partial(_in_turns, side, loop, contest.prepare, stores, effort.of(600))
                    for side, loop in enumerate((contest.ours, contest.theirs))
                ]
                runs = [together(sides) for _ in range(effort.runs)]
            ours, theirs = map(statistics.median, zip(*runs, strict=True))
            yield Row(contest.measure, ours, contest.peer, theirs, least=contest.least)


def under_load(effort):
    for clients, fsync in ((8, "off"), (1, "on"), (8, "on")):
        with (
            private_server(**DURABLE if fsync == "on" else {}) as server,
            _processes(clients) as together,
        ):
            each = effort.of(300 if clients == 1 else 120)
            for contest in CONTESTS:
                with installed(server) as stores:
                    client = partial(_at_once, contest.ours, contest.prepare, stores, each)
                    runs = [together([client] * clients) for _ in range(effort.runs)]
                ours = statistics.median(each * clients / _span(times) for times in runs)
                yield Row(f"{contest.measure}: clients {clients}, fsync {fsync}", ours)


@contextmanager
def installed(server):
    with scratch_database(server) as dsn, private_valkey() as valkey:
        with ConnectionPool(dsn, min_size=1) as pool:
            migrations.migrate(Database(pool), HISTORY)
            ensure_issuance_recovery_schema(pool)
        with velocity.connected(dsn, valkey.url) as store, velocity.supervised(store):
            yield Stores(dsn, valkey.url)


@contextmanager
def _processes(count):
    """Gives a function that runs each job in a process of its own. A job gets the barrier that all share."""

    def together(jobs):
        barrier = manager.Barrier(count, timeout=120)
        return [call.result() for call in [processes.submit(job, barrier) for job in jobs]]

    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(count, context) as processes:
        yield together


def _in_turns(side, loop, prepare, stores, count, barrier):
    """This side's rate. The turns are short, so that a change in the machine's speed falls on both alike."""
    seconds = 0
    with _warmed(loop, prepare, stores, count) as (operation, work):
        for turn in batched(work, TURN, strict=False):
            for whose in (0, 1):
                barrier.wait()
                if whose == side:
                    seconds += _span([_timed(operation, turn)])
        barrier.wait()
    return count / seconds


def _at_once(loop, prepare, stores, count, barrier):
    with _warmed(loop, prepare, stores, count) as (operation, work):
        barrier.wait()
        return _timed(operation, work)


@contextmanager
def _warmed(loop, prepare, stores, count):
    work = [prepare(str(uuid.uuid4())) for _ in range(WARM_UP + count)]
    with loop(stores) as operation:
        _timed(operation, work[:WARM_UP])
        yield operation, work[WARM_UP:]


def _timed(operation, work):
    began = time.monotonic()
    for item in work:
        operation(item)
    return began, time.monotonic()


def _span(times):
    began, ended = zip(*times, strict=True)
    return max(ended) - min(began)
