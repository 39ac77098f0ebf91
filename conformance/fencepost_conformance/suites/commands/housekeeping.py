"""Tours of the periodic calls: sweep, stuck, drain, prune and anonymise."""

from collections.abc import Callable
from functools import partial

from fencepost_conformance.api import Request
from fencepost_conformance.suites.commands.calls import (
    KEEP,
    KEYS_IN_USE,
    OBSERVE,
    PATIENCE,
    Json,
    Run,
    anonymise,
    at_each_statement,
    command,
    configure,
    drain,
    execute,
    identity,
    lockstep,
    lookup,
    prune,
    queue,
    recover,
    rescoped,
    reserve,
    ring,
    stall_at_commit,
    stall_at_end,
    stuck,
    sweep,
    to_end,
    to_lease_end,
    witnessed,
    work,
)
from fencepost_conformance.suites.commands.scripts import (
    ONE,
    TWO,
    abandoned,
    old_receipts,
)


def sweeping(history: Run) -> None:
    for each in (witnessed(command(4)), witnessed(command(1), vote="error"), command(3), TWO):
        history.call(0, reserve(each))
    history.call(0, work(TWO))
    for ticks in (-1, 0):
        to_lease_end(history, ONE, PATIENCE + ticks)
        history.call(1, sweep(2))
    history.call(1, sweep(2, identity(1)))


def sweeping_in_ascii_order(history: Run) -> None:
    """IDs that a language's collation would order otherwise, or take for one."""
    ids = [first + identity(1)[1:] for first in "c_ZC"]
    for id_ in ids:
        history.call(0, reserve(rescoped(command(), id=id_)))
    to_lease_end(history, ONE, PATIENCE)
    for after in (ids[2], None):
        history.call(1, sweep(1, after))


def draining(history: Run) -> None:
    """The event that is written first commits last, while a later one is being published."""
    history.call(2, drain())
    history.call(0, reserve(ONE))
    stall_at_commit(history, 0, work(ONE))
    history.call(1, execute(command(2, event="app.noted.v1")))
    history.call(2, drain(publish="error"))
    history.start(2, drain())
    history.advance(2, "ask")
    history.finish(0)
    history.finish(2)
    history.call(1, execute(command(3)))
    for request in (OBSERVE, drain(1), drain(1), drain(1)):
        history.call(2, request)


def pruning(history: Run) -> None:
    """Command 3 is the oldest, 1 stays pending, and 2 is aborted while its owner stalls."""
    history.call(0, execute(command(3)))
    history.move_clock(history.now + 1)
    history.call(1, configure(history, fingerprint_keys=ring(2, 1)))
    for each in (ONE, TWO):
        history.call(1, reserve(each))
    to_lease_end(history, TWO)
    history.call(2, recover(TWO))
    history.call(2, KEYS_IN_USE)
    to_lease_end(history, command(3), KEEP - 1)
    history.call(2, prune())
    to_lease_end(history, TWO, KEEP)
    for request in (prune(1), lookup(TWO), KEYS_IN_USE, prune(), prune(), execute(command(3)), recover(TWO)):
        history.call(2, request)
    history.call(1, work(TWO))


def pruned_under_a_waiter(history: Run) -> None:
    """A recovery and a sweep have seen the command pending. It is a tombstone when they lock it."""
    abandoned(history)
    for actor, request in enumerate((recover(ONE), sweep())):
        stall_at_commit(history, actor, request)
    for request in (recover(ONE), prune()):
        queue(history, 2, request)


def rival_upkeep(history: Run) -> None:
    """Two callers read the same page, and each item is counted by only one of them."""
    old_receipts(history)
    for request in (prune(), anonymise(), drain()):
        lockstep(history, request, request)


def anonymising(history: Run) -> None:
    """The name as actor, as user, as both, in another tenant, and on pending commands."""
    scopes: list[Json] = [
        {"user": "bob"},
        {"actor": "bob"},
        {},
        {"tenant": "globex"},
        {"user": "bob", "actor": "bob"},
    ]
    for n in (3, 1, 2, 4, 5):
        history.call(0, execute(rescoped(command(n), **scopes[n - 1])))
    for n, changes in enumerate(scopes, 6):
        history.call(0, reserve(rescoped(command(n), **changes)))
    history.call(0, execute(rescoped(command(11), tenant="globex", user="bob")))
    history.call(0, reserve(rescoped(command(12), tenant="globex")))
    untouched = [lookup(rescoped(command(n), **scopes[n - 1])) for n in (4, 5)]
    for request in (
        anonymise(limit=1),
        OBSERVE,
        anonymise(),
        *untouched,
        anonymise(),
        anonymise("bob"),
        drain(),
    ):
        history.call(1, request)


def listing_the_stuck(history: Run) -> None:
    """Commands 1 and 4 could be closed, 2 is final, and 3 and 5 are in doubt."""
    for n in (5, 4, 3, 2, 1):
        history.call(0, reserve(witnessed(command(n), vote="unknown" if n in (3, 5) else "not_committed")))
    history.call(0, work(TWO))
    for ticks in (-1, 0):
        to_lease_end(history, ONE, ticks)
        history.call(1, stuck(2))
    history.call(1, stuck())


def without_the_participant(history: Run) -> None:
    """Actor 1 lacks the witness, which commands 1 and 3 used. It can have 3 once that is a tombstone."""
    first, third = rescoped(ONE, user="bob"), rescoped(witnessed(command(3)), user="bob", actor="cy")
    for each in (first, command(2), third, rescoped(command(4), user="di"), command(5)):
        history.call(0, execute(each))
    to_lease_end(history, ONE, KEEP)
    history.call(1, configure(history, witness=False))
    for request in (prune(1), lookup(command(2)), anonymise("di"), anonymise("cy"), anonymise(), OBSERVE):
        history.call(1, request)
    history.call(0, anonymise("cy"))
    for request in (anonymise("bob", 1), prune(), prune()):
        history.call(1, request)
    history.call(0, anonymise())
    history.call(1, anonymise("bob"))


def oldest_event_first(history: Run) -> None:
    """The older event has the higher ID, and anonymising moves it to the end of its table."""
    history.call(0, execute(rescoped(command(2), user="bob")))
    history.move_clock(history.now + 1)
    for request in (execute(command(1)), anonymise("bob"), drain(1)):
        history.call(0, request)


def bystanders(history: Run) -> None:
    """Calls on other commands go ahead while each periodic call stalls at the end of each transaction."""
    beyond_the_limit = rescoped(command(3), actor="bob", user="bob")
    for each in (beyond_the_limit, TWO, command(1)):
        history.call(0, execute(each))
    history.call(0, reserve(witnessed(command(4))))
    to_lease_end(history, command(4), PATIENCE)
    recent, live = rescoped(witnessed(command(5)), tenant="globex"), witnessed(command(6))
    history.call(0, execute(recent))
    history.call(0, reserve(live))
    for request in (stuck(), sweep(), prune(1), anonymise(), drain()):
        history.start(0, request)
        while to_end(history, 0):
            for each in (beyond_the_limit, recent, live):
                history.call(1, reserve(each))
            history.advance(0, limit=1)


def _in_falling_order(history: Run) -> None:
    """Commands and events that lie in their tables, and grow old, against the order of their IDs."""
    for n in (3, 2, 1):
        history.call(0, execute(command(n)))
        history.move_clock(history.now + 1)
    to_lease_end(history, command(1), KEEP)


def page_behind_its_first_row(history: Run, request: Request) -> None:
    """Whenever the page comes to wait for its lowest ID, the others are still free."""
    _in_falling_order(history)
    for _ in at_each_statement(history, 0, lambda: request):
        stall_at_end(history, 1, reserve(command(1)))
        history.advance(0)
        if history.idle(0):
            return
        for n in (2, 3):
            history.call(2, reserve(command(n)))
        history.fault(0, "timeout")
        history.finish(0)
        history.finish(1)


def queue_for_the_last_event(history: Run, first: Request, second: Request) -> None:
    """Two calls wait for a drain that has the highest ID and dies. One that skipped ahead deadlocks."""
    _in_falling_order(history)
    history.start(0, drain(1))
    history.advance(0, "ask")
    history.advance(0, limit=1)
    to_end(history, 0)
    queue(history, 1, first)
    queue(history, 2, second)
    history.fault(0, "crash")


TOURS: tuple[Callable[[Run], None], ...] = (
    sweeping,
    sweeping_in_ascii_order,
    draining,
    pruning,
    pruned_under_a_waiter,
    rival_upkeep,
    anonymising,
    listing_the_stuck,
    without_the_participant,
    oldest_event_first,
    bystanders,
    *(partial(page_behind_its_first_row, request=request) for request in (prune(), anonymise())),
    *(
        partial(queue_for_the_last_event, first=first, second=second)
        for first, second in ((drain(), drain()), (drain(), anonymise()), (anonymise(), drain()))
    ),
)
