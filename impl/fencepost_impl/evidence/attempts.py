"""Count a phone reset's attempt, once and before any provider is asked."""

import json
from dataclasses import astuple, dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from fencepost_impl.clock import CLOCK, to_micros
from fencepost_impl.commands import Scope
from fencepost_impl.counters.windows import Meter
from fencepost_impl.errors import Refused, Unavailable
from fencepost_impl.evidence.retirement import hold_keys, refuse_retired
from fencepost_impl.evidence.vault import Vault, text
from fencepost_impl.keys import Field, Key, KeyRing
from fencepost_impl.locks import lock_alone, lock_id
from fencepost_impl.transaction import Database, Result, Statement
from fencepost_spec.commands import Code
from fencepost_spec.evidence import COUNTED_AS, PhoneContext, PhonePolicy, PhoneRequest

_COLUMNS = "id, key_version, fingerprint, charged_at, snapshots, seal"
_READ = f"SELECT {_COLUMNS} FROM fencepost.phone_attempts WHERE id = %s"
_INSERT = f"INSERT INTO fencepost.phone_attempts ({_COLUMNS}) VALUES (%s, %s, %s, %s, %s, %s)"
_SEAL = "fencepost.attempt.seal"
_FINGERPRINT = "fencepost.attempt.fingerprint"


@dataclass(frozen=True)
class Attempt:
    id: str
    key_version: int
    fingerprint: bytes = field(repr=False)
    charged_at: datetime
    snapshots_json: str = field(repr=False)
    seal: bytes = field(default=b"", repr=False)

    @property
    def sealed(self) -> tuple[Field, ...]:
        return self.id, self.fingerprint, to_micros(self.charged_at), self.snapshots_json

    @property
    def snapshots(self) -> dict[str, Any]:
        return dict(json.loads(self.snapshots_json))


class Attempts:
    """The attempts under one policy."""

    def __init__(self, vault: Vault, policy: PhonePolicy) -> None:
        self.policy = policy
        # Without the keys, so that a rotation spoils neither an attempt nor its evidence.
        self.verifier = text(policy.model_dump(exclude={"keys"}))
        self._vault = vault
        self._keys = KeyRing({key.version: key.secret for key in policy.keys})

    def count(self, database: Database, scope: Scope, request: PhoneRequest) -> tuple[Attempt, datetime]:
        """The attempt with this ID, charged now unless it was before, and the time."""
        meter = self._meter(scope.tenant, request.operation, request.context)
        asked = text(scope.model_dump(), request.model_dump())
        # The row cannot be inserted before its windows are charged, so the lock is on its name.
        lock = lock_alone(lock_id("fencepost.attempt", scope.id))
        hold = hold_keys(self._vault)
        with database.transaction() as tx:
            _, found, *rest, clock = tx.run(lock, Statement(_READ, [scope.id]), *hold, *meter.lock(), CLOCK)
            held, locked = rest[: len(hold)], rest[len(hold) :]
            now = clock.value
            if found.row:
                return self._repeat(Attempt(*found.row), asked), now

            refuse_retired(held)
            length = timedelta(microseconds=self.policy.window_us)
            windows, writes = meter.charge(meter.locked(locked), now, length)
            key = self._vault.keys.newest
            snapshots = json.dumps({name: window.snapshot() for name, window in windows.items()})
            fingerprint = key.mac(_FINGERPRINT, asked, self.verifier)
            attempt = Attempt(scope.id, key.version, fingerprint, now, snapshots)
            attempt = replace(attempt, seal=key.mac(_SEAL, *attempt.sealed))
            tx.commit(*writes, Statement(_INSERT, astuple(attempt)))
        return attempt, now

    def within_limits(self, attempt: Attempt) -> bool:
        return all(int(each["count"]) <= self._limit(name) for name, each in attempt.snapshots.items())

    def deadline_us(self, attempt: Attempt) -> int:
        ends = [int(snapshot["end_us"]) for snapshot in attempt.snapshots.values()]
        return min(to_micros(attempt.charged_at) + self.policy.freshness_us, *ends)

    def recheck_reads(self, id: str, consumer: Scope, context: PhoneContext) -> list[Statement]:
        return [Statement(_READ, [id]), self._meter(consumer.tenant, consumer.operation, context).peek()]

    def recheck(
        self, consumer: Scope, context: PhoneContext, results: list[Result], now: datetime
    ) -> Attempt | None:
        """The attempt that `recheck_reads` found, if it is authentic and its allowance still stands."""
        found, peeked = results
        attempt = Attempt(*found.row) if found.row else None
        if attempt is None or self._sealed_by(attempt) is None:
            return None
        windows, recorded = self._meter(consumer.tenant, consumer.operation, context).peeked(peeked)
        stands = recorded is not None and all(
            name in windows and windows[name].upholds(snapshot, self._limit(name), now)
            for name, snapshot in attempt.snapshots.items()
        )
        return attempt if stands else None

    def _repeat(self, attempt: Attempt, asked: bytes) -> Attempt:
        key = self._sealed_by(attempt)
        if key is None:
            raise Unavailable("the attempt is damaged, or its key is not in the ring")
        if not key.verify(attempt.fingerprint, _FINGERPRINT, asked, self.verifier):
            raise Refused(Code.CONFLICT, "this ID was counted for another request or policy")
        return attempt

    def _sealed_by(self, attempt: Attempt) -> Key | None:
        return self._vault.sealed_by(attempt.key_version, attempt.seal, _SEAL, *attempt.sealed)

    def _limit(self, dimension: Any) -> int:
        return self.policy.limit_of(dimension) or 0

    def _meter(self, tenant: str, operation: str, context: PhoneContext) -> Meter:
        counted = [(name, value) for name, value in context.dimensions(tenant).items() if self._limit(name)]
        return Meter(self._keys, tenant, COUNTED_AS + operation, counted, ring="evidence")
