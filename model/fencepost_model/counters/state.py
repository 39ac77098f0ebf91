"""What the counters participant stores."""

from dataclasses import dataclass
from functools import lru_cache

from fencepost_model.commands.state import Settings
from fencepost_model.counters.store import Counter, Snapshots, Store
from fencepost_model.window import Window
from fencepost_spec import counters


@dataclass(frozen=True)
class Terms:
    """A policy as it applies to one operation."""

    window: int
    freshness: int
    limits: frozendict[str, int]


@dataclass(frozen=True)
class Attempt:
    profile: str
    terms: Terms
    values: frozendict[str, str]
    prepared_at: int | None
    respelt: bool  # the network was not given in its usual spelling


@dataclass(frozen=True)
class Charge:
    generation: int
    allowed: bool
    terms: Terms
    prepared_at: int
    snapshots: Snapshots
    newest_key: int  # the version, in the ring that made the charge


@dataclass(frozen=True)
class Tables:
    store: Store = Store()  # noqa: RUF009
    charges: frozendict[str, Charge] = frozendict()
    guesses: tuple[str, ...] = ()  # the stand-in comparison's rows, sorted
    closed: frozenset[tuple[Counter, Window]] = frozenset()  # windows that no key leads to any more
    # Damage is kept beside the truth, so that the invariants can still be stated.
    damaged: frozendict[str, Charge | None] = frozendict()  # charges as they are stored; None is deleted
    preset: frozenset[Counter] = frozenset()

    def charge(self, command: str) -> Charge | None:
        return self.damaged.get(command, self.charges.get(command))


@lru_cache(maxsize=256)
def configured(settings: Settings) -> counters.Settings:
    return counters.Settings.model_validate(settings["counters"])
