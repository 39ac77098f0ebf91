"""The `lease` and `window` suites on real libraries, and on their reference drivers with a bug put in."""

import copy
import shlex
import shutil
from dataclasses import replace

import pytest

from fencepost_conformance import events, suites, trace
from fencepost_conformance.check import check
from fencepost_conformance.explore import Explorer
from fencepost_conformance.reports import text
from fencepost_conformance.run import offered
from fencepost_conformance.settings import Settings
from fencepost_model.lease import LeaseModel
from fencepost_model.window import WindowModel
from tests import npm
from tests.conformance.general import EXAMPLES, REFERENCES, python
from tests.programs import need

QUEUES = {"pgqueuer": ({"LEA-06"}, {"LEA-09"}), "procrastinate": ({"LEA-06", "LEA-07"}, set())}


@pytest.fixture
def limiter(tmp_path):
    return shlex.join(
        [need("node"), str(npm.installed(EXAMPLES / "rate-limiter-flexible", tmp_path) / "driver.mjs")]
    )


@pytest.fixture
def checked(server, tmp_path):
    def run(suite, driver, **more):
        settings = Settings(seed=0, driver=driver, counterexamples=tmp_path / "found", **more)
        result = check(suite, server, settings)
        for found in result.counterexamples:
            print(text.failure(found, settings.command))
        return result

    return run


def unscripted(name):
    """The suite with nothing but random histories from an empty store."""
    suite = copy.copy(suites.load(name))
    suite.tours = suite.races = suite.openings = list
    return suite


def values(found, op):
    seen = trace.seen(found.steps)
    calls = {event.call for event in seen if isinstance(event, events.Started) and event.op == op}
    return [e.answer.get("ok") for e in seen if isinstance(e, events.Answered) and e.call in calls]


def assert_the_rest_was_checked(result):
    assert result.verdict == "pass"
    assert result.visible <= result.totals.exercised
    assert result.totals.lock_waits > 0
    assert all(result.totals.faults[fault] > 0 for fault in events.FAULTS)


@pytest.mark.parametrize("library", QUEUES)
def test_a_queue_has_its_known_failures_and_no_other(library, checked):
    known = EXAMPLES / f"python/{library}-known-failures.txt"
    result = checked(suites.load("lease"), python(f"{library}_driver.py"), known_failures=known)
    assert_the_rest_was_checked(result)
    assert (set(result.known), result.totals.broken) == QUEUES[library]
    assert values(result.known["LEA-06"], "claim")[:2] == [0, 0]
    assert len(values(result.known["LEA-06"], "finish")) == 1


@pytest.mark.parametrize("library", QUEUES)
def test_random_search_alone_finds_a_finish_after_a_takeover(library, checked, tmp_path):
    others = tmp_path / "others.txt"
    others.write_text("\n".join(QUEUES[library][0] - {"LEA-06"}))
    result = checked(
        unscripted("lease"), python(f"{library}_driver.py"), known_failures=others, examples=1000
    )
    assert [found.requirement.id for found in result.counterexamples] == ["LEA-06"]


def test_the_limiter_over_admits_when_clocks_differ_and_has_no_other_failure(checked, limiter):
    known = EXAMPLES / "rate-limiter-flexible/known-failures.txt"
    result = checked(suites.load("window"), limiter, known_failures=known)
    assert_the_rest_was_checked(result)
    assert set(result.known) == {"GEN-05"}
    found = result.known["GEN-05"]
    (saved,) = trace.load(found.path)
    moves = [step.move for step in found.steps]
    assert not any(isinstance(move, trace.MoveClock) for move in moves)
    assert values(found, "hit").count(True) > saved.settings["limit"]
    assert max(abs(getattr(move, "skew_us", 0)) for move in moves) > saved.settings["window_ms"] * 1000


def test_random_search_alone_finds_the_process_clock(checked, limiter):
    result = checked(unscripted("window"), limiter, examples=1000)
    assert [found.requirement.id for found in result.counterexamples] == ["GEN-05"]


@pytest.mark.parametrize("name", REFERENCES)
def test_a_general_suite_runs_when_a_driver_offers_it(name, server):
    assert offered(Settings(driver=REFERENCES[name]), server) == [name]


BUGS = {
    "never hands out": ("lease", "until IS NULL OR until", "until", "LEA-01"),
    "ends a lease early": ("lease", "until <= now()", "until <= now() + interval '1 ms'", "LEA-02"),
    "never takes over": ("lease", " OR until <= now()", "", "LEA-03"),
    "ignores heartbeats": ("lease", "%(job)s AND owner", "%(job)s AND false AND owner", "LEA-04"),
    "reruns finished jobs": ("lease", "WHERE outcome IS NULL AND (", "WHERE (", "LEA-08"),
    "claims without a lock": ("lease", " FOR UPDATE SKIP LOCKED", "", "GEN-01"),
    "admits one more": ("window", "w.hits < %", "w.hits <= %", "WIN-02"),
    "slides the window": ("window", "ELSE w.ends END", "ELSE excluded.ends END", "WIN-03"),
    "has one key": ("window", '"key": key', '"key": "all"', "WIN-04"),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_in_a_reference_driver_is_named(bug, checked, tmp_path):
    name, old, new, requirement = BUGS[bug]
    script = shutil.copytree(EXAMPLES / "python", tmp_path / "python") / f"{name}_table.py"
    assert script.read_text().count(old) == 1
    script.write_text(script.read_text().replace(old, new))
    result = checked(suites.load(name), python(script), examples=0)
    assert [found.requirement.id for found in result.counterexamples] == [requirement]


class Unfenced(LeaseModel):
    def step(self, state, now, call):
        stale = self.mistakes(state, now, call) if call.op == "finish" else ()
        return [*stale, *super().step(state, now, call)]


class NeverExpires(LeaseModel):
    def step(self, state, now, call):
        return super().step(state, 0, call)


class Sliding(WindowModel):
    def step(self, state, now, call):
        key = call.args["key"]
        if window := state.windows.get(key):
            state = replace(state, windows=state.windows | {key: replace(window, end=now + state.length)})
        return super().step(state, now, call)


@pytest.mark.parametrize(
    ("name", "model", "requirement"),
    [("lease", Unfenced(), "LEA-06"), ("lease", NeverExpires(), "LEA-03"), ("window", Sliding(), "WIN-03")],
)
def test_exploring_catches_a_wrong_model(name, model, requirement):
    suite = copy.copy(suites.load(name))
    suite.model = model
    assert requirement in {flaw.requirement for flaw in Explorer(suite, suite.bounds()[0]).run().flaws}
