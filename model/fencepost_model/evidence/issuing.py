"""The effect of an issuing command, and what may be disclosed afterwards."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from fencepost_model.commands.participant import Go, Participant, Stop
from fencepost_model.commands.state import Job, Settings, State
from fencepost_model.commands.transitions import CONFLICT, Outcome
from fencepost_model.core import UNAVAILABLE, Ok
from fencepost_model.evidence import invariants
from fencepost_model.evidence.state import (
    TABLES,
    Binding,
    Record,
    Tables,
    code,
    issued,
    reference,
    ring,
    stale,
    tables,
)
from fencepost_spec import evidence
from fencepost_spec.commands import Command, Reason, Scope
from fencepost_spec.evidence import Kind

ERASED = Ok({"state": "erased"})


class Wanted(NamedTuple):
    """A well-formed request for evidence."""

    scope: Scope
    request: Any
    binding: Binding
    proof: Hashable = None  # what else a repeat has to match


class Issuing(Participant[Tables]):
    """Its input is the evaluation that passed. It also keeps the tables for the other participants."""

    name = TABLES
    empty = Tables()
    is_effect = True

    def prepare(self, command: Command, settings: Settings) -> None:
        return None

    def finalize(self, state: State, now: int, job: Job) -> Go | Stop:
        passed = job.inputs[self.name]
        if now >= passed.expires_at:
            return Stop(Reason.DENIED, ("EVI-11",))
        if stale(state, job.settings):
            return Stop(Reason.FAILED, ("EVI-59",))
        return Go(issued(state, now, job.scope, job.settings, passed), ("EVI-03",))

    def observe(self, state: State) -> Mapping[str, Any]:
        held = tables(state)
        records = [_shown(record) for _, record in sorted(held.records.items())]
        return {"records": records, "attempts": sorted(held.attempts)}

    def broken(self, before: State, after: State) -> Iterable[str]:
        return invariants.broken(before, after)


def _shown(record: Record) -> dict[str, Any]:
    return {
        "id": record.facts.id,
        "kind": str(record.stored("kind")),
        "state": str(record.state),
        "consumer": record.consumer,
        "generation": record.generation,
        "issued_at_us": record.stored("issued_at"),
        "expires_at_us": record.stored("expires_at"),
        "erased": record.erased,
    }


def disclose(state: State, now: int, command: str, wanted: Wanted | None, settings: Settings) -> Outcome:
    """For a command that has been read back as committed."""
    record = tables(state).records.get(command)
    if not record or not record.sound(settings):
        return Outcome(state, UNAVAILABLE, ("EVI-13" if record and record.sealed else "EVI-12",))
    facts = record.facts
    if wanted and (wanted.binding, wanted.proof) != (facts.binding, facts.proof):
        return Outcome(state, CONFLICT, ("CAP-16" if facts.kind == Kind.CAPTCHA else "EVI-09",))
    if record.erased:
        return Outcome(state, ERASED, ("EVI-49",))
    if "response" in record.overwritten:
        return Outcome(state, UNAVAILABLE, ("EVI-12",))
    if facts.response_key not in ring(settings, "response_keys"):
        return Outcome(state, UNAVAILABLE, ("EVI-13",))

    answer = {
        "state": "issued",
        "reference": reference(command),
        "issued_at_us": facts.issued_at,
        "expires_at_us": facts.expires_at,
    }
    if facts.kind == Kind.RESET_GRANT:
        answer["code"] = code(command)
    outlived = {
        "EVI-07": record.state != evidence.State.ISSUED or now >= facts.expires_at,
        "EVI-08": (facts.key, facts.response_key) != (ring(settings)[0], ring(settings, "response_keys")[0]),
    }
    return Outcome(state, Ok(answer), tuple(requirement for requirement, met in outlived.items() if met))
