"""The TypeScript journal conforms, and shares a table with the Python one."""

import json
import os
import subprocess
from itertools import cycle

import pytest
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from fencepost_conformance import replay, suites, trace
from fencepost_conformance.check import check
from fencepost_conformance.driver import DriverCommand
from fencepost_conformance.reports import text
from fencepost_conformance.rig import rig
from fencepost_conformance.settings import Settings
from fencepost_impl.issuance import PostgresIssuanceRecoveryStore, ensure_issuance_recovery_schema
from tests import npm
from tests.generated import ROOT, SPEC
from tests.impl.issuance import samples
from tests.programs import need


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    node, _ = need("node"), need("npm")
    example = npm.installed(ROOT / "conformance/examples/typescript", tmp_path_factory.mktemp("node"))
    subprocess.run(["npm", "run", "check"], cwd=example, check=True, timeout=120)
    return DriverCommand(f"{node} {example}/driver.ts")


def test_it_passes_strictly_with_every_requirement_exercised(driver, server, tmp_path):
    settings = Settings(seed=0, driver=driver.text, strict=True, examples=0, counterexamples=tmp_path)
    result = check(suites.load("issuance"), server, settings)
    assert result.verdict == "pass", text.outcome(result, driver)
    assert result.visible - result.totals.exercised == set()


def test_it_gives_the_originals_recorded_answers(driver, server):
    suite = suites.load("issuance")
    with rig(suite, server, driver) as scheduler:
        for vector in trace.load(SPEC / "vectors/issuance.jsonl"):
            assert replay.vector_difference(suite, vector, scheduler) is None, vector.name


@pytest.fixture
def typescript(driver, dsn):
    address = {f"PG{name.upper()}": value for name, value in conninfo_to_dict(dsn).items()}
    address["PGDATABASE"] = address.pop("PGDBNAME")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(driver.argv, env={**os.environ, **address}, **pipes) as process:
        process.stdout.readline()  # the greeting

        def call(op, *values):
            names = ["input"] if op == "reserve" else ["requestId", "token", "revision", "action"]
            message = {"id": 1, "op": op, "args": dict(zip(names, values, strict=False))}
            print(json.dumps(message), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())["ok"]

        yield call


@pytest.fixture
def python(dsn):
    with ConnectionPool(dsn, min_size=1) as pool:

        def call(op, *values):
            if op == "ensure_schema":
                return ensure_issuance_recovery_schema(pool)
            record = getattr(PostgresIssuanceRecoveryStore(pool), op)(*values)
            return record and json.loads(json.dumps(record.to_json()))

        yield call


@pytest.mark.parametrize("creator", ["python", "typescript"])
def test_each_store_continues_the_others_record(creator, python, typescript):
    first, second = (python, typescript) if creator == "python" else (typescript, python)
    # The two languages spell these numbers, and order these names, differently.
    given = samples.an_input(claims={"\uff01": [1e21, 1e-7, 1.0], "\U0001f600": "é\u2028"})
    first("ensure_schema")
    second("ensure_schema")
    assert first("reserve", given) == second("reserve", given)
    record = second("claim", "r1")
    assert first("claim", "r1") is None

    actions = [
        {"kind": "prepare", "preparation": samples.PREPARATION},
        {"kind": "submit", "submission": samples.a_submission()},
        {"kind": "resubmit", "submission": samples.a_submission(nonce=1)},
        {"kind": "confirm", "receipt": samples.a_receipt()},
        {"kind": "complete"},
    ]
    for action, (writer, reader) in zip(actions, cycle([(first, second), (second, first)])):
        record = writer("transition", "r1", record["leaseToken"], record["revision"], action)
        assert reader("get", "r1") == record
    assert (record["phase"], record["revision"]) == ("completed", 7)
