"""Scripts that revoke, expire, erase and prune records of any kind."""

from fencepost_conformance.suites.commands import calls
from fencepost_conformance.suites.commands.calls import (
    KEEP,
    Pair,
    Run,
    execute,
    queue,
    recover,
    reserve,
    stall_at_commit,
    to_lease_end,
    work,
)
from fencepost_conformance.suites.evidence.calls import (
    RECORD_KEYS,
    RETENTION,
    SHORT,
    Sample,
    claimed,
    configure,
    erase,
    expire,
    keys,
    precheck,
    prune,
    response_keys,
    revoke,
    to_expiry,
    use,
)
from fencepost_conformance.suites.evidence.records import PLENTY, issue_all, lapsed, reserved, short_lived
from fencepost_spec.commands import MINUTE

# Races


def work_and_revocation(kind: Sample, history: Run) -> Pair:
    reserved(kind, history)
    return work(kind.consumer(21)), revoke(1)


def revocation_and_recovery(kind: Sample, history: Run) -> Pair:
    lapsed(kind, history)
    return revoke(1), recover(kind.consumer(21))


def two_prunings(kind: Sample, history: Run) -> Pair:
    short_lived(kind, history)
    to_expiry(history, ticks=KEEP)
    for request in (expire(), calls.anonymise()):
        history.call(2, request)
    return prune("records"), prune("records")


# Tours


def revocation(kind: Sample, history: Run) -> None:
    use(history, PLENTY)
    issue_all(kind, history, 4)
    first, second = kind.consumer(21), kind.consumer(22, 2)
    for request in (
        reserve(first),
        reserve(second),
        execute(kind.consumer(23, 3)),
        revoke(4, "globex"),
        revoke(9),
    ):
        history.call(0, request)
    for n in (1, 2, 3, 4, 4):
        history.call(1, revoke(n))
    history.call(0, work(first))
    history.call(0, reserve(kind.consumer(24, 4)))
    to_lease_end(history, second)
    history.call(1, reserve(second))
    history.call(1, recover(second))


def expiry_and_erasure(kind: Sample, history: Run) -> None:
    """Record 1 is reserved, 2 is spent, and 4 lapses before 3."""
    use(history, PLENTY)
    issue_all(kind, history, 3, SHORT)
    history.call(0, kind.issue(history, 4, lifetime=SHORT - 1))
    history.call(0, reserve(kind.consumer(21)))
    history.call(0, execute(kind.consumer(22, 2)))
    to_expiry(history, 4, -1)
    history.call(1, expire())
    to_expiry(history)
    history.call(1, expire(1))
    history.call(1, execute(kind.consumer(24, 4)))
    for ticks in (-2, -1, 0):
        to_expiry(history, ticks=RETENTION + ticks)
        history.call(1, erase())
    for request in (expire(), erase(), kind.issue(history, 2), execute(kind.consumer(22, 2))):
        history.call(1, request)


def reserved_while_being_swept(kind: Sample, history: Run) -> None:
    """The sweep finds the record due while a reservation, made in time, has yet to commit."""
    short_lived(kind, history)
    stall_at_commit(history, 0, reserve(claimed(history, kind.consumer(21))))
    to_expiry(history)
    queue(history, 1, expire())


def pruning(kind: Sample, history: Run) -> None:
    """Record 1 is spent, 2 revoked under a pending consumer, 3 unused, and 4 has an issuer that is kept."""
    use(history, PLENTY)
    issue_all(kind, history, 3, SHORT)
    history.call(0, kind.issue(history, 4, "bob", lifetime=SHORT))
    for request in (execute(kind.consumer(21)), reserve(kind.consumer(22, 2)), revoke(2), revoke(4)):
        history.call(0, request)
    history.call(1, calls.anonymise())
    for request in (kind.issue(history), execute(kind.consumer(21)), precheck(kind.consumer(23, 3))):
        history.call(1, request)
    for ticks in (-1, 0):
        to_expiry(history, 2, KEEP + ticks)
        history.call(1, prune("records"))
    history.call(1, execute(kind.consumer(25)))
    to_lease_end(history, kind.consumer(22), KEEP)
    for request in (recover(kind.consumer(22)), calls.prune(), expire(), prune("records", 2)):
        history.call(1, request)


def keys_in_use(kind: Sample, history: Run) -> None:
    """Each of records, attempts and responses is at some point alone in needing two keys."""
    use(history, PLENTY)
    for n, version in enumerate((1, 3, 5, 6), 1):
        history.call(1, configure(history, keys=keys(version), response_keys=response_keys(version)))
        history.call(1, kind.issue(history, n, report="error" if n > 2 else None))
    history.call(1, RECORD_KEYS)
    history.move_clock(history.now + 10 * MINUTE)
    for request in (prune(kind.traces), expire(1), erase(), calls.prune(), prune("records")):
        history.call(1, request)
        history.call(1, RECORD_KEYS)


def pages(kind: Sample, history: Run) -> None:
    """Every sweep takes the oldest first, and equally old ones by ID."""
    for n, later in ((3, 1), (2, 0), (1, 10 * MINUTE)):
        history.call(0, kind.issue(history, n))
        history.move_clock(history.now + later)
    history.call(1, calls.prune())
    for request in (expire(1), erase(1), prune("records", 1), prune(kind.traces, 1)):
        if request.op in ("erase", "prune_records"):
            history.call(1, revoke(3))  # it changes nothing, and may move the row behind the others
        for _ in range(3):
            history.call(1, request)


TOURS = (revocation, expiry_and_erasure, reserved_while_being_swept, pruning, keys_in_use, pages)
