"""A suite's search as a list of independent items, which processes and CI shards can share out."""

import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from fencepost_conformance import replay, trace
from fencepost_conformance.search import exhaustive, machine, races
from fencepost_conformance.search.runner import Runner
from fencepost_conformance.settings import Settings
from fencepost_conformance.suite import Pick

Item = Callable[[], object]  # raises Found

_BATCH = 50  # random histories per run of Hypothesis, whose memory grows with every example


def _regressions(runner: Runner, settings: Settings) -> Iterator[Item]:
    def again(saved: trace.Trace) -> None:
        if found := replay.schedule_on_driver(runner, saved):
            raise found

    for path in sorted(settings.counterexamples.glob(f"{runner.suite.name}-*.jsonl")):
        yield from (partial(again, saved) for saved in trace.load(path) if saved.suite == runner.suite.name)


def everything(runner: Runner, settings: Settings, share: tuple[int, int] = (0, 1)) -> Iterator[Item]:
    """Run each item before asking for the next. `share` (i, n) takes every n-th, from the i-th on."""
    began = time.monotonic()
    if share[0] == 0:
        yield from _regressions(runner, settings)
    # Tours go first, since a bug that needs no race is named best without one.
    for tour in islice(runner.suite.tours(), share[0], None, share[1]):
        yield partial(runner.script, tour)
    sides: list[races.Side] = []
    yield from _probes(runner, sides)
    yield from islice(_counted(runner, settings, sides), share[0], None, share[1])
    if settings.duration is not None:
        for item in islice(_overtime(runner, settings, sides), share[0], None, share[1]):
            if time.monotonic() - began > settings.duration:
                return
            yield item


def exhaustive_pass(runner: Runner) -> Iterator[Item]:
    sides: list[races.Side] = []
    yield from _probes(runner, sides)
    yield from _pairs(runner, sides)


def _probes(runner: Runner, sides: list[races.Side]) -> Iterator[Item]:
    """Run each racing call alone, filling `sides`. Every process needs all of these."""
    for number, race in enumerate(runner.suite.races(), 1):
        for actor in (0, 1):
            yield partial(races.probe, runner, number, race, actor, sides)


def _counted(runner: Runner, settings: Settings, sides: list[races.Side]) -> Iterator[Item]:
    for side, schedule in races.certain(sides, runner.suite.timeless):
        yield partial(races.duel, runner, side, schedule, Pick())
    examples = runner.suite.examples if settings.examples is None else settings.examples
    rng = random.Random(settings.seed)
    for done in range(0, examples, _BATCH):
        yield from _batch(runner, settings, sides, rng, min(_BATCH, examples - done))
    if settings.exhaustive:
        yield from _pairs(runner, sides)


def _pairs(runner: Runner, sides: list[races.Side]) -> Iterator[Item]:
    return (partial(exhaustive.complete, runner, pair) for pair in races.pairs(sides))


def _overtime(runner: Runner, settings: Settings, sides: list[races.Side]) -> Iterator[Item]:
    """More random items, without end."""
    rng = random.Random(f"{settings.seed} overtime")
    while True:
        yield from _batch(runner, settings, sides, rng, _BATCH)


def _batch(
    runner: Runner, settings: Settings, sides: list[races.Side], rng: random.Random, size: int
) -> Iterator[Item]:
    for _ in range(size if sides else 0):
        if settings.free_running:
            yield partial(races.together, runner, rng.choice(sides))
        else:
            yield partial(races.duel, runner, *races.sampled(sides, rng))
    yield partial(machine.run, runner, rng.getrandbits(64), size, settings.free_running)
