from dataclasses import replace

import pytest

from fencepost_model.core import UNAVAILABLE, Error, Ok
from fencepost_model.lockouts.model import Lockouts
from fencepost_model.lockouts.participants import CHANGING
from tests.model.coordinator import LEASE, World, aborted, committed, identity, pending, ring, scope

PASSWORD = "identity.password.change"
WINDOW, DURATION, TTL = 2 * LEASE, 10 * LEASE, LEASE // 2
COUNTERS = {
    "keys": ring(1),
    "operations": {"identity.admin.mfa-reset": "credential", "export": "privileged"},
    "credential": {"window_us": WINDOW, "freshness_us": WINDOW},
}


@pytest.fixture
def world():
    world = World(
        Lockouts(), counters=COUNTERS, lockouts={"max_duration_us": DURATION, "admission_ttl_us": TTL}
    )
    world.call("raise_epoch", tenant="t", actor="root")
    return world


def start(n, version=0, **changes):
    target = {"id": identity(n), "tenant": "t", "actor": "root", "user": "ann", "operation": PASSWORD}
    return target | {"action": "start", "expected_version": version, "duration_us": DURATION} | changes


def end(n, version=1):
    return start(n, version, action="end", duration_us=None)


def snapshot(version, ended=None):
    return committed({"version": version, "start_us": 0, "expires_us": DURATION, "ended_us": ended})


def attempt(n, user="ann"):
    given = {"session": user, "network": "192.0.2.1"}
    return {"scope": scope(n, operation=PASSWORD, user=user), "inputs": {"counters": given}}


def test_a_lockout_denies_its_user_through_rotation_and_new_windows_until_it_expires(world):
    assert world.call("change", change=start(1)) == snapshot(1)
    assert world.call("execute", command=attempt(2, "bob")) == committed()
    world.configure(0, counters=COUNTERS | {"keys": ring(2, 1)})
    world.now = DURATION - 1
    assert world.call("execute", command=attempt(3)) == aborted("denied")
    world.now = DURATION
    assert world.call("execute", command=attempt(4)) == committed()


def test_a_reading_needs_a_ring_that_fits(world):
    target = {"tenant": "t", "operation": PASSWORD, "user": "ann"}
    assert world.call("current_lockout", **target) == Ok(None)
    world.call("change", change=start(1))
    assert world.call("current_lockout", **target).value["version"] == 1
    world.configure(0, counters=COUNTERS | {"keys": ring(2)})
    assert world.call("current_lockout", **target) == UNAVAILABLE


def test_versions_are_compared_and_set(world):
    world.call("change", change=start(1))
    assert world.call("change", change=start(2)) == aborted("conflict")
    assert world.call("change", change=start(3, 1)) == aborted("conflict")
    world.now = 7
    assert world.call("change", change=end(4)) == snapshot(2, ended=7)
    assert world.call("change", change=end(5, 2)) == aborted("conflict")
    assert world.call("execute", command=attempt(6)) == committed()


def test_recovery_gives_the_original_snapshot_to_the_same_request_only(world):
    world.call("change", change=start(1))
    world.call("change", change=end(2))
    assert world.call("change", replies={"admission": "deny"}, change=start(1)) == snapshot(1)
    assert world.call("recover_change", change=start(1, duration_us=1)) == Error("forbidden")


def test_admission_and_disclosure_are_separate(world):
    assert world.call("change", replies={"admission": "deny"}, change=start(1)) == Error("forbidden")
    assert world.seen["audit"] == ()
    assert world.call("change", replies={"disclosure": "deny"}, change=start(1)) == Error("forbidden")
    assert len(world.seen["lockouts"]) == 1


def test_a_raised_epoch_fences_an_admitted_change(world):
    admitted = world.run(world.start("change", change=start(1)), until="commit")
    world.call("raise_epoch", 1, tenant="t", actor="root")
    assert world.run(admitted) == aborted("denied")


@pytest.mark.parametrize(("delay", "outcome"), [(TTL - 1, "committed"), (TTL, "aborted")])
def test_admission_lapses(world, delay, outcome):
    admitted = world.run(world.start("change", change=start(1)), until="admitted")
    world.now = delay
    assert world.run(admitted).value["state"] == outcome


def test_a_pending_change_is_never_resumed(world):
    world.run(world.start("change", change=start(1)), until="begin")
    assert world.call("change", 1, change=start(1)) == pending(LEASE)
    world.now = LEASE
    assert world.call("change", 1, change=start(1)) == aborted("failed")


@pytest.mark.parametrize(
    "change",
    [start(1, duration_us=d) for d in (0, None, DURATION + 1)]
    + [end(1, 0), start(1, 1, action="end")]
    + [
        start(1, operation=o)
        for o in ("identity.admin.mfa-reset", "identity.mfa.otp-send", "export", "login")
    ],
)
def test_bad_changes_are_invalid(world, change):
    assert world.call("change", change=change) == Error("invalid")


def test_work_cannot_commit_past_a_lockout_that_started_after_its_check(world):
    checked = world.run(world.start("execute", command=attempt(1)), until="commit")
    world.call("change", 1, change=start(2))
    assert world.run(checked) == aborted("denied")


def test_only_a_past_lockout_lets_its_key_retire(world):
    ours = {"tenant": "t", "operation": PASSWORD}
    world.call("change", change=start(1))
    world.configure(0, counters=COUNTERS | {"keys": ring(2, 1)})
    world.call("change", change=start(2, user="bob"))
    world.now = DURATION - 1
    assert world.call("prune_windows", limit=9, **ours) == Ok(0)
    assert world.call("retire_key", version=1, **ours) == Error("in_use")
    world.now = DURATION
    assert world.call("retire_key", version=1, **ours) == Ok()
    assert world.call("change", change=start(3)).value["result"]["version"] == 1
    assert len(world.seen["lockouts"]) == 3


def test_each_invariant_can_fail(world):
    world.call("change", change=start(1))
    locked, tables = world.state, CHANGING.tables(world.state)
    [(target, (row,))] = tables.histories.items()

    def history(state, *rows):
        return CHANGING.holding(state, replace(tables, histories=frozendict({target: rows})))

    assert "LCK-18" in set(world.model.broken(locked, history(locked, row._replace(expires_us=1))))
    assert {"LCK-12", "LCK-18"} <= set(
        world.model.broken(locked, history(locked, row, row._replace(start_us=1)))
    )
    world.state = history(locked, row._replace(ended_us=0))
    world.call("execute", command=attempt(2))
    assert set(world.model.broken(locked, history(world.state, row))) == {"LCK-03"}
