"""A kind of record that a provider's verdict earns."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from fencepost_impl.commands import Command, Participant, Scope
from fencepost_impl.errors import Refused
from fencepost_impl.evidence.participant import OneUse
from fencepost_impl.evidence.vault import Sound, Terms
from fencepost_impl.transaction import Database
from fencepost_spec.evidence import Code, Kind

log = logging.getLogger("fencepost.evidence")


class Issuer(OneUse):
    operation: ClassVar[str]  # of the issuing command
    event: ClassVar[str]
    issuing_inputs: ClassVar[Sequence[str]] = ()  # the issuing command's participants
    companions: Sequence[Participant]  # further participants that the kind needs registered

    @abstractmethod
    def parse(self, scope: Scope, request: object) -> Any:
        """The request in its shape, which has `operation` and `context`. Raises ValueError."""

    @abstractmethod
    def evaluate(self, database: Database, scope: Scope, request: Any) -> Terms:
        """Ask the provider, outside any transaction. Raises the refusal `denied` unless it passes."""

    def issued_for(self, sound: Sound, scope: Scope, request: Any) -> bool:
        """Whether the record answers this very request. It must need no policy or profile."""
        return self.matches(sound, scope, request.operation, request.context)

    def command(self, scope: Scope, request: Any) -> Command:
        inputs = dict.fromkeys(self.issuing_inputs)
        return Command(scope=scope, payload=request.model_dump(), event=self.event, inputs=inputs)

    def _consult[Report](self, provider: Callable[[], Report], shape: type[Report]) -> Report:
        try:
            report = provider()
            if isinstance(report, shape):
                return report
            problem = f"returned a {type(report).__name__}, not a {shape.__name__}"
        except Exception as error:
            problem = f"raised {type(error).__name__}"  # only the type: the message may quote a secret
        log.warning("the %s provider %s", self.name, problem)
        raise self._denied("the provider failed")

    def _denied(self, why: str) -> Refused:
        """The reason is for the operator. It would tell a caller about somebody's phone."""
        log.info("%s denied: %s", self.name, why)
        return Refused(Code.DENIED)


def participants(*issuers: Issuer) -> list[Participant]:
    """What to register with the coordinator, in the order in which every process must lock records."""
    ordered = sorted(issuers, key=lambda issuer: list(Kind).index(Kind(issuer.name)))
    return [each for issuer in ordered for each in (issuer, *issuer.companions)]
