from dataclasses import replace

from fencepost_conformance import bugs
from fencepost_conformance.check import check
from fencepost_conformance.explore import Explorer
from fencepost_conformance.settings import Settings
from fencepost_conformance.suites.migrations import SUITE, MigrationsSuite
from fencepost_model.core import Error
from fencepost_model.migrations import Migrations

ONLY_THESE_OPERATIONS = """
ALTER TABLE fencepost.counter_windows ADD CONSTRAINT known CHECK (operation IN
    ('identity.password.change', 'identity.email.verification-confirm', 'identity.mfa.otp-send'));
--"""

LIKE_THE_ORIGINAL = bugs.Bug(
    suite="migrations",
    name="like-the-original",
    story="It takes a session lock, minds line endings, offers nothing optional and needs profiles in order.",
    breaks=[],
    edit=[
        bugs.Edit(file=file, old=old, new=new)
        for file, old, new in [
            (
                "migrations/runner.py",
                "_LOCK = (",
                '_LOCK = (Statement("SELECT pg_advisory_lock(1), pg_advisory_unlock(1)"),',
            ),
            ("migrations/history.py", 'script.replace("\\r\\n", "\\n")', "script"),
            ("driver/_offers.py", '"migrations": ', '"migrations": () and '),
            ("counters/sql/counters.mfa_login_send.sql", "--", ONLY_THESE_OPERATIONS),
            (
                "counters/sql/counters.mfa_completion.sql",
                "--",
                "ALTER TABLE fencepost.counter_windows DROP CONSTRAINT known; --",
            ),
        ]
    ],
)


def test_a_runner_like_the_original_passes_with_its_differences_listed(server, tmp_path):
    with bugs.planted(LIKE_THE_ORIGINAL) as driver:
        settings = Settings(seed=0, driver=driver.text, examples=5, counterexamples=tmp_path)
        result = check(SUITE, server, settings)
    assert result.verdict == "pass"
    assert result.totals.broken == {"MIG-14", "MIG-16"}
    assert result.unsupported == sorted(SUITE.optional)


def flaws_if_a_failed_step(change):
    class Wrong(Migrations):
        def step(self, state, now, call):
            return [
                replace(step, state=change(state)) if step.then == Error("step_failed") else step
                for step in super().step(state, now, call)
            ]

    suite = MigrationsSuite()
    suite.model = Wrong()
    return {flaw.requirement for flaw in Explorer(suite, replace(suite.bounds()[0], max_calls=2)).run().flaws}


def test_explore_finds_a_failed_step_that_leaves_a_remnant():
    assert flaws_if_a_failed_step(lambda state: state) == set()
    assert flaws_if_a_failed_step(lambda state: replace(state, marks=("remnant",))) == {"MIG-02"}


def test_explore_finds_a_failed_step_that_blocks_the_ledger_for_ever():
    assert "MIG-01" in flaws_if_a_failed_step(lambda state: replace(state, foreign=frozenset({"ledger"})))
