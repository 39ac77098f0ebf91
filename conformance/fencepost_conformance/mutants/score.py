"""Runs the default check against each mutant of one suite."""

import random
import time
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, Literal

from fencepost_conformance import bugs, events, parallel, suites, trace
from fencepost_conformance.check import check
from fencepost_conformance.driver import DriverCommand
from fencepost_conformance.errors import SetupError
from fencepost_conformance.mutants import guards, sql
from fencepost_conformance.mutants.baseline import Baseline
from fencepost_conformance.mutants.guards import GuardMutant
from fencepost_conformance.mutants.sql import SqlMutant
from fencepost_conformance.rig import rig
from fencepost_conformance.scheduler import Scheduler
from fencepost_conformance.search import work
from fencepost_conformance.search.runner import Found, Runner
from fencepost_conformance.settings import Settings
from fencepost_conformance.suite import Suite
from fencepost_conformance.wire.channel import Mutation

Fate = Literal["killed", "survived", "equivalent", "broken"]
Kind = Literal["catalogue", "sql", "python"]

_CANNOT_RUN = ("error 42", "error 0A", "error 08P01")  # syntax and types, not behaviour
_HANG_SECONDS = 10
_DEFAULT_CHECK: dict[str, Any] = {"exhaustive": False, "driver_timeout": _HANG_SECONDS}


@dataclass(frozen=True)
class Score:
    id: str
    kind: Kind
    what: str
    fate: Fate
    note: str = ""  # the requirement that killed it, or the guard that makes it redundant
    seconds: float = 0  # until the first counterexample
    calls: int | None = None  # in the shrunk counterexample; only the catalogue's are shrunk


@dataclass(frozen=True)
class Selection:
    kinds: Sequence[Kind] = ("catalogue", "sql", "python")
    sample: int | None = 20  # Python mutants per suite; None is all of them
    only: Sequence[str] = ()

    def wants(self, name: str) -> bool:
        return not self.only or name in self.only


def score(name: str, dsn: str, settings: Settings, selection: Selection) -> list[Score]:
    suite, scores = suites.load(name), []
    with ExitStack() as stack:
        planted = _catalogue(suite, dsn, settings, selection) if "catalogue" in selection.kinds else ()
        for one in chain(planted, _generated(suite, dsn, settings, selection, stack)):
            scores.append(one)
            parallel.tick()
    return scores


def _catalogue(suite: Suite[Any], dsn: str, settings: Settings, selection: Selection) -> Iterator[Score]:
    for bug in (bug for bug in bugs.for_suite(suite.name).bug if selection.wants(bug.name)):
        with bugs.planted(bug) as driver:
            changes = {"driver": driver.text, "counterexamples": settings.counterexamples / bug.name}
            result = check(suite, dsn, settings.model_copy(update=_DEFAULT_CHECK | changes))
        scored = partial(Score, bug.name, "catalogue", bug.story)
        for found in result.counterexamples:
            yield scored("killed", found.requirement.id, found.seconds, found.calls)
        if not result.counterexamples:
            yield scored("survived")


def _generated(
    suite: Suite[Any], dsn: str, settings: Settings, selection: Selection, stack: ExitStack
) -> Iterator[Score]:
    if not {"sql", "python"} & set(selection.kinds):
        return
    listed, root = bugs.for_suite(suite.name), bugs.implementation()
    theirs: set[str] = set()
    for name in listed.builds_on if "sql" in selection.kinds and not selection.only else ():
        with _Bench(suites.load(name), dsn, settings.model_copy(update={"examples": 0})) as bench:
            theirs |= bench.record(settings.command).statements
    files = sorted({file for pattern in listed.sources for file in root.glob(pattern)})
    driver, marks = (
        stack.enter_context(guards.watched(root, files))
        if "python" in selection.kinds
        else (settings.command, set)
    )
    bench = stack.enter_context(_Bench(suite, dsn, settings))
    baseline = bench.record(driver, marks, settings.exhaustive and any(map(selection.wants, bench.redundant)))
    if "sql" in selection.kinds:
        statements = sorted(baseline.statements - theirs)
        if not selection.only:
            bench.check_reprints(statements)
        mutants = [mutant for text in statements for mutant in sql.mutants_of(text)]
        early = (text for text in statements if text in baseline.followed and sql.takes_rows(text))
        mutants += [SqlMutant(text, "commit straight after it", None) for text in early]
        yield from map(bench.sql, {m.id: m for m in mutants if selection.wants(m.id)}.values())
    if "python" in selection.kinds:
        edits = {m.id: m for file in files for m in guards.mutants_of(root, file) if selection.wants(m.id)}
        # Drawn by id, so that a change to one guard leaves the rest of the sample as it was.
        drawn = sorted(edits, key=lambda name: random.Random(f"{settings.seed} {name}").random())
        yield from (
            bench.python(edits[name]) for name in drawn[: None if selection.only else selection.sample]
        )


class _Bench(ExitStack):
    """One suite's recorded searches, and the rig that they are being rerun on."""

    def __init__(self, suite: Suite[Any], dsn: str, settings: Settings) -> None:
        super().__init__()
        self._suite = suite
        self._dsn = dsn
        self._settings = settings.model_copy(update=_DEFAULT_CHECK)
        self._exhaustive: Baseline | None = None
        listed = bugs.for_suite(suite.name).equivalent
        self.redundant = {name: entry.guard for entry in listed for name in entry.mutants}

    def record(
        self, driver: DriverCommand, marks: Callable[[], Set[str]] = set, exhaustive: bool = False
    ) -> Baseline:
        self._runner = runner = Runner(self._suite, self._rig(driver), self._settings.strict)
        self._default = Baseline(runner, work.everything(runner, self._settings), marks)
        if exhaustive:
            self._exhaustive = Baseline(runner, work.exhaustive_pass(runner), marks)
        return self._default

    def check_reprints(self, statements: list[str]) -> None:
        """If sqlglot's spelling of a statement failed by itself, every mutant of it would seem killed."""
        reprints = {text: new for text in statements if (new := sql.reprinted(text))}
        self._mutate(Mutation(reprints))
        if found := self._default.rerun(reprints.keys()):
            raise SetupError(f"sqlglot changes the meaning of the driver's SQL: {found.violation}")

    def sql(self, mutant: SqlMutant) -> Score:
        one = self._judged(mutant, "sql", partial(self._mutate, mutant.mutation))
        if one.fate == "broken":  # the driver may have hung or died
            self._runner.scheduler = self._rig(self._settings.command)
        return one

    def python(self, mutant: GuardMutant) -> Score:
        with bugs.patched({mutant.file: mutant.source}) as driver:
            return self._judged(
                mutant, "python", lambda: setattr(self._runner, "scheduler", self._rig(driver))
            )

    def _rig(self, driver: DriverCommand) -> Scheduler:
        self.close()
        return self.enter_context(rig(self._suite, self._dsn, replace(driver, timeout=_HANG_SECONDS)))

    def _mutate(self, mutation: Mutation) -> None:
        scheduler = self._runner.scheduler
        for actor in scheduler.actors:
            actor.proxy.mutation = mutation
        scheduler.direct(scheduler.launched, "restart", {})  # forgets prepared statements

    def _judged(self, mutant: SqlMutant | GuardMutant, kind: Kind, install: Callable[[], None]) -> Score:
        began, note = time.monotonic(), self.redundant.get(mutant.id, "")
        fate: Fate = "equivalent" if note else "survived"
        try:
            install()
            if found := self._default.rerun(mutant.marks):
                unfit = _cannot_run(mutant, found) if isinstance(mutant, SqlMutant) else None
                fate, note = ("broken", unfit) if unfit else ("killed", found.violation.requirement)
            elif note and self._exhaustive and (found := self._exhaustive.rerun(mutant.marks)):
                fate, note = "survived", f"listed as equivalent, yet breaks {found.violation.requirement}"
            elif not note and not self._default.meets(mutant.marks):
                note = "no history reaches it"
        except SetupError as error:
            fate, note = "broken", str(error)
        return Score(mutant.id, kind, str(mutant), fate, note, time.monotonic() - began)


def _cannot_run(mutant: SqlMutant, found: Found) -> str | None:
    """The mutated statement's own error. Another statement may fail that way on purpose."""
    results = (s.result for s in events.statements(trace.seen(found.steps)) if s.text == mutant.statement)
    return next((result for result in results if result.startswith(_CANNOT_RUN)), None)
