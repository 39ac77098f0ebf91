"""The `lockouts` suite."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from fencepost_impl.driver import Actor, Args, counters
from fencepost_impl.driver.commands import MICROSECOND, describe, listing, parse
from fencepost_impl.driver.counters import micros
from fencepost_impl.lockouts import Change, CountersWithLockouts, Lockouts, raise_epoch
from fencepost_spec.lockouts import Settings


def setup(actor: Actor) -> None:
    counters.install(actor, ["lockouts"])


class Calls(counters.Calls):
    COUNTERS = CountersWithLockouts
    RETIRE_BATCH = 100  # the least that the specification allows where there are lockouts to close
    TABLES: ClassVar[Sequence[str]] = ("fencepost.lockouts", "fencepost.admin_epochs", *counters.Calls.TABLES)
    OBSERVED: ClassVar[Mapping[str, str]] = {
        **counters.Calls.OBSERVED,
        "lockouts": listing(
            f"SELECT command_id AS id, version, {micros('starts_at')} AS start_us,"
            f" {micros('expires_at')} AS expires_us, {micros('ended_at')} AS ended_us FROM fencepost.lockouts"
        ),
    }
    _counters: CountersWithLockouts

    def __init__(self, actor: Actor, settings: Args) -> None:
        super().__init__(actor, settings)
        limits = Settings(**settings["lockouts"])
        self._lockouts = Lockouts(
            actor.database,
            self._coordinator,
            self._counters,
            admission=lambda change: self._ask_policy("admission", change.id),
            disclosure=lambda change: self._ask_policy("disclosure", change.id),
            max_duration=limits.max_duration_us * MICROSECOND,
            admission_ttl=limits.admission_ttl_us * MICROSECOND,
        )

    def change(self, args: Args) -> Args:
        return describe(self._lockouts.change(parse(Change, args["change"])))

    def recover_change(self, args: Args) -> Args:
        return describe(self._lockouts.recover(parse(Change, args["change"])))

    def raise_epoch(self, args: Args) -> int:
        return raise_epoch(self._actor.database, args["tenant"], args["actor"])

    def current_lockout(self, args: Args) -> Args | None:
        return self._lockouts.current(args["tenant"], args["operation"], args["user"])
