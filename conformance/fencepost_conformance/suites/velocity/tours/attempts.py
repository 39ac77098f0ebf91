"""What an attempt is answered, and what it counts."""

from functools import partial

from fencepost_conformance.api import Request
from fencepost_conformance.suites.velocity.calls import (
    ALICE,
    BOB,
    BRIEF,
    FLUSH,
    INVALIDATE,
    LEASE,
    OTHER_NAMESPACE,
    OTHER_TENANT,
    RETAIN,
    SHORT,
    SIDES,
    SKEW,
    STATUS,
    TENANT,
    Run,
    Tour,
    abandoned,
    attempt,
    counted,
    heal,
    lane,
    policy,
    prune,
    request,
    run,
    stall,
    supervise,
    wait_until,
)
from fencepost_spec.velocity import MAX_DIMENSIONS, MAX_TEXT


def bad_input(history: Run) -> None:
    run(history, STATUS, INVALIDATE, prune(), attempt(0))
    run(history, supervise(tenant="not a name"), request("observe", id=""))
    heal(history)
    for values in ({"account": ALICE["account"]}, ALICE | {"device": "d"}, ALICE | {"account": ""}):
        run(history, attempt(0, values))
    for length in (0, MAX_TEXT + 1, MAX_TEXT):
        run(history, Request("attempt", {**attempt(0).args, "id": "i" * length}))


def limits_and_repeats(history: Run) -> None:
    counted(history)
    run(history, attempt(1), attempt(2, BOB), actor=0)
    run(history, attempt(3, BOB), attempt(4), attempt(1, under=policy(account=1), keys=(2,)), attempt(4))
    run(history, attempt(0, BOB), attempt(0, under=policy(name="other")))
    run(history, attempt(5, under=policy(name="other")), attempt(6, under=BRIEF))


def scopes_share_nothing(other: str, history: Run) -> None:
    """Each scope has a settled record and an unresolved one, and only one scope recovers or is pruned."""
    for tenant in (other, TENANT):
        heal(history, tenant)
        run(history, attempt(0, under=BRIEF, tenant=tenant))
        abandoned(history, attempt(1, under=BRIEF, tenant=tenant))
    run(history, INVALIDATE, request("status", other))
    heal(history)
    wait_until(history, history.now + LEASE + SHORT + SKEW + RETAIN)
    run(history, request("prune", other, limit=10), prune())


def keys_rotate(history: Run) -> None:
    counted(history)
    run(history, attempt(1, keys=(2, 1)), attempt(2), attempt(3, keys=(2, 1)))
    history.happen(FLUSH)
    heal(history)
    run(history, attempt(4, keys=(2,)))


def every_ring_and_policy_size(history: Run) -> None:
    """Each ring shares a key with an earlier one, and all the policies share their first dimension."""
    heal(history)
    rings = ((1,), (2, 1), (4, 3, 2), (3,), (1, 2, 4, 3), (1,), (2,), (3,), (4,))
    for n, keys in enumerate(rings):
        if n == 5:  # from here on, each key finds what recovery restored under it
            history.happen(FLUSH)
            heal(history)
        size = (MAX_DIMENSIONS, 1, 3)[n % 3]
        limits = {f"dimension-{each}": MAX_DIMENSIONS - each for each in range(size)}
        values = dict.fromkeys(limits, ALICE["account"])  # one value, and yet a counter each
        run(history, attempt(n, values, policy() | {"limits": limits}, keys))


def values_are_compared_exactly(history: Run) -> None:
    account, network = ALICE["account"], ALICE["network"]
    lookalikes = (
        {"account": network, "network": account},
        {"account": account + network[0], "network": network[1:]},
        {"account": account.upper(), "network": network + " "},
        {"account": account + "\0", "network": network.ljust(MAX_TEXT, "\U0001f600")},
    )
    counted(history)
    run(history, attempt(0, {"network": network, "account": account}))
    renamed = {"address": account, "subnet": network}
    run(history, attempt(0, renamed, policy() | {"limits": dict.fromkeys(renamed, 2)}))
    for n, values in enumerate(lookalikes, 1):
        run(history, attempt(0, values), attempt(n, values))


def unrelated_calls_do_not_wait(history: Run) -> None:
    for tenant in (OTHER_TENANT, OTHER_NAMESPACE, TENANT):
        heal(history, tenant)
    history.start(0, attempt(0))
    for n in (1, 2):  # beside its intent, and then beside its result
        history.advance(0, "commit")
        if history.held_at(0) == "valkey":
            history.advance(0, limit=1)
            history.advance(0, "commit")
        run(history, attempt(n))
        history.advance(0, limit=1)
    history.start(0, INVALIDATE)
    history.advance(0, "commit")
    for tenant in (OTHER_TENANT, OTHER_NAMESPACE):
        run(history, attempt(0, tenant=tenant))


def the_debit_is_late(early: int, history: Run) -> None:
    heal(history)
    stall(history, 0, attempt(0, under=BRIEF), "script")
    stall(history, 1, attempt(1, under=BRIEF), "write")
    wait_until(history, history.now + LEASE - early)
    history.finish(0)
    wait_until(history, history.now + SHORT + SKEW)
    history.finish(1)


def an_attempt_expires_during_a_lock_wait(history: Run) -> None:
    heal(history)
    stall(history, 0, attempt(0, under=BRIEF), "write")
    history.start(1, prune())
    history.advance(1, "commit")
    history.advance(0)
    history.move_clock(history.now + LEASE + SHORT + SKEW)


def attempts_outlive_their_generation(history: Run) -> None:
    counted(history)
    stall(history, 0, attempt(1), "script")
    stall(history, 1, attempt(2), "write")
    run(history, INVALIDATE)
    heal(history)


def the_marker_ends_first(early: int, history: Run) -> None:
    heal(history)
    history.move_clock(history.now + SKEW)
    stall(history, 0, attempt(0), "script")
    history.move_clock(lane(history).lease_end - early)
    history.finish(0)
    run(history, STATUS, attempt(1), supervise("bo"))


TOURS: list[Tour] = [
    bad_input,
    limits_and_repeats,
    *(partial(scopes_share_nothing, other) for other in (OTHER_TENANT, OTHER_NAMESPACE)),
    keys_rotate,
    every_ring_and_policy_size,
    values_are_compared_exactly,
    unrelated_calls_do_not_wait,
    *(partial(tour, early) for tour in (the_debit_is_late, the_marker_ends_first) for early in SIDES),
    an_attempt_expires_during_a_lock_wait,
    attempts_outlive_their_generation,
]
