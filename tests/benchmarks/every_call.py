"""Tours that between them make every public call that reaches a store. `timed(call, ...)` makes one."""

from datetime import timedelta
from functools import wraps

from fencepost_impl import captcha, counters, evidence, migrations, upkeep
from fencepost_impl.commands import Aborted, Command, Committed, Coordinator, Handle, Passed, drain
from fencepost_impl.issuance import TransactionalIssuanceRecoveryStore, ensure_issuance_recovery_schema
from fencepost_impl.lockouts import raise_epoch
from fencepost_impl.reconciler import ensure_recovery_worker_schema
from fencepost_impl.transaction import Statement
from tests import whole_app as whole
from tests.impl.command_app import KEYS, PASSWORD_CHANGE, ROTATED, allow
from tests.impl.issuance.samples import an_input, lifecycle
from tests.whole_app import TENANT

BATCH = 5  # rows that a pruning call takes on
NOW, MONTH, YEARS = timedelta(0), timedelta(days=30), timedelta(days=1000)

_LAPSE = "UPDATE fencepost.evidence SET expires_at = now() - interval '1 second' WHERE id = %s"


def _id(kind, n):
    """Spread among the seeded IDs."""
    return f"{n * 40503 % 65536:04x}-{kind}-{n:012}"


def issuance(app, timed, n):
    journal, id = app.journal, _id("request", n)
    timed(journal.reserve, an_input(id))
    record = timed(journal.claim, id)
    *steps, complete = lifecycle(id)
    for action in steps:
        record = timed(journal.advance, record, action, label="transition")
    timed(journal.get, id)
    with app.pool.connection() as connection, connection.transaction():
        store = TransactionalIssuanceRecoveryStore(connection)
        timed(store.advance, record, complete, label="transition, caller's transaction")
    timed(ensure_issuance_recovery_schema, app.pool)


def reconciler(app, timed, n):
    app.journal.reserve(an_input(_id("due", n)))
    assert timed(app.worker.turn).request_id == _id("due", n)
    assert timed(app.worker.flags, limit=BATCH)
    assert timed(app.worker.clear_flag, app.worker.flags(limit=1)[0].request_id)
    timed(ensure_recovery_worker_schema, app.pool)


def commands(app, timed, n):
    commands, command = app.commands, whole.order(_id("order", n), user=_id("user", n))
    handle = timed(commands.reserve, command)
    assert isinstance(timed(commands.work, handle, whole.effect(command, "")), Committed)
    assert isinstance(timed(commands.execute, command, None, label="execute, a repeat"), Committed)
    assert timed(commands.matches, command)
    for call in (commands.lookup, commands.admit):
        assert isinstance(timed(call, command.scope, allow), Committed)
    assert timed(commands.anonymise, TENANT, command.scope.user).changed == 1

    hasty = Coordinator(app.database, KEYS, lease=timedelta(microseconds=1))
    recovered, swept = whole.order(_id("recovered", n)), whole.order(_id("swept", n))
    for lapsing in (recovered, swept):
        hasty.reserve(lapsing)
    assert timed(hasty.reserve, swept, label="reserve, a takeover").generation == 2
    assert isinstance(timed(commands.recover, recovered.scope, allow), Aborted)
    timed(commands.stuck)
    assert timed(commands.sweep, abandon_after=NOW).aborted == [swept.scope.id]
    assert timed(commands.prune, MONTH, BATCH) == BATCH
    assert timed(drain, app.database, lambda events: None, BATCH) == BATCH
    assert timed(commands.keys_in_use) == [1]


def counting(app, timed, n):
    database, user = app.database, _id("user", n)
    command = whole.password_change(_id("counted", n), user)
    handle = timed(app.commands.reserve, command, label="reserve, counted")
    assert isinstance(handle, Handle)
    assert isinstance(
        timed(app.commands.work, handle, whole.effect(command, ""), label="work, counted"), Committed
    )
    guess = Command(
        scope=whole.a_scope(_id("probe", n), "identity.mfa.totp-verify", flow=user),
        payload={"cookie": user, "code": "1"},
        inputs={"counters": {"subject": user, "capability": user, "network": whole.NETWORK}},
    )
    assert timed(app.commands.probe, guess, allow) == Passed()

    assert timed(counters.prune_windows, database, TENANT, PASSWORD_CHANGE, BATCH) == BATCH
    # Retiring reads all that one tenant's operation holds, so this is another tenant's.
    timed(counters.record_keys, database, ROTATED, user, PASSWORD_CHANGE)
    timed(counters.users_of_key, database, 2)
    timed(counters.retire_key, database, user, PASSWORD_CHANGE, 1)


def lockouts(app, timed, n):
    change = whole.lockout(_id("lockout", n), _id("locked", n))
    timed(raise_epoch, app.database, TENANT, "admin")
    for call in (app.lockouts.change, app.lockouts.recover):
        assert isinstance(timed(call, change), Committed)
    assert timed(app.lockouts.current, TENANT, PASSWORD_CHANGE, change.user)


def one_use(app, timed, n):
    for kind, asking in (("phone_reset", whole.phone_request), ("captcha", whole.captcha_request)):
        scope, request = asking(_id(kind, n), 2 * n)
        issued = timed(app.evidence.issue, scope, request, label=f"issue, {kind}")
        assert timed(app.evidence.disclose, scope) == issued
        command = app.consumer(_id(f"{kind}-consumer", n), kind, scope, request, issued)
        timed(app.evidence.precheck, command.scope, kind, issued.reference, request["context"])
        spent = timed(app.commands.execute, command, whole.effect(command, ""), label=f"execute, {kind}")
        assert isinstance(spent, Committed)

    database = app.database
    assert timed(evidence.revoke, database, TENANT, _id("phone_reset-consumer", n)) == "revoked"  # its grant
    unused = whole.captcha_request(_id("unused", n), 2 * n + 1)
    app.evidence.issue(*unused)
    database.write(Statement(_LAPSE, [unused[0].id]))
    assert timed(evidence.expire, database, BATCH) == [unused[0].id]
    assert len(timed(evidence.erase, database, BATCH)) == BATCH
    for prune in (evidence.prune_records, evidence.prune_attempts, captcha.prune_tokens):
        assert len(timed(prune, database, MONTH, BATCH)) == BATCH
    assert timed(evidence.record_keys, database) == ([1], [1])
    timed(evidence.retire_record_key, database, "keys", n + 2)
    counters.record_keys(database, ROTATED, f"tenant-{n}", "captcha:turnstile:site", ring="captcha")
    timed(captcha.retire_token_key, database, f"tenant-{n}", "turnstile", "site", 1)


def velocity(app, timed, n):
    store, id = app.velocity, _id("login", n)
    while not (status := store.status(TENANT)).healthy:
        store.supervise(TENANT, "installer")
    assert timed(store.supervise, TENANT, status.owner).did == "renewed"
    assert timed(store.attempt, TENANT, "login", id, {"subject": id, "tenant": TENANT})
    assert timed(store.find, TENANT, id)
    assert timed(store.status, TENANT).healthy
    assert timed(store.prune, TENANT, BATCH) == BATCH
    assert timed(store.invalidate, TENANT)
    while timed(store.supervise, TENANT, status.owner, label="supervise, recovering").did != "activated":
        pass


def operating(app, timed, n):
    for call in (migrations.migrate, migrations.status):
        timed(call, app.database, whole.HISTORY)
    timed(migrations.installed, app.database)
    timed(migrations.require, app.database, "commands")
    timed(_listed(upkeep.status), app.database)
    timed(_listed(upkeep.sweep), app.database, upkeep.Retention(keep=YEARS), label="sweep, nothing due")


def _listed(lines):
    return wraps(lines)(lambda *args: list(lines(*args)))


TOURS = [issuance, reconciler, commands, counting, lockouts, one_use, velocity, operating]
