"""Openings, which reach a state to go on from, and races, which pair two calls there."""

from fencepost_conformance.suites.commands.calls import (
    KEEP,
    PATIENCE,
    Json,
    Pair,
    Run,
    anonymise,
    command,
    drain,
    effect,
    execute,
    prune,
    recover,
    rescoped,
    reserve,
    sweep,
    to_lease_end,
    witnessed,
    work,
)
from fencepost_spec.commands import Reason

ONE, TWO = witnessed(command(1)), witnessed(command(2))
DOUBTS = ("unknown", "committed", "error", "broken")
REFUSALS = ("reserve", "deny", "take_over", "check", "recheck", "finalize", "fail", "commit")
FAILURES = (*(reason.value for reason in Reason), "swallow", "commit", "slow", "unknown")


def altered(of: Json) -> tuple[Json, ...]:
    """Other requests under the same ID."""
    payload = {**of.get("payload", {}), "more": 1}
    return {**of, "payload": payload}, rescoped(of, tenant="initech"), rescoped(of, actor="eve")


# Openings


def reserved(history: Run) -> None:
    history.call(0, reserve(ONE))


def lapsed(history: Run) -> None:
    reserved(history)
    to_lease_end(history, ONE)


def abandoned(history: Run) -> None:
    history.call(0, reserve(TWO))
    reserved(history)
    to_lease_end(history, ONE, PATIENCE)


def two_events(history: Run) -> None:
    history.call(0, execute(ONE))
    history.call(0, execute(command(2, event="app.noted.v1")))


def old_receipts(history: Run) -> None:
    two_events(history)
    to_lease_end(history, ONE, KEEP)


OPENINGS = (reserved, lapsed, abandoned, two_events, old_receipts)


# Races. The first call of each `op` gets every fault, so in this order every kind of transaction does.


def takeover_against_recovery(history: Run) -> Pair:
    lapsed(history)
    return reserve(ONE), recover(ONE)


def two_first_attempts(history: Run) -> Pair:
    return execute(ONE), reserve(ONE)


def abort_against_recovery(history: Run) -> Pair:
    reserved(history)
    return work(ONE, effect("conflict")), recover(ONE)


def work_against_takeover(history: Run) -> Pair:
    reserved(history)
    return work(ONE), execute(ONE)


def sweep_against_takeover(history: Run) -> Pair:
    abandoned(history)
    return sweep(), reserve(ONE)


def drain_against_work(history: Run) -> Pair:
    history.call(0, execute(TWO))
    reserved(history)
    return work(ONE), drain()


def prune_against_repeat(history: Run) -> Pair:
    old_receipts(history)
    return prune(), reserve(ONE)


def anonymise_against_prune(history: Run) -> Pair:
    old_receipts(history)
    return anonymise(), prune(1)


RACES = (
    takeover_against_recovery,
    two_first_attempts,
    abort_against_recovery,
    work_against_takeover,
    sweep_against_takeover,
    drain_against_work,
    prune_against_repeat,
    anonymise_against_prune,
)
