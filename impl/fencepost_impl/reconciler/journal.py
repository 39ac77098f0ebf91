"""The worker's transactions. Each settles its own unknown outcome where it can."""

from collections.abc import Callable
from typing import NamedTuple

from fencepost_impl.errors import OutcomeUnknown, Unavailable
from fencepost_impl.issuance import rows, transitions
from fencepost_impl.issuance.stores import plan_transition, require_written
from fencepost_impl.issuance.values import Action, IssuanceError, Record
from fencepost_impl.reconciler import flags
from fencepost_impl.reconciler.schema import FLAGS, UNFINISHED
from fencepost_impl.session import Session, lend
from fencepost_impl.transaction import Database, OwnTransaction, Result, Statement
from fencepost_spec.issuance import TABLE
from fencepost_spec.reconciler import Flag

# SKIP LOCKED never waits, so the time at which this statement began will do. Unlike clock_timestamp(), it
# lets the index stop at the first row that is not yet due.
NEXT_DUE = Statement(f"""
SELECT statement_timestamp(), {rows.COLUMNS}
FROM {TABLE} AS journal
WHERE {UNFINISHED}
    AND next_attempt_at <= statement_timestamp()
    AND (lease_until IS NULL OR lease_until <= statement_timestamp())
    AND (SELECT reason FROM {FLAGS} WHERE request_id = journal.request_id) IS DISTINCT FROM 'damaged'
ORDER BY next_attempt_at
LIMIT 1
FOR UPDATE OF journal SKIP LOCKED""")

_NOT_COMMITTED = "the connection was lost, and the commit did not happen"


class Damaged(NamedTuple):
    request_id: str


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database

    def claim_next(self) -> Record | Damaged | None:
        """Claim the record that has been due longest, or flag it if it is damaged."""
        with self._database.transaction() as tx:
            while row := tx.run(NEXT_DUE)[0].row:
                try:
                    old = rows.checked(row[1:])
                except IssuanceError:
                    # Another turn may have flagged it between that statement's snapshot and its lock.
                    if tx.run(flags.reason(row[2]))[0].value == Flag.DAMAGED:
                        continue
                    return self._set_aside(tx, row[2])
                return self._claim(tx, old, rows.now_ms(row[0]))
            return None

    def advance(self, record: Record, action: Action, flag: Flag | None = None) -> Record:
        if flag is None:
            return self._transition(record, action)
        return self._transition(record, action, lambda tx, new: flags.put(new.request_id, flag))

    def complete(self, record: Record, publish: Callable[[Record, Session], None]) -> None:
        """Complete, publish and remove any flag, all or nothing."""

        def then(tx: OwnTransaction, completed: Record) -> Statement:
            with lend(tx) as session:
                publish(completed, session)
            return flags.remove(completed.request_id)

        self._transition(record, {"kind": "complete"}, then)

    def _transition(
        self, old: Record, action: Action, then: Callable[[OwnTransaction, Record], Statement] | None = None
    ) -> Record:
        try:
            with self._database.transaction() as tx:
                new, update = plan_transition(tx, old.request_id, old.lease_token, old.revision, action)
                if then is None:
                    require_written(*tx.commit(update))
                else:
                    # The update can still find the lease over, and then nothing else may be written.
                    require_written(*tx.run(update))
                    tx.commit(then(tx, new))
                return new
        except OutcomeUnknown as unknown:
            return self._settle(old, new, unknown)

    def _settle(self, old: Record, new: Record, unknown: OutcomeUnknown) -> Record:
        (found,) = self._read_after(unknown, rows.lock(old.request_id))
        try:
            current = rows.checked_if_any(found.row)
        except IssuanceError:
            raise unknown from None
        if current == new:
            return new
        if current == old:
            raise Unavailable(_NOT_COMMITTED) from None
        raise unknown

    def _claim(self, tx: OwnTransaction, old: Record, now: int) -> Record | None:
        new = transitions.claimed(old, now)
        try:
            (updated,) = tx.commit(rows.update(old, new, new.lease_until_ms))
        except OutcomeUnknown as unknown:
            return self._settle(old, new, unknown)
        return new if updated.rowcount else None

    def _set_aside(self, tx: OwnTransaction, request_id: str) -> Damaged:
        try:
            tx.commit(flags.put(request_id, Flag.DAMAGED))
        except OutcomeUnknown as unknown:
            _, flag = self._read_after(unknown, rows.lock(request_id), flags.reason(request_id))
            if flag.value != Flag.DAMAGED:
                raise Unavailable(_NOT_COMMITTED) from None
        return Damaged(request_id)

    def _read_after(self, unknown: OutcomeUnknown, lock: Statement, *reads: Statement) -> list[Result]:
        """The transaction in doubt held the row's lock, so once we have it that transaction has ended."""
        try:
            return self._database.read(lock, *reads)
        except Unavailable:
            raise unknown from None
