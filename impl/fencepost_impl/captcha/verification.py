"""Judge a provider's report against a profile."""

from collections.abc import Callable, Collection, Iterable, Mapping

from fencepost_impl.captcha.tokens import Tokens
from fencepost_impl.clock import CLOCK, to_micros
from fencepost_impl.commands import Scope
from fencepost_impl.evidence.issuer import Issuer
from fencepost_impl.evidence.vault import Sound, Terms, Vault, text
from fencepost_impl.keys import KeyRing
from fencepost_impl.transaction import Database
from fencepost_spec import captcha as spec
from fencepost_spec.captcha import Flow, Profile, Report, Request
from fencepost_spec.evidence import Kind

CaptchaProvider = Callable[[Scope, Profile, str], Report]


class Captcha(Issuer):
    """`signals` is the mapping that `Counters` takes: an operation that lists "captcha" requires one."""

    name = Kind.CAPTCHA.value
    feature = "captcha"
    operation = spec.ISSUE
    event = spec.EVENT
    issuing_inputs = (spec.TOKEN_PARTICIPANT,)
    context_shape = Flow
    input_shape = spec.Input

    def __init__(
        self,
        vault: Vault,
        token_keys: KeyRing,
        profiles: Iterable[Profile],
        provider: CaptchaProvider,
        *,
        signals: Mapping[str, Collection[str]],
    ) -> None:
        keys = [vars(key) for key in token_keys]
        self._settings = spec.Settings.model_validate({"keys": keys, "profiles": tuple(profiles)})
        super().__init__(vault, [_verifier(profile) for profile in self._settings.profiles])
        self._provider = provider
        self._protected = {operation for operation, required in signals.items() if spec.SIGNAL in required}
        self.companions = [Tokens(token_keys, self._settings)]

    def required_for(self, operation: str) -> bool:
        return operation in self._protected

    def binding(self, scope: Scope, operation: str, context: Flow) -> bytes:
        # In an administrator's flow the user is the target, and it is the actor who was tested.
        tested = scope.actor if context.kind == "administrator" else None
        return super().binding(scope, operation, context) + text(tested)

    def parse(self, scope: Scope, request: object) -> Request:
        parsed = Request.model_validate(request)
        parsed.check_scope(scope)
        return parsed

    def evaluate(self, database: Database, scope: Scope, request: Request) -> Terms:
        profile = self._settings.profile(request.profile)
        if profile is None:
            raise self._denied("the profile is not configured")
        if not self.required_for(request.operation):
            raise self._denied("the operation does not require a CAPTCHA")
        start = to_micros(database.read(CLOCK)[0].value)

        report = self._consult(lambda: self._provider(scope, profile, request.token), Report)
        if report.solved is not True or report.solved_at_us is None:
            raise self._denied("the provider does not say that it was solved, and when")
        if _place(report) != _place(profile):
            raise self._denied("the hostname, origin or action is not the profile's")
        if not _scores_enough(report, profile):
            raise self._denied("the score is missing or too low")
        if start >= report.solved_at_us + profile.max_age_us:
            raise self._denied("it was solved too long ago")
        if report.solved_at_us > start + spec.MAX_SKEW_US:
            raise self._denied(
                "solved_at_us is in the future; check the clocks, and that it is in microseconds"
            )

        ends = report.expires_at_us, start + profile.lifetime_us, report.solved_at_us + profile.max_age_us
        expiry = min(end for end in ends if end is not None)
        binding = self.binding(scope, request.operation, request.context)
        return Terms(self.name, _verifier(profile), binding, _proof(request), expiry)

    def issued_for(self, sound: Sound, scope: Scope, request: Request) -> bool:
        return super().issued_for(sound, scope, request) and sound.proves(_proof(request))


def _verifier(profile: Profile) -> bytes:
    return text(profile.model_dump())


def _proof(request: Request) -> bytes:
    """With the profile's name, so that a repeat can be compared after the profile itself has gone."""
    return text(request.profile, request.token)


def _place(described: Report | Profile) -> tuple[str | None, ...]:
    return described.hostname, described.origin, described.action


def _scores_enough(report: Report, profile: Profile) -> bool:
    return profile.min_score is None or (report.score is not None and report.score >= profile.min_score)
