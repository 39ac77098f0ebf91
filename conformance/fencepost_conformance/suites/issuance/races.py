"""Scripts that each prepare two conflicting calls."""

from fencepost_conformance.api import Request
from fencepost_conformance.suites.issuance.calls import (
    claim,
    reserve,
    transition,
)
from fencepost_conformance.suites.issuance.openings import Run, inside_a_transaction, leased, no_schema

Pair = tuple[Request, Request]


def two_inputs_for_one_id(history: Run) -> Pair:
    return reserve(), reserve(edits={"request.checkId": "other"})


def one_input_twice(history: Run) -> Pair:
    return reserve(), reserve()


def two_claims(history: Run) -> Pair:
    history.call(0, reserve())
    return claim(), claim()


def two_transitions_from_one_revision(history: Run) -> Pair:
    record = leased(history)
    return transition(history, record, "prepare"), transition(history, record, "defer")


def owner_and_successor(history: Run) -> Pair:
    return transition(history, leased(history), "prepare"), claim()


def callers_commit_and_successor(history: Run) -> Pair:
    inside_a_transaction(history)
    return Request("commit"), claim()


def two_schema_creators(history: Run) -> Pair:
    no_schema(history)
    return Request("ensure_schema"), Request("ensure_schema")


RACES = [
    two_inputs_for_one_id,
    one_input_twice,
    two_claims,
    two_transitions_from_one_revision,
    owner_and_successor,
    callers_commit_and_successor,
    two_schema_creators,
]
