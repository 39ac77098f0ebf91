"""The cryptography of a record: its digests, its seal, its encrypted response and claims on it."""

import hmac
import json
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from fencepost_impl.clock import from_micros
from fencepost_impl.commands import Scope
from fencepost_impl.errors import Unavailable
from fencepost_impl.evidence.rows import Record
from fencepost_impl.keys import Field, Key, KeyRing, frame
from fencepost_spec.commands import MAX_REQUEST_BYTES, canonical
from fencepost_spec.evidence import MAX_KEYS

_VERSION_BYTES, _NONCE_BYTES = 4, 12
_CLAIM = re.compile(r"([A-Za-z0-9_-]{16,128})\.[0-9a-f]{64}")


def text(*values: Any) -> bytes:
    """JSON values as the bytes to digest, whatever the order of their members."""
    return canonical(values, MAX_REQUEST_BYTES)


@dataclass(frozen=True, repr=False)
class Terms:
    """What a new record stands for. Only digests of the three texts are stored."""

    kind: str
    verifier: bytes
    binding: bytes
    proof: bytes
    expires_at_us: int


@dataclass(frozen=True)
class Issued:
    """What an issuance discloses. The reference and the code are bearer secrets."""

    issued_at: datetime
    expires_at: datetime
    reference: str = field(repr=False)
    code: str | None = field(default=None, repr=False)  # only a reset grant has one


@dataclass(frozen=True)
class Sound:
    """A record whose seal has been verified, and the key that verified it."""

    record: Record
    key: Key

    def is_for(self, tenant: str, kind: str, binding: bytes) -> bool:
        record = self.record
        same = record.tenant == tenant and record.kind == kind
        return same and self.key.verify(record.binding, "fencepost.evidence.binding", record.id, binding)

    def verified_by(self, verifiers: Iterable[bytes]) -> bool:
        record, label = self.record, "fencepost.evidence.verifier"
        return any(self.key.verify(record.verifier, label, record.id, each) for each in verifiers)

    def proves(self, proof: bytes) -> bool:
        return self.key.verify(self.record.proof, "fencepost.evidence.proof", self.record.id, proof)

    def claim(self, consumer: Scope) -> str:
        record = self.record
        mac = self.key.mac("fencepost.evidence.claim", record.id, record.seal, consumer.id, consumer.actor)
        return f"{record.id}.{mac.hex()}"

    def accepts(self, claim: str, consumer: Scope) -> bool:
        return hmac.compare_digest(claim.encode(), self.claim(consumer).encode())


def claimed_id(claim: str) -> str:
    """The record that a claim names, before any verifying. Other text names none, and is never sent."""
    match = _CLAIM.fullmatch(claim)
    return match[1] if match else ""


class Vault:
    """`keys` seal records, and `response_keys` (32 bytes each) encrypt references."""

    def __init__(self, keys: KeyRing, response_keys: KeyRing) -> None:
        self.keys = keys.at_most(MAX_KEYS, "evidence seals")
        self.response_keys = response_keys.at_most(MAX_KEYS, "evidence responses")
        if any(len(key.secret) != 32 for key in response_keys):
            raise ValueError("response keys must be 32 bytes")

    def mint(self, scope: Scope, terms: Terms, now: datetime, code: str | None = None) -> Record:
        """A new record. Only its response holds the reference, so disclosing means reading it back."""
        key, reference = self.keys.newest, secrets.token_urlsafe(32)
        record = Record(
            id=scope.id,
            tenant=scope.tenant,
            kind=terms.kind,
            key_version=key.version,
            issued_at=now,
            expires_at=from_micros(terms.expires_at_us),
            verifier=key.mac("fencepost.evidence.verifier", scope.id, terms.verifier),
            binding=key.mac("fencepost.evidence.binding", scope.id, terms.binding),
            proof=key.mac("fencepost.evidence.proof", scope.id, terms.proof),
            lookup=self.lookups(scope.tenant, reference)[key.version],
        )
        record = replace(record, seal=key.mac("fencepost.evidence.seal", *record.sealed))
        return replace(record, response=self._encrypt(record, scope, {"reference": reference, "code": code}))

    def lookups(self, tenant: str, reference: str) -> dict[int, bytes]:
        return self.keys.macs("fencepost.evidence.lookup", tenant, reference)

    def verify(self, record: Record | None) -> Sound | None:
        if record is None:
            return None
        key = self.sealed_by(record.key_version, record.seal, "fencepost.evidence.seal", *record.sealed)
        return Sound(record, key) if key else None

    def sealed_by(self, version: int, seal: bytes, label: str, *fields: Field) -> Key | None:
        """The key of that version, if the ring has it and it made this seal."""
        key = self.keys.get(version)
        return key if key and key.verify(seal, label, *fields) else None

    def open(self, sound: Sound, scope: Scope) -> Issued | None:
        """Decrypt for the scope that issued it. None if the response has been erased."""
        record, response = sound.record, sound.record.response
        if response is None:
            return None
        key = self.response_keys.get(int.from_bytes(response[:_VERSION_BYTES]))
        if key is None:
            raise Unavailable("the response's key is not in the ring, or the response is damaged")
        body = response[_VERSION_BYTES:]
        nonce, ciphertext = body[:_NONCE_BYTES], body[_NONCE_BYTES:]
        try:
            plain = AESGCM(key.secret).decrypt(nonce, ciphertext, _bound(record, scope, key))
        except InvalidTag, ValueError:  # the second is for a nonce that has been cut short
            raise Unavailable("the response is damaged, or its key has been replaced") from None
        return Issued(record.issued_at, record.expires_at, **json.loads(plain))

    def _encrypt(self, record: Record, scope: Scope, response: dict[str, str | None]) -> bytes:
        key, nonce = self.response_keys.newest, secrets.token_bytes(_NONCE_BYTES)
        plain = json.dumps(response).encode()
        ciphertext = AESGCM(key.secret).encrypt(nonce, plain, _bound(record, scope, key))
        return key.version.to_bytes(_VERSION_BYTES) + nonce + ciphertext


def _bound(record: Record, scope: Scope, key: Key) -> bytes:
    """A response's associated data. The command's row has no seal, so its scope is bound here."""
    issuer = text(scope.model_dump())
    return frame("fencepost.evidence.response", key.version, issuer, *record.sealed, record.seal)
