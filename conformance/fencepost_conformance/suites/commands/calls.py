"""The driver's calls of `pages/commands.md`, with the plainest arguments as defaults."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fencepost_conformance.api import History, Request, events
from fencepost_model.commands.state import State
from fencepost_spec.commands import SECOND

Json = Mapping[str, Any]
Run = History[State]
Pair = tuple[Request, Request]

LEASE = 10 * SECOND
PATIENCE = 5 * SECOND  # abandon_after
KEEP = 2 * SECOND

PAYLOAD_SECRET = "correct-horse-battery"
PAYLOAD = {"password": PAYLOAD_SECRET, "options": {"notify": True, "ab": 1, "b": 2}}
KEY_SECRET = "a-key-that-stays-at-home"  # every key starts with this

OBSERVE = Request("observe")
KEYS_IN_USE = Request("keys_in_use")

_MAX_TURNS = 40


def ring(*versions: int, name: str = "fingerprint") -> list[Json]:
    """Rings of different names have different secrets under the same versions."""
    return [{"version": v, "secret": f"{KEY_SECRET}/{name}/{v:08}".encode().hex()} for v in versions]


SETTINGS: Json = {
    "fingerprint_keys": ring(1),
    "lease_us": LEASE,
    "abandon_after_us": PATIENCE,
    "witness": True,
}


def identity(n: int) -> str:
    """Sixteen bytes in base64url."""
    return f"command-{n:013}A"


def scope(n: int = 1, **changes: Any) -> Json:
    plain = {"id": identity(n), "tenant": "acme", "operation": "app.note", "actor": "ann", "user": "ann"}
    return {name: value for name, value in (plain | changes).items() if value is not None}


def command(n: int = 1, **parts: Any) -> Json:
    return {"scope": scope(n), "payload": PAYLOAD} | parts


def rescoped(of: Json, **changes: Any) -> Json:
    return {**of, "scope": {**of["scope"], **changes}}


def witnessed(of: Json, refuse: str | None = None, vote: str = "not_committed", **more: bool) -> Json:
    return {**of, "inputs": {**of.get("inputs", {}), "witness": {"refuse": refuse, "vote": vote, **more}}}


def reordered(value: Any) -> Any:
    """The same JSON with every object's members reversed."""
    if isinstance(value, Mapping):
        return {name: reordered(value[name]) for name in reversed(list(value))}
    return value


def effect(do: str = "return", result: Any = "done") -> Json:
    """A plan: what to reply when the stand-in effect asks."""
    return {"effect": {"do": do, "result": result}}


def reserve(of: Json) -> Request:
    return Request("reserve", {"command": of})


def work(of: Json, plan: Json | None = None) -> Request:
    return Request("work", {"id": of["scope"]["id"]}, plan)


def execute(of: Json, plan: Json | None = None) -> Request:
    return Request("execute", {"command": of}, plan)


def guess(of: Json, correct: bool) -> Request:
    return Request("guess", {"command": of, "correct": correct})


def lookup(of: Json, policy: str = "allow", admission: bool = False) -> Request:
    plan = {"admission" if admission else "disclosure": policy}
    return Request("lookup", {"scope": of["scope"], "admission": admission}, plan)


def recover(of: Json, policy: str = "allow") -> Request:
    return Request("recover", {"scope": of["scope"]}, {"disclosure": policy})


def sweep(limit: int = 10, after: str | None = None) -> Request:
    return Request("sweep", {"after": after, "limit": limit})


def stuck(limit: int = 10) -> Request:
    return Request("stuck", {"limit": limit})


def drain(limit: int = 10, publish: str = "ok") -> Request:
    return Request("drain", {"limit": limit}, {"publish": publish})


def prune(limit: int = 10) -> Request:
    return Request("prune", {"keep_us": KEEP, "limit": limit})


def anonymise(user: str = "ann", limit: int = 10) -> Request:
    return Request("anonymise", {"tenant": "acme", "user": user, "limit": limit})


def configure(history: Run, **changes: Any) -> Request:
    return Request("configure", {**history.settings, **changes})


def reply(request: Request, asked: events.Asked) -> Any:
    """A request's plan holds its replies by the name of the ask, and a policy's by its purpose."""
    plan = {"admission": "allow", "disclosure": "allow", "publish": "ok", **effect(), **(request.plan or {})}
    return plan[asked.args["purpose"] if asked.name == "policy" else asked.name]


def sent(history: Run, member: str = "command") -> list[Json]:
    """The values that earlier calls had for this argument, oldest first."""
    started = (event for event in history.events if isinstance(event, events.Started))
    return [event.args[member] for event in started if member in event.args]


def to_lease_end(history: Run, of: Json, ticks: int = 0) -> None:
    history.move_clock(history.state.commands[of["scope"]["id"]].lease_end + ticks)


def stall_in_effect(history: Run, actor: int, request: Request) -> None:
    """Leave a call inside its work transaction, after the first check."""
    history.start(actor, request)
    history.advance(actor, "ask")


def stall_at_commit(history: Run, actor: int, request: Request) -> None:
    history.start(actor, request)
    history.advance(actor, "commit")


def to_end(history: Run, actor: int) -> bool:
    """Run a call up to its next COMMIT or ROLLBACK. False if it answers or has to wait before that."""
    for _ in range(_MAX_TURNS):
        if (unit := history.held(actor)) and unit.ends:
            return True
        history.advance(actor, limit=1)
    return False


def stall_at_end(history: Run, actor: int, request: Request) -> None:
    """Leave a call with all the locks of its first transaction, even if that writes nothing."""
    history.start(actor, request)
    to_end(history, actor)


def at_each_statement(history: Run, actor: int, request: Callable[[], Request]) -> Iterator[None]:
    """Start a call again and again, and stall it one statement later each time, where a timeout can hit."""
    for lead in range(_MAX_TURNS):
        history.start(actor, request())
        for _ in range(lead):
            history.advance(actor, "cancellable")
            history.advance(actor, limit=1)
        history.advance(actor, "cancellable")
        if history.idle(actor):
            return
        yield


def lockstep(history: Run, first: Request, second: Request) -> None:
    """Actors 0 and 1 take turns, a statement each, so that both have read before either writes."""
    history.start(0, first)
    history.start(1, second)
    for _ in range(_MAX_TURNS):
        history.advance(0, limit=1)
        history.advance(1, limit=1)


def queue(history: Run, actor: int, request: Request) -> None:
    """Run a call until it answers or has to wait."""
    history.start(actor, request)
    history.advance(actor)
