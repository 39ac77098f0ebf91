"""Canonical JSON (RFC 8785) and the digests made from it."""

import hashlib
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson
import rfc8785
lazy from Crypto.Hash import keccak  # slow to load, and only issuance needs it

MAX_SAFE_INTEGER = 2**53 - 1
MAX_DEPTH = 32

OBJECT = (dict, frozendict, Mapping)  # for isinstance, which is several times slower with Mapping alone
_KEPT = (str, bool, type(None))
_SIMPLE = (*_KEPT, int)


def plain_json(value: Any, max_depth: int = MAX_DEPTH) -> Any:
    """A copy made of dicts and lists in which every number is a double: an int if safe, else a float.

    Raises ValueError for what is not JSON, and for any value below `max_depth` (the root is at 0).
    """
    if max_depth < 0:
        raise ValueError("JSON is nested too deeply")
    if isinstance(value, _KEPT):
        return value
    if isinstance(value, (int, float)):
        return _double(value)
    if isinstance(value, (list, tuple)):
        return [plain_json(item, max_depth - 1) for item in value]
    if not isinstance(value, OBJECT):
        raise ValueError(f"{type(value).__name__} is not JSON")
    try:
        copy = dict(zip(map(str.__str__, value), value.values(), strict=True))
    except TypeError:
        raise ValueError("a member name is not a string") from None
    for key, item in copy.items():
        if type(item) is not str or not max_depth:  # most members are text; spare them a call
            copy[key] = plain_json(item, max_depth - 1)
    return copy


def _double(number: int | float) -> int | float:
    if type(number) is int and abs(number) <= MAX_SAFE_INTEGER:
        return number
    try:
        double = float(number)
    except OverflowError:
        double = math.inf
    if not math.isfinite(double):
        raise ValueError("a number is not a finite double")
    return int(double) if double.is_integer() and abs(double) <= MAX_SAFE_INTEGER else double


def canonical_json(value: Any) -> bytes:
    """Unlike `plain_json`, it rounds no number. Raises ValueError for what has no canonical form."""
    if _is_simple(value):
        with suppress(orjson.JSONEncodeError):  # the general way names the fault
            return orjson.dumps(value, option=orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER)
    return rfc8785.dumps(_thawed(value))


def _is_simple(value: Any) -> bool:
    """With no float and only ASCII names, orjson writes the same text many times faster."""
    kind = type(value)
    if kind is dict or kind is frozendict:
        for name, item in value.items():
            if (
                type(name) is not str
                or not name.isascii()
                or (type(item) is not str and not _is_simple(item))
            ):
                return False
        return True
    return all(map(_is_simple, value)) if kind is list or kind is tuple else kind in _SIMPLE


def _thawed(value: Any) -> Any:
    """rfc8785 does not take a frozendict."""
    if isinstance(value, (dict, frozendict)):
        return {name: _thawed(item) for name, item in value.items()}
    return [_thawed(item) for item in value] if isinstance(value, (list, tuple)) else value


def digest(value: Any) -> str:
    """SHA-256 of the canonical JSON, in lower-case hex. Raises ValueError for what has none."""
    return plain_digest(plain_json(value))


def plain_digest(value: Any) -> str:
    """`digest`, of what `plain_json` has already made."""
    return hashlib.sha256(canonical_json(value)).hexdigest()


def keccak_hash(text: str) -> str:
    """`0x` and the Keccak-256 (not SHA3-256) of the UTF-8 text. A lone surrogate counts as U+FFFD."""
    well_formed = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return "0x" + keccak.new(digest_bits=256, data=well_formed.encode()).digest().hex()
