"""The wire rules, fault coverage and exploration of the three suites built on the coordinator."""

import copy
from dataclasses import replace
from itertools import product

import pytest

from fencepost_conformance import events, suites
from fencepost_conformance.driver import DriverCommand
from fencepost_conformance.explore import Explorer
from fencepost_conformance.history import Judge
from fencepost_conformance.rig import rig
from fencepost_conformance.search import races
from fencepost_conformance.search.runner import Runner
from fencepost_conformance.suite import Pick
from fencepost_conformance.suites.commands.calls import execute
from fencepost_conformance.suites.counters import tours
from fencepost_conformance.suites.counters.calls import attempt
from fencepost_conformance.suites.counters.suite import MAX_TRIPS, round_trips
from fencepost_model.commands.model import Commands
from fencepost_model.commands.participant import Go
from fencepost_model.commands.witness import Witness
from fencepost_model.counters.model import COUNTING, Counters
from fencepost_model.counters.participant import Counting
from fencepost_model.lockouts.model import Lockouts
from fencepost_model.lockouts.participants import CHANGING, Enforcing


def played(name, server, script):
    suite = suites.load(name)
    with (
        rig(suite, server, DriverCommand()) as scheduler,
        Runner(suite, scheduler).history() as history,
    ):
        script(history)
    return history


def first_repeat_and_second(history):
    for n in (1, 1, 2):
        history.call(0, execute(attempt(n)))


@pytest.mark.parametrize("name", ["counters", "lockouts"])
def test_a_counted_command_takes_at_most_six_round_trips(name, server):
    history = played(name, server, first_repeat_and_second)
    assert len(round_trips(history)) == 2
    assert max(round_trips(history)) <= MAX_TRIPS == 6


def test_stalled_work_holds_up_nobody(server):
    history = played("counters", server, tours.neighbours_of_work)
    ran = [s for event in history.events if isinstance(event, events.Ran) for s in event.statements]
    assert not any(statement.blocked_by for statement in ran)
    assert {"CMD-40", "CMD-41"} <= history.judge.rules.exercised


def kinds_of_change(op, before, after):
    """What the transaction that leads from one state to the other did."""
    for command, new in after.commands.items():
        old = before.commands.get(command)
        if not old:
            yield f"{op}: reservation, {new.state}"
        elif new.generation > old.generation:
            yield f"{op}: takeover"
        elif new.pruned and not old.pruned:
            yield f"{op}: tombstone"
        elif new.closer and not old.closer:
            yield f"{op}: {'recovery' if new.closer.generation is None else new.state}"
    if before.commands == after.commands and (before.outbox, before.tables) != (after.outbox, after.tables):
        yield op


def progress(state):
    return len(state.audit) + sum(row.generation for row in state.commands.values())


def lost_replies(history):
    """The kinds of transaction whose reply this history lost, as the model sees them."""
    if not any(isinstance(e, events.Faulted) and e.fault == "lost_reply" for e in history.events):
        return
    judge, ops, lost = Judge(history.suite, history.settings), {}, None
    for event in history.events:
        before = {world.state for world in judge.oracle.worlds}
        judge.see(event)
        if isinstance(event, events.Started):
            ops[event.call] = event.op
        elif isinstance(event, events.Faulted) and event.fault == "lost_reply" and event.at_commit:
            lost = ops[event.call]
        elif isinstance(event, events.Ran) and lost:
            latest = max(before, key=progress)
            for state in {world.state for world in judge.oracle.worlds} - before:
                yield from kinds_of_change(lost, latest, state)
            lost = None


KINDS = {
    "commands": {
        "execute: reservation, pending",
        "execute: committed",
        "reserve: takeover",
        "work: aborted",
        "recover: recovery",
        "sweep: recovery",
        "drain",
        "prune: tombstone",
        "anonymise: tombstone",
    },
    "counters": {
        "execute: reservation, pending",
        "execute: committed",
        "reserve: reservation, aborted",
        "reserve: takeover",
        "work: aborted",
        "recover: recovery",
        "probe: reservation, aborted",
        "prune_windows",
        "record_ring",
        "retire_key",
    },
    "lockouts": {
        "change: reservation, pending",
        "change: committed",
        "change: aborted",
        "recover_change: recovery",
        "raise_epoch",
    },
}


@pytest.mark.parametrize("name", KINDS)
def test_every_run_loses_the_reply_to_every_kind_of_transaction(name, server):
    """Plays just the lost replies among the histories that no seed changes."""
    seen, sides = set(), []
    suite = copy.copy(suites.load(name))
    suite.review = lambda history: seen.update(lost_replies(history))
    with rig(suite, server, DriverCommand()) as scheduler:
        runner = Runner(suite, scheduler)
        for (number, race), actor in product(enumerate(suite.races()), (0, 1)):
            races.probe(runner, number, race, actor, sides)
        for side, duel in races.certain(sides, suite.timeless):
            if duel.fault == "lost_reply":
                races.duel(runner, side, duel, Pick())
        for tour in (
            tour for tour in suite.tours() if getattr(tour, "func", tour).__name__.startswith("lost_")
        ):
            with runner.history() as history:
                tour(history)
    assert KINDS[name] - seen == set()


class NeverTakesOver(Commands):
    def may_take_over(self, job):
        return False


class Recharging(Counting):
    def take_over(self, state, now, job):
        return self.reserve(state, now, job)


class ChargesEveryGeneration(Counters):
    participants = (Recharging(), Witness())


class Unguarded(Enforcing):
    def finalize(self, state, now, job):
        return Go(state)


class ChecksWithoutTheGuard(Lockouts):
    participants = (COUNTING, Unguarded(), Witness(), CHANGING)


@pytest.mark.parametrize(
    ("name", "model", "requirement"),
    [
        ("commands", NeverTakesOver, "CMD-10"),
        ("counters", ChargesEveryGeneration, "CNT-19"),
        ("lockouts", ChecksWithoutTheGuard, "LCK-03"),
    ],
)
def test_exploring_finds_the_flaw_in_a_wrong_model(name, model, requirement):
    suite = copy.copy(suites.load(name))
    suite.model = model()
    search = Explorer(suite, replace(suite.bounds()[0], max_calls=2, max_faults=0)).run()
    assert requirement in {flaw.requirement for flaw in search.flaws}
