"""How a feature joins a command's transactions without holding them.

A phase is a generator. It yields the statements that lock and read its rows, is sent a `Reading`, and
returns its writes:

    def finalize(self, context):
        (found,), now = yield [Statement("SELECT expiry FROM coupons WHERE ... FOR UPDATE", ...)]
        if now >= found.value:
            raise Abort(Reason.DENIED)
        return [Statement("UPDATE coupons SET spent = true WHERE ...", ...)]

The first yields of all participants share one round trip, and their writes travel with COMMIT. So take every
lock in the first yield, and change nothing there that must not outlive another participant's denial. Each
further yield costs a round trip. A phase that reads nothing can be a plain method that returns its writes.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from fencepost_impl.clock import CLOCK
from fencepost_impl.session import require_data_statement
from fencepost_impl.transaction import Result, Statement, Transaction
from fencepost_spec.commands import Command, Scope, Vote

Writes = Sequence[Statement]


class Reading(NamedTuple):
    results: list[Result]  # one for each statement yielded
    now: datetime  # database time, read after every participant's locks


type Phase[T] = Generator[Sequence[Statement], Reading, T]


@dataclass(frozen=True)
class Context:
    """The command whose row the coordinator has locked. On takeover `generation` is the new one."""

    scope: Scope
    generation: int


@dataclass(frozen=True)
class Deny:
    """Returned from `reserve`: abort the command as denied, and commit these writes and no others."""

    writes: Writes = ()


class Participant:
    """Takes part in each command that has `name` among its `inputs`. Override the phases you need."""

    name: str
    # For counters. Their verdict comes before anything is reserved, and their rows are the most shared,
    # so they are locked last.
    decides_first = False

    def validate(self, command: Command) -> Sequence[str]:
        """Raise `Refused` for bad input, or name the features that must be installed.

        It is called before any transaction, and for every command, so it can insist on having its input.
        """
        return ()

    def charges_probe(self, command: Command) -> bool:
        """Whether this participant counts wrong guesses made with this command. See `Coordinator.probe`."""
        return False

    def reserve(self, context: Context, command: Command) -> Phase[Writes | Deny] | Writes | Deny:
        """Write this participant's rows. Raising `Refused` rolls everything back."""
        return ()

    def take_over(self, context: Context, command: Command) -> Phase[Writes] | Writes:
        """Move the rows from exactly the previous generation, or raise `Refused`."""
        return ()

    def check(self, context: Context, command: Command) -> Phase[None] | None:
        """Before the effect and again after it: raise `Abort` unless the command may commit."""
        return None

    def finalize(self, context: Context, command: Command) -> Phase[Writes] | Writes:
        """Spend what was reserved, or raise `Abort`. Its reads travel with those of the second check."""
        return ()

    def vote(self, context: Context) -> Phase[Vote] | Vote:
        """Say, from the stored rows alone, whether an abandoned command certainly did not commit."""
        return Vote.UNKNOWN

    def release(self, context: Context) -> Phase[Writes] | Writes:
        """Give up what was reserved. In recovery its reads travel with those of the vote."""
        return ()

    def forget(self, ids: list[str]) -> Writes:
        """Delete what is kept only for these commands, which are becoming tombstones."""
        return ()


class Round:
    """Phases that share a round trip. Give them in the order of deciding."""

    def __init__(self, tx: Transaction, phases: Sequence[tuple[Participant, Any]]) -> None:
        self._tx = tx
        self._phases = [_Started(participant, phase) for participant, phase in phases]

    def read(self, *first: Statement, now: datetime | None = None) -> Reading:
        """Run `first`, every phase's locks and the clock. With nothing to lock, `now` saves the trip."""
        in_lock_order = sorted(self._phases, key=lambda phase: phase.participant.decides_first)
        batch = [*first, *(statement for phase in in_lock_order for statement in phase.reads)]
        results: list[Result] = []
        if batch or now is None:
            results, now = _read(self._tx, batch)
        position = len(first)
        for phase in in_lock_order:
            phase.reading = Reading(results[position : position + len(phase.reads)], now)
            position += len(phase.reads)
        return Reading(results[: len(first)], now)

    def verdicts(self) -> Iterator[Any]:
        """What each phase returns. Those that the caller does not get to never decide."""
        return (phase.finish(self._tx) for phase in self._phases)

    def writes(self) -> list[Statement]:
        return [statement for verdict in self.verdicts() for statement in lent(verdict)]


class _Started:
    """A phase run up to its first yield. What it raises on the way waits for its turn to decide."""

    reading: Reading

    def __init__(self, participant: Participant, phase: Any) -> None:
        self.participant = participant
        self.reads: Sequence[Statement] = ()
        self._phase = phase
        self._error: Exception | None = None
        if isinstance(phase, Generator):
            try:
                self.reads = lent(next(phase))
            except StopIteration as stop:
                self._phase = stop.value
            except Exception as error:
                self._error = error

    def finish(self, tx: Transaction) -> Any:
        if self._error:
            raise self._error
        if not isinstance(self._phase, Generator):
            return self._phase
        try:
            while True:
                self.reading = _read(tx, lent(self._phase.send(self.reading)))
        except StopIteration as stop:
            return stop.value


def lent(statements: Sequence[Statement] | None) -> Sequence[Statement]:
    """A participant's statements, once it is sure that none ends the transaction."""
    for statement in statements or ():
        require_data_statement(statement.sql)
    return statements or ()


def _read(tx: Transaction, statements: Sequence[Statement]) -> Reading:
    *results, clock = tx.run(*statements, CLOCK)
    return Reading(results, clock.value)
