"""The `commands` suite, and the base of every suite whose calls go through the coordinator."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from fencepost_conformance.api import Bounds, Pick, Request, Suite, events
from fencepost_conformance.suites.commands import bounds, calls, housekeeping, order, scripts, tours, waits
from fencepost_conformance.suites.commands.calls import Json, Pair, Run, ring
from fencepost_conformance.suites.commands.waits import Caller, Rows
from fencepost_model.commands.model import Commands
from fencepost_model.commands.state import State

Script = Callable[[Run], object]

_EFFECTS = {"return": 15, **dict.fromkeys(scripts.FAILURES, 1)}
_RESULTS = ("done", None, {"b": [1.5, True], "a": "é"}, "nul\0")
_POLICIES = {"allow": 8, "deny": 1, "error": 1}


class CommandsSuite(Suite[State]):
    """A subclass changes `new_command`, `reconfigure` and `rows`, and adds a `pick_OP` for each weight."""

    name = "commands"
    model = Commands()
    optional: tuple[str, ...] = ("sweep", "drain", "prune", "anonymise", "keys_in_use", "stuck", "guess")
    unfaulted = (*Suite.unfaulted, "configure")
    asks_in_transaction = ("effect",)
    examples = 50
    timely = "CMD-13"  # exercised when the clock moves during a lock wait
    weights: ClassVar[dict[str, int]] = {
        "execute": 6,
        "reserve": 5,
        "work": 1,
        "recover": 3,
        "lookup": 1,
        "sweep": 1,
        "drain": 2,
        "retention": 2,
        "configure": 1,
    }

    def settings(self, pick: Pick) -> Json:
        return calls.SETTINGS

    # Generating calls

    def choose(self, history: Run, actor: int, pick: Pick) -> Request:
        held = [job.id for (owner, _), job in history.state.handles.items() if owner == actor]
        if held and not pick.one_in(3):
            return Request("work", {"id": pick(sorted(held))}, self.effect(pick))
        request: Request = getattr(self, f"pick_{pick.weighted(self.weights)}")(history, pick)
        return request

    def new_command(self, history: Run, n: int, pick: Pick) -> Json:
        scope = calls.scope(n, tenant=pick(("acme", "acme", "globex")))
        command = calls.command(n, scope=scope, event=pick((None, "app.noted.v1")))
        if pick.one_in(2):
            refuse = pick((None,) * 12 + scripts.REFUSALS)
            return calls.witnessed(command, refuse, pick(("not_committed",) * 5 + scripts.DOUBTS))
        return command

    def reconfigure(self, history: Run, pick: Pick) -> Json:
        """Settings for one actor to change."""
        keys = pick((ring(2, 1), ring(2), ring(1, name="swapped")))
        return pick(({"fingerprint_keys": keys}, {}, {"witness": False}, {"lease_us": calls.LEASE // 3}))

    def command(self, history: Run, pick: Pick, new_one_in: int = 3) -> Json:
        """A new command, or an earlier one, now and then with something changed."""
        first = {command["scope"]["id"]: command for command in reversed(calls.sent(history))}
        if not first or pick.one_in(new_one_in):
            return self.new_command(history, len(first) + 1, pick)
        earlier = pick(list(first.values()))
        return pick((earlier,) * 12 + (calls.reordered(earlier),) * 2 + scripts.altered(earlier))

    def effect(self, pick: Pick) -> Json:
        return calls.effect(pick.weighted(_EFFECTS), pick(_RESULTS))

    def policy(self, pick: Pick) -> str:
        return pick.weighted(_POLICIES)

    def pick_execute(self, history: Run, pick: Pick) -> Request:
        return calls.execute(self.command(history, pick, 2), self.effect(pick))

    def pick_reserve(self, history: Run, pick: Pick) -> Request:
        return calls.reserve(self.command(history, pick, 2))

    def pick_work(self, history: Run, pick: Pick) -> Request:
        return calls.work(self.command(history, pick, 10), self.effect(pick))

    def pick_recover(self, history: Run, pick: Pick) -> Request:
        return calls.recover(self.command(history, pick, 10), self.policy(pick))

    def pick_lookup(self, history: Run, pick: Pick) -> Request:
        return calls.lookup(self.command(history, pick, 5), self.policy(pick), pick.one_in(2))

    def pick_sweep(self, history: Run, pick: Pick) -> Request:
        return calls.sweep(pick((10, 1, 2)), pick((None, None, calls.identity(1))))

    def pick_drain(self, history: Run, pick: Pick) -> Request:
        return calls.drain(pick((10, 1, 2)), pick(("ok", "ok", "ok", "error")))

    def pick_retention(self, history: Run, pick: Pick) -> Request:
        limit = pick((10, 1))
        return pick((calls.prune(limit), calls.anonymise(limit=limit), calls.KEYS_IN_USE))

    def pick_configure(self, history: Run, pick: Pick) -> Request:
        return calls.configure(history, **self.reconfigure(history, pick))

    def reply(self, state: State, request: Request, asked: Sequence[events.Asked]) -> Any:
        return calls.reply(request, asked[-1])

    def deadlines(self, state: State) -> Iterable[int]:
        for row in state.commands.values():
            if not row.receipt:
                yield from (row.lease_end, row.lease_end + state.settings["abandon_after_us"])
            elif "retention" in self.weights and not row.pruned:
                yield row.lease_end + calls.KEEP

    # Scripts

    def tours(self) -> Iterable[Script]:
        return (*tours.TOURS, *housekeeping.TOURS)

    def bounds(self) -> Sequence[Bounds[State]]:
        return bounds.BOUNDS

    def stages(self, state: State) -> Mapping[Any, str]:
        return {id_: "tombstone" if row.pruned else row.state for id_, row in state.commands.items()}

    def openings(self) -> Sequence[Script]:
        return scripts.OPENINGS

    def races(self) -> Iterable[Callable[[Run], Pair]]:
        return scripts.RACES

    # Judging

    def conclude(self, history: Run) -> None:
        """The audit records show the final commands. A look-up tells pending, absent and pruned apart."""
        seen = history.call(0, calls.OBSERVE)
        pruning = calls.sent(history, "keep_us") or calls.sent(history, "user")
        final = set() if pruning else {record["id"] for record in seen["audit"]}
        first = {command["scope"]["id"]: command for command in reversed(calls.sent(history))}
        for command in [command for id_, command in first.items() if id_ not in final][:4]:
            history.call(0, calls.lookup(command, admission=True))

    def secrets(self) -> Iterable[str]:
        return (calls.KEY_SECRET, calls.PAYLOAD_SECRET)

    def rows(self, caller: Caller) -> Rows | None:
        """What a call may lock now, or None if it may meet anybody."""
        if caller.op == "preset" or caller.page is None:
            return None
        rows = Rows(caller.scope.get("tenant")).plus(*(("command", id_) for id_ in caller.page))
        return rows.plus("outbox") if caller.op in ("drain", "anonymise") else rows

    def review(self, history: Run) -> None:
        self.waited(history, waits.review(history, self.rows))
        order.review_locks(history)
        order.review_events(history)
        waiting: set[int] = set()
        for event in history.events:
            if isinstance(event, events.Ran):
                waiting -= {statement.call for statement in event.statements}
                waiting |= {statement.call for statement in event.statements if statement.blocked_by}
            elif isinstance(event, events.ClockMoved) and waiting:
                history.exercised(self.timely)

    def waited(self, history: Run, pairs: list[tuple[Caller, Caller]]) -> None:
        """Told of each waiter and whom it waited for, in case that exercises a requirement."""
