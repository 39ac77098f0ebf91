"""The issuance suite's calls."""

from typing import Any, cast

from fencepost_impl.driver import Actor, Args
from fencepost_impl.issuance import (
    PostgresIssuanceRecoveryStore,
    Record,
    TransactionalIssuanceRecoveryStore,
    ensure_issuance_recovery_schema,
    rows,
)
from fencepost_impl.transaction import Statement
from fencepost_spec import protocol
from fencepost_spec.issuance import TABLE, Settings

_VALUES = {"request_id": "requestId", "revision": "revision", "phase": "phase", "lease_token": "leaseToken"}
_TIMES = {
    "lease_until": "leaseUntilMs",
    "next_attempt_at": "nextAttemptAtMs",
    "created_at": "createdAtMs",
    "updated_at": "updatedAtMs",
}
_INSERT = f"{rows.INSERT_INTO} VALUES (%s, %s, %s, %s, %s, {', '.join([rows.INSTANT] * len(_TIMES))})"
_REPLACE = f"{_INSERT} ON CONFLICT (request_id) DO UPDATE SET " + ", ".join(
    f"{column} = excluded.{column}" for column in ["record", *_VALUES, *_TIMES]
)


def setup(actor: Actor) -> None:
    ensure_issuance_recovery_schema(actor.pool)


class Calls:
    def __init__(self, actor: Actor, settings: Args) -> None:
        self._actor = actor
        self._pooled = PostgresIssuanceRecoveryStore(actor.pool)
        self._held: dict[str, Record] = {}  # what this actor's latest change of each request returned

    def _store(self) -> PostgresIssuanceRecoveryStore | TransactionalIssuanceRecoveryStore:
        actor = self._actor
        if actor.caller is None:
            return self._pooled
        if "issuance" not in actor.joined:
            actor.joined["issuance"] = TransactionalIssuanceRecoveryStore(actor.caller)
        return cast(TransactionalIssuanceRecoveryStore, actor.joined["issuance"])

    def reset(self, args: Args) -> None:
        if Settings(**args).installed:
            setup(self._actor)
            self._actor.database.write(Statement(f"DELETE FROM {TABLE}"))
        else:
            self._actor.database.write(Statement(f"DROP TABLE IF EXISTS {TABLE} CASCADE"))

    def ensure_schema(self, args: Args) -> None:
        ensure_issuance_recovery_schema(self._actor.pool)

    def reserve(self, args: Args) -> Any:
        return _json(self._store().reserve(args["input"]))

    def get(self, args: Args) -> Any:
        return _json(self._store().get(args["requestId"]))

    def claim(self, args: Args) -> Any:
        return self._hold(self._store().claim(args["requestId"]))

    def transition(self, args: Args) -> Any:
        store, held = self._store(), self._held.get(args["requestId"])
        token, revision, action = args["token"], args["revision"], args["action"]
        if held is None:
            return self._hold(store.transition(args["requestId"], token, revision, action))
        if (held.lease_token, held.revision) != (token, revision):
            held = held._replace(lease_token=token, revision=revision)
        return self._hold(store.advance(held, action))

    def _hold(self, record: Record | None) -> Any:
        if record:
            self._held[record.request_id] = record
        return _json(record)

    def corrupt(self, args: Args) -> None:
        record = args["record"]
        columns = {column: record.get(member) for column, member in (_VALUES | _TIMES).items()}
        columns |= args.get("columns", {})
        values = [columns[column] for column in _VALUES]
        times = [rows.interval(columns[column]) for column in _TIMES]
        self._actor.database.write(Statement(_REPLACE, [protocol.encode(record), *values, *times]))

    preset = corrupt


def _json(record: Record | None) -> Any:
    return record and record.to_json()
