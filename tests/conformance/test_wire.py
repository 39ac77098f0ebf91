"""The proxy, the scheduler and the virtual clock, on a real server, with hand-written SQL."""

import ast
import tempfile
from pathlib import Path

import pytest

from fencepost_conformance import events
from fencepost_conformance.clock import START
from fencepost_conformance.errors import SetupError, Void
from fencepost_conformance.rig import rig
from tests.conformance.tally.suite import SUITE, driver

LOCK = "SELECT count FROM tally WHERE key = 'a' FOR UPDATE"
ADD = "UPDATE tally SET count = count + 1 WHERE key = 'a'"


class Session:
    def __init__(self, scheduler):
        self.scheduler = scheduler
        self.seen = []
        self.ids = iter(range(1, 1000))

    def start(self, actor, *statements):
        self.seen += self.scheduler.start(
            events.Started(actor, next(self.ids), "sql", {"statements": statements})
        )

    def held(self, actor):
        channel = self.scheduler.actors[actor].held
        return channel and channel.held.text

    def run(self, actor, until=None):
        while self.held(actor) not in (None, until):
            self.seen += self.scheduler.advance(self.scheduler.actors[actor], None)

    def fault(self, actor, name):
        self.seen += self.scheduler.inject(self.scheduler.actors[actor], name, None)

    def blocked(self, actor):
        return bool(self.scheduler.actors[actor].blocked)

    def answer(self, actor):
        return next(e for e in reversed(self.seen) if isinstance(e, events.Answered) and e.actor == actor)

    def call(self, actor, *statements):
        self.start(actor, *statements)
        self.run(actor)
        return ast.literal_eval(self.answer(actor).answer["ok"])

    def count(self):
        return self.scheduler.admin.execute("SELECT count FROM tally WHERE key = 'a'").fetchone()[0]


@pytest.fixture(scope="module", params=["simple", "extended", "pipeline", "unix"])
def scheduler(request, server):
    with rig(SUITE, server, driver(request.param)) as scheduler:
        yield scheduler


@pytest.fixture
def session(scheduler):
    scheduler.reset({})
    yield Session(scheduler)
    scheduler.abandon(None)


def micros(expression):
    return f"SELECT (extract(epoch FROM ({expression})::timestamptz) * 1e6)::bigint"


@pytest.mark.parametrize(("name", "offered"), [("a", True), ("a" * 100, False)])
def test_a_socket_is_offered_in_private_if_its_path_fits(server, monkeypatch, name, offered):
    with tempfile.TemporaryDirectory(prefix=name) as scratch:
        monkeypatch.setattr(tempfile, "tempdir", scratch)
        with rig(SUITE, server, driver("unix")) as scheduler:
            assert Session(scheduler).call(0, "SELECT 2") == (2,)
            (private,) = Path(scratch).iterdir()
            assert (private.stat().st_mode & 0o077, any(private.iterdir())) == (0, offered)
        assert not private.exists()


def test_each_statement_is_a_step_however_it_was_batched(session):
    session.start(0, "BEGIN", LOCK, ADD, "COMMIT")
    session.run(0, until="COMMIT")
    assert session.count() == 0
    session.run(0)
    assert session.count() == 1
    ran = [(s.text, s.committed) for s in events.statements(session.seen)]
    assert ran == [("BEGIN", False), (LOCK, False), (ADD, False), ("COMMIT", True)]


def test_an_implicit_transaction_has_one_commit_point(session):
    session.start(0, ADD + " AND 1 = 1")
    while not session.scheduler.actors[0].held.held.commits:
        session.seen += session.scheduler.advance(session.scheduler.actors[0], None)
    assert session.count() == 0
    session.run(0)
    assert (session.count(), sum(s.committed for s in events.statements(session.seen))) == (1, 1)


def test_steps_do_not_vary_with_a_connections_age(session):
    """psycopg prepares a statement on its sixth use, and deallocates after a rollback."""
    lengths = set()
    for _ in range(8):
        before = len(events.statements(session.seen))
        session.call(0, "SET application_name = 'x'", "BEGIN", ADD, "COMMIT")
        lengths.add(len(events.statements(session.seen)) - before)
    before = len(events.statements(session.seen))
    session.call(0, "BEGIN", ADD, "ROLLBACK")
    assert lengths == {len(events.statements(session.seen)) - before} == {3}


def test_a_slow_statement_is_not_blocked(session):
    session.call(0, "BEGIN", LOCK)
    session.call(1, "SELECT 2 FROM pg_sleep(0.1)")
    assert not any(statement.blocked_by for statement in events.statements(session.seen))


def test_a_waiter_is_blocked_until_the_holder_commits(session):
    session.call(0, "BEGIN", ADD)
    session.start(1, "BEGIN", LOCK)
    session.run(1)
    assert events.statements(session.seen)[-1].blocked_by == (0,)
    session.call(0, "COMMIT")
    assert session.answer(1).answer == {"ok": "(1,)"}


def test_a_wait_for_a_safe_snapshot_is_blocked(session):
    session.call(0, "BEGIN ISOLATION LEVEL SERIALIZABLE", ADD)
    session.start(1, "BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY DEFERRABLE", "SELECT count FROM tally")
    session.run(1)
    assert session.blocked(1)


def test_of_two_woken_waiters_one_wins_and_the_other_waits_again(session):
    session.call(0, "BEGIN", ADD)
    for actor in (1, 2):
        session.start(actor, "BEGIN", LOCK)
        session.run(actor)
    session.call(0, "COMMIT")
    assert sorted(map(session.blocked, (1, 2))) == [False, True]


def test_the_server_breaks_a_deadlock(session):
    other = LOCK.replace("'a'", "'b'")
    session.call(0, "BEGIN", LOCK)
    session.call(1, "BEGIN", other)
    for actor, statement in ((0, other), (1, LOCK)):
        session.start(actor, statement)
        session.run(actor)
    assert events.DEADLOCK in [statement.result for statement in events.statements(session.seen)]
    assert not session.blocked(0) and not session.blocked(1)


def test_after_an_error_the_rest_of_a_pipeline_is_skipped(session):
    session.start(0, "BEGIN", "SELECT 1 / 0", ADD, "COMMIT")
    session.run(0)
    assert [s.result for s in events.statements(session.seen)] == ["BEGIN", "error 22012"]
    assert session.answer(0).failed


@pytest.mark.parametrize(("fault", "count"), [("lost_request", 0), ("lost_reply", 1), ("crash", 0)])
def test_a_fault_at_commit_leaves_no_lock_behind(session, fault, count):
    session.start(0, "BEGIN", ADD, "COMMIT")
    session.run(0, until="COMMIT")
    session.fault(0, fault)
    assert fault == "crash" or session.answer(0).failed
    assert session.call(1, LOCK + " NOWAIT") == (count,)


def test_a_late_commit_keeps_its_locks_and_lands_later(session):
    session.start(0, "BEGIN", ADD, "COMMIT")
    session.run(0, until="COMMIT")
    session.fault(0, "late_commit")
    assert session.answer(0).failed
    session.start(1, "BEGIN", LOCK)
    session.run(1)
    assert session.blocked(1) and session.count() == 0
    session.seen += session.scheduler.land(session.scheduler.actors[0])
    assert session.answer(1).answer == {"ok": "(1,)"}


@pytest.mark.parametrize("blocked", [False, True])
def test_a_timeout_is_57014(session, blocked):
    session.call(0, "BEGIN", LOCK)
    session.start(1, "BEGIN", ADD)
    session.run(1, until=None if blocked else ADD)
    session.fault(1, "timeout")
    assert session.answer(1).detail == "57014"


def test_a_wait_is_seen_after_the_harness_loses_its_prepared_statements(session):
    session.scheduler.admin.execute("DEALLOCATE ALL")
    session.call(0, "BEGIN", LOCK)
    session.start(1, ADD)
    session.run(1)
    assert session.blocked(1)


def test_a_crash_ends_a_blocked_backend(session):
    session.call(0, "BEGIN", LOCK)
    session.start(1, "BEGIN", ADD)
    session.run(1)
    session.fault(1, "crash")
    waiting = session.scheduler.admin.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
    assert waiting.fetchone() == (0,)


@pytest.mark.parametrize(
    "setting", ["SET LOCAL statement_timeout = 1", "SELECT set_config('statement_timeout', '1', true)"]
)
def test_real_timeouts_are_neutralised(session, setting):
    assert session.call(0, "BEGIN", setting, "SELECT 2 FROM pg_sleep(0.02)") == (2,)


def test_a_timeout_that_fires_anyway_voids_the_history(session):
    with pytest.raises(Void):
        session.call(
            0, "BEGIN", "SELECT set_config('statement' || '_timeout', '50', true)", "SELECT pg_sleep(9)"
        )


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_the_clock_moves_under_an_open_transaction_whose_start_stays(session, isolation):
    session.call(0, f"BEGIN ISOLATION LEVEL {isolation}", LOCK)
    session.scheduler.move_clock(START + 5)
    frozen = ["now()", "pg_catalog.now()", "transaction_timestamp()", "CURRENT_TIMESTAMP", "localtimestamp"]
    frozen += ["'now'::timestamptz", "timestamptz 'now'"]
    assert {session.call(0, micros(expression)) for expression in frozen} == {(START,)}
    for moving in ("clock_timestamp()", "statement_timestamp()"):
        assert session.call(0, micros(moving)) == (START + 5,)


def test_defaults_and_function_bodies_use_the_virtual_clock(session):
    table = "CREATE TABLE stamped (at timestamptz DEFAULT CURRENT_TIMESTAMP)"
    function = "CREATE FUNCTION stamp() RETURNS timestamptz LANGUAGE sql AS $$ SELECT current_timestamp $$"
    session.call(0, "BEGIN", table, function, "INSERT INTO stamped DEFAULT VALUES")
    assert session.call(0, micros("SELECT at FROM stamped")) == session.call(0, micros("stamp()")) == (START,)


def test_text_that_looks_like_a_clock_stays_text(session):
    assert session.call(0, "SELECT 'CURRENT_TIMESTAMP; SET lock_timeout'") == (
        "CURRENT_TIMESTAMP; SET lock_timeout",
    )


def test_a_body_that_escapes_the_clock_fails_set_up(session):
    session.call(0, "CREATE FUNCTION sly() RETURNS timestamptz LANGUAGE sql AS 'SELECT CURRENT_TIMESTAMP'")
    with pytest.raises(SetupError, match="function sly"):
        session.scheduler.clock.check_nothing_escapes()
    session.call(0, "DROP FUNCTION sly")


def test_the_time_zone_is_not_utc(session):
    assert session.call(0, "SELECT extract(timezone FROM now())::int") == (20700,)
