"""The `counters` suite."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from fencepost_impl.commands import Command, Participant, rows
from fencepost_impl.counters import Counters, prune_windows, record_keys, retire_key
from fencepost_impl.driver import Actor, Args, commands
from fencepost_impl.driver.commands import describe, listing, parse, ring
from fencepost_impl.session import Session
from fencepost_impl.transaction import Statement
from fencepost_spec.migrations import PROFILE_FEATURES

_DAMAGE = {
    None: "DELETE FROM fencepost.counter_charges",
    "generation": "UPDATE fencepost.counter_charges SET generation = generation + 1",
    "allowed": "UPDATE fencepost.counter_charges SET allowed = false",
}


def setup(actor: Actor) -> None:
    install(actor, [])


def install(actor: Actor, features: Sequence[str], tables: str = "") -> None:
    guesses = 'CREATE TABLE guesses (id text COLLATE "C")'
    commands.install(actor, [*PROFILE_FEATURES, *features], f"{guesses}; {tables}")


def micros(column: str) -> str:
    return f"(extract(epoch FROM {column}) * 1000000)::bigint"


class Calls(commands.Calls):
    COUNTERS: ClassVar[type[Counters]] = Counters
    RETIRE_BATCH: ClassVar[int] = 2  # so that a few windows fill several pages
    TABLES: ClassVar[Sequence[str]] = (
        "guesses",
        *(f"fencepost.counter_{table}" for table in ("charges", "aliases", "windows", "keys")),
        *commands.Calls.TABLES,
    )
    OBSERVED: ClassVar[Mapping[str, str]] = {
        **commands.Calls.OBSERVED,
        "guesses": listing("SELECT id FROM guesses", value="id"),
        "charges": listing("SELECT id, generation, allowed, snapshots FROM fencepost.counter_charges"),
        "windows": listing(
            f"SELECT tenant, operation, dimension, {micros('starts_at')} AS start_us,"
            f" {micros('ends_at')} AS end_us, count::text FROM fencepost.counter_windows",
            order='tenant COLLATE "C", operation COLLATE "C", dimension COLLATE "C",'
            " start_us, end_us, count::numeric",
        ),
    }

    def __init__(self, actor: Actor, settings: Args, participants: Sequence[Participant] = ()) -> None:
        options = dict(settings["counters"])
        self._counters = self.COUNTERS(ring(options.pop("keys")), **options)
        super().__init__(actor, settings, [self._counters, *participants])

    def probe(self, args: Args) -> Args:
        command = parse(Command, args["command"])

        def compare(session: Session) -> bool:
            session.execute("INSERT INTO guesses VALUES (%s)", [command.scope.id])
            return bool(args["correct"])

        return describe(self._coordinator.probe(command, compare))

    def counter_only(self, args: Args) -> None:
        self._counters.require_counter_only(args["operation"])

    def prune_windows(self, args: Args) -> int:
        return prune_windows(self._actor.database, args["tenant"], args["operation"], args["limit"])

    def record_ring(self, args: Args) -> None:
        record_keys(self._actor.database, self._counters.keys, args["tenant"], args["operation"])

    def retire_key(self, args: Args) -> None:
        retire_key(self._actor.database, **args, batch=self.RETIRE_BATCH)

    def preset(self, args: Args) -> None:
        sql = """
            UPDATE fencepost.counter_windows SET count = %(count)s::numeric
            WHERE tenant = %(tenant)s AND operation = %(operation)s AND dimension = %(dimension)s"""
        lock = Statement("LOCK fencepost.counter_windows IN SHARE ROW EXCLUSIVE MODE")
        self._actor.database.write(lock, Statement(sql, args))

    def corrupt(self, args: Args) -> None:
        damage = Statement(f"{_DAMAGE[args.get('field')]} WHERE id = %s", [args["id"]])
        self._actor.database.write(rows.lock(args["id"]), damage)
