"""Keeps every model world that fits what has been seen. It never reads the implementation's tables."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, Literal

from fencepost_conformance import events
from fencepost_conformance.clock import START
from fencepost_conformance.errors import Inconclusive, SetupError, Violation
from fencepost_conformance.oracle.matching import Bindings, as_json, match, symbolic
from fencepost_conformance.oracle.world import Position, Private, World
from fencepost_model.core import UNAVAILABLE, Ask, Call, Error, Model, Ok, Step, freeze, steps_of

MAX_WORLDS = 20_000
_NEXT_STATEMENT = 2**63  # as a `since`, later than any reading so far

# A deliberately wrong assumption. The one under which a rejected history fits explains the rejection.
Excuse = Literal["stale time", "process clock", "indefinite refusal", "mistake"]
Note = tuple[Literal["exercised", "breaks", "takeover", "excused"], str]
Notes = frozenset[Note]


@dataclass
class Progress:
    """What the wire has shown of one call; the same in every world."""

    started: events.Started
    readings: list[int]
    woke: int | None = None
    faulted: bool = False
    refused: bool = False  # it answered `unavailable`, so a late commit must not turn out to have finished it
    commits: int = 0
    elsewhere: bool = False  # its latest statement went to another store than PostgreSQL
    uncommitted: list[tuple[Position, Bindings]] = field(default_factory=list)  # what it lacked a commit for
    stores: set[str] = field(default_factory=set)  # where its statements are completing at this moment


class Mismatch(Exception):
    """No world fits this event. The oracle is left as it stood before."""


class Oracle[S: Hashable]:
    def __init__(self, model: Model[S], settings: Mapping[str, Any], excuse: Excuse | None = None) -> None:
        self.model = model
        self.now = START
        self.calls: dict[int, Progress] = {}
        first = self._first = model.start(freeze(settings))
        try:
            self.worlds: dict[World, Notes] = {World(first, {}, frozendict(), {}, hash(first)): frozenset()}
        except TypeError as error:
            raise SetupError(f"a model's states must be immutable and hashable ({error})") from None
        self._excuse = excuse
        self._previous: tuple[int, str] | None = None  # the call that the last event explored, and its store
        self._failed_transactions: set[int] = set()
        self._steps: dict[tuple[S, int, Call], Sequence[Step[S]]] = {}
        self._sound: dict[tuple[S, int], Step[S]] = {}  # steps that broke no invariant, by state and id

    @property
    def world(self) -> World:
        return next(iter(self.worlds))

    def noted(self, kind: str) -> set[str]:
        """What holds in every explanation of the history so far."""
        return {value for key, value in frozenset.intersection(*self.worlds.values()) if key == kind}

    def view(self, world: World, actor: int) -> S | None:
        """The state as an actor's own transaction sees it; None if others have pulled it away."""
        return self.replayed(world.state, world.private.get(actor, ()))

    def replayed(self, state: S, steps: Iterable[Private]) -> S | None:
        for call, now, then in steps:
            same = [step for step in self.model_steps(state, now, call) if step.then == then]
            if not same:
                return None
            state = same[0].state
        return state

    def see(self, event: events.Event) -> None:
        # Most statements offer their call nothing that the one before did not.
        only = event.statements[0] if isinstance(event, events.Ran) and len(event.statements) == 1 else None
        routine = only and not (only.committed or only.waited or only.late or only.result == events.DEADLOCK)
        previous, self._previous = self._previous, (only.call, only.store) if only else None
        if routine and previous == self._previous:
            return
        match event:
            case events.Ran():
                self._ran(event.statements)
            case events.ClockMoved():
                self.now = event.now
            case events.Started():
                self._start(event)
                self._previous = (event.call, "postgres")
            case events.Happened():
                self._start(events.Started(events.OUTSIDE, event.call, event.op, event.args))
                self._keep(
                    lambda w: w.moved(event.call, None) if isinstance(w.open[event.call].at, Ok) else None
                )
            case events.Faulted():
                self._fault(event)
            case events.Asked():
                self._keep(lambda world: _asked(world, event))
            case events.Replied():
                self._keep(lambda world: self._replied(world, event))
                self._explore([event.call])
                self._previous = None if self.calls[event.call].elsewhere else (event.call, "postgres")
            case events.Answered():
                self._keep(lambda world: self._answered(world, event))
                definite = self._excuse != "indefinite refusal"
                self.calls[event.call].refused = definite and event.answer == as_json(UNAVAILABLE)

    def accepts(self, history: Iterable[events.Event]) -> bool:
        try:
            for event in history:
                self.see(event)
        except Mismatch, Inconclusive:
            return False
        return True

    def _keep(self, change: Callable[[World], World | None]) -> None:
        kept = _merged((change(world), notes) for world, notes in self.worlds.items())
        if not kept:
            raise Mismatch
        self.worlds = kept

    def _start(self, event: events.Started) -> None:
        if not event.private:
            self._failed_transactions.discard(event.actor)
        self.calls[event.call] = Progress(event, [], faulted=event.actor in self._failed_transactions)
        args = {b: freeze(symbolic(event.args, b)) for b in {world.bindings for world in self.worlds}}

        def opened(world: World) -> World:
            call = Call(event.call, event.actor, event.op, args[world.bindings], private=event.private)
            if event.op in ("commit", "rollback"):
                call = replace(call, memo=world.private.get(event.actor, ()), private=False)
                world = world.privately(event.actor, None)
            return world.moved(event.call, Position(call, self.now))

        self._keep(opened)
        self._explore([event.call])

    def _ran(self, statements: Sequence[events.Statement]) -> None:
        for statement in statements:
            progress = self.calls[statement.call]
            progress.commits += statement.committed
            progress.stores.add(statement.store)
            if statement.result == events.DEADLOCK:  # the wire rules say whether that was the caller's doing
                self._hit(progress)
            if statement.waited:
                progress.woke = self.now
                self._woke(statement.call)
            if progress.elsewhere or statement.late:
                self._keep(partial(self._resumed, call=-statement.call if statement.late else statement.call))
        for statement in statements:
            self.calls[statement.call].elsewhere = "postgres" not in self.calls[statement.call].stores
        late = [s.call for s in statements if s.late]
        self._explore(
            [s.call for s in statements] + [-call for call in late],
            [s.call for s in statements if s.committed],
        )
        for statement in statements:
            self.calls[statement.call].stores.clear()
        for landed in (s.call for s in statements if s.late and not s.blocked_by):
            self._keep(partial(World.moved, call=-landed, to=None))

    def _resumed(self, world: World, call: int) -> World:
        """What follows a command to another store reads the clock no earlier than the next statement."""
        position = world.open.get(call)
        if position is None or position.since != _NEXT_STATEMENT:
            return world
        return world.moved(call, position._replace(since=self.now))

    def _woke(self, call: int) -> None:
        """An answer settled before a lock wait has to be settled again after it."""
        for world in list(self.worlds):
            if call in world.open and (requirement := world.open[call].after_locks):
                if self._excuse == "stale time":
                    self.worlds[world] |= {("excused", requirement)}
                else:
                    del self.worlds[world]

    def _hit(self, progress: Progress) -> None:
        progress.faulted = True
        if progress.started.private:
            self._failed_transactions.add(progress.started.actor)

    def _fault(self, event: events.Faulted) -> None:
        self._hit(self.calls[event.call])
        if event.fault == "crash":
            self._keep(lambda w: w.moved(event.call, None).privately(event.actor, None))
            self._keep(lambda w: w.having(self.model.crashed(w.state, event.actor)))
            return
        if event.fault == "late_commit":
            self._keep(partial(self._delayed, call=event.call))
        self._explore([event.call])

    def _delayed(self, world: World, call: int) -> World:
        position = world.open[call]
        if isinstance(position.at, Call):
            position = position._replace(at=self.model.delayed(world.state, position.at))
        return world.moved(-call, position)

    def _replied(self, world: World, event: events.Replied) -> World:
        ask = world.open[event.call].at
        assert isinstance(ask, Ask)
        call = replace(ask.then, reply=freeze(symbolic(event.reply, world.bindings)))
        return world.moved(event.call, Position(call, self.now))

    def _answered(self, world: World, event: events.Answered) -> World | None:
        at = world.open[event.call].at
        refused = event.failed or ("error" in event.answer and self.calls[event.call].commits > 0)
        indefinite = "unknown" in event.answer or (refused and self._excuse == "indefinite refusal")
        if indefinite and self.calls[event.call].faulted:
            return world.moved(event.call, None)
        if isinstance(at, (Call, Ask)):
            return None
        bound = world.binding(match(as_json(at), event.answer, world.bindings))
        return bound and bound.moved(event.call, None)

    def _explore(self, keys: Sequence[int], commits: Iterable[int] = ()) -> None:
        """Add every world that these calls can reach now. Each commit point pays for one change of state."""
        for key in keys:
            if key > 0 and self.now not in (readings := self.calls[key].readings):
                readings.append(self.now)
        keys, unspent = list(dict.fromkeys(keys)), tuple(sorted(commits))
        seen = {(world, unspent): notes for world, notes in self.worlds.items()}
        pending, grew = list(seen), False
        while pending:
            node = world, left = pending.pop()
            for key in keys:
                if key not in world.open or not isinstance(call := world.open[key].at, Call):
                    continue
                for after, paid, more in self._successors(world, key, call, abs(key) in left):
                    reached = (after, _spend(left, abs(key)) if paid else left)
                    notes = seen[node] | more
                    known = seen.get(reached)
                    if known is None or not known <= notes:
                        seen[reached] = notes if known is None else known & notes
                        pending.append(reached)
                        grew = True
            if len(seen) > MAX_WORLDS:
                raise Inconclusive(f"over {MAX_WORLDS} model worlds fit one history")
        if grew:
            self.worlds = _merged((world, notes) for (world, _), notes in seen.items())

    def _successors(
        self, world: World, key: int, call: Call, can_commit: bool
    ) -> Iterator[tuple[World, bool, Notes]]:
        position, progress = world.open[key], self.calls[call.id]
        state = self.view(world, call.actor) if call.private else world.state
        options: list[tuple[S, int, Step[S]]] = []
        if state is not None:
            options += [
                (state, now, step)
                for now in self._readings(progress, position)
                for step in self.model_steps(state, now, call)
            ]
        elif progress.faulted:
            options += [(world.state, self.now, step) for step in self._unread(world.state, call)]
        if progress.faulted and key > 0:
            options += [
                (world.state, position.since, replace(step, local=True))
                for step in self._interrupted(world.state, call)
            ]
        for before, now, step in options:
            if step.store and (step.store not in progress.stores or now != self.now):
                continue
            if step.contended and len(world.open) == 1 and world.private.keys() <= {call.actor}:
                continue
            notes = _notes(tuple(step.because), step.breaks, call.id if step.takeover else None)
            if step.after_locks and progress.woke is not None and now < progress.woke:
                if self._excuse != "stale time":
                    continue
                notes |= {("excused", step.after_locks)}
            changes = step.state is not before and step.state != before
            if changes and now != self.now and (outrun := self.model.outrun(before, step.state)):
                if self._excuse != "stale time":
                    continue
                notes |= {("excused", outrun)}
            private = call.private and not step.local
            paid = changes and not step.local and not private
            if paid and progress.refused and isinstance(step.then, (Ok, Error)) and step.then != UNAVAILABLE:
                continue
            if paid and (not can_commit or (progress.elsewhere and not step.store)):
                if not isinstance(step.then, Call):
                    progress.uncommitted.append((Position(step.then, 0, step.because), world.bindings))
                continue
            if changes and (before, id(step)) not in self._sound:
                self._check_invariants(before, step, call)
            after = world
            if private and (changes or step.pinned):
                steps = (*world.private.get(call.actor, ()), Private(call, now, step.then))
                after = world.privately(call.actor, steps)
            elif changes:
                after = world.having(step.state)
            if isinstance(step.then, Call) and step.store and progress.elsewhere:
                moved = Position(step.then, _NEXT_STATEMENT)
            elif isinstance(step.then, Call):
                moved = Position(step.then, self.now if paid else now)
            else:
                settled = step.after_locks if not paid and not isinstance(step.then, Ask) else None
                moved = Position(step.then, 0, step.because, settled)
            yield after.moved(key, moved), paid, notes

    def _unread(self, state: S, call: Call) -> list[Step[S]]:
        """All that a failed transaction can do: the steps that change nothing, and need nothing stored."""
        blind = [s.then for s in self.model_steps(self._first, self.now, call) if s.state == self._first]
        return [s for s in self.model_steps(state, self.now, call) if s.state == state and s.then in blind]

    def _readings(self, progress: Progress, position: Position) -> list[int]:
        readings = [now for now in progress.readings if now >= position.since]
        if self._excuse == "process clock" and progress.started.skew_us:
            readings.append(progress.readings[0] + progress.started.skew_us)
        return readings

    def model_steps(self, state: S, now: int, call: Call) -> Sequence[Step[S]]:
        if call.op in ("begin", "rollback") and self.calls[call.id].started.op == call.op:
            return [Step(state, Ok(), ("GEN-11",) if call.memo else ())]
        if call.op == "commit" and self.calls[call.id].started.op == call.op:
            after = self.replayed(state, call.memo)
            return [] if after is None else [Step(after, Ok(), ("GEN-11",) if call.memo else ())]
        key = (state, now, call)
        if (steps := self._steps.get(key)) is None:
            steps = self._steps[key] = steps_of(self.model, state, now, call)
        return steps

    def _interrupted(self, state: S, call: Call) -> Sequence[Step[S]]:
        if self.calls[call.id].started.op in ("begin", "commit", "rollback"):
            return [Step(state, UNAVAILABLE)]
        return self.model.interrupted(state, call)

    def _check_invariants(self, before: S, step: Step[S], call: Call) -> None:
        # A caller's commit is several steps, each checked when it was taken.
        if self.calls[call.id].started.op != "commit" and not self._excuse:
            for requirement in self.model.broken(before, step.state):
                raise Violation(requirement, f"the model's own {call.op} step breaks this invariant")
        self._sound[before, id(step)] = step


def _merged(found: Iterable[tuple[World | None, Notes]]) -> dict[World, Notes]:
    """A world that is reached in several ways keeps the notes that they all have."""
    worlds: dict[World, Notes] = {}
    for world, notes in found:
        if world is not None and (earlier := worlds.setdefault(world, notes)) is not notes:
            worlds[world] = earlier & notes
    return worlds


@lru_cache(maxsize=4096)
def _notes(because: tuple[str, ...], breaks: str | None, takeover: int | None) -> Notes:
    notes: set[Note] = {("exercised", requirement) for requirement in because}
    if breaks:
        notes |= {("breaks", breaks), ("exercised", breaks)}
    if takeover:
        notes.add(("takeover", str(takeover)))
    return frozenset(notes)


def _asked(world: World, event: events.Asked) -> World | None:
    at = world.open[event.call].at
    if not isinstance(at, Ask) or at.name != event.name:
        return None
    return world.binding(match(at.args, event.args, world.bindings))


def _spend(commits: tuple[int, ...], call: int) -> tuple[int, ...]:
    index = commits.index(call)
    return commits[:index] + commits[index + 1 :]
