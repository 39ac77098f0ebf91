"""The calls of an operator, and the harness's own."""

from fencepost_model.core import Call, Ok, Step, without
from fencepost_model.velocity.attempt import Steps, refuse
from fencepost_model.velocity.pages import Page, by_expiry, leading
from fencepost_model.velocity.state import Rules, Scope
from fencepost_spec.velocity import Code, LaneState, attempt_problem


def invalidate(scope: Scope, rules: Rules, now: int, call: Call) -> Steps:
    lane = scope.lane
    if lane and lane.damaged:
        return refuse(scope, Code.DAMAGED, "VEL-21")
    if not lane or lane.state != LaneState.HEALTHY:
        return [Step(scope, Ok(False), ("VEL-46",))]
    return [Step(scope._replace(lane=lane._replace(state=LaneState.UNAVAILABLE)), Ok(True), ("VEL-46",))]


def prune(scope: Scope, rules: Rules, now: int, call: Call) -> Steps:
    floor = scope.lane.floor if scope.lane else frozenset()
    old = [
        record
        for record in scope.journal.values()
        if now >= record.expires + rules.retain and (record.serial in floor or not record.settled)
    ]
    return [_pruned(scope, page) for page in leading(old, by_expiry, call.args["limit"])]


def _pruned(scope: Scope, page: Page) -> Step[Scope]:
    for record in page:
        scope = scope._replace(journal=without(scope.journal, record.id))
    return Step(scope, Ok(len(page)), ("VEL-48",), after_locks="VEL-48")


def status(scope: Scope, rules: Rules, now: int, call: Call) -> Steps:
    lane = scope.lane
    if lane and lane.damaged:
        return refuse(scope, Code.DAMAGED, "VEL-21")
    report = lane and {"state": lane.state, "generation": lane.generation, "healthy": lane.healthy(now)}
    return [Step(scope, Ok(report), ("VEL-50",))]


def observe(scope: Scope, rules: Rules, now: int, call: Call) -> Steps:
    if attempt_problem(call.args["id"], {}, ()):
        return refuse(scope, Code.INVALID, "VEL-01")
    record = scope.journal.get(call.args["id"])
    if record and record.damaged:
        return refuse(scope, Code.DAMAGED, "VEL-20")
    report = record and {"outcome": record.outcome, "assumed": record.assumed, "expires_us": record.expires}
    return [Step(scope, Ok(report), ("VEL-50",))]


def corrupt(scope: Scope, rules: Rules, now: int, call: Call) -> Steps:
    if call.args["id"] is None and scope.lane:
        return [Step(scope._replace(lane=scope.lane._replace(damaged=True)), Ok(True))]
    if record := scope.journal.get(call.args["id"]):
        return [Step(scope.having(record._replace(damaged=True)), Ok(True))]
    return [Step(scope, Ok(False))]
