"""What a check found."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from fencepost_conformance import trace
from fencepost_conformance.errors import Violation
from fencepost_conformance.search.runner import Totals
from fencepost_conformance.suite import Suite
from fencepost_spec.requirements import Requirement

Verdict = Literal["pass", "fail", "inconclusive"]


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=["pass", "inconclusive", "fail"].index)


@dataclass(frozen=True)
class Counterexample:
    requirement: Requirement
    observed: str
    allowed: tuple[str, ...]
    settings: dict[str, Any]
    steps: Sequence[trace.Played]
    path: Path
    options: tuple[str, ...] = ()  # what `fencepost replay` needs besides the driver
    seconds: float = 0  # from the start of the check until it was first seen

    @staticmethod
    def of(
        suite: Suite[Any],
        violation: Violation,
        settings: Mapping[str, Any],
        steps: Sequence[trace.Played],
        path: Path,
        seconds: float = 0,
    ) -> Counterexample:
        requirement = suite.requirement(violation.requirement)
        options = (
            *(("--suite", suite.file) if suite.file else ()),
            *(() if requirement.must else ("--strict",)),
        )
        return Counterexample(
            requirement, violation.observed, violation.allowed, dict(settings), steps, path, options, seconds
        )

    @property
    def calls(self) -> int:
        return sum(isinstance(step.move, trace.Start) for step in self.steps)


@dataclass
class Result:
    suite: str
    requirements: dict[str, Requirement]
    totals: Totals
    unsupported: list[str]
    strict: bool
    counterexamples: list[Counterexample] = field(default_factory=list)
    known: dict[str, Counterexample] = field(default_factory=dict)  # expected failures, by requirement
    seconds: float = 0

    @property
    def visible(self) -> set[str]:
        return {name for name, requirement in self.requirements.items() if not requirement.test}

    @property
    def matrix(self) -> dict[str, Requirement]:
        """The suite's requirements, and any other that the run found broken."""
        found = [*self.counterexamples, *self.known.values()]
        return self.requirements | {one.requirement.id: one.requirement for one in found}

    def status(self, name: str) -> str:
        if any(found.requirement.id == name for found in self.counterexamples):
            return "broken"
        if name in self.known:
            return "known failure"
        if name in self.totals.broken:
            return "SHOULD broken"
        if name not in self.visible:
            return "not visible to a black-box run"
        return "exercised" if name in self.totals.exercised else "not exercised"

    @property
    def undecided(self) -> str | None:
        """Why the run proves nothing, if it does not."""
        if self.totals.undecided:
            return self.totals.undecided[0]
        if self.totals.void * 10 > self.totals.histories:
            return f"real timers voided {self.totals.void} histories; turn off the driver's own timeouts"
        return None

    @property
    def verdict(self) -> Verdict:
        if self.counterexamples or (self.strict and self.unsupported):
            return "fail"
        return "inconclusive" if self.undecided else "pass"

    def absorb(self, other: Result) -> None:
        """Add another process's share of the same suite."""
        self.totals.absorb(other.totals)
        broken = {found.requirement.id for found in self.counterexamples}
        self.counterexamples += [
            found for found in other.counterexamples if found.requirement.id not in broken
        ]
        self.known = other.known | self.known
        self.seconds = max(self.seconds, other.seconds)


@dataclass(frozen=True)
class Report:
    results: Sequence[Result]
    seed: int
    fixed: Sequence[str] = ()  # known failures that did not fail

    @property
    def verdict(self) -> Verdict:
        return "fail" if self.fixed else worst(result.verdict for result in self.results)
