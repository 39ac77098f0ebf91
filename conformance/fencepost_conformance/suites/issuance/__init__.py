"""The `issuance` suite: the journal's two stores, under races, faults and takeovers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from fencepost_conformance.api import Bounds, History, Pick, Request, Suite
from fencepost_conformance.suites.issuance import calls, openings, races, tours, wire
from fencepost_conformance.suites.issuance.bounds import BOUNDS
from fencepost_model.issuance import IssuanceModel, Journal


class IssuanceSuite(Suite[Journal]):
    name = "issuance"
    model = IssuanceModel()
    optional = ("begin", "preset", "corrupt")
    examples = 70

    def settings(self, pick: Pick) -> Mapping[str, Any]:
        return {"installed": True}

    def choose(self, history: History[Journal], actor: int, pick: Pick) -> Request:
        return calls.choose(history, actor, pick)

    def conclude(self, history: History[Journal]) -> None:
        for request_id in (calls.ID, calls.OTHER_ID):
            history.call(0, calls.get(request_id))

    def deadlines(self, state: Journal) -> Iterable[int]:
        return calls.deadlines_of(state)

    def tours(self) -> Iterable[Callable[[History[Journal]], object]]:
        return tours.TOURS

    def openings(self) -> Sequence[Callable[[History[Journal]], object]]:
        return openings.OPENINGS

    def races(self) -> Iterable[Callable[[History[Journal]], tuple[Request, Request]]]:
        return races.RACES

    def bounds(self) -> Sequence[Bounds[Journal]]:
        return BOUNDS

    def stages(self, state: Journal) -> Mapping[Any, str]:
        return {request_id: row.record["phase"] for request_id, row in state.rows.items()}

    def review(self, history: History[Journal]) -> None:
        wire.review(history)


SUITE = IssuanceSuite()
