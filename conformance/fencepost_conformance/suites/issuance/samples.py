"""Valid values for the journal's calls, and the edits that spoil them."""

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

from fencepost_model.issuance.validation import Json, saved_attempts
from fencepost_spec import issuance as spec
from fencepost_spec.canonical import MAX_SAFE_INTEGER, digest, keccak_hash

ABSENT = object()
HOLDER = "0x" + "aB" * 20
LEDGER = "0x" + "cD" * 20
OTHER_HASH = "0x" + "e" * 64

# Member order, escapes and numbers on which `jsonb`, a plain JSON encoder and RFC 8785 all disagree.
_CLAIMS = {"b": [1e21, 2**53 + 1, 1e-7, 1.0], "aa": {"\uff01": 'it\'s "é"\n', "\U0001f600": None}}


def edited(value: Json, edits: Json) -> dict[str, Any]:
    """A copy with the members at these dotted paths replaced, or removed if ABSENT."""
    result = dict(value)
    for path, new in edits.items():
        name, _, rest = path.partition(".")
        result[name] = edited(result[name], {rest: new}) if rest else new
    return {name: member for name, member in result.items() if member is not ABSENT}


def nested(levels: int) -> Any:
    return reduce(lambda inner, _: [inner], range(levels), list[Any]())


def an_input(request_id: str) -> Json:
    return {
        "request": {
            **dict.fromkeys(sorted(spec.REQUEST_TEXTS), "text"),
            "requestId": request_id,
            "state": "pending",
            "deliveryCapabilityHash": "d" * 64,
            "holderRevocationSigner": HOLDER,
            "claims": _CLAIMS,
        },
        "context": {
            "schemaId": "schema",
            "chainId": 1,
            "ledgerAddress": LEDGER,
            "issuerId": "issuer",
            "issuerIdHash": keccak_hash("issuer"),
            "issuerKeyEpoch": 1,
            "requiredConfirmations": 3,
            "credentialKeyId": "key",
            "credentialKeyFingerprint": "0x" + "f" * 64,
            "validFromEpoch": 0,
            "validUntilEpoch": 1,
        },
    }


def a_preparation(request_id: str) -> Json:
    return {
        "attestationHash": digest(request_id),
        "encryptedCredentialEnvelope": {
            "version": spec.ENVELOPE_VERSION,
            "algorithm": spec.ENVELOPE_ALGORITHM,
            "senderPublicKey": "A" * 43,
            "nonce": "B" * 32,
            "ciphertext": "C" * 24,
        },
    }


def a_submission(request_id: str, nonce: int, deadline: int) -> Json:
    return {
        "operation": {
            "attestationHash": "0x" + digest(request_id),
            "issuerIdHash": keccak_hash("issuer"),
            "holderRevocationSigner": HOLDER.lower(),
            "requestIdHash": keccak_hash(request_id),
            "issuerKeyEpoch": 1,
            "nonce": str(nonce),
            "deadline": deadline,
        },
        "signature": "0x" + "5A" * 64 + "1b",
    }


def a_receipt(submission: Json) -> Json:
    copied = ("attestationHash", "issuerIdHash", "requestIdHash")
    return {
        **{name: submission["operation"][name] for name in copied},
        "submissionDigest": digest(submission),
        "holderRevocationSigner": HOLDER,
        "chainId": 1,
        "ledgerAddress": LEDGER.lower(),
        "transactionHash": "0x" + digest(submission["operation"]),
        "blockHash": "0x" + "b" * 64,
        "blockNumber": 100,
        "confirmations": 3,
    }


def an_action(kind: str, record: Json, now_us: int) -> Json:
    """An action that is valid if the record is in the right phase."""
    request_id, saved = record["requestId"], saved_attempts(record)
    fresh = a_submission(request_id, len(saved), now_us // 10**6 + 120)
    payloads: Mapping[str, Json] = {
        "prepare": {"preparation": a_preparation(request_id)},
        "submit": {"submission": fresh},
        "resubmit": {"submission": fresh},
        "confirm": {"receipt": a_receipt(saved[-1] if saved else fresh)},
        "complete": {},
        "defer": {"category": "receipt_pending"},
        "block": {"category": "policy_denied"},
    }
    return {"kind": kind, **payloads[kind]}


def a_record(request_id: str, phase: str, now_us: int, saved: int = 1) -> Json:
    """A record that is due, has no lease, and holds `saved` attempts if its phase has any."""
    attempts = [a_submission(request_id, nonce, now_us // 10**6 + 120) for nonce in range(saved)]
    stage = spec.PHASES.index(phase)
    record = {
        "requestId": request_id,
        "input": an_input(request_id),
        "inputDigest": digest(an_input(request_id)),
        "phase": phase,
        "revision": 1,
        "attempts": 0,
        **dict.fromkeys(("nextAttemptAtMs", "createdAtMs", "updatedAtMs"), now_us // 1000),
        "preparation": a_preparation(request_id) if stage >= 1 else ABSENT,
        "submission": attempts[-1] if stage >= 2 else ABSENT,
        "previousSubmissions": attempts[:-1] if stage >= 2 and saved > 1 else ABSENT,
        "receipt": a_receipt(attempts[0]) if stage >= 3 else ABSENT,
    }
    return edited(record, {})


def _paths(value: Json) -> Iterator[str]:
    for name, member in value.items():
        yield name
        if isinstance(member, Mapping) and name != "claims":
            yield from (f"{name}.{path}" for path in _paths(member))


def each_member(value: Json, *wrong: Any) -> list[Json]:
    """An edit for each member that has a rule, at any depth, and each of these values."""
    return [{path: each} for path in _paths(value) if not path.endswith("claims") for each in wrong]


def _payload_spoiled(kind: str, record_phase: str) -> list[Json]:
    """`true` is no member's kind, though some languages take it for 1."""
    action = an_action(kind, a_record("any", record_phase, 0), 0)
    return each_member(edited(action, {"kind": ABSENT}), True)


# Valid, each at the edge of a rule or with an optional member.

EDGE_INPUT: Json = {
    **{f"request.{name}": [None] for name in sorted(spec.REQUEST_FREE_FORM)},
    "request.renewalOfRequestId": "\U0001f600" * (spec.MAX_NAME_UNITS // 2),
    "request.checkId": " ",
    "context.schemaId": "s" * spec.MAX_NAME_UNITS,
    "context.validUntilEpoch": MAX_SAFE_INTEGER,
}
EDGE_ACTIONS: Mapping[str, Json] = {
    "prepare": {"preparation.encryptedCredentialEnvelope.ciphertext": "-_" * 10 + "AQ"},
    "submit": {
        "submission.signature": "0X" + "5a" * 64 + "1C",
        "submission.operation.nonce": str(2**256 - 1),
        "submission.operation.deadline": MAX_SAFE_INTEGER,
        "submission.operation.holderRevocationSigner": HOLDER.upper(),
    },
    "confirm": {"receipt.blockNumber": 0, "receipt.confirmations": MAX_SAFE_INTEGER},
    "complete": {},
}

# Each edit below breaks one rule. The model says which.

BAD_INPUTS: list[Json] = [
    {"extra": 1},
    *each_member(an_input("any"), ABSENT, True, ""),
    {"request.extra": 1},
    {"context.extra": 1},
    {"request.state": "ready"},
    {"request.deliveryCapabilityHash": "d" * 64 + "\n"},
    {"request.holderRevocationSigner": HOLDER.upper()},
    {"request.renewalOfRequestId": None},
    {"request.renewalOfRequestId": "\U0001f600" * 256 + "x"},
    *({f"request.{name}": None} for name in sorted(spec.REQUEST_FORBIDDEN)),
    {"context.schemaId": "s" * (spec.MAX_NAME_UNITS + 1)},
    {"context.schemaId": "a\0"},
    *({f"context.{name}": 0} for name in ("chainId", "issuerKeyEpoch", "requiredConfirmations")),
    {"context.chainId": MAX_SAFE_INTEGER + 1},
    {"context.ledgerAddress": LEDGER[:-1]},
    {"context.issuerIdHash": OTHER_HASH},
    {"context.credentialKeyFingerprint": "f" * 64},
    *({"context.validFromEpoch": start} for start in (-1, 0.5, 1)),
    {"request.claims": float("inf")},
    {"request.claims": nested(31)},
]

LONGEST_ID = "".join(digest(part) for part in range(50))[: spec.MAX_REQUEST_ID_BYTES]  # it does not compress

UNSTORABLE_INPUTS: list[Json] = [
    {"request.claims": "a\0"},
    {"request.claims": {"\ud800": 1}},
    {"request.requestId": LONGEST_ID[1:] + "é"},
    {"request.claims": nested(30)},
]

_BAD_SUBMISSIONS: list[Json] = [
    {"submission.extra": 1},
    {"submission.operation.extra": 1},
    {"submission.signature": "0x" + "5a" * 64 + "1d"},
    {"submission.operation.attestationHash": OTHER_HASH},
    {"submission.operation.issuerIdHash": OTHER_HASH},
    {"submission.operation.requestIdHash": OTHER_HASH},
    {"submission.operation.holderRevocationSigner": LEDGER},
    {"submission.operation.issuerKeyEpoch": 2},
    {"submission.operation.nonce": "07"},
    {"submission.operation.nonce": str(2**256)},
    {"submission.operation.deadline": "4000000000"},
    {"submission.operation.deadline": 1},
]

BAD_ACTIONS: Mapping[str, list[Json]] = {
    "prepare": [
        *_payload_spoiled("prepare", "reserved"),
        {"preparation": ABSENT},
        {"preparation.extra": 1},
        {"preparation.encryptedCredentialEnvelope.extra": 1},
        {"preparation.attestationHash": OTHER_HASH},
        {"preparation.encryptedCredentialEnvelope.version": 1},
        {"preparation.encryptedCredentialEnvelope.algorithm": "none"},
        {"preparation.encryptedCredentialEnvelope.senderPublicKey": "A" * 42 + "B"},
        {"preparation.encryptedCredentialEnvelope.nonce": "B" * 28},
        {"preparation.encryptedCredentialEnvelope.ciphertext": "C" * 20},
    ],
    "submit": [*_payload_spoiled("submit", "prepared"), *_BAD_SUBMISSIONS],
    "resubmit": _BAD_SUBMISSIONS,
    "confirm": [
        *_payload_spoiled("confirm", "submitted"),
        {"receipt.extra": 1},
        {"receipt.submissionDigest": "e" * 64},
        {"receipt.attestationHash": OTHER_HASH},
        {"receipt.issuerIdHash": OTHER_HASH},
        {"receipt.requestIdHash": OTHER_HASH},
        {"receipt.holderRevocationSigner": LEDGER},
        {"receipt.chainId": 2},
        {"receipt.ledgerAddress": HOLDER},
        {"receipt.transactionHash": ABSENT},
        {"receipt.blockHash": OTHER_HASH.upper()},
        {"receipt.blockNumber": -1},
        {"receipt.confirmations": 2},
    ],
    "complete": [{"extra": 1}, {"kind": "publish"}, {"kind": 1}],
    "defer": [{"category": "policy_denied"}, {"category": ABSENT}],
    "block": [{"category": "receipt_pending"}],
}

# For a `confirmed` record with two attempts.
DAMAGED_RECORDS: list[Json] = [
    {"extra": 1},
    {"inputDigest": "e" * 64},
    {"attempts": -1},
    {"phase": "submitted"},
    {"leaseToken": "without-an-end"},
    {"failureCategory": "unheard_of"},
    {"preparation.encryptedCredentialEnvelope.version": 1},
    {"submission.operation.nonce": "0"},
    {"submission.operation.issuerKeyEpoch": 2},
    {"receipt.confirmations": 2},
]


def damaged_records(record: Json) -> list[Json]:
    """A `confirmed` record with two attempts, with each of a stored record's own rules broken in turn."""
    older, newer = saved_attempts(record)
    unanchored = {"receipt": ABSENT, "phase": "submitted"}  # so that the receipt does not give the edit away
    lease = {"leaseToken": "token", "leaseUntilMs": record["createdAtMs"]}
    bad_input = edited(record["input"], {"request.state": "ready"})
    other_input = an_input("another")
    too_many = a_record(record["requestId"], "submitted", 0, spec.MAX_SUBMISSIONS + 1)
    edits: list[Json] = [
        {"input": bad_input, "inputDigest": digest(bad_input)},
        {"input": other_input, "inputDigest": digest(other_input)},
        {"input.request.checkId": "edited"},
        {"revision": 0},
        {"attempts": ABSENT},
        *({name: -1} for name in ("nextAttemptAtMs", "createdAtMs", "updatedAtMs")),
        *({"phase": phase} for phase in ("reserved", "prepared", "unheard_of")),
        *({name: ABSENT} for name in ("preparation", "submission", "receipt")),
        {"phase": "blocked", "preparation": ABSENT},
        {"phase": "prepared", "submission": ABSENT, "receipt": ABSENT},
        *({**lease, "phase": phase} for phase in spec.FINAL_PHASES),
        {**lease, "leaseToken": ABSENT},
        {**lease, "leaseToken": ""},
        {**lease, "leaseUntilMs": -1},
        {"previousSubmissions": ABSENT},
        {**unanchored, "previousSubmissions": {}},
        {**unanchored, "previousSubmissions": [edited(older, {"signature": "0x"})]},
        {**unanchored, "previousSubmissions": [older, older]},
        {**unanchored, "previousSubmissions": [newer]},
    ]
    return [too_many, *(edited(record, each) for each in edits)]


def damaged_columns(record: Json) -> list[Json]:
    return [
        {"revision": 2},
        {"phase": "blocked"},
        {"lease_token": "nobody's"},
        {"lease_until": record["createdAtMs"]},
        {"next_attempt_at": record["nextAttemptAtMs"] + 0.5},
        {"created_at": record["createdAtMs"] - 1},
        {"updated_at": record["updatedAtMs"] + 1},
    ]
