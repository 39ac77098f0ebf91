"""The exhaustive and free-running passes, known failures, and replay."""

import random
from dataclasses import replace

import pytest

from fencepost_conformance import events, replay, trace
from fencepost_conformance.check import check
from fencepost_conformance.errors import SetupError
from fencepost_conformance.rig import rig
from fencepost_conformance.search import exhaustive
from fencepost_conformance.search.runner import Found, Runner
from fencepost_conformance.settings import Settings
from fencepost_conformance.suite import Request
from fencepost_model.core import ANY, UNAVAILABLE, Model, Ok, Step
from tests.conformance.tally.suite import SUITE, TallyModel, TallySuite, driver

SCHEMA = """CREATE TABLE log (n bigint); CREATE SEQUENCE ticket; CREATE TABLE parent (n int PRIMARY KEY);
CREATE TABLE child (n int REFERENCES parent ON DELETE CASCADE)"""
CONTENTS = """SELECT array(SELECT count FROM tally ORDER BY key), array(SELECT n FROM log ORDER BY n),
array(TABLE parent), array(TABLE child)"""
TIDY = "DELETE FROM log; DELETE FROM parent; INSERT INTO parent VALUES (1); SELECT setval('ticket', 1, false)"


class Permissive(Model):
    def start(self, config):
        return 0

    def step(self, state, now, call):
        return [Step(state, Ok(ANY)), Step(state, UNAVAILABLE)]


class AnySql(TallySuite):
    model = Permissive()

    def conclude(self, history):
        history.call(2, sql(CONTENTS))
        history.call(2, sql(TIDY))


def sql(*statements):
    return Request("sql", {"statements": statements})


def bump(key, by):
    return f"UPDATE tally SET count = count * 10 + {by} WHERE key = '{key}'"


def log(key, tag):
    return f"INSERT INTO log SELECT {tag}000 + count FROM tally WHERE key = '{key}'"


PROGRAMS = {
    "one row": (["BEGIN", bump("a", 1), log("a", 1), "COMMIT"], ["BEGIN", bump("a", 2), "COMMIT"]),
    "write skew": (
        ["BEGIN", log("a", 1), bump("b", 1), "COMMIT"],
        ["BEGIN", log("b", 2), bump("a", 2), "COMMIT"],
    ),
    "a reader between two commits": (
        [bump("a", 1), bump("b", 1)],
        ["BEGIN", log("a", 2), log("b", 3), "COMMIT"],
    ),
    "a sequence": (
        ["BEGIN", "INSERT INTO log SELECT 10 + nextval('ticket')", "COMMIT"],
        ["BEGIN", "INSERT INTO log SELECT 20 + nextval('ticket')", "COMMIT"],
    ),
    "a snapshot taken early": (
        ["BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT 2", log("a", 1), "COMMIT"],
        ["BEGIN", "SELECT 2", bump("a", 2), "COMMIT"],
    ),
    "skip locked": (
        ["BEGIN", bump("a", 1), "COMMIT"],
        ["BEGIN", "INSERT INTO log SELECT count FROM tally FOR UPDATE SKIP LOCKED", "COMMIT"],
    ),
}


@pytest.fixture(scope="module")
def runner(server):
    with rig(AnySql(), server, driver("simple")) as scheduler:
        scheduler.admin.execute(f"{SCHEMA}; {TIDY}")
        yield Runner(AnySql(), scheduler)


def outcomes(runner, programs, reduce):
    """Each schedule's answers, and which of its statements waited."""
    found = []
    try:
        for history in exhaustive.interleavings(runner, lambda _: [sql(*p) for p in programs], reduce):
            answers = sorted((e.call, e.answer) for e in history.events if isinstance(e, events.Answered))
            waits = sorted((s.actor, s.text) for s in events.statements(history.events) if s.waited)
            found.append(repr((answers, waits)))
    except Found as violation:
        runner.scheduler.admin.execute(TIDY)
        return [violation.violation.requirement]
    return found


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_reduction_keeps_every_outcome_of_unreduced_enumeration(runner, name):
    reduced, unreduced = (outcomes(runner, PROGRAMS[name], reduce) for reduce in (True, False))
    assert set(reduced) == set(unreduced)
    assert 1 < len(set(reduced)) <= len(reduced) < len(unreduced)


def random_program(rng, tag):
    def statement():
        key = rng.choice("ab")
        return rng.choice(
            [
                *[bump(key, tag), log(key, tag)] * 2,
                f"{log(key, tag)} FOR UPDATE",
                f"{log(key, tag)} FOR SHARE",
                f"{log(key, tag)} FOR UPDATE SKIP LOCKED",
                f"INSERT INTO log SELECT {tag}00 + nextval('ticket')",
                f"INSERT INTO log SELECT {tag}0 + count(*) FROM parent",
                f"INSERT INTO log SELECT {tag}5 + count(*) FROM child",
                "INSERT INTO parent VALUES (1) ON CONFLICT DO NOTHING",
                "INSERT INTO child VALUES (1)",
                "DELETE FROM parent",
                "SELECT pg_advisory_xact_lock(1)",
                "SELECT pg_advisory_xact_lock_shared(1)",
            ]
        )

    inside = ["BEGIN", statement(), statement(), rng.choice(["COMMIT", "COMMIT", "COMMIT", "ROLLBACK"])]
    return rng.choice([[statement(), *inside], [*inside, statement()]])


@pytest.mark.parametrize("seed", range(8))
def test_the_reduction_keeps_every_outcome_of_random_programs(runner, seed):
    rng = random.Random(seed)
    programs = [random_program(rng, tag) for tag in (1, 2)]
    assert set(outcomes(runner, programs, True)) == set(outcomes(runner, programs, False))


def test_unreduced_enumeration_is_every_order(runner):
    program = sql("BEGIN", "SELECT 2", "COMMIT")
    histories = exhaustive.interleavings(runner, lambda _: (program, program), reduce=False)
    orders = [tuple(s.actor for s in events.statements(h.events) if s.actor < 2) for h in histories]
    assert len(orders) == len(set(orders)) == 20  # 6 choose 3


def test_the_reduction_finds_a_deadlock(runner):
    programs = [["BEGIN", bump(a, 1), bump(b, 1), "COMMIT"] for a, b in ("ab", "ba")]
    assert outcomes(runner, programs, reduce=True) == ["GEN-06"]


def run(server, tmp_path, *flags, **settings):
    settings = {
        "seed": 0,
        "examples": 5,
        "driver": driver(*flags).text,
        "counterexamples": tmp_path,
    } | settings
    return check(SUITE, server, Settings(**settings))


def test_only_free_running_sees_a_race_inside_one_statement(server, tmp_path):
    gated = run(server, tmp_path, "simple", "minimal", "function", exhaustive=True)
    assert (gated.verdict, list(gated.totals.pairs)) == ("pass", ["1. add and add"])
    assert (
        run(server, tmp_path, "simple", "minimal", "function", free_running=True, examples=50).verdict
        == "fail"
    )


def test_free_running_passes_correct_code(server, tmp_path):
    assert run(server, tmp_path, free_running=True, examples=20).verdict == "pass"


def test_a_counterexample_is_shrunk_and_replays_on_driver_and_model(server, tmp_path):
    (found,) = run(server, tmp_path, "stale").counterexamples
    assert (found.requirement.id, found.calls) == ("TAL-03", 2)
    (saved,) = trace.load(found.path)
    assert replay.schedule_on_model(SUITE, saved).requirement == "TAL-03"
    with rig(SUITE, server, driver()) as scheduler:
        assert replay.schedule_on_driver(Runner(SUITE, scheduler), saved) is None


def test_saved_counterexamples_run_first(server, tmp_path):
    assert run(server, tmp_path, "stale").totals.histories > 0
    again = run(server, tmp_path, "stale")
    assert (again.verdict, again.totals.histories) == ("fail", 0)


def test_the_search_goes_on_past_a_known_failure(server, tmp_path):
    (known := tmp_path / "known.txt").write_bytes(b"\xef\xbb\xbf# ours\r\n\r\n tal-03 # until May\r\n")
    result = run(server, tmp_path, "stale", "minimal", known_failures=known, exhaustive=True)
    assert (result.verdict, list(result.known)) == ("pass", ["TAL-03"])
    assert (result.totals.pairs, result.totals.cut_short) == ({}, ["1. add and add"])
    (found,) = run(server, tmp_path, "stale", "minimal", "unlocked", known_failures=known).counterexamples
    assert found.requirement.id == "GEN-01"


def test_a_missing_optional_call_is_reported_and_fails_only_under_strict(server, tmp_path):
    result = run(server, tmp_path, "minimal", examples=0)
    assert (result.verdict, result.unsupported) == ("pass", ["begin"])
    assert "GEN-11" not in result.totals.exercised
    assert run(server, tmp_path, "minimal", examples=0, strict=True).verdict == "fail"


class Careless(TallyModel):
    def step(self, state, now, call):
        return replace(super().step(state, now, call), because="TAL-01")


class Mutable(TallyModel):
    def start(self, config):
        return {}


@pytest.mark.parametrize(
    ("model", "message"), [(Careless, "is a tuple"), (Mutable, "immutable and hashable")]
)
def test_a_slip_in_a_model_gets_a_clear_message(server, tmp_path, model, message):
    suite = TallySuite()
    suite.model = model()
    with pytest.raises(SetupError, match=message):
        check(suite, server, Settings(examples=0, driver=driver().text, counterexamples=tmp_path))
