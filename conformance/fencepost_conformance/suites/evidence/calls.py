"""Settings, requests and the driver's calls of `pages/evidence.md`."""

from abc import ABC, abstractmethod
from typing import Any

from fencepost_conformance.api import Request, Simulation, Unsupported
from fencepost_conformance.suites.commands import calls
from fencepost_conformance.suites.commands.calls import KEEP, KEY_SECRET, LEASE, Json, Run, identity
from fencepost_conformance.suites.counters import calls as counters
from fencepost_conformance.suites.counters.calls import NETWORKS, VALUE_SECRET, WINDOW
from fencepost_model.commands.state import State
from fencepost_model.evidence.state import code, reference, tables
from fencepost_spec import evidence
from fencepost_spec.evidence import COMPLETION, INITIATION, Kind, RingName

LIFETIME = counters.FRESHNESS
SHORT = LEASE // 2  # a lifetime that ends while a lease still runs
RETENTION = 2 * LEASE
LIMIT = 3

PHONES = {"ann": "+15550104477", "bob": "+447700900123"}
CLEAN = {"clean": True, "sim_swap": False, "recycled": False, "carrier_risk": False, "expires_at_us": None}

RECORD_KEYS = Request("record_keys")


def keys(*versions: int, name: str = "a") -> list[Json]:
    return calls.ring(*versions, name=f"evidence-{name}")


def response_keys(*versions: int, name: str = "a") -> list[Json]:
    return [{"version": v, "secret": f"{KEY_SECRET}/{name}/{v:05}".encode().hex()} for v in versions]


RINGS = {RingName.KEYS: keys, RingName.RESPONSE_KEYS: response_keys}


def phone_keys(*versions: int, name: str = "a") -> list[Json]:
    return calls.ring(*versions, name=f"phone-{name}")


def policy(limit: int = LIMIT, **changes: Any) -> Json:
    """By default what every driver can do: one limit for all dimensions, and no grants."""
    return {
        "version": "1",
        "keys": phone_keys(2),
        "grant_lifetime_us": None,
        **counters.policy(limit),
    } | changes


SETTINGS: Json = {
    **counters.SETTINGS,
    "evidence": {
        "keys": keys(1),
        "response_keys": response_keys(1),
        "retention_us": RETENTION,
        "phone": policy(),
    },
}


def changed(settings: Json, **changes: Any) -> Json:
    """The `evidence` setting with these members replaced."""
    return {"evidence": {**settings["evidence"], **changes}}


def changed_policy(settings: Json, **changes: Any) -> Json:
    return changed(settings, phone={**settings["evidence"]["phone"], **changes})


def configure(history: Run, **changes: Any) -> Request:
    return calls.configure(history, **changed(history.settings, **changes))


def need(history: Run, option: str) -> None:
    """End the script unless the driver has this."""
    if not history.offers(option):
        raise Unsupported(option)


def use(history: Run, limit: int = LIMIT, **changes: Any) -> None:
    """Start the history under this phone policy."""
    history.use({**history.settings, **changed(history.settings, phone=policy(limit, **changes))})


def use_grants(history: Run, limit: int = LIMIT) -> None:
    need(history, "disclose")
    use(history, limit, grant_lifetime_us=WINDOW)


class Sample(ABC):
    """Requests for one kind of record, so that one script serves for all. Record `n` is `identity(n)`."""

    kind: Kind
    issued_by: str
    operation: str
    provider: str  # the name of its ask
    traces: str  # what an issuance leaves to be pruned, besides its record

    @abstractmethod
    def context(self, who: str = "ann") -> Json: ...

    @abstractmethod
    def report(self, now: int) -> Json:
        """A reply from the provider that passes."""

    @abstractmethod
    def verifier_changes(self, settings: Json) -> tuple[Json, Json]:
        """Settings under which the policy or profile is another, and under which it is gone."""

    def request(self, n: int, who: str) -> Json:
        return {"operation": self.operation, "context": self.context(who)}

    def issue(
        self,
        history: Run | Simulation[State],
        n: int = 1,
        who: str = "ann",
        *,
        scope: Json | None = None,
        request: Json | None = None,
        report: Json | str | None = None,
        lifetime: int | None = None,
        **policies: str,
    ) -> Request:
        """`scope`, `request` and `report` replace members of the plain ones."""
        if not isinstance(report, str):
            expiry = None if lifetime is None else history.now + lifetime
            report = {**self.report(history.now), "expires_at_us": expiry, **(report or {})}
        issuing = calls.scope(n, **{"operation": self.issued_by, "actor": who, "user": who, **(scope or {})})
        args = {"scope": issuing, "request": {**self.request(n, who), **(request or {})}}
        return Request("issue", args, {self.provider: report, **policies})

    def input(self, record: int, who: str = "ann", context: Json | None = None) -> Json:
        given = {"reference": reference(identity(record)), "context": context or self.context(who)}
        return {self.kind.value: given}

    def consumer(
        self, n: int, record: int = 1, who: str = "ann", context: Json | None = None, **scope: Any
    ) -> Json:
        consuming = calls.scope(n, **{"operation": self.operation, "actor": who, "user": who, **scope})
        return calls.command(n, scope=consuming, inputs=self.input(record, who, context))


class Phone(Sample):
    kind = Kind.PHONE_RESET
    issued_by = evidence.ISSUE
    provider = "phone"
    traces = "attempts"

    def __init__(self, operation: str) -> None:
        self.operation = operation

    def context(self, who: str = "ann") -> Json:
        private = {name: f"{VALUE_SECRET}/{name}/{who}" for name in ("preauth", "device")}
        return {"phone": PHONES[who], "network": NETWORKS[who], **private}

    def report(self, now: int) -> Json:
        return CLEAN

    def verifier_changes(self, settings: Json) -> tuple[Json, Json]:
        return changed_policy(settings, version="2"), changed(settings, phone=None)


INITIATE, COMPLETE = Phone(INITIATION), Phone(COMPLETION)


def carrying(of: Json, *inputs: Json) -> Json:
    return {**of, "inputs": {name: given for each in (of["inputs"], *inputs) for name, given in each.items()}}


def grant(record: str, who: str = "ann", **changes: Any) -> Json:
    """The input that presents the grant with this ID."""
    given = {"reference": reference(record), "code": code(record), "context": {"phone": PHONES[who]}}
    return {Kind.RESET_GRANT.value: given | changes}


def precheck(of: Json, kind: str | None = None) -> Request:
    kind = kind or next(iter(of["inputs"]))
    given = of["inputs"][kind]
    args = {"scope": of["scope"], "kind": kind, "reference": given["reference"], "context": given["context"]}
    return Request("precheck", args)


def with_claim(of: Json, claim: Any, kind: str | None = None) -> Json:
    kind = kind or next(iter(of["inputs"]))
    given = {name: value for name, value in of["inputs"][kind].items() if name != "reference"}
    return carrying(of, {kind: given | {"claim": claim}})


def claimed(history: Run, of: Json) -> Json:
    """Make the prechecks now, and give the command that carries their claims."""
    for kind in Kind:
        if kind in of["inputs"]:
            of = with_claim(of, history.call(2, precheck(of, kind.value)), kind.value)
    return of


def disclose(scope: Json, policy: str = "allow") -> Request:
    return Request("disclose", {"scope": scope}, {"disclosure": policy})


def revoke(record: int, tenant: str = "acme") -> Request:
    return Request("revoke", {"tenant": tenant, "id": identity(record)})


def expire(limit: int = 10) -> Request:
    return Request("expire", {"limit": limit})


def erase(limit: int = 10) -> Request:
    return Request("erase", {"limit": limit})


def prune(rows: str, limit: int = 10) -> Request:
    """Records, attempts or tokens."""
    return Request(f"prune_{rows}", {"keep_us": KEEP, "limit": limit})


def retire(ring: RingName, version: int) -> Request:
    return Request("retire_record_key", {"ring": ring.value, "version": version})


def phone_windows(op: str, **args: int) -> Request:
    """One of the counters' calls, for the windows of initiation."""
    return Request(op, {"tenant": "acme", "operation": evidence.COUNTED_AS + INITIATION, **args})


def damage(record: int, *columns: str, swap: int | None = None) -> Request:
    return Request("damage", {"id": identity(record), "columns": columns, "swap": swap and identity(swap)})


def to_expiry(history: Run, record: int = 1, ticks: int = 0) -> None:
    history.move_clock(tables(history.state).records[identity(record)].facts.expires_at + ticks)


def _past_admission_policy(history: Run, actor: int, request: Request) -> None:
    history.start(actor, request)
    history.advance(actor, "ask")
    history.advance(actor, limit=1)


def stall_in_attempt(history: Run, actor: int, request: Request) -> None:
    """Leave a phone issuance at the COMMIT that follows that of its admission look-up."""
    _past_admission_policy(history, actor, request)
    to_next_commit(history, actor)


def to_next_commit(history: Run, actor: int) -> None:
    history.advance(actor, "commit")
    history.advance(actor, limit=1)
    history.advance(actor, "commit")


def stall_at_provider(history: Run, actor: int, request: Request) -> None:
    _past_admission_policy(history, actor, request)
    history.advance(actor, "ask")


def stall_in_reservation(history: Run, actor: int, request: Request) -> None:
    """Leave an issuance at the COMMIT of its reservation."""
    stall_at_provider(history, actor, request)
    history.advance(actor, limit=1)
    history.advance(actor, "commit")


def stall_after_reserving(history: Run, actor: int, request: Request) -> None:
    stall_in_reservation(history, actor, request)
    history.advance(actor, limit=1)


def stall_in_issuing(history: Run, actor: int, request: Request) -> None:
    """Leave an issuance at the COMMIT that holds its record."""
    stall_in_reservation(history, actor, request)
    to_next_commit(history, actor)
