"""Shape tests and value rules. A refusal names the member at fault and never its value."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, cast

import orjson

from fencepost_impl.issuance.values import (
    MEMBERS,
    Input,
    IssuanceError,
    Operation,
    Preparation,
    Receipt,
    Record,
    Submission,
)
from fencepost_spec import issuance as spec
from fencepost_spec.canonical import MAX_DEPTH, OBJECT, keccak_hash, plain_digest, plain_json
from fencepost_spec.issuance import Code

# How many of preparation, submission and receipt each phase holds.
_STAGES = {
    "reserved": (0,),
    "prepared": (1,),
    "submitted": (2,),
    "confirmed": (3,),
    "completed": (3,),
    "blocked": (0, 1, 2, 3),
}
_REMEMBERED = 4096
# Most calls read back a record that this process has just written. Each entry is a hash of a whole valid
# record, so any damage is a miss, and no personal data stays in memory. A new hash evicts its slot's last.
_known_valid = [b""] * _REMEMBERED
keccak = lru_cache(_REMEMBERED)(keccak_hash)


def encoded(value: Any) -> bytes:
    """Plain JSON, compact and with its members sorted. Raises TypeError for a lone surrogate."""
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def shape(value: Any, members: frozenset[str], name: str) -> Mapping[str, Any]:
    if not isinstance(value, OBJECT):
        raise IssuanceError(Code.DATA_INVALID, f"{name} is not an object")
    if not value.keys() <= members:
        stray = next(key for key in value if key not in members)
        raise IssuanceError(Code.DATA_INVALID, f"{name} has the unknown member {stray!a:.60}")
    return value


def _rules(code: Code, name: str, /, **holds: bool) -> None:
    if not all(holds.values()):
        broken = ", ".join(member for member, good in holds.items() if not good)
        raise IssuanceError(code, f"{name} breaks the rule for {broken}")


def same_number(value: Any, number: int) -> bool:
    return spec.is_natural(value) and value == number  # True == 1, so equality is not enough


def new_input(value: Any) -> tuple[Input, str]:
    """A private copy of an input that the journal can keep, and its digest."""
    _check_input(value)
    try:
        copy = plain_json(value, MAX_DEPTH - 1)  # the record adds a level
    except ValueError as error:
        raise IssuanceError(Code.DATA_INVALID, f"input: {error}") from None
    if not spec.is_storable(copy):
        raise IssuanceError(Code.DATA_INVALID, "input holds U+0000 or a lone surrogate")
    if len(copy["request"]["requestId"].encode()) > spec.MAX_REQUEST_ID_BYTES:
        raise IssuanceError(Code.DATA_INVALID, f"requestId is over {spec.MAX_REQUEST_ID_BYTES} bytes")
    return copy, plain_digest(copy)


def _check_input(value: Any) -> None:
    shape(value, spec.INPUT, "input")
    request = shape(value.get("request"), spec.REQUEST, "request")
    context = shape(value.get("context"), spec.CONTEXT, "context")
    _rules(
        Code.INPUT_INVALID,
        "request",
        **{name: spec.is_text(request.get(name)) for name in sorted(spec.REQUEST_TEXTS)},
        **{name: name not in request for name in sorted(spec.REQUEST_FORBIDDEN)},
        state=request.get("state") == "pending",
        deliveryCapabilityHash=spec.is_hex64(request.get("deliveryCapabilityHash")),
        holderRevocationSigner=spec.is_address(request.get("holderRevocationSigner")),
        renewalOfRequestId="renewalOfRequestId" not in request or spec.is_name(request["renewalOfRequestId"]),
    )
    get: Any = context.get
    issuer, start, end = get("issuerId"), get("validFromEpoch"), get("validUntilEpoch")
    _rules(
        Code.INPUT_INVALID,
        "context",
        schemaId=spec.is_name(get("schemaId")) and "\0" not in get("schemaId"),
        chainId=spec.is_positive(get("chainId")),
        issuerKeyEpoch=spec.is_positive(get("issuerKeyEpoch")),
        requiredConfirmations=spec.is_positive(get("requiredConfirmations")),
        ledgerAddress=spec.is_address(get("ledgerAddress")),
        issuerId=spec.is_text(issuer),
        issuerIdHash=spec.is_text(issuer) and get("issuerIdHash") == keccak(issuer),
        credentialKeyId=spec.is_text(get("credentialKeyId")),
        credentialKeyFingerprint=spec.is_hash(get("credentialKeyFingerprint")),
        validFromEpoch=spec.is_natural(start),
        validUntilEpoch=spec.is_natural(start) and spec.is_positive(end) and start < end,
    )


def check_preparation(value: Any) -> None:
    shape(value, spec.PREPARATION, "preparation")
    get = shape(value.get("encryptedCredentialEnvelope"), spec.ENVELOPE, "encryptedCredentialEnvelope").get
    _rules(
        Code.PREPARATION_INVALID,
        "preparation",
        attestationHash=spec.is_hex64(value.get("attestationHash")),
        version=same_number(get("version"), spec.ENVELOPE_VERSION),
        algorithm=get("algorithm") == spec.ENVELOPE_ALGORITHM,
        senderPublicKey=spec.base64_size(get("senderPublicKey")) == 32,
        nonce=spec.base64_size(get("nonce")) == 24,
        ciphertext=spec.base64_size(get("ciphertext")) >= 16,
    )


def _operation_terms(record: Record) -> dict[str, Any]:
    """The members of an operation that the record fixes: all but the nonce and the deadline."""
    context = record.input["context"]
    return {
        "attestationHash": "0x" + cast(Preparation, record.preparation)["attestationHash"],
        "issuerIdHash": context["issuerIdHash"],
        "holderRevocationSigner": record.input["request"]["holderRevocationSigner"],
        "requestIdHash": keccak(record.request_id),
        "issuerKeyEpoch": context["issuerKeyEpoch"],
    }


def anchor_operation(record: Record, *, nonce: int, deadline: int) -> Operation:
    """What to sign for a prepared record. The deadline is in seconds since 1970."""
    if record.preparation is None:
        raise ValueError("the record has no preparation yet")
    return cast(Operation, {**_operation_terms(record), "nonce": str(nonce), "deadline": deadline})


def check_submission(value: Any, record: Record) -> None:
    shape(value, spec.SUBMISSION, "submission")
    get = shape(value.get("operation"), spec.OPERATION, "operation").get
    terms = _operation_terms(record)
    _rules(
        Code.SUBMISSION_INVALID,
        "submission",
        signature=spec.is_signature(value.get("signature")),
        attestationHash=get("attestationHash") == terms["attestationHash"],
        issuerIdHash=get("issuerIdHash") == terms["issuerIdHash"],
        issuerKeyEpoch=same_number(get("issuerKeyEpoch"), terms["issuerKeyEpoch"]),
        requestIdHash=get("requestIdHash") == terms["requestIdHash"],
        holderRevocationSigner=spec.same_address(
            get("holderRevocationSigner"), terms["holderRevocationSigner"]
        ),
        nonce=spec.is_nonce(get("nonce")),
        deadline=spec.is_positive(get("deadline")),
    )


def identity(submission: Submission) -> tuple[str, int]:
    """Equal for two submissions that are the same attempt."""
    return submission["operation"]["nonce"], submission["operation"]["deadline"]


def confirmed_attempt(record: Record) -> Submission:
    """The attempt that a valid record's receipt names."""
    named = cast(Receipt, record.receipt)["submissionDigest"]
    return next(attempt for attempt in record.submissions if plain_digest(attempt) == named)


def check_receipt(value: Any, record: Record) -> None:
    get: Any = shape(value, spec.RECEIPT, "receipt").get
    terms, context = _operation_terms(record), record.input["context"]
    depth = get("confirmations")
    _rules(
        Code.RECEIPT_INVALID,
        "receipt",
        submissionDigest=get("submissionDigest") in map(plain_digest, reversed(record.submissions)),
        attestationHash=get("attestationHash") == terms["attestationHash"],
        issuerIdHash=get("issuerIdHash") == terms["issuerIdHash"],
        requestIdHash=get("requestIdHash") == terms["requestIdHash"],
        holderRevocationSigner=spec.same_address(
            get("holderRevocationSigner"), terms["holderRevocationSigner"]
        ),
        chainId=same_number(get("chainId"), context["chainId"]),
        ledgerAddress=spec.same_address(get("ledgerAddress"), context["ledgerAddress"]),
        transactionHash=spec.is_hash(get("transactionHash")),
        blockHash=spec.is_hash(get("blockHash")),
        blockNumber=spec.is_natural(get("blockNumber")),
        confirmations=spec.is_positive(depth) and depth >= context["requiredConfirmations"],
    )


def _entry(text: bytes) -> tuple[int, bytes]:
    hashed = hashlib.blake2b(text).digest()
    return int.from_bytes(hashed[:4]) % _REMEMBERED, hashed


def remember_valid(text: bytes) -> None:
    """Speeds up reading back this `encoded` record, which must be made from a valid input or record."""
    slot, hashed = _entry(text)
    _known_valid[slot] = hashed


def parse_record(value: Any) -> Record:
    """The record in this decoded JSON, if it is valid. The result may share its documents with `value`."""
    try:
        slot, hashed = _entry(encoded(value))
        if _known_valid[slot] == hashed:
            record = _record(value)
        else:
            record = _checked_record(plain_json(value, MAX_DEPTH + 1))
    except IssuanceError as error:
        raise IssuanceError(Code.RECORD_INVALID, error.reason) from None
    except ValueError, TypeError:
        raise IssuanceError(Code.RECORD_INVALID, "the record has no canonical form") from None
    check_counts(record)
    return record


def check_counts(record: Record) -> None:
    """For a record that this process made too, since a change can take a valid one past their limit."""
    revision, attempts = spec.is_positive(record.revision), spec.is_natural(record.attempts)
    _rules(Code.RECORD_INVALID, "record", revision=revision, attempts=attempts)


def _record(value: Any) -> Record:
    return Record._make(map(value.get, MEMBERS))


def _checked_record(value: Any) -> Record:
    get: Any = shape(value, spec.RECORD, "record").get
    _check_input(get("input"))
    leased = "leaseToken" in value or "leaseUntilMs" in value
    held = [name in value for name in ("preparation", "submission", "receipt")]
    history = get("previousSubmissions", [])
    _rules(
        Code.RECORD_INVALID,
        "record",
        requestId=get("requestId") == get("input")["request"]["requestId"],
        inputDigest=get("inputDigest") == plain_digest(get("input")),
        phase=get("phase") in spec.PHASES and sum(held) in _STAGES[get("phase")] and all(held[: sum(held)]),
        nextAttemptAtMs=spec.is_natural(get("nextAttemptAtMs")),
        createdAtMs=spec.is_natural(get("createdAtMs")),
        updatedAtMs=spec.is_natural(get("updatedAtMs")),
        leaseToken=not leased or (spec.is_text(get("leaseToken")) and get("phase") not in spec.FINAL_PHASES),
        leaseUntilMs=not leased or spec.is_natural(get("leaseUntilMs")),
        previousSubmissions="previousSubmissions" not in value
        or ("submission" in value and isinstance(history, list) and len(history) < spec.MAX_SUBMISSIONS),
        failureCategory="failureCategory" not in value
        or get("failureCategory") in spec.DEFER_CATEGORIES + spec.BLOCK_CATEGORIES,
    )
    record = _record(value)
    if "preparation" in value:
        check_preparation(record.preparation)
    if "submission" in value:
        saved = [*history, value["submission"]]
        for submission in saved:
            check_submission(submission, record)
        if len(set(map(identity, saved))) < len(saved):
            raise IssuanceError(Code.RECORD_INVALID, "an attempt is saved twice")
    if "receipt" in value:
        check_receipt(record.receipt, record)
    return record
