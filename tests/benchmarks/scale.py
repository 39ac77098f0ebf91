"""Every public call that reaches a store, beside 10,000 and 1,000,000 rows in each table."""

import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from fencepost_conformance.servers.postgres import connect, private_server, scratch_database
from fencepost_conformance.servers.valkey import private_valkey
from fencepost_spec.issuance import TABLE
from tests.benchmarks.every_call import BATCH, TOURS
from tests.benchmarks.report import Row
from tests.whole_app import whole_app

FEW, MANY = 10_000, 1_000_000
WARM_UP = 12  # rounds; PostgreSQL settles on a plan after ten runs of a statement
SETTINGS = {"max_wal_size": "20GB", "wal_level": "minimal", "max_wal_senders": "0"}


class Stopwatch:
    def __init__(self):
        self.micros = defaultdict(list)

    def __call__(self, call, *args, label="", **named):
        """Make the call, and file its time under its name."""
        began = time.perf_counter()
        result = call(*args, **named)
        micros = (time.perf_counter() - began) * 1e6
        feature = call.__module__.split(".")[1]
        self.micros[f"{feature}.{label or call.__name__}"].append(micros)
        return result


def due_work(effort):
    """A worker's turn, which begins by claiming due work, beside only 1,000 finished rows."""
    return (row for row in rows(effort, 1000) if row.measure.startswith("reconciler.turn"))


def cramped(effort):
    """With PostgreSQL's default buffers, so that the large database is mostly read from its files."""
    return rows(effort, buffers="128MB")


def scattered(effort):
    """The same, with windows that were made without counters.ordered_windows."""
    return (row for row in rows(effort, buffers="128MB", prefix=0) if "prune_windows" in row.measure)


def rows(effort, few=FEW, buffers="4GB", prefix=8):
    few, many = effort.of(few, least=1000), effort.of(MANY, least=10_000)
    rounds = WARM_UP + effort.of(20 * effort.runs, least=5)
    with private_server(autovacuum="off", shared_buffers=buffers, **SETTINGS) as server, ExitStack() as stack:
        dsns = [stack.enter_context(scratch_database(server)) for _ in range(2)]
        apps = [
            stack.enter_context(whole_app(dsn, stack.enter_context(private_valkey()).url)) for dsn in dsns
        ]
        for app, dsn, count in zip(apps, dsns, (few, many), strict=True):
            app.install()
            _seed(dsn, count, ended=rounds * BATCH, prefix=prefix)
        watches = [Stopwatch(), Stopwatch()]
        for tour in TOURS:
            for n in range(rounds):
                for side in (n % 2, 1 - n % 2):
                    tour(apps[side], watches[side] if n >= WARM_UP else Stopwatch(), n)

    for name in sorted(watches[0].micros):
        small, large = (statistics.median(watch.micros[name]) for watch in watches)
        yield Row(f"{name}, us at {many:,}", large, f"{few:,} rows", small, most=1.5)


def _seed(dsn, count, **sizes):
    """On two connections, which share the tables between them."""
    script = Path(__file__).with_name("seed.sql").read_text().format(rows=count, journal=TABLE, **sizes)
    preamble, *inserts = script.split("INSERT INTO ")

    def fill(insert):
        with connect(dsn) as connection:
            connection.execute(f"{preamble} INSERT INTO {insert}")
            connection.execute(f"VACUUM ANALYZE {insert.split()[0]}")

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(fill, inserts))
    with connect(dsn) as connection:
        connection.execute("CHECKPOINT")
