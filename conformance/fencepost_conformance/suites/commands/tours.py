"""Scripts that every run plays once. They only make calls: the oracle judges every answer."""

from itertools import count
from typing import Any

from fencepost_conformance.suites.commands.calls import (
    PAYLOAD,
    Json,
    Run,
    at_each_statement,
    command,
    configure,
    effect,
    execute,
    guess,
    identity,
    lockstep,
    lookup,
    queue,
    recover,
    reordered,
    rescoped,
    reserve,
    ring,
    scope,
    stall_at_commit,
    stall_at_end,
    stall_in_effect,
    sweep,
    to_lease_end,
    witnessed,
    work,
)
from fencepost_conformance.suites.commands.scripts import (
    DOUBTS,
    FAILURES,
    ONE,
    REFUSALS,
    TWO,
    abandoned,
    altered,
    lapsed,
    reserved,
)
from fencepost_spec.commands import MAX_DEPTH, MAX_REQUEST_BYTES, MAX_RESULT_BYTES, RESERVED_PREFIXES

_OTHER_SCOPES = (
    *(rescoped(ONE, **{member: "other"}) for member in ("tenant", "operation", "actor", "user", "record")),
    rescoped(ONE, actor_kind="service"),
    {**ONE, "scope": scope(user=None, flow="ann")},
)


def _nested(depth: int) -> Any:
    return {"in": _nested(depth - 1)} if depth > 1 else {}


def shapes(history: Run) -> None:
    scopes: list[Json] = [{"id": id_} for id_ in ("i" * 15, "i" * 129, identity(1) + "\n")]
    scopes += [{"tenant": ""}, {"tenant": "nul\0"}]
    scopes += [{"actor": "a" * 257}, {"user": "\ud800"}, {"flow": "and a user"}, {"actor_kind": "robot"}]
    for changes in scopes:
        history.call(0, execute(rescoped(command(), **changes)))
    history.call(0, recover(rescoped(command(), tenant="nul\0")))
    payloads = [{f"{prefix}x": 1} for prefix in RESERVED_PREFIXES]
    for payload in [*payloads, _nested(MAX_DEPTH + 1), {"text": "\ud800"}, {"x": "x" * MAX_REQUEST_BYTES}]:
        history.call(0, execute(command(payload=payload)))
    history.call(0, execute(command(payload=_nested(MAX_DEPTH) | {"counter": "nul\0"})))
    history.call(0, execute(rescoped(command(2), tenant="'; --" + "é" * 251, record="%s $1")))


def repeats(history: Run) -> None:
    """Each compared with a pending command, then with a committed one."""
    others = [altered(ONE)[0], *_OTHER_SCOPES, {**ONE, "event": "other"}, command(1)]
    others += [witnessed(command(1), vote="unknown"), {**ONE, "payload": {**PAYLOAD, "options": {}}}]
    reserved(history)
    for _ in range(2):
        for other in (reordered(ONE), *others):
            history.call(1, execute(other))
        history.call(0, work(ONE))


def rotation(history: Run) -> None:
    history.call(0, execute(ONE))
    history.call(1, configure(history, fingerprint_keys=ring(2, 1)))
    history.call(1, execute(ONE))
    history.call(1, execute(TWO))
    history.call(0, execute(TWO))
    for keys in (ring(2), ring(1, name="swapped"), ring(*range(32, 0, -1))):
        history.call(2, configure(history, fingerprint_keys=keys))
        history.call(2, execute(ONE))
        history.call(2, lookup(ONE))


def takeover(history: Run) -> None:
    reserved(history)
    for ticks in (-1, 0):
        to_lease_end(history, ONE, ticks)
        history.call(1, reserve(ONE))
    history.call(0, work(ONE))
    to_lease_end(history, ONE, -1)
    history.call(1, work(ONE))


def two_takeovers(history: Run) -> None:
    lapsed(history)
    lockstep(history, execute(ONE), execute(ONE))


def late_work(history: Run) -> None:
    """The lease ends before work begins, during an effect that succeeds, and during one that fails."""
    lapsed(history)
    history.call(0, work(ONE))
    for do in ("return", "denied"):
        stall_in_effect(history, 0, execute(ONE, effect(do)))
        to_lease_end(history, ONE)
        history.finish(0)
    history.call(0, lookup(ONE))


def abort_after_takeover(history: Run) -> None:
    """The old owner has rolled back, and stalls before it records the abort."""
    for rival in (reserve, execute):
        late = command(len(history.state.commands) + 1)
        stall_in_effect(history, 0, execute(late, effect("failed")))
        to_lease_end(history, late)
        queue(history, 1, rival(late))
        history.advance(0, limit=2)
        history.advance(1)
        history.finish(0)


def work_after_recovery(history: Run) -> None:
    reserved(history)
    for ticks in (-1, 0):
        to_lease_end(history, ONE, ticks)
        history.call(1, recover(ONE))
    history.call(0, work(ONE))
    history.call(1, recover(ONE))
    history.call(1, execute(ONE))


def lease_ends_during_a_wait(history: Run) -> None:
    for n, waiter in enumerate((reserve, recover), 1):
        history.call(0, reserve(command(n)))
        stall_in_effect(history, 0, work(command(n)))
        queue(history, 1, waiter(command(n)))
        to_lease_end(history, command(n))
        history.fault(0, "crash")
        history.finish(0)
        history.finish(1)


def failing_effects(history: Run) -> None:
    for n, do in enumerate(FAILURES, 1):
        history.call(0, execute(witnessed(command(n)), effect(do)))
    history.call(0, execute(ONE))


def results(history: Run) -> None:
    longest = "x" * (MAX_RESULT_BYTES - 2)
    exact = {"b": [0.1, True, 2**53 - 1], "a": "é"}
    for n, result in enumerate(("nul\0", None, exact, longest, longest + "x", longest[1:] + "é"), 1):
        for _ in range(2):
            history.call(0, execute(command(n), effect(result=result)))


def refusals(history: Run) -> None:
    for n, how in enumerate(REFUSALS, 2):
        history.call(0, execute(witnessed(command(n), how)))
    stubborn = witnessed(command(1), "take_over")
    history.call(0, reserve(stubborn))
    to_lease_end(history, stubborn)
    history.call(1, execute(stubborn))


def guesses(history: Run) -> None:
    """A right and a wrong code, at each way of objecting, and under an ID that is final, live or lapsed."""
    kept, *others = (
        witnessed(command(n), how, counts=True) for n, how in enumerate((None, None, "deny", "reserve"), 2)
    )
    for each in (ONE, *others, others[0]):
        for correct in (True, False):
            history.call(0, guess(each, correct))
    history.call(0, reserve(kept))
    history.call(0, guess(kept, True))
    to_lease_end(history, kept)
    history.call(0, guess(kept, False))


def missing_participant(history: Run) -> None:
    lapsed(history)
    history.call(1, configure(history, witness=False))
    for request in (reserve(ONE), reserve(TWO), recover(ONE), execute(command(3))):
        history.call(1, request)


def lookups(history: Run) -> None:
    history.call(1, lookup(ONE, admission=True))
    history.call(1, lookup(ONE, "deny", admission=True))
    lapsed(history)
    for ask in (lookup, recover):
        for request in (ask(TWO), ask(ONE, "deny"), ask(ONE, "error")):
            history.call(1, request)
        for other in _OTHER_SCOPES:
            history.call(1, ask(other))
    history.call(1, lookup(rescoped(ONE, actor_kind="service"), admission=True))
    history.call(1, lookup(ONE))
    history.call(1, execute(ONE))
    history.call(1, lookup(ONE))


def doubts(history: Run) -> None:
    doubted = [witnessed(command(n), vote=vote) for n, vote in enumerate(DOUBTS, 1)]
    for each in doubted:
        history.call(0, reserve(each))
    to_lease_end(history, doubted[0])
    for each in doubted:
        history.call(1, recover(each))


def timeouts_in_work(history: Run) -> None:
    fresh = (execute(witnessed(command(n))) for n in count(1))
    for _ in at_each_statement(history, 0, lambda: next(fresh)):
        history.fault(0, "timeout")


def timeouts_in_recovery(history: Run) -> None:
    abandoned(history)
    for _ in at_each_statement(history, 1, lambda: recover(ONE)):
        history.fault(1, "timeout")
    for _ in at_each_statement(history, 1, sweep):
        history.fault(1, "timeout")


def readers_beside_a_repeat(history: Run) -> None:
    """Asking about a final command does not wait for whoever has its row."""
    history.call(0, execute(ONE))
    stall_at_end(history, 0, reserve(ONE))
    for request in (lookup(ONE), lookup(ONE, admission=True), recover(ONE)):
        history.call(1, request)


def neighbours(history: Run) -> None:
    """Others go ahead while one command stalls at the end of its reservation, and then of its work."""
    for n, stalled in ((2, reserve(ONE)), (4, work(ONE))):
        stall_at_commit(history, 0, stalled)
        queue(history, 1, execute(witnessed(command(n))))
        queue(history, 2, execute(rescoped(witnessed(command(n + 1)), tenant="globex")))


TOURS = (
    shapes,
    repeats,
    rotation,
    takeover,
    two_takeovers,
    late_work,
    abort_after_takeover,
    work_after_recovery,
    lease_ends_during_a_wait,
    failing_effects,
    results,
    refusals,
    guesses,
    missing_participant,
    lookups,
    doubts,
    timeouts_in_work,
    timeouts_in_recovery,
    readers_beside_a_repeat,
    neighbours,
)
