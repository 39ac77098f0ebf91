"""The `reconciler` suite: passes against a real HTTPS gateway, and workers that publish exactly once."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from fencepost_conformance.api import Bounds, History, Pick, Request, Service, Suite, Violation, events
from fencepost_conformance.suites.issuance.calls import deadlines_of, get
from fencepost_conformance.suites.reconciler import calls, gateway, outside, passes, turns
from fencepost_conformance.suites.reconciler.bounds import BOUNDS
from fencepost_model.reconciler import ReconcilerModel, Recovery
from fencepost_spec.issuance import FINAL_PHASES

_ROUNDS = 2  # one turn to sign and broadcast, and one to confirm and publish


class ReconcilerSuite(Suite[Recovery]):
    name = "reconciler"
    model = ReconcilerModel()
    optional = ("reconcile_within", "reconcile_and_cancel", "reconcile_until", "work", "run")
    unfaulted = (*Suite.unfaulted, "run")  # its turns meet every fault as `work`
    examples = 20

    def service(self) -> AbstractContextManager[Service]:
        return gateway.running()

    def choose(self, history: History[Recovery], actor: int, pick: Pick) -> Request:
        return calls.choose(history, pick)

    def reply(self, state: Recovery, request: Request, asked: Sequence[events.Asked]) -> Any:
        return outside.reply(state, request.plan, asked)

    def deadlines(self, state: Recovery) -> Iterator[int]:
        yield from deadlines_of(state.journal)
        for row in state.journal.rows.values():
            if "submission" in row.record:
                yield row.record["submission"]["operation"]["deadline"] * 10**6

    def tours(self) -> Iterable[Callable[[History[Recovery]], object]]:
        return [*turns.TOURS, *passes.TOURS]

    def openings(self) -> Sequence[Callable[[History[Recovery]], object]]:
        return turns.OPENINGS

    def races(self) -> Iterable[Callable[[History[Recovery]], tuple[Request, Request]]]:
        return turns.RACES

    def bounds(self) -> Sequence[Bounds[Recovery]]:
        return BOUNDS

    def stages(self, state: Recovery) -> Mapping[Any, str]:
        return {
            request_id: row.record["phase"] + (" and flagged" if request_id in state.flags else "")
            for request_id, row in state.journal.rows.items()
        }

    def conclude(self, history: History[Recovery]) -> None:
        """Read everything back, and then let the outside world cooperate until all is published."""
        if not (unfinished := _read_back(history)):
            return
        for _ in range(_ROUNDS):
            turns.wait_until_all_are_due(history)
            receipts = [record["receipt"] for record in unfinished if "receipt" in record]
            saved = {receipt["submissionDigest"]: receipt for receipt in receipts}
            for _ in unfinished:
                history.call(0, calls.work(history, alone=True, saved=saved))
            if not (unfinished := _read_back(history)):
                history.exercised("REC-44")
                return
        stuck = unfinished[0]
        raise Violation("REC-44", f"{stuck['requestId']} is still {stuck['phase']}", ("its publication",))

    def review(self, history: History[Recovery]) -> None:
        assert isinstance(history.service, gateway.Gateway)
        history.service.check_abandoned(history)
        _check_passes_send_nothing(history)
        _check_claims_do_not_wait(history)
        _check_unknowns_are_resolved(history)

    def from_vector(self, op: str, args: Mapping[str, Any]) -> Request:
        return calls.reconcile(args["record"], *args["responses"], "dropped")

    def to_vector(self, answer: dict[str, Any], asked: Sequence[events.Asked]) -> dict[str, Any]:
        requests = [{"path": question.args["path"], "body": question.args["body"]} for question in asked]
        return {"ok": {"requests": requests, "result": answer["ok"]}} if "ok" in answer else answer


def _read_back(history: History[Recovery]) -> list[Any]:
    """The records that are neither final nor damaged."""
    reserved = (e.args["input"]["request"] for e in _started(history) if e.op == "reserve")
    records = []
    for request_id in sorted({*history.state.journal.rows, *(request["requestId"] for request in reserved)}):
        history.call(0, calls.observe(request_id))
        records.append(history.call(0, get(request_id)))
    return [record for record in records if record and record["phase"] not in FINAL_PHASES]


def _started(history: History[Recovery]) -> list[events.Started]:
    return [event for event in history.events if isinstance(event, events.Started)]


def _check_passes_send_nothing(history: History[Recovery]) -> None:
    if reconciling := {event.call for event in _started(history) if event.op.startswith("reconcile")}:
        history.exercised("REC-21")
    for event in history.events:
        for statement in event.statements if isinstance(event, events.Ran) else ():
            if statement.call in reconciling:
                raise Violation("REC-21", f"call {statement.call} ran {statement.text}", ("no statement",))


def _check_claims_do_not_wait(history: History[Recovery]) -> None:
    """A turn is claiming until its first question. After a fault it may wait, to learn what became of it."""
    claiming: set[int] = set()
    in_transaction: set[int] = set()
    for event in history.events:
        if isinstance(event, events.Started) and event.op == "work":
            claiming.add(event.call)
        elif isinstance(event, events.Asked | events.Faulted | events.Answered):
            claiming.discard(event.call)
        for statement in event.statements if isinstance(event, events.Ran) else ():
            (in_transaction.discard if statement.ended else in_transaction.add)(statement.call)
            if statement.call in claiming and (in_transaction & claiming) - {statement.call}:
                history.exercised("REC-47")
            if statement.call in claiming and statement.blocked_by:
                raise Violation(
                    "REC-47", f"call {statement.call} waited at {statement.text}", ("passing it over",)
                )


def _check_unknowns_are_resolved(history: History[Recovery]) -> None:
    working = {event.call for event in _started(history) if event.op == "work"}
    faulted: set[int] = set()
    resolvable: set[int] = set()  # calls that met one fault, at a commit, and no other call's commit since
    for event in history.events:
        if isinstance(event, events.Faulted):
            resolvable.discard(event.call)
            if event.at_commit and event.call in working - faulted:
                resolvable.add(event.call)
            faulted.add(event.call)
        elif isinstance(event, events.Ran):
            for statement in event.statements:
                if statement.committed:
                    resolvable &= {statement.call}
        elif isinstance(event, events.Answered) and event.call in resolvable:
            history.exercised("REC-43")
            if "unknown" in event.answer:
                raise Violation("REC-43", f"unknown, from work (call {event.call})", ("a locking read",))


SUITE = ReconcilerSuite()
