"""Scripts that retire evidence keys and response keys."""

from collections.abc import Callable
from functools import partial

from fencepost_conformance.suites.commands import calls
from fencepost_conformance.suites.commands.calls import (
    Pair,
    Run,
    execute,
    queue,
    reserve,
    stall_at_commit,
    work,
)
from fencepost_conformance.suites.evidence.calls import (
    INITIATE,
    RINGS,
    Sample,
    configure,
    erase,
    expire,
    keys,
    need,
    prune,
    response_keys,
    retire,
    stall_after_reserving,
    use,
    use_grants,
)
from fencepost_conformance.suites.evidence.records import PLENTY, issued
from fencepost_spec.commands import MINUTE
from fencepost_spec.evidence import RingName

KEYS, RESPONSE_KEYS = RingName

# Races


def attempt_and_retirement(history: Run) -> Pair:
    return INITIATE.issue(history, report="error"), retire(KEYS, 1)


def issuance_and_retirement(history: Run) -> Pair:
    return INITIATE.issue(history), retire(RESPONSE_KEYS, 1)


RACES = (attempt_and_retirement, issuance_and_retirement)


# Tours


def replaced_keys(kind: Sample, history: Run) -> None:
    """Each key is refused until the last thing that it made has gone. Actor 0 never gets the new ones."""
    need(history, "retire_record_key")
    issued(kind, history)
    history.move_clock(history.now + 10 * MINUTE)
    for tidying in ((expire(),), (erase(), prune(kind.traces)), (calls.prune(), prune("records"))):
        for request in (*tidying, retire(KEYS, 1), retire(RESPONSE_KEYS, 1)):
            history.call(1, request)
    history.call(0, kind.issue(history, 2))
    history.call(1, configure(history, keys=keys(2, 1), response_keys=response_keys(2, 1)))
    history.call(1, kind.issue(history, 3))


def only_that_key(history: Run) -> None:
    """The same version of the other ring, older and newer ones, and the phone policy's, all go on."""
    need(history, "retire_record_key")
    use(history, PLENTY)
    history.call(2, retire(KEYS, 2))
    history.call(2, retire(RESPONSE_KEYS, 3))
    for n, (version, response_version) in enumerate(((1, 2), (3, 4), (2, 2), (3, 3)), 1):
        rings = {"keys": keys(*range(version, 0, -1)), "response_keys": response_keys(response_version, 1)}
        history.call(1, configure(history, **rings))
        history.call(1, INITIATE.issue(history, n, report="error" if n == 2 else None))
    history.call(2, retire(KEYS, 3))  # which only an attempt has
    history.call(1, execute(INITIATE.consumer(21)))  # stale, but it makes no grant


def _add_key(history: Run, ring: RingName) -> None:
    history.call(0, configure(history, **{ring.value: RINGS[ring](2, 1)}))


def _record(history: Run, ring: RingName) -> None:
    """Its attempt was counted under the old keys."""
    history.call(0, INITIATE.issue(history, report="error"))
    _add_key(history, ring)
    stall_after_reserving(history, 0, INITIATE.issue(history))


def _grant(history: Run, ring: RingName) -> None:
    use_grants(history)
    history.call(0, INITIATE.issue(history))
    _add_key(history, ring)
    history.call(0, reserve(INITIATE.consumer(21)))
    history.start(0, work(INITIATE.consumer(21)))


def retired_while_writing(
    begin: Callable[[Run, RingName], None], ring: RingName, writer_first: bool, history: Run
) -> None:
    """One of the two is stalled at its COMMIT when the other comes. Actor 0 is the writer."""
    need(history, "retire_record_key")
    begin(history, ring)
    if writer_first:
        history.advance(0, "commit")
        queue(history, 1, retire(ring, 2))
    else:
        stall_at_commit(history, 1, retire(ring, 2))
        history.advance(0)


TOURS: tuple[Callable[[Run], None], ...] = (
    only_that_key,
    *(
        partial(retired_while_writing, begin, ring, writer_first)
        for begin in (_record, _grant)
        for ring in RingName
        for writer_first in (True, False)
    ),
)
