"""Valkey loses its data, and recovery must rebuild every count."""

from functools import partial

from fencepost_conformance.api import Happening
from fencepost_conformance.events import FaultName
from fencepost_conformance.suites.velocity.calls import (
    BOB,
    BRIEF,
    FLUSH,
    IDS,
    INVALIDATE,
    LEASE,
    RESTART,
    ROLL_BACK,
    SHORT,
    SIDES,
    SKEW,
    SNAPSHOT,
    STATUS,
    Run,
    Tour,
    abandoned,
    attempt,
    counted,
    evict,
    heal,
    policy,
    request,
    run,
    stall,
    supervise,
    valkey_clock,
)


def valkey_is_lost(loss: Happening, history: Run) -> None:
    counted(history)
    history.happen(SNAPSHOT)
    run(history, attempt(1), attempt(2, BOB, policy(SHORT, account=1, name="dropped")))
    history.happen(loss)
    run(history, attempt(3), attempt(3), supervise("bo"), attempt(4), STATUS)


def results_commit_out_of_order(overtaken_by: int, history: Run) -> None:
    heal(history)
    stall(history, 0, attempt(0), "write")
    run(history, *(attempt(1 + n) for n in range(overtaken_by)))
    history.finish(0)
    history.happen(FLUSH)


def a_later_window_wins(history: Run) -> None:
    heal(history)
    run(history, attempt(0, under=BRIEF))
    stall(history, 0, attempt(1, under=BRIEF), "write")
    history.move_clock(history.now + SHORT)
    run(history, attempt(2, under=BRIEF))
    history.finish(0)
    history.happen(FLUSH)


def the_debit_goes_unheard(fault: FaultName, history: Run) -> None:
    counted(history)
    stall(history, 0, attempt(1), "script")
    history.fault(0, fault)
    history.finish(0)
    run(history, attempt(1), attempt(2, BOB))
    history.land(0)
    history.happen(FLUSH)


def doubt_is_assumed_once(history: Run) -> None:
    """The two that expire first are not neighbours, so no scan finds them first wherever it begins."""
    counted(history)
    for n, keys in enumerate(((2, 1), (1,), (1,), (2, 1), (2, 1)), 1):
        abandoned(history, attempt(n, under=None if n % 2 else BRIEF, keys=keys))
        history.move_clock(history.now + 1)
    history.move_clock(history.now + LEASE)
    run(history, supervise(), supervise(), supervise(), *(request("observe", id=IDS[n]) for n in (2, 4)))
    for _ in range(2):
        heal(history)
        run(history, attempt(1))
        history.happen(FLUSH)


def assuming_is_all_or_nothing(history: Run) -> None:
    heal(history)
    for n in (0, 1):
        abandoned(history, attempt(n))
    run(history, INVALIDATE, supervise())
    stall(history, 0, supervise(), "write")
    history.advance(0, "commit")
    history.advance(0, limit=1)
    history.fault(0, "crash")  # only a step that needs a second commit is still running


def doubt_lapses(early: int, history: Run) -> None:
    heal(history)
    abandoned(history, attempt(0, under=BRIEF))
    history.move_clock(history.now + LEASE + SHORT + SKEW - early)


def a_writer_is_drained(commits: int, history: Run) -> None:
    """The lease ends while an attempt stands at one of its commit points."""
    counted(history)
    history.start(0, attempt(1))
    for _ in range(commits):
        history.advance(0, "commit")
        history.advance(0, limit=1)
    history.advance(0, "commit")
    history.move_clock(history.now + LEASE)
    heal(history)


def the_clocks_differ(ahead: int, history: Run) -> None:
    history.happen(valkey_clock(ahead))
    counted(history)
    abandoned(history, attempt(1, under=BRIEF))
    history.happen(FLUSH)


TOURS: list[Tour] = [
    *(partial(a_writer_is_drained, commits) for commits in range(3)),
    *(partial(valkey_is_lost, loss) for loss in (FLUSH, RESTART, ROLL_BACK, evict(1))),
    partial(the_debit_goes_unheard, "lost_reply"),
    partial(the_debit_goes_unheard, "late_commit"),
    *(partial(results_commit_out_of_order, others) for others in (1, 2)),  # in one page, and in two
    a_later_window_wins,
    doubt_is_assumed_once,
    assuming_is_all_or_nothing,
    *(partial(doubt_lapses, early) for early in SIDES),
    *(partial(the_clocks_differ, ahead) for ahead in (SKEW, -SKEW, -SKEW - 1)),
]
