"""The wire rule that a call waits only for one with which it shares a row (CMD-40 and CMD-41)."""

from collections.abc import Callable, Hashable, Mapping, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from fencepost_conformance.api import Violation, events
from fencepost_conformance.suites.commands.calls import Json, Run


class Rows(NamedTuple):
    """What the specification lets a call lock in its present transaction."""

    tenant: str | None
    exclusive: frozenset[Hashable] = frozenset()
    shared: frozenset[Hashable] = frozenset()

    def plus(self, *exclusive: Hashable, shared: tuple[Hashable, ...] = ()) -> Rows:
        return Rows(self.tenant, self.exclusive.union(exclusive), self.shared.union(shared))

    def meet(self, other: Rows) -> bool:
        return bool(self.exclusive & (other.exclusive | other.shared) or self.shared & other.exclusive)


@dataclass
class Caller:
    """A call as the wire has shown it so far. For `work`, `args` are those of the handle's reservation."""

    op: str
    args: Json
    settings: Json
    earlier: list[Caller] = field(repr=False)  # the calls that had answered when it started
    page: Set[str | None] | None = None  # the commands whose rows it may lock; None if that is not known
    commits: int = 0
    in_transaction: bool = False
    answer: Json | None = None
    alone: bool = True  # no other call had named its ID by the time it answered

    @property
    def scope(self) -> Json:
        """The part of its arguments that names the command, and as a rule the tenant."""
        named: Json = self.args.get("command", self.args)
        for member in ("scope", "change"):
            named = named.get(member, named)
        return named

    @property
    def id(self) -> str | None:
        found: str | None = self.scope.get("id")
        return found

    @property
    def working(self) -> bool:
        return self.op == "work" or (self.op == "execute" and self.commits > 0)


RowsOf = Callable[[Caller], Rows | None]  # None: it may meet anybody


def review(history: Run, rows_of: RowsOf) -> list[tuple[Caller, Caller]]:
    """Judge every lock wait. Return each as the waiter and whom it waited for."""
    callers: dict[int, Caller] = {}
    settings: dict[int, Json] = {}
    reservations: dict[tuple[int, str | None], Json] = {}
    succeeded = {e.call for e in history.events if isinstance(e, events.Answered) and "ok" in e.answer}
    waits = []
    for event in history.events:
        match event:
            case events.Started():
                if event.op == "configure":
                    settings[event.actor] = event.args
                args = event.args
                if event.op == "work":
                    args = reservations.get((event.actor, args["id"]), args)
                earlier = [caller for caller in callers.values() if caller.answer]
                new = Caller(event.op, args, settings.get(event.actor, history.settings), earlier)
                new.page = _page(history, new, event.call in succeeded)
                for other in callers.values():
                    if other.id == new.id:
                        new.alone, other.alone = False, other.alone and bool(other.answer)
                callers[event.call] = new
            case events.Ran():
                for statement in event.statements:
                    callers[statement.call].commits += statement.committed
                    callers[statement.call].in_transaction = not statement.ended
                for statement in event.statements:
                    for blocker in statement.behind:
                        waits.append((callers[statement.call], callers[blocker]))
                        _judge(history, statement, *waits[-1], rows_of)
            case events.Faulted(fault="crash"):
                callers[event.call].in_transaction = False
            case events.Answered():
                caller = callers[event.call]
                caller.answer, caller.in_transaction = event.answer, False
                if caller.op == "reserve" and event.answer.get("ok", {}).get("state") == "reserved":
                    reservations[event.actor, caller.id] = caller.args
                if caller.commits and "ok" in event.answer:
                    _credit(history, caller, [c for c in callers.values() if c.in_transaction], rows_of)
    return waits


def final_state(answer: Json | None) -> str | None:
    """`committed` or `aborted`, if the answer is a receipt."""
    value = (answer or {}).get("ok")
    state = value.get("state") if isinstance(value, Mapping) else None
    return state if state in ("committed", "aborted") else None


def _page(history: Run, caller: Caller, succeeded: bool) -> Set[str | None] | None:
    """The wire does not show an upkeep call's page. The state that the history ends in bounds it."""
    if caller.op in ("lookup", "observe", "keys_in_use", "drain"):
        return set()
    if caller.op not in ("recover", "sweep", "stuck", "prune", "anonymise"):
        return {caller.id}
    final = {other.id for other in caller.earlier if final_state(other.answer)}
    if caller.op == "recover":
        return {caller.id} - final
    rows = [item for world in history.judge.oracle.worlds for item in world.state.commands.items()]
    if caller.op in ("sweep", "stuck"):
        latest = history.now - (caller.settings["abandon_after_us"] if caller.op == "sweep" else 0)
        return {id_ for id_, row in rows if row.generation > 1 or row.lease_end <= latest} - final
    if not succeeded:
        return None
    if caller.op == "prune":
        return {id_ for id_, row in rows if row.pruned}
    return {id_ for id_, row in rows if caller.args["user"] in row.erased}


def _forbidden_by(one: Rows | None, other: Rows | None) -> str | None:
    if one is None or other is None or one.meet(other):
        return None
    return "CMD-40" if one.tenant and other.tenant and one.tenant != other.tenant else "CMD-41"


def _judge(history: Run, waiting: events.Statement, waiter: Caller, blocker: Caller, rows_of: RowsOf) -> None:
    match _forbidden_by(rows_of(waiter), rows_of(blocker)):
        case "CMD-40":
            observed = f"{waiter.op} (call {waiting.call}) waited for another tenant at {waiting.text}"
            raise Violation("CMD-40", observed, ("no wait",))
        case "CMD-41":
            history.broken.add("CMD-41")


def _credit(history: Run, finished: Caller, stalled: list[Caller], rows_of: RowsOf) -> None:
    """One call has run to its end while these others were inside a transaction."""
    for other in stalled:
        if requirement := _forbidden_by(rows_of(finished), rows_of(other)):
            history.exercised(requirement)
