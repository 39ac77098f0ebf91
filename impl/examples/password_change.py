"""Protect a password change: counted, audited, applied exactly once, and safe to repeat.

Set DATABASE_URL to an empty database, then run this file. The protection is `change_password`.
"""

import hashlib
import hmac
import os
import secrets
import uuid

from psycopg_pool import ConnectionPool

from fencepost_impl import migrations
from fencepost_impl.commands import Abort, Aborted, Command, Committed, Coordinator, Scope, drain
from fencepost_impl.counters import Counters
from fencepost_impl.errors import Refused, StoreError
from fencepost_impl.keys import KeyRing
from fencepost_impl.session import Session
from fencepost_impl.transaction import Database, Statement

HISTORY = [
    migrations.step(10, "users", "CREATE TABLE users (name text PRIMARY KEY, salt bytea, hash bytea)"),
    migrations.feature(20, "commands"),
    migrations.feature(30, "counters"),
    migrations.feature(40, "counters.ordered_windows"),
]


def change_password(
    commands: Coordinator, request_id: str, user: str, session: str, address: str, old: str, new: str
) -> str:
    def effect(db: Session) -> None:
        row = db.execute("SELECT salt, hash FROM users WHERE name = %s FOR UPDATE", [user]).row
        if row is None or not hmac.compare_digest(row[1], hashed(old, row[0])):
            raise Abort("denied")  # the attempt stays counted
        salt = secrets.token_bytes(16)
        db.execute("UPDATE users SET salt = %s, hash = %s WHERE name = %s", [salt, hashed(new, salt), user])

    command = Command(
        scope=Scope(
            id=request_id, tenant="acme", operation="identity.password.change", actor=user, user=user
        ),
        payload={"old": old, "new": new},  # only a keyed digest of it is stored
        inputs={"counters": {"session": session, "network": address}},
    )
    try:
        outcome = commands.execute(command, effect)
    except StoreError:
        return "send it again"  # with the same ID: that returns the receipt, or resumes the work
    except Refused as refusal:
        return "send it again" if refusal.code == "lease_lost" else "bad request"
    return {Committed: "changed", Aborted: "refused"}.get(type(outcome), "send it again")


def hashed(password: str, salt: bytes) -> bytes:
    """A stand-in for your password library."""
    return hashlib.scrypt(password.encode(), salt=salt, n=2**14, r=8, p=1)


def add_user(database: Database, name: str, password: str) -> None:
    salt = secrets.token_bytes(16)
    database.write(Statement("INSERT INTO users VALUES (%s, %s, %s)", [name, salt, hashed(password, salt)]))


def main() -> None:
    # An application loads its keys from its secret store, and keeps them.
    fingerprint_keys, counter_keys = (KeyRing({1: secrets.token_bytes(32)}) for _ in range(2))
    with ConnectionPool(os.environ["DATABASE_URL"]) as pool:
        database = Database(pool)
        migrations.migrate(database, HISTORY)
        commands = Coordinator(database, fingerprint_keys, [Counters(counter_keys)])
        add_user(database, "ada", "first")
        add_user(database, "bob", "first")
        ada, bob = ("ada", "ada's session", "192.0.2.1"), ("bob", "bob's session", "198.51.100.1")

        for guess in ("a", "b", "c", "d", "e", "first"):  # the sixth is right, and over the limit
            print(f"bob tries {guess}:", change_password(commands, str(uuid.uuid4()), *bob, guess, "second"))

        request_id = str(uuid.uuid4())
        print("ada:", change_password(commands, request_id, *ada, "first", "second"))
        print("ada repeats:", change_password(commands, request_id, *ada, "first", "second"))

        drain(database, lambda events: print("events:", [(each.name, each.scope.user) for each in events]))


if __name__ == "__main__":
    main()
