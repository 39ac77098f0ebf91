"""The `evidence` suite."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from fencepost_impl.clock import to_micros
from fencepost_impl.commands import Command, Scope
from fencepost_impl.counters import retire_key
from fencepost_impl.driver import Actor, Args, counters
from fencepost_impl.driver._damage import damage
from fencepost_impl.driver.commands import MICROSECOND, describe, listing, parse, ring
from fencepost_impl.driver.counters import micros
from fencepost_impl.evidence import (
    Disclosure,
    Evidence,
    Issued,
    Kind,
    PhoneReport,
    PhoneReset,
    Vault,
    erase,
    expire,
    participants,
    prune_attempts,
    prune_records,
    record_keys,
    retire_record_key,
    revoke,
)
from fencepost_impl.evidence.issuer import Issuer
from fencepost_spec.evidence import COUNTED_AS, Settings


def setup(actor: Actor) -> None:
    counters.install(actor, ["evidence"])


class Calls(counters.Calls):
    TABLES: ClassVar[Sequence[str]] = (
        "fencepost.evidence",
        "fencepost.phone_attempts",
        *counters.Calls.TABLES,
    )
    OBSERVED: ClassVar[Mapping[str, str]] = {
        **counters.Calls.OBSERVED,
        "records": listing(
            f"SELECT id, kind, state, consumer, generation, {micros('issued_at')} AS issued_at_us,"
            f" {micros('expires_at')} AS expires_at_us, response IS NULL AS erased FROM fencepost.evidence"
        ),
        "attempts": listing("SELECT id FROM fencepost.phone_attempts", value="id"),
    }

    def __init__(self, actor: Actor, settings: Args) -> None:
        options = settings["evidence"]
        parsed = Settings.model_validate(options)
        self._retention = parsed.retention_us * MICROSECOND
        vault = Vault(ring(options["keys"]), ring(options["response_keys"]))
        issuers = [PhoneReset(vault, parsed.phone, self._phone), *self._more_issuers(vault, settings)]
        self._participants = participants(*issuers)
        super().__init__(actor, settings, self._participants)
        self._evidence = Evidence(
            actor.database,
            self._coordinator,
            issuers,
            admission=self._policy("admission"),
            disclosure=self._policy("disclosure"),
        )

    def reserve(self, args: Args) -> Args:
        return super().reserve({"command": self._with_claims(args["command"])})

    def execute(self, args: Args) -> Args:
        return super().execute({"command": self._with_claims(args["command"])})

    def issue(self, args: Args) -> Args:
        return _describe(self._evidence.issue(parse(Scope, args["scope"]), args["request"]))

    def disclose(self, args: Args) -> Args:
        return _describe(self._evidence.disclose(parse(Scope, args["scope"])))

    def precheck(self, args: Args) -> str:
        scope = parse(Scope, args["scope"])
        return self._evidence.precheck(scope, args["kind"], args["reference"], args["context"])

    def revoke(self, args: Args) -> str | None:
        return revoke(self._actor.database, args["tenant"], args["id"])

    def expire(self, args: Args) -> list[str]:
        return expire(self._actor.database, args["limit"])

    def erase(self, args: Args) -> list[str]:
        return erase(self._actor.database, args["limit"], self._retention)

    def prune_records(self, args: Args) -> list[str]:
        return prune_records(self._actor.database, args["keep_us"] * MICROSECOND, args["limit"])

    def prune_attempts(self, args: Args) -> list[str]:
        return prune_attempts(self._actor.database, args["keep_us"] * MICROSECOND, args["limit"])

    def record_keys(self, args: Args) -> Args:
        return record_keys(self._actor.database)._asdict()

    def retire_record_key(self, args: Args) -> None:
        retire_record_key(self._actor.database, args["ring"], args["version"])

    def retire_key(self, args: Args) -> None:
        owner = "evidence" if args["operation"].startswith(COUNTED_AS) else "counters"
        retire_key(self._actor.database, **args, ring=owner)

    def damage(self, args: Args) -> bool:
        return damage(self._actor.database, args["id"], args["columns"], args.get("swap"))

    def _more_issuers(self, vault: Vault, settings: Args) -> Sequence[Issuer]:
        return ()

    def _phone(self, scope: Scope, phone: str) -> PhoneReport:
        # The reply `error` is no report, so this raises for it.
        return PhoneReport.model_validate(self._actor.ask("phone", {"id": scope.id, "phone": phone}))

    def _with_claims(self, request: Any) -> Args:
        """The command, with a claim in place of each reference."""
        inputs = dict(parse(Command, request).inputs)
        referred = [kind.value for kind in Kind if _has_reference(inputs.get(kind))]
        for kind in referred:
            # A reference has the shape of a claim, so it can stand in while the command's shape is checked.
            inputs[kind] = dict(inputs[kind])
            inputs[kind]["claim"] = inputs[kind].pop("reference")
        command = parse(Command, {**request, "inputs": inputs})
        for participant in (self._counters, *self._participants):
            participant.validate(command)
        for kind in referred:
            given = inputs[kind]
            given["claim"] = self._evidence.precheck(
                command.scope, kind, given["claim"], given.get("context")
            )
        return {**request, "inputs": inputs}


def _has_reference(given: Any) -> bool:
    return isinstance(given, dict) and "reference" in given and "claim" not in given


def _describe(disclosure: Disclosure) -> Args:
    if not isinstance(disclosure, Issued):
        return describe(disclosure)
    return {
        "state": "issued",
        "reference": disclosure.reference,
        "issued_at_us": to_micros(disclosure.issued_at),
        "expires_at_us": to_micros(disclosure.expires_at),
        **({"code": disclosure.code} if disclosure.code else {}),
    }
