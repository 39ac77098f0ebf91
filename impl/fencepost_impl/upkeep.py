"""Periodic work, and a report of what is stuck, over every installed feature. None of it needs a key.

A feature joins by defining `UPKEEP` in the module `upkeep` of the package that has its name.
"""

import importlib
import importlib.util
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from fencepost_impl import migrations
from fencepost_impl.commands import Participant, Resolver
from fencepost_impl.transaction import Database


@dataclass(frozen=True)
class Retention:
    keep: timedelta = timedelta(days=30)  # how long a finished command can be replayed
    abandon_after: timedelta = timedelta(minutes=10)  # how long its caller has to resume an unfinished one
    batch: int = 500  # the most rows that one transaction takes on


@dataclass(frozen=True)
class Upkeep:
    """`sweep` and `status` give lines of text, and `sweep` does its work as they are read."""

    sweep: Callable[[Database, Retention], Iterable[str]] = lambda database, retention: ()
    status: Callable[[Database], Iterable[str]] = lambda database: ()
    voters: Sequence[Participant] = ()  # they can vote and release without a key


def sweep(
    database: Database, retention: Retention | None = None, participants: Sequence[Participant] = ()
) -> Iterator[str]:
    """Do all the periodic work, yielding what was done. Pass any participants of your own."""
    retention = retention or Retention()
    installed = _installed(database)
    if "commands" in installed:
        resolver, after, aborted = _resolver(database, installed, participants), None, 0
        while True:
            page = resolver.sweep(after, retention.batch, retention.abandon_after)
            aborted += len(page.aborted)
            yield from (f"commands: {id} is stuck" for id in page.stuck)
            if not (after := page.next):
                break
        yield f"commands: aborted {aborted} abandoned"
        yield f"commands: pruned {sum(iter(lambda: resolver.prune(retention.keep, retention.batch), 0))}"
        yield from _unprunable(resolver)
    # Later features refer to the rows of earlier ones, so they are pruned first.
    for name, upkeep in reversed(installed.items()):
        yield from (f"{name}: {line}" for line in upkeep.sweep(database, retention))


def status(database: Database, participants: Sequence[Participant] = ()) -> Iterator[str]:
    """What is waiting, and what is stuck and why. It changes nothing."""
    installed = _installed(database)
    if "commands" in installed:
        resolver = _resolver(database, installed, participants)
        for id, stuck in resolver.stuck():
            yield f"commands: {id} is stuck: the participant {stuck.participant} {stuck.why}"
        yield from _unprunable(resolver)
    for name, upkeep in installed.items():
        yield from (f"{name}: {line}" for line in upkeep.status(database))


def _unprunable(resolver: Resolver) -> Iterator[str]:
    for name, count in resolver.unprunable().items():
        yield f"commands: {count} or more cannot be pruned: the participant {name} is not registered"


def _installed(database: Database) -> dict[str, Upkeep]:
    modules = {
        name: f"{__package__}.{name}.upkeep" for name in migrations.installed(database) if "." not in name
    }
    return {
        name: importlib.import_module(module).UPKEEP
        for name, module in modules.items()
        if importlib.util.find_spec(module)
    }


def _resolver(database: Database, installed: dict[str, Upkeep], more: Sequence[Participant]) -> Resolver:
    return Resolver(database, [*(voter for upkeep in installed.values() for voter in upkeep.voters), *more])
