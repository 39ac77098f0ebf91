from dataclasses import replace

import pytest

from fencepost_model.core import UNAVAILABLE, Error, Ok
from fencepost_model.counters.model import COUNTING, Counters
from fencepost_spec.counters import MAX_COUNT
from tests.model.coordinator import LEASE, World, aborted, committed, identity, pending, reserved, ring, scope

PASSWORD = "identity.password.change"
WINDOW = 5 * LEASE
POLICY = {"window_us": WINDOW, "freshness_us": 3 * LEASE, "limit": 2, "limits": {"tenant": 100}}
COUNTERS = {"keys": ring(2), "credential": POLICY}


@pytest.fixture
def world():
    return World(Counters(), counters=COUNTERS)


def attempt(n, user="ann", network="192.0.2.1", **more):
    given = {"session": f"{user}'s", "network": network} | more
    return {"scope": scope(n, operation=PASSWORD, user=user), "inputs": {"counters": given}}


def guess(n):
    return {
        "scope": scope(n, operation="identity.mfa.totp-verify", user=None, flow="f"),
        "payload": {"cookie": "c", "code": "1"},
        "inputs": {"counters": {"subject": "ann", "capability": "k", "network": "192.0.2.1"}},
    }


def counts(world, dimension="subject"):
    return [int(window["count"]) for window in world.seen["windows"] if window["dimension"] == dimension]


def test_a_limit_of_n_allows_n_until_the_instant_the_window_ends(world):
    answers = [world.call("execute", command=attempt(n)) for n in (1, 2, 3)]
    assert answers == [committed(), committed(), aborted("denied")]
    world.now = WINDOW - 1
    assert world.call("execute", command=attempt(4)) == aborted("denied")
    assert counts(world) == counts(world, "tenant") == [4]
    world.now = WINDOW
    assert world.call("execute", command=attempt(5)) == committed()
    assert counts(world) == [1]


def test_under_the_defaults_one_user_cannot_block_another():
    world = World(Counters(), counters={"keys": ring(1)})
    answers = [world.call("execute", command=attempt(n)) for n in range(60)]
    assert answers == [committed()] * 5 + [aborted("denied")] * 55
    assert world.call("execute", command=attempt(60, "bob", "192.0.2.2")) == committed()
    assert counts(world, "tenant") == []


def test_spellings_of_an_address_share_a_window(world):
    world.call("execute", command=attempt(1))
    world.call("execute", command=attempt(2, "bob", "::ffff:c000:201"))
    assert counts(world, "network") == [2]


@pytest.mark.parametrize(
    "command",
    [attempt(1, network=n) for n in ("192.0.2.0/24", "fe80::1%eth0", "::ffff:224.0.0.1", "::", "host")]
    + [
        attempt(1, device="d"),
        attempt(1, subject="bob"),
        attempt(1, session=None),
        attempt(1) | {"inputs": {}},
    ]
    + [attempt(1) | {"scope": scope()}, guess(1) | {"payload": {"cookie": "c"}}],
)
def test_a_misfit_is_invalid(world, command):
    assert world.call("execute", command=command) == Error("invalid")


@pytest.mark.parametrize(
    ("changes", "answer", "count"),
    [
        ({"keys": ring(3, 2)}, committed(), 2),
        ({"keys": ring(3)}, UNAVAILABLE, 1),
        ({"keys": ring(2, secret="b")}, UNAVAILABLE, 1),
        ({"keys": ring(2, 1)}, UNAVAILABLE, 1),
        ({"credential": POLICY | {"window_us": WINDOW + 1}}, UNAVAILABLE, 1),
    ],
)
def test_reconfiguring_keeps_the_count_or_fails_closed(world, changes, answer, count):
    world.call("execute", command=attempt(1))
    world.configure(1, counters=COUNTERS | changes)
    assert world.call("execute", 1, command=attempt(2)) == answer
    assert counts(world) == [count]


def test_takeover_and_recovery_neither_charge_nor_refund(world):
    world.call("reserve", command=attempt(1))
    world.now = LEASE
    world.configure(2, counters=COUNTERS | {"credential": POLICY | {"limit": 3}})
    assert world.call("reserve", 2, command=attempt(1)) == UNAVAILABLE
    assert world.call("reserve", 1, command=attempt(1)) == reserved(2)
    world.now = 2 * LEASE
    assert world.call("recover", scope=attempt(1)["scope"]) == aborted("failed")
    assert counts(world) == [1]


@pytest.mark.parametrize(("step", "answer"), [("recheck", aborted("denied")), ("commit", committed())])
def test_later_attempts_defeat_work_until_its_second_check(world, step, answer):
    stalled = world.run(world.start("execute", command=attempt(1)), until=step)
    for n in (2, 3):
        world.call("execute", 1, command=attempt(n))
    assert world.run(stalled) == answer


def test_takeover_does_not_renew_freshness(world):
    world.call("reserve", command=attempt(1))
    world.now = 3 * LEASE
    assert world.call("execute", command=attempt(1)) == aborted("denied")
    assert world.call("execute", command=attempt(2, prepared_at_us=0)) == UNAVAILABLE
    assert world.call("execute", command=attempt(2, prepared_at_us=1)) == committed()


def test_counts_saturate(world):
    world.call("execute", command=attempt(1))
    world.call("preset", tenant="t", operation=PASSWORD, dimension="subject", count=str(MAX_COUNT))
    assert world.call("execute", command=attempt(2)) == aborted("denied")
    assert counts(world) == [MAX_COUNT]


@pytest.mark.parametrize("damage", [{}, {"field": "generation"}, {"field": "allowed"}])
def test_a_missing_or_altered_charge_proves_nothing(world, damage):
    world.call("reserve", command=attempt(1))
    world.call("corrupt", id=identity(1), **damage)
    world.now = LEASE
    assert world.call("reserve", command=attempt(1)) == UNAVAILABLE
    assert world.call("recover", scope=attempt(1)["scope"]) == Ok({"state": "stuck"})


def test_a_probe_charges_wrong_codes_only_and_stops_comparing_at_the_limit(world):
    assert world.call("probe", command=guess(1), correct=True) == Ok({"state": "passed"})
    assert counts(world) == []
    world.call("reserve", command=guess(1))
    world.now = LEASE
    assert world.call("probe", command=guess(1), correct=True) == pending(1)
    assert world.call("probe", command=guess(2), correct=False) == aborted("denied")
    assert world.call("probe", command=guess(3), correct=True) == aborted("denied")
    assert (counts(world), world.seen["guesses"]) == ([3], (identity(2),))


def test_a_key_retires_once_no_window_needs_it_and_the_count_goes_on(world):
    ours = {"tenant": "t", "operation": PASSWORD}
    world.call("execute", command=attempt(1, "bob", "192.0.2.2"))
    assert world.call("retire_key", version=2, **ours) == Error("conflict")
    world.now = WINDOW - 1
    world.configure(0, counters=COUNTERS | {"keys": ring(3, 2)})
    world.call("reserve", command=attempt(2))
    assert world.call("prune_windows", limit=9, **ours) == Ok(0)
    assert world.call("retire_key", version=2, **ours) == Error("in_use")
    world.now = WINDOW
    assert world.call("prune_windows", limit=9, **ours) == Ok(4)
    assert world.call("retire_key", version=2, **ours) == Ok()
    world.configure(1, counters=COUNTERS | {"keys": ring(3)})
    assert world.call("execute", 1, command=attempt(3)) == committed()
    assert world.call("execute", 0, command=attempt(4)) == aborted("denied")


def with_windows(tables, **changes):
    windows = frozendict({counter: replace(w, **changes) for counter, w in tables.store.windows.items()})
    return replace(tables, store=replace(tables.store, windows=windows))


def with_charges(tables, **changes):
    return replace(
        tables, charges=frozendict({id_: replace(c, **changes) for id_, c in tables.charges.items()})
    )


def with_limit_of_one(tables):
    terms = tables.charges[identity(1)].terms
    return with_charges(tables, terms=replace(terms, limits=terms.limits | {"subject": 1}))


@pytest.mark.parametrize(
    ("damage", "requirement"),
    [
        (lambda t: with_windows(t, count=1), "CNT-06"),
        (lambda t: with_windows(t, start=1), "CNT-10"),
        (lambda t: with_charges(t, generation=2), "CNT-06"),
        (lambda t: with_charges(t, prepared_at=1), "CNT-19"),
        (lambda t: replace(t, store=replace(t.store, histories=frozendict())), "CNT-15"),
        (lambda t: replace(t, store=replace(t.store, retired=frozendict({("t", PASSWORD): 2}))), "CNT-38"),
        (with_limit_of_one, "CNT-07"),
    ],
)
def test_each_invariant_can_fail(world, damage, requirement):
    for n in (1, 2):
        world.call("execute", command=attempt(n))
    damaged = COUNTING.holding(world.state, damage(COUNTING.tables(world.state)))
    assert requirement in set(world.model.broken(world.state, damaged))
