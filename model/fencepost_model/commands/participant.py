"""The seam: what a participant does in each phase of a command. By default it does nothing and agrees."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from fencepost_model.commands.state import Job, Row, Settings, State
from fencepost_spec.commands import Command, Vote


@dataclass(frozen=True)
class Go:
    """Carry on from this state."""

    state: State
    because: tuple[str, ...] = ()
    result: Any = None  # the command's result, from the `finalize` of a participant that is its effect


@dataclass(frozen=True)
class Deny:
    """From `reserve` only: commit this state, with the command aborted as denied."""

    state: State
    because: tuple[str, ...]


@dataclass(frozen=True)
class Stop:
    """Roll back. `why` is an error code in a reservation, and the reason for aborting in work."""

    why: str
    because: tuple[str, ...]


class Participant[T: Hashable]:
    """Keeps its tables, a T, in the coordinator's state. Every phase may read all of that state."""

    name: str
    empty: T
    is_effect = False  # its `finalize` is the command's effect, so the stand-in does not run
    after_locks: str | None = None  # its requirement that the clock be read after any lock wait

    def tables(self, state: State) -> T:
        found: T = state.tables[self.name]
        return found

    def holding(self, state: State, tables: T) -> State:
        return replace(state, tables=state.tables | {self.name: tables})

    def registered(self, settings: Settings) -> bool:
        return True

    def joins(self, plan: Iterable[str]) -> bool:
        return self.name in plan

    def prepare(self, command: Command, settings: Settings) -> Hashable | Stop:
        """Before any SQL, for every command: its entry in `Job.inputs`, None if it has none, or a refusal."""
        return command.inputs.get(self.name)

    def reserve(self, state: State, now: int, job: Job) -> Go | Deny | Stop:
        return Go(state)

    def take_over(self, state: State, now: int, job: Job) -> Go | Stop:
        """`job.generation` is the new one."""
        return Go(state)

    def check(self, state: State, now: int, job: Job) -> Go | Stop:
        """May read rows that it has not locked: the commit does not wait on it. Its state is ignored."""
        return Go(state)

    def finalize(self, state: State, now: int, job: Job) -> Go | Stop:
        """Sees the state at the commit point, so it repeats whatever of the check its locks keep true."""
        return Go(state)

    def vote(self, state: State, row: Row) -> tuple[Vote, tuple[str, ...]]:
        """Its vote, and the requirements that this exercises."""
        return Vote.NOT_COMMITTED, ()

    def release(self, state: State, now: int, row: Row) -> Go:
        return Go(state)

    def observe(self, state: State) -> Mapping[str, Any]:
        """What it adds to the answer of `observe`."""
        return {}

    def broken(self, before: State, after: State) -> Iterable[str]:
        return ()
