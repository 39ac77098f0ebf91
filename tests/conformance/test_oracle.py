"""Histories that the oracle must accept and must reject, written by hand with no server."""

from dataclasses import replace

import pytest

from fencepost_conformance.clock import START
from fencepost_conformance.errors import Inconclusive, Violation
from fencepost_conformance.events import (
    Answered,
    Asked,
    ClockMoved,
    Faulted,
    Ran,
    Replied,
    Started,
    Statement,
)
from fencepost_conformance.history import Judge
from fencepost_conformance.oracle import worlds
from fencepost_model.core import Ask, Error, Model, Ok, Step
from tests.conformance.tally.suite import TallySuite

TERM = 100


class Lease(Model):
    """The state is (token, end of the lease, number of writes)."""

    def start(self, config):
        return (None, 0, 0)

    def step(self, state, now, call):
        token, until, writes = state
        match call.op:
            case "claim" if now < until:
                return Step(state, Ok(None), ("held",), after_locks="fresh")
            case "claim":
                token = call.fresh("token")
                answer = Ok({"token": token, "until": now + TERM})
                return Step((token, now + TERM, writes), answer, ("claimed",), "fresh", takeover=bool(until))
            case "write" if call.args["token"] != token:
                return Step(state, Error("lost"), ("token",))
            case "write" if now >= until:
                return Step(state, Error("lost"), ("expired",), after_locks="fresh")
            case "write":
                return Step((token, until, writes + 1), Ok(writes + 1), ("written",), after_locks="fresh")
            case "stamp":
                return Step((token, now, writes), Ok(now - START), ("stamped",))
            case "notify":
                return Step(state, Ask("send", writes, call.then("sent")), ("notified",))
            case "sent":
                return Step(state, Ok(call.reply))
        return Step(state, Ok(writes), ("read",))

    def outrun(self, before, after):
        return "timely" if after[1] < before[1] and before[0] is None else None

    def broken(self, before, after):
        return ["onwards"] if after[1] < before[1] else []


class LeaseSuite(TallySuite):
    model = Lease()


# Call n is made by actor n % 3.
def start(call, op, private=False, skew=0, **args):
    return [Started(call % 3, call, op, args, skew, private)]


def ran(call, **outcome):
    return [Ran((Statement(call % 3, call, "SQL", **outcome),))]


def commit(call, **outcome):
    return ran(call, committed=True, ended=True, **outcome)


def says(call, **answer):
    return [Answered(call % 3, call, answer)]


def clock(after):
    return [ClockMoved(START + after)]


def fault(call, name):
    return [Faulted(call % 3, call, name, "COMMIT", True)]


def lease(token, at=0):
    return {"token": token, "until": START + at + TERM}


def whole(call, op, answer, **args):
    return start(call, op, **args) + ran(call) + commit(call) + says(call, **answer)


def reads(writes, call=30):
    return whole(call, "read", {"ok": writes})


CLAIMED = whole(1, "claim", {"ok": lease("t")})
WRITING = CLAIMED + start(2, "write", token="t") + ran(2)
WAITED = CLAIMED + start(2, "write", token="t") + ran(2, blocked_by=(0,)) + clock(TERM) + ran(2, waited=True)
BEGUN = CLAIMED + start(2, "begin") + ran(2) + says(2, ok=None)
PRIVATE = BEGUN + start(5, "write", private=True, token="t") + ran(5) + says(5, ok=1)
COMMITTED = start(8, "commit", private=True) + commit(8) + says(8, ok=None)
ROLLED_BACK = start(8, "rollback", private=True) + ran(8, ended=True) + says(8, ok=None)
OVERTAKEN = (
    PRIVATE
    + start(11, "read", private=True)
    + fault(11, "timeout")
    + says(11, error="unavailable")
    + whole(3, "write", {"ok": 1}, token="t")
)
BAD_WRITE = start(14, "write", private=True, token="nobody's") + says(14, error="lost")
LATE = WRITING + fault(2, "late_commit")
BOTH = WRITING + start(3, "write", token="t") + ran(3)
TOGETHER = [Ran(commit(2)[0].statements + commit(3)[0].statements)]
OUTRUN = start(1, "stamp") + ran(1) + clock(5) + whole(2, "stamp", {"ok": 5}) + clock(6) + commit(1)
NOTIFYING = start(1, "notify") + ran(1)

ACCEPTED = {
    "a write under a live lease": WRITING + commit(2) + says(2, ok=1) + reads(1),
    "the clock is read before the lease ends and the commit comes after": (
        WRITING + clock(TERM) + commit(2) + says(2, ok=1)
    ),
    "a lease that ends during the call may be refused": WRITING
    + clock(TERM)
    + ran(2)
    + says(2, error="lost"),
    "time read after a lock wait": WAITED + says(2, error="lost"),
    "a takeover at the exact expiry": CLAIMED + clock(TERM) + whole(2, "claim", {"ok": lease("u", TERM)}),
    "unknown, and applied": WRITING + fault(2, "lost_reply") + commit(2) + says(2, unknown=True) + reads(1),
    "unknown, and not applied": WRITING + fault(2, "lost_request") + says(2, unknown=True) + reads(0),
    "unavailable after a fault": WRITING + fault(2, "timeout") + says(2, error="unavailable") + reads(0),
    "a late commit lands after its answer": (
        LATE + says(2, unknown=True) + reads(0) + commit(2, late=True) + reads(1, 33)
    ),
    "a crash before the commit": WRITING + fault(2, "crash") + reads(0),
    "a crash after the commit": WRITING + commit(2) + fault(2, "crash") + reads(1),
    "a read overlapping a write sees the old value": (
        WRITING + start(3, "read") + ran(3) + commit(2) + says(2, ok=1) + says(3, ok=0)
    ),
    "commits seen together, in one order": BOTH + TOGETHER + says(2, ok=1) + says(3, ok=2),
    "commits seen together, in the other": BOTH + TOGETHER + says(2, ok=2) + says(3, ok=1),
    "a caller's write is private until it commits": PRIVATE + reads(0) + COMMITTED + reads(1, 33),
    "a caller's rollback": PRIVATE + ROLLED_BACK + reads(0),
    "a caller sees its own write": PRIVATE + start(11, "read", private=True) + ran(11) + says(11, ok=1),
    "a refusal in a failed transaction whose row has since changed": OVERTAKEN + BAD_WRITE,
    "a reading that was outrun, and not used": OUTRUN + says(1, ok=6),
    "a question and its reply": [*NOTIFYING, Asked(1, 1, "send", 0), Replied(1, 1, "x"), *says(1, ok="x")],
    "numbers are doubles": reads(0.0),
}

REJECTED = {
    "a wrong value": (reads(1), "read"),
    "a boolean for a number": (reads(False), "read"),
    "null for an absent member": (whole(1, "claim", {"ok": lease("t") | {"extra": None}}), "claimed"),
    "a second holder": (CLAIMED + whole(2, "claim", {"ok": lease("u")}), "held"),
    "a token used twice": (CLAIMED + clock(TERM) + whole(2, "claim", {"ok": lease("t", TERM)}), "claimed"),
    "a write at the exact expiry": (
        CLAIMED + clock(TERM) + whole(2, "write", {"ok": 1}, token="t"),
        "expired",
    ),
    "a stale owner's write": (
        CLAIMED
        + clock(TERM)
        + whole(2, "claim", {"ok": lease("u", TERM)})
        + whole(3, "write", {"ok": 1}, token="t"),
        "token",
    ),
    "a write on time from before a lock wait": (WAITED + commit(2) + says(2, ok=1), "fresh"),
    "a refusal on time from before a lock wait": (
        CLAIMED
        + start(2, "claim")
        + ran(2, blocked_by=(0,))
        + clock(TERM)
        + ran(2, waited=True)
        + says(2, ok=None),
        "fresh",
    ),
    "a lost update": (BOTH + commit(2) + says(2, ok=1) + commit(3) + says(3, ok=1), "GEN-01"),
    "an order that contradicts the commits": (BOTH + commit(2) + commit(3) + says(2, ok=2), "written"),
    "success with no commit": (WRITING + fault(2, "lost_request") + says(2, ok=1), "GEN-02"),
    "success before a late commit lands": (LATE + says(2, ok=1), "GEN-02"),
    "a refusal that was applied": (
        WRITING + fault(2, "lost_reply") + commit(2) + says(2, error="unavailable") + reads(1),
        "GEN-03",
    ),
    "a refusal whose commit lands later": (
        LATE + says(2, error="unavailable") + commit(2, late=True) + reads(1),
        "GEN-03",
    ),
    "unknown with no fault": (WRITING + says(2, unknown=True), "GEN-04"),
    "unavailable with no fault": (WRITING + says(2, error="unavailable"), "GEN-04"),
    "unavailable for another call's fault": (
        BOTH + fault(3, "timeout") + says(2, error="unavailable"),
        "GEN-04",
    ),
    "an unknown outcome that changes its mind": (
        WRITING + fault(2, "lost_reply") + commit(2) + says(2, unknown=True) + reads(1) + reads(0, 33),
        "read",
    ),
    "an effect from a commit that never arrived": (
        WRITING + fault(2, "lost_request") + says(2, unknown=True) + reads(1),
        "read",
    ),
    "the application's clock": (start(1, "claim", skew=7) + commit(1) + says(1, ok=lease("t", 7)), "GEN-05"),
    "the machine's clock": (
        whole(1, "claim", {"ok": {"token": "t", "until": 1_800_000_000 * 10**6}}),
        "GEN-05",
    ),
    "a deadlock": (WRITING + ran(2, result="error 40P01"), "GEN-06"),
    "a transaction left open": ([*WRITING, replace(says(2, ok=1)[0], left_open=True)], "GEN-07"),
    "a session timeout": (
        [*start(1, "read"), Ran((Statement(1, 1, "SET lock_timeout = '1s'"),))],
        "GEN-08",
    ),
    "a question inside a transaction": ([*NOTIFYING, Asked(1, 1, "send", 0, nested=True)], "GEN-09"),
    "the wrong question": ([*NOTIFYING, Asked(1, 1, "send", 5)], "notified"),
    "a question skipped": (NOTIFYING + says(1, ok="x"), "notified"),
    "committing the caller's transaction": (
        BEGUN + start(5, "write", private=True, token="t") + commit(5),
        "GEN-11",
    ),
    "a private write seen by another": (PRIVATE + reads(1), "read"),
    "a rolled-back write that stays": (PRIVATE + ROLLED_BACK + reads(1), "read"),
    "a refusal in a live transaction whose row has changed": (
        PRIVATE + whole(3, "write", {"ok": 1}, token="t") + BAD_WRITE,
        "GEN-12",
    ),
    "a write in a failed transaction whose row has since changed": (
        OVERTAKEN + start(14, "write", private=True, token="t") + ran(14) + says(14, ok=2),
        "GEN-12",
    ),
    "a commit of a failed transaction whose row has since changed": (OVERTAKEN + COMMITTED, "GEN-12"),
    "a write by a reading that was outrun": (OUTRUN + says(1, ok=0), "timely"),
    "a read in a failed transaction whose row has since changed": (
        OVERTAKEN + start(14, "read", private=True) + says(14, ok=1),
        "GEN-12",
    ),
    "a model whose old reading breaks its own invariant": (
        start(2, "stamp") + CLAIMED + clock(TERM) + commit(2),
        "onwards",
    ),
    "a model that breaks its own invariant": (CLAIMED + start(2, "stamp") + commit(2), "onwards"),
    "a row changed under the caller": (
        PRIVATE + whole(3, "write", {"ok": 1}, token="t") + COMMITTED,
        "GEN-12",
    ),
}


def judged(history):
    judge = Judge(LeaseSuite(), {})
    for event in history:
        judge.see(event)
    return judge


@pytest.mark.parametrize("name", ACCEPTED)
def test_accepts(name):
    assert judged(ACCEPTED[name]).oracle.worlds


@pytest.mark.parametrize("name", REJECTED)
def test_rejects_at_the_last_event_and_names_the_requirement(name):
    history, requirement = REJECTED[name]
    judge = judged(history[:-1])
    with pytest.raises(Violation) as caught:
        judge.see(history[-1])
    assert caught.value.requirement == requirement


def test_a_requirement_is_exercised_only_if_every_explanation_took_its_branch():
    unsure = WRITING + fault(2, "lost_reply") + commit(2) + says(2, unknown=True)
    assert "written" not in judged(unsure).oracle.noted("exercised")
    assert "written" in judged(unsure + reads(1)).oracle.noted("exercised")


def test_running_out_of_worlds_is_inconclusive(monkeypatch):
    monkeypatch.setattr(worlds, "MAX_WORLDS", 2)
    with pytest.raises(Inconclusive):
        judged(BOTH + TOGETHER)
