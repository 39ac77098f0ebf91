"""Rows are edited behind their seals."""

from functools import partial

from fencepost_conformance.suites.velocity.calls import (
    BRIEF,
    IDS,
    INVALIDATE,
    LEASE,
    RECORD_PARTS,
    RETAIN,
    SHORT,
    SKEW,
    Run,
    Tour,
    attempt,
    corrupt,
    counted,
    heal,
    prune,
    request,
    resolving,
    run,
    stall,
    supervise,
    wait_until,
)


def a_record_is_damaged(part: str, history: Run) -> None:
    heal(history)
    run(history, attempt(0, under=BRIEF), corrupt(0, part), attempt(0, under=BRIEF))
    if part == "snapshots":
        stall(history, 0, attempt(1), "write")
        run(history, corrupt(1, "counters"))
        history.finish(0)
        wait_until(history, history.now + LEASE + SHORT + SKEW + RETAIN)
        run(history, prune())
    run(history, INVALIDATE)


def the_lane_is_damaged(part: str, history: Run) -> None:
    counted(history)
    stall(history, 0, attempt(1), "write")
    stall(history, 1, supervise(), "write")
    run(history, corrupt(None, part), INVALIDATE, prune(), request("observe", id=IDS[0]))


def a_doubtful_record_is_damaged(history: Run) -> None:
    resolving(history)
    stall(history, 0, supervise(), "write")
    run(history, corrupt(0, "fingerprint"))


TOURS: list[Tour] = [
    *(partial(a_record_is_damaged, part) for part in RECORD_PARTS),
    *(partial(the_lane_is_damaged, part) for part in ("applied", "seal")),
    a_doubtful_record_is_damaged,
]
