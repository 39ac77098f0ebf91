"""The vocabulary of `pages/commands.md`."""

from collections.abc import Mapping
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from fencepost_spec.canonical import canonical_json
from fencepost_spec.keys import Ring, Shape

SECOND = 1_000_000
MINUTE = 60 * SECOND

MAX_REQUEST_BYTES = 1024 * 1024
MAX_RESULT_BYTES = 64 * 1024
MAX_DEPTH = 32
RESERVED_PREFIXES = ("counter.", "lockout.", "risk.", "captcha.")

CommandId = Annotated[str, Field(strict=True, pattern=r"^[A-Za-z0-9_-]{16,128}$")]
Name = Annotated[str, Field(strict=True, min_length=1, max_length=256, pattern=r"^\P{Cc}*$")]


class Code(StrEnum):
    INVALID = "invalid"
    CONFLICT = "conflict"
    FORBIDDEN = "forbidden"
    IN_USE = "in_use"
    LEASE_LOST = "lease_lost"
    NO_HANDLE = "no_handle"
    PUBLISH_FAILED = "publish_failed"
    REFUSED = "refused"
    UNAVAILABLE = "unavailable"


class Reason(StrEnum):
    """Why a command was aborted."""

    DENIED = "denied"
    CONFLICT = "conflict"
    CANCELLED = "cancelled"
    TIMEOUT = "timeout"
    FAILED = "failed"


class Vote(StrEnum):
    NOT_COMMITTED = "not_committed"
    COMMITTED = "committed"
    UNKNOWN = "unknown"


def canonical(value: Any, max_bytes: int) -> bytes:
    """RFC 8785 text. Raises ValueError, quoting nothing, for what is not JSON or is too long."""
    try:
        text = canonical_json(value)
    except ValueError, RecursionError:
        raise ValueError(
            "only JSON is allowed: string names, well-formed text, finite numbers and integers below 2**53"
        ) from None
    if len(text) > max_bytes:
        raise ValueError(f"the JSON text is longer than {max_bytes} bytes")
    return text


def _nests_deeper(value: Any, depth: int) -> bool:
    if not isinstance(value, (dict, frozendict, list, tuple)):
        return False
    items = value.values() if isinstance(value, (dict, frozendict)) else value
    return depth == 0 or any(_nests_deeper(item, depth - 1) for item in items)


class Scope(Shape):
    """Who does what to whom. It is stored in clear, and is all that a look-up needs."""

    id: CommandId
    tenant: Name
    operation: Name
    actor: Name
    actor_kind: Literal["user", "service"] = "user"
    user: Name | None = None
    flow: Name | None = None
    record: Name | None = None

    @model_validator(mode="after")
    def _user_or_flow(self) -> Self:
        if self.user and self.flow:
            raise ValueError("a command has a user or an anonymous flow, not both")
        return self


class Command(Shape):
    scope: Scope
    payload: dict[str, Any] = Field(default_factory=dict, repr=False)
    event: Name | None = None
    inputs: dict[Name, Any] = Field(default_factory=dict, repr=False)

    @field_validator("payload", "inputs")
    @classmethod
    def _shallow(cls, value: dict[str, Any]) -> dict[str, Any]:
        if _nests_deeper(value, MAX_DEPTH):
            raise ValueError(f"nested more than {MAX_DEPTH} deep")
        return value

    @model_validator(mode="after")
    def _acceptable(self) -> Self:
        if any(name.startswith(RESERVED_PREFIXES) for name in self.payload):
            raise ValueError(f"payload names may not start with {', '.join(RESERVED_PREFIXES)}")
        _ = self.text  # refuses what is not JSON, and fixes the request as it is now
        return self

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Validates afresh. A plain copy would keep `text`, and so pass for a repeat of the original."""
        return self.model_validate(self.model_dump() | dict(update or {}))

    @property
    def event_name(self) -> str:
        return self.event or self.scope.operation

    @cached_property
    def text(self) -> bytes:
        """The canonical request. It holds the payload, so it is as secret as that is."""
        request = [self.scope.model_dump(), self.payload, self.event_name, self.inputs]
        return canonical(request, MAX_REQUEST_BYTES)


class Settings(Shape):
    fingerprint_keys: Ring = Field(max_length=32)
    lease_us: int = Field(default=30 * SECOND, ge=1, le=MINUTE)
    abandon_after_us: int = Field(default=10 * MINUTE, ge=0)
