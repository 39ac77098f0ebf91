"""Scripts that claim and prune tokens, and rotate their keys. The oracle judges every answer."""

from functools import partial
from itertools import pairwise
from typing import Any

from fencepost_conformance.api import Request
from fencepost_conformance.suites.captcha.calls import (
    LOGIN,
    PROFILE,
    TOKEN_KEPT,
    configure,
    flow,
    keys,
    retire,
    token,
)
from fencepost_conformance.suites.commands.calls import Json, Pair, Run, lockstep, queue, stall_at_commit
from fencepost_conformance.suites.commands.suite import Script
from fencepost_conformance.suites.counters.calls import retire_key
from fencepost_conformance.suites.evidence.calls import (
    RETENTION,
    erase,
    expire,
    prune,
    stall_after_reserving,
    stall_at_provider,
    stall_in_reservation,
    to_expiry,
)
from fencepost_spec import captcha, evidence


def reusing(history: Run, n: int, tenant: str = "acme", **request: Any) -> Request:
    """Another command that presents the first one's token."""
    return LOGIN.issue(history, n, scope={"tenant": tenant}, request={"token": token(1), **request})


def stall_in_deletion(history: Run, actor: int) -> None:
    """Leave a pruning at its second commit point: with the page read, the first deletion."""
    stall_at_commit(history, actor, prune("tokens"))
    history.advance(actor, limit=1)
    history.advance(actor, "commit")


# Openings


def rotated(history: Run) -> None:
    history.call(0, LOGIN.issue(history))
    history.call(1, configure(history, keys=keys(2, 1)))


# Races


def one_token_twice(history: Run) -> Pair:
    """The site's keys are on record, so only the tombstone keeps the two apart."""
    history.call(0, LOGIN.issue(history, 3))
    return LOGIN.issue(history), reusing(history, 2)


def pruning_and_claiming(history: Run) -> Pair:
    """The token has two tombstones, and its provider claims that it was solved just now."""
    history.call(1, configure(history, keys=keys(2, 1)))
    history.call(1, LOGIN.issue(history))
    history.move_clock(history.now + TOKEN_KEPT)
    return prune("tokens"), reusing(history, 2)


def retiring_and_claiming(history: Run) -> Pair:
    """The claimant has dropped the key already, so it fits only once that has retired."""
    history.call(2, configure(history, keys=keys(2, 1)))
    history.call(2, LOGIN.issue(history))
    history.call(1, configure(history, keys=keys(2)))
    return retire(), reusing(history, 2)


# Tours: claims


def one_winner(history: Run) -> None:
    history.call(0, LOGIN.issue(history))
    for other in ({"token": token(2)}, {"profile": "unscored"}, {"operation": evidence.INITIATION}):
        history.call(1, LOGIN.issue(history, request=other))
    for same_site in ({}, {"profile": "unscored"}, {"context": flow("authenticated")}):
        history.call(1, reusing(history, 2, **same_site))
    history.call(1, reusing(history, 2, "globex"))
    for n, apart in enumerate(
        ({"profile": "other-site"}, {"profile": "other-provider"}, {"token": token(1) + " "}), 3
    ):
        history.call(1, reusing(history, n, **apart))


def rotations(history: Run) -> None:
    """A loser records none of its keys, and a winner shuts out the process that lacks its newest."""
    rotated(history)
    history.call(1, reusing(history, 2))
    history.call(0, LOGIN.issue(history, 2))
    history.call(1, LOGIN.issue(history, 3))
    history.call(0, LOGIN.issue(history, 4))
    for ring in (keys(2), keys(2, 1, name="b"), keys(3, 2, 1)):
        history.call(2, configure(history, keys=ring))
        history.call(2, reusing(history, 4))


def strangers_keys(history: Run) -> None:
    """The first two claims of a site overlap, under rings that share no alias."""
    history.call(1, configure(history, keys=keys(2)))
    stall_in_reservation(history, 0, LOGIN.issue(history))
    queue(history, 1, reusing(history, 2))


def growing_rings(history: Run) -> None:
    """Each ring knows the earlier winners, and shuts out the last ring. Its first claim is all or nothing."""
    history.call(0, LOGIN.issue(history))
    for n, (last, size) in enumerate(pairwise((1, 2, 5, evidence.MAX_KEYS)), 2):
        for actor, newest in enumerate((size, last)):
            history.call(actor, configure(history, keys=keys(*range(newest, 0, -1))))
        for won in sorted({1, n - 1}):
            history.call(0, reusing(history, 9, token=token(won)))
        stall_in_reservation(history, 0, reusing(history, 10 + n, token=token(n)))
        history.fault(0, "lost_request")
        stall_after_reserving(history, 0, LOGIN.issue(history, n))
        if history.offers("prune_tokens"):
            history.call(2, prune("tokens"))
        history.finish(0)
        history.call(1, LOGIN.issue(history, 9))
    history.call(0, configure(history, keys=keys(*range(evidence.MAX_KEYS + 1, 1, -1))))
    history.call(0, LOGIN.issue(history, 9))


def tombstones(history: Run) -> None:
    """One winner is aborted by its effect and one by recovery, and one's record is erased."""
    history.call(0, LOGIN.issue(history))
    history.call(0, LOGIN.issue(history, 2, lifetime=0))
    stall_after_reserving(history, 2, LOGIN.issue(history, 3))
    to_expiry(history, ticks=RETENTION)
    history.call(0, LOGIN.issue(history, 3))
    for sweep in (expire(), erase()):
        if history.offers(sweep.op):
            history.call(0, sweep)
    for n in (1, 2, 3):
        history.call(1, reusing(history, 4, token=token(n)))


# Tours: pruning


def pruned_tokens(history: Run) -> None:
    """Once its tombstones have gone, only its age stands in a token's way."""
    due, solved = history.now + TOKEN_KEPT, {"solved_at_us": history.now + captcha.MAX_SKEW_US}
    history.call(0, LOGIN.issue(history, report=solved))
    history.call(1, configure(history, keys=keys(2, 1)))
    history.call(1, LOGIN.issue(history, 2))
    for ticks in (-1, 0):
        history.move_clock(due + ticks)
        history.call(2, prune("tokens", 1))
    history.call(1, LOGIN.issue(history, 3, request={"token": token(1)}, report=solved))
    for n in (1, 2):
        history.call(1, reusing(history, 2 + n, token=token(n)))


def falling_due(history: Run) -> None:
    """Winners fall due while a pruning is under way, and then two prunings share them."""
    began = history.now
    for n in (1, 3, 2):
        history.call(0, LOGIN.issue(history, n))
        history.move_clock(history.now + 1)
    history.move_clock(began + TOKEN_KEPT)
    stall_in_deletion(history, 2)
    history.advance(2, limit=1)
    history.move_clock(began + TOKEN_KEPT + 2)
    history.finish(2)
    lockstep(history, prune("tokens"), prune("tokens"))


def _about_to_take_over(history: Run) -> None:
    """Actor 0 has its verdict, for an ID that actor 1 reserved so long ago that its token is due."""
    stall_at_provider(history, 0, LOGIN.issue(history))
    stall_after_reserving(history, 1, LOGIN.issue(history))
    history.move_clock(history.now + TOKEN_KEPT)
    history.advance(0, limit=1)


def takeover_before_pruning(changes: Json, history: Run) -> None:
    """The takeover, under these settings, renews all of the winner's tombstones while a pruning waits."""
    history.call(0, configure(history, **changes))
    _about_to_take_over(history)
    history.advance(0, "commit")
    queue(history, 2, prune("tokens"))
    history.advance(0, limit=1)
    history.call(2, LOGIN.issue(history))  # shows that the lease was renewed in the same commit
    history.drain()
    history.call(0, reusing(history, 2))
    history.call(1, configure(history, keys=keys(2, 1)))
    history.call(1, LOGIN.issue(history, 3))
    history.call(2, retire())
    for later in (TOKEN_KEPT - 1, 1):
        history.move_clock(history.now + later)
        history.call(2, prune("tokens"))


def takeover_after_pruning(history: Run) -> None:
    """It waits for the deletion, and then wins the token afresh."""
    _about_to_take_over(history)
    stall_in_deletion(history, 2)
    history.advance(0)
    history.finish(0)
    history.call(2, reusing(history, 2))


def takeover_after_another_winner(history: Run) -> None:
    _about_to_take_over(history)
    history.call(2, prune("tokens"))
    history.call(2, reusing(history, 2))


# Tours: retiring


def retirement(history: Run) -> None:
    """A token with only the first key's alias holds that key until pruned. Other sites keep theirs."""
    rotated(history)
    history.call(2, retire())
    history.move_clock(history.now + TOKEN_KEPT)
    history.call(0, LOGIN.issue(history, 2, request={"profile": "other-site"}))
    history.call(0, LOGIN.issue(history, 6, scope={"tenant": "globex"}))
    history.call(1, LOGIN.issue(history, 3))
    for request in (
        retire(2),
        retire(),
        retire(site="site-2"),
        prune("tokens"),
        retire(),
        retire(),
        retire(2),
    ):
        history.call(2, request)
    history.call(2, configure(history, keys=keys(2)))
    history.call(1, LOGIN.issue(history, 4))
    for actor, won in ((0, 3), (1, 3), (2, 3), (2, 4)):
        history.call(actor, reusing(history, 5, token=token(won)))
    history.call(0, reusing(history, 5, token=token(2), profile="other-site"))
    history.call(0, reusing(history, 5, "globex", token=token(6)))


def retiring_among_many(history: Run) -> None:
    """By ID, the first winner that needs the key comes later each time. Then the next key goes."""
    began, needy = history.now, (1, 3, 5, 7)
    for n in needy:
        history.call(0, LOGIN.issue(history, n))
        history.move_clock(history.now + 1)
    for n, ring in ((6, keys(2, 1)), (4, keys(3, 2, 1)), (2, keys(3, 2, 1))):
        history.call(0, configure(history, keys=ring))
        history.call(0, LOGIN.issue(history, n))
        history.move_clock(history.now + 1)
    history.move_clock(began + TOKEN_KEPT + len(needy))
    for _ in needy:
        history.call(2, retire(1))
        history.call(2, prune("tokens", 1))
    for request in (retire(1), retire(2), prune("tokens", 1), retire(2)):
        history.call(2, request)
    history.call(0, configure(history, keys=keys(3)))
    history.call(0, reusing(history, 8, token=token(2)))


def retiring_during_a_rotation(history: Run) -> None:
    """The last claim under the old ring and the first under the new one are both in flight."""
    history.call(0, LOGIN.issue(history, 3))
    history.move_clock(history.now + TOKEN_KEPT)
    history.call(2, prune("tokens"))
    history.call(1, configure(history, keys=keys(2, 1)))
    stall_in_reservation(history, 0, LOGIN.issue(history))
    queue(history, 1, LOGIN.issue(history, 2))
    queue(history, 2, retire())
    history.drain()
    history.call(2, retire())


def not_a_counter_key(history: Run) -> None:
    """The counters' call knows nothing of tokens, so it would retire a key that one needs."""
    rotated(history)
    history.call(1, LOGIN.issue(history, 2))
    history.call(2, retire_key(1, operation=f"captcha:{PROFILE['provider']}:{PROFILE['site']}"))
    history.call(1, reusing(history, 3))


def two_retirements(history: Run) -> None:
    history.call(0, configure(history, keys=keys(3, 2, 1)))
    history.call(0, LOGIN.issue(history))
    for first, second in ((1, 1), (3, 2)):
        lockstep(history, retire(first), retire(second))
    history.call(0, reusing(history, 2))


_TAKEOVERS: tuple[Json, ...] = (
    {},
    {"keys": keys(2, 1)},
    {"keys": keys(2, 1), "profiles": [{**PROFILE, "site": "site-2"}]},
)

TOURS: tuple[Script, ...] = (
    one_winner,
    rotations,
    strangers_keys,
    growing_rings,
    tombstones,
    pruned_tokens,
    falling_due,
    *(partial(takeover_before_pruning, changes) for changes in _TAKEOVERS),
    takeover_after_pruning,
    takeover_after_another_winner,
    retirement,
    retiring_among_many,
    retiring_during_a_rotation,
    two_retirements,
    not_a_counter_key,
)
