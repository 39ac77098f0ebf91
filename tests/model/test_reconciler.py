"""The vectors' own traces are replayed on this model by tests/conformance/test_cli.py."""

from dataclasses import replace

import pytest

from fencepost_conformance.suites.issuance import samples
from fencepost_model.core import UNAVAILABLE, Ask, Call, Ok, Step, freeze
from fencepost_model.issuance import Journal
from fencepost_model.reconciler import ReconcilerModel, Recovery, passes
from fencepost_spec.protocol import decode
from fencepost_spec.reconciler import Flag
from tests.model.test_issuance import VECTORS

MODEL = ReconcilerModel()
NOW = 2_000_000_000 * 10**6
HOUR = 3_600 * 10**6
PENDING = {
    "status": 202,
    "headers": {"content-type": "application/json"},
    "body": '{"success":true,"protocolVersion":2,"status":"pending","reason":"receipt_pending"}',
}
URL_QUIRKS = [
    trace
    for trace in map(decode, (VECTORS / "quirks.jsonl").read_text().splitlines())
    if trace["name"].startswith("url/")
]


def holding(phase, saved=1):
    return Recovery(Journal().save(freeze(samples.a_record("r", phase, NOW, saved))))


def turn(state, now, reply):
    """Run one undisturbed turn. Gives the state after it and its questions."""
    at, asked = Call(now, 0, "work", freeze({"publish": "ok", "alone": True})), []
    while not isinstance(at, Ok):
        if isinstance(at, Ask):
            asked.append(at)
            at = replace(at.then, reply=freeze(reply(at)))
        steps = MODEL.step(state, now, at)
        step = steps if isinstance(steps, Step) else steps[0]
        assert not list(MODEL.broken(state, step.state))
        state, at = step.state, step.then
    return state, asked


@pytest.mark.parametrize("trace", URL_QUIRKS, ids=lambda trace: trace["name"])
def test_gateway_urls(trace):
    [step] = trace["steps"]
    url = step["args"]["read_url"].replace("gateway.example", "127.0.0.1")
    begun = passes.begin(freeze(step["args"]["record"]), url)
    paths = [begun.request["path"]] if begun.waiting else []
    assert paths == [request["path"] for request in step["expect"]["ok"]["requests"]]


def never_mined(now):
    signed = samples.a_submission("r", 0, now // 10**6 + 1)
    return lambda ask: {"gateway": PENDING, "policy": "allow", "sign": signed, "broadcast": True}[ask.name]


def test_an_attempt_is_added_only_after_every_saved_one_was_asked_about():
    state = holding("submitted")
    for saved in range(1, 33):
        now = NOW + saved * HOUR
        state, asked = turn(state, now, never_mined(now))
        deadlines = {ask.args["body"]["operation"]["deadline"] for ask in asked if ask.name == "gateway"}
        assert len(deadlines) == saved
    assert state.flags == {"r": Flag.SUBMISSION_LIMIT}
    assert {ask.name for ask in asked} == {"gateway"}


def test_while_the_gateway_stalls_each_attempt_comes_to_the_front():
    state, first = holding("submitted", saved=5), set()
    for hours in range(1, 6):
        state, [ask] = turn(state, NOW + hours * HOUR, lambda ask: {**PENDING, "delayMs": 10_000})
        first.add(ask.args["body"]["operation"]["nonce"])
    assert len(first) == 5


def test_only_a_worker_that_is_alone_has_to_find_due_work():
    def may_idle(alone):
        steps = MODEL.step(holding("reserved"), NOW, Call(1, 0, "work", frozendict(alone=alone)))
        return Ok(None) in [step.then for step in steps]

    assert may_idle(alone=False)
    assert not may_idle(alone=True)


def test_a_failed_write_other_than_publication_ends_the_turn():
    assert [step.then for step in MODEL.interrupted(Recovery(), Call(1, 0, "write", {}))] == [UNAVAILABLE]


@pytest.mark.parametrize(
    ("phase", "change", "requirement"),
    [
        ("completed", {}, "REC-40"),
        ("confirmed", {"publications": (("r", "0x1"),)}, "REC-40"),
        ("completed", {"publications": (("r", "0x1"), ("r", "0x1"))}, "REC-40"),
        ("submitted", {"flags": frozendict(r=Flag.REVOKED)}, "REC-33"),
    ],
)
def test_each_invariant_can_fail(phase, change, requirement):
    assert list(MODEL.broken(Recovery(), replace(holding(phase), **change))) == [requirement]
