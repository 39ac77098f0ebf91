"""What holds across every change of state, whichever call made it."""

from collections.abc import Callable

from fencepost_model.migrations import guards, scripts
from fencepost_model.migrations.state import State


def the_ledger_only_grows(before: State, after: State) -> bool:
    return after.ledger[: len(before.ledger)] == before.ledger


def one_step_to_a_transaction(before: State, after: State) -> bool:
    return len(after.ledger) <= len(before.ledger) + 1


def effects_are_those_of_the_ledger(before: State, after: State) -> bool:
    """Every applied script has run exactly once, in order, and no other has left anything."""
    effect = scripts.effect("\n".join(row.sql.rstrip() for row in after.ledger if row.sql))
    return effect == scripts.Effect(after.marks, after.tables)


def versions_rise(before: State, after: State) -> bool:
    return guards.rising(after.ledger)


def features_follow_what_they_need(before: State, after: State) -> bool:
    return guards.needs_met(after.ledger)


def no_object_is_adopted(before: State, after: State) -> bool:
    return not any(map(after.has, after.foreign)) and len(set(after.tables)) == len(after.tables)


def no_ledger_is_adopted(before: State, after: State) -> bool:
    return "ledger" not in after.foreign or not after.ledger


def installing_changes_no_charge(before: State, after: State) -> bool:
    return after.ledger == before.ledger or after.charged == before.charged


def only_installed_features_are_used(before: State, after: State) -> bool:
    # A command under lockouts may be charged before it finds that they are missing.
    charged = {"counters" if each.feature == "lockouts" else each.feature for each in after.charged}
    return all(map(after.has, charged | {each.feature for each in after.committed}))


INVARIANTS: dict[Callable[[State, State], bool], str] = {
    the_ledger_only_grows: "MIG-07",
    one_step_to_a_transaction: "MIG-02",
    effects_are_those_of_the_ledger: "MIG-02",
    versions_rise: "MIG-10",
    features_follow_what_they_need: "MIG-06",
    no_object_is_adopted: "MIG-12",
    no_ledger_is_adopted: "MIG-13",
    installing_changes_no_charge: "MIG-19",
    only_installed_features_are_used: "MIG-22",
}


def broken(before: State, after: State) -> list[str]:
    return [requirement for holds, requirement in INVARIANTS.items() if not holds(before, after)]
