"""Settings and the driver's calls of `pages/lockouts.md`."""

from typing import Any

from fencepost_conformance.api import Request
from fencepost_conformance.suites.commands.calls import LEASE, Json, identity
from fencepost_conformance.suites.counters import calls as counters
from fencepost_conformance.suites.counters.calls import GENERIC, OPERATIONS, PASSWORD, WINDOW, policy
from fencepost_spec.lockouts import NEVER_LOCKED

DURATION = 2 * WINDOW  # the longest
BRIEF = LEASE // 4
TTL = LEASE // 2

_COUNTED = GENERIC | dict.fromkeys(sorted(NEVER_LOCKED - OPERATIONS.keys()), "credential")
SETTINGS: Json = {
    **counters.SETTINGS,
    **counters.changed(counters.SETTINGS, credential=policy(5), operations=_COUNTED),
    "lockouts": {"max_duration_us": DURATION, "admission_ttl_us": TTL},
}


def start(n: int, version: int = 0, **changes: Any) -> Json:
    """Numbered apart from the commands that it may lock out."""
    target = {
        "id": identity(100 + n),
        "tenant": "acme",
        "actor": "root",
        "user": "ann",
        "operation": PASSWORD,
    }
    return target | {"action": "start", "expected_version": version, "duration_us": DURATION} | changes


def end(n: int, version: int = 1, **changes: Any) -> Json:
    return start(n, version, **{"action": "end", "duration_us": None} | changes)


def change(of: Json, admission: str = "allow", disclosure: str = "allow") -> Request:
    return Request("change", {"change": of}, {"admission": admission, "disclosure": disclosure})


def recover_change(of: Json, disclosure: str = "allow") -> Request:
    return Request("recover_change", {"change": of}, {"disclosure": disclosure})


def raise_epoch(actor: str = "root", tenant: str = "acme") -> Request:
    return Request("raise_epoch", {"tenant": tenant, "actor": actor})


def current(user: str = "ann", operation: str = PASSWORD, tenant: str = "acme") -> Request:
    return Request("current_lockout", {"tenant": tenant, "operation": operation, "user": user})
