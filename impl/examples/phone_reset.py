"""Reset a password by phone: a CAPTCHA, evidence about the number, a one-time code, and the new password.

Set DATABASE_URL to an empty database, then run this file. The two endpoints are `Resets.initiate` and
`Resets.complete`. The providers and the text message are stand-ins.
"""

import hashlib
import os
import secrets
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from psycopg_pool import ConnectionPool

from fencepost_impl import migrations
from fencepost_impl.captcha import Captcha, Profile, Report
from fencepost_impl.clock import to_micros
from fencepost_impl.commands import Command, Committed, Coordinator, Effect, Scope, drain
from fencepost_impl.errors import Refused
from fencepost_impl.evidence import (
    COMPLETION,
    INITIATION,
    Disclosure,
    Evidence,
    Issued,
    PhoneReport,
    PhoneReset,
    Vault,
    participants,
    phone_policy,
)
from fencepost_impl.keys import KeyRing
from fencepost_impl.session import Session
from fencepost_impl.transaction import Database, Statement

HISTORY = [
    migrations.step(10, "users", "CREATE TABLE users (phone text PRIMARY KEY, salt bytea, hash bytea)"),
    migrations.feature(20, "commands"),
    migrations.feature(30, "counters"),
    migrations.feature(40, "evidence"),
    migrations.feature(50, "captcha"),
    migrations.feature(60, "counters.ordered_windows"),
]
PROFILE = Profile(name="reset", provider="turnstile", site="site-1", hostname="example.com", action="reset")


@dataclass(frozen=True)
class Visitor:
    """What the server has verified about an anonymous browser."""

    flow: str
    preauth: str = field(repr=False)
    network: str = field(repr=False)
    device: str = field(repr=False)

    def scope(self, request_id: str, operation: str) -> Scope:
        """A request makes several commands. Deriving their IDs from its own lets it be sent again."""
        id = hashlib.sha256(f"{request_id} {operation}".encode()).hexdigest()
        return Scope(
            id=id, tenant="acme", operation=operation, actor="web", actor_kind="service", flow=self.flow
        )


class Resets:
    """After a `StoreError` or the refusal `lease_lost`, the browser sends the same request again."""

    def __init__(self, database: Database, send_code: Callable[[str, str], None]) -> None:
        # An application loads its keys from its secret store, and keeps them.
        fingerprints, seals, responses, attempts, tokens = (
            KeyRing({1: secrets.token_bytes(32)}) for _ in range(5)
        )
        vault = Vault(seals, responses)
        issuers = [
            Captcha(vault, tokens, [PROFILE], verify_token, signals={INITIATION: ["captcha"]}),
            PhoneReset(vault, phone_policy(attempts), assess_number),
        ]
        self._commands = Coordinator(database, fingerprints, participants(*issuers))
        self._evidence = Evidence(database, self._commands, issuers, admission=is_web, disclosure=is_web)
        self._send_code = send_code

    def initiate(self, request_id: str, visitor: Visitor, phone: str, challenge: str, token: str) -> str:
        """Sends a code to the phone, and returns the grant's reference for the browser to keep."""
        scope = visitor.scope(request_id, INITIATION)
        flow = {
            "kind": "pre_auth",
            "challenge": challenge,
            "request": hashlib.sha256(f"reset {phone}".encode()).hexdigest(),
            "preauth": visitor.preauth,
        }
        request = {"operation": INITIATION, "context": flow, "profile": "reset", "token": token}
        solved = issued(
            self._evidence.issue(visitor.scope(request_id, "identity.risk.captcha-issue"), request)
        )
        inputs = {
            "captcha": self._input(scope, "captcha", solved.reference, flow),
            "phone_reset": self._phone_input(request_id, visitor, scope, phone),
        }
        self._run(Command(scope=scope, inputs=inputs), lambda _: None)

        grant = issued(self._evidence.disclose(scope))
        assert grant.code
        self._send_code(phone, grant.code)  # after the commit; a repeat sends the same code
        return grant.reference

    def complete(
        self, request_id: str, visitor: Visitor, phone: str, grant: str, code: str, password: str
    ) -> None:
        def set_password(db: Session) -> None:
            salt = secrets.token_bytes(16)
            db.execute(
                "UPDATE users SET salt = %s, hash = %s WHERE phone = %s",
                [salt, hashed(password, salt), phone],
            )

        scope = visitor.scope(request_id, COMPLETION)
        inputs = {
            "reset_grant": {**self._input(scope, "reset_grant", grant, {"phone": phone}), "code": code},
            "phone_reset": self._phone_input(
                request_id, visitor, scope, phone
            ),  # the number is assessed again
        }
        self._run(Command(scope=scope, payload={"password": password}, inputs=inputs), set_password)

    def _phone_input(self, request_id: str, visitor: Visitor, consumer: Scope, phone: str) -> dict[str, Any]:
        context = {
            "phone": phone,
            "preauth": visitor.preauth,
            "network": visitor.network,
            "device": visitor.device,
        }
        scope = visitor.scope(request_id, "identity.risk.evaluate")
        clean = issued(self._evidence.issue(scope, {"operation": consumer.operation, "context": context}))
        return self._input(consumer, "phone_reset", clean.reference, context)

    def _input(self, consumer: Scope, kind: str, reference: str, context: dict[str, str]) -> dict[str, Any]:
        return {"claim": self._evidence.precheck(consumer, kind, reference, context), "context": context}

    def _run(self, command: Command, effect: Effect) -> None:
        outcome = self._commands.execute(command, effect)
        if not isinstance(outcome, Committed):
            raise Refused(type(outcome).__name__.lower())  # aborted; or pending, so send it again later


def issued(disclosure: Disclosure) -> Issued:
    if not isinstance(disclosure, Issued):
        raise Refused(type(disclosure).__name__.lower())
    return disclosure


def is_web(scope: Scope) -> bool:
    """A stand-in for your authorisation."""
    return scope.actor == "web"


def verify_token(scope: Scope, profile: Profile, token: str) -> Report:
    """A stand-in for the CAPTCHA provider's verification call. It accepts a token any number of times."""
    now = to_micros(datetime.now(UTC))
    return Report(solved=token.startswith("solved"), hostname="example.com", action="reset", solved_at_us=now)


def assess_number(scope: Scope, phone: str) -> PhoneReport:
    """A stand-in for the carrier's look-up."""
    return PhoneReport(clean=True, sim_swap=False, recycled=False, carrier_risk=False)


def hashed(password: str, salt: bytes) -> bytes:
    """A stand-in for your password library."""
    return hashlib.scrypt(password.encode(), salt=salt, n=2**14, r=8, p=1)


def attempt(what: str, endpoint: Callable[..., Any], *args: Any) -> Any:
    try:
        answer = endpoint(*args)
    except Refused as refusal:
        print(f"{what}: {refusal.code}")
        return None
    print(f"{what}: done")
    return answer


def new_id() -> str:
    return str(uuid.uuid4())


def main() -> None:
    phone, inbox = "+12025550123", dict[str, str]()
    ada = Visitor(flow=new_id(), preauth=new_id(), network="192.0.2.1", device=new_id())
    with ConnectionPool(os.environ["DATABASE_URL"]) as pool:
        database = Database(pool)
        migrations.migrate(database, HISTORY)
        database.write(Statement("INSERT INTO users (phone) VALUES (%s)", [phone]))
        resets = Resets(database, inbox.__setitem__)

        attempt("an unsolved CAPTCHA", resets.initiate, new_id(), ada, phone, "challenge-1", "a guess")
        grant = attempt("a solved one", resets.initiate, new_id(), ada, phone, "challenge-1", "solved-1")
        attempt("the same token again", resets.initiate, new_id(), ada, phone, "challenge-2", "solved-1")
        attempt("a wrong code", resets.complete, new_id(), ada, phone, grant, "wrong", "second")
        attempt(
            "the right code, too late", resets.complete, new_id(), ada, phone, grant, inbox[phone], "second"
        )

        grant = attempt("a new CAPTCHA", resets.initiate, new_id(), ada, phone, "challenge-3", "solved-2")
        request = (new_id(), ada, phone, grant, inbox[phone], "second")
        attempt("the new code", resets.complete, *request)
        attempt("the same request again", resets.complete, *request)
        attempt("the code once more", resets.complete, new_id(), ada, phone, grant, inbox[phone], "third")

        salt, hash = database.read(Statement("SELECT salt, hash FROM users"))[0].rows[0]
        print("the password is 'second':", hash == hashed("second", salt))
        drain(database, lambda events: print("completions:", sum(each.name == COMPLETION for each in events)))


if __name__ == "__main__":
    main()
