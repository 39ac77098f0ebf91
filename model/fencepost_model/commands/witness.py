"""The driver's stand-in participant, which does as its input says."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from fencepost_model.commands.participant import Deny, Go, Participant, Stop
from fencepost_model.commands.state import Job, Row, Settings, State
from fencepost_spec.commands import Code, Reason, Vote

_STATE_WHEN = {"pending": "reserved", "committed": "finalized", "aborted": "released"}
_AFTER_THE_EFFECT = {
    "recheck": Stop(Reason.DENIED, ()),
    "finalize": Stop(Reason.DENIED, ()),
    "fail": Stop(Reason.FAILED, ("CMD-20",)),
    "commit": Stop(Reason.FAILED, ("CMD-23",)),
}


class Seen(NamedTuple):
    generation: int
    state: str
    vote: str
    charge: bool  # a denial in the reservation commits the row as it is


class Witness(Participant[frozendict[str, Seen]]):
    name = "witness"
    empty: frozendict[str, Seen] = frozendict()

    def registered(self, settings: Settings) -> bool:
        return bool(settings["witness"])

    def reserve(self, state: State, now: int, job: Job) -> Go | Deny | Stop:
        written = self._write(state, job, "reserved")
        if job.inputs[self.name]["refuse"] == "deny":
            return Deny(written.state, ("CMD-48",))
        return self._refusal(job, "reserve", Code.REFUSED) or written

    def counts(self, job: Job) -> bool:
        return bool(job.inputs.get(self.name, {}).get("counts"))

    def take_over(self, state: State, now: int, job: Job) -> Go | Stop:
        return self._refusal(job, "take_over", Code.REFUSED) or self._write(state, job, "reserved")

    def check(self, state: State, now: int, job: Job) -> Go | Stop:
        return self._refusal(job, "check", Reason.DENIED) or Go(state)

    def finalize(self, state: State, now: int, job: Job) -> Go | Stop:
        return _AFTER_THE_EFFECT.get(job.inputs[self.name]["refuse"]) or self._write(state, job, "finalized")

    def vote(self, state: State, row: Row) -> tuple[Vote, tuple[str, ...]]:
        vote = self.tables(state)[row.scope.id].vote
        return Vote.UNKNOWN if vote in ("error", "broken") else Vote(vote), ()

    def release(self, state: State, now: int, row: Row) -> Go:
        rows, command = self.tables(state), row.scope.id
        return Go(self.holding(state, rows | {command: rows[command]._replace(state="released")}))

    def observe(self, state: State) -> Mapping[str, Any]:
        rows = [(id_, s) for id_, s in sorted(self.tables(state).items()) if not state.commands[id_].pruned]
        return {"witness": [{"id": id_, "generation": s.generation, "state": s.state} for id_, s in rows]}

    def broken(self, before: State, after: State) -> Iterable[str]:
        for command, seen in self.tables(after).items():
            row = after.commands[command]
            if seen.generation != row.generation:
                yield "CMD-10"
            charged = seen.charge and (seen.state, after.audit.get(command)) == ("reserved", Reason.DENIED)
            if seen.state != _STATE_WHEN[row.state] and not charged:
                yield "CMD-18" if row.state == "committed" else "CMD-20"

    def _refusal(self, job: Job, phase: str, why: str) -> Stop | None:
        return Stop(why, ()) if job.inputs[self.name]["refuse"] == phase else None

    def _write(self, state: State, job: Job, new: str) -> Go:
        given = job.inputs[self.name]
        seen = Seen(job.generation, new, given["vote"], given["refuse"] == "deny" or self.counts(job))
        return Go(self.holding(state, self.tables(state) | {job.id: seen}))
