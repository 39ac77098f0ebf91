"""Records expire, the floor passes them, and they are pruned."""

from fencepost_conformance.suites.velocity.calls import (
    BRIEF,
    FLUSH,
    IDS,
    INVALIDATE,
    LEASE,
    RETAIN,
    SHORT,
    SKEW,
    Run,
    Tour,
    abandoned,
    attempt,
    counted,
    heal,
    policy,
    prune,
    request,
    run,
    stall,
    supervise,
    wait_until,
)


def a_record_grows_old(history: Run) -> None:
    heal(history)
    start, expires = history.now, history.now + LEASE + SHORT + SKEW
    run(history, *(attempt(n, under=BRIEF) for n in range(3)))
    for n, instant in ((3, start + SHORT - 1), (4, start + SHORT)):
        history.move_clock(instant)
        run(history, attempt(n, under=BRIEF))
    for instant in (expires - 1, expires):
        wait_until(history, instant)
        run(history, attempt(0, under=BRIEF))
    run(history, supervise(), attempt(5), INVALIDATE)
    heal(history)
    for instant in (expires + RETAIN - 1, expires + RETAIN):
        history.move_clock(instant)
        run(history, prune(2))
    run(history, prune(2), attempt(0, under=BRIEF))


def the_oldest_are_pruned_first(history: Run) -> None:
    heal(history)
    for n, window in enumerate((SHORT + 2, SHORT + 1, SHORT)):
        abandoned(history, attempt(n, under=policy(window)))
    history.start(0, INVALIDATE)
    history.advance(0, "commit")
    history.start(1, prune(1))
    history.advance(1)
    history.move_clock(history.now + LEASE + SHORT + SKEW + RETAIN + 2)
    history.finish(1)
    run(history, request("observe", id=IDS[2]), prune(1))


def a_live_record_holds_the_floor(history: Run) -> None:
    counted(history)
    run(history, attempt(1, under=BRIEF))
    history.move_clock(history.now + 1)
    run(history, attempt(2, under=BRIEF))
    wait_until(history, history.now + LEASE + SHORT + SKEW + RETAIN)
    run(history, prune(1))
    history.happen(FLUSH)


def a_doubtful_record_is_pruned(history: Run) -> None:
    counted(history)
    abandoned(history, attempt(1, under=BRIEF))
    history.move_clock(history.now + LEASE + SHORT)
    run(history, supervise(), supervise())
    stall(history, 0, supervise(), "write")
    history.move_clock(history.now + SKEW + RETAIN)
    run(history, prune())


TOURS: list[Tour] = [
    a_record_grows_old,
    the_oldest_are_pruned_first,
    a_live_record_holds_the_floor,
    a_doubtful_record_is_pruned,
]
