"""Scripted histories for the reconciler. They only make calls: the oracle judges every answer."""

from collections.abc import Callable
from functools import partial

from fencepost_conformance.api import History, Inconclusive, Request, events
from fencepost_conformance.suites.issuance import samples
from fencepost_conformance.suites.issuance.calls import ID
from fencepost_conformance.suites.issuance.samples import edited
from fencepost_conformance.suites.reconciler.calls import reconcile
from fencepost_conformance.suites.reconciler.gateway import GRACE_MS, ODD_CODINGS
from fencepost_conformance.suites.reconciler.outside import CONFIRMATIONS, FIXED
from fencepost_model.issuance.validation import Json
from fencepost_model.reconciler import Recovery
from fencepost_spec import issuance
from fencepost_spec.canonical import digest
from fencepost_spec.reconciler import BUDGET_MS

Run = History[Recovery]

# A request that was sent just as time ran out may arrive after its call has answered. So each limit has its
# own actor, and that actor makes no later call.
_LIMITS_MS = (200, 1_000, 5_000)


def _record(history: Run, phase: str = "submitted", saved: int = 1) -> Json:
    return samples.a_record(ID, phase, history.now, saved)


def nothing_to_ask_about(history: Run) -> None:
    for phase in ("reserved", "prepared", "completed", "blocked"):
        history.call(0, reconcile(_record(history, phase)))
    record = _record(history, "confirmed", saved=2)
    for edits in samples.DAMAGED_RECORDS:
        history.call(0, reconcile(edited(record, edits)))
    for damaged in samples.damaged_records(record):
        history.call(0, reconcile(damaged))


def gateway_urls(history: Run) -> None:
    for url in (
        "HTTPS://127.0.0.1:{port}/prefix//",
        "http://127.0.0.1:{port}",
        "https://user@127.0.0.1:{port}",
        "https://127.0.0.1:{port}/?",
        "https://127.0.0.1:{port}/#",
        "https://localhost:{port}",  # the same server, by a name that its certificate lacks
    ):
        history.call(0, reconcile(_record(history), readUrl=url))


def rotation(history: Run) -> None:
    for claims in range(5):
        history.call(0, reconcile({**_record(history, saved=3), "attempts": claims}, "sets a cookie"))
    for responses in (
        ("dropped", "receipt_pending"),
        ("receipt_pending", "outage", "receipt_pending"),
        ("dropped", "confirmed"),
        ("outage", "revoked"),
    ):
        history.call(0, reconcile(_record(history, saved=3), *responses))


def every_response(history: Run) -> None:
    for name in (*FIXED, *CONFIRMATIONS):
        history.call(0, reconcile(_record(history), name))
    for status in (201, 202, 409):
        history.call(0, reconcile(_record(history), {"like": "confirmed", "status": status}))
    for coding in ODD_CODINGS:
        history.call(0, reconcile(_record(history), {"like": "revoked", "coding": coding}))
    shallow = edited(_record(history), {"input.context.requiredConfirmations": 1})
    for name in ("head is the block", "one block, two hashes"):
        history.call(0, reconcile({**shallow, "inputDigest": digest(shallow["input"])}, name))


def rechecks(history: Run) -> None:
    moved = ("in another block", "at another height", "in another transaction")
    for name in ("confirmed", "deeper", *moved, "reorg_detected", "dropped", "revoked"):
        history.call(0, reconcile(_record(history, "confirmed", saved=3), name))


def a_slow_response_within_the_budget(history: Run) -> None:
    history.call(0, reconcile(_record(history), {"like": "revoked", "delayMs": 100, "drip": "all"}))


def an_endless_body(history: Run) -> None:
    for like, requirement in (
        ("too large", "REC-17"),
        ("outage", "REC-49"),
        ("other type", "REC-49"),
    ):
        history.call(0, reconcile(_record(history), {"like": like, "endless": True, "abandon": requirement}))


def _timed(history: Run, requests: int, call: Callable[[int], Request]) -> None:
    """A limit that runs out before the gateway has had these requests shows nothing, so try a longer one."""
    for actor, ms in enumerate(_LIMITS_MS):
        history.call(actor, call(ms))
        if sum(isinstance(e, events.Replied) and e.actor == actor for e in history.events) >= requests:
            return
    raise Inconclusive(f"a pass with a limit of {_LIMITS_MS[-1]} ms gave up before it reached the gateway")


def out_of_time(history: Run, op: str, requirement: str, slow: Json) -> None:
    def call(ms: int) -> Request:
        response = {"like": "revoked", "delayMs": ms + GRACE_MS, "abandon": requirement, **slow}
        return reconcile(_record(history, saved=2), response, op=op, ms=ms)

    _timed(history, 1, call)


def the_budget_is_shared(history: Run) -> None:
    """Each response is well within the budget, and the five together are beyond it."""

    def call(ms: int) -> Request:
        responses = [{"like": name, "delayMs": ms // 4} for name in ["receipt_pending"] * 4 + ["revoked"]]
        return reconcile(_record(history, saved=5), *responses, op="reconcile_within", ms=ms)

    _timed(history, 2, call)


def cancelled_at_each_request(history: Run) -> None:
    """Many times, since a pass that only polls for a cancellation may happen to notice one in time."""
    record = samples.a_record(ID, "submitted", history.now, saved=3)
    for requests in (*(1, 2) * 8, 3, 4):
        history.call(0, reconcile(record, "receipt_pending", op="reconcile_until", requests=requests))
    history.call(0, reconcile(record, "confirmed", op="reconcile_until", requests=1))


def cancelled_beforehand(history: Run) -> None:
    history.call(0, reconcile(_record(history), op="reconcile_and_cancel", ms=0))


def the_whole_budget(history: Run) -> None:
    drip = {"like": "revoked", "delayMs": BUDGET_MS + GRACE_MS, "drip": "body", "abandon": "REC-18"}
    history.call(0, reconcile(_record(history, saved=issuance.MAX_SUBMISSIONS), drip))


def the_whole_budget_if_it_cannot_be_shortened(history: Run) -> None:
    if not history.offers("reconcile_within"):
        the_whole_budget(history)


TOURS: list[Callable[[Run], object]] = [
    nothing_to_ask_about,
    gateway_urls,
    rotation,
    every_response,
    rechecks,
    a_slow_response_within_the_budget,
    an_endless_body,
    *(
        partial(out_of_time, op="reconcile_within", requirement="REC-18", slow=slow)
        for slow in ({}, {"drip": "all"}, {"drip": "body"})
    ),
    the_budget_is_shared,
    cancelled_beforehand,
    cancelled_at_each_request,
    partial(out_of_time, op="reconcile_and_cancel", requirement="REC-19", slow={}),
    the_whole_budget_if_it_cannot_be_shortened,
]
