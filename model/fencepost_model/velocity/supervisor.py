"""One step of the supervisor: decide in PostgreSQL, run one script in Valkey, record its reply."""

from typing import NamedTuple

from fencepost_model.core import Call, Error, Ok, Step
from fencepost_model.velocity.attempt import LOSSES, Steps, refuse
from fencepost_model.velocity.counting import counted, restored
from fencepost_model.velocity.pages import Page, by_expiry, by_position, leading
from fencepost_model.velocity.state import Counters, Lane, Marker, Rules, Scope, Stage, Valkey
from fencepost_spec.velocity import MAX_WINDOW_US, Code, Did, LaneState, Outcome

_STAGES = {Did.PUBLISHED: Stage.PUBLISHED, Did.ACTIVATED: Stage.CONFIRMED, Did.RENEWED: Stage.CONFIRMED}
_LOCKED = "VEL-25"


class Plan(NamedTuple):
    """What the step decided, and then what Valkey replied."""

    did: Did
    lane: Lane  # as the deciding transaction left it
    decided_at: int
    page: Page = ()
    because: tuple[str, ...] = ()
    marker: Marker | None = None  # None is the reply "lost"
    counters: Counters = frozendict()
    read_at: int = 0


def decide(scope: Scope, rules: Rules, now: int, call: Call) -> Steps:
    lane, owner = scope.lane or Lane(), call.args["owner"]
    if lane.damaged:
        return refuse(scope, Code.DAMAGED, "VEL-21")
    if lane.healthy(now):
        renew = Step(scope, call.then("script", Plan(Did.RENEWED, lane, now)), after_locks=_LOCKED)
        return [renew, Step(scope, _report(Did.WAITING, lane), breaks="VEL-45")]
    free = lane.state == LaneState.UNAVAILABLE or now >= lane.lease_end
    if not free and lane.owner != owner:
        return [Step(scope, _report(Did.WAITING, lane), ("VEL-24",), _LOCKED)]
    leased = lane._replace(owner=owner, lease_end=now + rules.lease, decider=call.actor)
    if free:
        plan = Plan(Did.FENCED, _next_generation(leased), now, because=("VEL-23",))
        takeover = lane.state != LaneState.UNAVAILABLE
        return [
            Step(scope._replace(lane=plan.lane), call.then("script", plan), (), _LOCKED, takeover=takeover)
        ]
    if lane.state == LaneState.REPLAYING:
        return _replay(scope, leased, rules, now, call)
    did, because = {
        LaneState.ACQUIRED: (Did.FENCED, "VEL-31"),
        LaneState.CLOSED: (Did.PUBLISHED, "VEL-44"),
        LaneState.PUBLISHED: (Did.ACTIVATED, "VEL-44"),
    }[lane.state]
    return [_go_on(scope, call, Plan(did, leased, now, because=(because,)))]


def _next_generation(lane: Lane) -> Lane:
    return lane._replace(
        state=LaneState.ACQUIRED, generation=lane.generation + 1, epoch=None, applied=lane.floor
    )


def _replay(scope: Scope, lane: Lane, rules: Rules, now: int, call: Call) -> Steps:
    assert lane.warm_at is not None and lane.first_fence is not None
    if unapplied := scope.above(lane.applied):
        pages = leading(unapplied, by_position, rules.page)
        return [_go_on(scope, call, Plan(Did.REPLAYED, lane, now, page, ("VEL-35",))) for page in pages]
    blocked = Step(scope._replace(lane=lane), _report(Did.WAITING, lane), breaks="VEL-38")
    as_original = [] if all(record.settled for record in scope.journal.values()) else [blocked]
    if unresolved := scope.unresolved(now):
        pages = leading(unresolved, by_expiry, rules.page)
        plans = [Plan(Did.RESOLVED, lane, now, page, ("VEL-39", "VEL-38")) for page in pages]
        return [_go_on(scope, call, plan) for plan in plans] + as_original
    warming = Plan(Did.WARMING, lane, now, because=("VEL-41",))
    if now < lane.warm_at:
        return [_go_on(scope, call, warming), *as_original]
    because = (*(("VEL-35",) if scope.journal else ()), "VEL-44", "VEL-42")
    closing = Plan(Did.PUBLISHED, lane._replace(state=LaneState.CLOSED), now, because=because)
    slow = [_go_on(scope, call, warming, "VEL-42")] if now < lane.first_fence + MAX_WINDOW_US else []
    return [_go_on(scope, call, closing), *slow, *as_original]


def _go_on(scope: Scope, call: Call, plan: Plan, breaks: str | None = None) -> Step[Scope]:
    if any(record.damaged for record in plan.page):
        return Step(scope, Error(Code.DAMAGED), ("VEL-20",))
    return Step(scope._replace(lane=plan.lane), call.then("script", plan), (_LOCKED,), _LOCKED, breaks)


def script(scope: Scope, rules: Rules, now: int, call: Call) -> Steps:
    plan: Plan = call.memo
    now += rules.valkey_ahead
    until, valkey = plan.decided_at + rules.lease, scope.valkey
    marker = valkey.live(now)

    def lost(*because: str) -> Steps:
        return [Step(scope, call.then("record", plan._replace(because=because)))]

    def replied(valkey: Valkey, marker: Marker, *because: str) -> Step[Scope]:
        stage = max(marker.stage, _STAGES.get(plan.did, Stage.REPLAYING))
        marker = marker._replace(stage=stage, end=max(marker.end, until))
        reply = plan._replace(marker=marker)
        if plan.did == Did.RESOLVED:
            reply = reply._replace(counters=valkey.counters, read_at=now)
        return Step(
            scope._replace(valkey=valkey._replace(marker=marker)), call.then("record", reply), because
        )

    if now < plan.decided_at - rules.skew:
        return refuse(scope, Code.CLOCK_SKEW, "VEL-29")
    if now >= until:
        return refuse(scope, Code.STALE, "VEL-28")
    if plan.did == Did.FENCED and (not marker or marker.generation < plan.lane.generation):
        fresh = Valkey(epochs=valkey.epochs + 1)
        new = Marker(plan.lane.generation, fresh.epochs, Stage.REPLAYING, until, first=False)
        because = ("VEL-30",) if marker else ()
        firsts = _first(valkey, now) if plan.lane.warm_at is None else (False,)  # later it decides nothing
        return [replied(fresh, new._replace(first=first), *because) for first in firsts]
    if not marker or marker.generation != plan.lane.generation:
        return lost(*LOSSES[valkey.loss])
    if plan.did != Did.FENCED and marker.epoch != plan.lane.epoch:
        return lost()
    if plan.did in (Did.FENCED, Did.REPLAYED, Did.RESOLVED) and marker.stage != Stage.REPLAYING:
        return lost()
    if plan.did == Did.REPLAYED:
        valkey = valkey._replace(counters=restored(valkey.counters, plan.page, now))
    return [replied(valkey, marker)]


def _first(valkey: Valkey, now: int) -> tuple[bool, ...]:
    """Whether the marker's key is absent. One that is broken or long ended may or may not have gone."""
    if valkey.marker:
        return (False,) if now < valkey.marker.end + MAX_WINDOW_US else (False, True)
    return (False, True) if valkey.loss == "broken" else (True,)


def record(scope: Scope, rules: Rules, now: int, call: Call) -> Steps:
    plan: Plan = call.memo
    lane, decided = scope.lane, plan.lane
    assert lane
    if lane.damaged:
        return refuse(scope, Code.DAMAGED, "VEL-21")
    if (lane.generation, lane.state, lane.decider) != (decided.generation, decided.state, decided.decider):
        return refuse(scope, Code.STALE, "VEL-26")
    if now >= lane.lease_end:
        return refuse(scope, Code.STALE, "VEL-27")
    if not (marker := plan.marker):
        return [_lost(scope, lane, plan)]
    plan = plan._replace(because=(*plan.because, "VEL-36"))
    match plan.did:
        case Did.FENCED:
            return [_fenced(scope, lane._replace(epoch=marker.epoch), rules, now, plan)]
        case Did.REPLAYED:
            lane = lane._replace(applied=lane.applied | {each.serial for each in plan.page})
        case Did.RESOLVED:
            return _assume(scope, lane, rules, plan)
        case Did.PUBLISHED:
            lane = lane._replace(state=LaneState.PUBLISHED)
        case Did.ACTIVATED:
            lane = lane._replace(state=LaneState.HEALTHY)
        case Did.RENEWED:
            return _renew(scope, lane, rules, now, plan)
    return [_recorded(scope, lane, plan)]


def _lost(scope: Scope, lane: Lane, plan: Plan) -> Step[Scope]:
    if lane.state == LaneState.HEALTHY:
        plan = plan._replace(did=Did.INVALIDATED, because=(*plan.because, "VEL-46"))
        return _recorded(scope, lane._replace(state=LaneState.UNAVAILABLE), plan)
    plan = plan._replace(did=Did.RESTARTED, page=(), because=(*plan.because, "VEL-32"))
    return _recorded(scope, _next_generation(lane), plan)


def _fenced(scope: Scope, lane: Lane, rules: Rules, now: int, plan: Plan) -> Step[Scope]:
    if lane.warm_at is None:
        unused = rules.never_used and plan.marker and plan.marker.first
        lane = lane._replace(first_fence=now, warm_at=now if unused else now + rules.longest_window)
        if rules.never_used and not unused:
            plan = plan._replace(because=(*plan.because, "VEL-43"))
    return _recorded(scope, lane._replace(state=LaneState.REPLAYING), plan)


def _assume(scope: Scope, lane: Lane, rules: Rules, plan: Plan) -> Steps:
    if any(each.id not in scope.journal for each in plan.page):
        return refuse(scope, Code.STALE, "VEL-40")
    if any(scope.journal[each.id].damaged for each in plan.page):
        return refuse(scope, Code.DAMAGED, "VEL-40")
    counters, follows = plan.counters, scope.settled()
    for each in plan.page:
        counters, snapshots = counted(counters, each, plan.read_at)
        expires = max(each.expires, plan.read_at + each.window + rules.skew)
        scope = scope.having(
            each._replace(outcome=Outcome.UNKNOWN, snapshots=snapshots, follows=follows, expires=expires)
        )
    return [_recorded(scope, lane, plan)]


def _renew(scope: Scope, lane: Lane, rules: Rules, now: int, plan: Plan) -> Steps:
    lane = lane._replace(lease_end=max(lane.lease_end, plan.decided_at + rules.lease))
    records = scope.above(lane.floor)
    pages = leading(
        records,
        by_position,
        rules.page,
        lambda each: not each.damaged and now >= each.expires,
    )
    return [
        _recorded(
            scope,
            lane._replace(floor=lane.floor | {each.serial for each in page}),
            plan._replace(page=page, because=("VEL-47", "VEL-45") if records else ("VEL-45",)),
        )
        for page in pages
    ]


def _recorded(scope: Scope, lane: Lane, plan: Plan) -> Step[Scope]:
    return Step(scope._replace(lane=lane), _report(plan.did, lane, len(plan.page)), plan.because, _LOCKED)


def _report(did: Did, lane: Lane, records: int = 0) -> Ok:
    return Ok({"did": did, "records": records, "generation": lane.generation, "lease_end_us": lane.lease_end})
