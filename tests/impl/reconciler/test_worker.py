import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import pytest
from psycopg_pool import ConnectionPool

from fencepost_impl.errors import Unavailable
from fencepost_impl.issuance import PostgresIssuanceRecoveryStore, anchor_operation
from fencepost_impl.reconciler import PolicyDenied, RecoveryWorker, ensure_recovery_worker_schema
from fencepost_impl.reconciler.journal import NEXT_DUE
from fencepost_impl.reconciler.schema import DUE_INDEX
from fencepost_spec.issuance import TABLE
from tests.impl.issuance.samples import PREPARATION, an_input
from tests.impl.reconciler.samples import PENDING, REVOKED, URL, confirmation
from tests.impl.relay import Relay

HOUR = 3_600_000_000


class World:
    """A provider that cooperates, and a gateway that gives `answer`."""

    def __init__(self, clock, admin):
        self.clock, self.admin = clock, admin
        self.answer = (200, confirmation())
        self.lifetime = 10**6
        self.sent = []
        admin.execute("CREATE TABLE published (request_id text)")

    def policy(self, record):
        return True

    def prepare(self, record):
        return PREPARATION

    def sign(self, record):
        operation = anchor_operation(record, nonce=0, deadline=self.clock.now // 10**6 + self.lifetime)
        return {"operation": operation, "signature": "0x" + "d4" * 64 + "1b"}

    def broadcast(self, record, submission):
        self.sent.append(submission)

    def publish(self, record, session):
        session.execute("INSERT INTO published VALUES (%s)", [record.request_id])

    def join(self, pool):
        gateway = httpx.MockTransport(lambda request: httpx.Response(self.answer[0], json=self.answer[1]))
        self.worker = RecoveryWorker(pool, self, URL, transport=lambda: gateway)

    def later(self):
        """The outcome of a turn taken once every lease and backoff is over."""
        self.clock.move(self.clock.now + HOUR)
        turn = self.worker.turn()
        return turn and turn.outcome

    def published(self):
        return sorted(request_id for (request_id,) in self.admin.execute("TABLE published"))

    def flags(self):
        return [flag.reason for flag in self.worker.flags()]


@pytest.fixture
def journal(clock, pool):
    ensure_recovery_worker_schema(pool)
    return PostgresIssuanceRecoveryStore(pool)


@pytest.fixture
def world(journal, pool, clock, admin):
    journal.reserve(an_input())
    world = World(clock, admin)
    world.join(pool)
    return world


def raises(error):
    def function(*_):
        raise error

    return function


def swallows_a_failure(session):
    with pytest.raises(Unavailable):
        session.execute("SELECT 1 / 0")


def test_racing_workers_publish_each_request_once(world, journal):
    ids = sorted(f"r{n}" for n in range(1, 21))
    for request_id in ids:
        journal.reserve(an_input(request_id))
    with ThreadPoolExecutor(4) as threads:
        for _ in range(2):
            list(threads.map(lambda _: list(iter(world.worker.turn, None)), range(4)))
            world.clock.move(world.clock.now + HOUR)
    assert (world.published(), len(world.sent)) == (ids, 20)


@pytest.mark.parametrize(
    ("name", "function", "phase", "category"),
    [
        ("policy", lambda record: False, "blocked", "policy_denied"),
        ("policy", lambda record: None, "prepared", "policy_unavailable"),
        ("prepare", raises(OSError("hunter2")), "reserved", "dependency_unavailable"),
        ("prepare", lambda record: {}, "blocked", "artifact_invalid"),
        ("sign", lambda record: None, "blocked", "artifact_invalid"),
        ("broadcast", raises(OSError("hunter2")), "submitted", "dependency_unavailable"),
    ],
)
def test_a_providers_failure(world, journal, caplog, name, function, phase, category):
    setattr(world, name, function)
    world.later()
    record = journal.get("r1")
    assert (record.phase, record.failure_category, record.lease_token) == (phase, category, None)
    assert world.sent == []
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("then", "outcome"),
    [
        (raises(PolicyDenied()), "blocked"),
        (raises(OSError()), "deferred"),
        (lambda session: session.execute("COMMIT"), "deferred"),
        (swallows_a_failure, "deferred"),
    ],
)
def test_a_failed_publication_leaves_nothing(world, journal, then, outcome):
    world.publish = lambda record, session: (World.publish(world, record, session), then(session))
    assert [world.later(), world.later()] == ["deferred", outcome]
    assert world.published() == []
    assert journal.get("r1").phase != "completed"


def test_a_replaced_worker_publishes_nothing(world):
    def stall(record):
        del world.policy
        assert world.later() == "published"
        return True

    world.later()
    world.policy = stall
    assert world.later() == "lease_lost"
    assert world.published() == ["r1"]


def test_a_live_attempt_is_sent_again_and_an_expired_one_replaced_up_to_the_limit(world, journal):
    world.answer, world.lifetime = (202, PENDING), 5000
    for _ in range(65):
        assert world.flags() == []
        world.later()
    saved = journal.get("r1").submissions
    assert world.sent == [attempt for attempt in saved for _ in range(2)]
    assert (len(saved), world.flags()) == (32, ["submission_limit"])
    world.answer = (200, confirmation())
    assert (world.later(), world.flags()) == ("published", [])


def test_only_the_exact_answer_revokes(world, journal):
    world.answer, world.lifetime = (404, REVOKED), 60
    assert [world.later(), world.later(), len(world.sent), world.flags()] == ["deferred", "deferred", 1, []]
    world.answer = (409, REVOKED)
    assert (world.later(), world.flags()) == ("blocked", ["revoked"])


def test_a_gateway_that_stays_down_is_flagged_until_publication(world):
    world.answer = (503, {})
    for _ in range(9):
        assert (world.flags(), world.later()) == ([], "deferred")
    assert world.flags() == ["gateway_unavailable"]
    world.answer = (200, confirmation())
    assert (world.later(), world.flags()) == ("published", [])


def test_a_moved_receipt_is_flagged_and_not_published(world):
    world.publish = raises(OSError())
    assert [world.later(), world.later()] == ["deferred", "deferred"]
    del world.publish
    world.answer = (200, confirmation(blockHash="0x" + "99" * 32))
    assert (world.later(), world.flags(), world.published()) == ("deferred", ["reorganised"], [])


def test_a_damaged_row_is_set_aside_until_its_flag_is_cleared(world, admin):
    admin.execute(f"UPDATE {TABLE} SET revision = 9")
    assert [world.later(), world.later(), world.flags()] == ["damaged", None, ["damaged"]]
    assert world.worker.flags(after="r1") == []
    admin.execute(f"UPDATE {TABLE} SET revision = 1")
    assert [world.worker.clear_flag("r1"), world.worker.clear_flag("r1")] == [True, False]
    assert world.later() == "deferred"


def test_a_row_that_is_flagged_while_a_turn_looks_for_work_is_passed_over(world, journal, admin, dsn):
    """The slow turn stops at its first look at the clock: after its snapshot, and before its lock."""
    admin.execute(f"UPDATE {TABLE} SET revision = 9")
    world.clock.move(world.clock.now + HOUR)
    journal.reserve(an_input("r2"))
    admin.execute("""
        CREATE SCHEMA gate;
        CREATE FUNCTION gate.statement_timestamp() RETURNS timestamptz LANGUAGE sql
        AS 'SELECT pg_advisory_xact_lock_shared(1); SELECT clock_timestamp()';
        SELECT pg_advisory_lock(1)""")
    quick, gated = world.worker, {"options": "-c search_path=gate,public,pg_catalog"}
    with ConnectionPool(dsn, min_size=1, kwargs=gated) as pool, ThreadPoolExecutor(1) as threads:
        world.join(pool)
        slow = threads.submit(world.worker.turn)
        while not (slow.done() or admin.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount):
            pass
        assert quick.turn().outcome == "damaged"
        admin.execute("SELECT pg_advisory_unlock(1)")
        assert (slow.result().request_id, slow.result().outcome) == ("r2", "deferred")


@pytest.mark.parametrize("lose", ["request", "reply"])
@pytest.mark.parametrize("marker", [b"COMMIT\0", b'"phase":"submitted"', b"DELETE FROM"])
def test_a_lost_commit_is_settled_on_a_pool_of_one(world, dsn, lose, marker):
    outcomes = []
    with Relay(dsn) as relay, ConnectionPool(relay.dsn, min_size=1, max_size=1) as pool:
        world.join(pool)
        relay.lose, relay.marker = lose, marker
        while "published" not in outcomes and len(outcomes) < 4:
            try:
                outcomes.append(world.later())
            except Unavailable:
                outcomes.append("unavailable")
    assert (relay.lose, len(outcomes)) == (None, 2 if lose == "reply" else 3)
    assert (world.published(), len(world.sent)) == (["r1"], 1)


def test_run_outlives_a_database_failure_and_stops_when_told(world, dsn, journal):
    stop = threading.Event()
    world.broadcast = lambda *_: stop.set()
    with Relay(dsn) as relay, ConnectionPool(relay.dsn, min_size=1) as pool:
        world.join(pool)
        relay.lose = "request"
        world.worker.run(stop, idle=timedelta(0))
    assert (relay.lose, journal.get("r1").failure_category) == (None, "receipt_pending")


def test_mistakes_in_set_up_are_refused_at_once(world, pool):
    with pytest.raises(ValueError, match="https"):
        RecoveryWorker(pool, world, "http://gateway.invalid")
    with pytest.raises(TypeError, match="no policy, prepare"):
        RecoveryWorker(pool, object(), URL)


def test_due_work_is_found_by_index(world, admin):
    admin.execute(f"""
        INSERT INTO {TABLE}
        SELECT n, '{{}}', 1, (ARRAY['completed', 'blocked', 'submitted'])[n % 3 + 1], NULL, NULL,
            now() + CASE n % 3 WHEN 2 THEN interval '1 day' ELSE interval '-1 day' END, now(), now()
        FROM generate_series(1, 6000) AS n;
        DELETE FROM {TABLE} WHERE request_id = 'r1';
        ANALYZE {TABLE}""")

    def nodes(plan):
        return [plan, *(node for child in plan.get("Plans", []) for node in nodes(child))]

    (explained,) = admin.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {NEXT_DUE.sql}").fetchone()[0]
    (scan,) = [node for node in nodes(explained["Plan"]) if node.get("Relation Name") == TABLE]
    assert (scan["Index Name"], scan["Actual Rows"], scan["Rows Removed by Filter"]) == (DUE_INDEX, 0, 0)


@pytest.mark.parametrize(
    ("name", "phase"), [("prepare", "reserved"), ("sign", "prepared"), ("publish", "confirmed")]
)
def test_an_async_function_neither_finishes_nor_blocks_a_request(world, journal, name, phase):
    async def never_awaited(*_):
        pass

    setattr(world, name, never_awaited)
    assert (world.later(), world.later(), journal.get("r1").phase) == ("deferred", "deferred", phase)
