"""Send a batch of statements to PostgreSQL in one round trip.

psycopg's own pipeline mode adds round trips of its own, so this module drives libpq. It shares psycopg's
record of a connection's prepared statements: psycopg deallocates all of them after a rollback, and
`prepare_threshold=None` must turn ours off too. No other module touches psycopg's internals.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import psycopg
from psycopg import generators, pq
from psycopg._preparing import Key, Prepare, PrepareManager
from psycopg._queries import PostgresQuery
from psycopg.abc import Buffer, PQGen, Transformer
from psycopg.adapt import AdaptersMap, Dumper, PyFormat
from psycopg.adapt import Transformer as new_adapter
from psycopg.pq.abc import PGresult
from psycopg.waiting import Wait

Connection = psycopg.Connection[Any]
Params = Sequence[Any] | Mapping[str, Any]
Row = tuple[Any, ...]
Chore = Callable[[], object]  # computing that needs no reply, done while the server works
# An encoded statement: its text and types, its parameters, their formats, and its chore.
Query = tuple[Key, Sequence[Buffer | None] | None, Sequence[pq.Format] | None, Chore | None]
_Unprepared = tuple[Key | None, Prepare, bytes]  # what psycopg's record needs along with the reply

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
def _constant(sql: str) -> Key:
    query = PostgresQuery(new_adapter())
    query.convert(sql, None)
    return query.query, query.types


@lru_cache(maxsize=256)
def _positional(sql: str, count: int) -> tuple[bytes, list[PyFormat]]:
    """The part of converting a statement that is the same for any `count` parameters, checks included."""
    query = PostgresQuery(new_adapter())
    query.convert(sql, [None] * count)
    return query.query, query._want_formats or []


def encode(statements: Sequence[Statement], adapter: Transformer) -> list[Query]:
    """Convert a whole batch before any of it is sent, so that a bad parameter changes nothing."""
    queries: list[Query] = []
    ours = adapter is own_adapter()
    try:
        for sql, params, chore in statements:
            if params is None:
                queries.append((_constant(sql), None, None, chore))
            elif ours and isinstance(params, (tuple, list)):
                text, formats = _positional(sql, len(params))
                values = adapter.dump_sequence(params, formats)
                queries.append(((text, adapter.types or ()), values, adapter.formats, chore))
            else:
                query = PostgresQuery(adapter)
                query.convert(sql, params)
                queries.append(((query.query, query.types), query.params, query.formats, chore))
    except psycopg.DataError, UnicodeError:
        raise ValueError("PostgreSQL cannot hold a parameter, such as text with a NUL") from None
    return queries


def decode(reply: PGresult, adapter: Transformer) -> Result:
    count = reply.ntuples
    if not count:
        return Result([], reply.command_tuples or 0)
    adapter.set_pgresult(reply)
    return Result(adapter.load_rows(0, count, tuple), count)


def exchange(connection: Connection, queries: Sequence[Query], binary: bool) -> list[PGresult]:
    """One reply for each query. After a query fails, the server skips the rest.

    If this raises, nobody knows how far the server got, and a connection left mid-exchange is closed.
    """
    with connection.lock:
        try:
            return connection.wait(_exchange(connection, queries, binary))
        except BaseException:
            if not connection.closed and connection.pgconn.pipeline_status != pq.PipelineStatus.OFF:
                connection.pgconn.finish()
            raise


def _exchange(connection: Connection, queries: Sequence[Query], binary: bool) -> PQGen[list[PGresult]]:
    pgconn, prepared = connection.pgconn, connection._prepared
    yield from prepared.maintain_gen(connection)

    names = OrderedDict() if prepared.prepare_threshold is None else prepared._names
    sent: list[_Unprepared | None] = []  # an entry for each reply to come
    chores = []
    pgconn.enter_pipeline_mode()
    for key, params, formats, chore in queries:
        if name := names.get(key):
            names.move_to_end(key)  # psycopg evicts the least recently used
            pgconn.send_query_prepared(name, params, formats, binary)
            sent.append(None)
        else:
            sent += _send_unprepared(connection, (key, params, formats, chore), binary)
        if chore:
            chores.append(chore)
    pgconn.pipeline_sync()
    yield from generators.send(pgconn)
    for chore in chores:
        chore()

    replies = []
    for _ in sent:
        while pgconn.is_busy():
            if (yield Wait.R):
                pgconn.consume_input()
        reply = pgconn.get_result()
        # libpq ends each reply with a None. Anything else is a COPY, or the error of a broken connection.
        if reply is None or pgconn.is_busy() or pgconn.get_result() is not None:
            raise psycopg.OperationalError(_UNFINISHED)
        replies.append(reply)
    end = yield from generators.fetch(pgconn)  # this also hands notifications to the application
    if end is None or end.status != pq.ExecStatus.PIPELINE_SYNC:
        raise psycopg.OperationalError(_UNFINISHED)
    pgconn.exit_pipeline_mode()
    return [*_recorded(prepared, sent, replies)] if any(sent) else replies


def _send_unprepared(connection: Connection, query: Query, binary: bool) -> list[_Unprepared | None]:
    """Send a query, and prepare it if psycopg's record says so. Gives an entry for each reply to come."""
    pgconn, prepared = connection.pgconn, connection._prepared
    (text, types), params, formats, _ = query
    if text == b"ROLLBACK":
        # psycopg's record takes a ROLLBACK tag as its cue to deallocate everything, at a round trip's cost.
        pgconn.send_query_params(text, None)
        return [None]
    asked = PostgresQuery(own_adapter())
    asked.query, asked.types = text, types
    prepare, name = prepared.get(asked)
    entry = prepared.maybe_add_to_cache(asked, prepare, name), prepare, name
    if prepare is not Prepare.SHOULD:
        pgconn.send_query_params(text, params, types, formats, binary)
        return [entry]
    pgconn.send_prepare(name, text, types)
    pgconn.send_query_prepared(name, params, formats, binary)
    return [entry, None]


def _recorded(
    prepared: PrepareManager, sent: Sequence[_Unprepared | None], replies: Sequence[PGresult]
) -> Iterator[PGresult]:
    """One reply for each query, with psycopg's record told how the unprepared ones went."""
    pairs = zip(sent, replies, strict=True)
    for entry, reply in pairs:
        if entry:
            key, prepare, name = entry
            if key is not None:
                prepared.validate(key, prepare, name, [reply])
            if prepare is Prepare.SHOULD:  # that reply was to the Parse
                _, executed = next(pairs)
                reply = executed if reply.status in SUCCEEDED else reply
        yield reply
