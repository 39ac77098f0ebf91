"""Scripts that between them meet every requirement. They only make calls: the oracle judges the answers."""

from collections.abc import Callable, Hashable
from functools import partial
from itertools import cycle

from fencepost_conformance.api import History, Request
from fencepost_conformance.suites.issuance import samples
from fencepost_conformance.suites.issuance.calls import (
    ID,
    NEXT_ACTION,
    OTHER_ID,
    claim,
    deadlines_of,
    get,
    reserve,
    transition,
)
from fencepost_conformance.suites.issuance.openings import (
    Run,
    act,
    current,
    inside_a_transaction,
    leased,
    move_to,
    one_short_of_the_limit,
)
from fencepost_conformance.suites.issuance.races import RACES, Pair
from fencepost_conformance.suites.issuance.samples import edited
from fencepost_model.issuance.validation import Json, saved_attempts
from fencepost_spec import issuance as spec

_MAX_STATEMENTS = 30  # more than any call needs


def reservations(history: Run) -> None:
    nowhere = samples.a_record(ID, "reserved", history.now)
    for request in (get(), claim(), transition(history, nowhere, "prepare")):
        history.call(0, request)
    for edits in samples.BAD_INPUTS:
        history.call(0, reserve(edits=edits))
    leased(history)
    for edits in ({}, {"context.chainId": 1.0}, {"request.consent": None}, {"context.chainId": 2}):
        history.call(1, reserve(edits=edits))
    history.call(1, reserve(OTHER_ID, {"request.claims": samples.nested(29)}))
    history.call(1, claim(OTHER_ID))
    history.call(2, Request("ensure_schema"))


def values_at_the_edge_of_their_rules(history: Run) -> None:
    history.call(0, reserve(edits=samples.EDGE_INPUT))
    history.call(0, claim())
    for kind, edits in samples.EDGE_ACTIONS.items():
        act(history, kind, edits)


def what_postgres_cannot_keep(history: Run) -> None:
    for edits in samples.UNSTORABLE_INPUTS:
        history.call(0, reserve(edits=edits))
    nowhere = {**samples.a_record(ID, "reserved", history.now), "requestId": "r\0"}
    for request in (claim(), get("r\0"), claim("r\0"), transition(history, nowhere, "defer")):
        history.call(0, request)
    history.call(0, reserve(samples.LONGEST_ID))


def a_neighbour_is_left_alone(history: Run) -> None:
    """The two records have the same revision whenever the first is written."""
    for request in (reserve(OTHER_ID), reserve(), claim(), claim(OTHER_ID)):
        history.call(0, request)
    act(history, "prepare")


def a_claim_follows_the_insert(history: Run) -> None:
    """A `reserve` that read its own row back would now return the claim's token."""
    history.start(0, reserve())
    history.advance(0, "commit")
    history.advance(0, limit=1)
    history.call(1, claim())


def a_neighbour_does_not_wait(history: Run) -> None:
    """Each kind of write stands at its commit point, while the same is done to another record."""

    def deferral(request_id: str) -> Request:
        return transition(history, history.state.rows[request_id].record, "defer")

    for write in (reserve, claim, deferral):
        history.start(0, write(ID))
        history.advance(0, "commit")
        history.call(1, write(OTHER_ID))
        history.finish(0)


def arguments_of_the_wrong_kind(history: Run) -> None:
    """The lease is at revision 1, which `true` equals in some languages."""
    lease = {"leaseToken": "1", "leaseUntilMs": history.now // 1000 + 1}
    record = {**samples.a_record(ID, "reserved", history.now), **lease}
    history.call(0, Request("preset", {"record": record}))
    good = transition(history, record, "defer").args
    for wrong in ({"revision": True}, {"token": 1}, {"token": None}, {"revision": 1.5}):
        history.call(0, Request("transition", {**good, **wrong}))
    for action in (None, ["defer"], {}, {"kind": ["defer"]}, {"kind": "publish"}):
        for token in ("1", "stale"):
            history.call(0, Request("transition", {**good, "action": action, "token": token}))
    history.call(0, Request("transition", {**good, "revision": 1.0}))


def every_action_in_every_phase(history: Run) -> None:
    leased(history)
    for right in NEXT_ACTION.values():
        also_allowed = ("defer", "block", "resubmit" if right == "confirm" else "")
        for kind in spec.ACTIONS:
            if kind == right or kind in also_allowed:
                for edits in samples.BAD_ACTIONS[kind]:
                    act(history, kind, edits)
            else:
                act(history, kind)
        act(history, right)
    history.call(1, claim())
    history.call(1, reserve())


def a_lease_ends(history: Run) -> None:
    first = leased(history)
    for wrong in ({"leaseToken": "guessed"}, {"revision": first["revision"] - 1}, {"revision": "2"}):
        history.call(0, transition(history, {**first, **wrong}, "prepare"))
    move_to(history, "leaseUntilMs", -1)
    history.call(1, claim())
    act(history, "prepare")
    replaced = current(history)
    move_to(history, "leaseUntilMs")
    act(history, "submit")
    history.call(1, claim())
    history.call(0, transition(history, replaced, "submit"))
    history.call(0, transition(history, {**replaced, "revision": current(history)["revision"]}, "submit"))
    move_to(history, "leaseUntilMs", 1000)
    act(history, "submit")
    history.call(2, claim())
    act(history, "block")
    history.call(1, claim())


def the_clock_passes_1970(history: Run) -> None:
    for now in (-1001, -1, 0):
        history.move_clock(now)
        for request in (reserve(), claim(), get()):
            history.call(0, request)


def a_fast_clock_takes_nothing_over(history: Run) -> None:
    leased(history)
    history.start(1, claim(), skew_us=2 * spec.LEASE_MS * 1000)


def in_lockstep[S: Hashable](history: History[S], race: Callable[[History[S]], Pair]) -> None:
    """Each call has read before the other writes, unless a lock prevents it."""
    for actor, request in enumerate(race(history)):
        history.start(actor, request)
    for _ in range(_MAX_STATEMENTS):
        history.advance(0, limit=1)
        history.advance(1, limit=1)


def a_lease_ends_at_each_statement(history: Run, kind: str) -> None:
    history.call(0, reserve())
    for lead in range(1, _MAX_STATEMENTS):
        history.move_clock(max(deadlines_of(history.state)))
        lease_end = (history.now // 1000 + spec.LEASE_MS) * 1000
        history.start(0, claim() if kind == "claim" else transition(history, history.call(0, claim()), kind))
        history.advance(0, limit=lead)
        if history.idle(0):
            return
        history.move_clock(lease_end)
        history.finish(0)


def a_process_starts_during_a_write(history: Run) -> None:
    history.start(0, reserve())
    history.advance(0, "commit")
    history.call(1, Request("ensure_schema"))


def a_lease_ends_during_a_lock_wait(history: Run) -> None:
    history.start(0, transition(history, leased(history), "prepare"))
    history.advance(0, "commit")
    history.start(1, claim())
    history.advance(1)
    move_to(history, "leaseUntilMs")
    history.finish(0)


def an_owner_waits_for_a_reader(history: Run, lease_ends: bool) -> None:
    """The row does not change meanwhile, so the server does not work out a waiting UPDATE afresh."""
    request = transition(history, leased(history), "prepare")
    history.call(1, Request("begin"))
    history.call(1, get())
    history.start(0, request)
    history.advance(0)
    move_to(history, "leaseUntilMs", 0 if lease_ends else -1)
    history.call(1, Request("commit"))


def backoff_grows_to_its_cap(history: Run) -> None:
    leased(history)
    for category in (spec.DEFER_CATEGORIES * 4)[:10]:
        act(history, "defer", {"category": category})
        for ticks in (-1, 0):
            move_to(history, "nextAttemptAtMs", ticks)
            history.call(1, claim())
    act(history, "prepare")


def attempts_expire_and_repeat(history: Run) -> None:
    first = leased(history, "submitted")["submission"]
    act(history, "resubmit")
    respelled = {"signature": "0x" + "6b" * 64 + "1c", "operation.holderRevocationSigner": samples.HOLDER}
    act(history, "resubmit", {"submission": edited(first, respelled)})
    act(history, "resubmit", {"submission": current(history)["submission"]})
    deadline = first["operation"]["deadline"]
    for ticks in (-1, 0):
        history.move_clock(deadline * 10**6 + ticks)
        act(history, "resubmit", {"submission.operation.deadline": deadline})
    act(history, "confirm", {"receipt": samples.a_receipt(edited(first, respelled))})
    act(history, "confirm", {"receipt": samples.a_receipt(first)})


def the_attempt_limit(history: Run) -> None:
    one_short_of_the_limit(history)
    act(history, "resubmit")
    act(history, "resubmit")
    act(history, "confirm", {"receipt": samples.a_receipt(saved_attempts(current(history))[0])})


def counters_pass_32_bits(history: Run) -> None:
    record = samples.a_record(ID, "reserved", history.now)
    history.call(0, Request("preset", {"record": {**record, "revision": 2**31 - 1, "attempts": 2**31 - 1}}))
    history.call(0, claim())
    act(history, "defer")


def damaged_rows(history: Run) -> None:
    record = samples.a_record(ID, "confirmed", history.now, saved=2)
    damages: list[Json] = [{"record": edited(record, edits)} for edits in samples.DAMAGED_RECORDS]
    damages += [{"record": record, "columns": columns} for columns in samples.damaged_columns(record)]
    requests = (get(), claim(), reserve(), transition(history, record, "complete"))
    # First undamaged, for a driver that remembers what it checked.
    for damage in [{"record": record}, *damages]:
        history.call(0, Request("corrupt", damage))
        for request in requests:
            history.call(1, request)
    for damaged, request in zip(samples.damaged_records(record), cycle(requests)):
        history.call(0, Request("corrupt", {"record": damaged}))
        history.call(1, request)


def a_row_changes_under_its_owner(history: Run) -> None:
    """The token and revision stay, so a driver that trusts its own copy of the record goes wrong."""
    record = leased(history)
    request = transition(history, record, "prepare")
    history.call(1, Request("corrupt", {"record": edited(record, {"input.request.checkId": "other"})}))
    history.call(0, request)
    history.call(1, Request("corrupt", {"record": record, "columns": {"phase": "blocked"}}))
    history.call(0, request)
    history.call(1, Request("corrupt", {"record": {**record, "attempts": 7}}))
    history.call(0, request)


def a_callers_transaction(history: Run, ending: str) -> None:
    history.call(0, Request("begin"))
    history.move_clock(history.now + 1000)  # the calls' time is not the transaction's
    leased(history)
    act(history, "complete")  # a refusal leaves the transaction usable
    act(history, "prepare")
    history.call(1, get())
    history.start(1, reserve())
    history.advance(1)
    history.call(0, Request(ending))


def a_callers_read_holds(history: Run, against: Request) -> None:
    history.call(0, reserve())
    history.call(0, Request("begin"))
    history.call(0, get())
    if against.op == "get":  # which locks only in a caller's transaction
        history.call(1, Request("begin"))
    history.start(1, against)
    history.advance(1)
    history.call(0, Request("commit"))


def a_callers_transaction_fails(history: Run) -> None:
    inside_a_transaction(history)
    history.start(0, transition(history, current(history), "defer"))
    history.fault(0, "timeout")
    history.call(0, Request("commit"))


TOURS: list[Callable[[Run], object]] = [
    reservations,
    values_at_the_edge_of_their_rules,
    what_postgres_cannot_keep,
    every_action_in_every_phase,
    a_lease_ends,
    the_clock_passes_1970,
    a_fast_clock_takes_nothing_over,
    a_neighbour_is_left_alone,
    a_claim_follows_the_insert,
    a_neighbour_does_not_wait,
    arguments_of_the_wrong_kind,
    *(partial(in_lockstep, race=race) for race in RACES),
    *(partial(a_lease_ends_at_each_statement, kind=kind) for kind in ("claim", "defer", "prepare")),
    a_process_starts_during_a_write,
    a_lease_ends_during_a_lock_wait,
    *(partial(an_owner_waits_for_a_reader, lease_ends=ends) for ends in (False, True)),
    backoff_grows_to_its_cap,
    attempts_expire_and_repeat,
    the_attempt_limit,
    counters_pass_32_bits,
    damaged_rows,
    a_row_changes_under_its_owner,
    partial(a_callers_transaction, ending="commit"),
    partial(a_callers_transaction, ending="rollback"),
    *(partial(a_callers_read_holds, against=request) for request in (claim(), get())),
    a_callers_transaction_fails,
]
