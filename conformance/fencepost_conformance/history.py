"""One history: moves go to the scheduler, and what follows goes to the wire rules and the oracle."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import closing
from typing import Any

from fencepost_conformance import events, rules, trace
from fencepost_conformance.actor import Actor, Question
from fencepost_conformance.errors import Inconclusive, Unsupported, Violation
from fencepost_conformance.events import Event, FaultName, statements
from fencepost_conformance.oracle.blame import blame
from fencepost_conformance.oracle.matching import concrete, spelled, symbolic
from fencepost_conformance.oracle.worlds import Mismatch, Oracle
from fencepost_conformance.scheduler import Scheduler
from fencepost_conformance.suite import Happening, Request, Service, Suite
from fencepost_conformance.wire.channel import Unit

_BURST = 200  # statements in one advance; an actor that polls for a lock must let the others run
_MAX_BURSTS = 50


class Judge[S: Hashable]:
    """The oracle and the wire rules, fed the same events."""

    def __init__(self, suite: Suite[S], settings: Mapping[str, Any]) -> None:
        self.oracle = Oracle(suite.model, settings)
        self.rules = rules.WireRules(suite.asks_in_transaction)
        self.events: list[Event] = []
        self._settings = settings

    def see(self, event: Event) -> None:
        self.events.append(event)
        self.rules.see(event)
        try:
            self.oracle.see(event)
        except Mismatch:
            raise blame(self.oracle, self._settings, self.events) from None


class History[S: Hashable]:
    """What scripts drive. A move that does not apply, such as advancing an idle actor, does nothing."""

    def __init__(self, suite: Suite[S], scheduler: Scheduler, settings: Mapping[str, Any]) -> None:
        self.suite = suite
        self.steps: list[trace.Played] = []
        self.broken: set[str] = set()  # SHOULDs, beyond those the model notes
        self._scheduler = scheduler
        self._requests: dict[int, Request] = {}
        self.use(settings)

    def use(self, settings: Mapping[str, Any]) -> None:
        """Choose the settings, before the first move."""
        assert not self.steps, "a script must choose its settings before its first move"
        self.settings = settings
        self.judge = Judge(self.suite, settings)

    @property
    def state(self) -> S:
        """One of the committed states that fit what has been seen."""
        state: S = self.judge.oracle.world.state
        return state

    @property
    def now(self) -> int:
        return self.judge.oracle.now

    @property
    def events(self) -> list[Event]:
        return self.judge.events

    @property
    def service(self) -> Service:
        return self._scheduler.service

    def seen_by(self, actor: int) -> S:
        """The state, with whatever the actor's own open transaction has changed."""
        view = self.judge.oracle.view(self.judge.oracle.world, actor)
        return self.state if view is None else view

    def offers(self, op: str) -> bool:
        op = "begin" if op in ("commit", "rollback") else op
        return op not in self.suite.optional or op in self._scheduler.optional

    def idle(self, actor: int) -> bool:
        return self._scheduler.actors[actor].call is None

    def held_at(self, actor: int) -> str | None:
        """The store that the actor's held statement is for."""
        channel = self._scheduler.actors[actor].held
        return channel.store if channel else None

    def runnable(self, actor: int) -> bool:
        return self._scheduler.actors[actor].can_advance()

    def held(self, actor: int) -> Unit | None:
        """The statement that the actor's next release would send."""
        channel = self._scheduler.actors[actor].held
        return channel.held if channel else None

    def in_transaction(self, actor: int) -> bool:
        return actor in self.judge.rules.in_transaction

    def exercised(self, *requirements: str) -> None:
        """Record that the history met the situation these requirements describe."""
        self.judge.rules.exercised.update(requirements)

    def call(self, actor: int, request: Request) -> Any:
        """Make a whole call; return its value, or None if it had none."""
        self.start(actor, request)
        return self.finish(actor).get("ok")

    def start(self, actor: int, request: Request, skew_us: int = 0) -> None:
        """Begin a call, and hold it at its first statement."""
        if not self.offers(request.op):
            raise Unsupported(request.op)
        if not self.idle(actor):
            self.finish(actor)
        args = spelled(symbolic(request.args, self.judge.oracle.world.bindings))
        skew_us = skew_us if self._scheduler.skews else 0
        self.play(trace.Start(actor, self._next_id(), request.op, args, spelled(request.plan), skew_us))

    def advance(self, actor: int, until: trace.Until = "answer", limit: int | None = None) -> None:
        """Run a call until it answers or blocks, or is held at a commit point or a question if so asked."""
        self.play(trace.Advance(actor, until, limit))

    def fault(self, actor: int, fault: FaultName) -> None:
        """Hit the statement at which the actor is held or blocked."""
        self.play(trace.Inject(actor, fault))

    def land(self, actor: int) -> None:
        self.play(trace.Land(actor))

    def move_clock(self, to: int) -> None:
        self.play(trace.MoveClock(to))

    def happen(self, happening: Happening) -> None:
        self.play(trace.Happen(self._next_id(), happening.op, spelled(happening.args)))

    def finish(self, actor: int) -> dict[str, Any]:
        """Run a call to its end, and whoever stands in its way. Return the actor's last answer."""
        for _ in range(_MAX_BURSTS):
            self.advance(actor)
            if self.idle(actor):
                answers = (
                    e for e in reversed(self.events) if isinstance(e, events.Answered) and e.actor == actor
                )
                return next((answered.answer for answered in answers), {})
            self._make_way(self._scheduler.actors[actor])
        raise Inconclusive(f"a call was still running after {_BURST * _MAX_BURSTS} statements")

    def drain(self) -> None:
        """End every open call, late commit and caller's transaction."""
        for actor in self._scheduler.actors:
            if not self.idle(actor.index):
                self.finish(actor.index)
        for actor in self._scheduler.actors:
            if self.in_transaction(actor.index):
                self.call(actor.index, Request("rollback"))
        for actor in self._scheduler.actors:
            if actor.late:
                self.land(actor.index)

    def end(self) -> None:
        self.drain()
        self.suite.conclude(self)
        self.suite.review(self)
        bound = (pair for world in self.judge.oracle.worlds for pair in world.bindings.items())
        if secrets := {*self.suite.secrets(), *(v for s, v in bound if s.kind in self.suite.secret_kinds)}:
            self.exercised("GEN-10")
            actors = self._scheduler.launched
            sent, logged = (b"".join(a.proxy.sent for a in actors), b"".join(a.driver.log for a in actors))
            rules.check_secrets(sorted(secrets), sent, logged)
        if self._scheduler.session_locks and any("advisory_lock" in s.text for s in statements(self.events)):
            self.abandon()  # a session's lock must not reach the next history

    def broken_shoulds(self) -> set[str]:
        return self.broken | self.judge.oracle.noted("breaks")

    def abandon(self) -> None:
        self._scheduler.abandon(self._reply)

    def play(self, move: trace.Move) -> None:
        if isinstance(move, trace.Start) and not self.idle(move.actor):
            self.finish(move.actor)
        if not self._applies(move):
            return
        if not self.steps:
            self._scheduler.reset(self.settings)
        self.steps.append(trace.Played(move))
        scheduler, bindings = self._scheduler, self.judge.oracle.world.bindings
        match move:
            case trace.Start():
                args = concrete(move.args, bindings)
                self._requests[move.id] = Request(move.op, args, concrete(move.plan, bindings))
                private = self.in_transaction(move.actor)
                self._see(
                    scheduler.start(events.Started(move.actor, move.id, move.op, args, move.skew_us, private))
                )
            case trace.Advance():
                actor = scheduler.actors[move.actor]
                with closing(scheduler.advance(actor, self._reply, move.limit or _BURST, move.until)) as seen:
                    self._see(seen)
            case trace.Inject():
                self._see(scheduler.inject(scheduler.actors[move.actor], move.fault, self._reply))
            case trace.Land():
                self._see(scheduler.land(scheduler.actors[move.actor]))
            case trace.Free():
                self._see(scheduler.free())
            case trace.MoveClock():
                self._see(scheduler.move_clock(move.to_us))
            case trace.Happen():
                args = concrete(move.args, bindings)
                self._requests[move.id] = Request(move.op, args)
                scheduler.service.happen(move.op, args)
                self._see([events.Happened(move.id, move.op, args), *scheduler.outcome()])

    def _applies(self, move: trace.Move) -> bool:
        if isinstance(move, trace.Advance):
            return move.limit != 0 and self._scheduler.actors[move.actor].can_advance(move.until)
        if isinstance(move, trace.MoveClock):
            return (move.to_us > self.now or not self.steps) and not self.suite.timeless
        if isinstance(move, trace.Free):
            return any(actor.held for actor in self._scheduler.actors)
        if isinstance(move, trace.Happen):
            return move.id not in self._requests
        actor = self._scheduler.actors[move.actor]
        match move:
            case trace.Start():
                inside = self.in_transaction(move.actor)
                fits = {"begin": not inside, "commit": inside, "rollback": inside}.get(move.op, True)
                return fits and self.offers(move.op) and move.id not in self._requests
            case trace.Inject():
                spared = actor.call is None or self._requests[actor.call].op in self.suite.unfaulted
                return not spared and self._scheduler.can_inject(actor, move.fault)
        return actor.late is not None

    def _see(self, seen: Iterable[Event]) -> None:
        for event in seen:
            self.steps[-1].saw.append(event)
            try:
                self.judge.see(event)
            except Violation:
                if self.suite.review_explains:
                    self.suite.review(self)
                raise

    def _next_id(self) -> int:
        return max(self._requests, default=0) + 1

    def _reply(self, actor: Actor, question: Question) -> Any:
        assert actor.call is not None
        asked = [e for e in self.events if isinstance(e, events.Asked) and e.call == actor.call]
        if not question.seen or not asked:  # put by a call that is being abandoned
            asked.append(events.Asked(actor.index, actor.call, question.name, question.args))
        reply = self.suite.reply(self.state, self._requests[actor.call], asked)
        return concrete(reply, self.judge.oracle.world.bindings)

    def _make_way(self, waiter: Actor) -> None:
        """Move whoever is at the head of the queue that this actor stands in."""
        actors = self._scheduler.actors
        if not (channel := waiter.blocked):  # it polls, and anybody may hold what it wants
            for other in actors:
                self.land(other.index)
                self.advance(other.index)
            return None
        for _ in range(2 * len(actors)):
            channel = channel.blocked_by[0]
            holder = actors[channel.proxy.actor]
            if channel.blocked_by:
                continue
            if channel.late:
                return self.land(holder.index)
            if holder.can_advance():
                return self.advance(holder.index)
            if holder.blocked:
                channel = holder.blocked
            elif self.in_transaction(holder.index):
                return self.start(holder.index, Request("rollback"))
            else:
                raise Violation(
                    "GEN-07", f"call {waiter.call} waits for a lock that an idle connection holds"
                )
        raise Violation("GEN-06", f"call {waiter.call} waits for a lock held by a call that waits for it")
