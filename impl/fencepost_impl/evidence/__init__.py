"""Evidence that a check was passed, issued once and spent once. See docs/evidence.md."""

from fencepost_impl.evidence.executor import Disclosure, Erased, Evidence
from fencepost_impl.evidence.issuer import participants
from fencepost_impl.evidence.phone import PhoneProvider, PhoneReset, phone_policy
from fencepost_impl.evidence.retirement import record_keys, retire_record_key
from fencepost_impl.evidence.upkeep import erase, expire, prune_attempts, prune_records, revoke
from fencepost_impl.evidence.vault import Issued, Vault
from fencepost_spec.evidence import COMPLETION, INITIATION, Kind, PhoneReport, State

__all__ = [
    "COMPLETION",
    "INITIATION",
    "Disclosure",
    "Erased",
    "Evidence",
    "Issued",
    "Kind",
    "PhoneProvider",
    "PhoneReport",
    "PhoneReset",
    "State",
    "Vault",
    "erase",
    "expire",
    "participants",
    "phone_policy",
    "prune_attempts",
    "prune_records",
    "record_keys",
    "retire_record_key",
    "revoke",
]
