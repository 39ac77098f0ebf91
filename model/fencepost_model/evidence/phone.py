"""The phone reset: counting and judging an attempt, and the two kinds of record that it spends."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from fencepost_model import keys
from fencepost_model.commands.participant import Go, Stop
from fencepost_model.commands.state import Job, Settings, State
from fencepost_model.core import freeze
from fencepost_model.counters import store
from fencepost_model.counters.model import COUNTING
from fencepost_model.evidence.state import (
    Attempt,
    Passed,
    Record,
    as_text,
    changed,
    code,
    configured,
    issued,
    ring,
    stale,
    tables,
)
from fencepost_model.evidence.using import Presented, Using
from fencepost_spec import evidence
from fencepost_spec.commands import Code, Command, Reason, Scope
from fencepost_spec.evidence import Kind, PhoneRequest

_DIMENSIONS = ("subject", "device", "network", "tenant")


class Policy(NamedTuple):
    verifier: Hashable
    keys: keys.Ring
    window: int
    freshness: int
    limits: frozendict[str, int]
    grant_lifetime: int | None


@lru_cache(maxsize=256)
def policy(settings: Settings) -> Policy | None:
    if not (given := configured(settings).phone):
        return None
    limits = {name: limit for name in _DIMENSIONS if (limit := given.limit_of(name))}  # type: ignore[arg-type]
    return Policy(
        freeze(given.model_dump(exclude={"keys"})),
        keys.ring(settings["evidence"]["phone"]["keys"]),
        given.window_us,
        given.freshness_us,
        frozendict(limits),
        given.grant_lifetime_us,
    )


def _owner(tenant: str, operation: str) -> tuple[str, str]:
    return tenant, evidence.COUNTED_AS + operation


def count(state: State, now: int, scope: Scope, request: PhoneRequest, settings: Settings) -> Go | Stop:
    """The attempt's own transaction. Afterwards the ID has an attempt."""
    rules, held = policy(settings), tables(state)
    assert rules
    fingerprint = (scope, request, rules.verifier)
    if known := held.attempts.get(scope.id):
        if not known.sound(settings):
            return Stop(Code.UNAVAILABLE, ("EVI-20",))
        return (
            Go(state, ("EVI-17",)) if known.fingerprint == fingerprint else Stop(Code.CONFLICT, ("EVI-18",))
        )
    if stale(state, settings):
        return Stop(Code.UNAVAILABLE, ("EVI-59",))

    values = {name: v for name, v in request.context.dimensions(scope.tenant).items() if name in rules.limits}
    owner = _owner(scope.tenant, request.operation)
    counters = COUNTING.tables(state)
    counted = store.charge(counters.store, now, owner, rules.keys, values, rules.window)  # type: ignore[arg-type]
    if isinstance(counted, str):
        return Stop(Code.UNAVAILABLE, ("EVI-20",))
    after, snapshots = counted
    # As with a preset window, no command's charge accounts for these counts. The attempts do.
    state = COUNTING.holding(state, replace(counters, store=after, preset=counters.preset.union(snapshots)))
    attempt = Attempt(fingerprint, ring(settings)[0], now, snapshots)
    return Go(changed(state, attempts=held.attempts | {scope.id: attempt}), ("EVI-16",))


def allowance(attempt: Attempt, now: int, rules: Policy) -> int | None:
    """The attempt's deadline, if it may go on to the provider."""
    deadline = min(attempt.at + rules.freshness, *(window.end for window in attempt.snapshots.values()))
    return deadline if now < deadline and store.within(attempt.snapshots, rules.limits) else None


def clean(report: Mapping[str, Any] | str) -> bool:
    if isinstance(report, str):
        return False
    risks = (report["sim_swap"], report["recycled"], report["carrier_risk"])
    return report["clean"] is True and all(risk is False for risk in risks)


class _UnderThePhonePolicy(Using):
    def verifiers(self, settings: Settings) -> Iterable[Hashable]:
        return [rules.verifier] if (rules := policy(settings)) else []


class UsingPhone(_UnderThePhonePolicy):
    name = Kind.PHONE_RESET.value
    shape = evidence.PhoneInput

    def objection(self, state: State, now: int, job: Job, record: Record) -> str | None:
        rules, windows = policy(job.settings), COUNTING.tables(state).store
        assert rules
        attempt = tables(state).attempts.get(record.facts.id)
        spoiled = (
            not attempt
            or not attempt.sound(job.settings)
            or windows.misfit(_owner(job.scope.tenant, job.scope.operation), rules.keys)
            or store.lapse(windows, now, attempt.snapshots, rules.limits)
        )
        return "EVI-38" if spoiled else None

    def finalize(self, state: State, now: int, job: Job) -> Go | Stop:
        spent, rules = super().finalize(state, now, job), policy(job.settings)
        if isinstance(spent, Stop) or job.scope.operation != evidence.INITIATION:
            return spent
        assert rules
        if not rules.grant_lifetime:
            return spent
        if stale(state, job.settings):
            return Stop(Reason.FAILED, ("EVI-59",))
        binding = job.inputs[self.name].binding
        context = evidence.GrantContext(phone=binding.context.phone)
        binding = binding._replace(operation=evidence.COMPLETION, context=context)
        grant = Passed(Kind.RESET_GRANT, now + rules.grant_lifetime, rules.verifier, binding)
        return Go(issued(spent.state, now, job.scope, job.settings, grant), (*spent.because, "EVI-41"))


class UsingGrant(_UnderThePhonePolicy):
    name = Kind.RESET_GRANT.value
    shape = evidence.GrantInput

    def prepare(self, command: Command, settings: Settings) -> Presented | Stop | None:
        """Phone evidence has been prepared first, so its input is well formed."""
        given, inputs = super().prepare(command, settings), command.inputs
        if isinstance(given, Presented) and command.scope.operation == evidence.COMPLETION:
            phones = {inputs[kind]["context"]["phone"] for kind in (Kind.PHONE_RESET, Kind.RESET_GRANT)}
            if len(phones) > 1:
                return Stop(Code.INVALID, ("EVI-54",))
        return given

    def objection(self, state: State, now: int, job: Job, record: Record) -> str | None:
        return None if job.inputs[self.name].code == as_text(code(record.facts.id)) else "EVI-43"

    def finalize(self, state: State, now: int, job: Job) -> Go | Stop:
        spent = super().finalize(state, now, job)
        return spent if isinstance(spent, Stop) else replace(spent, because=("EVI-42", *spent.because))
