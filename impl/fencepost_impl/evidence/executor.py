"""Issue evidence as an audited command, disclose its reference, and turn a reference into a claim."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import TypeAdapter

from fencepost_impl.clock import CLOCK, to_micros
from fencepost_impl.commands import (
    Abort,
    Aborted,
    Absent,
    Committed,
    Coordinator,
    Pending,
    Policy,
    Reason,
    Scope,
    Stuck,
)
from fencepost_impl.errors import Refused, Unavailable
from fencepost_impl.evidence import rows
from fencepost_impl.evidence.issuer import Issuer, participants
from fencepost_impl.evidence.participant import OneUse, well_formed
from fencepost_impl.evidence.retirement import hold_keys, refuse_retired
from fencepost_impl.evidence.vault import Issued, Sound, Terms
from fencepost_impl.migrations.runner import needs_tables
from fencepost_impl.session import Session
from fencepost_impl.transaction import Database
from fencepost_spec.commands import Code
from fencepost_spec.evidence import IssuingScope, Text

_REFERENCE: TypeAdapter[str] = TypeAdapter(Text, config={"hide_input_in_errors": True, "title": "reference"})


@dataclass(frozen=True)
class Erased:
    """The issuance committed, and its response has since been erased."""


Disclosure = Issued | Erased | Aborted | Pending | Stuck


class Evidence:
    """`admission` says who may ask for evidence, and `disclosure` who may learn a reference.

    The coordinator must have `participants(*issuers)` registered. Safe to share between threads.
    """

    def __init__(
        self,
        database: Database,
        coordinator: Coordinator,
        issuers: Sequence[Issuer],
        *,
        admission: Policy,
        disclosure: Policy,
    ) -> None:
        if len({issuer.vault for issuer in issuers}) != 1:
            raise ValueError("give at least one issuer, and the same Vault to all of them")
        self._database = database
        self._coordinator = coordinator
        self._vault = issuers[0].vault
        self._issuers = {issuer.operation: issuer for issuer in issuers}
        self._kinds = {each.name: each for each in participants(*issuers) if isinstance(each, OneUse)}
        self._admission = admission
        self._disclosure = disclosure

    def issue(self, scope: Scope, request: object) -> Disclosure:
        """Evaluate the request, unless this ID has been used, and disclose the outcome.

        After `OutcomeUnknown`, `Unavailable` or the refusal `lease_lost`, call again with equal arguments.
        """
        issuer = self._issuers.get(scope.operation)
        if issuer is None:
            raise Refused(Code.INVALID, f"evidence is issued by {' or '.join(self._issuers)}")
        with well_formed():
            IssuingScope.model_validate(scope.model_dump())
            parsed = issuer.parse(scope, request)

        with needs_tables([issuer.feature]):
            if isinstance(self._coordinator.admit(scope, self._admission), Absent):
                terms = issuer.evaluate(self._database, scope, parsed)
                self._coordinator.execute(issuer.command(scope, parsed), partial(self._insert, scope, terms))
            # Even after our own commit: the caller's authority may have ended, or a racer may have won.
            outcome = self._read_back(scope)
        if not isinstance(outcome, Sound):
            return outcome
        if not issuer.issued_for(outcome, scope, parsed):
            raise Refused(Code.CONFLICT, "this ID belongs to another request")
        return self._vault.open(outcome, scope) or Erased()

    def disclose(self, scope: Scope) -> Disclosure:
        """What the command with this scope issued. For an initiation, that is the grant and its code."""
        with needs_tables(["evidence"]):
            outcome = self._read_back(scope)
        return (self._vault.open(outcome, scope) or Erased()) if isinstance(outcome, Sound) else outcome

    def precheck(self, scope: Scope, kind: str, reference: str, context: Any) -> str:
        """The claim for this consumer's input. It grants nothing, and is the same every time."""
        one_use = self._kinds.get(kind)
        if one_use is None:
            raise Refused(Code.INVALID, f"the kind must be one of {', '.join(self._kinds)}")
        with well_formed():
            lookups = self._vault.lookups(scope.tenant, _REFERENCE.validate_python(reference))
            context = one_use.context_shape.model_validate(context)
        with needs_tables([one_use.feature]):
            (found,) = self._database.read(rows.find(lookups.values()))
        sound = self._vault.verify(rows.record(found))
        if sound is None or not one_use.matches(sound, scope, scope.operation, context):
            raise Refused(Code.REFUSED)
        return sound.claim(scope)

    def _insert(self, scope: Scope, terms: Terms, session: Session) -> None:
        *held, clock = session.run(*hold_keys(self._vault), CLOCK)
        now = clock.value
        if to_micros(now) >= terms.expires_at_us:
            raise Abort(Reason.DENIED)
        refuse_retired(held)
        session.run(rows.insert(self._vault.mint(scope, terms, now)))

    def _read_back(self, scope: Scope) -> Sound | Aborted | Pending | Stuck:
        """The record of a command that is proven to have committed, or else the command's outcome."""
        outcome = self._coordinator.recover(scope, self._disclosure)
        if not isinstance(outcome, Committed):
            return outcome
        sound = self._vault.verify(rows.record(self._database.read(rows.read(scope.id))[0]))
        if sound is None:
            raise Unavailable("the record is missing or damaged, or its key is not in the ring")
        return sound
