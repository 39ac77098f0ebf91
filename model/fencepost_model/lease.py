"""Jobs that workers claim, keep by heartbeat, lose to a takeover, and finish."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from fencepost_model import rounding
from fencepost_model.core import Call, Model, Ok, Step


@dataclass(frozen=True)
class Job:
    owners: tuple[str, ...] = ()  # every worker that has claimed it; the last is its owner
    until: int | None = None  # when the lease ends; None while it waits and once it is finished
    outcome: str | None = None
    finished_by: str | None = None

    def maybe_expired(self, now: int) -> bool:
        return self.until is not None and rounding.maybe_past(self.until, now)

    def maybe_free(self, now: int) -> bool:
        return not self.outcome and (self.until is None or self.maybe_expired(now))

    def surely_free(self, now: int) -> bool:
        return not self.outcome and (self.until is None or rounding.surely_past(self.until, now))

    def finished(self, call: Call) -> Job:
        return Job(self.owners, None, call.args["outcome"], call.args["worker"])


@dataclass(frozen=True)
class Queue:
    lease: int
    jobs: tuple[Job, ...]

    def put(self, number: int, job: Job) -> Queue:
        return replace(self, jobs=(*self.jobs[:number], job, *self.jobs[number + 1 :]))

    def claimed_by(self, worker: str) -> tuple[int, Job] | None:
        return next(((n, job) for n, job in enumerate(self.jobs) if worker in job.owners), None)


class _Claiming(NamedTuple):
    began: int
    looked: frozenset[int] = frozenset()  # jobs once seen to have expired; only a mistake relies on that


Steps = Iterator[Step[Queue]]


def _take(state: Queue, now: int, call: Call) -> Steps:
    for number, job in enumerate(state.jobs):
        if not job.maybe_free(now):
            continue
        for start in dict.fromkeys((now, call.memo.began)):
            taken = state.put(number, Job((*job.owners, call.args["worker"]), start + state.lease))
            because = ("LEA-03", "LEA-07") if job.owners else ("LEA-01",)
            yield Step(taken, Ok(number), because, takeover=bool(job.owners))
        if job.until is not None:  # back to waiting, in a transaction of its own
            yield Step(state.put(number, Job(job.owners)), call)
    if any(job.surely_free(now) for job in state.jobs):
        yield Step(state, Ok(None), contended=True)
    else:
        yield Step(state, Ok(None), ("LEA-08" if all(job.outcome for job in state.jobs) else "LEA-02",))


def _heartbeat(state: Queue, now: int, call: Call) -> Steps:
    number, job = state.claimed_by(call.args["worker"]) or (0, Job())
    renewed = state.put(number, replace(job, until=now + state.lease))
    if job.until is None:
        yield Step(state, Ok())
    elif job.owners[-1] != call.args["worker"]:
        yield Step(state, Ok(), ("LEA-09",))
        yield Step(renewed, Ok(), breaks="LEA-09")
    else:
        yield Step(renewed, Ok(), ("LEA-04",))
        if job.maybe_expired(now):
            yield Step(state, Ok())


def _told(state: Queue, recorded: bool, *because: str) -> Steps:
    """Some libraries do not say whether a finish counted."""
    yield Step(state, Ok(recorded), because)
    yield Step(state, Ok(None), because)


def _finish(state: Queue, now: int, call: Call) -> Steps:
    worker = call.args["worker"]
    number, job = state.claimed_by(worker) or (0, Job())
    if not job.owners:
        yield from _told(state, False)
    elif job.owners[-1] != worker:
        yield from _told(state, False, "LEA-06")
    elif job.outcome:
        yield from _told(state, False, "LEA-08")
        yield Step(state, Ok(True), ("LEA-08",))
    else:
        yield from _told(state.put(number, job.finished(call)), True, "LEA-05")
        if job.maybe_free(now):
            yield from _told(state, False)


class LeaseModel(Model[Queue]):
    def start(self, config: Mapping[str, Any]) -> Queue:
        return Queue(config["lease_ms"] * 1000, (Job(),) * config["jobs"])

    def step(self, state: Queue, now: int, call: Call) -> list[Step[Queue]]:
        if call.op == "observe":
            return [Step(state, Ok([job.outcome for job in state.jobs]), ("LEA-05",))]
        if call.op == "claim":
            return [Step(state, call.then("take", _Claiming(now)))]
        return list({"take": _take, "heartbeat": _heartbeat, "finish": _finish}[call.op](state, now, call))

    def mistakes(self, state: Queue, now: int, call: Call) -> Steps:
        if call.op == "heartbeat":
            yield Step(state, Ok(), ("LEA-04",))
        elif call.op == "finish" and (claimed := state.claimed_by(call.args["worker"])):
            number, job = claimed
            if job.owners[-1] != call.args["worker"]:
                yield from _told(state.put(number, job.finished(call)), True, "LEA-06")
        elif call.op == "take":
            began, looked = call.memo
            expired = frozenset(n for n, job in enumerate(state.jobs) if job.maybe_expired(now))
            yield Step(state, call.then("take", _Claiming(began, looked | expired)), ("LEA-07",))
            for number in looked:
                released = state.put(number, Job(state.jobs[number].owners))
                yield Step(released, call.then("take", _Claiming(began, looked - {number})), ("LEA-07",))

    def broken(self, before: Queue, after: Queue) -> Iterator[str]:
        for old, new in zip(before.jobs, after.jobs, strict=True):
            if new.outcome and new.finished_by != new.owners[-1]:
                yield "LEA-06"
            if old.outcome and new != old:
                yield "LEA-08"
