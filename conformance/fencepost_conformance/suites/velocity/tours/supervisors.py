"""Owners stall, are replaced and lose their scripts, and a new lane warms up."""

from functools import partial

from fencepost_conformance.suites.velocity.calls import (
    FLUSH,
    INVALIDATE,
    LEASE,
    LONG,
    SIDES,
    SKEW,
    STATUS,
    Run,
    Tour,
    abandoned,
    attempt,
    counted,
    heal,
    invalidated,
    replaying,
    run,
    settings,
    stall,
    supervise,
    valkey_clock,
    wait_until,
)


def a_lease_is_taken_over(history: Run) -> None:
    replaying(history)
    run(history, attempt(1), INVALIDATE)
    history.move_clock(history.now + LEASE - 1)
    run(history, supervise("bo"), supervise())
    stall(history, 0, supervise(), "write")
    for _ in range(2):
        history.move_clock(history.now + LEASE // 2)
        run(history, supervise("bo"))


def an_owner_stalls(after_script: bool, early: int, history: Run) -> None:
    history.happen(valkey_clock(SKEW))  # so that the two stores see the lease end at different moments
    replaying(history)
    stall(history, 0, supervise(), "write" if after_script else "script")
    history.move_clock(history.now + LEASE - early - (0 if after_script else SKEW))


def stale_scripts_undo_nothing(history: Run) -> None:
    run(history, supervise())
    stall(history, 0, supervise(), "script")
    run(history, STATUS)
    heal(history)
    stall(history, 1, supervise(), "script")
    history.move_clock(history.now + LEASE // 2)
    run(history, supervise("bo"))
    history.finish(1)
    history.finish(0)
    history.move_clock(history.now + LEASE // 2)
    run(history, attempt(0))


def the_clock_moves_during_a_lock_wait(history: Run) -> None:
    invalidated(history)
    history.start(0, supervise())
    history.advance(0, "commit")
    history.start(1, supervise("bo"))
    history.advance(1)
    history.move_clock(history.now + LEASE)


def a_fence_is_late(steps: int, flushed: bool, history: Run) -> None:
    """It lands after this many more steps: a fence, a page, an assumption, its page, and the two stages."""
    counted(history)
    abandoned(history, attempt(1))
    run(history, INVALIDATE)
    stall(history, 0, supervise(), "script")
    history.fault(0, "late_commit")
    history.finish(0)
    run(history, *[supervise()] * steps)
    if flushed:  # the late fence then starts an epoch of the same generation, which holds no page
        history.happen(FLUSH)
    history.land(0)
    run(history, attempt(2))


def a_recovery_outlasts_many_leases(history: Run) -> None:
    """Each step must extend the marker, or the next finds it lost."""
    counted(history)
    abandoned(history, attempt(1))
    run(history, INVALIDATE)
    for _ in range(6):
        run(history, supervise())
        history.move_clock(history.now + LEASE // 2)


def a_stale_fence_changes_nothing(history: Run) -> None:
    stall(history, 0, supervise(), "script")
    heal(history)
    run(history, attempt(0), INVALIDATE)
    heal(history)
    history.finish(0)


def a_restart_is_retried(history: Run) -> None:
    replaying(history)
    run(history, supervise())
    history.happen(FLUSH)
    stall(history, 0, supervise(), "write")
    history.advance(0, "commit")
    history.fault(0, "lost_reply")


def a_page_never_arrives(history: Run) -> None:
    replaying(history)
    stall(history, 0, supervise(), "script")
    history.fault(0, "lost_request")


def a_lane_warms_up(history: Run) -> None:
    history.use(settings(never_used=False))
    run(history, supervise())
    warm_at = history.now + LONG
    wait_until(history, warm_at - 1)
    run(history, attempt(0))
    history.move_clock(warm_at)


def valkey_knows_the_scope(history: Run) -> None:
    """The first fence reaches Valkey and is never recorded."""
    stall(history, 0, supervise(), "write")
    stall(history, 1, supervise(), "script")
    history.fault(1, "crash")
    history.finish(0)
    history.move_clock(history.now + LEASE + SKEW)


TOURS: list[Tour] = [
    a_lease_is_taken_over,
    *(partial(an_owner_stalls, after, early) for after in (False, True) for early in SIDES),
    stale_scripts_undo_nothing,
    the_clock_moves_during_a_lock_wait,
    *(partial(a_fence_is_late, steps, True) for steps in (1, 2, 4, 6)),  # before each kind of script
    *(partial(a_fence_is_late, steps, False) for steps in (2, 6)),
    a_recovery_outlasts_many_leases,
    a_stale_fence_changes_nothing,
    a_restart_is_retried,
    a_page_never_arrives,
    a_lane_warms_up,
    valkey_knows_the_scope,
]
