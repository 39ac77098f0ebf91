from dataclasses import replace

import pytest

from fencepost_model.commands.model import Commands
from fencepost_model.commands.state import Closer
from fencepost_model.core import UNAVAILABLE, Error, Ok, without
from tests.model.coordinator import LEASE, World, aborted, committed, identity, pending, reserved, ring, scope

ONE = identity(1)


@pytest.fixture
def world():
    return World(Commands())


def command(n=1, **parts):
    return {"scope": scope(n), "payload": {"a": 1, "b": 2}} | parts


def witnessed(n=1, refuse=None, vote="not_committed"):
    return command(n, inputs={"witness": {"refuse": refuse, "vote": vote}})


def test_a_command_commits_everything_once(world):
    assert world.call("execute", command=witnessed()) == committed()
    assert world.call("execute", 1, command=witnessed()) == committed()
    seen = world.seen
    assert seen["effects"] == (ONE,)
    assert [row["outcome"] for row in seen["audit"]] == ["committed"]
    assert seen["outbox"] == (
        {"id": ONE, "tenant": "t", "actor": "ann", "user": "ann", "name": "op", "result": "done"},
    )
    assert seen["witness"] == ({"id": ONE, "generation": 1, "state": "finalized"},)
    assert len(world.asked) == 1


@pytest.mark.parametrize(
    ("repeat", "keys", "answer"),
    [
        (command(payload={"b": 2.0, "a": 1}), ring(2, 1), committed()),
        (command(payload={"a": True, "b": 2}), ring(1), Error("conflict")),
        (command(event="other"), ring(1), Error("conflict")),
        (witnessed(), ring(1), Error("conflict")),
        (command(scope=scope(tenant="other")), ring(2), Error("conflict")),
        (command(), ring(1, secret="b"), Error("conflict")),
        (command(), ring(2), UNAVAILABLE),
        (command(payload={"counter.network": 1}), ring(1), Error("invalid")),
        (command(scope=scope(flow="f")), ring(1), Error("invalid")),
    ],
)
def test_a_repeat_is_compared_with_the_first(world, repeat, keys, answer):
    world.call("execute", command=command())
    world.configure(1, fingerprint_keys=keys)
    assert world.call("execute", 1, command=repeat) == answer


def test_takeover_begins_the_instant_the_lease_ends_and_fences_the_old_owner(world):
    assert world.call("reserve", command=witnessed()) == reserved()
    world.now = LEASE - 1
    assert world.call("reserve", 1, command=witnessed()) == pending(1)
    world.now = LEASE
    assert world.call("reserve", 1, command=witnessed()) == reserved(2)
    assert world.call("work", id=ONE) == Error("lease_lost")
    assert world.call("work", id=ONE) == Error("no_handle")
    assert world.call("work", 1, id=ONE) == committed()


@pytest.mark.parametrize("step", ["begin", "recheck", "commit"])
def test_work_that_outlives_its_lease_writes_nothing(world, step):
    stalled = world.run(world.start("execute", command=command()), until=step)
    before, world.now = world.state, LEASE
    assert world.run(stalled) == Error("lease_lost")
    assert world.state == before


@pytest.mark.parametrize(
    ("do", "result", "reason"),
    [
        ("conflict", 0, "conflict"),
        ("swallow", 0, "failed"),
        ("commit", 0, "failed"),
        ("return", "x" * 65535, "failed"),
    ],
    ids=["conflict", "swallow", "commit", "oversized"],
)
def test_a_failed_effect_aborts_and_releases(world, do, result, reason):
    replies = {"effect": {"do": do, "result": result}}
    assert world.call("execute", replies=replies, command=witnessed()) == aborted(reason)
    assert (world.seen["effects"], world.seen["outbox"]) == ((), ())
    assert world.seen["witness"][0]["state"] == "released"


def test_a_refused_reservation_leaves_the_id_unused(world):
    assert world.call("execute", command=witnessed(refuse="reserve")) == Error("refused")
    assert world.call("lookup", scope=scope(), admission=True) == Ok({"state": "absent"})


def test_an_objection_in_the_first_check_spares_the_effect(world):
    assert world.call("execute", command=witnessed(refuse="check")) == aborted("denied")
    assert world.asked == []


@pytest.mark.parametrize(
    ("vote", "registered", "answer"),
    [("not_committed", True, aborted("failed")), ("not_committed", False, Ok({"state": "stuck"}))]
    + [(vote, True, Ok({"state": "stuck"})) for vote in ("committed", "unknown", "error")],
)
def test_recovery_needs_unanimous_proof(world, vote, registered, answer):
    world.call("reserve", command=witnessed(vote=vote))
    world.configure(1, witness=registered)
    assert world.call("recover", 1, scope=scope()) == pending(LEASE)
    world.now = LEASE
    assert world.call("recover", 1, scope=scope()) == answer


def test_every_wrong_caller_gets_the_same_answer(world):
    world.call("execute", command=command())
    callers = [(scope(), "deny"), (scope(), "error"), (scope(record="r"), "allow"), (scope(2), "allow")]
    answers = {world.call("lookup", replies={"policy": p}, scope=s, admission=False) for s, p in callers}
    assert answers == {Error("forbidden")}


def test_the_sweep_waits_then_pages_past_stuck_commands(world):
    for n, vote in enumerate(["unknown", "not_committed", "not_committed"], 1):
        world.call("reserve", command=witnessed(n, vote=vote))
    world.now = LEASE + 499
    assert world.call("sweep", after=None, limit=2) == Ok({"aborted": [], "stuck": [], "next": None})
    world.now += 1
    two, three = identity(2), identity(3)
    assert world.call("sweep", after=None, limit=2) == Ok({"aborted": [two], "stuck": [ONE], "next": two})
    assert world.call("sweep", after=two, limit=2) == Ok({"aborted": [three], "stuck": [], "next": None})


def test_a_drain_marks_only_what_it_published(world):
    world.call("execute", command=command(2))
    assert world.call("drain", replies={"publish": "error"}, limit=5) == Error("publish_failed")
    publishing = world.run(world.start("drain", limit=5), until="published")
    world.call("execute", command=command(1))
    assert world.run(publishing) == Ok(1)
    assert [event["id"] for event in world.seen["outbox"]] == [ONE]


def test_a_tombstone_neither_runs_again_nor_passes_for_absent(world):
    world.call("execute", command=command())
    world.call("reserve", command=command(2))
    world.now = LEASE + 9
    assert [world.call("prune", keep_us=keep, limit=5) for keep in (10, 9, 9)] == [Ok(0), Ok(1), Ok(0)]
    assert world.call("execute", command=command()) == Error("conflict")
    assert world.call("lookup", scope=scope(), admission=True) == Error("forbidden")


def test_no_tombstone_is_made_without_the_participants(world):
    world.call("execute", command=witnessed())
    world.call("execute", command=command(2))
    world.now = LEASE
    world.configure(1, witness=False)
    assert world.call("anonymise", 1, tenant="t", user="ann", limit=5) == UNAVAILABLE
    assert [world.call("prune", 1, keep_us=0, limit=1) for _ in range(2)] == [Ok(1), Ok(0)]
    assert len(world.seen["witness"]) == 1
    assert world.call("prune", keep_us=0, limit=1) == Ok(1)
    assert world.seen["witness"] == ()


def test_anonymising_leaves_pending_commands_and_says_so(world):
    world.call("execute", command=command())
    world.call("reserve", command=command(2))
    assert world.call("anonymise", tenant="t", user="ann", limit=5) == Ok({"changed": 1, "pending": 1})
    assert world.call("anonymise", tenant="t", user="ann", limit=5) == Ok({"changed": 0, "pending": 1})
    assert world.seen["audit"][0]["actor"] is None


def test_a_durable_reservation_cannot_be_called_unavailable(world):
    kept = world.run(world.start("reserve", command=command()), until="keep")
    assert world.model.interrupted(world.state, kept) == []


@pytest.mark.parametrize(
    ("damage", "requirement"),
    [
        (lambda s: replace(s, effects=s.effects * 2), "CMD-18"),
        (lambda s: replace(s, outbox=without(s.outbox, ONE)), "CMD-18"),
        (lambda s: replace(s, audit=s.audit | {ONE: "failed"}), "CMD-18"),
        (lambda s: s.with_row(replace(s.commands[ONE], request=b"other")), "CMD-26"),
        (lambda s: s.with_row(replace(s.commands[ONE], closer=Closer(0, True))), "CMD-15"),
        (lambda s: s.with_row(replace(s.commands[ONE], closer=Closer(1, False))), "CMD-17"),
        (lambda s: s.with_row(replace(s.commands[ONE], generation=3)), "CMD-10"),
    ],
)
def test_each_invariant_can_fail(world, damage, requirement):
    world.call("execute", command=command())
    assert requirement in set(world.model.broken(world.state, damage(world.state)))
