"""Resetting a password by phone: evidence about the number, and the grant that initiation makes."""

import secrets
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from fencepost_impl.clock import to_micros
from fencepost_impl.commands import Command, Context, Phase, Reading, Scope
from fencepost_impl.commands.participant import Writes
from fencepost_impl.errors import Refused
from fencepost_impl.evidence import rows
from fencepost_impl.evidence.attempts import Attempts
from fencepost_impl.evidence.issuer import Issuer
from fencepost_impl.evidence.participant import OneUse, well_formed
from fencepost_impl.evidence.retirement import hold_keys, refuse_retired
from fencepost_impl.evidence.vault import Sound, Terms, Vault, claimed_id
from fencepost_impl.keys import KeyRing
from fencepost_impl.transaction import Database, Statement
from fencepost_spec import evidence as spec
from fencepost_spec.commands import Code
from fencepost_spec.evidence import GrantContext, GrantInput, Kind, PhoneInput, PhonePolicy, PhoneReport

PhoneProvider = Callable[[Scope, str], PhoneReport]


def phone_policy(keys: KeyRing, **options: Any) -> PhonePolicy:
    """A policy that counts attempts under these keys. The options are the other fields of `PhonePolicy`."""
    return PhonePolicy.model_validate({"keys": [vars(key) for key in keys], **options})


class PhoneReset(Issuer):
    """With no policy nothing is issued or used, and what was reserved can still be released."""

    name = Kind.PHONE_RESET.value
    operation = spec.ISSUE
    event = spec.EVENT
    context_shape = spec.PhoneContext
    input_shape = PhoneInput

    def __init__(self, vault: Vault, policy: PhonePolicy | None, provider: PhoneProvider) -> None:
        self._attempts = Attempts(vault, policy) if policy else None
        verifiers = [self._attempts.verifier] if self._attempts else []
        super().__init__(vault, verifiers)
        self._provider = provider
        self._grant = ResetGrant(vault, verifiers)
        self.companions = [self._grant]

    def required_for(self, operation: str) -> bool:
        return operation in spec.REQUIRED_INPUTS

    def parse(self, scope: Scope, request: object) -> spec.PhoneRequest:
        return spec.PhoneRequest.model_validate(request)

    def evaluate(self, database: Database, scope: Scope, request: spec.PhoneRequest) -> Terms:
        attempts = self._attempts
        if attempts is None:
            raise self._denied("there is no phone policy")
        attempt, now = attempts.count(database, scope, request)
        deadline = attempts.deadline_us(attempt)
        if not attempts.within_limits(attempt):
            raise self._denied("too many attempts")
        if to_micros(now) >= deadline:
            raise self._denied("the attempt is past its deadline")

        report = self._consult(lambda: self._provider(scope, request.context.phone), PhoneReport)
        risks = report.sim_swap, report.recycled, report.carrier_risk
        if report.clean is not True or any(risk is not False for risk in risks):
            raise self._denied("the provider reports a risk, or cannot rule one out")
        expiry = deadline if report.expires_at_us is None else min(deadline, report.expires_at_us)
        binding = self.binding(scope, request.operation, request.context)
        return Terms(self.name, attempts.verifier, binding, attempt.seal, expiry)

    def finalize(self, context: Context, command: Command) -> Phase[Writes]:
        writes = self._spend(context, command)
        lifetime = self._attempts.policy.grant_lifetime_us if self._attempts else None
        if lifetime and context.scope.operation == spec.INITIATION:
            held, now = yield hold_keys(self.vault)
            refuse_retired(held)
            phone = self._input(command).context.phone
            writes.append(self._grant.insert(context.scope, phone, now, lifetime))
        return writes

    def _test_reads(self, scope: Scope, given: PhoneInput) -> Sequence[Statement]:
        if self._attempts is None:
            return ()
        return self._attempts.recheck_reads(claimed_id(given.claim), scope, given.context)

    def _test(self, scope: Scope, given: PhoneInput, sound: Sound, reading: Reading) -> bool:
        attempt = self._attempts.recheck(scope, given.context, *reading) if self._attempts else None
        return attempt is not None and sound.proves(attempt.seal)


class ResetGrant(OneUse):
    """The reset capability and its one-time code, in one record."""

    name = Kind.RESET_GRANT.value
    context_shape = GrantContext
    input_shape = GrantInput

    def required_for(self, operation: str) -> bool:
        return operation == spec.COMPLETION

    def validate(self, command: Command) -> Sequence[str]:
        features = super().validate(command)
        if command.scope.operation == spec.COMPLETION:
            with well_formed():
                assessed = PhoneInput.model_validate(command.inputs.get(Kind.PHONE_RESET))
            if assessed.context.phone != self._input(command).context.phone:
                raise Refused(Code.INVALID, "the evidence and the grant name different phone numbers")
        return features

    def insert(self, initiation: Scope, phone: str, now: datetime, lifetime_us: int) -> Statement:
        code = "".join(secrets.choice("0123456789") for _ in range(spec.CODE_DIGITS))
        binding = self.binding(initiation, spec.COMPLETION, GrantContext(phone=phone))
        terms = Terms(self.name, self._verifiers[0], binding, code.encode(), to_micros(now) + lifetime_us)
        return rows.insert(self.vault.mint(initiation, terms, now, code))

    def _test(self, scope: Scope, given: GrantInput, sound: Sound, reading: Reading) -> bool:
        return sound.proves(given.code.encode())
