"""Tours that add keys to the ring and retire them."""

from functools import partial

from fencepost_conformance.suites.commands.calls import (
    Run,
    execute,
    lockstep,
    reserve,
    work,
)
from fencepost_conformance.suites.commands.suite import Script
from fencepost_conformance.suites.counters.calls import (
    ELSEWHERE,
    TOTP,
    VALUE_SECRET,
    attempt,
    configure,
    keys,
    policy,
    probe,
    record_ring,
    retire_key,
    use,
    use_own_limits,
    watch_commits,
)
from fencepost_conformance.suites.counters.scripts import (
    ONE,
    one_short,
)

_VERSIONS = (5, 4, 3, 2)  # a full ring


def rotation(history: Run) -> None:
    """Actor 0 never learns the new keys."""
    use(history, credential=policy(3))
    one_short(history)
    wrong = (keys(3), keys(2, name="swapped"), keys(2, 1))
    for n, ring in enumerate((*wrong, keys(4, 2), keys(4, 3, 2), keys(6, 5, 4, 2)), 2):
        history.call(1, configure(history, keys=ring))
        history.call(1, execute(attempt(n)))
    history.call(0, work(ONE))
    history.call(0, execute(attempt(8)))
    history.call(1, execute(attempt(8)))


def every_ring(history: Run, size: int, tenant_counted: bool) -> None:
    """A first charge and its checks, among neighbours under the same ring. Then one more key arrives."""
    ring = _VERSIONS[-size:]
    use(history, keys=keys(*ring))
    if not tenant_counted:
        use_own_limits(history, policy(limits={}))
    neighbours = [attempt(n, "ann", operation, tenant) for n, (tenant, operation) in enumerate(ELSEWHERE, 2)]
    watch_commits(history, reserve(ONE), ONE)
    for each in neighbours:
        history.move_clock(history.now + 1)  # so that no two have windows that look alike
        history.call(0, reserve(each))
    for each in (ONE, neighbours[0]):
        history.call(0, work(each))

    history.call(1, configure(history, keys=keys(ring[0] + 1, *ring[1:])))
    history.call(1, reserve(attempt(4)))
    if ring == _VERSIONS:
        history.call(1, retire_key(ring[-1]))
    history.call(1, configure(history, keys=keys(ring[0] + 1, *ring[:3])))
    history.call(1, reserve(attempt(4)))


def idle_through_rotations(history: Run) -> None:
    """Each session was last seen under another key. A full ring finds them all, unless any key is wrong."""
    use(history, credential=policy(5))
    sessions = [f"{VALUE_SECRET}/{version}" for version in _VERSIONS]
    for n, session in enumerate(sessions, 1):
        history.call(0, configure(history, keys=keys(*_VERSIONS[-n:])))
        history.call(0, reserve(attempt(n, session=session)))
    for n, session in enumerate(sessions, 5):
        history.call(0, reserve(attempt(n, session=session)))
    ring = keys(*_VERSIONS)
    for place, version in enumerate(_VERSIONS):
        for instead in ([], keys(version, name="swapped")):
            history.call(1, configure(history, keys=[*ring[:place], *instead, *ring[place + 1 :]]))
            history.call(1, reserve(attempt(9)))


def one_straggler(history: Run, last: int) -> None:
    """Of windows with different ends, all but one get an alias under the new key. At last that one does."""
    sessions = [f"{VALUE_SECRET}/{n}" for n in range(3)]
    for n, session in enumerate(sessions, 1):
        history.call(0, reserve(attempt(n, session=session)))
        history.move_clock(history.now + 1)
    history.call(0, configure(history, keys=keys(3, 2)))
    sessions.append(sessions.pop(last))
    for n, session in enumerate(sessions, 4):
        history.call(0, reserve(attempt(n, session=session)))
        history.call(1, retire_key())


def retiring(history: Run) -> None:
    """Key 2 goes. Rings with it and without it then share old windows, and race for new ones."""
    use(history, credential=policy(5))
    history.call(0, execute(attempt(1, "bob")))
    history.call(2, retire_key())
    history.call(0, configure(history, keys=keys(3, 2)))
    history.call(1, configure(history, keys=keys(3)))
    history.call(0, execute(attempt(2)))
    history.call(2, retire_key())
    history.call(0, execute(attempt(3, "bob")))
    for version in (3, 1, 2, 2, 1, 3):
        history.call(2, retire_key(version))
    history.call(2, execute(attempt(4)))
    history.call(1, execute(attempt(4)))
    lockstep(history, reserve(attempt(5, "cyd")), reserve(attempt(6, "cyd")))


def retiring_elsewhere(history: Run) -> None:
    """Another tenant's history and another operation's move on, while this one keeps key 2 in use."""
    use(history, credential=policy(5))
    one_short(history)
    history.call(0, reserve(attempt(7, "cyd")))
    history.call(1, configure(history, keys=keys(3, 2)))
    history.call(2, configure(history, keys=keys(3)))
    for n, (tenant, operation) in enumerate(ELSEWHERE, 2):
        history.call(0, record_ring(tenant, operation))
        history.call(2, record_ring(tenant, operation))
        history.call(1, record_ring(tenant, operation))
        history.call(2, retire_key(2, tenant, operation))
        history.call(2, execute(attempt(n, operation=operation, tenant=tenant)))
        history.call(2, retire_key())
    history.call(0, work(ONE))
    history.call(0, execute(attempt(4)))
    lockstep(history, reserve(attempt(5, "bob")), reserve(attempt(6, "bob")))
    history.call(1, reserve(attempt(8, "cyd")))


def two_retirements(history: Run) -> None:
    """The windows outlive both the key that named their roots and the next."""
    use(history, credential=policy(5))
    history.call(0, execute(ONE))
    for n, (both, old) in enumerate(((keys(3, 2), 2), (keys(4, 3), 3)), 2):
        history.call(0, configure(history, keys=both))
        history.call(0, execute(attempt(n)))
        history.call(1, retire_key(old))
    history.call(1, configure(history, keys=keys(4, 2)))
    history.call(1, execute(attempt(4)))
    history.call(2, configure(history, keys=keys(4)))
    history.call(2, execute(attempt(5)))


def keys_change_before_a_commit_lands(history: Run) -> None:
    """The charge was made under the old ring, and stands although the new one does not fit."""
    history.call(0, probe(attempt(1, operation=TOTP)))
    history.start(1, probe(attempt(2, operation=TOTP)))
    history.advance(1, "commit")
    history.fault(1, "late_commit")
    history.call(1, configure(history, keys=keys(3)))
    history.land(1)


TOURS: tuple[Script, ...] = (
    rotation,
    *(
        partial(every_ring, size=size, tenant_counted=counted)
        for size in (1, 2, 3, 4)
        for counted in (True, False)
    ),
    idle_through_rotations,
    *(partial(one_straggler, last=last) for last in range(3)),
    retiring,
    retiring_elsewhere,
    two_retirements,
    keys_change_before_a_commit_lands,
)
