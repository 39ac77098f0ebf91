"""Versioned secrets and the keyed digests made with them."""

import hmac
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

MIN_SECRET_BYTES = 32
MAX_SECRET_BYTES = 128
MAX_VERSION = 2**31 - 1  # versions are stored in `integer` columns

Field = bytes | str | int | None

_header = struct.Struct(">cQ").pack


def frame(*fields: Field) -> bytes:
    """Encode each field behind its type and length, so different fields never give the same bytes."""
    parts: list[bytes] = []
    for value in fields:
        if isinstance(value, str):
            kind, data = b"s", value.encode("utf-8", "surrogatepass")
        elif isinstance(value, bytes):
            kind, data = b"b", value
        elif isinstance(value, int):
            kind, data = b"i", b"%d" % value
        elif value is None:
            kind, data = b"n", b""
        else:
            raise TypeError(f"cannot digest a {type(value).__name__}; pass bytes, str, int or None")
        parts += (_header(kind, len(data)), data)
    return b"".join(parts)


class Begun:
    """A keyed digest whose leading fields are hashed already. It can be finished any number of times."""

    __slots__ = ("_state",)

    def __init__(self, state: HMAC) -> None:
        self._state = state

    def then(self, *fields: Field) -> Begun:
        state = self._state.copy()
        state.update(frame(*fields))
        return Begun(state)

    def mac(self, *fields: Field) -> bytes:
        state = self._state.copy()
        state.update(frame(*fields))
        return state.finalize()


@lru_cache(maxsize=4096, typed=True)  # copying a keyed state is cheaper than keying a new one
def _begun(secret: bytes, *fields: Field) -> Begun:
    return Begun(HMAC(secret, SHA256())).then(*fields)


@dataclass(frozen=True)
class Key:
    """One version of a secret."""

    version: int
    secret: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if type(self.version) is not int or not 1 <= self.version <= MAX_VERSION:
            raise ValueError(f"a key version must be an integer from 1 to {MAX_VERSION}")
        if not isinstance(self.secret, bytes) or not MIN_SECRET_BYTES <= len(self.secret) <= MAX_SECRET_BYTES:
            raise ValueError(f"key {self.version} must be {MIN_SECRET_BYTES} to {MAX_SECRET_BYTES} bytes")

    def mac(self, label: str, *fields: Field) -> bytes:
        """HMAC-SHA-256 of the label, this version and the fields. Give each purpose its own label."""
        return _begun(self.secret, label, self.version).mac(*fields)

    def begun(self, label: str, *fields: Field) -> Begun:
        """`mac` up to these fields. They stay in a cache, so give only ones that recur and are no secret."""
        return _begun(self.secret, label, self.version, *fields)

    def verify(self, mac: bytes, label: str, *fields: Field) -> bool:
        return hmac.compare_digest(mac, self.mac(label, *fields))


class KeyRing:
    """Every version of a secret still in use. The newest makes new digests; the others check old ones.

    To rotate, add a higher version: `KeyRing({1: old, 2: new})`. Iteration goes from newest to oldest.
    """

    def __init__(self, secrets: Mapping[int, bytes]) -> None:
        keys = [Key(version, secret) for version, secret in secrets.items()]
        if not keys:
            raise ValueError("a key ring needs at least one key")
        keys.sort(key=lambda key: key.version, reverse=True)
        self._keys = {key.version: key for key in keys}
        self.versions = tuple(self._keys)
        self.newest = keys[0]
        self.oldest = keys[-1]

    def get(self, version: int) -> Key | None:
        return self._keys.get(version)

    def macs(self, label: str, *fields: Field) -> dict[int, bytes]:
        """The digest under every key, by version, newest first."""
        return {key.version: key.mac(label, *fields) for key in self}

    def at_most(self, count: int, purpose: str) -> KeyRing:
        """This ring, once it is known to be no larger than a feature allows."""
        if len(self) > count:
            raise ValueError(f"{purpose} take at most {count} keys, not {len(self)}")
        return self

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys.values())

    def __len__(self) -> int:
        return len(self._keys)

    def __repr__(self) -> str:
        return f"KeyRing(versions={self.versions})"
