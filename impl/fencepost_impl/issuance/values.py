"""The journal's values. Documents keep their JSON spelling, because their digests depend on it."""

from itertools import compress
from operator import is_not_none
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from pydantic.alias_generators import to_camel

from fencepost_impl.errors import Refused
from fencepost_spec.issuance import Code

Phase = Literal["reserved", "prepared", "submitted", "confirmed", "completed", "blocked"]
DeferCategory = Literal["dependency_unavailable", "receipt_pending", "policy_unavailable"]
BlockCategory = Literal["policy_denied", "artifact_invalid"]


class IssuanceError(Refused):
    """The journal refused a call and wrote nothing."""

    code: Code


class Request(TypedDict):
    requestId: str
    serviceAccountRef: str
    checkId: str
    holderBinding: str
    deliveryPublicKey: str
    idempotencyKey: str
    state: Literal["pending"]
    deliveryCapabilityHash: str
    holderRevocationSigner: str
    renewalOfRequestId: NotRequired[str]
    createdAtIso: NotRequired[Any]
    updatedAtIso: NotRequired[Any]
    claims: NotRequired[Any]
    consent: NotRequired[Any]
    replacedAttestationHash: NotRequired[Any]


class Context(TypedDict):
    schemaId: str
    chainId: int
    ledgerAddress: str
    issuerId: str
    issuerIdHash: str
    issuerKeyEpoch: int
    requiredConfirmations: int
    credentialKeyId: str
    credentialKeyFingerprint: str
    validFromEpoch: int
    validUntilEpoch: int


class Input(TypedDict):
    request: Request
    context: Context


class Envelope(TypedDict):
    version: Literal[2]
    algorithm: Literal["x25519-xchacha20poly1305"]
    senderPublicKey: str
    nonce: str
    ciphertext: str


class Preparation(TypedDict):
    attestationHash: str
    encryptedCredentialEnvelope: Envelope


class Operation(TypedDict):
    attestationHash: str
    issuerIdHash: str
    holderRevocationSigner: str
    requestIdHash: str
    issuerKeyEpoch: int
    nonce: str
    deadline: int


class Submission(TypedDict):
    operation: Operation
    signature: str


class Receipt(TypedDict):
    submissionDigest: str
    attestationHash: str
    issuerIdHash: str
    requestIdHash: str
    holderRevocationSigner: str
    chainId: int
    ledgerAddress: str
    transactionHash: str
    blockHash: str
    blockNumber: int
    confirmations: int


class Prepare(TypedDict):
    kind: Literal["prepare"]
    preparation: Preparation


class Submit(TypedDict):
    kind: Literal["submit", "resubmit"]
    submission: Submission


class Confirm(TypedDict):
    kind: Literal["confirm"]
    receipt: Receipt


class Complete(TypedDict):
    kind: Literal["complete"]


class Defer(TypedDict):
    kind: Literal["defer"]
    category: DeferCategory


class Block(TypedDict):
    kind: Literal["block"]
    category: BlockCategory


Action = Prepare | Submit | Confirm | Complete | Defer | Block


class Record(NamedTuple):
    """A request's record as a call found or left it. Its repr omits the token and the documents."""

    request_id: str
    input: Input
    input_digest: str
    phase: Phase
    revision: int
    attempts: int  # claims, not submissions
    next_attempt_at_ms: int
    created_at_ms: int
    updated_at_ms: int
    lease_token: str | None = None
    lease_until_ms: int | None = None
    preparation: Preparation | None = None
    submission: Submission | None = None
    previous_submissions: list[Submission] | None = None
    receipt: Receipt | None = None
    failure_category: DeferCategory | BlockCategory | None = None

    @property
    def submissions(self) -> list[Submission]:
        """Every saved attempt, oldest first."""
        return [*(self.previous_submissions or ()), self.submission] if self.submission else []

    def to_json(self) -> dict[str, Any]:
        """The record as it is stored."""
        return dict(compress(zip(MEMBERS, self, strict=True), map(is_not_none, self)))

    def __repr__(self) -> str:
        return f"Record({', '.join(f'{name}={getattr(self, name)!r}' for name in _SHOWN)})"


# The JSON member of each field, in order.
MEMBERS = tuple(map(to_camel, Record._fields))
_SHOWN = (
    "request_id",
    "phase",
    "revision",
    "attempts",
    "next_attempt_at_ms",
    "lease_until_ms",
    "failure_category",
)
