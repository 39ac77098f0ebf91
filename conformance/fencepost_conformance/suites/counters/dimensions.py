"""Tours that take each dimension in turn, while the others stand by."""

from functools import partial

from fencepost_conformance.suites.commands.calls import (
    Json,
    Run,
    execute,
    reserve,
    work,
)
from fencepost_conformance.suites.commands.suite import Script
from fencepost_conformance.suites.counters.calls import (
    ONE_OF_EACH,
    OPERATIONS,
    PASSWORD,
    WINDOW,
    attempt,
    policy,
    use,
    use_own_limits,
    with_value,
)
from fencepost_conformance.suites.counters.scripts import (
    ONE,
)

_DIMENSIONS = (*OPERATIONS[PASSWORD].dimensions, "tenant")
_ADDRESS = "192.0.2.1"  # any dimension can have it as its value


def one_value_differs(history: Run, operation: str) -> None:
    """Each later attempt starts one window, and shares the rest with the first."""
    history.call(0, reserve(attempt(1, operation=operation)))
    for n, dimension in enumerate(OPERATIONS[operation].dimensions, 2):
        history.call(0, reserve(with_value(attempt(n, operation=operation), dimension, _ADDRESS)))


def lookalike_values(history: Run) -> None:
    """One text in every dimension, and then names that differ only in case."""
    same = attempt(1, tenant=_ADDRESS)
    for dimension in _DIMENSIONS:
        same = with_value(same, dimension, _ADDRESS)
    history.call(0, execute(same))
    for n, name in enumerate(("ann", "Ann"), 2):
        history.call(0, reserve(with_value(attempt(n, session=name), "subject", name)))


def _sharing(history: Run, dimension: str, limit: int) -> Json:
    """Bob's attempt, which has only this window in common with `ONE`."""
    if dimension == "tenant":
        use(history, credential=policy(limit))
        return attempt(2, "bob")
    use_own_limits(history, policy(limit, limits={}))
    return with_value(
        attempt(2, "bob"), dimension, {"subject": "ann", **ONE["inputs"]["counters"]}[dimension]
    )


def one_window_overflows(history: Run, dimension: str) -> None:
    other = _sharing(history, dimension, limit=1)
    for request in (reserve(ONE), reserve(other), work(ONE)):
        history.call(0, request)


def one_window_ends(history: Run, dimension: str) -> None:
    """It ends under work, and then starts anew while the attempt's other windows run on."""
    began = history.now
    history.call(0, reserve(_sharing(history, dimension, limit=2)))
    history.move_clock(began + WINDOW - 1)
    history.call(0, reserve(ONE))
    history.move_clock(began + WINDOW)
    history.call(0, work(ONE))
    history.call(0, reserve(attempt(3)))


TOURS: tuple[Script, ...] = (
    *(partial(one_value_differs, operation=operation) for operation in ONE_OF_EACH),
    lookalike_values,
    *(
        partial(tour, dimension=each)
        for tour in (one_window_overflows, one_window_ends)
        for each in _DIMENSIONS
    ),
)
