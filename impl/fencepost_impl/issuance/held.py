"""A record in its owner's hands, which can make its next transition without reading the row."""

from typing import NamedTuple

import orjson

from fencepost_impl.issuance.values import Record


class Version(NamedTuple):
    """Where a row is, and which transaction put it there. Any write changes one of them."""

    ctid: str
    xmin: str


class _Held(Record):
    # As text, since the caller can change the documents. `_replace` leaves it behind.
    written: tuple[bytes, Version] | None = None


def hold(record: Record, version: Version) -> Record:
    held = _Held._make(record)
    held.written = orjson.dumps([*record]), version
    return held


def as_written(record: Record) -> tuple[Record, Version] | None:
    """What `hold` was given, if this record came from it."""
    if (written := getattr(record, "written", None)) is None:
        return None
    text, version = written
    return Record._make(orjson.loads(text)), version
