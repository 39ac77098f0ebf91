"""The step `counters.ordered_windows`, added to a database that is in use."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from fencepost_impl import migrations
from fencepost_impl.clock import CLOCK
from fencepost_impl.counters import Counters, prune_windows, retire_key
from fencepost_impl.counters.windows import Meter
from fencepost_impl.keys import KeyRing
from tests.impl.command_app import KEYS, NEW, PASSWORD_CHANGE, ROTATED, password_change

SUBJECTS = "SELECT {} FROM fencepost.counter_windows WHERE dimension = 'subject' ORDER BY {}"


def upgrade(app):
    assert migrations.migrate(
        app.database, [*app.history, migrations.feature(110, "counters.ordered_windows")]
    )


def charge(app, user="ada", keys=KEYS):
    app.coordinator(Counters(keys)).reserve(password_change(user))


def counts(app):
    return [count for (count,) in app.sql(SUBJECTS.format("count", "count")).rows]


def test_earlier_windows_go_on_counting_even_once_the_key_of_their_root_is_retired(app):
    charge(app)
    upgrade(app)
    charge(app)
    charge(app, keys=ROTATED)
    retire_key(app.database, "acme", PASSWORD_CHANGE, 1)
    for user in ("ada", "bob", "bob"):
        charge(app, user, KeyRing({2: NEW}))
    assert counts(app) == [2, 4]


def test_roots_are_in_the_order_of_creation_and_pruning_takes_their_aliases(app):
    upgrade(app)
    for n in range(12):
        charge(app, f"user-{n}")
    assert app.sql(SUBJECTS.format("root", "root")).rows == app.sql(SUBJECTS.format("root", "starts_at")).rows
    app.sql("UPDATE fencepost.counter_windows SET ends_at = clock_timestamp()")
    assert prune_windows(app.database, "acme", PASSWORD_CHANGE) == 25
    assert app.count("fencepost.counter_aliases") == 0


def test_two_first_charges_share_a_window(app):
    upgrade(app)
    charge(app, "bob")  # records the key, so that the racers share its lock
    meter = Meter(KEYS, "acme", PASSWORD_CHANGE, [("subject", "ada")])
    with ThreadPoolExecutor(1) as threads, app.database.transaction() as first:
        *locked, now = first.run(*meter.lock(), CLOCK)
        second = threads.submit(charge, app)
        app.wait_for_a_blocked_backend(unless=second.done)
        first.commit(*meter.charge(meter.locked(locked), now.value, timedelta(minutes=15))[1])
    second.result()
    assert counts(app) == [1, 2]


def test_a_restored_window_keeps_its_root(app):
    charge(app)
    upgrade(app)
    app.sql("CREATE TABLE saved AS TABLE fencepost.counter_windows")
    app.sql("DELETE FROM fencepost.counter_windows")
    app.sql("INSERT INTO fencepost.counter_windows TABLE saved")
    assert app.sql("TABLE saved EXCEPT TABLE fencepost.counter_windows").rows == []
    assert counts(app) == [1]
