"""What the database holds, as far as the runner and its callers can tell."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fencepost_spec.migrations import NEEDS


@dataclass(frozen=True)
class Migration:
    """A step of a history, or its row in the ledger. The script stands in for its checksum."""

    version: int
    name: str
    sql: str | None  # None for a feature step, whose script is the library's

    @staticmethod
    def of(step: Mapping[str, Any]) -> Migration:
        version = int(step["version"]) if step["version"].isdigit() else 0  # as good as out of range
        if "feature" in step:
            return Migration(version, step["feature"], None)
        return Migration(version, step["name"], step["sql"])

    @property
    def is_feature(self) -> bool:
        return self.sql is None


History = tuple[Migration, ...]


def features(history: History) -> list[str]:
    return [step.name for step in history if step.is_feature]


def needed_by(name: str) -> list[str]:
    needed = NEEDS[name]
    return [*needed_by(needed), needed] if needed else []


@dataclass(frozen=True)
class Command:
    id: str
    feature: str


@dataclass(frozen=True)
class State:
    foreign: frozenset[str] = frozenset()  # "ledger", or features, whose table name a stranger has taken
    ledger: History = ()
    marks: tuple[str, ...] = ()  # written by application steps
    tables: tuple[str, ...] = ()  # created by application steps
    charged: frozenset[Command] = frozenset()
    committed: frozenset[Command] = frozenset()

    def has(self, feature: str) -> bool:
        return feature in features(self.ledger)
