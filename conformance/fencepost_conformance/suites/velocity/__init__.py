"""Attempts and supervisors, racing while Valkey loses its data."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from fencepost_conformance.api import Bounds, Happening, Pick, Request, Service, Suite, events
from fencepost_conformance.suites.velocity import calls, wire
from fencepost_conformance.suites.velocity.bounds import BOUNDS
from fencepost_conformance.suites.velocity.calls import Run, Tour, attempt, request, supervise
from fencepost_conformance.suites.velocity.tours import TOURS
from fencepost_conformance.wire.valkey_service import valkey_service
from fencepost_model.velocity import Velocity
from fencepost_model.velocity.state import State, scope_name

_OWNERS = ("ann", "bo", "cy")
_POLICIES = (calls.policy(), calls.BRIEF, calls.policy(), calls.policy(account=1))
_LOSSES = (calls.FLUSH, calls.FLUSH, calls.evict(0), calls.evict(-1), calls.SNAPSHOT, calls.ROLL_BACK)
_PROBES = 2  # ids kept for `conclude`


class VelocitySuite(Suite[State]):
    name = "velocity"
    model = Velocity()
    optional = ("corrupt",)
    review_explains = True
    examples = 8
    moves = 10

    def settings(self, pick: Pick) -> Mapping[str, Any]:
        return calls.settings(page=pick((2, 1, 1000)), never_used=not pick.one_in(8))

    def service(self) -> AbstractContextManager[Service]:
        return valkey_service()

    def secrets(self) -> Iterable[str]:
        keys = (calls.JOURNAL_KEY, *calls.KEYS.values())
        return (*calls.IDS, *calls.ALICE.values(), *calls.BOB.values(), *keys)

    def choose(self, history: Run, actor: int, pick: Pick) -> Request | Happening:
        tenant = calls.OTHER_TENANT if pick.one_in(16) else calls.TENANT
        scope, lane = calls.scope(history, tenant), calls.lane(history, tenant)
        attempts, steps = (20, 6) if _serving(history, tenant) else (4, 22)
        some = pick.below(len(scope.journal) or 1)
        match pick.weighted({"attempt": attempts, "supervise": steps, "lose": 4, "operate": 3}):
            case "attempt":
                # A new id, which a call that has not committed yet may also have taken.
                n = some if pick.one_in(5) else min(len(scope.journal), len(calls.IDS) - _PROBES - 1)
                values = pick((calls.ALICE, calls.ALICE, calls.BOB))
                return attempt(n, values, pick(_POLICIES), pick(((1,), (2, 1))), tenant)
            case "supervise":
                return supervise(_OWNERS[actor] if pick.one_in(4) or not lane.owner else lane.owner, tenant)
            case "lose":
                return pick(_LOSSES)
        if pick.one_in(8):
            return calls.corrupt(some, pick(calls.RECORD_PARTS))
        pruning = request("prune", tenant, limit=pick((10, 1)))
        reads = request("status", tenant), request("observe", tenant, id=calls.IDS[some])
        return pick((request("invalidate", tenant), pruning, *reads))

    def deadlines(self, state: State) -> Iterator[int]:
        ahead = state.rules.valkey_ahead
        for scope in state.scopes.values():
            if scope.lane:
                yield from (scope.lane.lease_end, scope.lane.lease_end - ahead, scope.lane.warm_at or 0)
            for record in scope.journal.values():
                yield from (record.expires, record.expires + state.rules.retain)
                yield from () if record.settled else (record.deadline - ahead,)
            yield from (debit.window.end - ahead for debit in scope.last_debit.values())

    def conclude(self, history: Run) -> None:
        """Read the journal, let the lane heal by itself, and see that the counters go on from the truth."""
        started = [e.args for e in history.events if isinstance(e, events.Started) and e.op == "attempt"]
        for tenant in sorted({*history.state.scopes, *map(scope_name, started)}):
            made = [args for args in started if scope_name(args) == tenant and args["id"] in calls.IDS]
            for used in sorted({args["id"] for args in made}):
                calls.run(history, request("observe", tenant, id=used))
            if not _serving(history, tenant):
                calls.heal(history, tenant)
            counters = {(a["policy"]["window_us"], a["values"].get("account")): a for a in made}
            for n, args in enumerate(list(counters.values())[-_PROBES:], 1):
                calls.run(history, Request("attempt", {**args, "id": calls.IDS[-n]}))

    def bounds(self) -> Sequence[Bounds[State]]:
        return BOUNDS

    def stages(self, state: State) -> Mapping[Any, str]:
        found: dict[Any, str] = {}
        for name, scope in state.scopes.items():
            found |= {name: f"lane {scope.lane.state}"} if scope.lane else {}
            for record in scope.journal.values():
                found[name, record.id] = "assumed" if record.assumed else str(record.outcome)
        return found

    def review(self, history: Run) -> None:
        wire.review(history)

    def tours(self) -> Iterable[Tour]:
        return TOURS

    def openings(self) -> Sequence[Tour]:
        deep = (calls.replaying, calls.resolving, calls.published, calls.aged, calls.prunable)
        return (calls.counted, calls.counted, _skewed, _fast, *deep)

    def races(self) -> Iterator[Callable[[Run], tuple[Request, Request]]]:
        yield _race(calls.heal, attempt(0), attempt(0))
        yield _race(calls.heal, attempt(0), calls.INVALIDATE)
        yield _race(_about_to_lapse, attempt(0), supervise("bo"))
        yield _race(calls.prunable, calls.prune(), attempt(0, under=calls.BRIEF))
        yield _race(calls.heal, supervise(), calls.INVALIDATE)
        yield _race(calls.aged, supervise(), calls.prune())
        yield _race(lambda history: None, supervise(), supervise("bo"))
        yield _race(calls.resolving, supervise(), supervise())


def _serving(history: Run, tenant: str) -> bool:
    return calls.lane(history, tenant).healthy(history.now) and bool(
        calls.scope(history, tenant).valkey.marker
    )


def _race(prepare: Tour, first: Request, second: Request) -> Callable[[Run], tuple[Request, Request]]:
    def race(history: Run) -> tuple[Request, Request]:
        prepare(history)
        return first, second

    return race


def _about_to_lapse(history: Run) -> None:
    calls.heal(history)
    history.move_clock(history.now + calls.LEASE - 1)


def _skewed(history: Run) -> None:
    history.happen(calls.valkey_clock(-calls.SKEW))
    calls.counted(history)


def _fast(history: Run) -> None:
    history.happen(calls.valkey_clock(calls.SKEW))
    calls.counted(history)


SUITE = VelocitySuite()
