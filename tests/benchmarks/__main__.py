"""Measure each figure beside its peer. See docs/figures.md. Exits 1 if a target is missed."""

import argparse
import sys
import time

from tests.benchmarks import checked, memory, rates, replay, scale, schedules
from tests.benchmarks.report import HEADING, Effort

PARTS = {
    "schedules": schedules.rows,
    "checked": checked.rows,
    "jobs": checked.jobs,
    "rates": rates.alone,
    "load": rates.under_load,
    "scale": scale.rows,
    "cramped": scale.cramped,
    "scattered": scale.scattered,
    "due": scale.due_work,
    "replay": replay.rows,
    "memory": memory.rows,
}
ONLY_BY_NAME = ("cramped", "scattered", "due", "replay", "memory")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all but the last five")
    parser.add_argument("--size", type=float, default=1, help="scales every count; try 0.02 for a rehearsal")
    parser.add_argument("--runs", type=int, default=3, help="to take the median of")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}; choose from {', '.join(PARTS)}")
    if args.size <= 0 or args.runs < 1:
        parser.error("--size and --runs must be positive")

    missed = 0
    for name in args.parts or [name for name in PARTS if name not in ONLY_BY_NAME]:
        began = time.monotonic()
        print(f"\n### {name}\n\n{HEADING}", flush=True)
        for row in PARTS[name](Effort(args.size, args.runs)):
            print(row, flush=True)
            missed += row.missed
        print(f"\n{name} took {time.monotonic() - began:.0f} s")
    print(f"\n{missed} targets missed")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
