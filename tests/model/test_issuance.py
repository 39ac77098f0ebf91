import json
from pathlib import Path

import pytest

import fencepost_spec
from fencepost_model.core import Call, Error, Ok, Symbol, freeze
from fencepost_model.issuance import IssuanceModel, invariants
from fencepost_model.issuance.validation import is_valid_record
from fencepost_spec.canonical import plain_json
from fencepost_spec.issuance import LEASE_MS, MAX_REQUEST_ID_BYTES, Code
from fencepost_spec.protocol import decode

VECTORS = Path(fencepost_spec.__file__).with_name("vectors")
MODEL = IssuanceModel()


def traces(file):
    lines = map(decode, (VECTORS / file).read_text().splitlines())
    return {trace["name"]: trace["steps"] for trace in lines if trace["suite"] == "issuance"}


RECORDED, QUIRKS = traces("issuance.jsonl"), traces("quirks.jsonl")
INPUT = RECORDED["reserve/idempotency"][0]["args"]["input"]
ID = INPUT["request"]["requestId"]


class Run:
    """Takes the model's preferred step for each call, with tokens spelled as in the vectors."""

    def __init__(self):
        self.state, self.tokens, self.calls = MODEL.start({}), {}, 0

    def options(self, op, args, at_ms=0):
        self.calls += 1
        if "token" in args:
            args = {**args, "token": self.tokens.get(args["token"], args["token"])}
        return MODEL.step(self.state, at_ms * 1000, Call(self.calls, 0, op, freeze(args)))

    def play(self, step):
        op = "corrupt" if step["op"] == "put_row" else step["op"]
        taken = self.options(op, step["args"], step["at_ms"])[0]
        assert not list(MODEL.broken(self.state, taken.state))
        self.state = taken.state
        if isinstance(taken.then, Error):
            return {"error": taken.then.code}
        record = taken.then.value
        assert record is None or is_valid_record(record)
        if record and isinstance(token := record.get("leaseToken"), Symbol):
            if token not in self.tokens.values():
                self.tokens[f"$token{len(self.tokens) + 1}"] = token
            record = {**record, "leaseToken": next(k for k, v in self.tokens.items() if v == token)}
        return {"ok": record}


def spelled(value):
    return json.dumps(plain_json(value, 40), sort_keys=True)


def differences(steps):
    run = Run()
    answers = [run.play(step) for step in steps]
    return {n: answers[n] for n, step in enumerate(steps) if spelled(answers[n]) != spelled(step["expect"])}


@pytest.mark.parametrize("name", RECORDED)
def test_vectors(name):
    assert differences(RECORDED[name]) == {}


REFUSED, NOTHING = {"error": Code.DATA_INVALID}, {"ok": None}


@pytest.mark.parametrize(
    ("name", "ours"),
    [
        ("clock/before_epoch", {}),
        ("storage/damaged_and_legacy_rows", {}),
        ("canonical/depth_limit", {1: REFUSED, 2: NOTHING}),
        ("postgres/unstorable_text", {0: REFUSED, 1: REFUSED, 2: REFUSED, 3: NOTHING}),
    ],
)
def test_quirks_differ_only_where_the_page_says(name, ours):
    assert differences(QUIRKS[name]) == ours


def test_the_originals_deep_record_is_allowed_and_reported():
    run = Run()
    for step in QUIRKS["canonical/depth_limit"][1:3]:
        expected = Ok(step["expect"]["ok"]) if "ok" in step["expect"] else Error(step["expect"]["error"])
        [taken] = [s for s in run.options(step["op"], step["args"], step["at_ms"]) if s.then == expected]
        assert taken.breaks == "ISS-08"
        run.state = taken.state


@pytest.mark.parametrize(("extra", "because"), [("", "ISS-01"), ("x", "ISS-08")])
def test_the_request_id_limit_counts_bytes(extra, because):
    request = {**INPUT["request"], "requestId": "é" * (MAX_REQUEST_ID_BYTES // 2) + extra}
    assert Run().options("reserve", {"input": {**INPUT, "request": request}})[0].because[0] == because


def test_a_claim_may_give_up_only_once_its_lease_is_over():
    run = Run()
    run.play({"op": "reserve", "args": {"input": INPUT}, "at_ms": 0})
    _, slow = run.options("claim", {"requestId": ID})
    assert MODEL.step(run.state, LEASE_MS * 1000 - 1, slow.then) == []
    assert MODEL.step(run.state, LEASE_MS * 1000, slow.then)[0].then == Ok(None)


def test_only_a_schema_that_was_missing_excuses_a_failure_to_create_it():
    call = Call(1, 0, "ensure_schema", {})
    assert [step.breaks for step in MODEL.step(MODEL.start({}), 0, call)] == [None]
    assert [step.breaks for step in MODEL.step(MODEL.start({"installed": False}), 0, call)] == [
        None,
        "ISS-47",
    ]


FULL = next(
    record
    for step in RECORDED["resubmit/limit_32"]
    if len((record := step["expect"].get("ok") or {}).get("previousSubmissions", [])) == 31
)
CONFIRMED = next(
    record
    for step in RECORDED["lifecycle/every_action_in_every_phase"]
    if (record := step["expect"].get("ok") or {}).get("phase") == "confirmed"
)
SAVED = [*FULL["previousSubmissions"], FULL["submission"]]
LATER = {"updatedAtMs": FULL["leaseUntilMs"]}


@pytest.mark.parametrize(
    ("old", "change", "requirement"),
    [
        (FULL, {"leaseToken": "other"}, "ISS-13"),
        ({**FULL, "nextAttemptAtMs": 2**50}, {"leaseToken": "other", **LATER}, "ISS-14"),
        ({**FULL, "phase": "blocked"}, {}, "ISS-15"),
        (FULL, LATER, "ISS-26"),
        (FULL, {"phase": "prepared"}, "ISS-27"),
        (FULL, {"preparation": CONFIRMED["preparation"]}, "ISS-28"),
        (FULL, {"previousSubmissions": SAVED[1:-1]}, "ISS-33"),
        (CONFIRMED, {"previousSubmissions": [CONFIRMED["submission"]]}, "ISS-34"),
        (FULL, {"previousSubmissions": SAVED, "submission": CONFIRMED["submission"]}, "ISS-35"),
        (CONFIRMED, {"receipt": {**CONFIRMED["receipt"], "blockNumber": 1}}, "ISS-36"),
        (FULL, {"phase": "confirmed", "receipt": CONFIRMED["receipt"]}, "ISS-38"),
        (FULL, {"revision": FULL["revision"]}, "ISS-44"),
        (FULL, {"createdAtMs": 1}, "ISS-44"),
    ],
)
def test_each_invariant_can_fail(old, change, requirement):
    new = {**old, "revision": old["revision"] + 1, **change}
    assert list(invariants.broken_by(old, new)) == [requirement]


def test_a_call_that_claims_twice_gets_two_tokens():
    run = Run()
    run.play({"op": "reserve", "args": {"input": INPUT}, "at_ms": 0})
    call = Call(2, 0, "claim", freeze({"requestId": ID}))
    first = MODEL.step(run.state, 0, call)[0]
    second = MODEL.step(first.state, LEASE_MS * 1000, call)[0]
    assert first.then.value["leaseToken"] != second.then.value["leaseToken"]
    assert not list(MODEL.broken(first.state, second.state))
