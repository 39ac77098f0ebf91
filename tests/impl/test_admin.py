import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from fencepost_impl import upkeep
from fencepost_impl.admin import main
from fencepost_impl.commands import Participant
from fencepost_impl.counters import Counters
from fencepost_impl.transaction import Statement
from tests.impl.command_app import KEYS, App, command, effect, password_change


@pytest.fixture
def admin(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*argv):
        code = main(argv)
        printed = capsys.readouterr()
        return code, printed.out + printed.err

    return run


def test_status_and_migrate(admin, dsn, tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", dsn)
    (tmp_path / "migrations.toml").write_bytes(b'\xef\xbb\xbf# ours\r\n10 = "orders.sql"\r\n')
    (tmp_path / "orders.sql").write_bytes(b"\xef\xbb\xbfCREATE TABLE orders ();\r\n")
    assert admin("status") == (0, "pending 10 orders\n")
    assert admin("migrate") == (0, "applied 10 orders\n")

    (tmp_path / "orders.sql").write_text("CREATE TABLE orders ();")
    assert admin("migrate") == (0, "nothing to apply\n")
    assert admin("status") == (0, "applied 10 orders\n")

    (tmp_path / "orders.sql").write_text("CREATE TABLE orders (id int);\n")
    code, message = admin("migrate")
    assert code == 1
    assert "step_changed: step 10 orders changed" in message


def test_sweep_closes_what_it_can_and_status_explains_the_rest(admin, pool, dsn):
    assert admin("status", "--dsn", dsn) == (0, "installed: nothing\n")
    assert admin("sweep", "--dsn", dsn)[0] == 2

    app = App(pool, "counters")
    coordinator, damaged = app.coordinator(Counters(KEYS)), password_change()
    coordinator.execute(command(), effect)
    for request in (command(), password_change(), damaged):
        coordinator.reserve(request)
    app.sql("DELETE FROM fencepost.counter_charges WHERE id = %s", damaged.scope.id)
    app.end_leases(ago="1 hour")

    _, report = admin("status", "--dsn", dsn)
    assert report.count("is stuck") == 1
    assert f"{damaged.scope.id} is stuck: the participant counters cannot prove" in report
    assert "3 pending, 3 of them past their lease" in report
    assert "1 undelivered" in report
    assert "aborted 0 abandoned" in admin("sweep", "--dsn", dsn, "--abandon-minutes", "90")[1]
    code, report = admin("sweep", "--dsn", dsn, "--batch", "1")
    assert (code, report.count("is stuck")) == (0, 1)
    assert "aborted 2 abandoned" in report

    app.end_leases(ago="31 days")
    app.sql("UPDATE fencepost.counter_windows SET ends_at = clock_timestamp()")
    _, report = admin("sweep", "--dsn", dsn, "--batch", "2")
    assert "commands: pruned 3\ncounters: pruned 3 windows" in report
    assert app.count("fencepost.counter_charges") == 0


class Coupons(Participant):
    name = "coupons"

    def reserve(self, context, command):
        return [Statement("INSERT INTO coupons VALUES (%s)", [context.scope.id])]

    def forget(self, ids):
        return [Statement("DELETE FROM coupons WHERE id = ANY(%s::text[])", [ids])]


def test_sweep_leaves_commands_whose_participant_it_lacks_and_says_so(admin, pool, dsn):
    app = App(pool, "commands")
    app.sql("CREATE TABLE coupons (id text)")
    for inputs in ({"coupons": 1}, {"coupons": 2}, {}):
        app.coordinator(Coupons()).execute(command(inputs=inputs), effect)
    app.end_leases(ago="31 days")

    left = "commands: 2 or more cannot be pruned: the participant coupons is not registered\n"
    assert admin("sweep", "--dsn", dsn, "--batch", "1")[1].endswith(f"commands: pruned 1\n{left}")
    assert left in admin("status", "--dsn", dsn)[1]
    assert app.count("coupons") == 2

    assert list(upkeep.sweep(app.database, participants=[Coupons()]))[-1] == "commands: pruned 2"
    assert "cannot be pruned" not in admin("status", "--dsn", dsn)[1]
    assert app.count("coupons") == 0


@pytest.mark.parametrize(
    ("history", "dsn", "cause"),
    [
        (None, "", "cannot read migrations.toml"),
        (b"10 = ", "", "not valid TOML"),
        (b'first = "commands"', "", "write the entry 'first' as"),
        (b'10 = "comands"', "", "no feature 'comands'"),
        (b'10 = "absent.sql"', "", "cannot read absent.sql"),
        ('10 = "commands"'.encode("utf-16"), "", "not UTF-8"),
        (b"", "hunter2", "the DSN is neither"),
        (b"", "host={tmp_path} password=hunter2", "cannot connect"),
    ],
)
def test_bad_usage_gets_one_line(admin, tmp_path, history, dsn, cause):
    if history is not None:
        (tmp_path / "migrations.toml").write_bytes(history)
    code, message = admin("migrate", "--dsn", dsn.format(tmp_path=tmp_path))
    assert (code, message.count("\n")) == (2, 1)
    assert cause in message
    assert "hunter2" not in message


@pytest.mark.parametrize("password", ["x@hunter2", "hunter2/x", "@hunter2"])
def test_a_password_that_a_url_would_split_goes_nowhere(admin, monkeypatch, password):
    def quoting(dsn):
        raise psycopg.OperationalError("failed to reach {host}:{port}".format(**conninfo_to_dict(dsn)))

    monkeypatch.setattr(psycopg, "connect", quoting)
    code, message = admin("status", "--dsn", f"postgresql://app:{password}@db:5432/app")
    assert "hunter2" not in message
    assert (code, "%40" in message) == (2, True)
    assert "reach db:5432" in admin("status", "--dsn", "postgresql://app:x%40y@db:5432/app?user=a@b")[1]
