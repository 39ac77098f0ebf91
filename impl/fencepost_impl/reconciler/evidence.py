"""What a response of the gateway proves about one attempt."""

from typing import Any, Literal, NamedTuple, cast

from fencepost_impl.issuance.validation import same_number
from fencepost_impl.issuance.values import Context, Receipt, Submission
from fencepost_impl.reconciler.gateway import CheckFailed
from fencepost_spec import reconciler as spec
from fencepost_spec.canonical import plain_digest, plain_json
from fencepost_spec.issuance import is_address, is_hash, is_natural, is_positive, same_address


class Evidence(NamedTuple):
    kind: Literal["confirmed", "pending", "revoked"]
    reason: str = ""
    receipt: Receipt | None = None


def question(context: Context, attempt: Submission) -> dict[str, Any]:
    return {
        "chainId": context["chainId"],
        "ledgerAddress": context["ledgerAddress"],
        "requiredConfirmations": context["requiredConfirmations"],
        **attempt,
    }


def interpret(status: int, body: Any, context: Context, attempt: Submission) -> Evidence:
    if status == 409 and _has_exactly(body, {"success", "error"}):
        if body["success"] is False and body["error"] == spec.REVOKED_ERROR:
            return Evidence("revoked")
    elif status == 202 and _is_success(body, "pending", "reason"):
        if body["reason"] in spec.PENDING_REASONS:
            return Evidence("pending", reason=body["reason"])
    elif status == 200 and _is_success(body, "confirmed", "receipt"):
        return Evidence("confirmed", receipt=_receipt(body["receipt"], context, attempt))
    raise CheckFailed(f"the body is not the one that goes with status {status}")


def _has_exactly(value: Any, members: set[str] | frozenset[str]) -> bool:
    return isinstance(value, dict) and value.keys() == members


def _is_success(body: Any, status: str, payload: str) -> bool:
    return (
        _has_exactly(body, {"success", "protocolVersion", "status", payload})
        and body["success"] is True
        and same_number(body["protocolVersion"], spec.PROTOCOL_VERSION)
        and body["status"] == status
    )


def _receipt(given: Any, context: Context, attempt: Submission) -> Receipt:
    operation = attempt["operation"]
    if not (
        _has_exactly(given, spec.GATEWAY_RECEIPT)
        and all(is_hash(given[name]) for name in ("transactionHash", "blockHash", "checkedHeadHash"))
        and all(is_natural(given[name]) for name in ("blockNumber", "checkedHeadNumber"))
        and all(is_positive(given[name]) for name in ("confirmations", "requiredConfirmations"))
        and is_address(given["ledgerAddress"])
        and given["status"] == "active"
    ):
        raise CheckFailed("the receipt is malformed")
    if not (
        same_number(given["chainId"], context["chainId"])
        and same_address(given["ledgerAddress"], context["ledgerAddress"])
        and given["attestationHash"] == operation["attestationHash"]
        and given["issuerIdHash"] == operation["issuerIdHash"]
    ):
        raise CheckFailed("the receipt is for another operation")
    depth = given["checkedHeadNumber"] - given["blockNumber"] + 1
    if given["confirmations"] != depth:
        raise CheckFailed("the receipt's confirmations do not add up")
    if not depth >= given["requiredConfirmations"] >= context["requiredConfirmations"]:
        raise CheckFailed("the receipt has too few confirmations")
    if depth == 1 and given["blockHash"] != given["checkedHeadHash"]:
        raise CheckFailed("the receipt gives one block two hashes")
    receipt = {
        **{name: plain_json(given[name]) for name in spec.COPIED_MEMBERS},
        "submissionDigest": plain_digest(attempt),
        "holderRevocationSigner": operation["holderRevocationSigner"],
        "requestIdHash": operation["requestIdHash"],
    }
    return cast(Receipt, receipt)
