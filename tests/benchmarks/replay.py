"""Velocity's recovery: its time, its memory against the journal's size, and the cost of expired history.

The journals are loaded with COPY, properly sealed. The store's own renewals then raise the floor over the
expired history, as they would have while it expired.
"""

import time
import tracemalloc
from contextlib import ExitStack

import psycopg
from psycopg_pool import ConnectionPool

from fencepost_conformance.servers.postgres import private_server, scratch_database
from fencepost_conformance.servers.valkey import private_valkey
from fencepost_impl import migrations
from fencepost_impl.transaction import Database
from fencepost_impl.velocity.attempt import counters_for
from fencepost_impl.velocity.journal import RECORD_COLUMNS, Journal
from fencepost_impl.velocity.rows import Record, Window, column_text
from tests.benchmarks.report import Row
from tests.benchmarks.velocity import CONFIG, POLICY, TENANT, connected, recover, supervised, values

JOURNAL = Journal(CONFIG, TENANT)


def records(expired, live):
    """Committed attempts: `expired` from one old window, then `live` from the current one."""
    end = time.time_ns() // 1000 + POLICY.window_us

    def record(position, name, count, end_us):
        counters = column_text(counters_for(CONFIG, TENANT, POLICY, values(name)))
        snapshots = column_text([Window(end_us, count), *[Window(end_us, 1)] * 3])
        digest, expires_us = JOURNAL.digest(name), end_us + CONFIG.lease_us + CONFIG.skew_us + position
        fields = (digest, POLICY.window_us, counters, expires_us, "committed", snapshots, position)
        return Record(digest, *JOURNAL.scope, *fields)

    # Nothing reads an expired record's counters, so these share theirs.
    old = record(0, "old", 1, end - 3 * POLICY.window_us)
    for n in range(1, expired + 1):
        yield old._replace(digest=JOURNAL.digest(f"old-{n}"), expires_us=old.expires_us + n, position=n)
    for n in range(1, live + 1):
        yield record(expired + n, f"live-{n}", n, end)


def load(dsn, expired, live):
    with psycopg.connect(dsn) as connection, connection.cursor() as cursor:
        with cursor.copy(f"COPY fencepost.velocity_journal ({RECORD_COLUMNS}) FROM STDIN") as copy:
            for record in records(expired, live):
                copy.write_row(JOURNAL.sealed(record))
        cursor.execute("SELECT setval('fencepost.velocity_position', %s)", [expired + live])
        connection.commit()
        connection.autocommit = True
        cursor.execute("VACUUM ANALYZE fencepost.velocity_journal")  # or autovacuum runs during the timing


class Lane:
    """A journal in a database of its own, with a Valkey of its own."""

    def __init__(self, stack, server, expired, live):
        dsn = stack.enter_context(scratch_database(server))
        valkey = stack.enter_context(private_valkey())
        with ConnectionPool(dsn, min_size=1) as pool:
            migrations.migrate(Database(pool), migrations.features("velocity"))
        self._client = stack.enter_context(valkey.client())
        self._store = stack.enter_context(connected(dsn, valkey.url))
        self._live = live
        with supervised(self._store):
            load(dsn, expired, live)
        while self._store.supervise(TENANT, "bench").records:
            pass

    def recovery_seconds(self):
        """From an empty Valkey to a healthy lane."""
        self._client.flushall()
        began = time.perf_counter()
        replayed = recover(self._store)
        seconds = time.perf_counter() - began
        assert replayed == self._live
        return seconds

    def recovery_bytes(self):
        """The most that the supervisor's Python objects hold during a recovery."""
        tracemalloc.start()
        try:
            self.recovery_seconds()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    def check_counts(self):
        windows = self._store.attempt(TENANT, POLICY.name, "check", values("live-1")).windows
        assert (windows["tenant"].attempts, windows["device"].attempts) == (self._live + 1, 2)
        self._live += 1


def rows(effort):
    few = 2 * CONFIG.page  # memory grows until pages are full
    live = effort.of(100_000, least=few)
    with private_server() as server, ExitStack() as stack:
        aged = Lane(stack, server, 10 * live, live)
        fresh = Lane(stack, server, 0, live)
        small = Lane(stack, server, 0, few)
        seconds, aged_seconds = effort.medians(fresh.recovery_seconds, aged.recovery_seconds)
        aged.check_counts()
        small_mb, full_mb = small.recovery_bytes() / 1e6, fresh.recovery_bytes() / 1e6
        fresh.check_counts()
    yield Row(f"Seconds to recover {live:,} live records", seconds, most=30)
    yield Row(f"The same with {10 * live:,} expired ones", aged_seconds, "none expired", seconds, most=1.2)
    yield Row("Peak MB of Python objects in that recovery", full_mb, f"{few:,} records", small_mb, most=1.2)
