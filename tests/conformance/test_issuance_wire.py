"""What the wire shows of our journal and reconciler, beyond what a default check looks at."""

import inspect
from datetime import timedelta

import pytest

from fencepost_conformance import bugs, events, suites
from fencepost_conformance.driver import DriverCommand
from fencepost_conformance.rig import rig
from fencepost_conformance.search.runner import Found, Runner
from fencepost_conformance.suite import Request
from fencepost_conformance.suites.issuance import calls, openings, samples
from fencepost_conformance.suites.reconciler import passes
from fencepost_conformance.suites.reconciler.calls import reconcile
from fencepost_impl.reconciler import reconcile_recovery_anchor
from fencepost_spec.reconciler import BUDGET_MS


def play(name, server, *tours, driver=None):
    """The totals, and the events of the last history."""
    suite, played = suites.load(name), []
    with rig(suite, server, driver or DriverCommand()) as scheduler:
        runner = Runner(suite, scheduler)
        runner.progress = played.append
        for tour in tours:
            runner.script(tour)
    return runner.totals, played[-1].events


@pytest.mark.parametrize("store", ["pooled", "transactional"])
def test_a_store_call_takes_at_most_two_round_trips(store, server):
    def tour(history):
        if store == "transactional":
            history.call(0, Request("begin"))
            history.call(0, calls.get())  # one trip to make the store, and one to read
        openings.leased(history, "confirmed")
        for request in (calls.reserve(), calls.claim(), calls.get()):
            history.call(0, request)
        for _ in range(2):  # applied, and then refused
            openings.act(history, "complete")

    _, seen = play("issuance", server, tour)
    assert any(e.private for e in seen if isinstance(e, events.Started)) == (store == "transactional")
    assert max(len(e.trips) for e in seen if isinstance(e, events.Answered)) == 2


def with_edits(file, *patches):
    edits = [bugs.Edit(file=file, old=old, new=new) for old, new in patches]
    return bugs.planted(bugs.Bug(suite="reconciler", name="edited", story="", breaks=[], edit=edits))


def silent_gateway(history):
    passes.out_of_time(history, "reconcile_within", "REC-18", {})


def test_the_default_budget_is_the_specified_one_and_holds(server):
    """The value is checked by itself, and a copy with a shorter one spares waiting it out."""
    budget = inspect.signature(reconcile_recovery_anchor).parameters["budget"].default
    assert budget == timedelta(milliseconds=BUDGET_MS)
    with with_edits("reconciler/reconcile.py", ("milliseconds=BUDGET_MS", "seconds=2")) as driver:
        totals, seen = play("reconciler", server, passes.the_whole_budget, driver=driver)
    assert seen[-1].answer == {"ok": {"kind": "unavailable"}}
    assert {"REC-18", "REC-20"} <= totals.exercised


def gives_up_below(ms):
    call = 'return self.reconcile(args, budget=timedelta(milliseconds=args["ms"]))'
    return with_edits(
        "driver/reconciler.py", (call, f'{call} if args["ms"] >= {ms} else {{"kind": "unavailable"}}')
    )


def test_a_budget_that_ends_before_the_gateway_is_reached_is_lengthened(server):
    with gives_up_below(1000) as driver:
        totals, _ = play("reconciler", server, silent_gateway, driver=driver)
    assert totals.calls > 1 and {"REC-18", "REC-20"} <= totals.exercised


def test_a_pass_that_never_reaches_the_gateway_exercises_no_budget(server):
    def once(history):
        record = samples.a_record("r", "submitted", history.now)
        history.call(0, reconcile(record, op="reconcile_within", ms=200))

    with gives_up_below(10**6) as driver:
        totals, _ = play("reconciler", server, once, silent_gateway, driver=driver)
    assert totals.histories == 1 and "REC-18" not in totals.exercised
    assert "before it reached the gateway" in totals.undecided[0]


NEVER_HANGS_UP = ("tasks.start_soon(self._watch, tasks.cancel_scope)", "pass")
ANSWERS_ON_TIME = ("return result.result()", "return time.sleep(budget.total_seconds()) or _OUT_OF_TIME")
BUDGET_FOR_EACH = (
    "            if stopped :=",
    '            vars(self)["deadline"] = time.monotonic() + 60\n            if stopped :=',
)


# These bugs cost real time whenever they are shown, which is too slow for the catalogue's shrinking.
@pytest.mark.parametrize(
    ("requirement", "tour", "patches"),
    [
        ("REC-18", silent_gateway, [NEVER_HANGS_UP]),
        ("REC-20", silent_gateway, [NEVER_HANGS_UP, ANSWERS_ON_TIME]),
        ("REC-18", passes.the_budget_is_shared, [BUDGET_FOR_EACH]),
    ],
)
def test_a_client_that_overstays_is_caught(requirement, tour, patches, server, monkeypatch):
    monkeypatch.setattr(passes, "GRACE_MS", 1000)  # it only spares correct clients
    with with_edits("reconciler/reconcile.py", *patches) as driver, pytest.raises(Found) as found:
        play("reconciler", server, tour, driver=driver)
    assert found.value.violation.requirement == requirement
