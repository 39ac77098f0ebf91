"""Scripts that verify a challenge and spend its record. The oracle judges every answer."""

from typing import Any

from fencepost_conformance.api import START
from fencepost_conformance.suites.captcha.calls import (
    BEFORE_RESET,
    LOGIN,
    MAX_AGE,
    MIN_SCORE,
    flow,
    guarded_reset,
)
from fencepost_conformance.suites.commands.calls import (
    Json,
    Pair,
    Run,
    execute,
    recover,
    reserve,
    to_lease_end,
)
from fencepost_conformance.suites.evidence.calls import (
    INITIATE,
    LIFETIME,
    claimed,
    precheck,
    stall_at_provider,
)
from fencepost_spec import captcha
from fencepost_spec.commands import SECOND

DOUBTS: tuple[Json | str, ...] = (
    "error",
    *({name: None} for name in ("solved", "solved_at_us", "hostname", "action", "score")),
    {"solved": False},
    {"hostname": "Example.com"},
    {"origin": "https://example.com"},
    {"action": "login "},
    {"score": MIN_SCORE - 2**-20},
    {"solved_at_us": START // SECOND},
)


# Openings


def ready_to_reset(history: Run) -> None:
    history.call(0, BEFORE_RESET.issue(history, 1))
    history.call(0, INITIATE.issue(history, 2))


# Races


def two_resets(history: Run) -> Pair:
    """They share the phone evidence and every counter."""
    ready_to_reset(history)
    history.call(0, BEFORE_RESET.issue(history, 3))
    first, second = (claimed(history, guarded_reset(20 + n, n, 2)) for n in (1, 3))
    return reserve(first), execute(second)


# Tours


def shapes(history: Run) -> None:
    requests: list[Json] = [
        {"token": ""},
        {"token": "é" * (captcha.MAX_TOKEN_BYTES // 2) + "x"},
        {"operation": captcha.ISSUE},
        *(
            {"context": context}
            for context in (
                flow(preauth=None),
                flow(session="s"),
                flow("authenticated", session=None),
                flow("authenticated", preauth="p"),
                flow("administrator", preauth="p"),
                flow(request="5e" * 31),
            )
        ),
    ]
    for request in requests:
        history.call(0, LOGIN.issue(history, request=request))
    anonymous = {"user": None, "flow": "f"}
    history.call(0, LOGIN.issue(history, scope=anonymous, request={"context": flow("authenticated")}))
    history.call(0, execute({**LOGIN.consumer(21), "inputs": {}}))
    history.call(0, LOGIN.issue(history, request={"token": "é" * (captcha.MAX_TOKEN_BYTES // 2 - 1) + "\0x"}))


def verdicts(history: Run) -> None:
    for request in ({"profile": "unknown"}, {"operation": "app.note"}):
        history.call(0, LOGIN.issue(history, request=request))
    for doubt in DOUBTS:
        history.call(0, LOGIN.issue(history, report=doubt))
    history.call(0, LOGIN.issue(history))
    history.call(0, LOGIN.issue(history, 2, request={"profile": "unscored"}, report={"score": None}))
    origin = {"hostname": None, "origin": "https://example.com", "action": None}
    for report in ({**origin, "origin": "http://example.com"}, {**origin, "action": "login"}, origin):
        history.call(0, LOGIN.issue(history, 3, request={"profile": "by-origin"}, report=report))


def expiries(history: Run) -> None:
    """The earliest is the lifetime (with a slow provider), then the provider, then the maximum age."""
    stall_at_provider(history, 0, LOGIN.issue(history, lifetime=LIFETIME + 1))
    history.move_clock(history.now + 1_001)
    history.finish(0)
    history.call(0, LOGIN.issue(history, 2, lifetime=LIFETIME - 1))
    for n, left in ((3, 1), (4, 0)):
        history.call(0, LOGIN.issue(history, n, report={"solved_at_us": history.now - MAX_AGE + left}))


def solved_ahead(history: Run) -> None:
    """The allowance runs from the start, however slow the provider and whatever the process's clock says."""
    for n, ticks in enumerate((1, 0), 1):
        request = LOGIN.issue(history, n, report={"solved_at_us": history.now + captcha.MAX_SKEW_US + ticks})
        history.start(0, request, skew_us=SECOND if ticks else -SECOND)
        history.finish(0)
    late = {"solved_at_us": history.now + captcha.MAX_SKEW_US + 1}
    stall_at_provider(history, 0, LOGIN.issue(history, 3, report=late))
    history.move_clock(history.now + SECOND)


def flows(history: Run) -> None:
    anonymous: dict[str, Any] = {"user": None, "flow": "f"}
    history.call(0, LOGIN.issue(history, scope=anonymous))
    for member in ({"challenge": "c2"}, {"request": "6f" * 32}, {"preauth": "another"}):
        history.call(1, precheck(LOGIN.consumer(21, context=flow(**member), **anonymous)))
    for scope in ({"user": None, "flow": "g"}, {"user": "f"}, anonymous):
        history.call(1, execute(LOGIN.consumer(21, **scope)))

    for n, kind, other in ((2, "authenticated", "administrator"), (3, "administrator", "authenticated")):
        history.call(0, LOGIN.issue(history, n, scope={"actor": "root"}, request={"context": flow(kind)}))
        for context in (flow(kind, "bob"), flow(other)):
            history.call(1, precheck(LOGIN.consumer(20 + n, n, context=context, actor="root")))
        for actor in ("eve", "root"):
            history.call(1, execute(LOGIN.consumer(20 + n, n, context=flow(kind), actor=actor)))


def all_together(history: Run) -> None:
    """Spent together; kept when the other record is spent; released together; kept when the counters deny."""
    for n in (1, 3, 5):
        history.call(0, BEFORE_RESET.issue(history, n))
        history.call(0, INITIATE.issue(history, n + 1))
    history.call(0, execute(guarded_reset(21, 1, 2)))
    history.call(0, execute(guarded_reset(22, 3, 2)))
    abandoned = guarded_reset(23, 3, 4)
    for actor in (0, 1):
        history.call(actor, reserve(abandoned))
        to_lease_end(history, abandoned)
    history.call(2, recover(abandoned))
    history.call(0, execute(guarded_reset(24, 5, 6)))


TOURS = (shapes, verdicts, expiries, solved_ahead, flows, all_together)
