"""CAPTCHA as a kind of evidence: how it is evaluated, and what its records are bound to."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from fencepost_model.captcha.tokens import CLAIMING, Site, token
from fencepost_model.commands.model import Steps
from fencepost_model.commands.participant import Go, Stop
from fencepost_model.commands.state import Job, Settings, State
from fencepost_model.commands.witness import Witness
from fencepost_model.core import Ask, Call, Error, Ok, Step
from fencepost_model.counters import state as counters
from fencepost_model.counters import store
from fencepost_model.counters.model import COUNTING
from fencepost_model.evidence.issuing import Issuing, Wanted
from fencepost_model.evidence.model import DENIED, USING_GRANT, USING_PHONE, Evidence, earliest, issuing_job
from fencepost_model.evidence.state import Binding, Passed
from fencepost_model.evidence.sweeps import SWEEPS, Sweep, kept_for
from fencepost_model.evidence.using import Using
from fencepost_spec import captcha
from fencepost_spec.commands import Code, Scope
from fencepost_spec.evidence import Kind

_ALL_THREE = {COUNTING.name, Kind.CAPTCHA, Kind.PHONE_RESET}


@lru_cache(maxsize=256)
def configured(settings: Settings) -> captcha.Settings:
    return captcha.Settings.model_validate(settings["captcha"])


def required(operation: str, settings: Settings) -> bool:
    return captcha.SIGNAL in counters.configured(settings).signals.get(operation, ())


class UsingCaptcha(Using):
    name = Kind.CAPTCHA.value
    shape = captcha.Input
    unbound = ("CAP-17",)

    def verifiers(self, settings: Settings) -> Iterable[Hashable]:
        return configured(settings).profiles

    def binding(self, scope: Scope, operation: str, context: Any) -> Binding:
        actor = scope.actor if context.kind == "administrator" else None
        return Binding(scope.user, scope.flow, operation, context, actor)

    def missing(self, operation: str, settings: Settings) -> str | None:
        return "CAP-02" if required(operation, settings) else None

    def finalize(self, state: State, now: int, job: Job) -> Go | Stop:
        spent = super().finalize(state, now, job)
        if isinstance(spent, Go) and job.inputs.keys() >= _ALL_THREE:
            return replace(spent, because=("CAP-20", *spent.because))
        return spent


USING_CAPTCHA = UsingCaptcha()


def objection(profile: captcha.Profile, report: Mapping[str, Any] | str) -> str | None:
    """The requirement under which the provider's reply is denied."""
    if isinstance(report, str) or report["solved"] is not True or report["solved_at_us"] is None:
        return "CAP-04"
    if any(report[name] != getattr(profile, name) for name in ("hostname", "origin", "action")):
        return "CAP-05"
    if profile.min_score is not None and (report["score"] is None or report["score"] < profile.min_score):
        return "CAP-06"
    return None


class Captcha(Evidence):
    participants = (COUNTING, Witness(), CLAIMING, USING_CAPTCHA, USING_PHONE, USING_GRANT, Issuing())
    sweeps = SWEEPS | {
        "prune_tokens": Sweep(
            CLAIMING.winners, kept_for(captcha.TOKEN_LIFE_US), CLAIMING.forget, "CAP-22", "CAP-22"
        )
    }

    def wanted(self, scope: Scope, request: Mapping[str, Any]) -> Wanted | Stop:
        if scope.operation != captcha.ISSUE:
            return super().wanted(scope, request)
        try:
            given = captcha.Request.model_validate(request)
            given.check_scope(scope)
        except ValueError:
            return Stop(Code.INVALID, ("CAP-01",))
        binding = USING_CAPTCHA.binding(scope, given.operation, given.context)
        return Wanted(scope, given, binding, (given.profile, given.token))

    def on_evaluate(self, state: State, now: int, call: Call) -> Steps:
        wanted, settings = call.memo, state.settings_of(call.actor)
        if wanted.scope.operation != captcha.ISSUE:
            return super().on_evaluate(state, now, call)
        request = wanted.request
        profile = configured(settings).profile(request.profile)
        if not profile or not required(request.operation, settings):
            return Step(state, DENIED, ("CAP-03",))
        passed = Passed(Kind.CAPTCHA, now + profile.lifetime_us, profile, wanted.binding, wanted.proof)
        question = {"id": wanted.scope.id, "profile": profile.name, "token": request.token}
        return Step(state, Ask("captcha", question, call.then("judge_captcha", (wanted, passed))))

    def on_judge_captcha(self, state: State, now: int, call: Call) -> Steps:
        (wanted, passed), report = call.memo, call.reply
        profile = passed.verifier
        if requirement := objection(profile, report):
            return Step(state, DENIED, (requirement,))
        start, too_old = passed.expires_at - profile.lifetime_us, report["solved_at_us"] + profile.max_age_us
        if too_old <= start:
            return Step(state, DENIED, ("CAP-21",))
        passed = passed._replace(expires_at=earliest(passed.expires_at, report["expires_at_us"], too_old))
        claimed = token(Site(wanted.scope.tenant, profile.provider, profile.site), wanted.request.token)
        settings = state.settings_of(call.actor)
        job = issuing_job(wanted, passed, captcha.EVENT, settings, **{CLAIMING.name: claimed})
        believed = Step(state, self.start_job(now, call, job))
        if report["solved_at_us"] - start > captcha.MAX_SKEW_US:
            return [Step(state, DENIED, ("CAP-25",)), replace(believed, breaks="CAP-25")]
        return believed

    def on_retire_token_key(self, state: State, now: int, call: Call) -> Steps:
        held, args = CLAIMING.tables(state), call.args
        after = store.retire(
            held.store, Site(args["tenant"], args["provider"], args["site"]), args["version"]
        )
        if isinstance(after, str):
            return Step(state, Error(after), ("CAP-23",))
        return Step(CLAIMING.holding(state, replace(held, store=after)), Ok(), ("CAP-23",))

    def on_reservation(self, state: State, now: int, call: Call) -> Steps:
        step = super().on_reservation(state, now, call)
        turned_away = isinstance(step, Step) and {"CNT-08", "CMD-12"}.intersection(step.because)
        if isinstance(step, Step) and turned_away and call.memo[0].inputs.keys() >= _ALL_THREE:
            return replace(step, because=(*step.because, "CAP-19"))
        return step
