"""One attempt: the intent, the debit and the result."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fencepost_model.core import UNKNOWN, Answer, Call, Error, Ok, Step
from fencepost_model.velocity.counting import counted, merged
from fencepost_model.velocity.state import Alias, Debit, Record, Rules, Scope, Serial, Snapshots, Stage
from fencepost_spec.velocity import Code, Outcome, attempt_problem

Steps = list[Step[Scope]]

LOSSES = {"emptied": ("VEL-33",), "broken": ("VEL-34",), None: ()}


class Attempt(NamedTuple):
    """What the call knows so far."""

    record: Record
    generation: int
    epoch: int | None
    outcome: Outcome = Outcome.UNKNOWN
    snapshots: Snapshots = frozendict()
    follows: frozenset[Serial] = frozenset()
    because: tuple[str, ...] = ("VEL-16",)


def refuse(scope: Scope, code: Code, *because: str, after_locks: str | None = None) -> Steps:
    return [Step(scope, Error(code), because, after_locks)]


def intent(scope: Scope, rules: Rules, now: int, call: Call) -> Steps:
    lane, args = scope.lane, call.args
    if attempt_problem(args["id"], args["values"], args["policy"]["limits"]):
        return refuse(scope, Code.INVALID, "VEL-01")
    if lane and lane.damaged:
        return refuse(scope, Code.DAMAGED, "VEL-21")
    if not lane or not lane.healthy(now):
        return refuse(scope, Code.UNHEALTHY, "VEL-02")
    record = _pending(args, rules, now)
    if stored := scope.journal.get(record.id):
        steps = _repeat(scope, stored, record, now)
    else:
        then = call.then("debit", Attempt(record, lane.generation, lane.epoch))
        steps = [Step(scope.having(record), then, ("VEL-03",) if call.actor != lane.decider else ())]
    if call.actor != lane.decider:
        steps.append(Step(scope, Error(Code.UNHEALTHY), breaks="VEL-03"))
    return steps


def _pending(args: Mapping[str, Any], rules: Rules, now: int) -> Record:
    name, window, limits = (args["policy"][field] for field in ("name", "window_us", "limits"))
    aliases = {
        dimension: frozenset(Alias(key, name, window, dimension, value) for key in args["keys"])
        for dimension, value in args["values"].items()
    }
    deadline = now + rules.lease
    expires = deadline + window + rules.skew
    return Record(args["id"], (name, args["values"]), window, limits, frozendict(aliases), deadline, expires)


def _repeat(scope: Scope, stored: Record, asked: Record, now: int) -> Steps:
    if stored.damaged:
        return refuse(scope, Code.DAMAGED, "VEL-20")
    if stored.fingerprint != asked.fingerprint:
        return refuse(scope, Code.CONFLICT, "VEL-05")
    if now >= stored.expires:
        return refuse(scope, Code.EXPIRED, "VEL-09")
    if stored.outcome == Outcome.COMMITTED:
        return [Step(scope, _verdict(stored, repeat=True), ("VEL-06",))]
    if stored.outcome == Outcome.NOT_COMMITTED:
        return refuse(scope, Code.NOT_COUNTED, "VEL-08")
    return refuse(scope, Code.IN_DOUBT, "VEL-07")


def _verdict(record: Record, repeat: bool) -> Ok:
    windows = {name: {"count": each.count, "end_us": each.end} for name, each in record.snapshots.items()}
    return Ok({"allowed": record.allowed, "repeat": repeat, "expires_us": record.expires, "windows": windows})


def debit(scope: Scope, rules: Rules, now: int, call: Call) -> Steps:
    now += rules.valkey_ahead
    # Its position is drawn after this moment, and so is higher than any that has been committed.
    attempt: Attempt = call.memo._replace(follows=scope.settled())
    record, marker = attempt.record, scope.valkey.live(now)

    def refused(*because: str) -> Steps:
        memo = attempt._replace(outcome=Outcome.NOT_COMMITTED, because=(*because, "VEL-08"))
        return [Step(scope, call.then("result", memo))]

    if record.serial in scope.debited:
        return []
    if now >= record.deadline:
        return refused("VEL-15")
    if not marker or marker.epoch != attempt.epoch or marker.stage != Stage.CONFIRMED:
        return refused(*LOSSES[scope.valkey.loss], "VEL-14")
    counters, snapshots = counted(scope.valkey.counters, record, now)
    debits = {a: Debit(now, marker.epoch, counters[a]) for each in record.aliases.values() for a in each}
    after = scope._replace(
        valkey=scope.valkey._replace(counters=counters),
        debited=scope.debited | {record.serial},
        last_debit=scope.last_debit | debits,
    )
    because = (*_situations(scope, record, marker.epoch, now), "VEL-11", "VEL-10")
    memo = attempt._replace(outcome=Outcome.COMMITTED, snapshots=snapshots, because=because)
    return [Step(after, call.then("result", memo))]


def _situations(scope: Scope, record: Record, epoch: int, now: int) -> list[str]:
    """The requirements that this debit's counts put to the test."""
    met = set()
    for aliases in record.aliases.values():
        found = set(map(scope.valkey.counters.get, aliases))
        debits = [debit for alias in aliases if (debit := scope.last_debit.get(alias))]
        window = merged([*found, *(debit.window for debit in debits)])
        if not window:
            continue
        if now >= window.end:
            met.add("VEL-12")
        elif all(debit.epoch != epoch for debit in debits):
            met.update(("VEL-37", "VEL-39"))
        elif len(found) > 1:
            met.add("VEL-13")
    return sorted(met, reverse=True)


def result(scope: Scope, rules: Rules, now: int, call: Call) -> Steps:
    attempt: Attempt = call.memo
    lane, record = scope.lane, scope.journal.get(attempt.record.id)
    assert lane
    if lane.damaged:
        return refuse(scope, Code.DAMAGED, "VEL-21")
    if lane.generation != attempt.generation:
        return refuse(scope, Code.SUPERSEDED, "VEL-17")
    if now >= attempt.record.expires:
        return refuse(scope, Code.EXPIRED, "VEL-18")
    if not record or record.damaged:
        return refuse(scope, Code.DAMAGED, "VEL-20")
    if record.outcome != Outcome.PENDING or record.serial != attempt.record.serial:
        return []
    record = record._replace(outcome=attempt.outcome)
    answer: Answer = UNKNOWN
    if attempt.outcome != Outcome.UNKNOWN:
        record = record._replace(snapshots=attempt.snapshots, follows=attempt.follows)
        answer = _verdict(record, repeat=False) if record.snapshots else Error(Code.NOT_COUNTED)
    return [Step(scope.having(record), answer, attempt.because, after_locks="VEL-19")]


def unheard(call: Call) -> list[Call]:
    """After a fault, the call may not have heard what its debit did, and then records it as unknown.

    The harness sees only debits that were sent, so "certainly never sent" has no branch.
    """
    attempt: Attempt = call.memo
    if call.op == "result" and attempt.outcome == Outcome.UNKNOWN:
        return []
    return [call.then("result", Attempt(attempt.record, attempt.generation, attempt.epoch))]
