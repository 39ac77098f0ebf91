"""A small application for the tests of commands, counters and lockouts."""

import uuid
from contextlib import contextmanager

import pytest

from fencepost_impl import migrations
from fencepost_impl.commands import Command, Coordinator, Scope
from fencepost_impl.errors import Refused
from fencepost_impl.keys import KeyRing
from fencepost_impl.transaction import Database, Statement

OLD, NEW = b"o" * 32, b"n" * 32
KEYS, ROTATED = KeyRing({1: OLD}), KeyRing({1: OLD, 2: NEW})
PASSWORD_CHANGE = "identity.password.change"


class App:
    def __init__(self, pool, *features):
        self.database = Database(pool)
        effects = migrations.step(100, "effects", "CREATE TABLE effects (n int)")
        self.history = [*migrations.features(*features), effects]
        migrations.migrate(self.database, self.history)

    def coordinator(self, *participants, keys=KEYS):
        return Coordinator(self.database, keys, participants)

    def sql(self, text, *params):
        return self.database.write(Statement(text, params or None))[0]

    def count(self, table):
        return self.sql(f"SELECT count(*) FROM {table}").value

    def written(self):
        """The number of effects, the audited outcomes in order, and the number of events."""
        outcomes = [
            outcome for (outcome,) in self.sql("SELECT outcome FROM fencepost.audit ORDER BY at").rows
        ]
        return self.count("effects"), outcomes, self.count("fencepost.outbox")

    def end_leases(self, ago="0"):
        self.sql("UPDATE fencepost.commands SET lease_end = clock_timestamp() - %s::interval", ago)

    def wait_for_a_blocked_backend(self, unless=lambda: False):
        while not (unless() or self.sql("SELECT FROM pg_locks WHERE NOT granted").rowcount):
            pass


def command(payload=None, inputs=None, **scope):
    scope = {"id": str(uuid.uuid4()), "tenant": "acme", "operation": "app.order", "actor": "ada"} | scope
    return Command(scope=Scope(**scope), payload=payload or {}, inputs=inputs or {})


def password_change(user="ada", network="192.0.2.1", tenant="acme", **more):
    counters = {"session": f"session-of-{user}", "network": network, **more}
    return command(inputs={"counters": counters}, operation=PASSWORD_CHANGE, user=user, tenant=tenant)


def effect(session):
    session.execute("INSERT INTO effects VALUES (1)")
    return "done"


def allow(_):
    return True


@contextmanager
def refused(code):
    with pytest.raises(Refused) as caught:
        yield caught
    assert caught.value.code == code
