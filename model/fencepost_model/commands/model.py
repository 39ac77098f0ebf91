"""The driver's calls as programs of the coordinator's transactions.

    reserve:  reserve, reservation, keep
    work:     work, begin, check..., (ask: effect), recheck, commit     any of the last four may go to abort
    execute:  reserve's first two, then work's from begin

A suite that builds on commands subclasses `Commands`, lists its participants, and adds a method
`on_NAME` for each step of its own. Its calls enter at `start_job` and get control back in `concluded`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fencepost_model.commands import invariants, retention, transitions, upkeep
from fencepost_model.commands.participant import Stop
from fencepost_model.commands.state import STUCK, Job, Row, Settings, State, aborted
from fencepost_model.commands.transitions import FORBIDDEN, LEASE_LOST, Outcome, Participants, joining
from fencepost_model.commands.witness import Witness
from fencepost_model.core import (
    UNAVAILABLE,
    UNKNOWN,
    Answer,
    Ask,
    Call,
    Error,
    Model,
    Ok,
    Step,
    steps_of,
    without,
)
from fencepost_spec.commands import (
    MAX_RESULT_BYTES,
    RESERVED_PREFIXES,
    Code,
    Command,
    Reason,
    Scope,
    canonical,
)

INVALID = Error(Code.INVALID.value)
Steps = Step[State] | Sequence[Step[State]]

_SENT_UNDER = "(settings)"  # among the arguments of a late commit's call
_WORK = ("begin", "check", "recheck", "commit")
_INTERRUPTED = {"commit": ("CMD-18",), "recovery": ("CMD-53",)}
_MISBEHAVIOUR = {
    "swallow": Stop(Reason.FAILED, ("CMD-21",)),
    "commit": Stop(Reason.FAILED, ("CMD-23",)),
    "slow": Stop(Reason.TIMEOUT, ()),
    "unknown": Stop(Reason.FAILED, ()),
}


class Commands(Model[State]):
    participants: Participants = (Witness(),)  # in the order of deciding
    rechecked: tuple[str, ...] = ("CMD-19",)  # what an objection in the second check exercises
    observed: tuple[str, ...] = ("CMD-18",)  # what a wrong answer to `observe` is blamed on

    def start(self, config: Mapping[str, Any]) -> State:
        return State(frozendict({p.name: p.empty for p in self.participants}), config)

    def step(self, state: State, now: int, call: Call) -> Steps:
        if _SENT_UNDER in call.args:
            return self._as_sent(state, now, call)
        steps: Steps = getattr(self, f"on_{call.op}")(state, now, call)
        return steps

    def delayed(self, state: State, call: Call) -> Call:
        return replace(call, args=frozendict(call.args) | {_SENT_UNDER: state.settings_of(call.actor)})

    def _as_sent(self, state: State, now: int, call: Call) -> Steps:
        """A late commit follows the settings that its actor had then, and leaves it those that it has now."""
        then = replace(state, reconfigured=state.reconfigured | {call.actor: call.args[_SENT_UNDER]})
        steps = steps_of(self, then, now, replace(call, args=without(frozendict(call.args), _SENT_UNDER)))
        return [replace(step, state=replace(step.state, reconfigured=state.reconfigured)) for step in steps]

    def interrupted(self, state: State, call: Call) -> Sequence[Step[State]]:
        if call.op == "keep":  # the reservation is durable
            return []
        steps = [Step(state, UNAVAILABLE, _INTERRUPTED.get(call.op, ()))]
        if call.op in _WORK:
            steps += [_aborting(state, call, Stop(why, ())) for why in (Reason.FAILED, Reason.TIMEOUT)]
        elif call.op == "recovery":  # the fault may have hit a participant's vote
            steps.append(Step(state, STUCK, breaks="CMD-53"))
        elif call.op == "sweep_one":
            steps.append(replace(upkeep.sweep_past_stuck(state, call), breaks="CMD-53"))
        return steps

    def crashed(self, state: State, actor: int) -> State:
        kept = {key: job for key, job in state.handles.items() if key[0] != actor}
        return replace(state, handles=frozendict(kept))

    def broken(self, before: State, after: State) -> Iterable[str]:
        return invariants.broken(self.participants, before, after)

    # For subclasses

    def job(self, args: Mapping[str, Any], settings: Settings) -> Job | Stop:
        """A command from the driver's arguments, or why it is refused."""
        try:
            command = Command.model_validate(args)
        except ValueError:
            payload = args.get("payload")
            reserved = isinstance(payload, Mapping) and any(
                name.startswith(RESERVED_PREFIXES) for name in payload
            )
            return Stop(Code.INVALID, ("CMD-02" if reserved else "CMD-01",))
        inputs = dict(command.inputs)
        for participant in self.participants:
            prepared = participant.prepare(command, settings)
            if isinstance(prepared, Stop):
                return prepared
            if prepared is not None:
                inputs[participant.name] = prepared
        return Job(command.scope, command.text, command.event_name, frozendict(inputs), settings)

    def start_job(self, now: int, call: Call, job: Job, work: bool = True) -> Call:
        """Reserve, and work if reserved. The lease may start at `now`."""
        return call.then("reservation", (job, now, work))

    def may_take_over(self, job: Job) -> bool:
        return True

    def concluded(self, call: Call, job: Job, outcome: Outcome) -> Answer | Call | Ask:
        """What follows once the coordinator has its answer."""
        return outcome.answer

    def ask_policy(self, command: str, purpose: str, then: Call) -> Ask:
        return Ask("policy", {"id": command, "purpose": purpose}, then)

    def after_locks(self, job: Job) -> str:
        return next(
            (p.after_locks for p in joining(self.participants, job.inputs) if p.after_locks), "CMD-13"
        )

    # Reservation

    def on_execute(self, state: State, now: int, call: Call, work: bool = True) -> Steps:
        job = self.job(call.args["command"], state.settings_of(call.actor))
        if isinstance(job, Stop):
            return Step(state, Error(str(job.why)), job.because)
        return Step(state, self.start_job(now, call, job, work))

    def on_reserve(self, state: State, now: int, call: Call) -> Steps:
        return self.on_execute(state, now, call, work=False)

    def on_reservation(self, state: State, now: int, call: Call) -> Steps:
        job, lease_from, work = call.memo
        outcome = transitions.reserve(self.participants, state, now, job, lease_from, self.may_take_over(job))
        row = state.commands.get(job.id)
        timely = "CMD-13" if row else self.after_locks(job)
        if not outcome.owner:
            return self._conclusion(call, job, outcome, timely)
        if row and lease_from < row.lease_end:
            return []
        then = (
            call.then("begin", (outcome.owner,))
            if work
            else call.then("keep", (outcome.owner, outcome.answer, outcome.because))
        )
        return Step(outcome.state, then, outcome.because, timely, takeover=row is not None)

    def on_keep(self, state: State, now: int, call: Call) -> Steps:
        job, answer, because = call.memo
        handles = state.handles | {(call.actor, job.id): job}
        return Step(replace(state, handles=handles), answer, because, local=True)

    def on_guess(self, state: State, now: int, call: Call) -> Steps:
        job, witness = self.job(call.args["command"], state.settings_of(call.actor)), Witness()
        if isinstance(job, Stop):
            return Step(state, INVALID, job.because)
        if not (witness.registered(job.settings) and witness.counts(job)):
            return Step(state, INVALID, ("CMD-49",))
        outcome = transitions.reserve(
            self.participants, state, now, job, now, may_take_over=False, only=witness
        )
        if not outcome.owner:
            return Step(outcome.state, outcome.answer, ("CMD-49", *outcome.because), "CMD-13")
        if call.args["correct"]:
            return Step(state, Ok({"state": "passed"}), ("CMD-49",))
        return Step(transitions.denied(outcome.state, outcome.owner), aborted(Reason.DENIED), ("CMD-49",))

    # Work. Each step's memo starts with the job.

    def on_work(self, state: State, now: int, call: Call) -> Steps:
        key = (call.actor, call.args["id"])
        if key not in state.handles:
            return Step(state, Error(Code.NO_HANDLE.value), ("CMD-14",))
        then = call.then("begin", (state.handles[key],))
        return Step(replace(state, handles=without(state.handles, key)), then, local=True)

    def on_begin(self, state: State, now: int, call: Call) -> Steps:
        job = call.memo[0]
        if requirement := transitions.lost(state, now, job, "CMD-16"):
            return self._conclusion(call, job, Outcome(state, LEASE_LOST, (requirement,)), "CMD-13")
        return self.on_check(state, now, call.then("check", (job, 0)))

    def on_check(self, state: State, now: int, call: Call) -> Steps:
        """One participant at a time, since each may read unlocked rows at a moment of its own."""
        job, nth = call.memo
        joined = joining(self.participants, job.inputs)
        verdict = transitions.check(joined[nth : nth + 1], state, now, job)
        timely = joined[nth].after_locks if joined else None
        if isinstance(verdict, Stop):
            return replace(_aborting(state, call, verdict, "CMD-19"), after_locks=timely)
        then: Call | Ask = Ask("effect", {"id": job.id}, call.then("recheck", (job,)))
        if nth + 1 < len(joined):
            then = call.then("check", (job, nth + 1))
        elif any(participant.is_effect for participant in joined):
            then = call.then("commit", (job, None))
        return Step(state, then, verdict.because, timely)

    def on_recheck(self, state: State, now: int, call: Call) -> Steps:
        job = call.memo[0]
        if failure := _failure(call.reply):
            return _aborting(state, call, failure)
        verdict = transitions.check(joining(self.participants, job.inputs), state, now, job)
        if isinstance(verdict, Stop):
            return _aborting(state, call, verdict, *self.rechecked)
        return Step(state, call.then("commit", (job, call.reply["result"])))

    def on_commit(self, state: State, now: int, call: Call) -> Steps:
        job, result = call.memo
        outcome = transitions.commit(self.participants, state, now, job, result)
        timely = self.after_locks(job)
        if isinstance(outcome, Stop):
            return replace(_aborting(state, call, outcome), after_locks=timely)
        if "\0" in str(result):
            outcome = replace(outcome, because=("CMD-24", *outcome.because))
        return self._conclusion(call, job, outcome, timely)

    def on_abort(self, state: State, now: int, call: Call) -> Steps:
        job, stop = call.memo
        outcome = transitions.abort(self.participants, state, now, job, stop.why)
        if outcome.answer != LEASE_LOST:
            outcome = replace(outcome, because=stop.because + outcome.because)
            return self._conclusion(call, job, outcome, "CMD-13")
        vague = Step(state, UNKNOWN, outcome.because, breaks="CMD-22")
        return [self._conclusion(call, job, outcome, "CMD-13"), vague]

    def _conclusion(self, call: Call, job: Job, outcome: Outcome, timely: str) -> Step[State]:
        return Step(outcome.state, self.concluded(call, job, outcome), outcome.because, timely)

    # Look-up and recovery

    def on_lookup(self, state: State, now: int, call: Call, then: str = "read") -> Steps:
        try:
            scope = Scope.model_validate(call.args["scope"])
        except ValueError:
            return Step(state, INVALID, ("CMD-01",))
        purpose = "admission" if call.args.get("admission") else "disclosure"
        return Step(state, self.ask_policy(scope.id, purpose, call.then(then, scope)))

    def on_recover(self, state: State, now: int, call: Call) -> Steps:
        return self.on_lookup(state, now, call, then="recovery")

    def on_read(self, state: State, now: int, call: Call) -> Steps:
        if call.reply != "allow":
            return Step(state, FORBIDDEN, ("CMD-27",))
        outcome = transitions.look_up(state, now, call.memo, call.args["admission"])
        return Step(state, outcome.answer, outcome.because)

    def on_recovery(self, state: State, now: int, call: Call) -> Step[State]:
        if call.reply != "allow":
            return Step(state, FORBIDDEN, ("CMD-27",))
        outcome = transitions.recover(self.participants, state, now, call.memo, state.settings_of(call.actor))
        return Step(outcome.state, outcome.answer, outcome.because, "CMD-13")

    # Everything else

    on_sweep = on_stuck = staticmethod(upkeep.sweep)
    on_drain = staticmethod(upkeep.drain)
    on_published = staticmethod(upkeep.published)
    on_prune_page = staticmethod(retention.prune_page)
    on_anonymise_page = staticmethod(retention.anonymise_page)
    on_keys_in_use = staticmethod(retention.keys_in_use)

    def on_sweep_one(self, state: State, now: int, call: Call) -> Steps:
        return upkeep.sweep_one(self.participants, state, now, call)

    def on_prune(self, state: State, now: int, call: Call) -> Steps:
        return retention.prune(self.participants, state, now, call)

    def on_anonymise(self, state: State, now: int, call: Call) -> Steps:
        return retention.anonymise(self.participants, state, now, call)

    def on_configure(self, state: State, now: int, call: Call) -> Steps:
        after = replace(
            self.crashed(state, call.actor), reconfigured=state.reconfigured | {call.actor: call.args}
        )
        return Step(after, Ok(), local=True)

    def on_observe(self, state: State, now: int, call: Call) -> Steps:
        audit = [_audit_record(state.commands[id_], outcome) for id_, outcome in sorted(state.audit.items())]
        seen = {"effects": state.effects, "audit": audit, "outbox": upkeep.undelivered(state)}
        for participant in self.participants:
            seen |= participant.observe(state)
        forgotten = any(row.pruned and row.plan for row in state.commands.values())
        return Step(state, Ok(seen), (*self.observed, "CMD-50") if forgotten else self.observed)


def _audit_record(row: Row, outcome: str) -> dict[str, str | None]:
    return row.heading | {"operation": row.scope.operation, "outcome": outcome}


def _aborting(state: State, call: Call, stop: Stop, *because: str) -> Step[State]:
    """Roll back. The requirements count as exercised only once the abort has committed."""
    return Step(state, call.then("abort", (call.memo[0], Stop(stop.why, stop.because + because))))


def _failure(effect: Mapping[str, Any]) -> Stop | None:
    """How the stand-in effect fails when told to do this."""
    if effect["do"] in _MISBEHAVIOUR:
        return _MISBEHAVIOUR[effect["do"]]
    if effect["do"] != "return":
        return Stop(Reason(effect["do"]), ())
    try:
        canonical(effect["result"], MAX_RESULT_BYTES)
    except ValueError:
        return Stop(Reason.FAILED, ("CMD-25",))
    return None
