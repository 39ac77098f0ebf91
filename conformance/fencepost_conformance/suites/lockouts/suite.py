"""The `lockouts` suite."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from fencepost_conformance.api import Bounds, Pick, Request, events
from fencepost_conformance.suites.commands.calls import Json, Pair, Run, ring, sent
from fencepost_conformance.suites.commands.suite import Script
from fencepost_conformance.suites.commands.waits import Caller, Rows
from fencepost_conformance.suites.counters.calls import PASSWORD, attempt, changed, keys
from fencepost_conformance.suites.counters.suite import CountersSuite
from fencepost_conformance.suites.lockouts import bounds, calls, rotations, scripts, tours
from fencepost_model.commands.state import State
from fencepost_model.lockouts.model import Lockouts
from fencepost_model.lockouts.participants import CHANGING
from fencepost_model.lockouts.state import Target


class LockoutsSuite(CountersSuite):
    name = "lockouts"
    model = Lockouts()
    optional = ("current_lockout", "prune_windows", "retire_key")
    examples = 25
    timely = "LCK-17"
    weights: ClassVar[dict[str, int]] = {
        "change": 7,
        "execute": 5,
        "reserve": 2,
        "recover_change": 2,
        "raise_epoch": 1,
        "current_lockout": 1,
        "configure": 1,
        "upkeep": 1,
    }

    def settings(self, pick: Pick) -> Json:
        return calls.SETTINGS

    def choose(self, history: Run, actor: int, pick: Pick) -> Request:
        if not CHANGING.tables(history.state).epochs and not pick.one_in(8):
            return calls.raise_epoch()
        return super().choose(history, actor, pick)

    def new_command(self, history: Run, n: int, pick: Pick) -> Json:
        return attempt(n, pick(("ann", "ann", "ann", "bob")), pick((PASSWORD,) * 5 + ("app.pin-change",)))

    def reconfigure(self, history: Run, pick: Pick) -> Json:
        rotated = [changed(history.settings, keys=each) for each in (keys(3, 2), keys(2), keys(3))]
        return pick([*rotated, {"fingerprint_keys": ring(2, 1)}, {"fingerprint_keys": ring(2)}])

    def change(self, history: Run, pick: Pick, repeat: bool) -> Json:
        """An earlier change, or a new one that most often expects the version that is there."""
        earlier = sent(history, "change")
        if earlier and repeat:
            same = pick(earlier)
            return pick([same] * 6 + [{**same, "expected_version": 9}, {**same, "actor": "eve"}])
        user = pick(("ann", "ann", "ann", "bob"))
        current = CHANGING.tables(history.state).current(Target("acme", PASSWORD, user))
        version = max(0, (current.version if current else 0) + pick((0,) * 6 + (-1, 1)))
        ending = bool(current and current.in_force(history.now)) != pick.one_in(5)
        if ending and version:
            return calls.end(len(earlier), version, user=user)
        return calls.start(len(earlier), version, user=user, duration_us=pick((calls.DURATION, calls.BRIEF)))

    def pick_change(self, history: Run, pick: Pick) -> Request:
        return calls.change(self.change(history, pick, pick.one_in(4)), self.policy(pick), self.policy(pick))

    def pick_recover_change(self, history: Run, pick: Pick) -> Request:
        return calls.recover_change(self.change(history, pick, repeat=True), self.policy(pick))

    def pick_raise_epoch(self, history: Run, pick: Pick) -> Request:
        return calls.raise_epoch()

    def pick_current_lockout(self, history: Run, pick: Pick) -> Request:
        return calls.current(pick(("ann", "bob")))

    def deadlines(self, state: State) -> Iterable[int]:
        yield from super().deadlines(state)
        yield from (history[-1].expires_us for history in CHANGING.tables(state).histories.values())
        for row in state.commands.values():
            if CHANGING.name in row.plan and not row.receipt:  # admitted, as a rule, when its lease began
                yield row.lease_end - state.settings["lease_us"] + calls.TTL

    def tours(self) -> Iterable[Script]:
        return [*tours.TOURS, *rotations.TOURS]

    def bounds(self) -> Sequence[Bounds[State]]:
        return bounds.BOUNDS

    def stages(self, state: State) -> Mapping[Any, str]:
        histories = CHANGING.tables(state).histories
        return {target: "ended" if rows[-1].ended_us else "started" for target, rows in histories.items()}

    def openings(self) -> Sequence[Script]:
        return scripts.OPENINGS

    def races(self) -> Iterable[Callable[[Run], Pair]]:
        return scripts.RACES

    def conclude(self, history: Run) -> None:
        """Also the last change whose caller was left in doubt."""
        super().conclude(history)
        doubted = {event.call for event in history.events if isinstance(event, events.Faulted)}
        started = [e for e in history.events if isinstance(e, events.Started) and e.call in doubted]
        for change in [event.args["change"] for event in started if "change" in event.args][-1:]:
            history.call(0, calls.recover_change(change))

    def rows(self, caller: Caller) -> Rows | None:
        if caller.op == "current_lockout":
            return Rows(caller.args["tenant"])
        if caller.op == "raise_epoch":
            return Rows(caller.args["tenant"]).plus(("epoch", caller.args["tenant"], caller.args["actor"]))
        if change := caller.args.get("change"):
            rows, owner = Rows(change["tenant"]).plus(("command", caller.id)), self.counted_under(caller)
            if caller.op == "recover_change":
                return rows
            epoch = ("epoch", change["tenant"], change["actor"])
            rows = rows.plus(
                (owner, "guard", change["user"]), (owner, "subject", change["user"]), shared=(epoch,)
            )
            return self.with_key_history(rows, caller)
        counted = super().rows(caller)
        if counted and caller.working and "command" in caller.args:
            user = caller.args["command"]["scope"].get("user")
            return counted.plus(shared=((self.counted_under(caller), "guard", user),))
        return counted

    def counted_under(self, caller: Caller) -> tuple[str, str] | None:
        change = caller.args.get("change")
        return (change["tenant"], change["operation"]) if change else super().counted_under(caller)

    def recorded_its_keys(self, caller: Caller) -> bool:
        aborted_change = (
            "change" in caller.args and (caller.answer or {}).get("ok", {}).get("state") == "aborted"
        )
        return super().recorded_its_keys(caller) and not aborted_change

    def waited(self, history: Run, pairs: list[tuple[Caller, Caller]]) -> None:
        if any(waiter.op == "change" and blocker.working for waiter, blocker in pairs):
            history.exercised("LCK-03")
