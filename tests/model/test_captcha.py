import pytest

from fencepost_model.captcha.model import Captcha
from fencepost_model.captcha.tokens import CLAIMING
from fencepost_model.core import UNAVAILABLE, Error, Ok
from fencepost_model.evidence.model import DENIED, REFUSED
from fencepost_spec.captcha import ISSUE, MAX_SKEW_US, TOKEN_LIFE_US
from fencepost_spec.commands import SECOND
from fencepost_spec.evidence import INITIATION
from tests.model.coordinator import aborted, committed, identity, ring, scope
from tests.model.one_use import Resets, initiation

PLACE = {"hostname": "example.com", "origin": None, "action": "login"}
PROFILE = {
    "name": "p",
    "provider": "turnstile",
    "site": "s",
    "min_score": 0.5,
    "max_age_us": 200 * SECOND,
} | PLACE
SOLVED = {"solved": True, "score": 0.5, "solved_at_us": 0, "expires_at_us": None} | PLACE
FLOW = {"kind": "pre_auth", "challenge": "c", "request": "0" * 64, "preauth": "p"}
ADMINISTRATOR = {"kind": "administrator", "challenge": "c", "request": "0" * 64}


def captcha(*versions):
    return {"keys": ring(*versions), "profiles": [PROFILE]}


@pytest.fixture
def world():
    counters = {
        "keys": ring(1),
        "operations": {INITIATION: "credential"},
        "signals": {"op": ["captcha"], INITIATION: ["velocity", "captcha"]},
        "credential": {"limit": 1},
    }
    return Resets(Captcha(), captcha=captcha(1), counters=counters)


def solve(world, n=1, token="token", flow=FLOW, operation="op", tenant="t", **report):
    request = {"operation": operation, "context": flow, "profile": "p", "token": token}
    issuing = scope(n, operation=ISSUE, tenant=tenant)
    return world.call("issue", scope=issuing, request=request, replies={"captcha": SOLVED | report})


def carrying(issued, flow=FLOW):
    return {"captcha": {"reference": issued.value["reference"], "context": flow}}


@pytest.mark.parametrize(
    "report",
    [
        {"solved": False},
        {"solved_at_us": None},
        {"origin": "x"},
        {"action": None},
        {"score": 0.49},
        {"solved_at_us": MAX_SKEW_US + 1},
    ],
)
def test_a_denied_token_can_be_tried_again(world, report):
    assert solve(world, **report) == DENIED
    assert solve(world).value["state"] == "issued"


@pytest.mark.parametrize(
    ("report", "expiry"),
    [({}, 120 * SECOND), ({"expires_at_us": 5}, 5), ({"solved_at_us": -199 * SECOND}, SECOND)],
)
def test_the_earliest_expiry_wins(world, report, expiry):
    assert solve(world, **report).value["expires_at_us"] == expiry


def test_a_token_wins_once_across_rotation_and_erasure(world):
    solve(world)
    world.now = 999 * SECOND
    world.call("expire", limit=1)
    assert world.call("erase", limit=1).value == (identity(1),)
    world.configure(0, captcha=captcha(2, 1))
    assert solve(world, 2, solved_at_us=world.now) == REFUSED


def test_an_aborted_issuance_has_still_spent_its_token(world):
    assert solve(world, expires_at_us=0) == aborted("denied")
    assert solve(world, 2) == REFUSED


def test_a_token_is_exact_and_belongs_to_its_tenant(world):
    answers = [solve(world), solve(world, 2, token="token "), solve(world, 3, tenant="u")]
    assert [answer.value["state"] for answer in answers] == ["issued"] * 3
    assert solve(world, token="other") == Error("conflict")


def test_a_ring_that_omits_a_recorded_key_fails_closed(world):
    solve(world)
    world.configure(0, captcha=captcha(2))
    assert solve(world, 2) == UNAVAILABLE


@pytest.mark.parametrize(("flow", "answer"), [(FLOW, committed()), (ADMINISTRATOR, REFUSED)])
def test_only_an_administrator_flow_binds_the_actor(world, flow, answer):
    command = {"scope": scope(11, actor="bob"), "inputs": carrying(solve(world, flow=flow), flow)}
    assert world.call("execute", command=command) == answer


def test_a_required_captcha_cannot_be_left_out(world):
    assert world.call("execute", command={"scope": scope(11)}) == Error("invalid")


def test_counters_phone_evidence_and_captcha_are_spent_together_or_not_at_all(world):
    for n, answer, state in ((1, committed(), "finalized"), (3, aborted("denied"), "issued")):
        command = initiation(10 + n, world.issue(n))
        command["inputs"] |= carrying(solve(world, n + 1, f"token {n}", operation=INITIATION))
        command["inputs"]["counters"] = {"session": "s", "network": "192.0.2.1"}
        assert world.call("execute", command=command) == answer
        assert world.record(n)["state"] == world.record(n + 1)["state"] == state


def test_a_pruned_token_is_too_old_to_win_again(world):
    solve(world)
    for world.now, pruned in ((TOKEN_LIFE_US - 1, []), (TOKEN_LIFE_US, [identity(1)])):
        assert world.call("prune_tokens", keep_us=0, limit=9) == Ok(pruned)
    assert solve(world, 2) == DENIED


def test_a_key_retires_only_when_every_winner_has_a_newer_one(world):
    site = {"tenant": "t", "provider": "turnstile", "site": "s", "version": 1}
    solve(world)
    assert world.call("retire_token_key", **site) == Error("conflict")
    world.now = TOKEN_LIFE_US
    world.configure(0, captcha=captcha(2, 1))
    solve(world, 2, "second", solved_at_us=world.now)
    assert world.call("retire_token_key", **site) == Error("in_use")
    world.call("prune_tokens", keep_us=0, limit=9)
    assert world.call("retire_token_key", **site) == Ok()
    world.configure(0, captcha=captcha(2))
    assert solve(world, 3, "second", solved_at_us=world.now) == REFUSED


def test_the_invariants_reject_an_issuance_that_won_no_token(world):
    before = world.state
    solve(world)
    assert "CAP-09" in world.model.broken(before, CLAIMING.forget(world.state, identity(1)))
