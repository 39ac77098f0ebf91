"""The `commands` suite. The suites that build on it extend `Calls`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from typing import Any, ClassVar

from pydantic import BaseModel, ValidationError

from fencepost_impl import migrations
from fencepost_impl.commands import (
    Abort,
    Aborted,
    Command,
    Committed,
    Coordinator,
    Event,
    Handle,
    Participant,
    Pending,
    Policy,
    Scope,
    drain,
)
from fencepost_impl.driver import Actor, Args
from fencepost_impl.driver._witness import WITNESS_TABLE, Witness
from fencepost_impl.errors import OutcomeUnknown, Refused, TransactionMisuse, Unavailable
from fencepost_impl.keys import KeyRing
from fencepost_impl.session import Session
from fencepost_impl.transaction import Statement
from fencepost_spec.commands import Code

MICROSECOND = timedelta(microseconds=1)

_WHO = "scope->>'tenant' AS tenant, scope->>'actor' AS actor, scope->>'user' AS user"


def setup(actor: Actor) -> None:
    install(actor, ["commands"])


def install(actor: Actor, features: Sequence[str], tables: str = "") -> None:
    """The features, the stand-ins' tables and any more that a suite needs."""
    script = f'CREATE TABLE effects (id text COLLATE "C"); {WITNESS_TABLE}; {tables}'
    migrations.migrate(
        actor.database, [*migrations.features(*features), migrations.step(100, "driver", script)]
    )


def ring(keys: Sequence[Args]) -> KeyRing:
    return KeyRing({key["version"]: bytes.fromhex(key["secret"]) for key in keys})


def parse[Shape: BaseModel](shape: type[Shape], value: Any) -> Shape:
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        raise Refused(Code.INVALID, str(error)) from None


def describe(outcome: object) -> Args:
    match outcome:
        case Committed(result):
            return {"state": "committed", "result": result}
        case Aborted(reason):
            return {"state": "aborted", "reason": reason}
        case Pending(retry_after):
            return {"state": "pending", "retry_after_us": retry_after // MICROSECOND}
        case Handle(generation=generation):
            return {"state": "reserved", "generation": generation}
    return {"state": type(outcome).__name__.lower()}


def listing(query: str, order: str = "id", value: str = "r") -> str:
    """An SQL expression: the query's rows as a JSON list."""
    return f"(SELECT coalesce(json_agg({value} ORDER BY {order}), '[]') FROM ({query}) AS r)"


class Calls:
    # In an order that foreign keys let `reset` empty them in.
    TABLES: ClassVar[Sequence[str]] = (
        "effects",
        "witness",
        "fencepost.audit",
        "fencepost.outbox",
        "fencepost.commands",
    )
    OBSERVED: ClassVar[Mapping[str, str]] = {
        "effects": listing("SELECT id FROM effects", value="id"),
        "audit": listing(
            f"SELECT id, {_WHO}, scope->>'operation' AS operation, outcome FROM fencepost.audit"
        ),
        "outbox": listing(f"SELECT id, {_WHO}, name, result FROM fencepost.outbox"),
        "witness": listing("SELECT id, generation, state FROM witness"),
    }

    def __init__(self, actor: Actor, settings: Args, participants: Sequence[Participant] = ()) -> None:
        self._actor = actor
        self._abandon_after = settings["abandon_after_us"] * MICROSECOND
        self._handles: dict[str, Handle] = {}
        self._coordinator = Coordinator(
            actor.database,
            ring(settings["fingerprint_keys"]),
            [*participants, Witness()] if settings.get("witness") else participants,
            lease=settings["lease_us"] * MICROSECOND,
        )

    def reset(self, args: Args) -> None:
        self._actor.database.write(*(Statement(f"DELETE FROM {table}") for table in self.TABLES))

    def observe(self, args: Args) -> Args:
        (found,) = self._actor.database.read(Statement(f"SELECT {', '.join(self.OBSERVED.values())}"))
        return dict(zip(self.OBSERVED, found.rows[0], strict=True))

    def reserve(self, args: Args) -> Args:
        command = parse(Command, args["command"])
        outcome = self._coordinator.reserve(command)
        if isinstance(outcome, Handle):
            self._handles[command.scope.id] = outcome
        return describe(outcome)

    def work(self, args: Args) -> Args:
        handle = self._handles.get(args["id"])  # the library refuses a used one
        if handle is None:
            raise Refused(Code.NO_HANDLE)
        return describe(self._coordinator.work(handle, partial(self._effect, args["id"])))

    def execute(self, args: Args) -> Args:
        command = parse(Command, args["command"])
        return describe(self._coordinator.execute(command, partial(self._effect, command.scope.id)))

    def guess(self, args: Args) -> Args:
        return describe(self._coordinator.probe(parse(Command, args["command"]), lambda _: args["correct"]))

    def lookup(self, args: Args) -> Args:
        scope = parse(Scope, args["scope"])
        if args.get("admission"):
            return describe(self._coordinator.admit(scope, self._policy("admission")))
        return describe(self._coordinator.lookup(scope, self._policy("disclosure")))

    def recover(self, args: Args) -> Args:
        return describe(self._coordinator.recover(parse(Scope, args["scope"]), self._policy("disclosure")))

    def sweep(self, args: Args) -> Args:
        return asdict(self._coordinator.sweep(args["after"], args["limit"], self._abandon_after))

    def stuck(self, args: Args) -> list[str]:
        return [id for id, _ in self._coordinator.stuck(args["limit"])]

    def drain(self, args: Args) -> int:
        return drain(self._actor.database, self._publish, args["limit"])

    def prune(self, args: Args) -> int:
        return self._coordinator.prune(args["keep_us"] * MICROSECOND, args["limit"])

    def anonymise(self, args: Args) -> Args:
        return asdict(self._coordinator.anonymise(args["tenant"], args["user"], args["limit"]))

    def keys_in_use(self, args: Args) -> list[int]:
        return self._coordinator.keys_in_use()

    def _policy(self, purpose: str) -> Policy:
        return lambda scope: self._ask_policy(purpose, scope.id)

    def _ask_policy(self, purpose: str, id: str) -> bool:
        reply = self._actor.ask("policy", {"id": id, "purpose": purpose})
        if reply == "error":
            raise RuntimeError("the policy failed")
        return bool(reply == "allow")

    def _publish(self, events: list[Event]) -> None:
        listed = [
            {name: getattr(event.scope, name) for name in ("id", "tenant", "actor", "user")}
            | {"name": event.name, "result": event.result}
            for event in sorted(events, key=lambda event: event.scope.id)
        ]
        if self._actor.ask("publish", {"events": listed}) == "error":
            raise RuntimeError("the publisher failed")

    def _effect(self, id: str, session: Session) -> Any:
        session.execute("INSERT INTO effects VALUES (%s)", [id])
        reply = self._actor.ask("effect", {"id": id})
        match reply["do"]:
            case "swallow":
                with suppress(Unavailable):
                    session.execute("SELECT 1/0")
            case "commit":
                for spelling in ("COMMIT", "end", "/* a */ COMMIT WORK", "-- a\nEND", "; COMMIT"):
                    with suppress(TransactionMisuse):
                        session.execute(spelling)
            case "slow":
                session.execute("DO $$ BEGIN RAISE query_canceled; END $$")
            case "unknown":
                raise OutcomeUnknown("a transaction of the effect's own went unanswered")
            case "timeout":
                raise TimeoutError
            case "failed":
                raise RuntimeError("the effect failed")
            case "denied" | "conflict" | "cancelled":
                raise Abort(reply["do"])
        return reply.get("result")
