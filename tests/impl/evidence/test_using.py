from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from fencepost_impl import upkeep
from fencepost_impl.commands import Aborted, Command, Committed, Handle, Reason
from fencepost_impl.errors import Refused
from fencepost_impl.evidence import (
    COMPLETION,
    INITIATION,
    Erased,
    erase,
    expire,
    phone_policy,
    prune_attempts,
    prune_records,
    record_keys,
    revoke,
    rows,
)
from fencepost_impl.keys import KeyRing
from tests.impl.command_app import KEYS, NEW, ROTATED, allow, effect, refused
from tests.impl.evidence_app import FLOW, PHONE, SECOND, scope

DENIED = Aborted(Reason.DENIED)


def test_racing_consumers_have_one_winner(app):
    record = app.issue_phone()

    def run(consumer):
        try:
            return app.commands.execute(consumer, effect)
        except Refused as refusal:
            return refusal.code

    with ThreadPoolExecutor(4) as threads:
        outcomes = list(threads.map(run, [app.consumer(record) for _ in range(8)]))
    assert sorted(outcomes, key=str) == [Committed("done"), *["refused"] * 7]
    assert (app.count("effects"), app.states(record)) == (1, ["finalized"])


def test_evidence_and_claims_serve_only_what_they_were_made_for(app):
    record = app.issue_phone()
    for other in ({"operation": COMPLETION}, {"tenant": "t"}, {"flow": "f"}, {"flow": None, "user": "flow"}):
        with refused("refused"):
            app.consumer(record, **other)
    consumer = app.consumer(record)
    for other in ({}, {"id": consumer.scope.id, "actor": "another"}):
        with refused("refused"):
            app.commands.reserve(Command(scope=scope(INITIATION, **other), inputs=consumer.inputs))
    for wrong in ({"claim": "\0é"}, {"claim": record.id}, {"context": PHONE | {"device": "another"}}):
        inputs = {"phone_reset": consumer.inputs["phone_reset"] | wrong}
        with refused("refused"):
            app.commands.reserve(Command(scope=consumer.scope, inputs=inputs))
    with refused("invalid"):
        app.commands.reserve(Command(scope=consumer.scope))
    assert isinstance(app.commands.reserve(consumer), Handle)


def test_expiry_is_exact_and_is_checked_after_the_effect(app):
    first, second = app.issue_phone(), app.issue_phone()
    app.wait(120 * SECOND - 1)
    assert app.commands.execute(app.consumer(first), lambda db: [effect(db), app.wait(1)]) == DENIED
    with refused("refused"):
        app.commands.reserve(app.consumer(second))
    assert (app.count("effects"), app.states(first, second)) == (0, ["released", "issued"])


def test_later_attempts_spoil_evidence_and_a_rotation_does_not(app):
    app.configure(policy=phone_policy(KEYS, limit=2))
    first, second = app.issue_phone(), app.issue_phone()
    app.configure(keys=ROTATED, policy=phone_policy(ROTATED, limit=2))
    assert app.commands.execute(app.consumer(first), effect) == Committed("done")
    with refused("denied"):
        app.issue_phone()
    assert app.commands.execute(app.consumer(second), effect) == DENIED


def test_a_wrong_code_releases_both_records(app):
    grant, clean = app.issue_grant(), app.issue_phone(COMPLETION)
    assert len(grant.issued.code) == 8 and grant.issued.code.isdigit()
    assert app.commands.execute(app.consumer(grant, clean, code="wrong"), effect) == DENIED
    assert (app.count("effects"), app.states(grant, clean)) == (1, ["released", "released"])


def test_only_recovery_frees_a_reservation_and_it_needs_no_key_or_policy(app):
    record = app.issue_phone()
    consumer = app.consumer(record)
    app.commands.reserve(consumer)
    app.wait(3600 * SECOND)
    assert (expire(app.database), erase(app.database, retention=timedelta(0))) == ([], [])
    app.configure(keys=KeyRing({2: NEW}), policy=None)
    assert app.commands.recover(consumer.scope, allow) == Aborted(Reason.FAILED)
    assert app.states(record) == ["released"]


def test_revocation_stops_a_reserved_record_and_spares_a_spent_one(app):
    reserved, spent = app.issue_phone(), app.issue_phone()
    handle = app.commands.reserve(app.consumer(reserved))
    app.commands.execute(app.consumer(spent), effect)
    assert revoke(app.database, "another", reserved.id) is None
    assert [revoke(app.database, "acme", each.id) for each in (reserved, spent)] == ["revoked", "finalized"]
    assert app.commands.work(handle, effect) == DENIED
    assert app.states(reserved, spent) == ["revoked", "finalized"]


def test_a_lapsed_record_is_expired_then_erased(app):
    first = app.issue_phone()
    app.wait(1)
    second = app.issue_phone()
    app.wait(120 * SECOND - 1)
    assert (expire(app.database), first.replay()) == ([first.id], first.issued)
    app.wait(24 * 3600 * SECOND - 1)
    assert (expire(app.database), erase(app.database)) == ([second.id], [])
    app.wait(1)
    assert erase(app.database) == [first.id]
    assert (first.replay(), second.replay()) == (Erased(), second.issued)
    with pytest.raises(ValueError, match="limit"):
        expire(app.database, limit=0)


def test_a_record_is_found_whatever_bytes_its_lookup_holds(app):
    """An array of bytes that is sent as text has its quotes doubled."""
    record, lookup = app.issue_phone(), bytes(range(256))
    app.sql("UPDATE fencepost.evidence SET lookup = %s", lookup)
    assert rows.record(app.database.read(rows.find([b"other", lookup]))[0]).id == record.id


def test_the_admin_sweep_does_it_all_without_a_key(app):
    unused, reserved = [app.issue_phone() for _ in range(3)], app.issue_captcha()
    app.commands.reserve(app.consumer(reserved))
    issuer = app.issuers[1]
    abandoned, request = (
        scope(issuer.operation),
        {"operation": "o", "context": FLOW, "profile": "web", "token": "t"},
    )
    app.commands.reserve(issuer.command(abandoned, issuer.parse(abandoned, request)))
    assert "evidence: 3 issued and unused" in upkeep.status(app.database)

    app.wait(3600 * SECOND)
    done = set(upkeep.sweep(app.database, upkeep.Retention(keep=timedelta(minutes=30), batch=2)))
    assert done >= {"commands: aborted 2 abandoned", "evidence: expired 3", "evidence: erased 4"}
    assert done >= {"evidence: pruned 4 records", "evidence: pruned 3 attempts", "captcha: pruned 2 tokens"}
    assert app.states(*unused, reserved) == [None] * 4


def test_a_completion_concerns_one_phone(app):
    grant, clean = app.issue_grant(), app.issue_phone(COMPLETION, PHONE | {"phone": "+12025550199"})
    with refused("invalid"):
        app.commands.reserve(app.consumer(grant, clean))


def test_pruning_waits_for_both_commands_and_then_frees_the_keys(app):
    now = timedelta(0)
    record = app.issue_captcha()
    app.wait(60 * SECOND)
    app.commands.execute(app.consumer(record), effect)
    app.configure(keys=ROTATED, response_keys=KeyRing({300: NEW}))
    attempt = app.issue_phone()
    assert record_keys(app.database) == ([1, 2], [1, 300])

    app.wait(120 * SECOND - 1)
    assert app.commands.prune(timedelta(seconds=120)) == 1  # the first record's issuer
    assert (prune_records(app.database, now), prune_attempts(app.database, now)) == ([], [])
    app.wait(1)
    app.commands.prune(now)
    assert (prune_records(app.database, now), prune_attempts(app.database, now)) == (
        [record.id],
        [attempt.id],
    )
    assert record_keys(app.database) == ([2], [300])


def test_a_handle_is_denied_by_a_coordinator_that_has_no_policy(app):
    record = app.issue_phone()
    handle = app.commands.reserve(app.consumer(record))
    app.configure(policy=None)
    assert (app.commands.work(handle, effect), app.states(record)) == (DENIED, ["released"])
