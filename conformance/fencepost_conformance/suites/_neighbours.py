"""The rule, which several suites have as a SHOULD, that a call waits for no unrelated one."""

from collections.abc import Callable
from typing import Any

from fencepost_conformance.api import History, events


def review(
    history: History[Any], requirement: str, unrelated: Callable[[events.Started, events.Started], bool]
) -> None:
    """It is exercised by a statement that runs while an unrelated call has a transaction open."""
    started = {event.call: event for event in history.events if isinstance(event, events.Started)}
    in_transaction: set[int] = set()
    for statement in events.statements(history.events):
        call = started[statement.call]
        in_transaction.discard(statement.call)
        if any(unrelated(call, started[other]) for other in in_transaction):
            history.exercised(requirement)
        if any(unrelated(call, started[holder]) for holder in statement.behind if holder in started):
            history.broken.add(requirement)
        if not statement.ended:
            in_transaction.add(statement.call)
