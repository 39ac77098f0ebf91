"""The tally driver's `add` on bare libpq. Like isolationtester, it knows its statements beforehand.

It waits for each statement's reply, unless its argument is `pipeline`.
"""

import os
import sys

import orjson
import psycopg

ADD = {
    b"begin": b"BEGIN",
    b"lock": b"SELECT count FROM tally WHERE key = 'a' FOR UPDATE",
    b"write": b"UPDATE tally SET count = count + 1 WHERE key = 'a'"
    b" RETURNING count, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint",
    b"commit": b"COMMIT",
}
SETUP = b"CREATE TABLE tally (key text PRIMARY KEY, count int); INSERT INTO tally VALUES ('a', 0)"


def pipelined():
    libpq.enter_pipeline_mode()
    for name in ADD:
        libpq.send_query_prepared(name, None)
    libpq.pipeline_sync()
    results = [(libpq.get_result(), libpq.get_result())[0] for _ in ADD]
    libpq.get_result()  # for the Sync
    libpq.exit_pipeline_mode()
    return results


def stepwise():
    return [libpq.exec_prepared(name, None) for name in ADD]


def add():
    _, _, written, committed = pipelined() if sys.argv[1:] == ["pipeline"] else stepwise()
    assert committed.command_status == b"COMMIT"
    return {"count": int(written.get_value(0, 0)), "at": int(written.get_value(0, 1))}


def say(**message):
    os.write(1, orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE))


say(protocol=1, suites={"tally": {}})
libpq = None
for call in map(orjson.loads, sys.stdin.buffer):
    if not libpq:
        libpq = psycopg.pq.PGconn.connect(b"host=" + os.environb[b"FENCEPOST_SOCKET_HOST"])
        if call["op"] == "setup":
            libpq.exec_(SETUP)
        for name, statement in {**ADD, b"reset": b"UPDATE tally SET count = 0"}.items():
            libpq.prepare(name, statement)
    if call["op"] == "reset":
        libpq.exec_prepared(b"reset", None)
    say(id=call["id"], ok=add() if call["op"] == "add" else None)
