"""Tours that prune, and that set the calls of upkeep against each other and against attempts."""

from functools import partial
from itertools import combinations_with_replacement

from fencepost_conformance.api import Request
from fencepost_conformance.suites.commands.calls import (
    KEEP,
    OBSERVE,
    Run,
    execute,
    lockstep,
    prune,
    queue,
    reserve,
    stall_at_commit,
    to_lease_end,
)
from fencepost_conformance.suites.commands.suite import Script
from fencepost_conformance.suites.counters.calls import (
    ELSEWHERE,
    WINDOW,
    attempt,
    configure,
    keys,
    policy,
    prune_windows,
    record_ring,
    retire_key,
    use,
    watch_commits,
)
from fencepost_conformance.suites.counters.scripts import (
    ONE,
    one_short,
    window_about_to_end,
)

_UPKEEP = (prune_windows(3), record_ring(), retire_key())


def pruning(history: Run) -> None:
    """Ann's windows and the tenant's end first, then Bob's. Other tenants and operations are not touched."""
    began = history.now
    for each in (ONE, attempt(2, tenant="globex"), attempt(3, operation="app.pin-change")):
        history.call(0, execute(each))
    to_lease_end(history, ONE, KEEP)
    history.call(0, prune(1))
    history.call(0, execute(attempt(4, "bob")))
    history.move_clock(began + WINDOW - 1)
    history.call(1, prune_windows())
    history.move_clock(began + WINDOW)
    history.call(1, prune_windows(1))
    history.move_clock(began + 2 * WINDOW)
    history.call(1, prune_windows(3))
    history.call(0, execute(attempt(5)))


def window_ends_while_pruning_waits(history: Run) -> None:
    began = history.now
    window_about_to_end(history)
    stall_at_commit(history, 0, reserve(attempt(2, "bob")))
    queue(history, 1, prune_windows())
    history.move_clock(began + WINDOW)


def pruned_before_a_charge_locks(history: Run) -> None:
    """The charge began while the old windows ran, and must not start new ones at that time."""
    history.call(0, execute(ONE))
    history.start(0, execute(attempt(2)))
    history.move_clock(history.now + WINDOW)
    history.call(1, prune_windows())


def pruning_order(history: Run) -> None:
    """A backlog in which the order of ends is neither that of the first charges nor that of the last."""
    use(history, credential=policy(5))
    began = history.now
    for n, (who, at) in enumerate((("cyd", 0), ("ann", 1), ("bob", 2), ("cyd", WINDOW), ("ann", WINDOW)), 1):
        history.move_clock(began + at)
        history.call(0, reserve(attempt(n, who)))
    history.move_clock(began + 2 * WINDOW)
    for _ in range(4):
        history.call(1, prune_windows(3))
        history.call(1, OBSERVE)


def forgetting_is_atomic(history: Run) -> None:
    history.call(0, execute(ONE))
    to_lease_end(history, ONE, KEEP)
    watch_commits(history, prune(), ONE)


def _upkeep_due(history: Run) -> None:
    """Actors 0 and 1 have key 4 to record, key 2 can retire, and four windows have ended."""
    use(history, keys=keys(3, 2))
    one_short(history)
    history.move_clock(history.now + WINDOW)
    for actor in (0, 1):
        history.call(actor, configure(history, keys=keys(4, 3, 2)))


def upkeep_at_once(history: Run, first: Request, second: Request) -> None:
    _upkeep_due(history)
    lockstep(history, first, second)
    history.call(2, reserve(attempt(2)))  # with the next, it shows what the key history has become
    history.call(2, retire_key(3))


def neighbours_of_upkeep(history: Run, upkeep: Request) -> None:
    """Another tenant's operation, and another of this tenant's, go on while it stalls."""
    _upkeep_due(history)
    stall_at_commit(history, 0, upkeep)
    for n, (tenant, operation) in enumerate(ELSEWHERE, 2):
        queue(history, 1, reserve(attempt(n, "ann", operation, tenant)))
        queue(history, 2, prune_windows(3, tenant, operation))


TOURS: tuple[Script, ...] = (
    pruning,
    window_ends_while_pruning_waits,
    pruned_before_a_charge_locks,
    pruning_order,
    forgetting_is_atomic,
    *(partial(upkeep_at_once, first=a, second=b) for a, b in combinations_with_replacement(_UPKEEP, 2)),
    *(partial(neighbours_of_upkeep, upkeep=each) for each in _UPKEEP),
)
