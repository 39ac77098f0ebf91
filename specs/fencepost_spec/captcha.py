"""The vocabulary of `pages/captcha.md`."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from fencepost_spec import evidence
from fencepost_spec.commands import MINUTE, SECOND, Name, Scope
from fencepost_spec.keys import Ring, Shape

ISSUE = "identity.risk.captcha-issue"
EVENT = "identity.captcha.issued.v1"
SIGNAL = "captcha"
TOKEN_PARTICIPANT = "captcha_token"

MAX_TOKEN_BYTES = 8192
MAX_PROFILES = 32
MAX_AGE_US = 5 * MINUTE
MAX_SKEW_US = 30 * SECOND  # how far a provider's clock may run ahead of the database's
TOKEN_LIFE_US = MAX_SKEW_US + MAX_AGE_US  # this long after its claim, every profile denies a token


class Flow(Shape):
    """The context of a CAPTCHA: what the server knew when it set the challenge."""

    kind: Literal["pre_auth", "authenticated", "administrator"]
    challenge: Name
    request: str = Field(strict=True, pattern=r"^[0-9a-f]{64}$")
    preauth: Name | None = Field(default=None, repr=False)
    session: Name | None = Field(default=None, repr=False)

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if bool(self.preauth) != (self.kind == "pre_auth"):
            raise ValueError("a pre_auth flow has `preauth`, and no other kind does")
        if self.kind == "pre_auth" and self.session:
            raise ValueError("a pre_auth flow has no session")
        if self.kind == "authenticated" and not self.session:
            raise ValueError("an authenticated flow has a session")
        return self


class Request(Shape):
    operation: Name
    context: Flow
    profile: Name
    token: evidence.Text = Field(repr=False)

    @field_validator("operation")
    @classmethod
    def _not_issuing(cls, operation: str) -> str:
        if operation in (ISSUE, evidence.ISSUE):
            raise ValueError("a CAPTCHA cannot protect the issuing of evidence")
        return operation

    @field_validator("token")
    @classmethod
    def _short(cls, token: str) -> str:
        if len(token.encode()) > MAX_TOKEN_BYTES:
            raise ValueError(f"a token holds at most {MAX_TOKEN_BYTES} bytes")
        return token

    def check_scope(self, scope: Scope) -> None:
        """Raises ValueError if this flow cannot be issued under the scope."""
        if self.context.kind == "authenticated" and not scope.user:
            raise ValueError("an authenticated flow has a user")


class Input(Shape):
    """What a consumer supplies under `inputs["captcha"]`."""

    claim: evidence.Text = Field(repr=False)
    context: Flow


class Report(Shape):
    """What the provider says of a token. `None` means that it does not say."""

    solved: bool | None = None
    hostname: str | None = None
    origin: str | None = None
    action: str | None = None
    score: float | None = None
    solved_at_us: int | None = None
    expires_at_us: int | None = None


class Profile(Shape):
    name: Name
    provider: Literal["recaptcha", "turnstile", "hcaptcha", "captchafox"]
    site: Name
    hostname: Name | None = None
    origin: Name | None = None
    action: Name | None = None
    min_score: float | None = Field(default=None, ge=0, le=1)
    lifetime_us: int = Field(default=evidence.MAX_LIFETIME_US, ge=SECOND, le=evidence.MAX_LIFETIME_US)
    max_age_us: int = Field(default=MAX_AGE_US, ge=SECOND, le=MAX_AGE_US)

    @model_validator(mode="after")
    def _somewhere(self) -> Self:
        if not self.hostname and not self.origin:
            raise ValueError("a profile needs a hostname or an origin")
        return self


class Settings(Shape):
    keys: Ring = Field(max_length=evidence.MAX_KEYS)
    profiles: tuple[Profile, ...] = Field(default=(), max_length=MAX_PROFILES)

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({profile.name for profile in self.profiles}) < len(self.profiles):
            raise ValueError("two profiles have the same name")
        return self

    def profile(self, name: str) -> Profile | None:
        return next((profile for profile in self.profiles if profile.name == name), None)
