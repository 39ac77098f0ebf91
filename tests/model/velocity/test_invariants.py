"""Random schedules of the model alone, with crashes and losses, and proof that each invariant can fail."""

import random

import pytest

from fencepost_model.core import Call, without
from fencepost_model.velocity import attempt, invariants, supervisor
from fencepost_model.velocity.machine import _STEPS, LOSSES
from fencepost_model.velocity.state import Stage
from fencepost_model.window import Window
from fencepost_spec.velocity import LaneState, Outcome
from tests.model.velocity.fleet import LEASE, LIFE, SKEW, WINDOW, Broken, Fleet


def walk(seed):
    rng = random.Random(seed)
    fleet, calls = Fleet(page=rng.choice((1, 2))), {}
    fleet.call("valkey_clock", ahead_us=rng.choice((0, SKEW, -SKEW)))
    for _ in range(250):
        actor, luck = rng.randrange(3), rng.random()
        if luck < 0.01:
            fleet.call(rng.choice(list(LOSSES)))
        elif luck < 0.03:
            calls.pop(actor, None)
        elif luck < 0.08:
            fleet.now += rng.choice((1, 1, 3, LEASE - 1, LEASE, WINDOW - LEASE))
        else:
            call = calls.pop(actor, None) or some_call(fleet, actor, rng)
            faulted = fleet.model.interrupted(fleet.state, call) if luck < 0.1 else []
            steps = faulted or [step for step in fleet.options(call) if not step.breaks]
            if isinstance(then := fleet.take(rng.choice(steps)), Call):
                calls[actor] = then
    return fleet


def some_call(fleet, actor, rng):
    healthy = fleet.scope.lane and fleet.scope.lane.healthy(fleet.now)
    if rng.random() < 0.06:
        return fleet.begin(rng.choice(("invalidate", "prune")), actor, limit=2)
    if rng.random() < (0.7 if healthy else 0.05):
        keys, window = rng.choice(((1,), (2, 1))), rng.choice((WINDOW, 4))
        return fleet.intend(str(rng.randrange(12)), keys=keys, window=window, actor=actor)
    return fleet.begin("supervise", actor, owner=rng.choice("aaab"))


def test_the_invariants_hold_and_the_lane_heals_by_itself_once_faults_stop():
    assumed = 0
    for seed in range(150):
        fleet = walk(seed)
        fleet.now += LEASE
        assert fleet.recover("fresh")[-1] == "activated"
        assert fleet.attempt("last")[0] >= 1
        assumed += any(record.assumed for record in fleet.scope.journal.values())
    assert assumed > 20


def never_assume(monkeypatch):
    monkeypatch.setattr("fencepost_model.velocity.state.Scope.unresolved", lambda scope, now: [])


def never_restore(monkeypatch):
    monkeypatch.setattr(supervisor, "restored", lambda counters, records, now: counters)


def accept_superseded_results(monkeypatch):
    def result(scope, rules, now, call):
        memo = call.memo._replace(generation=scope.lane.generation)
        return attempt.result(scope, rules, now, call.then("result", memo)) or attempt.refuse(scope, "final")

    monkeypatch.setitem(_STEPS, "result", result)


@pytest.mark.parametrize("mistake", [never_assume, never_restore, accept_superseded_results])
def test_the_walks_expose_a_wrong_design(mistake, monkeypatch):
    mistake(monkeypatch)
    with pytest.raises(Broken, match=r"VEL-35|VEL-39|VEL-50"):
        for seed in range(2000):
            walk(seed)


def test_each_invariant_can_fail():
    fleet = Fleet()
    fleet.recover()
    fleet.attempt("a", limit=1)
    good = fleet.scope
    record, lane, valkey = good.journal["a"], good.lane, good.valkey
    ((alias, debit),) = good.last_debit.items()
    damaged = good.having(record._replace(damaged=True))
    again = good._replace(last_debit=good.last_debit | {alias: debit._replace(at=debit.at + 1)})
    lowered = valkey._replace(counters=valkey.counters | {alias: Window(0, 0, debit.window.end)})
    unconfirmed = valkey._replace(marker=valkey.marker._replace(stage=Stage.PUBLISHED))
    changes = {
        "every_debit_has_an_intent": (good, good._replace(debited=good.debited | {("b", LIFE)})),
        "an_attempt_is_debited_once": (good, again),
        "outcomes_tell_the_truth": (good, good.having(record._replace(outcome=Outcome.NOT_COMMITTED))),
        "no_count_is_lost": (good, again),
        "no_more_are_allowed_than_the_limit": (good, good.having(record._replace(id="b"))),
        "results_are_final": (good, good.having(record._replace(outcome=Outcome.UNKNOWN))),
        "damage_is_never_resealed": (damaged, good),
        "pruning_takes_nothing_that_replay_reads": (good, good._replace(journal=without(good.journal, "a"))),
        "counters_never_fall_in_an_epoch": (good, good._replace(valkey=lowered)),
        "generations_only_grow": (good, good._replace(lane=lane._replace(generation=0))),
        "epochs_never_come_back": (good._replace(valkey=valkey._replace(marker=None)), good),
        "a_closed_lane_has_applied_everything": (
            good,
            good._replace(lane=lane._replace(state=LaneState.CLOSED)),
        ),
        "a_healthy_lane_has_a_confirmed_marker": (good, good._replace(valkey=unconfirmed)),
    }
    for holds in invariants.INVARIANTS:
        assert holds(good, good)
        assert not holds(*changes[holds.__name__])
