"""A search on the unchanged driver, kept so that it can be rerun against each mutant."""

from collections.abc import Callable, Iterable, Set
from typing import Any

from fencepost_conformance import events
from fencepost_conformance.errors import SetupError
from fencepost_conformance.history import History
from fencepost_conformance.search.runner import Found, Runner
from fencepost_conformance.search.work import Item


class Baseline:
    """`guards` tells which guards the driver has met since it was last asked."""

    def __init__(self, runner: Runner, items: Iterable[Item], guards: Callable[[], Set[str]] = set) -> None:
        self.statements: set[str] = set()
        self.followed: set[str] = set()  # statements with more of their transaction after them
        self._unfaulted = runner.suite.unfaulted
        self._undecided = runner.totals.undecided
        self._items: list[tuple[Item, set[str]]] = []  # each with the statements and guards that it meets
        runner.progress = self._note
        for item in items:
            self._items.append((item, set()))
            if found := _violation(item):
                raise SetupError(f"the driver breaks {found.violation.requirement} before any mutation")
            self._items[-1][1].update(guards())
        runner.progress = lambda history: None

    def _note(self, history: History[Any]) -> None:
        ops = {e.call: e.op for e in history.events if isinstance(e, events.Started)}
        previous: dict[int, str] = {}
        faulted = {e.call for e in history.events if isinstance(e, events.Faulted)}
        for statement in events.statements(history.events):
            self._items[-1][1].add(statement.text)
            if statement.store != "postgres" or ops[statement.call] in self._unfaulted:
                continue  # the driver's own SQL is not the implementation's
            self.statements.add(statement.text)
            if statement.ended or statement.call in faulted:  # a fault ends a transaction unseen
                previous.pop(statement.call, None)
            elif not statement.blocked_by:
                self.followed.add(previous.get(statement.call, ""))
                previous[statement.call] = statement.text

    def meets(self, mutated: Set[str]) -> bool:
        return any(met & mutated for _, met in self._items)

    def rerun(self, mutated: Set[str]) -> Found | None:
        """An item that meets nothing mutated would go as it did before, so it is left out."""
        self._undecided.clear()
        for index, (item, met) in enumerate(self._items):
            if met & mutated and (found := _violation(item)):
                self._items.insert(0, self._items.pop(index))  # it is likely to catch the next one too
                return found
            if self._undecided:  # such as a call that never ends
                raise SetupError(self._undecided[0])
        return None


def _violation(item: Item) -> Found | None:
    try:
        item()
    except Found as found:
        return found
    return None
