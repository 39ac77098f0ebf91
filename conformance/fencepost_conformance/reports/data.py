"""The report for other programs."""

from typing import Any

from fencepost_conformance.events import FAULTS
from fencepost_conformance.results import Report, Result


def as_json(report: Report) -> dict[str, Any]:
    return {
        "verdict": report.verdict,
        "seed": report.seed,
        "fixed_known_failures": list(report.fixed),
        "suites": {result.suite: _suite(result) for result in report.results},
    }


def _suite(result: Result) -> dict[str, Any]:
    totals, visible = result.totals, result.visible
    return {
        "verdict": result.verdict,
        "seconds": round(result.seconds, 3),
        "histories": totals.histories,
        "void_histories": totals.void,
        "calls": totals.calls,
        "statements": totals.statements,
        "lock_waits": totals.lock_waits,
        "takeovers": totals.takeovers,
        "faults": {fault: totals.faults[fault] for fault in FAULTS},
        "requirements": {
            "total": len(visible),
            "exercised": len(visible & totals.exercised),
            "not_exercised": sorted(visible - totals.exercised),
            "not_visible": sorted(set(result.requirements) - visible),
            "broken": sorted({found.requirement.id for found in result.counterexamples}),
            "broken_shoulds": sorted(totals.broken),
        },
        "complete_pairs": totals.pairs,
        "incomplete_pairs": totals.cut_short,
        "known_failures": {name: str(found.path) for name, found in result.known.items()},
        "unsupported_calls": result.unsupported,
        "counterexamples": [str(found.path) for found in result.counterexamples],
    }
