"""Which cores the harness, its drivers and their backends may run on."""

import os
import subprocess

import pytest

from fencepost_conformance import trace
from fencepost_conformance.core import Core
from fencepost_conformance.rig import rig
from fencepost_conformance.search.runner import Runner
from tests.conformance.tally.suite import SUITE, add, driver

ALL = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
pytestmark = pytest.mark.skipif(len(ALL) < 2, reason="needs Linux and two cores")


@pytest.fixture
def runner(server):
    with rig(SUITE, server, driver()) as scheduler:
        yield Runner(SUITE, scheduler)


def cores(runner):
    """Those of the harness, then of each driver and each of its backends."""
    actors = runner.scheduler.launched
    pids = [0, *(a.driver.pid for a in actors), *(c.pid for a in actors for c in a.proxy.channels)]
    return [os.sched_getaffinity(pid) for pid in pids]


def both(history):
    history.start(0, add())
    history.start(1, add())


def test_all_share_one_core_during_a_history_and_the_caller_gets_its_own_back(runner):
    runner.script(both)
    with runner.history() as history:
        both(history)
        first, *others = cores(runner)
    assert len(first) == 1 and others == [first] * 4
    assert os.sched_getaffinity(0) == ALL


def test_a_driver_starts_with_every_core(runner):
    with runner.history() as history:
        both(history)
        assert os.sched_getaffinity(runner.scheduler.actors[1].driver.pid) == ALL


def test_free_running_calls_have_every_core_from_then_on(runner):
    runner.script(both)
    with runner.history() as history:
        both(history)
        history.play(trace.Free())
        assert cores(runner) == [ALL] * 5
    with runner.history() as history:
        both(history)
        assert cores(runner) == [ALL] * 5


def test_a_process_that_only_shares_a_backends_number_is_left_alone():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        core = Core("fencepost_0123456789ab", list, lambda: [stranger.pid])
        core.enter()
        core.gather()
        mine = os.sched_getaffinity(0)
        core.leave()
        assert len(mine) == 1 and os.sched_getaffinity(stranger.pid) == ALL
