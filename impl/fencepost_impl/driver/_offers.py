"""The optional calls of each suite. They are here because importing every suite would slow each start."""

_COMMANDS = ("sweep", "drain", "prune", "anonymise", "keys_in_use")
_WINDOWS = (*_COMMANDS, "prune_windows", "retire_key", "limits")
_RECORDS = (
    *_WINDOWS,
    "disclose",
    "revoke",
    "expire",
    "erase",
    "damage",
    "rotation",
    "prune_records",
    "prune_attempts",
    "record_keys",
    "retire_record_key",
)

OPTIONAL = {
    "captcha": (*_RECORDS, "prune_tokens", "retire_token_key"),
    "commands": (*_COMMANDS, "stuck", "guess"),
    "counters": (*_WINDOWS, "record_ring", "preset", "corrupt", "corrupt_fields"),
    "evidence": _RECORDS,
    "issuance": ("begin", "preset", "corrupt"),
    "lockouts": (*_WINDOWS, "current_lockout", "preset", "corrupt"),
    "migrations": ("migrate_any", "migrate_files", "history_for", "any_order", "any_version"),
    "reconciler": ("reconcile_within", "reconcile_and_cancel", "reconcile_until", "work", "run"),
    "velocity": ("corrupt",),
}
