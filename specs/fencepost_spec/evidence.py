"""The vocabulary of `pages/evidence.md`."""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from fencepost_spec.commands import MINUTE, Name, Scope
from fencepost_spec.counters import Dimension, Limit, Network, Policy
from fencepost_spec.keys import Ring, Shape

ISSUE = "identity.risk.evaluate"
EVENT = "risk.evidence_issued.v1"
INITIATION = "identity.phone.password-reset-request"
COMPLETION = "identity.phone.password-reset-complete"
COUNTED_AS = "risk:"  # followed by the consuming operation

MAX_LIFETIME_US = 2 * MINUTE
MAX_KEYS = 16
CODE_DIGITS = 8

BOUND_COLUMNS = (
    "tenant",
    "kind",
    "key_version",
    "issued_at",
    "expires_at",
    "verifier",
    "binding",
    "proof",
    "lookup",
    "seal",
)

ATTEMPT_DAMAGE = ("attempt", "attempt.fingerprint", "attempt.snapshots", "attempt.row")

Phone = Annotated[str, Field(strict=True, pattern=r"^\+[1-9][0-9]{6,14}$")]
Text = Annotated[str, Field(strict=True, min_length=1, max_length=8192)]


class Kind(StrEnum):
    """A kind of record, and the name of its participant. They are listed in lock order."""

    CAPTCHA = "captcha"
    PHONE_RESET = "phone_reset"
    RESET_GRANT = "reset_grant"


class State(StrEnum):
    ISSUED = "issued"
    RESERVED = "reserved"
    FINALIZED = "finalized"
    RELEASED = "released"
    EXPIRED = "expired"
    REVOKED = "revoked"


TERMINAL = frozenset(State) - {State.ISSUED, State.RESERVED}
REQUIRED_INPUTS = {INITIATION: (Kind.PHONE_RESET,), COMPLETION: (Kind.PHONE_RESET, Kind.RESET_GRANT)}


class RingName(StrEnum):
    """The evidence keys and the response keys, as the settings name them."""

    KEYS = "keys"
    RESPONSE_KEYS = "response_keys"


class Code(StrEnum):
    """The error that evidence adds to those of commands."""

    DENIED = "denied"


class GrantContext(Shape):
    phone: Phone = Field(repr=False)


class PhoneContext(Shape):
    phone: Phone = Field(repr=False)
    preauth: Name = Field(repr=False)
    network: Network = Field(repr=False)
    device: Name = Field(repr=False)

    def dimensions(self, tenant: str) -> dict[Dimension, str]:
        """What an attempt is counted under, in lock order."""
        return {"subject": self.phone, "device": self.device, "network": self.network, "tenant": tenant}


class PhoneRequest(Shape):
    operation: Name
    context: PhoneContext

    @field_validator("operation")
    @classmethod
    def _a_reset(cls, operation: str) -> str:
        if operation not in REQUIRED_INPUTS:
            raise ValueError(f"phone evidence is for {INITIATION} or {COMPLETION}")
        return operation


class IssuingScope(Scope):
    @model_validator(mode="after")
    def _somebody(self) -> Self:
        if not self.user and not self.flow:
            raise ValueError("evidence is issued for a user or an anonymous flow")
        return self


class PhoneInput(Shape):
    """What a consumer supplies under `inputs["phone_reset"]`."""

    claim: Text = Field(repr=False)
    context: PhoneContext


class GrantInput(Shape):
    """What a completion supplies under `inputs["reset_grant"]`."""

    claim: Text = Field(repr=False)
    context: GrantContext
    code: Text = Field(repr=False)


class PhoneReport(Shape):
    """What the provider knows of a phone number. `None` means that it cannot say."""

    clean: bool | None = None
    sim_swap: bool | None = None
    recycled: bool | None = None
    carrier_risk: bool | None = None
    expires_at_us: int | None = None


class PhonePolicy(Policy):
    """Its freshness is how long evidence lives, from the moment that the attempt is counted."""

    version: Name = "1"
    keys: Ring = Field(max_length=4)
    window_us: int = Field(default=5 * MINUTE, ge=1, le=60 * MINUTE)
    freshness_us: int = Field(default=MAX_LIFETIME_US, ge=1, le=MAX_LIFETIME_US)
    limit: Limit = 10
    limits: dict[Dimension, Limit] = Field(default={"network": 100})
    grant_lifetime_us: int | None = Field(default=10 * MINUTE, ge=1, le=15 * MINUTE)


class Settings(Shape):
    keys: Ring = Field(max_length=MAX_KEYS)
    response_keys: Ring = Field(max_length=MAX_KEYS)
    retention_us: int = Field(default=24 * 60 * MINUTE, ge=0)
    phone: PhonePolicy | None = None

    @field_validator("response_keys")
    @classmethod
    def _aes_256(cls, keys: Ring) -> Ring:
        if any(len(key.secret) != 32 for key in keys):
            raise ValueError("response keys must be 32 bytes")
        return keys
