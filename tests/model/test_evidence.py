from dataclasses import replace

import pytest

from fencepost_model.core import UNAVAILABLE, Error, Ok, without
from fencepost_model.evidence.model import DENIED, REFUSED, Evidence
from fencepost_model.evidence.state import changed, tables, with_record
from fencepost_spec.evidence import BOUND_COLUMNS, COMPLETION, INITIATION, ISSUE, State
from tests.model.coordinator import LEASE, aborted, committed, identity, pending, reserved, ring, scope
from tests.model.one_use import CLEAN, CONTEXT, LIFETIME, PHONE, Resets, completion, evidence, initiation

LONG_LIVED = evidence(phone=PHONE | {"freshness_us": 3 * LEASE})


@pytest.fixture
def world():
    return Resets(Evidence())


def providers_asked(world):
    return sum(name == "phone" for name, _ in world.asked)


def test_replay_gives_the_original_in_every_state_and_asks_no_provider(world):
    world.configure(0, evidence=evidence(phone=PHONE | {"limit": 9}))
    first = {n: world.issue(n) for n in range(1, 7)}
    world.call("reserve", command=initiation(12, first[2]))
    world.call("execute", command=initiation(13, first[3]))
    world.call("execute", command=initiation(14, first[4]), replies={"effect": {"do": "failed"}})
    world.call("revoke", tenant="t", id=identity(5))
    world.now = LIFETIME
    assert world.call("expire", limit=1) == Ok([identity(1)])
    world.configure(0, evidence=evidence(keys=ring(2, 1), response_keys=ring(2, 1), phone=None))

    assert {world.record(n)["state"] for n in first} == set(State)
    assert {n: world.issue(n) for n in first} == first
    assert providers_asked(world) == 6


def test_a_repeat_with_another_request_is_a_conflict(world):
    world.issue()
    assert world.issue(phone="+15550100002") == Error("conflict")


def test_disclosure_is_refused_even_after_ones_own_commit(world):
    assert world.issue(replies={"disclosure": "deny"}) == Error("forbidden")
    assert world.record()["state"] == "issued"


def test_an_abandoned_issuance_is_pending_and_then_aborted(world):
    world.run(world.issuing(), {"phone": CLEAN}, until="begin")
    assert world.issue(actor=1) == pending(LEASE)
    world.now = LEASE
    assert world.issue(actor=1) == aborted("failed")
    assert providers_asked(world) == 1


def test_a_stalled_issuer_does_not_issue_stale_evidence(world):
    stalled = world.run(world.issuing(), {"phone": CLEAN}, until="begin")
    world.now = LIFETIME
    assert world.run(stalled) == aborted("denied")


@pytest.mark.parametrize(
    "doubt", [{"clean": None}, {"sim_swap": True}, {"recycled": None}, {"carrier_risk": True}]
)
def test_a_denied_attempt_is_counted_once_and_leaves_its_id_unused(world, doubt):
    assert world.issue(replies={"phone": CLEAN | doubt}) == DENIED
    world.now = 100
    assert world.issue().value["expires_at_us"] == LIFETIME
    assert {window["count"] for window in world.seen["windows"]} == {"1"}


def test_attempts_over_the_limit_reach_no_provider_and_spoil_earlier_evidence(world):
    first, _, third = world.issue(1), world.issue(2), world.issue(3)
    assert (third, providers_asked(world)) == (DENIED, 2)
    assert world.call("execute", command=initiation(11, first)) == aborted("denied")


def test_the_providers_expiry_shortens_evidence(world):
    assert world.issue(replies={"phone": CLEAN | {"expires_at_us": 7}}).value["expires_at_us"] == 7


@pytest.mark.parametrize(("now", "answer"), [(LIFETIME - 1, committed()), (LIFETIME, REFUSED)])
def test_expiry_is_exclusive(world, now, answer):
    issued = world.issue()
    world.now = now
    assert world.call("execute", command=initiation(11, issued)) == answer


@pytest.mark.parametrize("other", [{"tenant": "u"}, {"user": "bob"}, {"context": CONTEXT | {"device": "e"}}])
def test_evidence_is_bound(world, other):
    assert world.call("execute", command=initiation(11, world.issue(), **other)) == REFUSED


def test_purposes_are_not_interchangeable(world):
    assert world.call("execute", command=initiation(11, world.issue(operation=COMPLETION))) == REFUSED


def test_a_claim_serves_only_its_command_and_is_the_same_request_as_its_reference(world):
    issued = world.issue()
    by_reference = initiation(11, issued)
    claim = world.call(
        "precheck", scope=by_reference["scope"], kind="phone_reset", **by_reference["inputs"]["phone_reset"]
    )
    inputs = {"phone_reset": {"claim": claim.value, "context": CONTEXT}}
    assert world.call("execute", command=initiation(12, issued) | {"inputs": inputs}) == REFUSED
    assert world.call("execute", command=by_reference | {"inputs": inputs}) == committed()
    assert world.call("execute", command=by_reference) == committed()


def test_time_frees_no_reservation_and_a_takeover_moves_it():
    world = Resets(Evidence(), evidence=LONG_LIVED)
    issued = world.issue()
    world.call("reserve", command=initiation(11, issued))
    world.now = LEASE
    assert world.call("reserve", 1, command=initiation(12, issued)) == REFUSED
    assert world.call("reserve", 1, command=initiation(11, issued)) == reserved(2)
    assert world.call("work", id=identity(11)) == Error("lease_lost")
    assert world.call("work", 1, id=identity(11)) == committed()


def test_recovery_releases_without_a_policy_or_key_after_expiry(world):
    world.call("reserve", command=initiation(11, world.issue()))
    world.now = LEASE
    assert world.call("expire", limit=9) == Ok([])
    world.configure(1, evidence=evidence(keys=ring(2), phone=None))
    assert world.call("recover", 1, scope=scope(11, operation=INITIATION)) == aborted("failed")
    assert world.record()["state"] == "released"


def test_a_revoked_reservation_is_denied_and_stays_revoked(world):
    world.call("reserve", command=initiation(11, world.issue()))
    assert world.call("revoke", tenant="u", id=identity(1)) == Ok(None)
    assert world.call("revoke", tenant="t", id=identity(1)) == Ok("revoked")
    assert world.call("work", id=identity(11)) == aborted("denied")
    assert world.record()["state"] == "revoked"


@pytest.mark.parametrize(
    ("given", "answer", "state"),
    [({}, committed(), "finalized"), ({"code": "0"}, aborted("denied"), "released")],
)
def test_completion_spends_its_evidence_and_grant_together(world, given, answer, state):
    world.call("execute", command=initiation(11, world.issue()))
    grant = world.call("disclose", scope=scope(11, operation=INITIATION))
    assert world.call("execute", command=completion(12, world.issue(2, COMPLETION), grant, **given)) == answer
    assert world.record(2)["state"] == world.record(11)["state"] == state
    assert world.call("execute", command=completion(13, world.issue(3, COMPLETION), grant)) == REFUSED


def test_erasure_waits_for_a_terminal_state_and_the_retention(world):
    world.issue(1), world.issue(2)
    world.call("revoke", tenant="t", id=identity(1))
    world.now = LIFETIME + 99
    assert world.call("erase", limit=9) == Ok([])
    world.now += 1
    assert world.call("erase", limit=9) == Ok([identity(1)])
    assert world.issue(1) == Ok({"state": "erased"})


def test_a_record_is_pruned_only_after_its_issuer_and_consumer(world):
    world.call("reserve", command=initiation(11, world.issue()))
    world.call("revoke", tenant="t", id=identity(1))
    world.now = LEASE
    world.call("prune", keep_us=0, limit=9)
    assert world.call("prune_records", keep_us=0, limit=9) == Ok([])
    assert world.call("recover", scope=scope(11, operation=INITIATION)) == aborted("failed")
    world.call("prune", keep_us=0, limit=9)
    assert world.call("prune_records", keep_us=0, limit=9) == Ok([identity(1)])
    assert world.issue() == Error("forbidden")
    assert world.call("record_keys") == Ok({"keys": [1], "response_keys": []})


@pytest.mark.parametrize("swap", [None, identity(2)])
@pytest.mark.parametrize("column", BOUND_COLUMNS)
def test_damage_to_a_bound_column_fails_closed(world, column, swap):
    issued = world.issue()
    world.now = 1
    world.issue(2)
    world.call("damage", id=identity(1), columns=[column], swap=swap)
    unchanged = swap and column in ("tenant", "kind", "key_version")
    assert world.issue() == (issued if unchanged else UNAVAILABLE)
    assert world.call("execute", command=initiation(11, issued)) == (committed() if unchanged else REFUSED)


def test_a_damaged_response_stops_replay_but_not_use(world):
    issued = world.issue()
    world.call("damage", id=identity(1), columns=["response"], swap=None)
    assert world.call("disclose", scope=scope(1, operation=ISSUE)) == UNAVAILABLE
    assert world.call("execute", command=initiation(11, issued)) == committed()


@pytest.mark.parametrize(
    ("change", "requirement"),
    [
        ({"state": State.FINALIZED}, "EVI-36"),
        ({"state": State.RELEASED}, "EVI-39"),
        ({"state": State.ISSUED}, "EVI-51"),
        ({"consumer": identity(1)}, "EVI-29"),
        ({"consumer": "nobody"}, "EVI-28"),
        ({"generation": 2}, "EVI-34"),
    ],
)
def test_the_invariants_reject_a_record_that_leaves_its_consumer(world, change, requirement):
    world.call("reserve", command=initiation(11, world.issue()))
    record = replace(tables(world.state).records[identity(1)], **change)
    assert requirement in world.model.broken(world.state, with_record(world.state, record))


def test_the_invariants_reject_lost_rows_and_early_erasure(world):
    world.issue()
    state, held = world.state, tables(world.state)
    erased = with_record(state, held.records[identity(1)].storing("response", None))
    assert "EVI-50" in world.model.broken(state, erased)
    deleted = changed(state, records=without(held.records, identity(1)))
    assert {"EVI-03", "EVI-55"} <= set(world.model.broken(state, deleted))
    assert {"EVI-16", "EVI-17"} <= set(
        world.model.broken(state, changed(state, attempts=without(held.attempts, identity(1))))
    )


@pytest.mark.parametrize("name", ["keys", "response_keys"])
def test_a_retirement_and_a_stalled_issuer_exclude_each_other(world, name):
    world.run(world.issuing(), {"phone": CLEAN | {"clean": False}})
    world.configure(0, evidence=evidence(**{name: ring(2, 1)}))
    stalled = world.run(world.issuing(), {"phone": CLEAN}, until="commit")
    assert world.call("retire_record_key", 1, ring=name, version=2) == Ok()
    assert world.run(stalled) == aborted("failed")
    assert world.issue(2) == UNAVAILABLE

    world.issue(3, actor=1)
    assert world.call("retire_record_key", ring=name, version=1) == Error("in_use")
    assert "EVI-58" in world.model.broken(world.state, changed(world.state, retired=frozenset({(name, 1)})))
