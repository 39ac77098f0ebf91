import signal
import threading
import traceback
from datetime import UTC, timedelta

import psycopg
import pytest
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool

from fencepost_impl.clock import CLOCK, from_micros, to_micros
from fencepost_impl.errors import OutcomeUnknown, ReadOnlyDatabase, TransactionMisuse, Unavailable
from fencepost_impl.session import lend, script
from fencepost_impl.transaction import CallerTransaction, Database, Statement, Timeouts
from tests.impl.relay import Relay

SELECT = Statement("SELECT name FROM t ORDER BY name")


def insert(name):
    return Statement("INSERT INTO t VALUES (%s)", [name])


@pytest.fixture
def other(dsn):
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute("CREATE TABLE t (name text PRIMARY KEY)")
        yield connection


@pytest.fixture
def relay(dsn):
    with Relay(dsn) as relay:
        yield relay


@pytest.fixture
def pool(relay, other):
    with ConnectionPool(relay.dsn, min_size=1, max_size=1) as pool:
        pool.wait()
        yield pool


@pytest.fixture
def database(pool):
    return Database(pool)


def names(connection):
    return [name for (name,) in connection.execute(SELECT.sql)]


def test_each_batch_is_one_round_trip_before_and_after_it_is_prepared(database, relay, other):
    for n in range(10):
        relay.trips = 0
        with database.transaction() as tx:
            found, _ = tx.run(SELECT, CLOCK)
            first, second = tx.commit(insert(f"a{n}"), insert(f"b{n}"))
        assert (relay.trips, found.rowcount, first.rowcount, second.rowcount) == (2, 2 * n, 1, 1)
    assert len(names(other)) == 20
    assert database.read(Statement("SELECT count(*) FROM pg_prepared_statements"))[0].value >= 3


def test_a_batch_larger_than_the_socket_buffers(dsn):
    with ConnectionPool(dsn, min_size=1) as pool:
        results = Database(pool).read(*[Statement("SELECT %s::text", ["x" * 100_000])] * 100)
    assert [len(result.value) for result in results] == [100_000] * 100


def test_the_application_may_deallocate_our_prepared_statements(database, pool):
    for _ in range(3):
        for _ in range(8):
            assert database.read(SELECT)[0].rows == []
        with pool.connection() as connection:
            connection.execute("SELECT 1", prepare=True)
            connection.rollback()


def test_a_statement_that_fails_to_prepare_works_later(database, other):
    for _ in range(5):
        database.read(SELECT)
    other.execute("ALTER TABLE t RENAME TO u")
    with pytest.raises(Unavailable, match='relation "t" does not exist'):
        database.read(SELECT, CLOCK)
    other.execute("ALTER TABLE u RENAME TO t")
    assert database.read(SELECT, CLOCK)[0].rows == []


def test_the_pools_settings_do_not_matter(dsn, other):
    options = "-c default_transaction_isolation=serializable -c TimeZone=Asia/Kathmandu -c DateStyle=German"
    kwargs = {
        "options": options,
        "row_factory": dict_row,
        "client_encoding": "LATIN1",
        "prepare_threshold": None,
    }
    with ConnectionPool(dsn, min_size=1, max_size=1, kwargs=kwargs) as pool:
        for n in range(8):
            _, isolation, clock = Database(pool).write(
                insert(f"雪{n}"), Statement("SHOW transaction_isolation"), CLOCK
            )
        assert isolation.value == "read committed"
        assert clock.value.tzinfo == UTC
        assert from_micros(to_micros(clock.value)) == clock.value
        assert names(other)[0] == "雪0"
        with pool.connection() as connection:
            assert connection.info.encoding == "iso8859-1"
            assert connection.execute("SHOW lock_timeout").fetchone() == {"lock_timeout": "0"}
            assert connection.execute("SELECT * FROM pg_prepared_statements").fetchall() == []


def test_leaving_without_commit_rolls_back(database, other):
    with database.transaction() as tx:
        tx.run(insert("a"))
    assert names(other) == []
    with pytest.raises(TransactionMisuse):
        tx.run(SELECT)


@pytest.mark.parametrize(("lose", "saved"), [("request", []), ("reply", ["a"])])
def test_a_lost_commit_is_unknown(database, relay, other, lose, saved):
    relay.lose = lose
    with pytest.raises(OutcomeUnknown):
        database.write(insert("a"))
    assert names(other) == saved
    assert database.read(SELECT)[0].rowcount == len(saved)


def test_a_connection_lost_before_commit_or_in_a_read_is_unavailable(database, relay, other):
    relay.lose = "reply"
    with pytest.raises(Unavailable):
        database.read(SELECT)
    relay.lose, relay.marker = "reply", b"INSERT"
    with pytest.raises(Unavailable), database.transaction() as tx:
        tx.run(insert("a"))
    assert names(other) == []


@pytest.mark.parametrize(
    "bad",
    [
        insert("hunter2"),
        Statement("SELECT %s::int", ["hunter2"]),
        Statement("SELECT %s::regclass", ["hunter2"]),
    ],
)
def test_a_failed_statement_stops_the_commit_and_quotes_no_value(database, other, bad):
    with pytest.raises(Unavailable) as caught:
        database.write(insert("hunter" + "2"), bad)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert caught.value.sqlstate in str(caught.value)
    assert names(other) == []


@pytest.mark.parametrize(
    "sql", ["COPY t FROM STDIN", "COPY t TO STDOUT", "SELECT pg_terminate_backend(pg_backend_pid())"]
)
def test_a_batch_that_cannot_finish_is_unavailable_and_the_next_one_runs(database, other, sql):
    with pytest.raises(Unavailable), database.transaction() as tx:
        tx.run(insert("a"), Statement(sql), CLOCK)
    database.write(insert("b"))
    assert names(other) == ["b"]


def test_notifications_reach_the_application(database, pool):
    heard = []
    with pool.connection() as connection:
        connection.add_notify_handler(lambda notice: heard.append(notice.payload))
        connection.execute("LISTEN news")
    database.write(Statement("NOTIFY news, 'hello'"))
    assert heard == ["hello"]


def test_a_deferred_constraint_is_a_definite_failure(database, other):
    other.execute("CREATE TABLE d (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    with pytest.raises(Unavailable) as caught:
        database.write(Statement("INSERT INTO d VALUES (1), (1)"))
    assert caught.value.constraint == "d_n_key"


def test_a_commit_answered_with_rollback_is_not_a_success(database):
    with database.transaction() as tx:
        tx.run(insert("a"))
        with pytest.raises(psycopg.DataError):
            tx.connection.execute("SELECT 1 / 0")
        with pytest.raises(Unavailable, match="rolled it back"):
            tx.commit()


def test_lock_timeout(pool, other):
    with other.transaction():
        other.execute("LOCK t")
        with pytest.raises(Unavailable, match="LockNotAvailable"):
            Database(pool, Timeouts(lock=timedelta(milliseconds=10))).write(insert("a"))


def test_ctrl_c_during_a_lock_wait_leaves_nothing_open(database, other):
    def interrupt():
        while not other.execute("SELECT FROM pg_locks WHERE NOT granted AND objid = 77").rowcount:
            pass
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    other.execute("SELECT pg_advisory_lock(77)")
    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=interrupt).start()
        database.write(insert("a"), Statement("SELECT pg_advisory_xact_lock(77)"))
    database.write(insert("b"))
    assert names(other) == ["b"]


def test_a_read_only_database_is_refused_even_for_reads(dsn, other):
    with ConnectionPool(dsn, min_size=1, kwargs={"options": "-c default_transaction_read_only=on"}) as pool:
        for statement in (SELECT, insert("a")):
            with pytest.raises(ReadOnlyDatabase, match="primary"):
                Database(pool).write(statement)


def test_an_exhausted_pool_is_unavailable(database, pool):
    pool.timeout = 0.01
    with pool.connection(timeout=30), pytest.raises(Unavailable, match="no database connection"):
        database.read(SELECT)


@pytest.mark.parametrize(
    "sql",
    ["COMMIT", " end", ";commit", "/* /* */ select */ COMMIT", "--select\rCOMMIT", "PREPARE TRANSACTION 'x'"],
)
def test_a_session_refuses_transaction_control(database, sql):
    with database.transaction() as tx, pytest.raises(TransactionMisuse), lend(tx) as session:
        session.execute(sql)


@pytest.mark.parametrize("sql", ["SELECT 1; COMMIT", "DO $$ BEGIN COMMIT; END $$", "SELECT 1 / 0"])
def test_a_swallowed_failure_in_a_session_still_rolls_back(database, other, sql):
    with database.transaction() as tx:
        with lend(tx) as session:
            assert (
                session.execute("-- why\nINSERT INTO t VALUES (%(n)s) RETURNING name", {"n": "a"}).value
                == "a"
            )
            with pytest.raises(Unavailable):
                session.execute(sql)
        with pytest.raises(TransactionMisuse):
            session.execute("SELECT 1")
        with pytest.raises(Unavailable):
            tx.commit()
    assert names(other) == []


def test_a_script_runs_many_statements_and_cannot_commit(database, other):
    database.write(script("INSERT INTO t VALUES ($q$100%$q$); INSERT INTO t VALUES ('b'); -- $q"))
    with pytest.raises(Unavailable):
        database.write(script("INSERT INTO t VALUES ('c'); COMMIT;"))
    assert names(other) == ["100%", "b"]


def test_the_callers_transaction_stays_the_callers(pool, other):
    with pool.connection() as connection, connection.transaction(force_rollback=True):
        with CallerTransaction(connection).transaction() as tx:
            tx.commit(insert("a"))
        assert (names(connection), names(other)) == (["a"], [])
    assert names(other) == []


@pytest.mark.parametrize("strings", ["on", "off"])
def test_the_items_of_a_list_arrive_unchanged(database, strings):
    blobs, spans = [bytes(range(256)), b"'\\", b""], [timedelta(seconds=-1), timedelta(1, 2, 3)]
    *_, found = database.read(
        Statement(f"SET LOCAL standard_conforming_strings = {strings}"),
        Statement("SET LOCAL intervalstyle = sql_standard"),
        Statement("SELECT %s, %s, %s, %s", [blobs, [*map(bytearray, blobs)], blobs[0], spans]),
    )
    assert found.row == (blobs, blobs, blobs[0], spans)
