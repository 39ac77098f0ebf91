"""Records and attempts. The model computes no digest or ciphertext: it keeps what they would stand for."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from fencepost_model import keys
from fencepost_model.commands.state import Settings, State
from fencepost_model.core import Symbol, without
from fencepost_model.counters.store import Snapshots
from fencepost_spec import evidence
from fencepost_spec.commands import Scope
from fencepost_spec.evidence import Kind, RingName
from fencepost_spec.keys import Shape

TABLES = "evidence"
_CLEAR = ("tenant", "kind", "issued_at", "expires_at")

Version = tuple[str, int]  # of a key, with the name of its ring


class Binding(NamedTuple):
    """What a consumer has to present."""

    user: str | None
    flow: str | None
    operation: str
    context: Shape
    actor: str | None = None  # where only the actor who was tested may consume


class Facts(NamedTuple):
    """What a record was issued with."""

    id: str
    tenant: str
    kind: Kind
    key: keys.Key
    response_key: keys.Key
    issued_at: int
    expires_at: int
    verifier: Hashable
    binding: Binding
    proof: Hashable

    def column(self, name: str) -> Any:
        if name == "key_version":
            return self.key.version
        if name == "response":
            return (self.response_key.version, self.id)
        # No two records have the same digest or ciphertext.
        return getattr(self, name) if name in _CLEAR else (name, self.id)


@dataclass(frozen=True)
class Record:
    facts: Facts
    state: evidence.State = evidence.State.ISSUED
    consumer: str | None = None
    generation: int | None = None
    overwritten: frozendict[str, Any] = frozendict()  # columns that differ from the facts

    def stored(self, name: str) -> Any:
        return self.overwritten.get(name, self.facts.column(name))

    def storing(self, name: str, value: Any) -> Record:
        columns = self.overwritten | {name: value}
        return replace(
            self, overwritten=without(columns, name) if value == self.facts.column(name) else columns
        )

    @property
    def erased(self) -> bool:
        return self.stored("response") is None

    @property
    def response_key_version(self) -> int:
        return int(self.stored("response")[0])

    @property
    def sealed(self) -> bool:
        return self.overwritten.keys().isdisjoint(evidence.BOUND_COLUMNS)

    def sound(self, settings: Settings) -> bool:
        return self.sealed and self.facts.key in ring(settings)


@dataclass(frozen=True)
class Attempt:
    fingerprint: Hashable
    key: keys.Key
    at: int
    snapshots: Snapshots
    shifted: int = 0  # how far damage has moved its time
    altered: bool = False  # by any other damage

    def sound(self, settings: Settings) -> bool:
        return not (self.shifted or self.altered) and self.key in ring(settings)


@dataclass(frozen=True)
class Tables:
    records: frozendict[str, Record] = frozendict()
    attempts: frozendict[str, Attempt] = frozendict()
    retired: frozenset[Version] = frozenset()
    # Only the invariants read these two.
    pruned: tuple[Snapshots, ...] = ()  # of the attempts that have been deleted
    tampered: tuple[str, ...] = ()  # the record that each `damage` touched


def tables(state: State) -> Tables:
    found: Tables = state.tables[TABLES]
    return found


def changed(state: State, **changes: Any) -> State:
    return replace(state, tables=state.tables | {TABLES: replace(tables(state), **changes)})


def with_record(state: State, record: Record) -> State:
    return changed(state, records=tables(state).records | {record.facts.id: record})


def without_attempt(state: State, attempt: str) -> State:
    held = tables(state)
    pruned = (*held.pruned, held.attempts[attempt].snapshots)
    return changed(state, attempts=without(held.attempts, attempt), pruned=pruned)


def in_use(state: State) -> set[Version]:
    records, attempts = tables(state).records.values(), tables(state).attempts.values()
    return {
        *((RingName.KEYS, record.stored("key_version")) for record in records),
        *((RingName.KEYS, attempt.key.version) for attempt in attempts),
        *((RingName.RESPONSE_KEYS, record.response_key_version) for record in records if not record.erased),
    }


def newest(settings: Settings) -> set[Version]:
    return {(name, ring(settings, name)[0].version) for name in RingName}


def stale(state: State, settings: Settings) -> bool:
    return not tables(state).retired.isdisjoint(newest(settings))


class Passed(NamedTuple):
    """An evaluation's verdict: the facts that do not depend on when the record is inserted."""

    kind: Kind
    expires_at: int
    verifier: Hashable
    binding: Binding
    proof: Hashable = None


def issued(state: State, now: int, scope: Scope, settings: Settings, passed: Passed) -> State:
    key, response_key = ring(settings)[0], ring(settings, "response_keys")[0]
    facts = Facts(
        scope.id, scope.tenant, key=key, response_key=response_key, issued_at=now, **passed._asdict()
    )
    return with_record(state, Record(facts))


def ring(settings: Settings, name: str = "keys") -> keys.Ring:
    return keys.ring(settings["evidence"][name])


@lru_cache(maxsize=256)
def configured(settings: Settings) -> evidence.Settings:
    return evidence.Settings.model_validate(settings["evidence"])


def reference(record: str) -> Symbol:
    return Symbol("reference", record)


def code(record: str) -> Symbol:
    return Symbol("code", record)


def claim(record: str, command: str, actor: str) -> Symbol:
    return Symbol("claim", f"{record}/{command}/{actor}")


def as_text(value: Any) -> Any:
    """Symbols as strings that no caller sends, so that a request which holds them has the usual shape."""
    if isinstance(value, frozendict):
        return frozendict({name: as_text(item) for name, item in value.items()})
    return f"\0{value.kind} {value.origin}" if isinstance(value, Symbol) else value
