"""The coordinator's transactions, each a pure function of the state, the clock and its participants."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fencepost_model import keys
from fencepost_model.commands.participant import Deny, Go, Participant, Stop
from fencepost_model.commands.state import (
    ABSENT,
    STUCK,
    Closer,
    Event,
    Job,
    Row,
    Settings,
    State,
    aborted,
    committed,
    pending,
)
from fencepost_model.core import UNAVAILABLE, Answer, Error, Ok
from fencepost_spec.commands import Code, Reason, Scope, Vote

Participants = Sequence[Participant[Any]]

CONFLICT = Error(Code.CONFLICT.value)
FORBIDDEN = Error(Code.FORBIDDEN.value)
LEASE_LOST = Error(Code.LEASE_LOST.value)


@dataclass(frozen=True)
class Outcome:
    state: State
    answer: Answer
    because: tuple[str, ...]
    owner: Job | None = None  # the job at its new generation, if it was reserved


def joining(participants: Participants, plan: Iterable[str]) -> Participants:
    return [participant for participant in participants if participant.joins(plan)]


def all_registered(participants: Participants, plan: Iterable[str], settings: Settings) -> bool:
    return {p.name for p in participants if p.registered(settings)}.issuperset(plan)


def _in_turn(
    state: State, participants: Participants, phase: Callable[[Participant[Any], State], Go | Deny | Stop]
) -> Go | Deny | Stop:
    """One phase of each participant, until one objects."""
    so_far = Go(state)
    for participant in participants:
        verdict = phase(participant, so_far.state)
        if not isinstance(verdict, Go):
            return verdict
        result = verdict.result if participant.is_effect else so_far.result
        so_far = Go(verdict.state, so_far.because + verdict.because, result)
    return so_far


def mismatch(row: Row, job: Job) -> tuple[Error, str] | None:
    """Why the job is not a repeat of the stored command."""
    key = keys.find(keys.ring(job.settings["fingerprint_keys"]), row.key.version)
    if row.pruned:
        return CONFLICT, "CMD-44"
    if row.scope != job.scope:
        return CONFLICT, "CMD-04"
    if key is None:
        return UNAVAILABLE, "CMD-07"
    if key != row.key or row.request != job.request:
        return CONFLICT, "CMD-05"
    return None


def reserve(
    participants: Participants,
    state: State,
    now: int,
    job: Job,
    lease_from: int,
    may_take_over: bool = True,
    only: Participant[Any] | None = None,
) -> Outcome:
    """`only` is the one participant to call, for a command that will be aborted or rolled back at once."""
    row = state.commands.get(job.id)
    if row and (found := mismatch(row, job)):
        return Outcome(state, found[0], (found[1],))
    if row and row.receipt:
        return Outcome(state, row.receipt, ("CMD-08", "CMD-06", "CMD-26"))
    if row and (now < row.lease_end or not may_take_over):
        return Outcome(state, pending(row, now), ("CMD-09", "CMD-06"))
    if not all_registered(participants, job.inputs, job.settings):
        return Outcome(state, UNAVAILABLE, ("CMD-11",))

    job = replace(job, generation=row.generation + 1 if row else 1)
    key = row.key if row else keys.ring(job.settings["fingerprint_keys"])[0]
    lease_end = lease_from + job.settings["lease_us"]
    owned = Row(job.scope, job.request, key, frozenset(job.inputs), job.generation, lease_end)
    verdict = _in_turn(
        state.with_row(owned),
        [only] if only else joining(participants, job.inputs),
        lambda p, state: p.take_over(state, now, job) if row else p.reserve(state, now, job),
    )
    if isinstance(verdict, Stop):
        return Outcome(state, Error(str(verdict.why)), (*verdict.because, "CMD-12"))
    if isinstance(verdict, Deny):
        return Outcome(denied(verdict.state, job), aborted(Reason.DENIED), verdict.because)
    reserved = Ok({"state": "reserved", "generation": job.generation})
    return Outcome(verdict.state, reserved, (*verdict.because, "CMD-10" if row else "CMD-03"), job)


def denied(state: State, job: Job) -> State:
    """Abort a command in the transaction that reserves it."""
    return _closed(state, job.id, aborted(Reason.DENIED), Closer(job.generation, within_lease=True))


def _closed(state: State, command: str, receipt: Ok, closer: Closer) -> State:
    row = replace(state.commands[command], receipt=receipt, closer=closer)
    outcome = receipt.value.get("reason", "committed")
    return replace(state.with_row(row), audit=state.audit | {command: outcome})


def lost(state: State, now: int, job: Job, if_late: str) -> str | None:
    """The requirement that shuts this owner out, if any does."""
    row = state.commands[job.id]
    if row.receipt or row.generation != job.generation:
        return "CMD-15"
    return if_late if now >= row.lease_end else None


def check(participants: Participants, state: State, now: int, job: Job) -> Go | Stop:
    verdict = _in_turn(state, participants, lambda p, _: p.check(state, now, job))
    assert not isinstance(verdict, Deny)
    return verdict


def commit(participants: Participants, state: State, now: int, job: Job, result: Any) -> Outcome | Stop:
    """The last of the work transaction. `result` is the stand-in effect's, if that ran."""
    if requirement := lost(state, now, job, "CMD-17"):
        return Stop(Reason.FAILED, (requirement,))
    joined = joining(participants, job.inputs)
    verdict = _in_turn(state, joined, lambda p, state: p.finalize(state, now, job))
    if not isinstance(verdict, Go):
        assert isinstance(verdict, Stop)
        return Stop(verdict.why, (*verdict.because, "CMD-19"))

    after = verdict.state
    if any(participant.is_effect for participant in joined):
        result = verdict.result
    else:
        after = replace(after, effects=tuple(sorted((*after.effects, job.id))))
    receipt = committed(result)
    after = _closed(after, job.id, receipt, Closer(job.generation, now < state.commands[job.id].lease_end))
    after = replace(after, outbox=after.outbox | {job.id: Event(job.event, receipt.value["result"])})
    return Outcome(after, receipt, (*verdict.because, "CMD-18"))


def abort(participants: Participants, state: State, now: int, job: Job, reason: str) -> Outcome:
    if requirement := lost(state, now, job, "CMD-17"):
        return Outcome(state, LEASE_LOST, (requirement, "CMD-22"))
    return _released(participants, state, now, state.commands[job.id], reason, job.generation, "CMD-20")


def _released(
    participants: Participants, state: State, now: int, row: Row, reason: str, by: int | None, because: str
) -> Outcome:
    verdict = _in_turn(state, joining(participants, row.plan), lambda p, state: p.release(state, now, row))
    assert isinstance(verdict, Go)
    after = _closed(verdict.state, row.scope.id, aborted(reason), Closer(by, now < row.lease_end))
    return Outcome(after, aborted(reason), (because, *verdict.because))


def look_up(state: State, now: int, scope: Scope, admission: bool = False) -> Outcome:
    """For a caller whom the policy has allowed."""
    row = state.commands.get(scope.id)
    if row is None and admission:
        return Outcome(state, ABSENT, ("CMD-30",))
    if row is None or row.scope != scope:
        return Outcome(state, FORBIDDEN, ("CMD-28",))
    if row.pruned:
        return Outcome(state, FORBIDDEN, ("CMD-45",))
    return Outcome(state, row.receipt or pending(row, now), ("CMD-29",))


def recover(participants: Participants, state: State, now: int, scope: Scope, settings: Settings) -> Outcome:
    """For a caller whom the policy has allowed, or for the sweep."""
    row = state.commands.get(scope.id)
    if row is None or row.scope != scope or row.pruned:
        return look_up(state, now, scope)
    if row.receipt or now < row.lease_end:
        return Outcome(state, row.receipt or pending(row, now), ("CMD-31",))
    if not all_registered(participants, row.plan, settings):
        return Outcome(state, STUCK, ("CMD-34",))
    for participant in joining(participants, row.plan):
        vote, because = participant.vote(state, row)
        if vote != Vote.NOT_COMMITTED:
            return Outcome(state, STUCK, (*because, "CMD-33"))
    return _released(participants, state, now, row, Reason.FAILED, None, "CMD-32")
