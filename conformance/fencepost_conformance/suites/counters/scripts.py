"""Openings, which reach a state to go on from, and races, which pair two calls there."""

from fencepost_conformance.suites.commands.calls import (
    LEASE,
    Pair,
    Run,
    effect,
    execute,
    recover,
    reserve,
    to_lease_end,
    work,
)
from fencepost_conformance.suites.counters.calls import (
    NETWORKS,
    TOTP,
    WINDOW,
    attempt,
    configure,
    keys,
    policy,
    probe,
    prune_windows,
    record_ring,
    retire_key,
    use_own_limits,
)

ONE = attempt(1)


# Openings. The limit is 2 unless a script says otherwise.


def one_short(history: Run) -> None:
    history.call(0, reserve(ONE))


def full(history: Run) -> None:
    history.call(0, reserve(ONE))
    history.call(1, reserve(attempt(2)))


def window_about_to_end(history: Run) -> None:
    one_short(history)
    history.move_clock(history.now + WINDOW - LEASE // 2)


def rotating(history: Run) -> None:
    """Actor 1 has a new key, which it has not used yet."""
    one_short(history)
    history.call(1, configure(history, keys=keys(3, 2)))


def tenant_uncounted(history: Run) -> None:
    use_own_limits(history, policy(limits={"network": 3}))
    history.call(0, execute(ONE))


def ready_to_retire(history: Run) -> None:
    """Actors 0 and 1 have key 3. One user's windows have an alias under it, and the rest are pruned."""
    history.call(0, reserve(attempt(1, "bob")))
    history.move_clock(history.now + WINDOW)
    for actor in (0, 1):
        history.call(actor, configure(history, keys=keys(3, 2)))
    history.call(0, reserve(attempt(2)))
    history.call(0, prune_windows())


OPENINGS = (ready_to_retire, one_short, full, window_about_to_end, rotating, tenant_uncounted)


# Races. The first call of each `op` gets every fault, so in this order every kind of transaction does.


def denial_against_work(history: Run) -> Pair:
    full(history)
    return work(ONE, effect("denied")), reserve(attempt(3))


def first_ever(history: Run) -> Pair:
    """No row exists to be locked."""
    return execute(ONE), reserve(attempt(2))


def last_place(history: Run) -> Pair:
    window_about_to_end(history)
    return reserve(attempt(2)), reserve(attempt(3, "bob", network=NETWORKS["ann"]))


def old_ring_against_new(history: Run) -> Pair:
    rotating(history)
    return reserve(attempt(2)), reserve(attempt(3))


def strange_rings(history: Run) -> Pair:
    """With no key in common, and no key history yet."""
    history.call(1, configure(history, keys=keys(3)))
    return reserve(ONE), reserve(attempt(2))


def takeover_against_recovery(history: Run) -> Pair:
    one_short(history)
    to_lease_end(history, ONE)
    return reserve(ONE), recover(ONE)


def two_guesses(history: Run) -> Pair:
    history.call(0, probe(attempt(1, operation=TOTP)))
    return probe(attempt(2, operation=TOTP)), probe(attempt(3, operation=TOTP), correct=True)


def pruning_against_charge(history: Run) -> Pair:
    one_short(history)
    history.move_clock(history.now + WINDOW)
    return prune_windows(), reserve(attempt(2))


def retiring_against_charge(history: Run) -> Pair:
    ready_to_retire(history)
    return retire_key(), reserve(attempt(3, "cyd"))


def recording_against_charge(history: Run) -> Pair:
    history.call(0, configure(history, keys=keys(3, 2)))
    return record_ring(), reserve(ONE)


RACES = (
    denial_against_work,
    first_ever,
    last_place,
    old_ring_against_new,
    strange_rings,
    takeover_against_recovery,
    two_guesses,
    pruning_against_charge,
    retiring_against_charge,
    recording_against_charge,
)
