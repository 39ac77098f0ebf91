"""Scripted histories for the worker. They only make calls: the oracle judges every answer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from fencepost_conformance.api import History, Request, Unsupported
from fencepost_conformance.events import FaultName
from fencepost_conformance.suites.issuance import samples
from fencepost_conformance.suites.issuance.calls import ID, OTHER_ID, deadlines_of, get
from fencepost_conformance.suites.issuance.tours import in_lockstep
from fencepost_conformance.suites.reconciler.calls import observe, work
from fencepost_model.issuance.validation import Json, is_valid_record
from fencepost_model.reconciler import Recovery
from fencepost_spec.issuance import LEASE_MS, MAX_SUBMISSIONS
from fencepost_spec.reconciler import ESCALATE_FROM_CLAIM

Run = History[Recovery]
Pair = tuple[Request, Request]


def due(history: Run, phase: str = "reserved", saved: int = 1, request_id: str = ID, **members: Any) -> None:
    if not history.offers("work"):
        raise Unsupported("work")
    record = {**samples.a_record(request_id, phase, history.now, saved), **members}
    history.call(0, Request("preset" if is_valid_record(record) else "corrupt", {"record": record}))


def expired(history: Run, phase: str = "submitted", saved: int = 2, ticks: int = 0) -> None:
    """Its attempts have just reached their deadline."""
    due(history, phase, saved)
    deadline = history.state.journal.rows[ID].record["submission"]["operation"]["deadline"]
    history.move_clock(deadline * 10**6 + ticks)


def only_the_newest_expired(history: Run, phase: str = "submitted") -> None:
    due(history, phase, saved=2, submission=samples.a_submission(ID, 1, deadline=1))


def only_the_confirmed_expired(history: Run) -> None:
    oldest = samples.a_submission(ID, 0, deadline=1)
    due(history, "confirmed", saved=2, previousSubmissions=[oldest], receipt=samples.a_receipt(oldest))


def two_due(history: Run) -> None:
    """The one due longest comes second in the table, by id and by phase."""
    due(history, "prepared", request_id=OTHER_ID)
    due(history, "submitted", nextAttemptAtMs=history.now // 1000 - 1)


def retried(history: Run, phase: str, claims: int, category: str = "dependency_unavailable") -> None:
    """The next claim is the `claims`-th."""
    due(history, phase, attempts=claims - 1, failureCategory=category)


def damaged(history: Run) -> None:
    due(history, extra=1)


def beside_a_flag(history: Run, opening: Callable[[Run], object]) -> None:
    due(history, request_id="flagged", extra=1)
    history.call(0, work(history, alone=True))
    opening(history)


def wait_until_all_are_due(history: Run) -> None:
    history.move_clock(max(deadlines_of(history.state.journal), default=0))


def turn(history: Run, *responses: str, **plan: Any) -> None:
    """A turn that nothing disturbs, and a look at what it did."""
    history.call(0, work(history, *responses, alone=True, **plan))
    history.call(1, observe())
    history.call(1, get())


OPENINGS: list[Callable[[Run], object]] = [
    due,
    two_due,
    partial(due, phase="submitted", saved=3),
    expired,
    partial(due, phase="confirmed", saved=2),
]


def two_workers(history: Run, opening: Callable[[Run], object], first: Json, second: Json) -> Pair:
    opening(history)
    return work(history, **first), work(history, **second)


def two_rows(history: Run, first: Callable[[Run], object]) -> None:
    first(history)
    due(history, request_id=OTHER_ID)


_GIVES_UP = {"prepare": "invalid", "policy": "denies", "gateway": ["revoked"]}  # a short turn, in any phase
# Of two rows due at one instant the server may take either, and then a schedule would not repeat.
_OLD_DAMAGE = partial(due, extra=1, nextAttemptAtMs=0)

RACES: list[Callable[[Run], Pair]] = [
    partial(two_workers, opening=partial(due, phase="submitted"), first={}, second={}),
    partial(two_workers, opening=expired, first={"gateway": ["receipt_pending"]}, second=_GIVES_UP),
    partial(two_workers, opening=due, first={}, second=_GIVES_UP),
    # Two whole turns on two rows have too many orders to enumerate, so only tours and chance try them.
    partial(two_workers, opening=partial(two_rows, first=_OLD_DAMAGE), first=_GIVES_UP, second=_GIVES_UP),
    partial(two_workers, opening=damaged, first={}, second={}),
]


def _case(opening: Callable[[Run], object], *responses: str, **plan: Any) -> Callable[[Run], None]:
    def tour(history: Run) -> None:
        opening(history)
        history.call(0, work(history, *responses, alone=True, **plan))

    return tour


_SUBMITTED = partial(due, phase="submitted", saved=2)
_CONFIRMED = partial(due, phase="confirmed", saved=2)

# One for each row of the page's tables, with both sides of each deadline and limit.
_SINGLE_TURNS = [
    _case(due),
    *(_case(due, prepare=trouble) for trouble in ("fails", "invalid")),
    *(_case(due, policy=trouble) for trouble in ("fails", "denies")),
    *(_case(due, sign=trouble) for trouble in ("fails", "invalid", "expired")),
    _case(due, broadcast="fails"),
    _case(_SUBMITTED, "dropped", "confirmed"),
    _case(_SUBMITTED, "revoked"),
    _case(_SUBMITTED, "receipt_pending", policy="denies"),
    _case(_SUBMITTED, policy="denies"),
    _case(partial(expired, ticks=-1), "receipt_pending"),
    _case(expired, "receipt_pending"),
    _case(expired, "receipt_pending", policy="denies"),
    _case(only_the_newest_expired, "receipt_pending", sign="repeated"),
    *(_case(expired, "insufficient_confirmations", other) for other in ("receipt_pending", "outage")),
    _case(expired, "receipt_pending", "insufficient_confirmations"),
    _case(expired, "receipt_pending", "outage"),
    _case(partial(expired, saved=MAX_SUBMISSIONS - 1), "receipt_pending"),
    _case(partial(expired, saved=MAX_SUBMISSIONS), "receipt_pending"),
    *(
        _case(partial(expired, saved=MAX_SUBMISSIONS), name)
        for name in ("insufficient_confirmations", "outage")
    ),
    _case(partial(due, phase="submitted", saved=MAX_SUBMISSIONS), "receipt_pending"),
    *(
        _case(partial(retried, phase=phase, claims=claims), "outage")
        for phase in ("submitted", "confirmed")
        for claims in (ESCALATE_FROM_CLAIM - 1, ESCALATE_FROM_CLAIM)
    ),
    _case(
        partial(retried, phase="submitted", claims=ESCALATE_FROM_CLAIM, category="receipt_pending"), "outage"
    ),
    _case(partial(retried, phase="confirmed", claims=ESCALATE_FROM_CLAIM), "receipt_pending"),
    *(_case(_CONFIRMED, name) for name in ("revoked", "in another block", "reorg_detected", "dropped")),
    _case(only_the_confirmed_expired, "reorg_detected"),
    _case(partial(only_the_newest_expired, phase="confirmed"), "reorg_detected"),
    _case(partial(expired, phase="confirmed"), "reorg_detected"),
    _case(partial(expired, phase="confirmed"), "insufficient_confirmations"),
    *(_case(_CONFIRMED, policy=trouble) for trouble in ("fails", "denies")),
    *(_case(_CONFIRMED, publish=trouble) for trouble in ("fail", "deny")),
]


def the_queue(history: Run) -> None:
    due(history, request_id="damaged", extra=1, nextAttemptAtMs=0)
    two_due(history)
    for _ in range(4):
        turn(history)
    for ticks in (-1, 0):
        history.move_clock(history.state.journal.rows[OTHER_ID].record["nextAttemptAtMs"] * 1000 + ticks)
        turn(history)


def the_oldest_goes_first(history: Run, ages: tuple[int, ...]) -> None:
    """Wherever the server puts the rows, it cannot have them in the right order for all of these."""
    for number, age in enumerate(ages):
        due(history, request_id=f"q{number}", nextAttemptAtMs=history.now // 1000 - age)
    for _ in ages:
        history.call(0, work(history, alone=True, prepare="invalid"))


def a_backlog(history: Run, response: str) -> None:
    due(history, request_id="damaged", extra=1, nextAttemptAtMs=0)
    two_due(history)
    history.call(0, replace(work(history, response, alone=True), op="run"))


def a_lease_ends(history: Run) -> None:
    end = history.now // 1000 + 1000
    due(history, leaseToken="of a worker that died", leaseUntilMs=end)
    for ticks in (-1, 0):
        history.move_clock(end * 1000 + ticks)
        turn(history)


def a_flag_changes_and_goes(history: Run) -> None:
    beside_a_flag(history, partial(retried, phase="confirmed", claims=ESCALATE_FROM_CLAIM))
    for response in ("outage", "in another block", "confirmed"):
        wait_until_all_are_due(history)
        turn(history, response)


def damaged_during_a_turn(history: Run) -> None:
    due(history)
    history.start(0, work(history))
    history.advance(0, "ask")
    history.call(1, Request("corrupt", {"record": {**history.state.journal.rows[ID].record, "extra": 1}}))


def a_flags_commit_goes_wrong(history: Run, fault: FaultName, overtaken: bool = False) -> None:
    beside_a_flag(history, damaged)
    history.start(0, work(history))
    history.advance(0, "commit")
    history.fault(0, fault)
    if overtaken:
        history.call(1, work(history))


def a_fast_clock_takes_nothing_over(history: Run) -> None:
    due(history)
    history.start(0, work(history))
    history.advance(0, "ask")
    history.start(1, work(history), skew_us=2 * LEASE_MS * 1000)
    history.finish(1)


def a_claim_is_overtaken(history: Run, lead: int) -> None:
    """It stalls after this many statements, and goes on while another claim is about to commit."""
    for actor, request in enumerate(two_workers(history, due, _GIVES_UP, _GIVES_UP)):
        history.start(actor, request)
    history.advance(0, limit=lead)
    history.advance(1, "commit")
    history.advance(0)


def a_stalled_worker_wakes(history: Run, phase: str, asks: int, *responses: str) -> None:
    """It stalls after this many replies, and wakes once its successor has had a turn."""
    due(history, phase)
    history.start(0, work(history, *responses))
    for _ in range(asks):
        history.advance(0, "ask")
        history.advance(0, limit=1)
    history.move_clock(history.now + LEASE_MS * 1000)
    history.call(1, work(history))
    history.finish(0)


def a_lease_ends_in_the_last_transaction(history: Run, response: str, lead: int) -> None:
    """It ends this many steps after the gateway's reply. What goes with a refused write must be undone."""
    due(history, "confirmed")
    history.start(0, work(history, response))
    history.advance(0, "ask")
    history.advance(0, limit=1 + lead)
    history.move_clock(history.now + LEASE_MS * 1000)
    history.finish(0)


def a_commit_goes_wrong(history: Run, phase: str, response: str, fault: FaultName) -> None:
    """The fault hits the turn's second commit, which saves an attempt, publishes or blocks."""
    due(history, phase)
    history.start(0, work(history, response))
    history.advance(0, "commit")
    history.advance(0, limit=1)
    history.advance(0, "commit")
    history.fault(0, fault)


def a_claim_lands_after_its_lease(history: Run) -> None:
    """By then the row is due again, so a worker that tried the step afresh would claim it a second time."""
    due(history)
    history.start(0, work(history))
    history.advance(0, "commit")
    history.fault(0, "late_commit")
    history.move_clock(history.now + LEASE_MS * 1000)


_COMMIT_FAULTS: tuple[FaultName, ...] = ("lost_reply", "lost_request", "late_commit", "crash")

TOURS: list[Callable[[Run], object]] = [
    *_SINGLE_TURNS,
    the_queue,
    *(partial(the_oldest_goes_first, ages=ages) for ages in ((1, 2, 3), (3, 2, 1), (2, 3, 1))),
    *(partial(a_backlog, response=response) for response in ("confirmed", "receipt_pending")),
    a_lease_ends,
    a_claim_lands_after_its_lease,
    a_flag_changes_and_goes,
    damaged_during_a_turn,
    *(partial(a_flags_commit_goes_wrong, fault=fault) for fault in _COMMIT_FAULTS),
    partial(a_flags_commit_goes_wrong, fault="lost_request", overtaken=True),
    *(partial(in_lockstep, race=race) for race in RACES),
    *(  # two rows due at one instant
        partial(
            in_lockstep,
            race=partial(two_workers, opening=partial(two_rows, first=row), first=plan, second=plan),
        )
        for row, plan in ((due, {}), (damaged, _GIVES_UP))
    ),
    *(partial(a_claim_is_overtaken, lead=lead) for lead in range(1, 7)),
    a_fast_clock_takes_nothing_over,
    lambda history: a_stalled_worker_wakes(history, "prepared", 2),
    lambda history: a_stalled_worker_wakes(history, "confirmed", 2),
    lambda history: a_stalled_worker_wakes(history, "submitted", 1, "revoked"),
    *(
        partial(a_lease_ends_in_the_last_transaction, response=response, lead=lead)
        for response in ("confirmed", "revoked")
        for lead in range(2, 7)
    ),
    *(
        partial(a_commit_goes_wrong, phase=phase, response=response, fault=fault)
        for phase, response in (
            ("prepared", "confirmed"),
            ("confirmed", "confirmed"),
            ("confirmed", "revoked"),
        )
        for fault in _COMMIT_FAULTS
    ),
]
