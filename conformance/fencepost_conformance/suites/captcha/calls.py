"""Settings and requests of `pages/captcha.md`."""

from typing import Any

from fencepost_conformance.api import Request
from fencepost_conformance.suites.commands import calls
from fencepost_conformance.suites.commands.calls import Json, Run
from fencepost_conformance.suites.counters import calls as counters
from fencepost_conformance.suites.counters.calls import NETWORKS, VALUE_SECRET
from fencepost_conformance.suites.evidence import calls as evidence
from fencepost_conformance.suites.evidence.calls import INITIATE, LIFETIME, Sample, carrying
from fencepost_spec import captcha
from fencepost_spec.evidence import INITIATION, Kind

TOKEN_SECRET = "solved-by-a-human"  # in every token
MAX_AGE = 2 * LIFETIME
MIN_SCORE = 0.5
TOKEN_KEPT = captcha.TOKEN_LIFE_US + calls.KEEP

PLACE = {"hostname": "example.com", "origin": None, "action": "login"}
PROFILE: Json = {
    "name": "login",
    "provider": "recaptcha",
    "site": "site-1",
    **PLACE,
    "min_score": MIN_SCORE,
    "lifetime_us": LIFETIME,
    "max_age_us": MAX_AGE,
}
PROFILES = (
    PROFILE,
    {**PROFILE, "name": "unscored", "min_score": None},
    {**PROFILE, "name": "other-site", "site": "site-2"},
    {**PROFILE, "name": "other-provider", "provider": "hcaptcha"},
    {**PROFILE, "name": "by-origin", "hostname": None, "origin": "https://example.com", "action": None},
)


def keys(*versions: int, name: str = "a") -> list[Json]:
    return calls.ring(*versions, name=f"token-{name}")


SETTINGS: Json = {
    **evidence.SETTINGS,
    **counters.changed(
        counters.SETTINGS,
        operations={INITIATION: "credential"},
        signals={"app.login": ["captcha"], INITIATION: ["velocity", "captcha"]},
    ),
    "captcha": {"keys": keys(1), "profiles": PROFILES},
}


def changed(settings: Json, **changes: Any) -> Json:
    return {"captcha": {**settings["captcha"], **changes}}


def configure(history: Run, **changes: Any) -> Request:
    return calls.configure(history, **changed(history.settings, **changes))


def retire(version: int = 1, site: str = "site-1") -> Request:
    args = {"tenant": "acme", "provider": PROFILE["provider"], "site": site, "version": version}
    return Request("retire_token_key", args)


def token(n: int) -> str:
    return f"{TOKEN_SECRET}/{n}"


def flow(kind: str = "pre_auth", who: str = "ann", **changes: Any) -> Json:
    private = "preauth" if kind == "pre_auth" else "session"
    plain = {
        "kind": kind,
        "challenge": "c1",
        "request": "5e" * 32,
        private: f"{VALUE_SECRET}/{private}/{who}",
    }
    return {name: value for name, value in (plain | changes).items() if value is not None}


class Challenge(Sample):
    kind = Kind.CAPTCHA
    issued_by = captcha.ISSUE
    provider = "captcha"
    traces = "tokens"

    def __init__(self, operation: str) -> None:
        self.operation = operation

    def context(self, who: str = "ann") -> Json:
        return flow(who=who)

    def request(self, n: int, who: str) -> Json:
        return {**super().request(n, who), "profile": PROFILE["name"], "token": token(n)}

    def report(self, now: int) -> Json:
        return {"solved": True, **PLACE, "score": MIN_SCORE, "solved_at_us": now}

    def verifier_changes(self, settings: Json) -> tuple[Json, Json]:
        return changed(settings, profiles=[{**PROFILE, "min_score": 0.25}]), changed(settings, profiles=[])


LOGIN, BEFORE_RESET = Challenge("app.login"), Challenge(INITIATION)


def counted(who: str = "ann") -> Json:
    return {"counters": {"session": f"{VALUE_SECRET}/session/{who}", "network": NETWORKS[who]}}


def guarded_reset(n: int, solved: int, phone: int) -> Json:
    """An initiation that carries a CAPTCHA, phone evidence and counters."""
    return carrying(BEFORE_RESET.consumer(n, solved), INITIATE.input(phone), counted())
