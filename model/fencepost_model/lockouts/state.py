"""What lockouts store."""

from dataclasses import dataclass
from typing import NamedTuple

from fencepost_model.counters.store import Counter


class Target(NamedTuple):
    tenant: str
    operation: str
    user: str

    @property
    def subject(self) -> Counter:
        return Counter((self.tenant, self.operation), "subject", self.user)


class Version(NamedTuple):
    """One row of a lockout's history."""

    command: str
    version: int
    start_us: int
    expires_us: int
    ended_us: int | None = None

    def in_force(self, now: int) -> bool:
        return self.ended_us is None and now < self.expires_us

    @property
    def snapshot(self) -> dict[str, int | None]:
        return {name: value for name, value in self._asdict().items() if name != "command"}


@dataclass(frozen=True)
class Tables:
    histories: frozendict[Target, tuple[Version, ...]] = frozendict()
    epochs: frozendict[tuple[str, str], int] = frozendict()  # by tenant and actor
    closed: frozenset[Version] = frozenset()  # rows that no key leads to any more

    @property
    def rows(self) -> list[Version]:
        return sorted(self.closed.union(*self.histories.values()))

    def current(self, target: Target) -> Version | None:
        return self.histories[target][-1] if target in self.histories else None
