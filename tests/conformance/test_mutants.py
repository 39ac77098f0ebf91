"""How mutants are made and scored."""

import pytest

from fencepost_conformance import bugs
from fencepost_conformance.mutants import guards, sql
from fencepost_conformance.mutants.score import Selection, score
from fencepost_conformance.settings import Settings
from tests.conformance.tally import suite as tally


def replacements(statement):
    return {mutant.replacement for mutant in sql.mutants_of(statement)}


def test_a_query_loses_its_lock_order_conditions_boundary_and_clock():
    query = "SELECT a FROM t WHERE k = $1 AND at < CLOCK_TIMESTAMP() ORDER BY a FOR UPDATE"
    edits = [
        (" FOR UPDATE", ""),
        ("FOR UPDATE", "FOR SHARE"),
        (" ORDER BY a", ""),
        ("k = $1", "(k = $1 OR TRUE)"),
        ("at < CLOCK_TIMESTAMP()", "(at < CLOCK_TIMESTAMP() OR TRUE)"),
        ("<", "<="),
        ("CLOCK_TIMESTAMP", "NOW"),
    ]
    assert replacements(query) == {query.replace(old, new) for old, new in edits}


@pytest.mark.parametrize(
    ("write", "skipped"),
    [
        ("DELETE FROM t", "DELETE FROM t WHERE FALSE"),
        ("INSERT INTO t (a) VALUES ($1)", "INSERT INTO t (a) SELECT $1 LIMIT 0"),
    ],
)
def test_a_write_is_skipped(write, skipped):
    assert replacements(write) == {skipped}


def test_a_guard_is_dropped_thinned_or_shifted_unless_it_stops_misuse(tmp_path):
    (file := tmp_path / "m.py").write_text(
        "def f(a, b):\n if a: raise TypeError('no')\n if a < 1 or b: return 1\n"
    )
    tests = {mutant.change.split("becomes ")[1] for mutant in guards.mutants_of(tmp_path, file)}
    assert tests == {"`False`", "`b`", "`a < 1`", "`a <= 1 or b`"}


def test_sql_mutants_work_on_any_driver_and_those_that_cannot_run_are_counted_apart(server, tmp_path):
    settings = Settings(seed=0, examples=0, driver=tally.driver("pipeline").text, counterexamples=tmp_path)
    scores = score(tally.__file__, server, settings, Selection(["sql"]))
    fates = {(one.what.split(",")[0], one.fate) for one in scores}
    assert {
        ("drop FOR UPDATE", "killed"),
        ("commit straight after it", "killed"),
        ("skip the UPDATE", "broken"),
    } <= fates


def test_the_catalogue_holds_all_36_public_faults():
    assert {bug.fault for bug in bugs.catalogue()} - {None} == {f"F{number:02}" for number in range(1, 37)}


def test_a_guard_mutant_is_rerun_on_the_histories_that_reach_it(server, tmp_path):
    root = bugs.implementation()
    made = guards.mutants_of(root, root / "issuance/transitions.py")
    (fence,) = (one.id for one in made if one.change == "`token != record.lease_token` becomes `False`")
    listed = [name for entry in bugs.for_suite("issuance").equivalent for name in entry.mutants]
    equivalent = [name for name in listed if name.startswith("py-")]
    settings = Settings(seed=0, examples=0, strict=True, counterexamples=tmp_path)
    scores = score("issuance", server, settings, Selection(["python"], only=[fence, *equivalent]))
    assert {one.id: one.fate for one in scores} == {fence: "killed"} | dict.fromkeys(equivalent, "equivalent")
