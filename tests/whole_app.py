"""An application with every feature, on the real clock. The soak and the benchmark of scale both use it."""

import time
from contextlib import contextmanager
from datetime import timedelta

import httpx
from psycopg_pool import ConnectionPool
from valkey import Valkey

from fencepost_impl import migrations
from fencepost_impl.captcha import Captcha, Report
from fencepost_impl.commands import Command, Coordinator, Scope
from fencepost_impl.counters import CredentialPolicy
from fencepost_impl.evidence import (
    INITIATION,
    Evidence,
    PhoneReport,
    PhoneReset,
    Vault,
    participants,
    phone_policy,
)
from fencepost_impl.issuance import PostgresIssuanceRecoveryStore
from fencepost_impl.lockouts import Change, CountersWithLockouts, Lockouts, raise_epoch
from fencepost_impl.reconciler import RecoveryWorker, ensure_recovery_worker_schema
from fencepost_impl.transaction import Database
from fencepost_impl.velocity import Policy, VelocityConfig, VelocityStore
from fencepost_spec import captcha, evidence
from tests.impl.command_app import KEYS, PASSWORD_CHANGE, allow
from tests.impl.evidence_app import CLEAN, FLOW, PROFILE, RESPONSE_KEYS, SIGN_UP
from tests.impl.issuance.samples import PREPARATION, a_submission
from tests.impl.reconciler.samples import URL, confirmation

TENANT = "acme"
NAMESPACE = "app"
LIMIT = 3  # for each user, phone number and velocity subject. Every window is of 15 minutes or more
HOUR = timedelta(hours=1)
NETWORK = "192.0.2.1"

# It has no unique constraint, so that a doubled effect shows.
_EFFECTS = (
    "CREATE TABLE effects (id text, subject text, result text, at timestamptz DEFAULT clock_timestamp())"
)
HISTORY = [
    *migrations.features(
        "lockouts", "captcha", "velocity", "counters.mfa_completion", "counters.ordered_windows"
    ),
    migrations.step(100, "effects", _EFFECTS),
]
EFFECT = "INSERT INTO effects (id, subject, result) VALUES (%s, %s, gen_random_uuid()) RETURNING result"

_COUNTED = {"window_us": 15 * 60 * 10**6, "limit": LIMIT, "limits": {"network": 10**9, "tenant": 10**9}}


class Provider:
    def policy(self, record):
        return True

    def prepare(self, record):
        return PREPARATION

    def sign(self, record):
        return a_submission(record.request_id)

    def broadcast(self, record, submission):
        """The gateway confirms whatever it is asked about."""

    def publish(self, record, session):
        session.execute(EFFECT, [record.request_id, record.request_id])


class WholeApp:
    def __init__(self, pool, valkey, lease):
        self.pool, self.database = pool, Database(pool)
        self.journal = PostgresIssuanceRecoveryStore(pool)
        gateway = httpx.MockTransport(lambda request: httpx.Response(200, json=confirmation()))
        self.worker = RecoveryWorker(pool, Provider(), URL, transport=lambda: gateway)

        vault = Vault(KEYS, RESPONSE_KEYS)
        issuers = [
            PhoneReset(vault, phone_policy(KEYS, **_COUNTED), lambda scope, phone: PhoneReport(**CLEAN)),
            Captcha(vault, KEYS, [PROFILE], _solved, signals={SIGN_UP: ["captcha"]}),
        ]
        counters = CountersWithLockouts(KEYS, credential=CredentialPolicy(**_COUNTED))
        self.commands = Coordinator(self.database, KEYS, [counters, *participants(*issuers)], lease)
        policies = {"admission": allow, "disclosure": allow}
        self.evidence = Evidence(self.database, self.commands, issuers, **policies)
        self.lockouts = Lockouts(self.database, self.commands, counters, max_duration=HOUR, **policies)

        login = Policy("login", HOUR, {"subject": LIMIT, "tenant": 10**9})
        config = VelocityConfig(
            namespace=NAMESPACE,
            journal_key=b"j" * 32,
            keys=KEYS,
            policies=[login],
            lease=lease,
            never_used=True,
        )
        self.velocity = VelocityStore(self.database, valkey, config)

    def install(self):
        migrations.migrate(self.database, HISTORY)
        ensure_recovery_worker_schema(self.pool)
        raise_epoch(self.database, TENANT, "admin")
        while self.velocity.supervise(TENANT, "installer").did != "activated":
            pass

    def execute(self, command, subject):
        """Its effect is a row about `subject`, and its result is random, so that a second run shows."""
        return self.commands.execute(command, effect(command, subject))

    def consumer(self, id, kind, issuing, request, issued):
        """The command that spends what was issued for this request."""
        scope = a_scope(id, request["operation"], flow=issuing.flow)
        claim = self.evidence.precheck(scope, kind, issued.reference, request["context"])
        return Command(scope=scope, inputs={kind: {"claim": claim, "context": request["context"]}})

    def log_in(self, id, subject):
        return self.velocity.attempt(TENANT, "login", id, {"subject": subject, "tenant": TENANT})


@contextmanager
def whole_app(dsn, valkey_url, lease=timedelta(seconds=60), **connection):
    with (
        ConnectionPool(dsn, min_size=1, max_size=2, timeout=10, kwargs=connection) as pool,
        Valkey.from_url(valkey_url, socket_timeout=10) as valkey,
    ):
        yield WholeApp(pool, valkey, lease)


def effect(command, subject):
    return lambda session: session.execute(EFFECT, [command.scope.id, subject]).value


def a_scope(id, operation, **names):
    return Scope(id=id, tenant=TENANT, operation=operation, actor="web", **names)


def order(id, user=None):
    return Command(scope=a_scope(id, "app.order", user=user))


def password_change(id, user):
    counters = {"session": user, "network": NETWORK}
    return Command(scope=a_scope(id, PASSWORD_CHANGE, user=user), inputs={"counters": counters})


def lockout(id, user):
    names = {"id": id, "tenant": TENANT, "actor": "admin", "user": user, "operation": PASSWORD_CHANGE}
    return Change(**names, action="start", expected_version=0, duration_us=HOUR.seconds * 10**6)


def phone_request(id, number, operation=INITIATION):
    """The scope and the request. The scope's flow names what is limited, as in `captcha_request`."""
    phone = f"+1{number:010}"
    context = {"phone": phone, "preauth": "preauth", "network": NETWORK, "device": phone}
    return a_scope(id, evidence.ISSUE, flow=f"phone-{number}"), {"operation": operation, "context": context}


def captcha_request(id, number):
    request = {"operation": SIGN_UP, "context": FLOW, "profile": PROFILE.name, "token": f"solved-{number}"}
    return a_scope(id, captcha.ISSUE, flow=f"token-{number}"), request


def _solved(scope, profile, token):
    return Report(solved=True, hostname=profile.hostname, solved_at_us=time.time_ns() // 1000)
