"""The settings and requests that the suite's scripts share, and the states they start from."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from fencepost_conformance.api import Happening, History, Request, Violation
from fencepost_conformance.events import Started
from fencepost_model.velocity.state import Lane, Scope, State
from fencepost_spec.velocity import Code, Did, LaneState

Run = History[State]
Tour = Callable[[Run], object]

TENANT, OTHER_TENANT, OTHER_NAMESPACE = "acme", "globex", "staging/acme"  # as the model names scopes
IDS = tuple(f"attempt-id-{n:02}" for n in range(40))
ALICE = {"account": "alice@example.test", "network": "198.51.100.77"}
BOB = {"account": "bob@example.test", "network": "198.51.100.77"}
KEYS = {"1": "a1c3" * 16, "2": "b2d4" * 16, "3": "d6f8" * 16, "4": "e7a9" * 16}
JOURNAL_KEY = "c5e7" * 16

LEASE, SKEW, RETAIN = 60_000_000, 1_000_000, 7_000_000
SHORT, LONG = 25_000_000, 150_000_000  # a window that ends inside one lease, and one that outlasts two
RECORD_PARTS = ("fingerprint", "counters", "snapshots", "seal")  # that `corrupt` can change
SIDES = (1, 0)  # microseconds before a boundary

FLUSH = Happening("valkey_flush")
RESTART = Happening("valkey_restart")
SNAPSHOT = Happening("valkey_snapshot")
ROLL_BACK = Happening("valkey_restart_from_snapshot")


def policy(window: int = LONG, account: int = 2, name: str = "login") -> dict[str, Any]:
    return {"name": name, "window_us": window, "limits": {"account": account, "network": 3}}


def settings(**changes: Any) -> dict[str, Any]:
    return {
        "namespace": "conformance",
        "journal_key": JOURNAL_KEY,
        "keys": KEYS,
        "policies": [policy(SHORT, name="search"), policy(LONG)],
        "lease_us": LEASE,
        "skew_us": SKEW,
        "retain_us": RETAIN,
        "page": 2,
        "never_used": True,
    } | changes


def request(op: str, tenant: str = TENANT, **args: Any) -> Request:
    namespace, _, tenant = tenant.rpartition("/")
    return Request(op, {"tenant": tenant, **args} | ({"namespace": namespace} if namespace else {}))


BRIEF = policy(SHORT)
STATUS, INVALIDATE = request("status"), request("invalidate")


def attempt(
    n: int,
    values: Mapping[str, str] = ALICE,
    under: Mapping[str, Any] | None = None,
    keys: Sequence[int] = (1,),
    tenant: str = TENANT,
) -> Request:
    return request("attempt", tenant, id=IDS[n], values=values, policy=under or policy(), keys=keys)


def supervise(owner: str = "ann", tenant: str = TENANT) -> Request:
    return request("supervise", tenant, owner=owner)


def prune(limit: int = 10) -> Request:
    return request("prune", limit=limit)


def corrupt(n: int | None, part: str) -> Request:
    return request("corrupt", id=None if n is None else IDS[n], part=part)


def evict(nth: int) -> Happening:
    return Happening("valkey_evict", {"nth": nth})


def valkey_clock(ahead: int) -> Happening:
    return Happening("valkey_clock", {"ahead_us": ahead})


def scope(history: Run, tenant: str = TENANT) -> Scope:
    return history.state.scopes.get(tenant, Scope())


def lane(history: Run, tenant: str = TENANT) -> Lane:
    return scope(history, tenant).lane or Lane()


def run(history: Run, *requests: Request, actor: int = 2) -> None:
    for each in requests:
        history.call(actor, each)


def stall(history: Run, actor: int, call: Request, at: Literal["script", "write"]) -> None:
    """Hold an attempt or a supervisor's step just before its Valkey script, or just after it."""
    history.start(actor, call)
    for _ in range(2):
        history.advance(actor, "commit")
        if history.held_at(actor) == "valkey":
            break
        history.advance(actor, limit=1)
    if at == "write":
        history.advance(actor, limit=1)


def abandoned(history: Run, call: Request) -> None:
    """An attempt that was counted, and whose process died before it could say so."""
    stall(history, 2, call, "write")
    history.fault(2, "crash")


def heal(history: Run, tenant: str = TENANT) -> None:
    """Run one supervisor, with no faults, until the lane is healthy or needs an operator."""
    attempts = sum(isinstance(event, Started) and event.op == "attempt" for event in history.events)
    steps = 12 + 2 * attempts  # each may be assumed and then replayed
    for _ in range(steps):
        history.start(2, supervise(lane(history, tenant).owner or "ann", tenant))
        answer = history.finish(2)
        did = answer.get("ok", {}).get("did")
        if did in (Did.ACTIVATED, Did.RENEWED) or answer.get("error") in (Code.DAMAGED, Code.CLOCK_SKEW):
            return
        if did in (Did.WAITING, Did.WARMING) and history.broken_shoulds() & {"VEL-38", "VEL-42", "VEL-45"}:
            return
        if did in (Did.WAITING, Did.WARMING):
            history.move_clock(history.now + (LEASE if did == Did.WAITING else LONG))
    raise Violation("VEL-23", f"the lane was not healthy after {steps} steps", ("recovery",))


def counted(history: Run) -> None:
    """A healthy lane, with Alice one short of her limit."""
    heal(history)
    run(history, attempt(0))


def invalidated(history: Run) -> None:
    counted(history)
    run(history, INVALIDATE)


def replaying(history: Run) -> None:
    invalidated(history)
    run(history, supervise())


def resolving(history: Run) -> None:
    """The next step must assume an attempt."""
    heal(history)
    abandoned(history, attempt(0))
    run(history, INVALIDATE, supervise())


def published(history: Run) -> None:
    """One step from activation."""
    replaying(history)
    for _ in range(2):
        if lane(history).state != LaneState.PUBLISHED:
            run(history, supervise())


def wait_until(history: Run, instant: int) -> None:
    """Let time pass under a supervisor that keeps the lane healthy."""
    while history.now < instant:
        history.move_clock(min(instant, max(lane(history).lease_end - 2 * SKEW, history.now + SKEW)))
        run(history, supervise())


def aged(history: Run) -> None:
    """A healthy lane whose one record may be pruned as soon as the floor has passed it."""
    heal(history)
    run(history, attempt(0, under=BRIEF))
    history.move_clock(history.now + LEASE - 2 * SKEW)
    run(history, supervise())
    history.move_clock(history.now + SHORT + 3 * SKEW + RETAIN)


def prunable(history: Run) -> None:
    aged(history)
    run(history, supervise())
