import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import pytest
from psycopg_pool import ConnectionPool

from fencepost_impl.commands import Aborted, Committed, Coordinator, Pending
from fencepost_impl.counters import CredentialPolicy, prune_windows, retire_key
from fencepost_impl.errors import Unavailable
from fencepost_impl.keys import KeyRing
from fencepost_impl.lockouts import Change, CountersWithLockouts, Lockouts, raise_epoch
from fencepost_impl.transaction import Database
from tests.impl.command_app import (
    KEYS,
    NEW,
    PASSWORD_CHANGE,
    ROTATED,
    App,
    allow,
    effect,
    password_change,
    refused,
)
from tests.impl.relay import Relay

DONE, DENIED, CONFLICT = Committed("done"), Aborted("denied"), Aborted("conflict")
HOUR_US = 3600 * 10**6


@pytest.fixture
def app(pool):
    app = App(pool, "lockouts")
    raise_epoch(app.database, "acme", "root")
    return app


def executor(app, keys=KEYS, **options):
    counters = CountersWithLockouts(keys)
    options = {"admission": allow, "disclosure": allow, "max_duration": timedelta(hours=1)} | options
    return Lockouts(app.database, app.coordinator(counters), counters, **options)


def start(version=0, **fields):
    names = {"tenant": "acme", "actor": "root", "user": "ada", "operation": PASSWORD_CHANGE}
    what = {"id": str(uuid.uuid4()), "action": "start", "expected_version": version, "duration_us": HOUR_US}
    return Change(**names | what | fields)


def end(version):
    return start(version, action="end", duration_us=None)


def attempt(app, user="ada", keys=KEYS, effect=effect):
    return app.coordinator(CountersWithLockouts(keys)).execute(password_change(user), effect)


def test_a_lockout_holds_one_user_through_rotation_and_new_windows_until_it_is_ended(app):
    first = start()
    started = executor(app).change(first).result
    assert (started["version"], started["expires_us"] - started["start_us"]) == (1, HOUR_US)
    assert (attempt(app), attempt(app, "bob")) == (DENIED, DONE)
    app.sql("UPDATE fencepost.counter_windows SET ends_at = clock_timestamp()")
    assert attempt(app, keys=ROTATED) == DENIED
    assert executor(app).change(end(1)) == CONFLICT  # its ring has missed the rotation

    rotated = executor(app, ROTATED)
    ended = rotated.change(end(1)).result
    assert ended == started | {"version": 2, "ended_us": ended["ended_us"]} and ended["ended_us"]
    assert attempt(app, keys=ROTATED) == DONE
    assert [rotated.current("acme", PASSWORD_CHANGE, user) for user in ("ada", "bob")] == [ended, None]
    assert rotated.change(first) == rotated.recover(first) == Committed(started)


def test_a_wrong_ring_does_not_read_as_no_lockout(app):
    assert executor(app).current("acme", PASSWORD_CHANGE, "ada") is None
    started = executor(app).change(start()).result
    for wrong in (KeyRing({1: NEW}), KeyRing({2: NEW})):
        with pytest.raises(Unavailable, match="counter keys"):
            executor(app, wrong).current("acme", PASSWORD_CHANGE, "ada")
    for ring in (ROTATED, KEYS):  # reading records no key
        assert executor(app, ring).current("acme", PASSWORD_CHANGE, "ada") == started


def test_versions_are_compared_and_set(app):
    lockouts = executor(app)
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda _: lockouts.change(start()), range(3))).count(CONFLICT) == 2
    assert lockouts.change(start(1)) == CONFLICT
    app.sql("UPDATE fencepost.lockouts SET expires_at = clock_timestamp()")
    assert attempt(app) == DONE
    assert lockouts.change(end(1)).result["version"] == 2
    assert lockouts.change(end(2)) == CONFLICT
    assert lockouts.change(start(2)).result["version"] == 3


def test_a_start_waits_for_work_that_has_been_checked(app):
    with ThreadPoolExecutor(1) as threads:
        changes = []

        def overtaken(session):
            changes.append(threads.submit(executor(app).change, start()))
            app.wait_for_a_blocked_backend()
            return effect(session)

        assert attempt(app, effect=overtaken) == DONE
        assert isinstance(changes[0].result(), Committed)
    assert attempt(app) == DENIED


def test_authority_must_last_until_the_commit(app):
    def demoted(change):
        return raise_epoch(app.database, change.tenant, change.actor) == 2

    assert executor(app, admission=demoted).change(start()) == DENIED
    assert executor(app).change(start(actor="stranger")) == DENIED
    assert executor(app, admission_ttl=timedelta(microseconds=1)).change(start()) == DENIED
    assert app.count("fencepost.lockouts") == 0


def test_admission_and_disclosure_are_separate(app):
    change = start()
    with refused("forbidden"):
        executor(app, admission=lambda _: False).change(change)
    assert app.count("fencepost.commands") == 0
    with refused("forbidden"):
        executor(app, disclosure=lambda _: False).change(change)
    assert executor(app, admission=lambda _: False).change(change).result["version"] == 1
    with refused("forbidden"):
        executor(app).change(start(id=change.id, duration_us=1))


def test_a_pending_change_is_never_resumed(app):
    change = start()
    app.coordinator().reserve(change.command)
    assert isinstance(executor(app).change(change), Pending)
    app.end_leases()
    assert executor(app).change(change) == Aborted("failed")


def test_bad_changes_make_no_command(app):
    for change in (start(duration_us=HOUR_US + 1), start(operation="identity.mfa.totp-verify")):
        with refused("invalid"):
            executor(app).change(change)
    assert app.count("fencepost.commands") == 0


def test_counting_the_changes_themselves_is_reported(app):
    counters = CountersWithLockouts(KEYS, operations={"identity.risk.start-lockout": "credential"})
    options = {"admission": allow, "disclosure": allow, "max_duration": timedelta(hours=1)}
    with refused("invalid"):
        Lockouts(app.database, app.coordinator(counters), counters, **options).change(start())


def test_enforcement_fails_closed_without_its_tables(pool):
    with refused("not_installed"):
        attempt(App(pool, "counters"))


def test_a_counted_command_takes_six_round_trips_cold_or_warm(app, dsn):
    counters = CountersWithLockouts(ROTATED, credential=CredentialPolicy(limit=99, limits={"tenant": 99}))
    with Relay(dsn) as relay, ConnectionPool(relay.dsn, min_size=1) as pool:
        pool.wait()
        coordinator = Coordinator(Database(pool), KEYS, [counters])
        for _ in range(8):  # psycopg prepares a statement on its sixth use
            relay.trips = 0
            assert coordinator.execute(password_change(), effect) == DONE
            assert relay.trips == 6 + 1


def test_retention_keeps_a_lockout_in_force_and_closes_a_past_one(app):
    where = (app.database, "acme", PASSWORD_CHANGE)
    executor(app).change(start())
    executor(app).change(start(user="eve", duration_us=1))
    app.sql("UPDATE fencepost.counter_windows SET ends_at = clock_timestamp()")
    assert attempt(app, "bob", ROTATED) == DONE
    assert prune_windows(*where) == 0
    with refused("in_use"):
        retire_key(*where, 1)
    assert attempt(app, keys=ROTATED) == DENIED  # which files the lockout under the new key too
    retire_key(*where, 1)
    assert attempt(app, keys=ROTATED) == DENIED
    assert executor(app, ROTATED).change(start(user="eve")).result["version"] == 1


def test_retiring_by_pages_closes_no_lockout_unless_it_can_close_all(app):
    where, users = (app.database, "acme", PASSWORD_CHANGE), ("bob", "cyd", "eve")
    for user in users:
        executor(app).change(start(user=user, duration_us=1))
    executor(app).change(start())
    app.sql("UPDATE fencepost.counter_windows SET ends_at = starts_at")
    assert attempt(app, "fay", ROTATED) == DONE
    current = partial(executor(app, ROTATED).current, *where[1:])
    with refused("in_use"):
        retire_key(*where, 1, batch=1)
    assert all(map(current, users))
    assert attempt(app, keys=ROTATED) == DENIED
    retire_key(*where, 1, batch=1)
    assert current("ada") and not any(map(current, users))
