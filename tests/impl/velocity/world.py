"""A store on real servers, with ways to interrupt a Valkey command and to make stored times older."""

import itertools
from dataclasses import replace
from datetime import timedelta

import pytest
import valkey

from fencepost_impl.errors import Refused
from fencepost_impl.keys import KeyRing
from fencepost_impl.transaction import Statement
from fencepost_impl.velocity import Policy, VelocityConfig, VelocityStore
from fencepost_impl.velocity.journal import RECORD_COLUMNS, Journal

TENANT = "acme"
MINUTE_US = 60_000_000
LOGIN = Policy("login", timedelta(minutes=10), {"user": 3, "network": 5})
OLD_KEY, NEW_KEY = b"o" * 32, b"n" * 32
CONFIG = VelocityConfig(
    namespace="test", journal_key=b"j" * 32, keys=KeyRing({1: OLD_KEY}), policies=[LOGIN], never_used=True
)


def refused(code):
    return pytest.raises(Refused, match=f"^{code}: ")


def cut():
    raise valkey.ConnectionError("cut by the test")


class Line:
    """Runs `before` or `after` once, around the next script, and keeps each script's arguments."""

    def __init__(self, socket_path, **options):
        self.before = self.after = None
        self.sent = []
        line = self

        class Connection(valkey.UnixDomainSocketConnection):
            in_script = False

            def send_command(self, *args, **kwargs):
                self.in_script = args[0] == "EVAL"
                if self.in_script:
                    line.sent.append(args)
                    line._fire("before")
                super().send_command(*args, **kwargs)

            def read_response(self, *args, **kwargs):
                reply = super().read_response(*args, **kwargs)
                if self.in_script:
                    line._fire("after")
                return reply

        pool = valkey.ConnectionPool(Connection, path=socket_path, socket_timeout=60, **options)
        self.client = valkey.Valkey.from_pool(pool)

    def _fire(self, name):
        action = getattr(self, name)
        setattr(self, name, None)
        if action:
            action()


class World:
    def __init__(self, database, server, line):
        self.database = database
        self.server = server
        self.line = line
        self.journal = Journal(CONFIG, TENANT)
        self._ids = itertools.count()
        self.configure()

    def configure(self, **changes):
        self.store = VelocityStore(self.database, self.line.client, replace(CONFIG, **changes))

    def attempt(self, attempt_id=None, user="ann", network="198.51.100.7"):
        attempt_id = attempt_id or f"fresh-{next(self._ids)}"
        return self.store.attempt(TENANT, "login", attempt_id, {"user": user, "network": network})

    def count(self, user="ann"):
        """Make one more attempt, and give the user's count with it."""
        return self.attempt(user=user).windows["user"].attempts

    def step(self, owner="first"):
        return self.store.supervise(TENANT, owner)

    def recover(self, owner="first"):
        """Step until the lane is activated, and give what each step did."""
        steps = []
        while "activated" not in steps:
            assert len(steps) < 50, steps
            steps.append(self.step(owner).did)
        return steps

    def flush(self):
        self.line.client.flushall()

    def sql(self, text, *params):
        return self.database.write(Statement(text, params))[0]

    def tables(self):
        return [
            self.sql(f"SELECT * FROM fencepost.velocity_{name} ORDER BY seal").rows
            for name in ("lane", "journal")
        ]

    def lane(self):
        return self.journal.open_lane(*self.database.read(self.journal.clock_and_lane())[0].rows)[1]

    def age_lane(self, micros):
        """Leave the lane as it would be had it been written that much earlier."""
        lane = self.lane()
        warm_at_us = lane.warm_at_us and lane.warm_at_us - micros
        older = lane._replace(lease_end_us=lane.lease_end_us - micros, warm_at_us=warm_at_us)
        self.database.write(self.journal.save_lane(older))

    def age_records(self, micros):
        found = self.sql(f"SELECT {RECORD_COLUMNS} FROM fencepost.velocity_journal")
        for record in self.journal.open_records(found):
            aged = record._replace(expires_us=record.expires_us - micros)
            self.database.write(self.journal.update(self.journal.sealed(aged)))

    def abandon(self, attempt_id, *, debited, **values):
        """Leave an attempt pending, as if its process had died just before or after the debit."""

        def die():
            raise SystemExit

        setattr(self.line, "after" if debited else "before", die)
        with pytest.raises(SystemExit):
            self.attempt(attempt_id, **values)
