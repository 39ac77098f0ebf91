"""The `captcha` suite."""

from collections.abc import Sequence
from typing import ClassVar

from fencepost_impl.captcha import Captcha, Profile, Report, prune_tokens, retire_token_key
from fencepost_impl.commands import Scope
from fencepost_impl.driver import Actor, Args, counters, evidence
from fencepost_impl.driver.commands import MICROSECOND, ring
from fencepost_impl.evidence import Vault


def setup(actor: Actor) -> None:
    counters.install(actor, ["captcha"])


class Calls(evidence.Calls):
    TABLES: ClassVar[Sequence[str]] = (
        "fencepost.captcha_winners",
        *evidence.Calls.TABLES,
    )

    def prune_tokens(self, args: Args) -> list[str]:
        return prune_tokens(self._actor.database, args["keep_us"] * MICROSECOND, args["limit"])

    def retire_token_key(self, args: Args) -> None:
        retire_token_key(self._actor.database, **args, batch=self.RETIRE_BATCH)

    def _more_issuers(self, vault: Vault, settings: Args) -> Sequence[Captcha]:
        options, signals = settings["captcha"], settings["counters"].get("signals", {})
        profiles = map(Profile.model_validate, options.get("profiles", ()))
        return [Captcha(vault, ring(options["keys"]), profiles, self._verify, signals=signals)]

    def _verify(self, scope: Scope, profile: Profile, token: str) -> Report:
        reply = self._actor.ask("captcha", {"id": scope.id, "profile": profile.name, "token": token})
        return Report.model_validate(reply)  # raises for the reply `error`
