"""The calls that evidence adds to those of counters.

issue:     issue, (ask: admission), admission, evaluate, (ask: the provider), judge, the coordinator's steps,
           and then as disclose
disclose:  (ask: disclosure), resolve, reveal
execute:   execute, prechecks, the coordinator's steps
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fencepost_model.commands import transitions
from fencepost_model.commands.model import INVALID, Steps
from fencepost_model.commands.participant import Stop
from fencepost_model.commands.state import ABSENT, STUCK, Job, Settings, State
from fencepost_model.commands.transitions import CONFLICT, FORBIDDEN, Outcome
from fencepost_model.commands.witness import Witness
from fencepost_model.core import UNAVAILABLE, UNKNOWN, Answer, Ask, Call, Error, Ok, Step, steps_of
from fencepost_model.counters.model import COUNTING, Counters
from fencepost_model.evidence import issuing, phone, upkeep
from fencepost_model.evidence import sweeps as sweeping
from fencepost_model.evidence.issuing import Issuing, Wanted
from fencepost_model.evidence.state import TABLES, Passed, Record, as_text, changed, claim, stale, tables
from fencepost_model.evidence.using import Because, Using
from fencepost_spec import evidence
from fencepost_spec.commands import Code, Scope
from fencepost_spec.evidence import Kind

DENIED = Error(evidence.Code.DENIED.value)
REFUSED = Error(Code.REFUSED.value)
USING_PHONE = phone.UsingPhone()
USING_GRANT = phone.UsingGrant()


class Disclosure(NamedTuple):
    scope: Scope
    wanted: Wanted | None  # None if there is no request to compare
    because: Because  # what a reference exercises, if one is given


class Evidence(Counters):
    participants: transitions.Participants = (COUNTING, Witness(), USING_PHONE, USING_GRANT, Issuing())
    rechecked = ("EVI-37",)
    observed = ("EVI-51",)
    sweeps = sweeping.SWEEPS

    on_revoke = staticmethod(upkeep.revoke)
    on_record_keys = staticmethod(upkeep.record_keys)
    on_retire_record_key = staticmethod(upkeep.retire_record_key)
    on_damage = staticmethod(upkeep.damage)

    def step(self, state: State, now: int, call: Call) -> Steps:
        if call.op in self.sweeps:
            return sweeping.read_page(self.sweeps[call.op], state, now, call)
        steps = super().step(state, now, call)
        if "request" in call.args and isinstance(steps, Step) and _withholds(steps.then):
            named = replace(steps, because=(*steps.because, "EVI-14"))
            return [named, replace(steps, then=UNKNOWN, breaks="EVI-14")]
        return steps

    def interrupted(self, state: State, call: Call) -> Sequence[Step[State]]:
        stuck = [Step(state, STUCK)] if call.op == "resolve" else []  # the fault may have hit a vote
        return [*super().interrupted(state, call), *stuck]

    def mistakes(self, state: State, now: int, call: Call) -> Iterator[Step[State]]:
        """A retirement and a writer that do not see each other."""
        retired = tables(state).retired
        if call.op == "retire_record_key":
            version = call.args["ring"], call.args["version"]
            yield Step(changed(state, retired=retired | {version}), Ok(), ("EVI-58",))
        elif call.op in ("evaluate", "commit") and stale(state, state.settings_of(call.actor)):
            for step in steps_of(self, changed(state, retired=frozenset()), now, call):
                yield replace(step, state=changed(step.state, retired=retired), because=("EVI-59",))

    def using(self, kind: Any) -> Using | None:
        return next((p for p in self.participants if isinstance(p, Using) and p.name == kind), None)

    def on_change_one(self, state: State, now: int, call: Call) -> Steps:
        return sweeping.change_one(self.sweeps[call.memo.sweep], state, now, call)

    # Issuing

    def wanted(self, scope: Scope, request: Mapping[str, Any]) -> Wanted | Stop:
        if scope.operation != evidence.ISSUE:
            return Stop(Code.INVALID, ("EVI-01",))
        try:
            given = evidence.PhoneRequest.model_validate(request)
        except ValueError:
            return Stop(Code.INVALID, ("EVI-01",))
        return Wanted(scope, given, USING_PHONE.binding(scope, given.operation, given.context))

    def on_issue(self, state: State, now: int, call: Call) -> Steps:
        scope = _scope(call)
        if not scope or not (scope.user or scope.flow):
            return Step(state, INVALID, ("EVI-01",))
        wanted = self.wanted(scope, call.args["request"])
        if isinstance(wanted, Stop):
            return Step(state, INVALID, wanted.because)
        return Step(state, self.ask_policy(scope.id, "admission", call.then("admission", wanted)))

    def on_admission(self, state: State, now: int, call: Call) -> Steps:
        wanted: Wanted = call.memo
        found = transitions.look_up(state, now, wanted.scope, admission=True).answer
        if call.reply != "allow" or found == FORBIDDEN:
            return Step(state, FORBIDDEN, ("EVI-02",))
        if found == ABSENT:
            return Step(state, call.then("evaluate", wanted))
        because = ("EVI-06",) if state.commands[wanted.scope.id].state == "committed" else ("EVI-10",)
        return Step(state, self._disclosure(call, Disclosure(wanted.scope, wanted, ("EVI-06",))), because)

    def on_evaluate(self, state: State, now: int, call: Call) -> Steps:
        wanted, settings = call.memo, state.settings_of(call.actor)
        if not phone.policy(settings):
            return Step(state, DENIED, ("EVI-19",))
        counted = phone.count(state, now, wanted.scope, wanted.request, settings)
        if isinstance(counted, Stop):
            return Step(state, Error(str(counted.why)), counted.because, "CNT-11")
        allow = call.then("allow", (wanted, tables(counted.state).attempts[wanted.scope.id]))
        if counted.state is state:  # pruning may take a known attempt before the clock is read
            return Step(state, allow, counted.because)
        step = self.on_allow(counted.state, now, allow)
        return replace(step, because=step.because + counted.because)

    def on_allow(self, state: State, now: int, call: Call) -> Step[State]:
        (wanted, attempt), rules = call.memo, phone.policy(state.settings_of(call.actor))
        assert rules
        if (deadline := phone.allowance(attempt, now, rules)) is None:
            return Step(state, DENIED, ("EVI-19",), "CNT-11")
        passed = Passed(Kind.PHONE_RESET, deadline, rules.verifier, wanted.binding)
        question = {"id": wanted.scope.id, "phone": wanted.request.context.phone}
        return Step(state, Ask("phone", question, call.then("judge_phone", (wanted, passed))), (), "CNT-11")

    def on_judge_phone(self, state: State, now: int, call: Call) -> Steps:
        wanted, passed = call.memo
        if not phone.clean(call.reply):
            return Step(state, DENIED, ("EVI-21",))
        passed = passed._replace(expires_at=earliest(passed.expires_at, call.reply["expires_at_us"]))
        job = issuing_job(wanted, passed, evidence.EVENT, state.settings_of(call.actor))
        return Step(state, self.start_job(now, call, job))

    def concluded(self, call: Call, job: Job, outcome: Outcome) -> Answer | Call | Ask:
        if TABLES not in job.inputs or isinstance(outcome.answer, Error):
            return outcome.answer
        expiry = "EVI-22" if job.inputs[TABLES].kind == Kind.PHONE_RESET else "CAP-08"
        assert isinstance(job.request, Wanted)
        own = "EVI-03" in outcome.because
        return self._disclosure(call, Disclosure(job.scope, job.request, (expiry if own else "EVI-06",)))

    # Disclosing

    def on_disclose(self, state: State, now: int, call: Call) -> Steps:
        if not (scope := _scope(call)):
            return Step(state, INVALID, ("EVI-01",))
        return Step(state, self._disclosure(call, Disclosure(scope, None, ("EVI-04",))))

    def _disclosure(self, call: Call, disclosure: Disclosure) -> Ask:
        return self.ask_policy(disclosure.scope.id, "disclosure", call.then("resolve", disclosure))

    def on_resolve(self, state: State, now: int, call: Call) -> Steps:
        if call.reply != "allow":
            return Step(state, FORBIDDEN, ("EVI-05",))
        scope, settings = call.memo.scope, state.settings_of(call.actor)
        outcome = transitions.recover(self.participants, state, now, scope, settings)
        if isinstance(outcome.answer, Ok) and outcome.answer.value["state"] == "committed":
            return Step(state, call.then("reveal", call.memo))
        return Step(outcome.state, outcome.answer, ("EVI-04", *outcome.because), "CMD-13")

    def on_reveal(self, state: State, now: int, call: Call) -> Steps:
        (scope, wanted, because), settings = call.memo, state.settings_of(call.actor)
        outcome = issuing.disclose(state, now, scope.id, wanted, settings)
        if isinstance(outcome.answer, Error) or outcome.answer == issuing.ERASED:
            return Step(state, outcome.answer, outcome.because)
        facts, because = tables(state).records[scope.id].facts, outcome.because + because
        using = self.using(facts.kind)
        if using and facts.verifier in using.verifiers(settings):
            return Step(state, outcome.answer, because)
        return [Step(state, outcome.answer, ("EVI-15", *because)), Step(state, UNKNOWN, breaks="EVI-15")]

    # Prechecks, alone and for a command that gives references

    def on_precheck(self, state: State, now: int, call: Call) -> Steps:
        scope, using, args = _scope(call), self.using(call.args["kind"]), as_text(call.args)
        if not scope or not using:
            return Step(state, INVALID, ("EVI-01",))
        code = {"code": "unused"} if using is USING_GRANT else {}
        try:
            given = using.presented(scope, {"claim": args["reference"], "context": args["context"], **code})
        except ValueError:
            return Step(state, INVALID, ("EVI-01",))
        record = using.precheck(state, state.settings_of(call.actor), scope, given)
        if not isinstance(record, Record):
            return Step(state, REFUSED, record)
        answer = Ok(claim(record.facts.id, scope.id, scope.actor))
        return _prechecked(Step(state, answer, ("EVI-53",)), now, [record])

    def on_execute(self, state: State, now: int, call: Call, work: bool = True) -> Steps:
        """Gives each reference the name of a claim, so that the command's shape is checked first."""
        command = as_text(call.args["command"])
        inputs = command.get("inputs", {})
        kinds = tuple(
            kind for kind in Kind if isinstance(inputs, Mapping) and _has_reference(inputs.get(kind))
        )
        for kind in kinds:
            command = _claiming(command, kind, inputs[kind]["reference"])
        job = self.job(command, state.settings_of(call.actor))
        if isinstance(job, Stop):
            return Step(state, INVALID, job.because)
        return self._prechecks(state, now, call, job, command, kinds, work)

    def _prechecks(
        self, state: State, now: int, call: Call, job: Job, command: Any, kinds: Sequence[Kind], work: bool
    ) -> Steps:
        records = []
        for kind in kinds:
            using = self.using(kind)
            assert using
            record = using.precheck(state, job.settings, job.scope, job.inputs[kind])
            if not isinstance(record, Record):
                return Step(state, REFUSED, record)
            records.append(record)
            command = _claiming(command, kind, as_text(claim(record.facts.id, job.id, job.scope.actor)))
        return _prechecked(Step(state, call.then("claimed", (command, work))), now, records)

    def on_claimed(self, state: State, now: int, call: Call) -> Steps:
        command, work = call.memo
        job = self.job(command, state.settings_of(call.actor))
        assert isinstance(job, Job)
        return Step(state, self.start_job(now, call, job, work))


def earliest(*instants: int | None) -> int:
    return min(instant for instant in instants if instant is not None)


def issuing_job(wanted: Wanted, passed: Passed, event: str, settings: Settings, **inputs: Any) -> Job:
    return Job(wanted.scope, wanted, event, frozendict({TABLES: passed, **inputs}), settings)


def _scope(call: Call) -> Scope | None:
    try:
        return Scope.model_validate(call.args["scope"])
    except ValueError:
        return None


def _withholds(then: Any) -> bool:
    if isinstance(then, Ok):
        return then.value["state"] in ("pending", "stuck")
    return then in (CONFLICT, REFUSED, UNAVAILABLE)


def _has_reference(given: Any) -> bool:
    return isinstance(given, Mapping) and "reference" in given and "claim" not in given


def _claiming(command: Any, kind: Kind, text: Any) -> Any:
    given = {name: value for name, value in command["inputs"][kind].items() if name != "reference"}
    return command | {"inputs": command["inputs"] | {kind.value: frozendict(given | {"claim": text})}}


def _prechecked(step: Step[State], now: int, records: Sequence[Record]) -> Steps:
    if all(record.state == evidence.State.ISSUED and now < record.facts.expires_at for record in records):
        return step
    return [replace(step, because=("EVI-24", *step.because)), Step(step.state, REFUSED, breaks="EVI-24")]
