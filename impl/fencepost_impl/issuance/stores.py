"""The two stores. A change locks the row and reads the clock in one round trip, and writes in a second.

An owner who still has the row's latest version does both in one.
"""

from typing import Any

from psycopg_pool import ConnectionPool

from fencepost_impl.clock import CLOCK
from fencepost_impl.errors import Unavailable
from fencepost_impl.issuance import rows, transitions
from fencepost_impl.issuance.held import Version, as_written, hold
from fencepost_impl.issuance.validation import check_counts, encoded, new_input, remember_valid
from fencepost_impl.issuance.values import Action, Input, IssuanceError, Record
from fencepost_impl.pipeline import Connection
from fencepost_impl.transaction import (
    CallerTransaction,
    Database,
    Result,
    Statement,
    Timeouts,
    Transaction,
    Transactions,
)
from fencepost_spec.issuance import Code, is_storable


class _Store:
    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions

    def reserve(self, input: Input) -> Record:
        """Create the request's record, or return the one that this same input created. Safe to repeat."""
        input, input_digest = new_input(input)
        untimed = transitions.reserved(input, input_digest, now=0)
        with self._transactions.transaction() as tx:
            (inserted,) = tx.commit(rows.insert_now(untimed))
        if inserted.rowcount:
            fresh = transitions.reserved(input, input_digest, rows.now_ms(inserted.value))
            remember_valid(encoded(fresh.to_json()))
            return fresh
        found, clock = self._transactions.read(rows.lock(untimed.request_id), CLOCK)
        record = rows.checked_if_any(found.row)
        rows.now_ms(clock.value)  # the insert also does nothing when the clock is before 1970
        if record is None:
            raise Unavailable("the record was deleted while it was being reserved")
        if record.input_digest != input_digest:
            raise IssuanceError(Code.INPUT_CONFLICT, "this request id was reserved with another input")
        return record

    def claim(self, request_id: str) -> Record | None:
        """Take a five-minute lease. None if the record is missing, finished, not yet due or leased."""
        if not _can_exist(request_id):
            return None
        with self._transactions.transaction() as tx:
            (found,) = tx.run(rows.lock_then_time(request_id))
            if (row := found.row) is None:
                return None
            old, now = rows.checked(row[1:]), rows.now_ms(row[0])
            if not transitions.is_due(old, now):
                return None
            new = transitions.claimed(old, now)
            (updated,) = tx.commit(rows.update(old, new, new.lease_until_ms))
        return hold(new, Version(*updated.rows[0])) if updated.rowcount else None

    def transition(self, request_id: str, token: str | None, revision: int, action: Action) -> Record:
        """Apply the action, if `token` holds the lease and `revision` is current."""
        if not _can_exist(request_id):
            raise IssuanceError(Code.NOT_FOUND, "no record has this request id")
        with self._transactions.transaction() as tx:
            new, update = plan_transition(tx, request_id, token, revision, action)
            (updated,) = tx.commit(update)
        require_written(updated)
        return hold(new, Version(*updated.rows[0]))

    def advance(self, record: Record, action: Action) -> Record:
        """`transition`, from the record that your claim or your last transition returned."""
        written = as_written(record)
        new = written and self._advance_unread(*written, action)
        return new or self.transition(record.request_id, record.lease_token, record.revision, action)

    def _advance_unread(self, old: Record, version: Version, action: Action) -> Record | None:
        """None if it wrote nothing. Only a reading of the row can say which refusal is the right one."""
        try:
            check_counts(old)
            plan = transitions.untimed(old, action)
        except IssuanceError:
            return None
        if plan is None:
            return None
        with self._transactions.transaction() as tx:
            (updated,) = tx.commit(rows.update_now(old, version, *plan))
        if (row := updated.row) is None:
            return None
        ctid, xmin, now = row
        return hold(plan[0]._replace(updated_at_ms=now), Version(ctid, xmin))

    def _get(self, request_id: str, lock: bool) -> Record | None:
        if not _can_exist(request_id):
            return None
        (found,) = self._transactions.read(rows.lock(request_id) if lock else rows.read(request_id))
        return rows.checked_if_any(found.row)


class PostgresIssuanceRecoveryStore(_Store):
    """Runs each call in a transaction of its own. Safe to share between threads.

    Calls raise `IssuanceError` or `Unavailable` if nothing was written, and `OutcomeUnknown` if it may be.
    """

    def __init__(self, pool: ConnectionPool[Any], timeouts: Timeouts | None = None) -> None:
        super().__init__(Database(pool, timeouts))

    def get(self, request_id: str, *, wait: bool = False) -> Record | None:
        """The record. With `wait`, after any claim or transition in flight, which settles its outcome."""
        return self._get(request_id, lock=wait)


class TransactionalIssuanceRecoveryStore(_Store):
    """Runs calls in the transaction now open on `connection`, and in no other. The caller commits."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(CallerTransaction(connection))

    def get(self, request_id: str) -> Record | None:
        """The record, locked until the transaction ends."""
        return self._get(request_id, lock=True)


def plan_transition(
    tx: Transaction, request_id: str, token: str | None, revision: int, action: Action
) -> tuple[Record, Statement]:
    """Lock the row and decide. Gives the new record, and the statement that writes it."""
    (found,) = tx.run(rows.lock_then_time(request_id))
    if (row := found.row) is None:
        raise IssuanceError(Code.NOT_FOUND, "no record has this request id")
    old, now = rows.checked(row[1:]), rows.now_ms(row[0])
    new = transitions.transitioned(old, token, revision, action, now)
    return new, rows.update(old, new, old.lease_until_ms)


def require_written(updated: Result) -> None:
    if not updated.rowcount:
        raise IssuanceError(Code.LEASE_LOST, "the lease ended before the write")


def _can_exist(request_id: str) -> bool:
    if not isinstance(request_id, str):
        raise TypeError(f"a request id is a str, not {type(request_id).__name__}")
    return is_storable(request_id)
