"""Scripts in which a sweep's page goes out of date, and those that prune attempts."""

from fencepost_conformance.suites.commands import calls
from fencepost_conformance.suites.commands.calls import KEEP, Run, lockstep, queue, stall_at_commit
from fencepost_conformance.suites.evidence.calls import INITIATE, erase, expire, prune, to_next_commit
from fencepost_conformance.suites.evidence.records import issue_all
from fencepost_spec.commands import MINUTE
from fencepost_spec.evidence import MAX_LIFETIME_US

SWEEPS = (expire(), erase(), prune("records"), prune("attempts"))
AGE = 10 * MINUTE  # enough for every sweep


def each_against_itself(history: Run) -> None:
    """Both read the same page, and only one may report each row."""
    issue_all(INITIATE, history, 2)
    history.move_clock(history.now + AGE)
    history.call(2, calls.prune())
    for request in SWEEPS:
        lockstep(history, request, request)
        history.drain()


def due_after_the_page(history: Run) -> None:
    """A sweep has changed its first row when a second falls due, too late for it."""
    due = history.now + MAX_LIFETIME_US + KEEP
    for n in (1, 2):
        history.call(0, INITIATE.issue(history, n, report="error"))
        history.move_clock(history.now + 1)
    history.move_clock(due)
    history.start(1, prune("attempts"))
    to_next_commit(history, 1)
    history.advance(1, limit=1)
    history.move_clock(due + 1)


def renewed_after_the_page(history: Run) -> None:
    """An attempt on a stalled sweep's page is pruned by another, and its ID is counted afresh."""
    history.call(0, INITIATE.issue(history, report="error"))
    history.move_clock(history.now + AGE)
    stall_at_commit(history, 1, prune("attempts"))
    history.call(2, prune("attempts"))
    history.call(0, INITIATE.issue(history, report="error"))


def pruned_attempts(history: Run) -> None:
    """An ID whose attempt has gone is counted afresh."""
    due = history.now + MAX_LIFETIME_US + KEEP
    for n in (1, 2):
        history.call(0, INITIATE.issue(history, n, report="error"))
    for ticks in (-1, 0):
        history.move_clock(due + ticks)
        history.call(1, prune("attempts", 1))
    for n in (1, 2):
        history.call(0, INITIATE.issue(history, n))


def pruned_while_being_repeated(history: Run) -> None:
    """The repeat stalls at a later statement each time, while its attempt grows old and goes."""
    for n in range(1, 5):
        history.call(0, INITIATE.issue(history, n, report="error"))
        history.start(0, INITIATE.issue(history, n, report="error"))
        history.advance(0, "commit")
        history.advance(0, limit=2 * n + 1)
        history.move_clock(history.now + MAX_LIFETIME_US + KEEP)
        queue(history, 1, prune("attempts"))
        history.drain()


TOURS = (
    each_against_itself,
    due_after_the_page,
    renewed_after_the_page,
    pruned_attempts,
    pruned_while_being_repeated,
)
