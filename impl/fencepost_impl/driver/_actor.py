"""What the driver process gives a suite: connections, the caller's transaction and a line to the harness."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from psycopg_pool import ConnectionPool

from fencepost_impl.errors import TransactionMisuse
from fencepost_impl.pipeline import Connection
from fencepost_impl.transaction import Database, OwnTransaction

Args = dict[str, Any]

_OPTIONS = {
    "host": os.environ.get("FENCEPOST_SOCKET_HOST"),
    # The library must work under any default, and this one shows a transaction that names no level.
    "options": r"-c default_transaction_isolation=repeatable\ read",
    # Faults keep connections young. Each statement still runs both unprepared and prepared.
    "prepare_threshold": 1,
}


class Actor:
    def __init__(self, ask: Callable[[str, Any], Any]) -> None:
        self.ask = ask  # ask(question, args) returns the harness's reply
        self.app_time_us = 0  # of the current call
        self.on_restart = ExitStack()  # a suite registers here whatever else must be disconnected
        self.joined: dict[str, Any] = {}  # a suite keeps here what lasts as long as the caller's transaction
        self._caller: OwnTransaction | None = None
        self._caller_scope = ExitStack()
        self._connect()

    def _connect(self) -> None:
        # The pool replaces a lost connection as soon as it is handed back.
        self.pool: ConnectionPool[Any] = ConnectionPool(
            kwargs=_OPTIONS, min_size=1, max_size=2, num_workers=1, open=False
        )
        self.database = Database(self.pool)

    @property
    def caller(self) -> Connection | None:
        """The connection that holds the caller's transaction, from `begin` until it ends."""
        return self._caller.connection if self._caller else None

    def begin(self) -> None:
        if self._caller:
            raise TransactionMisuse("begin inside a transaction")
        with ExitStack() as scope:
            tx = scope.enter_context(self.database.transaction())
            tx.run()
            self._caller, self._caller_scope = tx, scope.pop_all()

    def commit(self) -> None:
        if not self._caller:
            raise TransactionMisuse("commit outside a transaction")
        try:
            self._caller.commit()
        finally:
            self.rollback()

    def rollback(self) -> None:
        self._caller = None
        self.joined.clear()
        self._caller_scope.close()

    def close(self) -> None:
        if self.caller:
            self.caller.pgconn.finish()  # as a crash would, with no ROLLBACK
        self.rollback()
        self.on_restart.close()
        self.pool.close()

    def restart(self) -> None:
        self.close()
        self._connect()
