"""The `counters` suite, and the base of every suite whose commands are counted."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from fencepost_conformance.api import Bounds, Pick, Request, events
from fencepost_conformance.suites.commands.calls import Json, Pair, Run, sent, witnessed
from fencepost_conformance.suites.commands.suite import CommandsSuite, Script
from fencepost_conformance.suites.commands.waits import Caller, Rows
from fencepost_conformance.suites.counters import bounds, calls, dimensions, rings, scripts, tours, upkeep
from fencepost_conformance.suites.counters.calls import FRESHNESS, LIMIT, PASSWORD, WINDOW, keys, policy
from fencepost_model.commands.state import State
from fencepost_model.counters.model import COUNTING, Counters
from fencepost_spec import counters
from fencepost_spec.commands import Command

MAX_TRIPS = 6
_EFFECT_TRIPS = 1  # the stand-in's INSERT


class CountersSuite(CommandsSuite):
    name = "counters"
    model = Counters()
    optional: tuple[str, ...] = (
        "limits",
        "prune",
        "prune_windows",
        "record_ring",
        "retire_key",
        "preset",
        "corrupt",
        "corrupt_fields",
    )
    examples = 35
    timely = "CNT-11"
    weights: ClassVar[dict[str, int]] = {
        "execute": 8,
        "reserve": 6,
        "probe": 2,
        "recover": 1,
        "configure": 2,
        "damage": 1,
        "upkeep": 2,
    }

    def settings(self, pick: Pick) -> Json:
        return {**calls.SETTINGS, **calls.changed(calls.SETTINGS, credential=policy(pick((LIMIT, 5, 3))))}

    def new_command(self, history: Run, n: int, pick: Pick) -> Json:
        who = pick(("ann", "ann", "bob"))
        operation = pick(list(calls.OPERATIONS)) if pick.one_in(6) else PASSWORD
        network = calls.NETWORKS[pick((who, who, "ann"))]
        command = calls.attempt(
            n,
            who,
            operation,
            tenant="globex" if pick.one_in(8) else "acme",
            network=calls.RESPELT[network] if pick.one_in(4) else network,
            prepared_at_us=history.now - pick((0, FRESHNESS - 1, FRESHNESS, -1)) if pick.one_in(6) else None,
        )
        return witnessed(command, pick((None, None, "reserve"))) if pick.one_in(6) else command

    def reconfigure(self, history: Run, pick: Pick) -> Json:
        rings = (keys(3, 2), keys(3, 2), keys(4, 3, 2), keys(2), keys(3), keys(2, 1), keys(2, name="swapped"))
        policies = (policy(4), policy(window_us=WINDOW + 1))
        change = pick([{"keys": ring} for ring in rings] + [{"credential": each} for each in policies])
        return calls.changed(history.settings, **change)

    def pick_probe(self, history: Run, pick: Pick) -> Request:
        n = len(history.state.commands) + pick((1, 1, 0))
        return calls.probe(calls.attempt(n, pick(("ann", "bob")), calls.TOTP), correct=pick.one_in(3))

    def pick_upkeep(self, history: Run, pick: Pick) -> Request:
        return pick(
            (calls.prune_windows(pick((50, 1))), calls.record_ring(), calls.retire_key(pick((2, 2, 3))))
        )

    def pick_damage(self, history: Run, pick: Pick) -> Request:
        stored = [each for each in sent(history) if each["scope"]["id"] in history.state.commands]
        if stored and pick.one_in(2):
            fields = ("generation", "allowed") if history.offers("corrupt_fields") else ()
            return calls.corrupt(pick(stored), pick((None, *fields)))
        # Only upwards: a check may read its windows one at a time, and relies on counts never falling.
        return calls.preset(pick(("subject", "network")), counters.MAX_COUNT)

    def deadlines(self, state: State) -> Iterable[int]:
        yield from super().deadlines(state)
        tables = COUNTING.tables(state)
        yield from (window.end for window in tables.store.windows.values())
        for command, charge in tables.charges.items():
            if not state.commands[command].receipt:
                yield charge.prepared_at + charge.terms.freshness

    def tours(self) -> Iterable[Script]:
        return (*tours.TOURS, *dimensions.TOURS, *rings.TOURS, *upkeep.TOURS)

    def bounds(self) -> Sequence[Bounds[State]]:
        return bounds.BOUNDS

    def stages(self, state: State) -> Mapping[Any, str]:
        tables = COUNTING.tables(state)
        return {
            id_: f"{'allowed' if charge.allowed else 'denied'} and {state.commands[id_].state}"
            for id_, charge in tables.charges.items()
        }

    def openings(self) -> Sequence[Script]:
        return scripts.OPENINGS

    def races(self) -> Iterable[Callable[[Run], Pair]]:
        return scripts.RACES

    def secrets(self) -> Iterable[str]:
        return (*super().secrets(), calls.VALUE_SECRET, *calls.NETWORKS.values(), *calls.RESPELT.values())

    def rows(self, caller: Caller) -> Rows | None:
        """A reservation locks its windows and key history. Work locks neither."""
        if caller.op in ("prune_windows", "record_ring", "retire_key"):
            return Rows(caller.args["tenant"]).plus(
                ("keys", (caller.args["tenant"], caller.args["operation"]))
            )
        rows, attempt = super().rows(caller), attempt_of(caller)
        if rows is None or attempt is None or caller.working:
            return rows
        owner = self.counted_under(caller)
        windows = [(owner, dimension, value) for dimension, value in attempt.values.items()]
        return self.with_key_history(rows.plus(*windows), caller)

    def counted_under(self, caller: Caller) -> tuple[str, str] | None:
        """The tenant and operation whose key history the call uses."""
        scope = caller.args.get("command", {}).get("scope")
        return (scope["tenant"], scope["operation"]) if scope else None

    def recorded_its_keys(self, caller: Caller) -> bool:
        """Whether an answered call is known to have written its ring to the key history."""
        assert caller.answer
        return caller.alone and caller.answer.get("ok", {}).get("state") in (
            "reserved",
            "committed",
            "aborted",
        )

    def with_key_history(self, rows: Rows, caller: Caller) -> Rows:
        """Shared if an earlier call has recorded this very ring, and otherwise perhaps exclusive."""
        owner, ring = self.counted_under(caller), caller.settings["counters"]["keys"]
        recorded = any(
            self.counted_under(other) == owner
            and other.settings["counters"]["keys"] == ring
            and self.recorded_its_keys(other)
            for other in caller.earlier
        )
        return rows.plus(shared=(("keys", owner),)) if recorded else rows.plus(("keys", owner))

    def review(self, history: Run) -> None:
        super().review(history)
        for trips in round_trips(history):
            history.exercised("CNT-32")
            if trips > MAX_TRIPS:
                history.broken.add("CNT-32")


def attempt_of(caller: Caller) -> counters.Attempt | None:
    try:
        command = Command.model_validate(caller.args.get("command"))
        return counters.attempt(command, counters.Settings.model_validate(caller.settings["counters"]))
    except ValueError:
        return None


def round_trips(history: Run) -> list[int]:
    """Those of each `execute` that ran its effect and committed with no fault, less the effect's own."""
    executing: set[int] = set()
    worked: set[int] = set()
    found = []
    for event in history.events:
        if isinstance(event, events.Started) and event.op == "execute":
            executing.add(event.call)
        elif isinstance(event, events.Faulted):
            executing.discard(event.call)
        elif isinstance(event, events.Asked):
            worked.add(event.call)
        elif isinstance(event, events.Answered) and event.call in executing & worked:
            committed = event.answer.get("ok", {}).get("state") == "committed"
            found += [len(event.trips) - _EFFECT_TRIPS] if committed else []
    return found
