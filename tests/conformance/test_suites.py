"""Every shipped suite passes our implementation, and catches every planted bug."""

import pytest

from fencepost_conformance import bugs, replay, suites, trace
from fencepost_conformance.check import check
from fencepost_conformance.events import FAULTS
from fencepost_conformance.reports import text
from fencepost_conformance.rig import rig
from fencepost_conformance.search.runner import Runner
from fencepost_conformance.settings import Settings
from tests.conformance.general import driver_for


@pytest.mark.parametrize("name", suites.names())
def test_our_driver_conforms_and_every_requirement_is_exercised(name, server, tmp_path):
    settings = Settings(seed=0, driver=driver_for(name).text, strict=True, counterexamples=tmp_path)
    result = check(suites.load(name), server, settings)
    assert result.verdict == "pass", [
        print(text.failure(c, settings.command)) for c in result.counterexamples
    ]
    assert result.visible - result.totals.exercised == set()
    assert result.totals.lock_waits > 0
    assert all(result.totals.faults[fault] > 0 for fault in FAULTS)


@pytest.mark.parametrize("bug", bugs.catalogue(), ids=lambda bug: f"{bug.suite}-{bug.name}")
def test_a_planted_bug_is_caught_named_and_replayed(bug, server, tmp_path, pytestconfig):
    suite = suites.load(bug.suite)
    with bugs.planted(bug) as driver:
        result = check(
            suite, server, Settings(seed=0, driver=driver.text, strict=True, counterexamples=tmp_path)
        )
        assert result.verdict == "fail"
        (found,) = result.counterexamples
        print(text.failure(found, driver))
        assert found.requirement.id in bug.breaks
        (saved,) = trace.load(found.path)
        with rig(suite, server, driver) as scheduler:
            for _ in range(pytestconfig.option.replays):
                again = replay.schedule_on_driver(Runner(suite, scheduler, strict=True), saved)
                assert again.violation.requirement == found.requirement.id
