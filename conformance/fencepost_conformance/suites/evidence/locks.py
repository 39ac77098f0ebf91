"""Who may wait for whom, as "Locks" in the specification says, and the scripts that put it to the test."""

from collections.abc import Mapping
from typing import Any

from fencepost_conformance.suites.commands.calls import (
    Run,
    at_each_statement,
    execute,
    queue,
    recover,
    reserve,
    stall_at_commit,
    stall_in_effect,
    to_lease_end,
)
from fencepost_conformance.suites.commands.waits import Caller, Rows
from fencepost_conformance.suites.evidence.calls import (
    COMPLETE,
    INITIATE,
    claimed,
    precheck,
    retire,
    revoke,
    stall_in_attempt,
    stall_in_issuing,
    use,
    use_grants,
    with_claim,
)
from fencepost_conformance.suites.evidence.records import PLENTY, issue_all
from fencepost_conformance.suites.evidence.resets import completion, initiate
from fencepost_spec.evidence import Kind, RingName


def rows(caller: Caller) -> Rows | None:
    """A tenant's windows count as one row, and recovery may lock any of its records."""
    tenant, command = caller.scope.get("tenant"), ("command", caller.id)
    free, windows, records = Rows(tenant), ("windows", tenant), ("records", tenant)
    match caller.op:
        case "precheck" | "lookup" | "observe" | "record_keys":
            return free
        case "issue":
            return free.plus(command, windows, shared=_newest_keys(caller))
        case "reserve" | "execute" | "work":
            inputs = caller.args.get("command", {}).get("inputs", {})
            presented = [("record", tenant, _named(caller, inputs[kind])) for kind in Kind if kind in inputs]
            counted = [windows] if "counters" in inputs else []
            return free.plus(command, *presented, *counted, shared=(records, *_newest_keys(caller)))
        case "recover" | "disclose":
            return free.plus(command, records)
        case "revoke":
            return free.plus(("record", tenant, caller.id), shared=(records,))
        case "prune_windows" | "retire_key":
            return free.plus(windows)
        case "retire_record_key":
            return free.plus((caller.args["ring"], caller.args["version"]))
    return None


def _newest_keys(caller: Caller) -> tuple[tuple[str, int], ...]:
    rings = caller.settings["evidence"]
    return tuple((name.value, max(key["version"] for key in rings[name])) for name in RingName)


def _named(caller: Caller, given: Mapping[str, Any]) -> str | None:
    """The record that an input's claim or reference stands for, going by the answers that gave them."""
    answers = [(other, ok) for other in caller.earlier if other.answer and (ok := other.answer.get("ok"))]
    claims = {ok: other.args["reference"] for other, ok in answers if other.op == "precheck"}
    records = {ok.get("reference"): other.id for other, ok in answers if other.op in ("issue", "disclose")}
    return records.get(claims.get(given.get("claim"), given.get("reference", "")))


# Tours


def beside_a_consumer(history: Run) -> None:
    """Record 1 stays locked while others read it, use its neighbours, and name it from another tenant."""
    use(history, PLENTY)
    issue_all(INITIATE, history, 3)
    claim = history.call(1, precheck(INITIATE.consumer(21)))
    stall_in_effect(history, 0, execute(INITIATE.consumer(21)))
    for request in (
        INITIATE.issue(history),
        precheck(INITIATE.consumer(22)),
        execute(INITIATE.consumer(22, 2)),
        reserve(with_claim(INITIATE.consumer(23, tenant="globex"), claim)),
        revoke(1, "globex"),
        revoke(3),
    ):
        history.call(1, request)


def beside_an_issuer(history: Run) -> None:
    """Tenants share their keys, and neither they nor the retirement of another key may wait for that."""
    for n, stall in ((1, stall_in_attempt), (3, stall_in_issuing)):
        stall(history, 0, INITIATE.issue(history, n))
        if history.offers("retire_record_key"):
            stall_at_commit(history, 2, retire(RingName.KEYS, n + 1))
        history.call(1, INITIATE.issue(history, n + 1, scope={"tenant": "globex"}))
        history.drain()


def two_records_at_once(history: Run) -> None:
    """Two records are held, so rivals lock them and are refused. One has its claims the wrong way round."""
    use_grants(history)
    initiate(history, 1)
    history.call(0, COMPLETE.issue(history, 2))
    holder, rival, crossed = (claimed(history, completion(n, 2)) for n in (22, 23, 24))
    history.call(0, reserve(holder))
    claims = [given["claim"] for given in crossed["inputs"].values()]
    for kind, claim in zip(list(crossed["inputs"]), reversed(claims), strict=True):
        crossed = with_claim(crossed, claim, kind)
    for _ in at_each_statement(history, 0, lambda: reserve(crossed)):
        queue(history, 1, reserve(rival))
        history.drain()
    history.call(1, revoke(2))  # so that recovery finds the two in different states
    to_lease_end(history, holder)
    history.call(1, recover(holder))


TOURS = (beside_a_consumer, beside_an_issuer, two_records_at_once)
