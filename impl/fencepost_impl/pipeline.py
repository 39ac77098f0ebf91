"""Send a batch of statements to PostgreSQL in one round trip.

psycopg's own pipeline mode adds round trips of its own, so this module drives libpq. It shares psycopg's
record of a connection's prepared statements: psycopg deallocates all of them after a rollback, and
`prepare_threshold=None` must turn ours off too. No other module touches psycopg's internals.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import psycopg
from psycopg import generators, pq
from psycopg._preparing import Key, Prepare
from psycopg._queries import PostgresQuery
from psycopg.abc import Buffer, PQGen, Transformer
from psycopg.adapt import AdaptersMap, Dumper, PyFormat
from psycopg.adapt import Transformer as new_adapter
from psycopg.pq.abc import PGconn, PGresult
from psycopg.waiting import Wait

Connection = psycopg.Connection[Any]
Params = Sequence[Any] | Mapping[str, Any]
Row = tuple[Any, ...]
Chore = Callable[[], object]  # computing that needs no reply, done while the server works

SUCCEEDED = (pq.ExecStatus.COMMAND_OK, pq.ExecStatus.TUPLES_OK)
_UNFINISHED = "the server did not finish the batch"


class Statement(NamedTuple):
    """One SQL statement, with psycopg's `%s` or `%(name)s` placeholders."""

    sql: str
    params: Params | None = None
    meanwhile: Chore | None = None

    def __repr__(self) -> str:
        return f"Statement({self.sql!r})"


class Result(NamedTuple):
    """The rows that a statement returned, and how many it returned or changed."""

    rows: list[Row]
    rowcount: int

    @property
    def row(self) -> Row | None:
        """The first row, if there is one."""
        return self.rows[0] if self.rows else None

    @property
    def value(self) -> Any:
        """The first column of the first row, or None if there is no row."""
        return self.rows[0][0] if self.rows else None

    def __repr__(self) -> str:
        return f"Result(rowcount={self.rowcount})"


# The items of a list travel as text, and psycopg needs a connection to spell these two kinds rightly.
class _BytesText(Dumper):
    oid = psycopg.adapters.types["bytea"].oid

    def dump(self, obj: Buffer) -> bytes:
        return b"\\x" + obj.hex().encode()


class _IntervalText(Dumper):
    oid = psycopg.adapters.types["interval"].oid

    def dump(self, obj: timedelta) -> bytes:
        return b"%+d days %+d seconds %+d microseconds" % (obj.days, obj.seconds, obj.microseconds)


def _own_adapters() -> AdaptersMap:
    adapters = AdaptersMap(psycopg.adapters)
    for kind in (bytes, bytearray, memoryview, timedelta):
        binary = adapters.get_dumper(kind, PyFormat.BINARY)
        adapters.register_dumper(kind, _IntervalText if kind is timedelta else _BytesText)
        adapters.register_dumper(kind, binary)  # the last one registered serves a lone %s
    return adapters


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.adapter = new_adapter(_own_adapters())


_per_thread = _PerThread()


def own_adapter() -> Transformer:
    """Converts our own values. It is not a connection's, whose adapters the application may have changed."""
    return _per_thread.adapter


@lru_cache(maxsize=256)
def _constant(sql: str) -> PostgresQuery:
    query = PostgresQuery(new_adapter())
    query.convert(sql, None)
    return query


@lru_cache(maxsize=256)
def _positional(sql: str, count: int) -> tuple[bytes, list[PyFormat]]:
    """The part of converting a statement that is the same for any `count` parameters, checks included."""
    query = PostgresQuery(new_adapter())
    query.convert(sql, [None] * count)
    return query.query, query._want_formats or []


def encode(statements: Sequence[Statement], adapter: Transformer) -> list[PostgresQuery]:
    """Convert a whole batch before any of it is sent, so that a bad parameter changes nothing."""
    queries, ours = [], adapter is own_adapter()
    for sql, params, _ in statements:
        if params is None:
            queries.append(_constant(sql))
            continue
        query = PostgresQuery(adapter)
        try:
            if ours and isinstance(params, (tuple, list)):
                query.query, formats = _positional(sql, len(params))
                query.params = adapter.dump_sequence(params, formats)
                query.types, query.formats = adapter.types or (), adapter.formats
            else:
                query.convert(sql, params)
        except psycopg.DataError, UnicodeError:
            raise ValueError("PostgreSQL cannot hold a parameter, such as text with a NUL") from None
        queries.append(query)
    return queries


def decode(reply: PGresult, adapter: Transformer) -> Result:
    count = reply.ntuples
    if not count:
        return Result([], reply.command_tuples or 0)
    adapter.set_pgresult(reply)
    return Result(adapter.load_rows(0, count, tuple), count)


def exchange(
    connection: Connection, batch: Sequence[Statement], queries: Sequence[PostgresQuery], binary: bool
) -> list[PGresult]:
    """One reply for each of the batch's encoded queries. After a query fails, the server skips the rest.

    If this raises, nobody knows how far the server got, and a connection left mid-exchange is closed.
    """
    with connection.lock:
        try:
            return connection.wait(_exchange(connection, batch, queries, binary))
        except BaseException:
            if not connection.closed and connection.pgconn.pipeline_status != pq.PipelineStatus.OFF:
                connection.pgconn.finish()
            raise


def _exchange(
    connection: Connection, batch: Sequence[Statement], queries: Sequence[PostgresQuery], binary: bool
) -> PQGen[list[PGresult]]:
    pgconn, prepared = connection.pgconn, connection._prepared
    yield from prepared.maintain_gen(connection)

    pgconn.enter_pipeline_mode()
    sent = [_send(connection, query, binary) for query in queries]
    pgconn.pipeline_sync()
    yield from generators.send(pgconn)
    for statement in batch:
        if statement.meanwhile:
            statement.meanwhile()

    replies = []
    for unprepared in sent:
        reply = yield from _fetch(pgconn)
        if unprepared:
            key, prepare, name = unprepared
            if key is not None:
                prepared.validate(key, prepare, name, [reply])
            if prepare is Prepare.SHOULD:  # that reply was to the Parse
                executed = yield from _fetch(pgconn)
                reply = executed if reply.status in SUCCEEDED else reply
        replies.append(reply)
    end = yield from generators.fetch(pgconn)  # this also hands notifications to the application
    if end is None or end.status != pq.ExecStatus.PIPELINE_SYNC:
        raise psycopg.OperationalError(_UNFINISHED)
    pgconn.exit_pipeline_mode()
    return replies


def _send(
    connection: Connection, query: PostgresQuery, binary: bool
) -> tuple[Key | None, Prepare, bytes] | None:
    """Gives what psycopg's record needs with the reply, if this query may yet be prepared."""
    pgconn, prepared = connection.pgconn, connection._prepared
    if query.query == b"ROLLBACK":
        # psycopg's record takes a ROLLBACK tag as its cue to deallocate everything, at a round trip's cost.
        pgconn.send_query_params(query.query, None)
        return None
    key = query.query, query.types
    if prepared.prepare_threshold is not None and (name := prepared._names.get(key)):
        prepared._names.move_to_end(key)  # psycopg evicts the least recently used
        pgconn.send_query_prepared(name, query.params, query.formats, binary)
        return None
    prepare, name = prepared.get(query)
    if prepare is Prepare.SHOULD:
        pgconn.send_prepare(name, query.query, query.types)
        pgconn.send_query_prepared(name, query.params, query.formats, binary)
    else:
        pgconn.send_query_params(query.query, query.params, query.types, query.formats, binary)
    return prepared.maybe_add_to_cache(query, prepare, name), prepare, name


def _fetch(pgconn: PGconn) -> PQGen[PGresult]:
    """One query's reply. psycopg's `fetch_many` does more than a pipeline needs, and is slower."""
    while pgconn.is_busy():
        if (yield Wait.R):
            pgconn.consume_input()
    reply = pgconn.get_result()
    # libpq ends each reply with a None. Anything else is a COPY, or the error of a broken connection.
    if reply is None or pgconn.is_busy() or pgconn.get_result() is not None:
        raise psycopg.OperationalError(_UNFINISHED)
    return reply
