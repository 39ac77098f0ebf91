"""Scripted histories: openings, conflicting pairs of calls, and tours that meet every requirement."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from fencepost_conformance.api import History, Request
from fencepost_conformance.events import FaultName
from fencepost_conformance.suites.migrations.calls import (
    Steps,
    app,
    feature,
    ledger,
    migrate,
    next_version,
    observe,
    require,
    status,
    use,
    with_features,
)
from fencepost_conformance.suites.migrations.choices import AWKWARD_MARK, BAD_NAMES, USABLE
from fencepost_model.migrations import scripts
from fencepost_model.migrations.scripts import create, mark, script
from fencepost_model.migrations.state import Migration, State, needed_by
from fencepost_spec.migrations import MAX_VERSION, NEEDS, PROFILE_FEATURES

Run = History[State]
Pair = tuple[Request, Request]

STRANGERS = ("ledger", *(name for name in NEEDS if name not in PROFILE_FEATURES))
_MOST_STATEMENTS = 40
FIRST, SECOND = app(10, create("t"), name="first"), app(20, name="second")


def install(history: Run, *names: str) -> None:
    history.call(0, migrate(with_features(ledger(history), names)))


def two_steps_applied(history: Run) -> None:
    history.call(0, migrate([FIRST, SECOND]))


def counters_in_use(history: Run) -> None:
    install(history, "commands", "counters")
    history.call(1, use(history, "counters"))
    history.call(2, observe("counters"))


def replicas_on_an_empty_database(history: Run) -> Pair:
    return migrate([FIRST, SECOND]), migrate([FIRST, SECOND])


def replicas_on_a_ledger(history: Run) -> Pair:
    history.call(0, migrate([FIRST]))
    return migrate([FIRST, SECOND]), migrate([FIRST, SECOND])


def releases_that_disagree(history: Run) -> Pair:
    history.call(0, migrate([FIRST]))
    return migrate([FIRST, SECOND]), migrate([FIRST, app(15)])


def status_beside_the_first_run(history: Run) -> Pair:
    return migrate([FIRST]), status([FIRST])


def start_up_beside_the_first_run(history: Run) -> Pair:
    return migrate([feature(10, "commands")]), require("commands")


def installing_beside_a_command(history: Run) -> Pair:
    install(history, "commands", "counters")
    return migrate(with_features(ledger(history), ["lockouts"])), use(history, "counters")


RACES = (
    replicas_on_an_empty_database,
    replicas_on_a_ledger,
    releases_that_disagree,
    status_beside_the_first_run,
    start_up_beside_the_first_run,
    installing_beside_a_command,
)


def refused_alike(history: Run, *histories: Steps) -> None:
    for steps in histories:
        history.call(0, migrate(steps))
        history.call(1, status(steps))


def malformed_histories(history: Run) -> None:
    """Each has a sound first step, which must not be applied."""
    refused_alike(
        history,
        [SECOND, FIRST],
        [FIRST, app(10)],
        [app(0), FIRST],
        [FIRST, app(MAX_VERSION + 1)],
        [FIRST, app(20, mark("\0"))],
        *([FIRST, app(20, name=name)] for name in BAD_NAMES),
        with_features([FIRST], ["billing"]),
        with_features([FIRST], ["velocity", "velocity"]),
        with_features([FIRST], ["counters", "commands"]),
        with_features([app(10, name="commands")], ["counters"]),
        *(with_features([FIRST], [*needed_by(name)[:-1], name]) for name in NEEDS if NEEDS[name]),
    )


def versions_of_other_types(history: Run) -> None:
    for version in ("10.5", "10.0", "true", '"10"', "null") if history.offers("any_version") else ():
        history.call(0, Request("migrate", {"history": [{"version": version, "feature": "velocity"}]}))


def generated_histories(history: Run) -> None:
    for names in (
        *([name] for name in NEEDS),
        [],
        ["velocity", "captcha", "lockouts", "captcha"],
        ["billing"],
    ):
        history.call(0, Request("history_for", {"features": names}))


def rewritten_histories(history: Run) -> None:
    two_steps_applied(history)
    edited, third = app(10, create("u"), name="first"), app(30)
    refused_alike(
        history,
        [],
        [FIRST],
        [SECOND, third],
        [edited, replace(SECOND, version=21)],
        [edited, SECOND, third],
        [FIRST, app(20, mark("more"), name="second")],
        [edited, app(15), SECOND],
        [replace(FIRST, name="renamed"), SECOND, third],
        [FIRST, feature(20, "commands")],
        [app(5), FIRST, SECOND],
        [FIRST, app(15), SECOND, third],
    )


def slightly_edited_scripts(history: Run) -> None:
    """Each edit changes what the script does, and vanishes if spacing, case or comments are normalised."""
    applied, *edits = (
        "a /* b */ -- c",
        "a  /* b */ -- c",
        "A /* b */ -- c",
        "a /* d */ -- c",
        "a /* b */ -- d",
    )
    history.call(0, migrate([app(10, mark(applied))]))
    refused_alike(history, *([app(10, mark(text))] for text in edits))


def another_release_cuts_in(history: Run, theirs: Migration) -> None:
    """Between two steps of a run, the ledger gains a row that its history does not allow."""
    history.start(0, migrate([FIRST, SECOND, app(30)]))
    history.advance(0, "commit")
    history.advance(0, limit=1)
    history.call(1, migrate([FIRST, theirs]))


def awkward_but_sound(history: Run) -> None:
    """Versions sort as numbers and keep all 63 bits, and scripts arrive as they were written."""
    steps = [app(1), app(9, AWKWARD_MARK), app(10, *scripts.HARMLESS, name="n" * 100)]
    steps += [replace(app(11), sql=""), app(MAX_VERSION - 1), app(MAX_VERSION)]
    history.call(0, migrate([]))
    history.call(0, migrate(steps[:2]))
    history.call(1, status(steps))
    history.call(1, migrate(steps))
    history.call(2, migrate(steps))


def other_line_endings(history: Run) -> None:
    crlf = [replace(step, sql=(step.sql or "").replace("\n", "\r\n")) for step in (FIRST, SECOND)]
    history.call(0, migrate([FIRST]))
    history.call(1, migrate(crlf))
    history.call(2, status([FIRST, SECOND]))


def rejected_scripts(history: Run, op: str, lines: tuple[str, ...]) -> None:
    for line in lines:
        history.call(0, migrate([FIRST, app(20, create("u"), line, mark("after")), app(30)], op))
        history.call(1, observe("app"))
    corrected = replace(SECOND, sql=script(create("u"), *scripts.HARMLESS))
    history.call(0, migrate([FIRST, corrected, app(30)], op))


def runners_take_turns(history: Run) -> None:
    steps = [FIRST, SECOND, app(30), app(40)]
    history.start(0, migrate(steps))
    history.start(1, migrate(steps))
    history.start(2, migrate(steps[:3]))
    for actor in (0, 1, 2, 0, 1, 2):
        history.advance(actor, "commit")
        history.advance(actor, limit=1)


def a_fault_at_every_statement(history: Run, fault: FaultName) -> None:
    """Wherever it strikes, the script is not blamed, and running again finishes the job."""
    for lead in range(_MOST_STATEMENTS):
        request = migrate([*ledger(history), app(next_version(ledger(history)))])
        history.start(0, request)
        history.advance(0, limit=lead)
        if history.idle(0):
            return
        history.fault(0, fault)
        history.finish(0)
        history.call(1, request)


def a_stranger_came_first(history: Run, name: str) -> None:
    history.use({"foreign": [name]})
    names = ["commands"] if name == "ledger" else [*needed_by(name), name]
    refused_alike(history, with_features([FIRST], names))
    history.call(1, require(names[-1]))
    if names[-1] in USABLE:
        history.call(1, use(history, names[-1]))


def try_everything(history: Run) -> None:
    for name in NEEDS:
        history.call(1, require(name))
    for name in USABLE:
        history.call(1, use(history, name))


def missing_features_fail_closed(history: Run) -> None:
    history.call(1, require())
    try_everything(history)
    history.call(0, migrate([app(10, name="commands"), app(20, name="counters")]))
    for names in (["velocity"], ["commands"], ["counters"]):
        install(history, *names)
        history.call(1, require("commands", "counters"))
        try_everything(history)


def installing_on_populated_tables(history: Run, names: tuple[str, ...]) -> None:
    counters_in_use(history)
    for name in names:
        if name in USABLE:
            history.call(1, use(history, name))
        history.call(2, observe("counters"))
        install(history, name)
        history.call(2, observe("counters"))
        if name in USABLE:
            history.call(1, use(history, name))
    try_everything(history)


def profiles_backwards(history: Run) -> None:
    """With the forward tour, this puts each profile both before and after each other one."""
    if history.offers("any_order"):
        installing_on_populated_tables(history, PROFILE_FEATURES[::-1])


TOURS: tuple[Callable[[Run], None], ...] = (
    malformed_histories,
    versions_of_other_types,
    generated_histories,
    rewritten_histories,
    slightly_edited_scripts,
    *(
        partial(another_release_cuts_in, theirs=theirs)
        for theirs in (
            app(15),
            app(20, mark("more"), name="second"),
            replace(SECOND, name="renamed"),
            app(30),
        )
    ),
    awkward_but_sound,
    other_line_endings,
    partial(rejected_scripts, op="migrate", lines=(*scripts.FAILING, *scripts.CLASHING, create("t"))),
    partial(rejected_scripts, op="migrate_any", lines=scripts.ENDING),
    runners_take_turns,
    partial(a_fault_at_every_statement, fault="timeout"),
    partial(a_fault_at_every_statement, fault="lost_reply"),
    *(partial(a_stranger_came_first, name=name) for name in STRANGERS),
    missing_features_fail_closed,
    partial(
        installing_on_populated_tables, names=tuple(n for n in NEEDS if n not in ("commands", "counters"))
    ),
    profiles_backwards,
)
