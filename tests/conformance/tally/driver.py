"""A counter in a few lines of psycopg, for testing the harness. Arguments name its flaws and its protocol."""

import json
import os
import sys

import psycopg

FLAGS = set(sys.argv[1:])
HOST = os.environ["FENCEPOST_SOCKET_HOST" if "unix" in FLAGS else "PGHOST"]
# The sleep only widens the gap between the read and the write.
RACY_FUNCTION = """CREATE FUNCTION add(k text, OUT n int, OUT at bigint) LANGUAGE plpgsql AS $$ BEGIN
    SELECT count + 1, extract(epoch FROM now()) * 1e6 INTO n, at FROM tally WHERE key = k;
    PERFORM pg_sleep(0.005);
    UPDATE tally SET count = n WHERE key = k;
END $$"""


class Tally:
    db = None
    private = False

    def restart(self):
        if self.db:
            self.db.close()
        self.db, self.private = None, False

    def run(self, *statements):
        """Run (sql, parameters) pairs and return the first row of the last."""
        if not self.db or self.db.closed:
            if self.private:
                raise psycopg.OperationalError
            cursor = psycopg.ClientCursor if "simple" in FLAGS else psycopg.Cursor
            self.db = psycopg.connect(host=HOST, autocommit=True, cursor_factory=cursor)
        if "pipeline" in FLAGS:
            with self.db.pipeline():
                cursors = [self.db.execute(*statement) for statement in statements]
        else:
            cursors = [self.db.execute(*statement) for statement in statements]
        self.tag = cursors[-1].statusmessage
        return cursors[-1].fetchone() if cursors[-1].description else None

    def setup(self):
        self.run(["CREATE TABLE tally (key text PRIMARY KEY, count int)"], [RACY_FUNCTION])

    def configure(self):
        pass

    def reset(self):
        self.run(["INSERT INTO tally VALUES ('a', 0), ('b', 0) ON CONFLICT (key) DO UPDATE SET count = 0"])

    def sql(self, statements):
        return str(self.run(*([statement] for statement in statements)))

    def read(self, key):
        return self.run(["SELECT count FROM tally WHERE key = %s", [key]])[0]

    def add(self, key):
        if "function" in FLAGS:
            try:
                return dict(zip(("count", "at"), self.run(["SELECT * FROM add(%s)", [key]]), strict=True))
            except psycopg.Error:
                raise Unknown from None
        lock = "" if "unlocked" in FLAGS else "FOR UPDATE"
        clock = "CURRENT_TIMESTAMP" if "stale" in FLAGS else "clock_timestamp()"
        timeouts = [] if "lean" in FLAGS else [["SET LOCAL lock_timeout = '1ms'"]]
        begin = [] if self.private else [["BEGIN"], *timeouts]
        (count,) = self.run(*begin, [f"SELECT count FROM tally WHERE key = %s {lock}", [key]])
        micros = f"(extract(epoch FROM {clock}) * 1e6)::bigint"
        write = f"UPDATE tally SET count = %s WHERE key = %s RETURNING {micros}"
        (at,) = self.run([write, [count + 1, key]])
        if not self.private:
            self.commit()
        return {"count": count + 1, "at": at}

    def begin(self):
        self.run(["BEGIN"])
        self.private = True

    def commit(self):
        try:
            self.run(["COMMIT"])
        except psycopg.Error:
            raise Unknown from None
        finally:
            self.private = False
        if self.tag != "COMMIT":
            raise psycopg.OperationalError

    def rollback(self):
        self.private = False
        self.run(["ROLLBACK"])


class Unknown(Exception):
    pass


def say(**message):
    print(json.dumps(message), flush=True)


tally = Tally()
say(protocol=1, suites={"tally": {"optional": [] if "minimal" in FLAGS else ["begin"]}})
for line in sys.stdin:
    call = json.loads(line)
    try:
        say(id=call["id"], ok=getattr(tally, call["op"])(**call["args"]))
    except Unknown:
        say(id=call["id"], unknown=True)
    except psycopg.Error as error:
        if not tally.private:
            tally.restart()
        say(id=call["id"], error="unavailable", detail=error.sqlstate or "")
