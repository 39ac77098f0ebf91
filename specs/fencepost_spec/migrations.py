"""Vocabulary of the `migrations` suite. `pages/migrations.md` gives it meaning."""

import re
from enum import StrEnum

MAX_VERSION = 2**63 - 1
STEP_NAME = re.compile(r"[A-Za-z0-9_.-]{1,100}")

# In the order that a driver without `any_order` gets them.
PROFILE_FEATURES = (
    "counters.email_verification",
    "counters.mfa_login_send",
    "counters.mfa_completion",
    "counters.passkey_signup",
)

# Every feature, with the one it needs. Read from the top, this is a valid order to install them all.
NEEDS: frozendict[str, str | None] = frozendict(
    {
        "commands": None,
        "counters": "commands",
        **dict.fromkeys(PROFILE_FEATURES, "counters"),
        "lockouts": "counters",
        "evidence": "counters",
        "captcha": "evidence",
        "velocity": None,
    }
)


class Code(StrEnum):
    HISTORY_INVALID = "history_invalid"
    DEPENDENCY_MISSING = "dependency_missing"
    OBJECT_EXISTS = "object_exists"
    STEP_MISSING = "step_missing"
    STEP_CHANGED = "step_changed"
    OUT_OF_ORDER = "out_of_order"
    STEP_FAILED = "step_failed"
    NOT_INSTALLED = "not_installed"
