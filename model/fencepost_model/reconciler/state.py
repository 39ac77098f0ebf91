"""The journal, with the worker's flags and the provider's publications beside it."""

from dataclasses import dataclass, field

from fencepost_model.issuance import Journal
from fencepost_spec.reconciler import Flag


@dataclass(frozen=True)
class Recovery:
    journal: Journal = field(default_factory=Journal)
    flags: frozendict[str, Flag] = field(default_factory=frozendict)
    publications: tuple[tuple[str, str], ...] = ()  # request id and transaction hash, sorted

    def published(self, request_id: str) -> list[str]:
        return [transaction for published, transaction in self.publications if published == request_id]
