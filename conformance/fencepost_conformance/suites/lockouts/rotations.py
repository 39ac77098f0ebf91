"""Tours that read lockouts back while keys rotate and retire, and windows are pruned."""

from functools import partial

from fencepost_conformance.api import Request
from fencepost_conformance.suites.commands.calls import (
    OBSERVE,
    Run,
    execute,
    queue,
    reserve,
    stall_at_commit,
)
from fencepost_conformance.suites.commands.suite import Script
from fencepost_conformance.suites.counters.calls import (
    WINDOW,
    attempt,
    configure,
    keys,
    prune_windows,
    retire_key,
)
from fencepost_conformance.suites.lockouts.calls import (
    BRIEF,
    DURATION,
    change,
    current,
    end,
    raise_epoch,
    start,
)
from fencepost_conformance.suites.lockouts.scripts import (
    admin,
    briefly_locked,
    locked,
    stall_in_change,
)


def rotation(history: Run) -> None:
    """A change finds the root under a newer key, and records that key."""
    locked(history)
    for n, ring_ in enumerate((keys(3), keys(3, 2)), 2):
        history.call(1, configure(history, keys=ring_))
        history.call(1, change(end(n)))
    history.call(0, change(start(4, 2)))


def retention(history: Run) -> None:
    """Bob's lockout gets an alias under key 3. Ann's has none, and holds key 2 until it expires."""
    began = history.now
    locked(history)
    history.call(0, change(start(2, user="bob")))
    history.call(0, configure(history, keys=keys(3, 2)))
    history.call(1, configure(history, keys=keys(3)))
    history.call(0, change(end(3, user="bob")))
    history.move_clock(began + WINDOW)
    history.call(0, change(start(4, 2, user="bob")))
    for ticks in (-1, 0):
        history.move_clock(began + DURATION + ticks)
        history.call(2, prune_windows())
        history.call(2, retire_key())
    history.call(1, execute(attempt(1, "bob")))
    history.call(0, change(start(5)))
    history.call(1, execute(attempt(2)))
    history.call(2, prune_windows())


def retiring_waits_for_the_window(history: Run) -> None:
    """The lockout is over long before its window is."""
    began = history.now
    briefly_locked(history)
    history.call(1, configure(history, keys=keys(3, 2)))
    history.call(1, change(start(2, user="bob")))
    history.move_clock(began + WINDOW - 1)
    history.call(2, retire_key())
    stall_at_commit(history, 1, reserve(attempt(1, "bob")))
    queue(history, 2, retire_key())
    history.move_clock(began + WINDOW)


def readings(history: Run) -> None:
    """Every stage, then those who differ in one name, then every way in which a ring can fit or not."""
    history.call(1, current())
    admin(history)
    for each in (start(1), end(2), start(3, 2, duration_us=BRIEF)):
        history.call(0, change(each))
        history.call(1, current())
    history.move_clock(history.now + BRIEF)
    for request in (current(), current("bob"), current(operation="app.pin-change"), current(tenant="globex")):
        history.call(1, request)
    for ring_ in (keys(3), keys(2, name="swapped"), keys(2, 1), keys(3, 2), keys(2)):
        history.call(1, configure(history, keys=ring_))
        history.call(1, current())


def under_a_ring(size: int, history: Run) -> None:
    """Older lockouts, under the first key alone, differ from Ann's in tenant, operation or user."""
    for tenant in ("globex", "acme"):
        history.call(0, raise_epoch(tenant=tenant))
    for n, other in enumerate(({"tenant": "globex"}, {"operation": "app.pin-change"}, {"user": "bob"}), 1):
        history.call(0, change(start(n, 0, duration_us=DURATION - n, **other)))
    history.call(0, configure(history, keys=keys(*range(1 + size, 1, -1))))
    for each in (start(4), start(5, user="cyd"), end(6, user="cyd")):
        history.call(0, change(each))
    for n, who in enumerate(("ann", "bob", "cyd"), 1):
        history.call(0, execute(attempt(n, who)))
    if history.offers("current_lockout"):
        for who in ("ann", "bob", "cyd", "dee"):
            history.call(0, current(who))
    history.call(0, retire_key())  # Bob's attempt has filed his lockout under any newer keys
    for request in (current("bob"), current(tenant="globex"), current(operation="app.pin-change")):
        history.call(0, request)


def one_commit(size: int, history: Run) -> None:
    """At a change's next commit point, and at the one after, its epoch is raised and all is read back."""
    admin(history)
    history.call(0, configure(history, keys=keys(*range(1 + size, 1, -1))))
    for n in (1, 2):
        stall_in_change(history, 0, start(n, user=f"user-{n}"))
        if n > 1:
            history.advance(0, limit=1)
            history.advance(0, "commit")
        queue(history, 1, raise_epoch())
        history.call(2, OBSERVE)
        history.drain()


def read_across_a_rotation(lead: int, history: Run) -> None:
    """Rings from before and after it stall this far in. They may fail closed, but not miss the row."""
    locked(history)
    history.call(0, configure(history, keys=keys(3, 2)))
    history.call(2, configure(history, keys=keys(3)))
    for actor in (1, 2):
        history.start(actor, current())
        history.advance(actor, limit=lead)
    history.call(0, execute(attempt(1)))
    history.call(0, retire_key())


def who_holds_a_key(history: Run) -> None:
    """Only a lockout in force does: not one that was ended, nor one that is shorter and came later."""
    began = history.now
    admin(history)
    for each in (start(1, duration_us=WINDOW + 1), start(2, user="bob"), end(3, user="bob")):
        history.call(0, change(each))
    history.call(0, execute(attempt(1, "cyd")))
    history.call(0, change(start(4, user="dee", duration_us=1)))
    history.call(0, configure(history, keys=keys(3, 2)))
    history.call(0, change(start(5, user="eve")))
    for ticks in (0, 1):
        history.move_clock(began + WINDOW + ticks)
        history.call(2, prune_windows())
        history.call(2, retire_key())
    for who in ("ann", "bob", "eve"):
        history.call(0, current(who))


def the_latest_version_holds_a_key(ended: bool, history: Run) -> None:
    """Ann's first lockout was ended or has expired. Her second outlasts it, and her window."""
    briefly_locked(history)
    if ended:
        history.call(0, change(end(2)))
    history.move_clock(history.now + BRIEF)
    history.call(0, change(start(3, 2 if ended else 1)))
    expiry = history.now + DURATION
    history.call(1, configure(history, keys=keys(3, 2)))
    history.call(1, change(start(4, user="bob")))
    for ticks in (-1, 0):
        history.move_clock(expiry + ticks)
        history.call(2, retire_key())


def _about_to_close(history: Run) -> None:
    """Ann's lockout and window are over, and under key 2 alone. Actors 1 and 2 have key 3, and 2 no other."""
    briefly_locked(history)
    history.move_clock(history.now + WINDOW)
    for actor, ring_ in ((1, keys(3, 2)), (2, keys(3))):
        history.call(actor, configure(history, keys=ring_))
    history.call(1, change(start(2, user="bob")))


def back_before_closing(comeback: Request, history: Run) -> None:
    """Ann's window is found through the old key, and that has yet to commit when the key retires."""
    _about_to_close(history)
    if comeback.op == "change":
        stall_in_change(history, 1, comeback.args["change"])
    else:
        stall_at_commit(history, 1, comeback)
    queue(history, 0, retire_key())
    history.advance(1, limit=1)
    history.drain()
    for actor in (1, 2):
        history.call(actor, current())


def closed_at_once(history: Run) -> None:
    """From the retirement's first commit on, rings with and without the key agree on the lockout."""
    _about_to_close(history)
    stall_at_commit(history, 0, retire_key())
    history.advance(0, limit=1)
    for actor in (1, 2):
        history.call(actor, current())


TOURS: tuple[Script, ...] = (
    rotation,
    retention,
    retiring_waits_for_the_window,
    readings,
    *(partial(tour, size) for tour in (under_a_ring, one_commit) for size in (1, 2, 3, 4)),
    *(partial(read_across_a_rotation, lead) for lead in (1, 2, 3)),
    who_holds_a_key,
    *(partial(the_latest_version_holds_a_key, ended) for ended in (False, True)),
    *(partial(back_before_closing, comeback) for comeback in (reserve(attempt(1)), change(start(3, 1)))),
    closed_at_once,
)
