"""What the evidence suites' verdict alone does not show."""

import pytest

from fencepost_conformance import events, suites
from fencepost_conformance.driver import DriverCommand
from fencepost_conformance.explore import Explorer
from fencepost_conformance.rig import rig
from fencepost_conformance.search.runner import Runner
from fencepost_conformance.suites.evidence import damage, resets
from fencepost_model.captcha.tokens import Claiming
from fencepost_model.commands.participant import Go
from fencepost_model.evidence.using import Using
from fencepost_spec.commands import Vote
from fencepost_spec.evidence import ATTEMPT_DAMAGE, BOUND_COLUMNS


@pytest.mark.parametrize("name", ["evidence", "captcha"])
def test_every_column_really_is_altered_and_swapped(name, server):
    """The model lets a driver refuse to do damage, so a pass does not prove that ours did any."""
    suite, done = suites.load(name), set()
    with rig(suite, server, DriverCommand()) as scheduler:
        for tour in suite.for_sample(damage.each_column_altered, damage.each_column_swapped):
            with Runner(suite, scheduler, strict=True).history() as history:
                tour(history)
            answers = {e.call: e.answer for e in history.events if isinstance(e, events.Answered)}
            for e in history.events:
                if isinstance(e, events.Started) and e.op == "damage" and answers[e.call] == {"ok": True}:
                    done.add((*e.args["columns"], bool(e.args["swap"])))
    assert done >= {(column, swap) for column in (*BOUND_COLUMNS, "response") for swap in (False, True)}


def test_every_part_of_an_attempt_really_is_damaged(server):
    suite = suites.load("evidence")
    with rig(suite, server, DriverCommand()) as scheduler, Runner(suite, scheduler).history() as history:
        resets.damaged_attempt(history)
    assert list(history.state.audit.values()).count("denied") == len(ATTEMPT_DAMAGE)


def flaws(name, nth):
    suite = suites.load(name)
    return {flaw.requirement for flaw in Explorer(suite, suite.bounds()[nth]).run(max_states=4000).flaws}


def test_exploring_finds_a_release_that_does_nothing(monkeypatch):
    monkeypatch.setattr(Using, "release", lambda self, state, now, row: Go(state))
    assert "EVI-39" in flaws("evidence", 2)


def test_exploring_finds_the_dead_end_of_a_revoked_record_that_cannot_vote(monkeypatch):
    def vote(self, state, row):
        record = self._held(state, row)
        return Vote.NOT_COMMITTED if record.state == "reserved" else Vote.UNKNOWN, ()

    monkeypatch.setattr(Using, "vote", vote)
    assert flaws("evidence", 2) == {"EVI-40"}


def test_exploring_finds_a_stalled_issuer_that_writes_under_a_retired_key(monkeypatch):
    monkeypatch.setattr("fencepost_model.evidence.issuing.stale", lambda state, settings: False)
    assert "EVI-59" in flaws("evidence", 3)


def test_exploring_finds_a_token_that_wins_twice(monkeypatch):
    reserve = Claiming.reserve
    monkeypatch.setattr(
        Claiming, "reserve", lambda self, state, *rest: reserve(self, self.holding(state, self.empty), *rest)
    )
    assert "CAP-09" in flaws("captcha", 0)
