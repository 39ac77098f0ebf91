"""Scripts that every run plays once. They only make calls: the oracle judges every answer."""

from fencepost_conformance.suites.commands import calls as commands
from fencepost_conformance.suites.commands.calls import (
    LEASE,
    Run,
    execute,
    lockstep,
    queue,
    ring,
    stall_at_commit,
    stall_in_effect,
    work,
)
from fencepost_conformance.suites.counters.calls import (
    TOTP,
    WINDOW,
    attempt,
    configure,
    keys,
)
from fencepost_conformance.suites.lockouts.calls import (
    BRIEF,
    DURATION,
    TTL,
    change,
    end,
    raise_epoch,
    recover_change,
    start,
)
from fencepost_conformance.suites.lockouts.scripts import (
    admin,
    briefly_locked,
    left_pending,
    locked,
    stall_in_change,
    stall_once_reserved,
    working,
)
from fencepost_spec.lockouts import NEVER_LOCKED


def shapes(history: Run) -> None:
    admin(history)
    wrong = [start(1, duration_us=duration) for duration in (0, None, DURATION + 1, -1)]
    wrong += [
        end(1, 0),
        end(1, duration_us=1),
        start(1, -1),
        start(1, user="nul\0"),
        start(1, action="pause"),
    ]
    never = (
        *sorted(NEVER_LOCKED),
        "identity.passkey.register-verify",
        "app.export",
        "identity.password.signin",
    )
    for each in wrong + [start(1, operation=operation) for operation in never]:
        history.call(0, change(each))
    history.call(0, recover_change(wrong[0]))


def enforcement(history: Run) -> None:
    """The lockout stops one user in one operation, through a new key and a new window, until it expires."""
    began = history.now
    locked(history)
    for n, others in enumerate(
        ({}, {"who": "bob"}, {"operation": "app.pin-change"}, {"tenant": "globex"}), 1
    ):
        history.call(1, execute(attempt(n, **others)))
    history.call(1, configure(history, keys=keys(3, 2)))
    for n, at in enumerate((0, WINDOW, DURATION - 1, DURATION), 5):
        history.move_clock(began + at)
        history.call(1, execute(attempt(n)))


def other_profiles(history: Run) -> None:
    admin(history)
    operations = ("app.pin-change", "identity.account.link-token", "identity.email.verification-confirm")
    for n, operation in enumerate(operations, 1):
        history.call(0, change(start(n, operation=operation)))
        history.call(1, execute(attempt(n, operation=operation)))
    for n, unlockable in enumerate(("app.export", TOTP), 4):
        history.call(1, execute(attempt(n, operation=unlockable)))


def reclassified(history: Run) -> None:
    """Nobody could end this lockout, so it must not deny."""
    admin(history)
    history.call(0, change(start(1, operation="app.pin-change")))
    history.call(1, configure(history, operations={"app.pin-change": "privileged"}))
    as_privileged = attempt(1, operation="app.export")
    history.call(1, execute(commands.rescoped(as_privileged, operation="app.pin-change")))
    history.call(1, change(end(2, operation="app.pin-change")))


def versions(history: Run) -> None:
    admin(history)
    history.call(0, change(end(0)))
    history.call(0, change(start(1)))
    history.move_clock(history.now + 1)
    for each in (start(2), start(3, 1), end(4, 2), end(5), end(6, 2)):
        history.call(0, change(each))
    history.call(1, execute(attempt(1)))
    history.call(0, change(start(7, 2)))
    history.call(1, execute(attempt(2)))
    history.call(1, change(start(1), admission="deny"))
    history.call(1, recover_change(end(5)))
    history.call(1, recover_change(start(2, duration_us=1)))


def two_ends(history: Run) -> None:
    locked(history)
    lockstep(history, change(end(2)), change(end(3)))


def after_expiry(history: Run) -> None:
    began = history.now
    briefly_locked(history)
    for n, ticks in ((2, -1), (3, 0)):
        history.move_clock(began + BRIEF + ticks)
        history.call(0, change(start(n, 1, duration_us=1)))
    history.move_clock(began + WINDOW)
    history.call(0, change(end(4, 2)))


def policies(history: Run) -> None:
    admin(history)
    for verdict in ("deny", "error"):
        history.call(0, change(start(1), admission=verdict))
    history.call(0, recover_change(start(1)))
    for verdict in ("deny", "error"):
        history.call(0, change(start(1), disclosure=verdict))
        history.call(0, recover_change(start(1), verdict))
    for other in (
        start(1, duration_us=1),
        start(1, 1),
        start(1, operation="app.pin-change"),
        start(1, user="bob"),
    ):
        history.call(0, change(other))
    for fingerprint_keys in (ring(2, 1), ring(2)):
        history.call(1, commands.configure(history, fingerprint_keys=fingerprint_keys))
        history.call(1, recover_change(start(1)))


def epoch_raised_under_a_change(history: Run) -> None:
    """Whichever of the two is about to commit, the other waits for it."""
    admin(history)
    stall_in_change(history, 0, start(1))
    queue(history, 1, raise_epoch())
    history.finish(0)
    history.finish(1)
    stall_once_reserved(history, 0, end(2))
    stall_at_commit(history, 1, raise_epoch())
    history.advance(0)


def epochs(history: Run) -> None:
    """The actor has none; then it is raised while the policy is thinking."""
    history.call(0, raise_epoch("somebody else"))
    history.call(0, raise_epoch(tenant="globex"))
    history.call(0, change(start(1)))
    admin(history)
    history.start(0, change(start(2)))
    history.advance(0, "ask")
    history.call(1, raise_epoch())


def others_epochs(history: Run) -> None:
    """Epochs that differ in tenant or actor alone, each raised while the others' changes are in flight."""
    admins = (("root", "globex"), ("eve", "acme"), ("root", "acme"))
    for times, each in enumerate(admins, 1):
        for _ in range(times):
            history.call(0, raise_epoch(*each))
    for n, (actor, tenant) in enumerate(admins, 1):
        stall_in_change(history, 0, start(n, actor=actor, tenant=tenant, user=f"user-{n}"))
        for other in admins:
            if other != (actor, tenant):
                queue(history, 1, raise_epoch(*other))
        history.finish(0)


def slow_admission(history: Run) -> None:
    admin(history)
    for n, delay in enumerate((TTL, TTL - 1), 1):
        history.start(0, change(start(n)))
        history.advance(0, "ask")
        history.move_clock(history.now + delay)
        history.finish(0)


def start_waits_for_work(history: Run) -> None:
    """The admission runs out during the first wait, and not during the second."""
    admin(history)
    for n, delay in enumerate((TTL, 1), 1):
        stall_in_effect(history, 0, execute(attempt(n)))
        queue(history, 1, change(start(n)))
        history.move_clock(history.now + delay)
        history.finish(0)
        history.finish(1)


def work_waits_for_start(history: Run) -> None:
    """The lockout expires during the wait."""
    working(history)
    stall_in_change(history, 1, start(1, duration_us=BRIEF))
    queue(history, 0, work(attempt(1)))
    history.move_clock(history.now + BRIEF)


def never_resumed(history: Run) -> None:
    began = history.now
    left_pending(history)
    for ticks in (-1, 0):
        history.move_clock(began + LEASE + ticks)
        history.call(1, change(start(1)))


def never_taken_over(history: Run) -> None:
    """Two callers are admitted with one ID. The second reserves when the first one's lease has ended."""
    history.start(1, change(start(1)))
    history.advance(1, "ask")
    left_pending(history)
    history.move_clock(history.now + LEASE)


def one_id_two_requests(history: Run) -> None:
    admin(history)
    lockstep(history, change(start(1)), change(start(1, duration_us=BRIEF)))


def lease_ends_under_a_change(history: Run) -> None:
    admin(history)
    stall_once_reserved(history, 0, start(1))
    history.move_clock(history.now + LEASE)


def lost_abort(history: Run) -> None:
    locked(history)
    stall_in_change(history, 0, start(2))
    history.fault(0, "lost_reply")


def neighbours(history: Run) -> None:
    """A change waits for one user's stalled work, and meanwhile holds up nobody else."""
    working(history)
    stall_at_commit(history, 0, work(attempt(1)))
    queue(history, 1, execute(attempt(4)))
    queue(history, 1, change(start(1)))
    for request in (
        execute(attempt(2, "bob")),
        change(start(2, user="bob")),
        execute(attempt(3, tenant="globex")),
    ):
        queue(history, 2, request)


TOURS = (
    shapes,
    enforcement,
    other_profiles,
    reclassified,
    versions,
    two_ends,
    after_expiry,
    policies,
    epochs,
    others_epochs,
    epoch_raised_under_a_change,
    slow_admission,
    start_waits_for_work,
    work_waits_for_start,
    never_resumed,
    never_taken_over,
    one_id_two_requests,
    lease_ends_under_a_change,
    lost_abort,
    neighbours,
)
