"""Revoke, expire, erase and prune records. None of these needs a key."""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial

from fencepost_impl.evidence.participant import Holder
from fencepost_impl.evidence.retirement import record_keys
from fencepost_impl.evidence.sweeps import Sweep
from fencepost_impl.migrations.runner import needs_tables
from fencepost_impl.transaction import Database, Statement
from fencepost_impl.upkeep import Retention, Upkeep
from fencepost_spec.evidence import MAX_LIFETIME_US, Kind, State

_REVOKE = """
    UPDATE fencepost.evidence
    SET state = CASE WHEN state IN ('issued', 'reserved') THEN 'revoked' ELSE state END
    WHERE id = %s AND tenant = %s RETURNING state"""
_UNUSED = Statement("SELECT count(*) FROM fencepost.evidence WHERE state = 'issued'")

_TERMINAL = "state NOT IN ('issued', 'reserved')"
# OFFSET 0 keeps it from becoming a join, for which the planner expects no rows and so reads them all.
_FORGOTTEN = """NOT EXISTS (
    SELECT FROM fencepost.commands AS c
    WHERE c.id IN (r.id, r.consumer) AND c.state <> 'tombstone' OFFSET 0)"""

_of_records = partial(Sweep, "evidence", "expires_at", renewable=False)
_EXPIRE = _of_records(fleeting="state = 'issued'", assignment="state = 'expired'")
_ERASE = _of_records(lasting=_TERMINAL, fleeting="response IS NOT NULL", assignment="response = NULL")
_PRUNE_RECORDS = _of_records(lasting=f"{_TERMINAL} AND {_FORGOTTEN}")
# Once an attempt is pruned, its ID can be counted afresh.
_PRUNE_ATTEMPTS = Sweep("phone_attempts", "charged_at", least=timedelta(microseconds=MAX_LIFETIME_US))


def revoke(database: Database, tenant: str, id: str) -> State | None:
    """Stop a record from being used. Gives its state afterwards, or None if the tenant has no such record."""
    with needs_tables(["evidence"]):
        (found,) = database.write(Statement(_REVOKE, [id, tenant]))
    return State(found.value) if found.row else None


def expire(database: Database, limit: int = 100) -> list[str]:
    """Mark up to `limit` unused records that are past their expiry. Gives the IDs that it changed."""
    return _EXPIRE.run(database, limit)


def erase(database: Database, limit: int = 100, retention: timedelta = timedelta(days=1)) -> list[str]:
    """Remove the responses of up to `limit` terminal records that expired at least `retention` ago."""
    return _ERASE.run(database, limit, retention)


def prune_records(database: Database, keep: timedelta, limit: int = 100) -> list[str]:
    """Delete terminal records that expired at least `keep` ago, once their commands are tombstones."""
    return _PRUNE_RECORDS.run(database, limit, keep)


def prune_attempts(database: Database, keep: timedelta, limit: int = 100) -> list[str]:
    """Delete attempts whose evidence, at its longest, expired at least `keep` ago."""
    return _PRUNE_ATTEMPTS.run(database, limit, keep)


def _sweep(database: Database, retention: Retention) -> Iterator[str]:
    batch, keep = retention.batch, retention.keep
    yield f"expired {_EXPIRE.exhaust(database, batch)}"
    yield f"erased {_ERASE.exhaust(database, batch, keep)}"
    yield f"pruned {_PRUNE_RECORDS.exhaust(database, batch, keep)} records"
    yield f"pruned {_PRUNE_ATTEMPTS.exhaust(database, batch, keep)} attempts"


def _status(database: Database) -> Iterator[str]:
    yield f"{database.read(_UNUSED)[0].value} issued and unused"
    yield "keys in use {}, response keys in use {}".format(*record_keys(database))


UPKEEP = Upkeep(sweep=_sweep, status=_status, voters=[Holder(kind.value) for kind in Kind])
