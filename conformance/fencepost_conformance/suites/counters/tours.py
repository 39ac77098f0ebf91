"""Scripts that every run plays once. They only make calls: the oracle judges every answer."""

from functools import partial

from fencepost_conformance.api import Request, Unsupported
from fencepost_conformance.suites.commands.calls import (
    LEASE,
    Json,
    Run,
    command,
    effect,
    execute,
    lockstep,
    queue,
    recover,
    rescoped,
    reserve,
    stall_at_commit,
    stall_in_effect,
    to_lease_end,
    witnessed,
    work,
)
from fencepost_conformance.suites.commands.suite import Script
from fencepost_conformance.suites.counters.calls import (
    FRESHNESS,
    GENERIC,
    LIMIT,
    NETWORKS,
    ONE_OF_EACH,
    OPERATIONS,
    PASSWORD,
    RESPELT,
    TOTP,
    WINDOW,
    attempt,
    configure,
    corrupt,
    keys,
    policy,
    preset,
    probe,
    use,
    use_own_limits,
)
from fencepost_conformance.suites.counters.scripts import (
    ONE,
    full,
    one_short,
    tenant_uncounted,
    window_about_to_end,
)
from fencepost_spec.counters import MAX_COUNT


def every_profile(history: Run) -> None:
    for n, operation in enumerate(OPERATIONS, 1):
        history.call(0, execute(attempt(n, operation=operation)))


def _misfits(operation: str) -> list[Json]:
    """A well-formed command, with each thing that its profile asks for wrong in turn."""
    profile, good = OPERATIONS[operation], attempt(1, operation=operation)
    given = good["inputs"]["counters"]
    scopes: dict[str, list[Json]] = {
        "user": [{"user": None}],
        "self": [{"actor": "eve"}, {"actor_kind": "service"}],
        "flow": [{"flow": None}],
        "service flow": [{"flow": None}, {"actor_kind": "user"}],
        "bare flow": [{"flow": None, "user": "ann"}, {"record": "r"}],
        "record": [{"record": None}],
    }
    payloads = [{name: 1 for name in profile.needs if name != dropped} for dropped in profile.needs]
    payloads += [{**good["payload"], name: 1} for name in profile.forbids]
    inputs: list[Json] = [{name: None} for name in given]
    inputs += [{name: "x"} for name in ("subject", "session", "device", "capability") if name not in given]
    return [
        {**good, "inputs": {}},
        *(rescoped(good, **changes) for changes in scopes[profile.caller]),
        *({**good, "payload": payload} for payload in payloads),
        *(attempt(1, operation=operation, **changes) for changes in inputs),
    ]


def shapes(history: Run) -> None:
    wrong = [misfit for operation in ONE_OF_EACH for misfit in _misfits(operation)]
    wrong += [command(1, inputs=ONE["inputs"]), attempt(1, session=""), attempt(1, region="eu")]
    for network in ("198.51.100.0/24", "fe80::1%eth0", "224.0.0.1", "::ffff:0.0.0.0", "::", "localhost"):
        wrong.append(attempt(1, network=network))
    for each in wrong:
        history.call(0, execute(each))
    history.call(0, execute(command(1)))


def limit_and_window(history: Run) -> None:
    began = history.now
    history.call(0, execute(ONE))
    history.move_clock(began + LEASE)
    history.call(0, execute(attempt(2), effect("conflict")))
    for each in (witnessed(attempt(3)), witnessed(attempt(3)), witnessed(attempt(4, "bob"), "reserve"), ONE):
        history.call(0, execute(each))
    history.call(0, execute(attempt(5, tenant="globex")))
    for n, ticks in ((6, -1), (7, 0)):
        history.move_clock(began + WINDOW + ticks)
        history.call(0, reserve(attempt(n)))


def privileged_limit(history: Run) -> None:
    for n in range(1, 5):
        history.call(0, reserve(attempt(n, operation="app.export")))


def a_limit_for_each(history: Run) -> None:
    """The session denies, then the subject, then the network, and last the tenant."""
    use_own_limits(history, policy(limits={"session": 1, "network": 4, "tenant": 7}))
    home = NETWORKS["ann"]
    attempts = [("ann", "s1", home), ("ann", "s1", home), ("ann", "s2", home), ("bob", "s3", home)]
    attempts += [("bob", "s4", home), ("cyd", "s5", "192.0.2.1")]
    for n, (who, session, network) in enumerate(attempts, 1):
        history.call(0, reserve(attempt(n, who, session=session, network=network)))
    for n in (7, 8):
        history.call(
            0, reserve(rescoped(attempt(n, session=f"s{n}", network=f"192.0.2.{n}"), user=f"user{n}"))
        )


def defaults(history: Run) -> None:
    use_own_limits(history, None)
    for n in range(1, 8):
        history.call(0, execute(attempt(n), effect("denied")))
    history.call(1, execute(attempt(8, "bob")))
    history.call(1, execute(attempt(9, "bob", "app.export")))
    history.exercised("CNT-34")


def spellings(history: Run) -> None:
    use(history, credential=policy(5))
    for n, network in enumerate([*RESPELT, *RESPELT.values()], 1):
        history.call(0, reserve(attempt(n, network=network)))


def saturation(history: Run) -> None:
    one_short(history)
    for dimension, count in (("subject", MAX_COUNT - 1), ("session", 2**63 - 1), ("network", 2**53)):
        history.call(0, preset(dimension, count))
    for n in (2, 3):
        history.call(0, execute(attempt(n)))


def window_ends_during_a_wait(history: Run) -> None:
    began = history.now
    full(history)
    stall_at_commit(history, 0, reserve(attempt(3)))
    queue(history, 1, execute(attempt(4)))
    history.move_clock(began + WINDOW)


def changed_window(history: Run) -> None:
    began = history.now
    one_short(history)
    history.call(1, configure(history, credential=policy(window_us=WINDOW - 1)))
    for ticks in (-1, 0):
        history.move_clock(began + WINDOW + ticks)
        history.call(1, execute(attempt(2)))


def preparation(history: Run) -> None:
    for n, age in enumerate((-1, FRESHNESS, FRESHNESS - 1), 1):
        history.call(0, execute(attempt(n, prepared_at_us=history.now - age)))
    nearly_stale = attempt(4, prepared_at_us=history.now - FRESHNESS + 1)
    stall_in_effect(history, 0, execute(nearly_stale))
    history.move_clock(history.now + 1)


def takeover_under_each_policy(history: Run) -> None:
    """Each differs from the charge's in one member."""
    one_short(history)
    to_lease_end(history, ONE)
    others = [policy(window_us=WINDOW + 1), policy(freshness_us=FRESHNESS + 1)]
    if history.offers("limits"):
        others += [
            policy(limits={"tenant": LIMIT + 1}),
            policy(limits={}),
            policy(LIMIT + 1, limits={"tenant": LIMIT}),
        ]
    for other in others:
        history.call(1, configure(history, credential=other))
        history.call(1, reserve(ONE))


def takeover(history: Run) -> None:
    """Under another policy, under a newer ring, and at last too late to be fresh."""
    began = history.now
    full(history)
    to_lease_end(history, ONE)
    history.call(1, configure(history, credential=policy(3)))
    history.call(1, execute(ONE))
    history.call(1, configure(history, keys=keys(3, 2)))
    history.call(1, execute(ONE))
    history.move_clock(began + FRESHNESS)
    history.call(2, execute(attempt(2)))


def lost_takeover(history: Run) -> None:
    one_short(history)
    to_lease_end(history, ONE)
    stall_at_commit(history, 1, reserve(ONE))
    history.fault(1, "lost_reply")
    history.call(1, execute(ONE))
    history.move_clock(history.now + LEASE)
    history.call(1, execute(ONE))


def two_for_the_last_place(history: Run) -> None:
    one_short(history)
    lockstep(history, execute(attempt(2)), execute(attempt(3)))


def damaged_charge(history: Run, field: str | None) -> None:
    """Before the first check, the takeover and the vote. A sound charge lies beside them."""
    if field and not history.offers("corrupt_fields"):
        raise Unsupported("corrupt_fields")
    use(history, credential=policy(3))
    full(history)
    history.call(2, reserve(attempt(3)))
    for each in (ONE, attempt(2)):
        history.call(2, corrupt(each, field))
    history.call(1, work(attempt(2)))
    to_lease_end(history, ONE)
    for request in (reserve(ONE), recover(ONE), reserve(attempt(3))):
        history.call(2, request)


def flood(history: Run) -> None:
    """One command is in its effect, and another has yet to begin, when a third goes over the limit."""
    full(history)
    stall_in_effect(history, 0, work(ONE))
    history.call(2, execute(attempt(3, "bob")))
    history.call(1, work(attempt(2)))


def window_ends_under_work(history: Run) -> None:
    """It ends during one effect, and has been started anew before another command begins."""
    began = history.now
    use(history, credential=policy(5))
    window_about_to_end(history)
    for actor in (0, 1, 2):
        history.call(actor, reserve(attempt(actor + 2)))
    history.move_clock(began + WINDOW - 1)
    history.call(2, work(attempt(4)))
    stall_in_effect(history, 0, work(attempt(2)))
    history.move_clock(began + WINDOW)
    history.finish(0)
    history.call(2, execute(attempt(5)))
    history.call(1, work(attempt(3)))


def probes(history: Run) -> None:
    right, wrong, late = (attempt(n, operation=TOTP) for n in (1, 2, 3))
    for request in (probe(ONE), probe(command(1)), probe(right, True), reserve(right), probe(right, True)):
        history.call(0, request)
    to_lease_end(history, right)
    for request in (probe(right), probe(witnessed(wrong)), probe(witnessed(wrong), True), probe(late, True)):
        history.call(0, request)
    history.call(0, probe(attempt(4, operation=TOTP)))


def counter_only(history: Run) -> None:
    for operation in (PASSWORD, *GENERIC, TOTP, "app.note"):
        history.call(0, Request("counter_only", {"operation": operation}))


def neighbours_of_work(history: Run) -> None:
    """Stalled work holds up nobody, not even an attempt that shares all four of its windows."""
    use(history, credential=policy(5))
    one_short(history)
    stall_at_commit(history, 0, work(ONE))
    for n, (who, tenant) in enumerate((("ann", "acme"), ("bob", "acme"), ("ann", "globex")), 2):
        queue(history, 1, execute(attempt(n, who, tenant=tenant)))


def neighbours_of_a_reservation(history: Run) -> None:
    tenant_uncounted(history)
    stall_at_commit(history, 0, reserve(attempt(2)))
    queue(history, 1, execute(attempt(3, "bob")))
    queue(history, 2, execute(attempt(4, tenant="globex")))


def crossing_windows(history: Run) -> None:
    """Two equal charges queue for their session. Unless they lock in one order, they then deadlock."""
    use_own_limits(history, policy(5, limits={}))
    history.call(0, execute(ONE))
    stall_at_commit(history, 0, reserve(attempt(3, "cyd", session=ONE["inputs"]["counters"]["session"])))
    queue(history, 1, reserve(attempt(4)))
    queue(history, 2, reserve(attempt(5)))


TOURS: tuple[Script, ...] = (
    every_profile,
    shapes,
    privileged_limit,
    limit_and_window,
    a_limit_for_each,
    defaults,
    spellings,
    saturation,
    window_ends_during_a_wait,
    changed_window,
    preparation,
    takeover,
    takeover_under_each_policy,
    *(partial(damaged_charge, field=field) for field in (None, "generation", "allowed")),
    lost_takeover,
    two_for_the_last_place,
    flood,
    window_ends_under_work,
    probes,
    counter_only,
    neighbours_of_work,
    neighbours_of_a_reservation,
    crossing_windows,
)
