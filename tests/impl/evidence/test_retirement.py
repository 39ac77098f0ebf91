from datetime import timedelta

import pytest

from fencepost_impl import upkeep
from fencepost_impl.commands import Aborted, Reason
from fencepost_impl.errors import Unavailable
from fencepost_impl.evidence import Issued, record_keys, retire_record_key
from fencepost_impl.keys import KeyRing
from tests.impl.command_app import NEW, effect, refused
from tests.impl.evidence_app import SECOND

RINGS = pytest.mark.parametrize("ring", ["keys", "response_keys"])


@RINGS
def test_a_key_retires_once_the_sweep_has_removed_its_rows(app, ring):
    app.issue_grant()
    with refused("in_use"):
        retire_record_key(app.database, ring, 1)
    app.wait(3600 * SECOND)
    list(upkeep.sweep(app.database, upkeep.Retention(keep=timedelta(minutes=1))))
    for _ in range(2):
        retire_record_key(app.database, ring, 1)
    assert not [line for line in upkeep.status(app.database) if "vault ring" in line]

    app.configure(**{ring: KeyRing({2: NEW})})
    assert isinstance(app.issue_phone().issued, Issued)
    assert getattr(record_keys(app.database), ring) == [2]


@RINGS
def test_a_stale_process_writes_nothing_and_says_why(app, ring, caplog):
    initiation = app.consumer(app.issue_phone())
    app.configure(**{ring: KeyRing({1: app.issuers[0].vault.keys.newest.secret, 2: NEW})})
    retire_record_key(app.database, ring, 2)
    problem = f"version 2 of the vault's {ring} is retired"

    with pytest.raises(Unavailable, match=problem):
        app.issue_phone()
    assert app.asked == 1
    assert app.issue_captcha().issued == Aborted(Reason.FAILED)
    assert app.commands.execute(initiation, effect) == Aborted(Reason.FAILED)
    assert (app.count("effects"), record_keys(app.database)) == (0, ([1], [1]))
    assert caplog.text.count(problem) == 3


@pytest.mark.parametrize(
    ("ring", "version"), [("evidence", 1), ("count", 1), ("keys", 0), ("keys", 2**31), ("keys", "1")]
)
def test_a_key_that_cannot_exist_is_refused(app, ring, version):
    with pytest.raises(ValueError, match="must be"):
        retire_record_key(app.database, ring, version)
