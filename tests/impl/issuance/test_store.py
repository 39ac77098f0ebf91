from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg_pool import ConnectionPool

from fencepost_impl.errors import OutcomeUnknown
from fencepost_impl.issuance import (
    IssuanceError,
    PostgresIssuanceRecoveryStore,
    TransactionalIssuanceRecoveryStore,
)
from fencepost_spec.issuance import TABLE
from tests.impl.issuance.samples import an_input, lifecycle
from tests.impl.relay import Relay


@pytest.fixture
def relay(store, dsn):
    with Relay(dsn) as relay, ConnectionPool(relay.dsn, min_size=1, max_size=1) as relay.pool:
        relay.pool.wait()
        yield relay


def trips_of_each_call(store, relay, request_id):
    trips = []

    def counted(call, *args):
        relay.trips = 0
        try:
            return call(*args)
        finally:
            trips.append(relay.trips)

    counted(store.reserve, an_input(request_id))
    counted(store.reserve, an_input(request_id))
    record = counted(store.claim, request_id)
    counted(store.claim, request_id)
    for action in lifecycle(request_id):
        record = counted(store.advance, record, action)
    with pytest.raises(IssuanceError):
        counted(store.advance, record, {"kind": "complete"})
    counted(store.get, request_id)
    return trips


def test_a_pooled_call_takes_at_most_two_round_trips_from_first_use(relay):
    store = PostgresIssuanceRecoveryStore(relay.pool)
    for n in range(7):
        assert trips_of_each_call(store, relay, f"r{n}") == [1, 2, 2, 2, 1, 1, 1, 1, 2, 1]


def test_a_call_in_the_callers_transaction_takes_at_most_two_round_trips(relay):
    with relay.pool.connection() as connection, connection.transaction():
        store = TransactionalIssuanceRecoveryStore(connection)
        for n in range(7):
            assert trips_of_each_call(store, relay, f"r{n}") == [1, 2, 2, 1, 1, 1, 1, 1, 1, 1]


@pytest.mark.parametrize(("lose", "phase"), [("request", "reserved"), ("reply", "prepared")])
def test_an_unknown_outcome_is_resolved_by_a_waiting_read(relay, lose, phase):
    store = PostgresIssuanceRecoveryStore(relay.pool)
    store.reserve(an_input())
    record = store.claim("r1")
    relay.lose = lose
    with pytest.raises(OutcomeUnknown):
        store.advance(record, lifecycle()[0])
    assert store.get("r1", wait=True).phase == phase


def test_racing_callers_share_one_record_and_one_wins_the_claim(store):
    with ThreadPoolExecutor(4) as threads:
        for request_id in "abcdefgh":
            records = list(threads.map(store.reserve, [an_input(request_id)] * 4))
            assert records == [records[0]] * 4
            assert list(threads.map(store.claim, [request_id] * 4)).count(None) == 3


def test_errors_and_reprs_name_members_and_hide_values(store):
    with pytest.raises(IssuanceError) as caught:
        store.reserve(an_input(deliveryCapabilityHash="hunter2"))
    assert str(caught.value).endswith("input_invalid: request breaks the rule for deliveryCapabilityHash")
    store.reserve(an_input(claims={"name": "Ada"}))
    record = store.claim("r1")
    assert "Ada" not in repr(record)
    assert record.lease_token not in repr(record)


def test_a_record_does_not_share_the_callers_objects(store):
    given = an_input(claims={"age": 18})
    record = store.reserve(given)
    given["request"]["claims"]["age"] = 17
    assert record == store.get("r1")


@pytest.mark.parametrize(
    ("path", "value"),
    [("{input,request,checkId}", '"other"'), ("{preparation,attestationHash}", "1"), ("{attempts}", "true")],
)
def test_damage_to_a_record_that_this_process_wrote_is_noticed(store, admin, path, value):
    store.advance(store.claim(store.reserve(an_input()).request_id), lifecycle()[0])
    assert store.get("r1").phase == "prepared"
    admin.execute(f"UPDATE {TABLE} SET record = jsonb_set(record, %s, %s)", [path, value])
    with pytest.raises(IssuanceError, match="record_invalid"):
        store.get("r1")
