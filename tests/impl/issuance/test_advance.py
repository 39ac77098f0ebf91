"""`advance` writes without reading, and must still answer as `transition` would."""

import pickle

import pytest

from fencepost_impl.issuance import IssuanceError, TransactionalIssuanceRecoveryStore
from fencepost_spec.canonical import MAX_SAFE_INTEGER
from fencepost_spec.issuance import TABLE
from tests.impl.issuance.samples import an_input, lifecycle

PREPARE, SUBMIT, *_ = lifecycle()


def claimed(store):
    return store.claim(store.reserve(an_input()).request_id)


def test_each_record_is_the_one_that_was_stored(store, clock):
    store.advance(claimed(store), {"kind": "defer", "category": "receipt_pending"})
    clock.move(clock.now + 15_000_000)
    record = store.claim("r1")
    assert record.failure_category
    for action in lifecycle():
        clock.move(clock.now + 1500)
        record = store.advance(record, action)
        assert record == store.get("r1")
        assert record.updated_at_ms == clock.now // 1000


def test_changes_to_the_callers_copy_go_nowhere(store):
    record = store.advance(claimed(store), PREPARE)
    record.preparation["attestationHash"] = "0" * 64
    record.input["request"]["checkId"] = "other"
    assert store.advance(record, SUBMIT) == store.get("r1")


def test_a_copy_is_judged_by_its_own_token(store):
    record = claimed(store)
    with pytest.raises(IssuanceError, match="lease_lost"):
        store.advance(record._replace(lease_token="guessed"), PREPARE)
    assert store.advance(pickle.loads(pickle.dumps(record)), PREPARE).phase == "prepared"


def test_a_row_that_has_only_moved_is_still_the_owners(store, admin):
    record = claimed(store)
    admin.execute(f"VACUUM FULL {TABLE}")
    assert store.advance(record, PREPARE) == store.get("r1")


def test_damage_in_the_transaction_that_claimed_is_noticed(store, pool):
    with pool.connection() as connection, connection.transaction():
        inside = TransactionalIssuanceRecoveryStore(connection)
        record = claimed(inside)
        connection.execute(f"UPDATE {TABLE} SET phase = 'blocked'")
        with pytest.raises(IssuanceError, match="projection_invalid"):
            inside.advance(record, PREPARE)


def test_a_claim_that_was_rolled_back_gives_no_lease(store, pool):
    store.reserve(an_input())
    with pool.connection() as connection, connection.transaction(force_rollback=True):
        record = TransactionalIssuanceRecoveryStore(connection).claim("r1")
    with pytest.raises(IssuanceError, match="lease_lost"):
        store.advance(record, PREPARE)


def test_a_clock_that_falls_back_past_1970_is_refused(store, clock):
    record = claimed(store)
    clock.move(-1)
    with pytest.raises(IssuanceError, match="invalid_database_time"):
        store.advance(record, PREPARE)


def test_a_claim_that_overflows_attempts_leaves_an_invalid_record(store, admin):
    store.reserve(an_input())
    admin.execute(f"UPDATE {TABLE} SET record = jsonb_set(record, '{{attempts}}', '{MAX_SAFE_INTEGER}')")
    with pytest.raises(IssuanceError, match="record_invalid"):
        store.advance(store.claim("r1"), PREPARE)
