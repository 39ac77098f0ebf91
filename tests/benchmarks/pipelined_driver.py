"""The tally driver's `add` on bare libpq. Like isolationtester, it knows its statements beforehand."""

import json
import sys

import psycopg

ADD = [
    b"BEGIN",
    b"SELECT count FROM tally WHERE key = 'a' FOR UPDATE",
    b"UPDATE tally SET count = count + 1 WHERE key = 'a'"
    b" RETURNING count, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint",
    b"COMMIT",
]
RESET = b"UPDATE tally SET count = 0"


def add():
    libpq.enter_pipeline_mode()
    for statement in ADD:
        libpq.send_query_prepared(statement[:3], None)
    libpq.pipeline_sync()
    results = [(libpq.get_result(), libpq.get_result())[0] for _ in ADD]
    libpq.get_result()  # for the Sync
    libpq.exit_pipeline_mode()
    assert results[3].command_status == b"COMMIT"
    return {"count": int(results[2].get_value(0, 0)), "at": int(results[2].get_value(0, 1))}


def say(**message):
    sys.stdout.write(json.dumps(message) + "\n")
    sys.stdout.flush()


say(protocol=1, suites={"tally": {}})
libpq = None
for call in map(json.loads, sys.stdin):
    if not libpq:
        libpq = psycopg.pq.PGconn.connect(b"")
        if call["op"] == "setup":
            libpq.exec_(
                b"CREATE TABLE tally (key text PRIMARY KEY, count int); INSERT INTO tally VALUES ('a', 0)"
            )
        for statement in (*ADD, RESET):
            libpq.prepare(statement[:3] if statement in ADD else b"reset", statement)
    if call["op"] == "reset":
        libpq.exec_prepared(b"reset", None)
    say(id=call["id"], ok=add() if call["op"] == "add" else None)
