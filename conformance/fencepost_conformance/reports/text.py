"""The report on a terminal or in a CI log."""

import shlex
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from fencepost_conformance import notation, trace
from fencepost_conformance.driver import DriverCommand
from fencepost_conformance.events import FAULTS, Event
from fencepost_conformance.explore import Exploration, Flaw
from fencepost_conformance.reports import timeline
from fencepost_conformance.results import Counterexample, Report, Result, worst
from fencepost_conformance.suite import Suite
from fencepost_spec.requirements import Requirement, everything

WIDTH = 118


def printable(text: str) -> str:
    """Drivers' text must not drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def _paragraph(text: str, label: str = "") -> str:
    first = f"  {label}"
    return textwrap.fill(text, WIDTH, initial_indent=first, subsequent_indent=" " * len(first))


def columns(seen: Sequence[Event]) -> Iterable[str]:
    rows = timeline.rows(seen)
    actors = sorted({row.actor for row in rows if row.actor is not None})
    width = (WIDTH - 2) // max(len(actors), 1)

    def line(cells: dict[int | None, str]) -> str:
        return ("  " + "".join(f"| {cells.get(actor, ''):{width - 2}}" for actor in actors)).rstrip()

    yield line({actor: timeline.actor_name(actor) for actor in actors})
    for row in rows:
        if row.actor is None:
            yield "  " + f" {row.text} ".center(WIDTH - 2, "-")
            continue
        indent = "" if row.kind in ("call", "answer", "fault") else "  "
        for part in textwrap.wrap(
            row.text, width - 3, initial_indent=indent, subsequent_indent=indent + "  "
        ):
            yield line({row.actor: part})


def _broken(requirement: Requirement) -> list[str]:
    heading = f"{requirement.id} is broken: {requirement.title}"
    return [heading, _paragraph(requirement.text), _paragraph(requirement.reason, "Why: ")]


def exploration(suite: Suite[Any], searches: Sequence[Exploration]) -> str:
    lines = []
    flaws: dict[str, Flaw] = {}
    for flaw in (flaw for search in searches for flaw in search.flaws):
        flaws.setdefault(flaw.requirement, flaw)
    for flaw in flaws.values():
        lines += [
            *_broken(suite.requirement(flaw.requirement)),
            "",
            *columns(flaw.history),
            f"  ... {flaw.what}",
            "",
        ]
    if diverged := [(search.divergence, search.bounds) for search in searches if search.divergence]:
        shortest, bounds = min(diverged, key=lambda pair: pair[0].calls)
        parts = {"Shipped: ": shortest.shipped, "Variant: ": shortest.variant, " Within: ": bounds}
        lines += ["The shortest history whose answers differ"]
        lines += [
            *(_paragraph(said, label) for label, said in parts.items()),
            "",
            *columns(shortest.history),
            "",
        ]
    elif searches[0].compared:
        lines.append(
            "No history of whole calls within the bounds gets another answer from the shipped model."
        )
    lines.append(f"{suite.name}: {worst(search.verdict for search in searches)}")
    for search in searches:
        extent = "complete" if search.complete else "NOT complete"
        lines.append(
            _paragraph(f"{search.states} states, {extent}, in {search.seconds:.1f} s: {search.bounds}")
        )
    return printable("\n".join(lines))


def replay_command(found: Counterexample, driver: DriverCommand | None) -> str:
    """`driver` is None for a replay on the model."""
    command = ["fencepost", "replay", str(found.path), *found.options]
    if driver is None:
        command.append("--model")
    elif driver.text != DriverCommand().text:
        command += ["--driver", driver.text]
    return shlex.join(command)


def outcome(result: Result, driver: DriverCommand) -> str:
    return "\n\n".join([*(failure(found, driver) for found in result.counterexamples), summary(result)])


def failure(found: Counterexample, driver: DriverCommand | None) -> str:
    parts = [
        *_broken(found.requirement),
        "",
        *(_paragraph(text, "       or: " if n else "  Allowed: ") for n, text in enumerate(found.allowed)),
        _paragraph(found.observed, "Came back: "),
        *([_paragraph(notation.brief(found.settings)[1:-1], " Settings: ")] if found.settings else []),
        "",
        *columns(trace.seen(found.steps)),
        "",
        f"  Replay: {replay_command(found, driver)}",
    ]
    return printable("\n".join(parts))


def summary(result: Result) -> str:
    totals, visible = result.totals, result.visible
    lines = [
        f"{result.suite}: {result.verdict} in {result.seconds:.1f} s",
        f"  {totals.histories} histories, {totals.calls} calls, {totals.statements} statements, "
        f"{totals.lock_waits} lock waits, {totals.takeovers} takeovers",
        "  faults: " + ", ".join(f"{totals.faults[fault]} {fault}" for fault in FAULTS),
        f"  requirements: {len(visible & totals.exercised)} of {len(visible)} exercised",
    ]
    if result.counterexamples:  # the search stopped there, so its totals say little
        del lines[1:]
    lists = {
        "not exercised": set() if result.counterexamples else visible - totals.exercised,
        "not visible to a black-box run": set(result.requirements) - visible,
        "SHOULD broken": {
            f"{name} ({(everything() | result.requirements)[name].title})" for name in totals.broken
        },
        "known failures": {f"{name} ({found.path})" for name, found in result.known.items()},
        "pairs not explored completely": set(totals.cut_short),
        "optional calls not supported": set(result.unsupported),
    }
    lines += [_paragraph(", ".join(sorted(names)), f"{label}: ") for label, names in lists.items() if names]
    if totals.pairs:
        lines.append(
            f"  {len(totals.pairs)} pairs explored completely, in {sum(totals.pairs.values())} schedules:"
        )
        lines += [f"    {pair}: {schedules}" for pair, schedules in totals.pairs.items()]
    if result.undecided:
        lines.append(_paragraph(result.undecided, "inconclusive: "))
    return "\n".join(lines)


def verdict(report: Report) -> str:
    stale = [f"{name} no longer fails: take it out of the known failures\n" for name in report.fixed]
    return "".join(stale) + f"{report.verdict} (seed {report.seed})"
