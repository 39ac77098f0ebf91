"""Settings, counted commands and the driver's calls of `pages/counters.md`."""

from typing import Any

from fencepost_conformance.api import Request, Unsupported
from fencepost_conformance.suites.commands import calls
from fencepost_conformance.suites.commands.calls import LEASE, Json, Run, ring
from fencepost_spec.counters import PROFILES, Profile

PASSWORD = "identity.password.change"
TOTP = "identity.mfa.totp-verify"
GENERIC = {"app.pin-change": "credential", "app.export": "privileged"}
OPERATIONS: dict[str, Profile] = {
    **{operation: profile for profile in PROFILES.values() for operation in profile.operations},
    **{operation: PROFILES[kind] for operation, kind in GENERIC.items()},
}
ONE_OF_EACH = tuple({profile: operation for operation, profile in OPERATIONS.items()}.values())
# Tenants and operations that differ from the usual pair in one of the two.
ELSEWHERE = (("globex", PASSWORD), ("acme", "app.pin-change"))

WINDOW = 6 * LEASE
FRESHNESS = 4 * LEASE
LIMIT = 2

NETWORKS = {"ann": "203.0.113.77", "bob": "2001:db8:5ec2::e7", "cyd": "198.51.100.99"}
RESPELT = {"203.0.113.77": "::ffff:cb00:714d", "2001:db8:5ec2::e7": "2001:0DB8:5EC2:0:0:0:0:00E7"}
VALUE_SECRET = "never-stored-raw"  # in every session, device and capability

_MAX_COMMITS = 6  # of one call


def keys(*versions: int, name: str = "counter") -> list[Json]:
    return ring(*versions, name=name)


def policy(limit: int = LIMIT, **changes: Any) -> Json:
    """By default one limit for all four dimensions, which every driver can do."""
    return {
        "window_us": WINDOW,
        "freshness_us": FRESHNESS,
        "limit": limit,
        "limits": {"tenant": limit},
    } | changes


COUNTERS: Json = {
    "keys": keys(2),
    "operations": GENERIC,
    "signals": {"app.export": ["velocity", "captcha"], "app.pin-change": ["velocity"], TOTP: []},
    "credential": policy(),
    "privileged": policy(LIMIT + 1, window_us=2 * WINDOW),
}
SETTINGS: Json = {**calls.SETTINGS, "counters": COUNTERS}


def changed(settings: Json, **changes: Any) -> Json:
    """The `counters` setting with these members replaced, or left out if None."""
    merged = {**settings["counters"], **changes}
    return {"counters": {name: value for name, value in merged.items() if value is not None}}


def use(history: Run, **changes: Any) -> None:
    history.use({**history.settings, **changed(history.settings, **changes)})


def use_own_limits(history: Run, credential: Json | None) -> None:
    """For a script that needs a limit for each dimension, or with None the defaults."""
    if not history.offers("limits"):
        raise Unsupported("limits")
    use(history, credential=credential, privileged=None)


def configure(history: Run, **changes: Any) -> Request:
    return calls.configure(history, **changed(history.settings, **changes))


def attempt(n: int, who: str = "ann", operation: str = PASSWORD, tenant: str = "acme", **given: Any) -> Json:
    """A command that fits the operation's profile, made by `who` from their own network and session."""
    profile = OPERATIONS[operation]
    anonymous = "flow" in profile.caller
    scope = calls.scope(
        n,
        tenant=tenant,
        operation=operation,
        actor=who,
        actor_kind="service" if profile.caller == "service flow" else "user",
        user=None if anonymous else who,
        flow=f"flow-of-{who}" if anonymous else None,
        record=f"report-of-{who}" if profile.caller == "record" else None,
    )
    values = {name: f"{VALUE_SECRET}/{name}/{who}" for name in ("session", "device", "capability")}
    values |= {"network": NETWORKS[who]} | ({"subject": who} if anonymous else {})
    inputs = {name: value for name, value in values.items() if name in profile.dimensions} | given
    payload = {**calls.PAYLOAD, **dict.fromkeys(profile.needs, calls.PAYLOAD_SECRET)}
    supplied = {name: value for name, value in inputs.items() if value is not None}
    return {"scope": scope, "payload": payload, "inputs": {"counters": supplied}}


def with_value(of: Json, dimension: str, value: str) -> Json:
    """The command with another value in one dimension, be that in its input or its scope."""
    if dimension in (given := of["inputs"]["counters"]):
        return {**of, "inputs": {**of["inputs"], "counters": {**given, dimension: value}}}
    members = {"subject": ("user", "actor"), "resource": ("record",)}.get(dimension, (dimension,))
    return calls.rescoped(of, **dict.fromkeys(members, value))


def probe(of: Json, correct: bool = False) -> Request:
    return Request("probe", {"command": of, "correct": correct})


def prune_windows(limit: int = 50, tenant: str = "acme", operation: str = PASSWORD) -> Request:
    return Request("prune_windows", {"tenant": tenant, "operation": operation, "limit": limit})


def record_ring(tenant: str = "acme", operation: str = PASSWORD) -> Request:
    return Request("record_ring", {"tenant": tenant, "operation": operation})


def retire_key(version: int = 2, tenant: str = "acme", operation: str = PASSWORD) -> Request:
    return Request("retire_key", {"tenant": tenant, "operation": operation, "version": version})


def preset(dimension: str, count: int) -> Request:
    return Request(
        "preset", {"tenant": "acme", "operation": PASSWORD, "dimension": dimension, "count": str(count)}
    )


def corrupt(of: Json, field: str | None = None) -> Request:
    return Request("corrupt", {"id": of["scope"]["id"]} | ({"field": field} if field else {}))


def watch_commits(history: Run, request: Request, of: Json) -> None:
    """Make a call about this command. Just after each COMMIT, a reader must see all of it or nothing."""
    history.start(0, request)
    for _ in range(_MAX_COMMITS):
        if history.idle(0):
            return
        history.advance(0, "commit")
        history.advance(0, limit=1)
        for reading in (calls.OBSERVE, calls.lookup(of, admission=True)):
            history.call(1, reading)
