"""The tally driver on asyncpg, which prepares with Flush. The argument is the locking clause."""

import asyncio
import json
import sys

import asyncpg

WRITE = """UPDATE tally SET count = $1 WHERE key = $2
RETURNING (extract(epoch FROM clock_timestamp()) * 1e6)::bigint"""


async def answer(db, op, key=None):
    if op == "setup":
        await db.execute("CREATE TABLE tally (key text PRIMARY KEY, count int)")
    elif op == "reset":
        await db.execute("DELETE FROM tally; INSERT INTO tally VALUES ('a', 0), ('b', 0)")
    elif op == "read":
        return await db.fetchval("SELECT count FROM tally WHERE key = $1", key)
    elif op == "add":
        async with db.transaction():
            count = await db.fetchval(f"SELECT count + 1 FROM tally WHERE key = $1 {sys.argv[1]}", key)
            return {"count": count, "at": await db.fetchval(WRITE, count, key)}
    return None


async def main():
    print(json.dumps({"protocol": 1, "suites": {"tally": {}}}), flush=True)
    db = None
    for call in map(json.loads, sys.stdin):
        if db is None or db.is_closed() or call["op"] == "restart":
            db = await asyncpg.connect(server_settings={"statement_timeout": "1"})
        try:
            said = {"ok": await answer(db, call["op"], **call["args"])}
        except asyncpg.PostgresError, asyncpg.InterfaceError, OSError:
            said = {"unknown": True}
        print(json.dumps({"id": call["id"], **said}), flush=True)


asyncio.run(main())
