"""The participant that lets a token win once.

A tombstone is filed under the plain token. Aliases exist to give that same behaviour without storing it, so
a model that needs none shows when they fail to.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from fencepost_model import keys
from fencepost_model.commands.participant import Go, Participant, Stop
from fencepost_model.commands.state import Job, Settings, State
from fencepost_model.counters.store import Counter, Store, stranded
from fencepost_model.evidence.state import tables
from fencepost_spec import captcha, evidence
from fencepost_spec.commands import Code, Command


class Site(NamedTuple):
    tenant: str
    provider: str
    site: str


def token(site: Site, text: str) -> Counter:
    """A token is filed as a counter's value is, so that the two share their key history."""
    return Counter(site, "token", text)


class Winner(NamedTuple):
    command: str
    at: int


@dataclass(frozen=True)
class Tables:
    store: Store = Store()  # noqa: RUF009
    tombstones: frozendict[Counter, Winner] = frozendict()


class Claiming(Participant[Tables]):
    name = captcha.TOKEN_PARTICIPANT
    empty = Tables()
    after_locks = "CAP-22"

    def prepare(self, command: Command, settings: Settings) -> None:
        return None

    def reserve(self, state: State, now: int, job: Job) -> Go | Stop:
        claimed: Counter = job.inputs[self.name]
        held, site, ring = self.tables(state), claimed.owner, keys.ring(job.settings["captcha"]["keys"])
        if held.store.misfit(site, ring):
            history = held.store.histories[site]
            full = len(history) == evidence.MAX_KEYS and ring[0].version > history[0].version
            return Stop(Code.UNAVAILABLE, ("CAP-15" if full else "CAP-14",))
        if (winner := held.tombstones.get(claimed)) and winner.command != job.id:
            return Stop(Code.REFUSED, (*self._situations(state, claimed, ring), "CAP-09"))

        store = held.store.written(site, ring, frozendict())
        store = replace(store, linked=store.linked | {claimed: ring[0].version})
        tombstones = held.tombstones | dict.fromkeys(
            (claimed, *self.won_by(state, job.id)), Winner(job.id, now)
        )
        alike = any(
            other != claimed and other.value.strip() == claimed.value.strip() for other in held.tombstones
        )
        return Go(self.holding(state, Tables(store, tombstones)), ("CAP-12",) if alike else ())

    def take_over(self, state: State, now: int, job: Job) -> Go | Stop:
        verdict = self.reserve(state, now, job)
        return Go(verdict.state, ("CAP-13",)) if isinstance(verdict, Go) else verdict

    def won_by(self, state: State, command: str) -> list[Counter]:
        return [each for each, winner in self.tables(state).tombstones.items() if winner.command == command]

    def winners(self, state: State) -> Iterator[tuple[int, str]]:
        return ((winner.at, winner.command) for winner in self.tables(state).tombstones.values())

    def forget(self, state: State, command: str) -> State:
        held, won = self.tables(state), self.won_by(state, command)
        kept = {each: winner for each, winner in held.tombstones.items() if each not in won}
        return self.holding(state, Tables(held.store.without(won), frozendict(kept)))

    def broken(self, before: State, after: State) -> Iterable[str]:
        """A tombstone keeps its winner and can be found, and no issuing command begins without one."""
        old, new = self.tables(before), self.tables(after)
        if any(new.tombstones.get(each, was).command != was.command for each, was in old.tombstones.items()):
            yield "CAP-09"
        for command in after.commands.keys() - before.commands.keys():
            if self.name in after.commands[command].plan and not self.won_by(after, command):
                yield "CAP-09"
        if any(stranded(new.store, site, version) for site, version in new.store.retired.items()):
            yield "CAP-23"

    def _situations(self, state: State, claimed: Counter, ring: keys.Ring) -> Iterable[str]:
        """What a loser puts to the test, beyond the plain case."""
        store, winner = self.tables(state).store, self.tables(state).tombstones[claimed].command
        record = tables(state).records.get(winner)
        if claimed.owner in store.retired:
            yield "CAP-24"
        if store.linked[claimed] != ring[0].version:
            yield "CAP-10"
        if state.commands[winner].state == "aborted" or (record and record.state in evidence.TERMINAL):
            yield "CAP-11"


CLAIMING = Claiming()
