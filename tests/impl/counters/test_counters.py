from concurrent.futures import ThreadPoolExecutor

import pytest

from fencepost_impl.commands import Aborted, Committed, Handle, Passed, Stuck
from fencepost_impl.counters import (
    Counters,
    CredentialPolicy,
    prune_windows,
    record_keys,
    retire_key,
    users_of_key,
)
from fencepost_impl.counters.windows import KeyHistory, Meter
from fencepost_impl.errors import Unavailable
from fencepost_impl.keys import KeyRing
from fencepost_spec.counters import MAX_COUNT
from tests.impl.command_app import (
    KEYS,
    NEW,
    OLD,
    PASSWORD_CHANGE,
    ROTATED,
    allow,
    command,
    effect,
    password_change,
    refused,
)

DONE, DENIED = Committed("done"), Aborted("denied")


def counted(app, keys=KEYS, **policy):
    return app.coordinator(Counters(keys, credential=CredentialPolicy(**policy)))


def counts(app, dimension="subject"):
    sql = "SELECT count FROM fencepost.counter_windows WHERE dimension = %s ORDER BY 1"
    return [count for (count,) in app.sql(sql, dimension).rows]


def test_racers_get_exactly_the_limit_and_other_users_are_untouched(app):
    coordinator = counted(app)
    with ThreadPoolExecutor(4) as threads:
        outcomes = list(threads.map(lambda _: coordinator.reserve(password_change()), range(12)))
    assert (sum(isinstance(each, Handle) for each in outcomes), outcomes.count(DENIED)) == (5, 7)
    assert coordinator.execute(password_change("bob", "192.0.2.2"), effect) == DONE
    assert counts(app) == [1, 12]


def test_a_window_that_has_ended_starts_afresh(app):
    coordinator = counted(app, limit=1)
    handle = coordinator.reserve(password_change())
    app.sql(
        "UPDATE fencepost.counter_windows"
        " SET starts_at = starts_at - interval '15 min', ends_at = ends_at - interval '15 min'"
    )
    assert coordinator.execute(password_change(), effect) == DONE
    assert coordinator.work(handle, effect) == DENIED  # it was counted in the old window
    assert counts(app) == [1]


def test_a_flood_during_the_effect_defeats_it_without_waiting_for_it(app):
    coordinator = counted(app, limit=1, limits={"tenant": 100})

    def flooded(session):
        assert coordinator.reserve(password_change()) == DENIED
        return effect(session)

    assert coordinator.execute(password_change(), flooded) == DENIED
    assert app.written() == (0, ["denied", "denied"], 0)


def test_rotation_and_other_spellings_keep_the_count(app):
    counted(app).execute(password_change(), effect)
    counted(app, ROTATED).execute(password_change(network="::ffff:192.0.2.1"), effect)
    for keys in (KEYS, KeyRing({2: NEW}), KeyRing({1: OLD, 2: b"x" * 32})):
        with pytest.raises(Unavailable, match="counter keys"):
            counted(app, keys).reserve(password_change())
    assert counts(app) == counts(app, "network") == [2]


def test_a_changed_window_or_a_stale_preparation_charges_nothing(app):
    counted(app).execute(password_change(), effect)
    with pytest.raises(Unavailable, match="another length"):
        counted(app, window_us=10**6, freshness_us=10**6).reserve(password_change())
    for prepared_at_us in (0, 2**53 - 1):
        with pytest.raises(Unavailable, match="prepared_at_us"):
            counted(app).reserve(password_change(prepared_at_us=prepared_at_us))
    assert (counts(app), app.count("fencepost.commands")) == ([1], 1)


def test_counts_saturate(app):
    counted(app).reserve(password_change())
    app.sql("UPDATE fencepost.counter_windows SET count = %s", MAX_COUNT - 1)
    assert [counted(app).reserve(password_change()) for _ in range(2)] == [DENIED, DENIED]
    assert counts(app) == [MAX_COUNT]


def test_takeover_needs_its_charge_and_policy_and_does_not_recharge(app):
    resumed, damaged = password_change(), password_change()
    for request in (resumed, damaged):
        counted(app).reserve(request)
    app.end_leases()
    app.sql("DELETE FROM fencepost.counter_charges WHERE id = %s", damaged.scope.id)
    with pytest.raises(Unavailable, match="another policy"):
        counted(app, limit=6).reserve(resumed)
    with pytest.raises(Unavailable, match="charge is missing"):
        counted(app).reserve(damaged)
    assert counted(app).recover(damaged.scope, allow) == Stuck("counters")
    assert counted(app).execute(resumed, effect) == DONE
    assert counts(app) == [2]


def test_a_probe_charges_wrong_codes_and_stops_comparing_at_the_limit(app):
    def probe(correct):
        counters = {"subject": "ada", "capability": "token", "network": "192.0.2.1"}
        request = command(
            {"cookie": "c", "code": "1"},
            {"counters": counters},
            operation="identity.mfa.totp-verify",
            flow="f",
        )
        return counted(app, limit=2).probe(request, lambda session: effect(session) and correct)

    assert [probe(correct) for correct in (True, False, False, True)] == [Passed(), DENIED, DENIED, DENIED]
    assert (counts(app), app.count("effects")) == ([3], 2)
    with refused("invalid"):
        counted(app).probe(password_change(), allow)


def test_what_cannot_be_counted_does_not_run(app):
    with refused("invalid"):
        counted(app).execute(command(operation=PASSWORD_CHANGE, user="ada"), effect)
    with refused("invalid"):
        counted(app).execute(password_change(network="192.0.2.0/24"), effect)
    inputs = {"counters": {"capability": "link", "network": "192.0.2.1"}}
    with refused("not_installed"):
        counted(app).execute(command({}, inputs, operation="identity.email.change-confirm", user="u"), effect)
    assert app.count("fencepost.commands") == 0


def test_counter_only_validation():
    counters = Counters(
        KEYS, operations={"export": "privileged"}, signals={"export": ["velocity", "captcha"]}
    )
    counters.require_counter_only(PASSWORD_CHANGE)
    for operation in ("export", "uncounted"):
        with refused("invalid"):
            counters.require_counter_only(operation)


def test_a_key_retires_once_no_window_needs_it(app):
    where = (app.database, "acme", PASSWORD_CHANGE)
    counted(app).execute(password_change("bob", "192.0.2.2"), effect)
    with refused("conflict"):
        retire_key(*where, 1)
    app.sql("UPDATE fencepost.counter_windows SET ends_at = clock_timestamp()")
    counted(app, ROTATED).execute(password_change(), effect)
    with refused("in_use"):
        retire_key(*where, 1)
    assert [prune_windows(*where, limit=2) for _ in range(3)] == [2, 1, 0]
    retire_key(*where, 1)
    retire_key(*where, 1)
    assert [users_of_key(app.database, version) for version in (1, 2)] == [[], [("acme", PASSWORD_CHANGE)]]

    for keys in (ROTATED, KeyRing({2: NEW})):
        for user in ("ada", "eve"):
            assert counted(app, keys).execute(password_change(user), effect) == DONE
    assert counts(app) == [2, 3]
    assert app.sql("SELECT DISTINCT key_version FROM fencepost.counter_aliases").rows == [(2,)]
    with pytest.raises(Unavailable, match="counter keys"):
        counted(app).reserve(password_change())


def test_an_idle_operation_can_retire_its_key_but_another_rings_is_left_alone(app):
    record_keys(app.database, KEYS, "acme", "idle")
    record_keys(app.database, ROTATED, "acme", "tokens", ring="captcha")
    assert users_of_key(app.database, 1) == [("acme", "idle")]
    with pytest.raises(Unavailable, match="omit, replace or predate"):
        record_keys(app.database, KeyRing({2: NEW}), "acme", "idle")
    record_keys(app.database, ROTATED, "acme", "idle")
    retire_key(app.database, "acme", "idle", 1)
    assert users_of_key(app.database, 1) == []
    with refused("conflict"):
        retire_key(app.database, "acme", "tokens", 1)


def test_retiring_goes_by_pages_and_holds_up_nobody_while_it_looks(app):
    where = (app.database, "acme", PASSWORD_CHANGE)
    for n in range(1, 6):
        counted(app).reserve(password_change(f"user-{n}", f"192.0.2.{n}"))
    for n in range(1, 5):
        counted(app, ROTATED).reserve(password_change(f"user-{n}", f"192.0.2.{n}"))
    with app.database.transaction() as charging:
        charging.run(*KeyHistory(ROTATED, *where[1:]).lock())
        with refused("in_use"):  # by the last page
            retire_key(*where, 1, batch=2)
    versions = "SELECT key_version, count(*) FROM fencepost.counter_aliases GROUP BY 1 ORDER BY 1"
    assert app.sql(versions).rows == [(1, 15), (2, 12)]

    counted(app, ROTATED).reserve(password_change("user-5", "192.0.2.5"))
    retire_key(*where, 1, batch=2)
    assert (app.sql(versions).rows, users_of_key(app.database, 1)) == ([(2, 15)], [])
    with pytest.raises(ValueError, match="batch"):
        retire_key(*where, 1, batch=0)


def test_a_plan_made_on_new_tables_reads_windows_by_index(app):
    """The server keeps such a plan until it first analyses the table, however large that has grown."""
    values = [(dimension, "x") for dimension in ("subject", "session", "network", "tenant")]
    peek = Meter(KEYS, "acme", PASSWORD_CHANGE, values).peek()
    plan = "\n".join(line for (line,) in app.sql(f"EXPLAIN {peek.sql}", *peek.params).rows)
    assert "counter_windows_pkey" in plan and "Seq Scan" not in plan
