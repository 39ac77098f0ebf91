"""Scripts for what only the phone reset has: attempts, their counters, and grants."""

from fencepost_conformance.api import Simulation
from fencepost_conformance.suites.commands import calls
from fencepost_conformance.suites.commands.calls import (
    Json,
    Pair,
    Run,
    effect,
    execute,
    identity,
    stall_in_effect,
)
from fencepost_conformance.suites.counters.calls import NETWORKS, RESPELT, WINDOW
from fencepost_conformance.suites.evidence.calls import (
    COMPLETE,
    INITIATE,
    LIFETIME,
    LIMIT,
    PHONES,
    RECORD_KEYS,
    carrying,
    changed_policy,
    claimed,
    configure,
    damage,
    disclose,
    grant,
    keys,
    need,
    phone_keys,
    phone_windows,
    precheck,
    response_keys,
    stall_at_provider,
    to_expiry,
    use,
    use_grants,
)
from fencepost_conformance.suites.evidence.records import PLENTY, issue_all
from fencepost_model.commands.state import State
from fencepost_spec.evidence import ATTEMPT_DAMAGE, MAX_KEYS

ANN, BOB = INITIATE.context("ann"), INITIATE.context("bob")
DOUBTS: tuple[Json | str, ...] = (
    "error",
    {"clean": False},
    {"clean": None},
    *({risk: value} for risk in ("sim_swap", "recycled", "carrier_risk") for value in (True, None)),
)


def completion(n: int, record: int, granted: int = 21, **changes: object) -> Json:
    return carrying(COMPLETE.consumer(n, record), grant(identity(granted), **changes))  # type: ignore[arg-type]


def initiate(history: Run | Simulation[State], record: int) -> None:
    """The grant's number is the record's plus 20."""
    initiation = INITIATE.consumer(20 + record, record)
    for request in (INITIATE.issue(history, record), execute(initiation), disclose(initiation["scope"])):
        history.call(0, request)


# Openings


def granted(history: Run) -> None:
    use_grants(history)
    initiate(history, 1)
    history.call(0, COMPLETE.issue(history, 2))


def one_attempt_left(history: Run) -> None:
    issue_all(INITIATE, history, LIMIT - 1)


OPENINGS = (granted, one_attempt_left)


# Races


def the_last_attempt(history: Run) -> Pair:
    use(history, 1)
    return INITIATE.issue(history, 1, report="error"), INITIATE.issue(history, 2, report="error")


def two_completions(history: Run) -> Pair:
    """Each has evidence of its own, and they share the grant."""
    granted(history)
    history.call(0, COMPLETE.issue(history, 3))
    return execute(claimed(history, completion(22, 2))), execute(claimed(history, completion(23, 3)))


RACES = (the_last_attempt, two_completions)


# Tours


def shapes(history: Run) -> None:
    for scope in ({"user": None}, {"operation": "app.note"}, {"id": "short"}):
        history.call(0, INITIATE.issue(history, scope=scope))
    history.call(0, INITIATE.issue(history, request={"operation": "app.note"}))
    for member in (
        {"phone": "5550104477"},
        {"network": "203.0.113.0/24"},
        {"device": None},
        {"session": "s"},
    ):
        history.call(0, INITIATE.issue(history, request={"context": {**ANN, **member}}))
    for command in (
        {**INITIATE.consumer(21), "inputs": {}},
        COMPLETE.consumer(21),
        {**COMPLETE.consumer(21), "inputs": grant(identity(1))},
        INITIATE.consumer(21, context={"phone": PHONES["ann"]}),
    ):
        history.call(0, execute(command))


def verdicts(history: Run) -> None:
    """One ID is evaluated again and again, on its first charge, until that runs out."""
    start = history.now
    for doubt in DOUBTS:
        history.call(0, INITIATE.issue(history, report=doubt))
    history.call(0, INITIATE.issue(history, request={"context": BOB}))
    history.call(0, INITIATE.issue(history, scope={"tenant": "globex"}))
    history.call(1, calls.configure(history, **changed_policy(history.settings, version="2")))
    history.call(1, INITIATE.issue(history))
    history.call(0, INITIATE.issue(history, 2, report="error"))
    for n, ticks in ((1, -1), (2, 0)):
        history.move_clock(start + LIFETIME + ticks)
        history.call(0, INITIATE.issue(history, n))


def expiries(history: Run) -> None:
    """The freshness is the earliest in spite of a slow provider, then the provider, then a window's end."""
    stall_at_provider(history, 0, INITIATE.issue(history, 1, lifetime=LIFETIME + 1))
    history.move_clock(history.now + 1_001)
    history.finish(0)
    history.call(0, INITIATE.issue(history, 2, lifetime=LIFETIME - 1))
    to_expiry(history)
    history.call(0, INITIATE.issue(history, 3))
    to_expiry(history, 3)
    history.call(0, INITIATE.issue(history, 4))


def each_member_of_the_context(history: Run) -> None:
    history.call(0, INITIATE.issue(history))
    for name in ANN:
        history.call(1, precheck(INITIATE.consumer(21, context={**ANN, name: BOB[name]})))
    history.call(1, execute(INITIATE.consumer(21, context={**ANN, "network": RESPELT[NETWORKS["ann"]]})))


def flood(history: Run) -> None:
    """At the limit evidence still serves. One more attempt spoils it, before or during the effect."""
    issue_all(INITIATE, history, LIMIT)
    history.call(0, execute(INITIATE.consumer(21)))
    stall_in_effect(history, 1, execute(INITIATE.consumer(22, 2)))
    for _ in range(2):
        history.call(0, INITIATE.issue(history, 4))
    history.finish(1)
    history.call(0, execute(INITIATE.consumer(23, 3)))
    history.call(0, COMPLETE.issue(history, 5))
    history.call(0, INITIATE.issue(history, 6, scope={"tenant": "globex"}))


def each_dimension(history: Run) -> None:
    need(history, "limits")
    use(history, 1, limits={"network": 2})
    history.call(0, INITIATE.issue(history, report="error"))
    for n, name in enumerate(("network", "phone", "device", "network"), 2):
        fresh = {"phone": f"+1555010990{n}", "device": f"device-{n}", "network": f"198.51.100.{n}"}
        context = {**ANN, **fresh, name: ANN[name]}
        history.call(0, INITIATE.issue(history, n, request={"context": context}, report="error"))


def doubtful_counters(history: Run) -> None:
    history.call(0, INITIATE.issue(history))
    history.call(0, INITIATE.issue(history, 2, report="error"))
    for change in ({"window_us": WINDOW + 1}, {"keys": phone_keys(2, name="b")}, {"keys": phone_keys(3)}):
        history.call(1, calls.configure(history, **changed_policy(history.settings, **change)))
        history.call(1, INITIATE.issue(history, 3))
    history.call(1, execute(INITIATE.consumer(21)))
    history.call(1, configure(history, keys=keys(2)))
    history.call(1, INITIATE.issue(history, 2))


def counter_key_added(history: Run) -> None:
    """The process that has missed the rotation is the one that fails."""
    need(history, "rotation")
    issue_all(INITIATE, history, 2)
    history.call(1, calls.configure(history, **changed_policy(history.settings, keys=phone_keys(3, 2))))
    for request in (INITIATE.issue(history, 3), execute(INITIATE.consumer(21))):
        history.call(1, request)
    history.call(0, execute(INITIATE.consumer(22, 2)))
    history.call(1, INITIATE.issue(history, 4))


def damaged_attempt(history: Run) -> None:
    need(history, "damage")
    use(history, PLENTY)
    for n, column in enumerate(ATTEMPT_DAMAGE, 1):
        history.call(0, INITIATE.issue(history, n))
        history.call(2, damage(n, column))
        history.call(0, execute(INITIATE.consumer(20 + n, n)))


def counter_key_retired(history: Run) -> None:
    need(history, "rotation")
    history.call(0, INITIATE.issue(history, 1, "bob", report="error"))
    history.call(1, calls.configure(history, **changed_policy(history.settings, keys=phone_keys(3, 2))))
    history.move_clock(history.now + WINDOW)
    retire = phone_windows("retire_key", version=2)
    for request in (INITIATE.issue(history, 2), retire, phone_windows("prune_windows", limit=9), retire):
        history.call(1, request)
    history.call(2, calls.configure(history, **changed_policy(history.settings, keys=phone_keys(3))))
    history.call(2, execute(INITIATE.consumer(22, 2)))


def largest_rings(history: Run) -> None:
    """Records under the oldest and a middle key, met by full rings whose newest version needs three bytes."""
    use_grants(history, PLENTY)
    history.call(0, INITIATE.issue(history))
    for actor, versions in ((1, (9, 1)), (2, (70_000, *range(MAX_KEYS - 1, 0, -1)))):
        history.call(actor, configure(history, keys=keys(*versions), response_keys=response_keys(*versions)))
    history.call(1, INITIATE.issue(history, 2))
    for n in (1, 2):
        history.call(2, INITIATE.issue(history, n))
        stall_in_effect(history, 2, execute(INITIATE.consumer(20 + n, n)))
        history.move_clock(history.now + 1)  # a grant is issued after the effect
        history.call(2, disclose(INITIATE.consumer(20 + n, n)["scope"]))
    history.call(0, RECORD_KEYS)


def whole_reset(history: Run) -> None:
    use_grants(history, PLENTY)
    initiate(history, 1)
    for n in (2, 3):
        history.call(0, COMPLETE.issue(history, n))
    history.call(0, INITIATE.issue(history, 4))
    scope = INITIATE.consumer(21)["scope"]
    for request in (
        disclose(scope, "deny"),
        disclose({**scope, "actor": "eve"}),
        disclose(scope),
        execute(INITIATE.consumer(22, 2)),
        execute(completion(22, 4)),
        execute(completion(22, 2, granted=3)),
        execute(completion(22, 2, context={"phone": PHONES["bob"]})),
        precheck(completion(22, 2, context={"phone": PHONES["bob"]}), "reset_grant"),
        execute(completion(22, 2)),
        execute(completion(23, 3)),
    ):
        history.call(1, request)


def failed_resets(history: Run) -> None:
    """A wrong code, a grant that has run out, and an initiation that makes none because it aborts."""
    use_grants(history, PLENTY)
    for record in (1, 2):
        initiate(history, record)
    for n, changes in ((3, {"code": "wrong"}), (4, {})):
        history.call(0, COMPLETE.issue(history, n))
        history.call(0, execute(completion(20 + n, n, **changes)))  # type: ignore[arg-type]
    to_expiry(history, 22)
    history.call(0, COMPLETE.issue(history, 5))
    history.call(0, execute(completion(25, 5, granted=22)))
    history.call(0, INITIATE.issue(history, 6))
    history.call(0, execute(INITIATE.consumer(26, 6), effect("failed")))
    history.call(0, disclose(INITIATE.consumer(26)["scope"]))


TOURS = (
    shapes,
    verdicts,
    expiries,
    each_member_of_the_context,
    flood,
    each_dimension,
    doubtful_counters,
    counter_key_added,
    damaged_attempt,
    counter_key_retired,
    largest_rings,
    whole_reset,
    failed_resets,
)
