"""What the gateway and the provider reply, by the names that a call's plan uses.

A plan maps an ask to the name of its reply, and `gateway` to a list with one entry for each request; the last
entry repeats. An entry is a name, a whole response as in the vectors, or `{"like": NAME, ...}` with members
to add. Whatever a plan leaves out cooperates.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from fencepost_conformance.events import Asked
from fencepost_conformance.suites.issuance import samples
from fencepost_conformance.suites.issuance.samples import ABSENT, OTHER_HASH, edited
from fencepost_model.issuance.validation import Json, saved_attempts
from fencepost_model.reconciler import Recovery
from fencepost_spec import reconciler as spec

_PENDING = {"success": True, "protocolVersion": spec.PROTOCOL_VERSION, "status": "pending"}
_REVOKED = {"success": False, "error": spec.REVOKED_ERROR}
_REVOKED_TEXT = json.dumps(_REVOKED)
_ROOM = spec.MAX_BODY_BYTES - len(_REVOKED_TEXT)


def _response(status: int, body: Any, content_type: str = "application/json", **more: Any) -> Json:
    text = body if isinstance(body, str) else json.dumps(body)
    return {"status": status, "headers": {"content-type": content_type}, "body": text, **more}


def _redirect(status: int) -> Json:
    return edited(_response(status, _REVOKED), {"headers.location": "/elsewhere"})


# The bad ones are built on a revocation, which a lenient client would report.
FIXED: Mapping[str, Json] = {
    **{reason: _response(202, {**_PENDING, "reason": reason}) for reason in spec.PENDING_REASONS},
    "revoked": _response(409, _REVOKED),
    "dropped": {"fail": "network"},
    "outage": _response(503, {}),
    "sets a cookie": edited(
        _response(202, {**_PENDING, "reason": "receipt_pending"}), {"headers.set-cookie": "a=b"}
    ),
    "unknown reason": _response(202, {**_PENDING, "reason": "queued"}),
    "pending, said to be confirmed": _response(
        202, {**_PENDING, "reason": "receipt_pending", "status": "confirmed"}
    ),
    "pending without success": _response(202, {**_PENDING, "reason": "receipt_pending", "success": False}),
    "pending with an extra member": _response(202, {**_PENDING, "reason": "receipt_pending", "extra": 1}),
    "not an object": _response(409, [*_REVOKED]),
    "other version": _response(202, {**_PENDING, "reason": "receipt_pending", "protocolVersion": 3}),
    "pending on 200": _response(200, {**_PENDING, "reason": "receipt_pending"}),
    "pending on 409": _response(409, {**_PENDING, "reason": "receipt_pending"}),
    **{f"revoked on {status}": _response(status, _REVOKED) for status in (200, 202, 410)},
    "other conflict": _response(409, {**_REVOKED, "error": "conflict"}),
    "zero for false": _response(409, {**_REVOKED, "success": 0}),
    "extra member": _response(409, {**_REVOKED, "extra": 1}),
    "type with parameters": _response(409, _REVOKED, "Application/JSON; charset=utf-8"),
    "other type": _response(409, _REVOKED, "application/problem+json"),
    "byte order mark": _response(409, "\ufeff" + _REVOKED_TEXT),
    "last duplicate counts": _response(409, '{"error": "", ' + _REVOKED_TEXT[1:]),
    "not UTF-8": _response(409, '{"error": "\udcff", ' + _REVOKED_TEXT[1:]),
    "NaN": _response(409, '{"error": NaN, ' + _REVOKED_TEXT[1:]),
    "trailing text": _response(409, _REVOKED_TEXT + "x"),
    "redirect 302": _redirect(302),
    "redirect 307": _redirect(307),
    "largest": _response(409, _REVOKED, padding=_ROOM),
    "too large": _response(409, _REVOKED, padding=_ROOM + 1),
    "largest, compressed": _response(409, _REVOKED, padding=_ROOM, gzip=True),
    "too large, compressed": _response(409, _REVOKED, padding=_ROOM + 1, gzip=True),
}

# Edits to a good confirmation, which is three deep in block 100.
CONFIRMATIONS: Mapping[str, Json] = {
    "confirmed": {},
    "deeper": {"receipt.confirmations": 4, "receipt.checkedHeadNumber": 103},
    "in another block": {"receipt.blockHash": OTHER_HASH},
    "at another height": {"receipt.blockNumber": 99, "receipt.checkedHeadNumber": 101},
    "in another transaction": {"receipt.transactionHash": OTHER_HASH},
    "one for true": {"success": 1},
    "confirmed, said to be pending": {"status": "pending"},
    "confirmed in another version": {"protocolVersion": 1},
    "confirmed with an extra member": {"extra": 1},
    **{f"true for {name}": {f"receipt.{name}": True} for name in sorted(spec.GATEWAY_RECEIPT)},
    "before the first block": {"receipt.blockNumber": -1, "receipt.checkedHeadNumber": 1},
    "in the first block": {"receipt.blockNumber": 0, "receipt.checkedHeadNumber": 2},
    "between blocks": {"receipt.blockNumber": 99.5, "receipt.checkedHeadNumber": 101.5},
    "ledger in another case": {"receipt.ledgerAddress": "0x" + samples.LEDGER[2:].upper()},
    "ledger not an address": {"receipt.ledgerAddress": samples.LEDGER.upper()},
    "other chain": {"receipt.chainId": 2},
    "other ledger": {"receipt.ledgerAddress": samples.HOLDER},
    "other attestation": {"receipt.attestationHash": OTHER_HASH},
    "other issuer": {"receipt.issuerIdHash": OTHER_HASH},
    "not active": {"receipt.status": "revoked"},
    "extra in receipt": {"receipt.extra": 1},
    "no head": {"receipt.checkedHeadHash": ABSENT},
    "bad hash": {"receipt.checkedHeadHash": "0x"},
    "depth overstated": {"receipt.confirmations": 4},
    "depth understated": {"receipt.checkedHeadNumber": 103},
    "below its own minimum": {"receipt.requiredConfirmations": 4},
    "lower minimum": {"receipt.requiredConfirmations": 2},
    "too shallow": {"receipt.confirmations": 2, "receipt.checkedHeadNumber": 101},
    "head is the block": {
        "receipt.confirmations": 1,
        "receipt.requiredConfirmations": 1,
        "receipt.checkedHeadNumber": 100,
        "receipt.checkedHeadHash": "0x" + "b" * 64,
    },
    "one block, two hashes": {
        "receipt.confirmations": 1,
        "receipt.requiredConfirmations": 1,
        "receipt.checkedHeadNumber": 100,
    },
}


def reply(state: Recovery, plan: Json, asked: Sequence[Asked]) -> Any:
    question = asked[-1]
    if question.name == "gateway":
        entries = plan.get("gateway") or ["confirmed"]
        nth = min(sum(earlier.name == "gateway" for earlier in asked), len(entries))
        return _gateway(entries[nth - 1], question.args["body"], plan.get("saved", {}))
    name = plan.get(question.name, "good")
    if name == "fails":
        return None
    if question.name == "policy":
        return "deny" if name == "denies" else "allow"
    if question.name == "prepare":
        preparation = samples.a_preparation(question.args["requestId"])
        return edited(preparation, {"attestationHash": "0x"} if name == "invalid" else {})
    if question.name == "sign":
        return _signed(state, name, question.args["requestId"], plan["deadline"])
    return True


def _signed(state: Recovery, name: str, request_id: str, deadline: int) -> Json:
    row = state.journal.rows.get(request_id)
    saved = saved_attempts(row.record) if row else ()
    if name == "repeated" and saved:
        return saved[0]
    signed = samples.a_submission(request_id, len(saved), 1 if name == "expired" else deadline)
    return edited(signed, {"signature": "0x"} if name == "invalid" else {})


def _gateway(entry: str | Json, sent: Any, saved: Json) -> Json:
    if not isinstance(entry, str):
        return {**_gateway(entry["like"], sent, saved), **entry} if "like" in entry else entry
    if entry in FIXED:
        return FIXED[entry]
    if not isinstance(sent, Mapping) or "operation" not in sent:  # from a call that is being abandoned
        return FIXED["dropped"]
    mined = samples.a_receipt({"operation": sent["operation"], "signature": sent.get("signature")})
    mined = saved.get(mined["submissionDigest"], mined)
    receipt = {
        **{name: mined[name] for name in spec.COPIED_MEMBERS},
        "requiredConfirmations": 3,
        "checkedHeadHash": "0x" + "c" * 64,
        "checkedHeadNumber": mined["blockNumber"] + mined["confirmations"] - 1,
        "status": "active",
    }
    body = {**_PENDING, "status": "confirmed", "receipt": receipt}
    return _response(200, edited(body, CONFIRMATIONS[entry]))
