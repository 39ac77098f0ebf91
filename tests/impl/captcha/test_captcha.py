from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from fencepost_impl.captcha import prune_tokens, retire_token_key
from fencepost_impl.clock import to_micros
from fencepost_impl.commands import Aborted, Command, Committed, Reason
from fencepost_impl.counters import Counters, CredentialPolicy, retire_key
from fencepost_impl.errors import Refused, Unavailable
from fencepost_impl.evidence import INITIATION, Issued, erase, expire
from fencepost_impl.keys import KeyRing
from fencepost_spec.captcha import ISSUE
from tests.impl.command_app import KEYS, NEW, ROTATED, effect, refused
from tests.impl.evidence_app import FLOW, PROFILE, SECOND, SIGN_UP, TOKEN, scope


def profile(**changed):
    return PROFILE.model_copy(update=changed)


def test_a_denied_token_can_be_tried_again(app):
    app.configure(profiles=[profile(min_score=0.5)])
    for unasked in ({"profile": "unknown"}, {"operation": "app.unprotected"}):
        with refused("denied"):
            app.issue_captcha(**unasked)
    assert app.asked == 0
    for name, values in {
        "solved": [False, None],
        "solved_at_us": [
            None,
            app.clock.now - 300 * SECOND,
            app.clock.now + 30 * SECOND + 1,
            app.clock.now * 1000,
        ],
        "hostname": ["example.com.", None],
        "origin": ["https://example.com"],
        "action": ["login"],
        "score": [0.49, None, float("nan")],
    }.items():
        for value in values:
            app.captcha_report = {"score": 0.5, name: value}
            with refused("denied"):
                app.issue_captcha()
    app.captcha_report = {"score": 0.5}
    assert isinstance(app.issue_captcha().issued, Issued)


def test_the_earliest_expiry_wins(app):
    def lifetime(**report):
        app.captcha_report = report
        return to_micros(app.issue_captcha(token=str(report)).issued.expires_at) - app.clock.now

    assert lifetime() == lifetime(expires_at_us=10**30) == 120 * SECOND
    assert lifetime(solved_at_us=app.clock.now - 299 * SECOND) == SECOND
    assert lifetime(expires_at_us=app.clock.now + 7) == 7


def test_racers_for_a_token_have_one_winner(app):
    def issue(_):
        try:
            return type(app.issue_captcha().issued).__name__
        except Refused as refusal:
            return refusal.code

    with ThreadPoolExecutor(4) as threads:
        assert sorted(threads.map(issue, range(8))) == ["Issued", *["refused"] * 7]
    assert app.count("fencepost.commands") == 1


def test_a_tombstone_outlives_abort_erasure_rotation_and_its_profile(app):
    erased = app.issue_captcha()
    app.captcha_report = {"expires_at_us": -(10**30)}
    assert app.issue_captcha(token="aborted").issued == Aborted(Reason.DENIED)
    app.wait(120 * SECOND)
    assert expire(app.database) == erase(app.database, retention=timedelta(0)) == [erased.id]

    app.captcha_report = {}
    app.configure(token_keys=ROTATED, profiles=[profile(name="renamed", lifetime_us=SECOND)])
    for token in (TOKEN, "aborted"):
        with refused("refused"):
            app.issue_captcha(token, profile="renamed")


def test_a_token_is_exact_and_belongs_to_its_site(app):
    app.configure(profiles=[PROFILE, profile(name="a", site="a"), profile(name="b", provider="hcaptcha")])
    others = [
        {},
        {"token": TOKEN + " "},
        {"token": "\0"},
        {"tenant": "t"},
        {"profile": "a"},
        {"profile": "b"},
    ]
    assert {type(app.issue_captcha(**each).issued) for each in others} == {Issued}


def test_a_ring_must_hold_every_used_key_and_at_most_sixteen(app):
    secrets = {version: bytes([version]) * 32 for version in range(1, 17)}
    app.configure(token_keys=KeyRing(secrets))
    app.issue_captcha()
    assert app.count("fencepost.captcha_tokens") == 16
    with pytest.raises(ValueError, match="at most 16"):
        app.configure(token_keys=KeyRing(secrets | {17: NEW}))
    for unfit in (
        secrets | {1: NEW},
        {version + 1: secret for version, secret in secrets.items()},
        {17: NEW},
    ):
        app.configure(token_keys=KeyRing(unfit))
        with pytest.raises(Unavailable, match="token keys"):
            app.issue_captcha(token="another")
    assert app.count("fencepost.captcha_tokens") == 16


def test_a_repeat_is_compared_even_once_the_profile_has_gone(app):
    record = app.issue_captcha()
    app.configure(profiles=[])
    assert record.replay() == record.issued
    for other in ({"token": "t"}, {"profile": "p"}, {"context": FLOW | {"challenge": "d"}}):
        with refused("conflict"):
            record.replay(**other)
    with refused("refused"):
        app.commands.reserve(app.consumer(record))


def test_a_command_made_by_hand_claims_nothing_without_a_profile(app):
    issuer, issuing = app.issuers[-1], scope(ISSUE)
    request = issuer.parse(issuing, {"operation": SIGN_UP, "context": FLOW, "profile": "p", "token": TOKEN})
    with refused("refused"):
        app.commands.reserve(issuer.command(issuing, request))


def test_only_an_administrators_evidence_is_bound_to_its_actor(app):
    admin = app.issue_captcha("one", context=FLOW | {"kind": "administrator", "preauth": None})
    with refused("refused"):
        app.consumer(admin, actor="another")
    for consumer in (app.consumer(admin), app.consumer(app.issue_captcha("two"), actor="another")):
        assert app.commands.execute(consumer, effect) == Committed("done")
    with refused("invalid"):
        app.commands.reserve(Command(scope=scope(SIGN_UP)))


def test_captcha_phone_evidence_and_counters_go_together(app):
    counters = Counters(KEYS, operations={INITIATION: "credential"}, credential=CredentialPolicy(limit=1))
    app.configure(protected=[INITIATION], others=[counters])
    ada, inputs = {"flow": None, "user": "ada"}, {"counters": {"session": "s", "network": "192.0.2.1"}}
    for token, outcome, state in (
        ("one", Committed("done"), "finalized"),
        ("two", Aborted("denied"), "issued"),
    ):
        records = app.issue_captcha(token, INITIATION, **ada), app.issue_phone(**ada)
        assert app.commands.execute(app.consumer(*records, inputs=inputs, **ada), effect) == outcome
        assert app.states(*records) == [state, state]


def test_a_token_is_pruned_only_once_it_is_too_old_to_win(app):
    app.captcha_report = {"solved_at_us": app.clock.now + 30 * SECOND}  # as far ahead as is allowed
    record = app.issue_captcha()
    app.wait(330 * SECOND - 1)
    assert prune_tokens(app.database, timedelta(0)) == []
    with refused("refused"):
        app.issue_captcha()
    app.wait(1)
    assert prune_tokens(app.database, timedelta(microseconds=1)) == []
    assert (prune_tokens(app.database, timedelta(0)), app.count("fencepost.captcha_tokens")) == (
        [record.id],
        0,
    )
    with refused("denied"):
        app.issue_captcha()


@pytest.mark.parametrize("batch", [1, 2, 500])
def test_retiring_finds_a_token_on_any_page(app, batch):
    def retire():
        retire_token_key(app.database, "acme", "turnstile", "site", 1, batch)

    app.issue_captcha("old", id="ffffffff-ffff-4fff-8fff-ffffffffffff")
    app.wait(330 * SECOND)
    app.configure(token_keys=ROTATED)
    for token in "abcd":
        app.issue_captcha(token)
    with refused("in_use"):
        retire()
    prune_tokens(app.database, timedelta(0))
    retire()


def test_a_key_retires_once_no_token_needs_it(app):
    def retire(version):
        retire_token_key(app.database, "acme", "turnstile", "site", version)

    app.issue_captcha("old")
    with refused("conflict"):
        retire(1)
    app.wait(330 * SECOND)
    app.configure(token_keys=ROTATED)
    app.issue_captcha("both")
    with refused("in_use"):
        retire(1)
    with refused("conflict"):
        retire_key(app.database, "acme", "captcha:turnstile:site", 1)
    with pytest.raises(ValueError, match="retire_token_key"):
        retire_key(app.database, "acme", "captcha:turnstile:site", 1, ring="captcha")
    prune_tokens(app.database, timedelta(0))
    retire(1)

    for ring, other in ((ROTATED, KeyRing({2: NEW})), (KeyRing({2: NEW}), ROTATED)):
        app.configure(token_keys=ring)
        assert isinstance(app.issue_captcha(repr(ring)).issued, Issued)
        app.configure(token_keys=other)
        for token in ("both", repr(ring)):
            with refused("refused"):
                app.issue_captcha(token)
    app.configure(token_keys=KEYS)
    with pytest.raises(Unavailable, match="token keys"):
        app.issue_captcha("both")
