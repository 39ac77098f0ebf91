"""The command line, run as users run it."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import fencepost_spec
from tests.conformance.tally import suite as tally

FENCEPOST = [sys.executable, "-m", "fencepost_conformance"]
VECTORS = Path(fencepost_spec.__file__).with_name("vectors")
GREETING = """print('{"protocol": 1, "suites": {"issuance": {}}}', flush=True); """


@pytest.fixture
def fencepost(tmp_path):
    def run(*args):
        return subprocess.run(
            [*FENCEPOST, *map(str, args)], cwd=tmp_path, capture_output=True, text=True, timeout=300
        )

    return run


def python(code):
    return shlex.join([sys.executable, "-c", code])


def assert_refused(done, message):
    assert done.returncode == 2
    (line,) = [line for line in done.stderr.splitlines() if not line.startswith("  | ")]
    assert line.startswith("fencepost: ") and message in done.stderr


@pytest.mark.parametrize(
    ("driver", "message"),
    [
        ("no-such-driver", "cannot start the driver 'no-such-driver'"),
        ("'unclosed", "cannot read the driver command"),
        (python("import sys; sys.exit('no config')"), "exited with status 1; it last logged:\n  | no config"),
        (python(GREETING + "input()"), "exited with status 0"),
        (python("input()"), "no greeting within 3 s"),
        (python(GREETING + "input(); input()"), "no progress for 3 s"),
        (python("print('hello', flush=True); input()"), "printed 'hello', which is not a greeting"),
        (
            python(GREETING + "input(); print('\\x1b[2J', flush=True); input()"),
            "\\x1b[2J', which is not an answer",
        ),
        (
            python(GREETING + """input(); print('{"id": 9, "ok": 1}', flush=True); input()"""),
            "call 9 is not open",
        ),
        (python(GREETING + """input(); print('{"id": 0, "error": "x"}', flush=True); input()"""), "to setup"),
        (python("while True: print(end='x' * 99999)"), "a line of over"),
        (python(GREETING.replace("issuance", "other") + "input()"), "does not offer the issuance suite"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_broken_driver_gets_one_message(fencepost, server, driver, message):
    patience = 3 if "3 s" in message else 30
    options = ["--dsn", server, "--driver", driver, "--driver-timeout", patience]
    assert_refused(fencepost("check", "issuance", *options), message)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["check", "issuence"], "there is no suite 'issuence'"),
        (["check", "--shard", "3/2"], "--shard: Value error, write I/N"),
        (["check", "--shard", "1/2"], "--shard needs --seed"),
        (["check", "--for", "soon"], "a duration such as"),
        (["check", "--postgres", "9"], "invalid choice"),
        (["check", "issuance", "--dsn", "hunter2 is no url"], "not a PostgreSQL URL"),
        (["check", "issuance", "--dsn", "host=/nowhere password=hunter2"], "cannot connect to PostgreSQL"),
        (["check", "issuance", "--dsn", "host=/nowhere sslmode=require"], "cannot speak TLS"),
        (["replay", "absent.jsonl"], "cannot read absent.jsonl"),
        (["spec", "ISS-99"], "no page or requirement 'ISS-99'"),
    ],
)
def test_bad_usage_gets_one_message(fencepost, args, message):
    assert_refused(done := fencepost(*args), message)
    assert "hunter2" not in done.stderr


def test_a_dsn_needs_a_superuser(fencepost, server):
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute("CREATE ROLE plain LOGIN CREATEDB PASSWORD 'x'")
    done = fencepost("check", "issuance", "--dsn", make_conninfo(server, user="plain", password="x"))
    assert_refused(done, "needs a superuser")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no trace"),
        ('\n{"suite": "issuance",', "line 2: not a trace"),
        ('{"suite": "issuance", "name": "n", "steps": [{"op": "get"}]}', "args: Field required"),
        (
            '{"suite": "x.py", "name": "n", "steps": [{"op": "a", "args": {}, "expect": {"ok": 1}}]}',
            "with --suite",
        ),
        (
            '{"suite": "issuance", "name": "n", "steps": [{"op": "a", "args": {}, "expect": {"ok": 1}}]}',
            "does not fit",
        ),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_malformed_trace_gets_one_message(fencepost, tmp_path, content, message):
    (tmp_path / "trace.jsonl").write_text(content)
    assert_refused(fencepost("replay", "trace.jsonl", "--model"), message)


@pytest.mark.parametrize("on_model", [True, False])
def test_the_vectors_replay_and_one_altered_value_fails(fencepost, server, tmp_path, on_model):
    where = ["--model"] if on_model else ["--dsn", server]
    done = fencepost("replay", VECTORS / "issuance.jsonl", VECTORS / "reconciler.jsonl", *where)
    assert (done.returncode, done.stdout) == (0, "134 replayed, 0 failed\n")
    first = json.loads((VECTORS / "issuance.jsonl").read_text().splitlines()[0])
    first["steps"][4]["expect"]["ok"]["leaseUntilMs"] += 1
    saved_by_an_editor = "\ufeff" + json.dumps(first, indent=1).replace("\n", "\r\n")
    (tmp_path / "altered.json").write_text(saved_by_an_editor, encoding="utf-8")
    a_pass = json.loads((VECTORS / "reconciler.jsonl").read_text().splitlines()[0])
    a_pass["steps"][0]["expect"]["ok"]["result"]["kind"] = "altered"
    (tmp_path / "pass.json").write_text(json.dumps(a_pass))
    done = fencepost("replay", "altered.json", "pass.json", *where)
    assert "2 replayed, 2 failed" in done.stdout and '"altered"' in done.stdout
    assert done.returncode == 1
    assert "step 5 (claim): expected ok with leaseUntilMs = 1815531488311, got ok with" in done.stdout


def test_a_failure_explains_itself_and_its_replay_command_works(fencepost, server, tmp_path):
    options = ["--dsn", server, "--driver", tally.driver("stale").text]
    done = fencepost("check", tally.__file__, "--json", "out/report.json", *options)
    assert done.returncode == 1
    parts = [
        "TAL-03 is broken",
        "MUST read the time",
        "Allowed:",
        "Came back:",
        "waits for",
        "clock moves",
        "Replay:",
    ]
    assert sorted(parts, key=done.stdout.index) == parts
    assert "\x1b" not in done.stdout
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert report["verdict"] == report["suites"]["tally"]["verdict"] == "fail"
    command = shlex.split(done.stdout.split("Replay: ")[1].splitlines()[0])
    assert report["suites"]["tally"]["counterexamples"] == [command[2]]
    again = fencepost(*command[1:], "--dsn", server)
    assert again.returncode == 1 and again.stdout.startswith("TAL-03 is broken")


def test_settings_shards_and_jobs_share_out_one_search(fencepost, server, tmp_path):
    table = {
        "suites": [tally.__file__],
        "driver": tally.driver().text,
        "dsn": server,
        "seed": 5,
        "examples": 4,
    }
    lines = ["[tool.fencepost]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
    (tmp_path / "pyproject.toml").write_text("\n".join(lines))

    def faults(*args):
        assert fencepost("check", "--json", "report.json", *args).returncode == 0
        return sum(json.loads((tmp_path / "report.json").read_text())["suites"]["tally"]["faults"].values())

    assert faults() == faults("--jobs", 2) == faults("--shard", "1/2") + faults("--shard", "2/2") > 0
    (tmp_path / "known.txt").write_text("TAL-03\n")
    done = fencepost("check", "--known-failures", "known.txt")
    assert done.returncode == 1 and "TAL-03 no longer fails" in done.stdout


def test_spec_prints_a_page_or_a_requirement(fencepost):
    assert fencepost("spec", "Issuance").stdout.startswith("# Issuance journal")
    assert fencepost("spec", "gen-04").stdout.startswith("GEN-04 Refusing is not free")


def descendants(pid):
    listing = subprocess.check_output(["ps", "-eo", "pid=,ppid="], text=True)
    parents = dict(map(int, line.split()) for line in listing.splitlines())
    found = {pid}
    while more := {child for child, parent in parents.items() if parent in found} - found:
        found |= more
    return found


@pytest.mark.parametrize("own_server", [False, True])
def test_ctrl_c_leaves_nothing_behind(server, own_server):
    with tempfile.TemporaryDirectory() as scratch:
        os.chmod(scratch, 0o755)  # the server's user must get in
        terminal, its_end = pty.openpty()
        command = [*FENCEPOST, "check", "issuance", "--for", "1m", *(["--dsn", server] if own_server else [])]
        environment = os.environ | {"TMPDIR": scratch, "TERM": "xterm"}
        with psycopg.connect(server, autocommit=True) as admin:
            before = admin.execute("SELECT datname FROM pg_database").fetchall()
            process = subprocess.Popen(
                command, stdout=its_end, env=environment, cwd=scratch, start_new_session=True
            )
            os.close(its_end)
            shown = b""
            while not re.search(rb"[1-9]\d* histories", shown):  # progress shows on a terminal
                shown += os.read(terminal, 4096)
            started = descendants(process.pid)
            os.killpg(process.pid, signal.SIGINT)
            assert process.wait(60) == 130
            os.close(terminal)
            assert admin.execute("SELECT datname FROM pg_database").fetchall() == before
        states = subprocess.run(
            ["ps", "-o", "stat=", "-p", ",".join(map(str, started))], capture_output=True, text=True
        )
        assert len(started) > 2 and all(state.startswith("Z") for state in states.stdout.split())
        assert os.listdir(scratch) == []
