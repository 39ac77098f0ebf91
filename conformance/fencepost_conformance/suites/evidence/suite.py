"""The `evidence` suite, and the base of the `captcha` suite."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from fencepost_conformance.api import Bounds, Pick, Request, events
from fencepost_conformance.suites.commands import calls as commands
from fencepost_conformance.suites.commands.calls import Json, Pair, Run
from fencepost_conformance.suites.commands.suite import CommandsSuite, Script
from fencepost_conformance.suites.commands.waits import Caller, Rows
from fencepost_conformance.suites.counters.calls import NETWORKS, RESPELT, VALUE_SECRET
from fencepost_conformance.suites.evidence import (
    bounds,
    calls,
    damage,
    housekeeping,
    locks,
    records,
    resets,
    retirement,
    sweeps,
)
from fencepost_conformance.suites.evidence.calls import COMPLETE, INITIATE, Sample, keys, response_keys
from fencepost_model.commands.state import State
from fencepost_model.evidence.model import Evidence
from fencepost_model.evidence.state import Record, reference, tables
from fencepost_spec import evidence
from fencepost_spec.evidence import Kind, RingName

_FIRST_CONSUMER = 40  # above the numbers that issuances and openings use


class EvidenceSuite(CommandsSuite):
    name = "evidence"
    model = Evidence()
    sample: Sample = INITIATE
    optional: tuple[str, ...] = (
        *("limits", "sweep", "prune", "anonymise", "prune_windows", "retire_key"),
        *("disclose", "revoke", "expire", "erase", "prune_records", "prune_attempts", "record_keys"),
        *("retire_record_key", "damage", "rotation"),
    )
    unfaulted = (*CommandsSuite.unfaulted, "damage")
    secret_kinds = ("reference",)
    examples = 12
    timely = "EVI-31"
    weights: ClassVar[dict[str, int]] = {
        "issue": 6,
        "execute": 6,
        "reserve": 4,
        "recover": 2,
        "sweep": 1,
        "upkeep": 3,
        "pruning": 2,
        "disclose": 1,
        "configure": 2,
    }

    def settings(self, pick: Pick) -> Json:
        return calls.SETTINGS

    # Generating calls

    def new_issuance(self, history: Run, n: int, pick: Pick, **replies: Any) -> Request:
        report = pick(resets.DOUBTS) if pick.one_in(8) else None
        kind = pick((INITIATE, INITIATE, COMPLETE))
        return kind.issue(history, n, pick(("ann", "ann", "bob")), report=report, **replies)

    def pick_issue(self, history: Run, pick: Pick) -> Request:
        """A new issuance, a repeat, or another request under an earlier ID."""
        earlier = list(issuances(history).values())
        n = len(earlier) + 1 if not earlier or pick.one_in(2) else pick.below(len(earlier)) + 1
        replies = {"admission": self.policy(pick), "disclosure": self.policy(pick)}
        new = self.new_issuance(history, n, pick, lifetime=pick((None, None, calls.SHORT)), **replies)
        if n > len(earlier) or pick.one_in(6):
            return new
        same_kind = earlier[n - 1]["scope"]["operation"] == new.args["scope"]["operation"]
        return Request("issue", earlier[n - 1], new.plan) if same_kind else new

    def new_command(self, history: Run, n: int, pick: Pick) -> Json:
        """A consumer of some record, with whatever else its operation needs."""
        n += _FIRST_CONSUMER
        if not (first := _some_record(history, pick)):
            return self.sample.consumer(n)
        binding = first.facts.binding
        scope = commands.scope(n, tenant=first.facts.tenant, operation=binding.operation)
        scope = {**scope, "actor": binding.user, "user": "bob" if pick.one_in(12) else binding.user}
        inputs = dict(_presenting(first, pick))
        for kind in self.needs(binding.operation):
            if kind != first.facts.kind and (other := _some_record(history, pick, kind)):
                inputs |= _presenting(other, pick)
        return commands.command(n, scope=scope, inputs=inputs)

    def needs(self, operation: str) -> Sequence[Kind]:
        return evidence.REQUIRED_INPUTS.get(operation, ())

    def pick_upkeep(self, history: Run, pick: Pick) -> Request:
        record = _some_record(history, pick)
        revoke = Request("revoke", {"tenant": "acme", "id": record.facts.id}) if record else calls.revoke(1)
        return pick((revoke, calls.expire(pick((10, 1))), calls.erase(pick((10, 1)))))

    def pick_pruning(self, history: Run, pick: Pick) -> Request:
        windows = calls.phone_windows("prune_windows", limit=50)
        own = calls.prune("records"), calls.prune("attempts"), calls.RECORD_KEYS
        retire = calls.retire(pick(list(RingName)), pick((1, 2)))
        return pick((commands.prune(), commands.anonymise(), windows, *own, retire))

    def pick_disclose(self, history: Run, pick: Pick) -> Request:
        scopes = [args["scope"] for args in (*issuances(history).values(), *commands.sent(history))]
        return calls.disclose(pick(scopes[::-1] or [commands.scope()]), self.policy(pick))

    def reconfigure(self, history: Run, pick: Pick) -> Json:
        settings = history.settings
        changes = [
            calls.changed(settings, keys=keys(2, 1), response_keys=response_keys(2, 1)),
            {},
            calls.changed(settings, response_keys=response_keys(2)),
            *self.sample.verifier_changes(settings),
        ]
        if history.offers("rotation"):
            changes.append(calls.changed(settings, keys=keys(2)))
            changes.append(calls.changed_policy(settings, keys=calls.phone_keys(3, 2)))
        return pick(changes)

    def deadlines(self, state: State) -> Iterable[int]:
        yield from super().deadlines(state)
        for record in tables(state).records.values():
            yield record.facts.expires_at + (calls.RETENTION if record.state in evidence.TERMINAL else 0)
        for attempt in tables(state).attempts.values():
            yield from (window.end for window in attempt.snapshots.values())
            yield attempt.at + evidence.MAX_LIFETIME_US + commands.KEEP

    # Scripts

    def for_sample(self, *scripts: Callable[[Sample, Run], Any]) -> list[Callable[[Run], Any]]:
        return [partial(script, self.sample) for script in scripts]

    def record_tours(self) -> list[Script]:
        return self.for_sample(*records.TOURS, *housekeeping.TOURS, *damage.TOURS, retirement.replaced_keys)

    def tours(self) -> Iterable[Script]:
        return [*self.record_tours(), *resets.TOURS, *sweeps.TOURS, *retirement.TOURS, *locks.TOURS]

    def openings(self) -> Sequence[Script]:
        return [*self.for_sample(*records.OPENINGS), *resets.OPENINGS]

    def races(self) -> Iterable[Callable[[Run], Pair]]:
        shared = self.for_sample(
            records.two_consumers,
            records.one_issuance_twice,
            records.work_and_recovery,
            records.takeover_and_recovery,
            housekeeping.work_and_revocation,
            housekeeping.revocation_and_recovery,
            housekeeping.two_prunings,
        )
        return [*shared, *resets.RACES, *retirement.RACES]

    def bounds(self) -> Sequence[Bounds[State]]:
        return bounds.BOUNDS

    def stages(self, state: State) -> Mapping[Any, str]:
        return {id_: str(record.state) for id_, record in tables(state).records.items()}

    # Judging

    def conclude(self, history: Run) -> None:
        super().conclude(history)
        rows = history.state.commands
        unsettled = [a for id_, a in issuances(history).items() if id_ not in rows or not rows[id_].receipt]
        for args in unsettled[:3]:
            history.call(0, commands.lookup(args, admission=True))

    def secrets(self) -> Iterable[str]:
        numbers = (phone.removeprefix("+") for phone in calls.PHONES.values())
        return (*super().secrets(), VALUE_SECRET, *numbers, *NETWORKS.values(), *RESPELT.values())

    def rows(self, caller: Caller) -> Rows | None:
        return locks.rows(caller)


def issuances(history: Run) -> dict[str, Json]:
    """The arguments of the first `issue` under each ID, oldest first."""
    first: dict[str, Json] = {}
    for event in history.events:
        if isinstance(event, events.Started) and event.op == "issue":
            first.setdefault(event.args["scope"]["id"], event.args)
    return first


def _some_record(history: Run, pick: Pick, kind: Kind | None = None) -> Record | None:
    """Most often one that can still be used."""
    found = [r for _, r in sorted(tables(history.state).records.items()) if kind in (None, r.facts.kind)]
    free = [record for record in found if record.state == evidence.State.ISSUED]
    return pick([*free, *free, *found]) if found else None


def _presenting(record: Record, pick: Pick) -> Json:
    facts = record.facts
    if facts.kind == Kind.RESET_GRANT:
        wrong = {"code": "wrong"} if pick.one_in(5) else {}
        return calls.grant(facts.id, str(facts.binding.user), **wrong)
    context = facts.binding.context.model_dump(exclude_none=True)
    return {facts.kind.value: {"reference": reference(facts.id), "context": context}}
