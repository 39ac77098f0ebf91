"""The three transactions of a command's owner: reservation, work and abort."""

import hmac
import json
import threading
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any

from fencepost_impl.clock import CLOCK
from fencepost_impl.commands import rows
from fencepost_impl.commands.outcomes import Abort, Aborted, Committed, Passed, Pending, Receipt
from fencepost_impl.commands.participant import Context, Deny, Participant, Round, Writes, lent
from fencepost_impl.commands.resolver import Resolver, log
from fencepost_impl.errors import OutcomeUnknown, Refused, Unavailable
from fencepost_impl.keys import Key, KeyRing
from fencepost_impl.migrations.runner import FeatureCheck
from fencepost_impl.session import Session, lend
from fencepost_impl.transaction import Database, OwnTransaction, Result, Statement
from fencepost_spec.commands import MAX_RESULT_BYTES, Code, Command, Reason, canonical

Effect = Callable[[Session], Any]

_TIMED_OUT = ("57014", "55P03", "25P03", "25P04")


class KeyRetired(Unavailable):
    """The command was fingerprinted under a key that is gone, so a repeat cannot be recognised."""


class Handle:
    """The right to begin a reserved command's work, once."""

    def __init__(self, command: Command, generation: int) -> None:
        self.command = command
        self.generation = generation
        self._unused = threading.Lock()  # never released, so exactly one thread gets it

    def __repr__(self) -> str:
        return f"Handle(generation={self.generation})"


class Coordinator(Resolver):
    """Runs commands. Safe to share between threads."""

    def __init__(
        self,
        database: Database,
        keys: KeyRing,
        participants: Iterable[Participant] = (),
        lease: timedelta = timedelta(seconds=30),
    ) -> None:
        if not rows.TICK <= lease <= timedelta(minutes=1):
            raise ValueError("the lease must be from 1 microsecond to 1 minute")
        super().__init__(database, participants)
        self._keys = keys.at_most(32, "fingerprints")
        self._lease = lease
        self._features = FeatureCheck()

    def execute(self, command: Command, effect: Effect) -> Receipt | Pending:
        """Reserve the command and run its effect, unless an earlier call has. What it returns is the result.

        After `OutcomeUnknown`, `Unavailable` or the refusal `lease_lost`, call again with an equal command.
        """
        outcome = self.reserve(command)
        return self.work(outcome, effect) if isinstance(outcome, Handle) else outcome

    def reserve(self, command: Command, take_over: bool = True) -> Handle | Receipt | Pending:
        """Take the command's ID, or take it over from an owner whose lease has ended."""
        features, plan = self._validate(command), self._plan(command.inputs)
        with self._database.transaction() as tx:
            new, stored, now = self._claim(tx, command, features)
            if not new and not (take_over and stored.lapsed(now)):
                return stored.outcome(now)
            self._require_participants(command.inputs)
            if not new:
                return self._take_over(tx, command, plan, stored.generation + 1, now)
            verdict, now = _reserve_participants(tx, command, plan, now)
            if isinstance(verdict, Deny):
                return _deny(tx, command, verdict.writes, now)
            tx.commit(*verdict)
        return Handle(command, generation=1)

    def probe(self, command: Command, compare: Callable[[Session], bool]) -> Passed | Receipt | Pending:
        """Try a one-time code. A wrong one is counted and aborts the command; a right one writes nothing.

        `compare` runs with the counters locked, and only if they allow the attempt.
        """
        features = self._validate(command)
        plan = [each for each in self._plan(command.inputs) if each.charges_probe(command)]
        if not plan:
            raise Refused(Code.INVALID, f"{command.scope.operation} has no code to probe")
        with self._database.transaction() as tx:
            new, stored, now = self._claim(tx, command, features)
            if not new:
                return stored.outcome(now)
            self._require_participants(command.inputs)
            verdict, now = _reserve_participants(tx, command, plan, now)
            if isinstance(verdict, Deny):
                return _deny(tx, command, verdict.writes, now)
            with lend(tx) as session:
                correct = compare(session) is True
            return Passed() if correct else _deny(tx, command, verdict, now)

    def matches(self, command: Command) -> bool:
        """Whether the stored command is provably this request. It asks no policy, so ask yours first."""
        stored = rows.stored(self._database.read(rows.read(command.scope.id))[0])
        return stored is not None and self._same_request(command, stored) is True

    def work(self, handle: Handle, effect: Effect) -> Receipt:
        """Run the effect and commit it with its receipt. If anything fails, abort the command."""
        self._require_participants(handle.command.inputs)  # the handle may be another coordinator's
        if not handle._unused.acquire(blocking=False):
            raise Refused(Code.NO_HANDLE, "this handle has been used; reserve the command again")
        context = Context(handle.command.scope, handle.generation)
        outcome: Receipt | None
        try:
            outcome = self._work(context, handle.command, effect)
        except _Failed as failed:
            outcome = self._abort(context, handle.command, failed.error)
        if outcome is None:
            raise Refused(Code.LEASE_LOST, "this call wrote nothing; repeat or recover the command")
        return outcome

    def _validate(self, command: Command) -> set[str]:
        """The features that the command needs installed."""
        return {
            "commands",
            *(name for each in self._participants.values() for name in each.validate(command)),
        }

    def _claim(
        self, tx: OwnTransaction, command: Command, features: set[str]
    ) -> tuple[bool, rows.Stored, datetime]:
        """Insert the command if absent, and lock it. Gives whether it is new, its row and the time."""
        key = self._keys.newest
        insert = rows.insert(command, key.version, _fingerprint(key, command), self._lease)
        inserted, found, clock = self._features.run(
            tx.run, features, insert, rows.lock(command.scope.id), CLOCK
        )
        stored = rows.stored(found)
        if stored is None:
            raise Unavailable("the command's row is gone")
        same = inserted.rowcount == 1 or self._same_request(command, stored)
        if same is None:
            raise KeyRetired(f"fingerprint key {stored.key_version} is no longer in the ring")
        if not same:
            raise Refused(Code.CONFLICT, "this ID belongs to another request")
        return inserted.rowcount == 1, stored, clock.value

    def _same_request(self, command: Command, stored: rows.Stored) -> bool | None:
        """None if the key that could tell is gone."""
        if not stored.belongs_to(command.scope):
            return False
        key = self._keys.get(stored.key_version)
        return hmac.compare_digest(stored.fingerprint, _fingerprint(key, command)) if key else None

    def _take_over(
        self, tx: OwnTransaction, command: Command, plan: list[Participant], generation: int, now: datetime
    ) -> Handle:
        context = Context(command.scope, generation)
        phases = Round(tx, [(each, each.take_over(context, command)) for each in plan])
        now = phases.read(now=now).now
        tx.commit(*phases.writes(), rows.take_over(command.scope.id, generation, now + self._lease))
        return Handle(command, generation)

    def _work(self, context: Context, command: Command, effect: Effect) -> Committed | None:
        """None if the lease is lost. Raises `_Failed` once the transaction is certain not to commit."""
        plan = self._plan(command.inputs)
        committing = False
        try:
            with self._database.transaction() as tx:
                before = Round(tx, [(each, each.check(context, command)) for each in plan])
                (found,), now = before.read(rows.lock(command.scope.id))
                stored = _owned(found, context, now)
                if stored is None:
                    return None
                list(before.verdicts())

                with lend(tx) as session:
                    result = canonical(effect(session), MAX_RESULT_BYTES).decode()

                checks = [(each, each.check(context, command)) for each in plan]
                after = Round(tx, checks + [(each, each.finalize(context, command)) for each in plan])
                now = after.read().now
                if now >= stored.lease_end:
                    return None
                writes = after.writes()
                committing = True
                tx.commit(*writes, rows.commit(command, result, now))
        except Exception as error:
            # An effect may raise OutcomeUnknown about some other transaction.
            if committing and isinstance(error, OutcomeUnknown):
                raise
            raise _Failed(error) from None
        return Committed(json.loads(result))

    def _abort(self, context: Context, command: Command, error: Exception) -> Aborted | None:
        reason = _reason(error)
        if not isinstance(error, Abort):
            # Only the type: the message may quote the payload.
            log.warning("%s failed with %s", command.scope.operation, type(error).__name__)
        try:
            with self._database.transaction() as tx:
                phases = Round(tx, [(each, each.release(context)) for each in self._plan(command.inputs)])
                (found,), now = phases.read(rows.lock(command.scope.id))
                if not _owned(found, context, now):
                    return None
                tx.commit(*phases.writes(), rows.abort(command.scope.id, reason, now))
        except Exception as failure:
            raise OutcomeUnknown("the work failed, and its abort could not be confirmed") from failure
        return Aborted(reason, error)


class _Failed(Exception):
    def __init__(self, error: Exception) -> None:
        self.error = error


def _reserve_participants(
    tx: OwnTransaction, command: Command, plan: list[Participant], now: datetime
) -> tuple[list[Statement] | Deny, datetime]:
    context = Context(command.scope, generation=1)
    phases = Round(tx, [(each, each.reserve(context, command)) for each in plan])
    now = phases.read(now=now).now
    writes: list[Statement] = []
    for verdict in phases.verdicts():
        if isinstance(verdict, Deny):
            return verdict, now
        writes += lent(verdict)
    return writes, now


def _deny(tx: OwnTransaction, command: Command, writes: Writes, now: datetime) -> Aborted:
    tx.commit(*lent(writes), rows.abort(command.scope.id, Reason.DENIED, now))
    return Aborted(Reason.DENIED)


def _fingerprint(key: Key, command: Command) -> bytes:
    return key.mac("fencepost.command", command.text)


def _owned(found: Result, context: Context, now: datetime) -> rows.Stored | None:
    stored = rows.stored(found)
    return stored if stored and stored.owned_at(context.generation, now) else None


def _reason(error: Exception) -> Reason:
    if isinstance(error, Abort):
        return error.reason
    if isinstance(error, TimeoutError) or (isinstance(error, Unavailable) and error.sqlstate in _TIMED_OUT):
        return Reason.TIMEOUT
    return Reason.FAILED
