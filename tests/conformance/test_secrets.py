"""The search for planted secrets (GEN-10)."""

import base64

import pytest

from fencepost_conformance.errors import Violation
from fencepost_conformance.rules import check_secrets

ALIKE = [f"attempt-number-{n:02}" for n in range(3)]
SPELLINGS = [bytes, lambda raw: raw.hex().encode(), lambda raw: base64.b64encode(b"x" + raw + b"yz")]


@pytest.mark.parametrize("spell", SPELLINGS)
@pytest.mark.parametrize("secret", [ALIKE[-1], "a\0nul-comes-early", "a-nul-comes-late\0r"])
def test_a_secret_is_found_in_each_spelling_among_others_that_begin_alike(secret, spell):
    traffic = b"B\0" + spell(secret.encode()) + b"\0E"
    with pytest.raises(Violation, match="sent to a store"):
        check_secrets([*ALIKE, secret], traffic, b"")
    with pytest.raises(Violation, match="standard error"):
        check_secrets([*ALIKE, secret], b"", traffic)
    check_secrets([secret], traffic[:-8], b"")
