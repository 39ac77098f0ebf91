"""The one way to run a transaction. Each `run` or `commit` is one round trip, and nothing is retried.

    with database.transaction() as tx:
        found, clock = tx.run(Statement("SELECT n FROM t WHERE id = %s FOR UPDATE", [id]), CLOCK)
        tx.commit(Statement("UPDATE t SET n = %s, at = %s WHERE id = %s", [found.value + 1, clock.value, id]))

BEGIN travels with the first batch and COMMIT with the last. Leaving the block without `commit` rolls back.
Code written against `Transactions` also runs, unchanged, inside a caller's transaction.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Protocol, Self

import psycopg
from psycopg import pq
from psycopg.abc import Transformer
from psycopg.adapt import Transformer as new_adapter
from psycopg.pq.abc import PGresult
from psycopg_pool import ConnectionPool

from fencepost_impl import pipeline
from fencepost_impl.errors import OutcomeUnknown, ReadOnlyDatabase, StoreError, TransactionMisuse, Unavailable
from fencepost_impl.pipeline import Connection, Result, Statement, own_adapter

__all__ = [
    "CallerTransaction",
    "Database",
    "OwnTransaction",
    "Result",
    "Statement",
    "Timeouts",
    "Transaction",
    "Transactions",
]

# A statement that follows a lock wait must see what the lock's holder committed, whatever the default is.
_BEGIN = Statement("BEGIN ISOLATION LEVEL READ COMMITTED")
_COMMIT = Statement("COMMIT")
_ROLLBACK = Statement("ROLLBACK")
_USE_UTF8 = Statement("SET LOCAL client_encoding = 'UTF8'")
_TRANSACTION_ID = Statement("SELECT pg_current_xact_id()::text")
# Divides by zero in any other transaction, which makes the server skip the rest of the batch.
_SAME_TRANSACTION = "SELECT 1 / (pg_current_xact_id()::text = %s)::int"

_IDLE = pq.TransactionStatus.IDLE
_INTERRUPTED = Unavailable("a batch was interrupted")  # quoted, and never raised


@dataclass(frozen=True)
class Timeouts:
    """Limits on each transaction that we own. They end with it. None means no limit."""

    lock: timedelta | None = timedelta(seconds=5)
    statement: timedelta | None = timedelta(seconds=10)
    idle: timedelta | None = timedelta(seconds=60)  # between statements: a stalled process loses its locks

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is not None and not (isinstance(limit, timedelta) and 1 <= _millis(limit) < 2**31):
                raise ValueError(f"the {name} timeout must be a timedelta from 1 millisecond to 24 days")


class Transaction(Protocol):
    def run(self, *statements: Statement) -> list[Result]:
        """Run the statements in order, giving one result for each. Raises `Unavailable`."""

    def commit(self, *statements: Statement) -> list[Result]:
        """Run the last statements, and commit if the transaction is ours. May raise `OutcomeUnknown`."""


class Transactions(Protocol):
    """Where a feature gets its transactions: a `Database` or a `CallerTransaction`."""

    def transaction(self) -> AbstractContextManager[Transaction]: ...

    def read(self, *statements: Statement) -> list[Result]: ...


class Database:
    """Transactions of our own, on connections borrowed from a pool. Safe to share between threads."""

    def __init__(self, pool: ConnectionPool[Any], timeouts: Timeouts | None = None) -> None:
        if not isinstance(pool, ConnectionPool):
            raise TypeError(f"expected a psycopg_pool.ConnectionPool, not {type(pool).__name__}")
        timeouts = timeouts or Timeouts()
        self._pool = pool
        self._settings = Statement(  # as one column, which is quicker to describe and to send
            "SELECT concat(current_setting('transaction_read_only'),"
            f" set_config('lock_timeout', '{_millis(timeouts.lock)}', true),"
            f" set_config('statement_timeout', '{_millis(timeouts.statement)}', true),"
            f" set_config('idle_in_transaction_session_timeout', '{_millis(timeouts.idle)}', true))"
        )

    def transaction(self) -> AbstractContextManager[OwnTransaction]:
        return OwnTransaction(self._pool, self._settings)

    def write(self, *statements: Statement) -> list[Result]:
        """A whole transaction in one round trip."""
        with self.transaction() as tx:
            return tx.commit(*statements)

    def read(self, *statements: Statement) -> list[Result]:
        """Like `write`, for statements that change nothing, so that no outcome can be unknown."""
        try:
            return self.write(*statements)
        except OutcomeUnknown as error:
            raise Unavailable("the database failed during a read", error.sqlstate) from None


class OwnTransaction:
    """A transaction that we began and must end. After any failure it can only roll back.

    Ending it returns its connection, so code that then settles an unknown outcome never holds two.
    """

    def __init__(self, pool: ConnectionPool[Any], settings: Statement) -> None:
        self._pool = pool
        self._opening = [_BEGIN, settings]
        self._failure: Unavailable | None = None
        self._ended = False

    def __enter__(self) -> Self:
        try:
            self.connection: Connection = self._pool.getconn()
        except psycopg.OperationalError as error:
            raise Unavailable(f"no database connection: {error}") from None
        return self

    def __exit__(self, *raised: object) -> None:
        self.rollback()

    def run(self, *statements: Statement) -> list[Result]:
        return self._batch(statements, own_adapter())

    def commit(self, *statements: Statement) -> list[Result]:
        try:
            return self._batch(statements, own_adapter(), commit=True)
        finally:
            self.rollback()

    def run_for_application(self, statement: Statement) -> Result:
        """Run one statement with the connection's own adapters, and text results as psycopg has them."""
        if self._opening:
            self.run()
        return self._batch([statement], new_adapter(self.connection))[0]

    def rollback(self) -> None:
        """End the transaction, if it is open. A connection that will not come clean is closed."""
        if self._ended:
            return
        self._ended = True
        pgconn = self.connection.pgconn
        try:
            if pgconn.transaction_status != _IDLE:
                with suppress(psycopg.Error):
                    queries = pipeline.encode([_ROLLBACK], own_adapter())
                    pipeline.exchange(self.connection, queries, binary=False)
        finally:
            if pgconn.transaction_status != _IDLE:
                pgconn.finish()
            self._pool.putconn(self.connection)

    def _batch(
        self, statements: Sequence[Statement], adapter: Transformer, commit: bool = False
    ) -> list[Result]:
        if self._ended:
            raise TransactionMisuse("this transaction has ended")
        if self._failure:
            raise Unavailable(f"the transaction had failed: {self._failure}", self._failure.sqlstate)
        if self.connection.closed:
            raise Unavailable("the database connection was lost")
        opening = self._opening
        if opening and not _speaks_utf8(self.connection):
            opening = [*opening, _USE_UTF8]
        batch = [*opening, *statements, _COMMIT] if commit else [*opening, *statements]
        queries = pipeline.encode(batch, adapter)
        self._opening = []
        self._failure = _INTERRUPTED  # until this one is known to have run
        try:
            try:
                replies = pipeline.exchange(self.connection, queries, adapter is own_adapter())
            except psycopg.Error:
                if commit:
                    raise OutcomeUnknown("the connection was lost before COMMIT was acknowledged") from None
                raise Unavailable("the database connection was lost") from None
            if opening and replies[1].ntuples and (replies[1].get_value(0, 0) or b"")[:2] == b"on":
                raise ReadOnlyDatabase()
            if not commit:
                _check(replies, batch)
            elif (last := replies.pop()).command_status != b"COMMIT":
                _check(replies, batch)
                raise _commit_error(last)
        except Unavailable as failure:
            self._failure = failure
            raise
        self._failure = None
        return [pipeline.decode(reply, adapter) for reply in replies[len(opening) :]]


class CallerTransaction:
    """The transaction now open on the caller's connection. We never commit it, end it or set its timeouts.

    `Unavailable` means that the transaction has failed, so the caller can only roll it back.
    """

    def __init__(self, connection: Connection) -> None:
        if not isinstance(connection, psycopg.Connection):
            raise TransactionMisuse(
                f"expected a psycopg.Connection inside a transaction, not {type(connection).__name__}"
            )
        self._connection = connection
        self._guard: list[Statement] = []
        self._guard = [Statement(_SAME_TRANSACTION, [self.run(_TRANSACTION_ID)[0].value])]

    @contextmanager
    def transaction(self) -> Iterator[Self]:
        yield self

    def run(self, *statements: Statement) -> list[Result]:
        self._require_open()
        adapter = own_adapter()
        batch = [*self._guard, *statements]
        queries = pipeline.encode(batch, adapter)
        try:
            replies = pipeline.exchange(self._connection, queries, binary=True)
        except psycopg.Error:
            raise Unavailable("the database connection was lost") from None
        if self._guard and _field(replies[0], pq.DiagnosticField.SQLSTATE) == "22012":
            raise TransactionMisuse("the transaction that this store joined has ended; make a new store")
        _check(replies, batch)
        return [pipeline.decode(reply, adapter) for reply in replies[len(self._guard) :]]

    def commit(self, *statements: Statement) -> list[Result]:
        """Run the last statements. The caller commits."""
        return self.run(*statements) if statements else []

    def read(self, *statements: Statement) -> list[Result]:
        return self.run(*statements)

    def _require_open(self) -> None:
        connection = self._connection
        if connection.broken:
            raise Unavailable("the database connection was lost")
        if connection.closed or connection.pgconn.transaction_status == _IDLE:
            raise TransactionMisuse(
                "the connection is not in a transaction; make and use the store inside"
                " `with connection.transaction():`"
            )
        if connection.pgconn.pipeline_status != pq.PipelineStatus.OFF:
            raise TransactionMisuse("the connection is in pipeline mode; leave `connection.pipeline()` first")
        if not _speaks_utf8(connection):
            raise TransactionMisuse("the connection's client_encoding must be UTF8")


def _check(replies: Sequence[PGresult], batch: Sequence[Statement]) -> None:
    if replies and replies[-1].status not in pipeline.SUCCEEDED:  # all that follow a failure are skipped
        first = next(index for index, reply in enumerate(replies) if reply.status not in pipeline.SUCCEEDED)
        raise _error(Unavailable, replies[first], batch[first])


def _commit_error(reply: PGresult) -> StoreError:
    if reply.status in pipeline.SUCCEEDED:
        return Unavailable("the transaction had failed, so COMMIT rolled it back")
    # Only a deferred constraint or a conflict with another transaction proves a rollback.
    sqlstate = _field(reply, pq.DiagnosticField.SQLSTATE) or ""
    rolled_back = sqlstate.startswith("23") or sqlstate in ("40001", "40P01")
    return _error(Unavailable if rolled_back else OutcomeUnknown, reply, _COMMIT)


def _error(kind: type[StoreError], reply: PGresult, statement: Statement) -> StoreError:
    """Describe a failure by its code and names. The server's own words may quote parameters and rows."""
    sqlstate = _field(reply, pq.DiagnosticField.SQLSTATE)
    constraint = _field(reply, pq.DiagnosticField.CONSTRAINT_NAME)
    if sqlstate == "25006":
        return ReadOnlyDatabase()
    message = f"PostgreSQL failed with SQLSTATE {sqlstate}"
    with suppress(KeyError):
        message += f" ({psycopg.errors.lookup(sqlstate or '').__name__})"
    if constraint:
        message += f" on {constraint}"
    about_sql_text = statement.params is None or _field(reply, pq.DiagnosticField.STATEMENT_POSITION)
    if sqlstate and sqlstate.startswith("42") and about_sql_text:  # bad syntax, a missing table or privilege
        message += f": {_field(reply, pq.DiagnosticField.MESSAGE_PRIMARY)}"
    script_text = _field(reply, pq.DiagnosticField.INTERNAL_QUERY)
    position = _field(reply, pq.DiagnosticField.INTERNAL_POSITION)
    if script_text and position:  # in SQL that the statement ran in turn, as `script` does
        line = script_text.count("\n", 0, int(position) - 1) + 1
        message += f" (line {line})"
    return kind(message, sqlstate, constraint)


def _field(reply: PGresult, field: pq.DiagnosticField) -> str | None:
    value = reply.error_field(field)
    return None if value is None else value.decode(errors="replace")


def _speaks_utf8(connection: Connection) -> bool:
    # SQL_ASCII converts nothing, so UTF-8 passes through it.
    return connection.pgconn.parameter_status(b"client_encoding") in (b"UTF8", b"SQL_ASCII")


def _millis(limit: timedelta | None) -> int:
    return 0 if limit is None else limit // timedelta(milliseconds=1)
