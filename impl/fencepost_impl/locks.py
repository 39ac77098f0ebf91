"""Advisory locks, for what must be locked even when it has no row."""

import hashlib

from fencepost_impl.keys import Field, frame
from fencepost_impl.transaction import Statement


def lock_id(*name: Field) -> int:
    """The `bigint` that `pg_advisory_xact_lock` takes. A collision only makes somebody wait."""
    return int.from_bytes(hashlib.sha256(frame(*name)).digest()[:8], signed=True)


def lock_alone(id: int) -> Statement:
    """Take the lock exclusively, until the transaction ends."""
    return Statement("SELECT pg_advisory_xact_lock(%s::bigint) IS NULL", [id])
