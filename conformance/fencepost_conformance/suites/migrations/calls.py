"""Builds the suite's calls. Steps are the model's `Migration`s until they are put in a request."""

from collections.abc import Iterable, Sequence

from fencepost_conformance.api import History, Request
from fencepost_model.migrations.scripts import mark, script
from fencepost_model.migrations.state import Migration, State

Steps = Sequence[Migration]

MIGRATING = ("migrate", "migrate_any", "migrate_files")


def app(version: int, *lines: str, name: str = "step") -> Migration:
    """An application step. It marks its own version first, so that a repeat or a remnant shows."""
    return Migration(version, name, script(mark(f"v{version}"), *lines))


def feature(version: int, name: str) -> Migration:
    return Migration(version, name, None)


def next_version(steps: Steps) -> int:
    return steps[-1].version + 10 if steps else 10


def with_features(steps: Steps, names: Iterable[str]) -> Steps:
    for name in names:
        steps = [*steps, feature(next_version(steps), name)]
    return steps


def ledger(history: History[State]) -> Steps:
    return history.state.ledger


def migrate(steps: Steps, op: str = "migrate") -> Request:
    return Request(op, {"history": [_as_json(step) for step in steps]})


def status(steps: Steps) -> Request:
    return migrate(steps, "status")


def require(*names: str) -> Request:
    return Request("require", {"features": list(names)})


def command(name: str, word: str) -> Request:
    return Request("use", {"feature": name, "id": word})


def use(history: History[State], name: str) -> Request:
    """A command whose id the history has not seen."""
    return command(name, f"c{len(history.steps)}")


def observe(what: str) -> Request:
    return Request("observe", {"what": what})


def _as_json(step: Migration) -> dict[str, str]:
    if step.sql is None:
        return {"version": str(step.version), "feature": step.name}
    return {"version": str(step.version), "name": step.name, "sql": step.sql}
