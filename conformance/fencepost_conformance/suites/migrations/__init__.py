"""Checks the migration runner, and the features' installation through it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from fencepost_conformance.api import Bounds, History, Pick, Request, Suite, events
from fencepost_conformance.suites.migrations import choices, files, scenarios
from fencepost_conformance.suites.migrations.bounds import BOUNDS
from fencepost_conformance.suites.migrations.calls import MIGRATING, ledger, observe, status
from fencepost_model.migrations import Migrations
from fencepost_model.migrations.state import State

_SESSION_LOCK = re.compile(r"\bpg_(try_)?advisory_lock(_shared)?\s*\(", re.IGNORECASE)


class MigrationsSuite(Suite[State]):
    name = "migrations"
    model = Migrations()
    optional = ("migrate_any", "migrate_files", "history_for", "any_order", "any_version")
    timeless = True
    examples = 50
    moves = 8

    def settings(self, pick: Pick) -> Mapping[str, Any]:
        return {"foreign": [pick(scenarios.STRANGERS)] if pick.one_in(6) else []}

    def choose(self, history: History[State], actor: int, pick: Pick) -> Request:
        return choices.choose(history, pick)

    def reply(self, state: State, request: Request, asked: Sequence[events.Asked]) -> None:
        """The only ask is a report."""

    def conclude(self, history: History[State]) -> None:
        history.call(0, observe("app"))
        history.call(0, observe("counters"))
        history.call(0, status(ledger(history)))

    def tours(self) -> Iterable[Callable[[History[State]], object]]:
        return (*scenarios.TOURS, *files.TOURS)

    def openings(self) -> Sequence[Callable[[History[State]], object]]:
        return (scenarios.two_steps_applied, scenarios.counters_in_use)

    def races(self) -> Iterable[Callable[[History[State]], tuple[Request, Request]]]:
        return scenarios.RACES

    def bounds(self) -> Sequence[Bounds[State]]:
        return BOUNDS

    def stages(self, state: State) -> Mapping[Any, str]:
        return {
            **{row: "feature installed" if row.is_feature else "step applied" for row in state.ledger},
            **dict.fromkeys(state.charged, "command charged"),
            **dict.fromkeys(state.committed, "command committed"),
        }

    def review(self, history: History[State]) -> None:
        runs = {e.call for e in history.events if isinstance(e, events.Started) and e.op in MIGRATING}
        ran = (s for e in history.events if isinstance(e, events.Ran) for s in e.statements)
        for statement in (s for s in ran if s.call in runs):
            if statement.committed:
                history.exercised("MIG-16")
            if runs.intersection(statement.behind):
                history.exercised("MIG-04")
            if _SESSION_LOCK.search(statement.text):
                history.broken.add("MIG-16")


SUITE = MigrationsSuite()
