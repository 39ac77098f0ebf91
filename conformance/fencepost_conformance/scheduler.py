"""Releases one statement at a time, injects faults, and reports what followed once all is still."""

import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any

import psycopg

from fencepost_conformance.actor import Actor, Question
from fencepost_conformance.clock import START, Clock
from fencepost_conformance.errors import Void
from fencepost_conformance.events import (
    Answered,
    Asked,
    ClockMoved,
    Event,
    Faulted,
    FaultName,
    Ran,
    Replied,
    Started,
    Statement,
)
from fencepost_conformance.stillness import Stillness
from fencepost_conformance.suite import Service
from fencepost_conformance.wire.channel import Channel
from fencepost_spec.protocol import Greeting, OkMessage

Replier = Callable[[Actor, Question], Any]

_SESSION_LOCKS = "SELECT pid FROM pg_locks WHERE locktype = 'advisory'"
_VACUUM_EVERY = 200  # histories; each one deletes and reinserts the same keys
_LONG_PIPELINE = 64  # a limit above this many statements will not fall inside one


class Scheduler:
    def __init__(
        self,
        suite: str,
        actors: Sequence[Actor],
        admin: psycopg.Connection[tuple[Any, ...]],
        clock: Clock,
        service: Service,
        timeout: float,
    ) -> None:
        self.actors = actors
        self.clock = clock
        self.service = service
        self.optional: frozenset[str] = frozenset()
        self.skews = True  # new calls may get a wrong application time
        self._suite = suite
        self.admin = admin
        self._still = Stillness(actors, admin, timeout)
        self._timeout = timeout
        self._loop = actors[0].loop
        self._histories = 0
        self._settings: Mapping[str, Any] | None = None
        self._used: set[Actor] = set()  # since they were last configured
        self.session_locks = False  # the driver takes them, so even an idle connection may block others

    @property
    def launched(self) -> list[Actor]:
        return [actor for actor in self.actors if actor.launched]

    def greet(self, index: int = 0) -> Greeting:
        driver, deadline = self.actors[index].driver, time.monotonic() + self._timeout
        while not (greeting := driver.greeting):
            if time.monotonic() > deadline:
                raise driver.broken(f"sent no greeting within {self._timeout:g} s")
            self._loop.poll(0.1)
        if self._suite in greeting.suites:
            self.optional = frozenset(greeting.suites[self._suite].optional)
        return greeting

    def direct(self, actors: Sequence[Actor], op: str, args: Mapping[str, Any]) -> None:
        """One of the calls that every driver answers, neither scheduled nor faulted."""
        for actor in actors:
            self._send(actor, 0, op, args, 0)
            actor.proxy.alone = True
        self._still.settle()
        for actor in actors:
            actor.proxy.alone = False
            answer, actor.call, actor.answer = actor.answer, None, None
            if not isinstance(answer, OkMessage):
                said = answer.model_dump(exclude={"id"}, exclude_defaults=True) if answer else "nothing"
                raise actor.driver.broken(f"answered {said} to {op} in the {self._suite} suite")

    def reset(self, settings: Mapping[str, Any]) -> None:
        self._histories += 1
        if self.clock.now != START:
            self.clock.move(START, forget=True)
        self.service.reset(START)
        # An actor that has made no call since it adopted these settings has nothing to forget.
        stale = [actor for actor in self.launched if actor in self._used or settings != self._settings]
        self.direct(stale, "configure", settings)
        self._settings, self._used = settings, set()
        self.direct(self.actors[:1], "reset", settings)
        if self._histories % _VACUUM_EVERY == 0:
            self.admin.execute("VACUUM")
        self._still.waits.clear()
        for actor in self.launched:
            actor.proxy.timed_out = False
            for record in (actor.proxy.sent, actor.proxy.finished, actor.driver.log):
                record.clear()

    def start(self, started: Started) -> Iterator[Event]:
        actor = self.actors[started.actor]
        if not actor.launched:
            self.greet(actor.index)
            self.direct([actor], "configure", self._settings or {})
        self._used.add(actor)
        actor.proxy.gate = "hold"
        actor.proxy.trips.clear()
        self._send(actor, started.call, started.op, started.args, started.skew_us)
        yield started
        yield from self.outcome()

    def advance(
        self, actor: Actor, replier: Replier, limit: int = 1, until: str = "answer"
    ) -> Generator[Event]:
        """Release the actor's statements and questions one after another, up to `limit` of them.

        Events come while the driver and the server are at work, so that judging them costs no time.
        """
        proxy = actor.proxy
        while limit > 0 and actor.can_advance(until):
            assert actor.call is not None
            limit -= 1
            # While nobody waits, a statement wakes nobody, so the next can follow without a look around.
            others = [c for c in self._still.channels() if c.proxy is not proxy or c.late]
            in_order = not any(channel.busy for channel in others)
            if in_order and limit:
                proxy.credit, proxy.until, limit = limit, until, 0
                unchecked = until in ("answer", "ask") and proxy.credit > _LONG_PIPELINE
                proxy.alone = unchecked and not self.session_locks and not any(map(_active, others))
            try:
                if channel := actor.held:
                    channel.release()
                else:
                    actor.reply(reply := replier(actor, actor.questions[0]))
                    yield Replied(actor.index, actor.call, reply)
                for _ in self._still.settling():
                    if in_order and proxy.finished:
                        yield from (Ran((statement,)) for statement in self._finished())
            finally:
                limit, proxy.credit, proxy.alone = limit + proxy.credit, 0, False
            yield from self._report(in_order)

    def land(self, actor: Actor) -> list[Event]:
        assert actor.late
        actor.late.release()
        return self.outcome()

    def free(self) -> list[Event]:
        """Let the server interleave the open calls, inside statements too, until each ends or asks."""
        running = [actor for actor in self.actors if actor.call is not None]
        for actor in running:
            actor.proxy.gate = "open"
            if actor.held:
                actor.held.release()
        self._still.settle()
        for actor in running:
            actor.proxy.gate = "open" if actor.answer else "hold"
        return self.outcome()

    def move_clock(self, to: int) -> list[Event]:
        self.clock.move(to)
        self.service.move_clock(to)
        return [ClockMoved(to)]

    def can_inject(self, actor: Actor, fault: FaultName) -> bool:
        unit = actor.held.held if actor.held else None
        match fault:
            case "crash":
                return bool(unit or actor.blocked)
            case "timeout":
                return unit.cancellable if unit else bool(actor.blocked)
            case "late_commit":
                return bool(unit and unit.commits and not any(c.late for c in actor.proxy.channels))
        return bool(unit)

    def inject(self, actor: Actor, fault: FaultName, replier: Replier) -> list[Event]:
        channel = actor.held or actor.blocked
        assert channel and actor.call is not None
        unit = channel.held or channel.running
        assert unit
        faulted = Faulted(actor.index, actor.call, fault, unit.text, unit.commits, channel.store)
        match fault:
            case "lost_request":
                channel.close()
            case "lost_reply":
                channel.release(lose_reply=True)
            case "late_commit":
                channel.delay()
            case "timeout" if channel.held:
                channel.release(cancelled=True)
            case "timeout":
                self._still.cancel(channel)
            case "crash":
                self.crash([actor], replier)
        return [faulted, *self.outcome()]

    def crash(self, actors: Sequence[Actor], replier: Replier) -> None:
        """Cut the actors off, discard their answers and have them forget. Far cheaper than new processes."""
        for actor in actors:
            actor.proxy.gate, actor.proxy.refused = "dead", 0
            for channel in actor.proxy.channels:
                if not channel.late:
                    channel.close()
        self._still.settle()
        while asking := [actor for actor in actors if actor.questions]:
            for actor in asking:
                actor.drop_questions()
                if actor.questions:
                    actor.reply(replier(actor, actor.questions[0]))
            self._still.settle()
        for actor in actors:
            actor.answer, actor.proxy.gate = None, "open"
        self.direct(actors, "restart", {})

    def abandon(self, replier: Replier) -> None:
        """Get back to idle from the middle of a history."""
        for channel in self._still.channels():
            channel.late = False
        idle_holders = {pid for (pid,) in self.admin.execute(_SESSION_LOCKS)}
        involved = [
            actor
            for actor in self.actors
            if actor.call is not None
            or any(_active(c) or c.pid in idle_holders for c in actor.proxy.channels)
        ]
        self.crash(involved, replier)

    def outcome(self) -> list[Event]:
        """Wait until all is still, then say what has happened since it last was."""
        self._still.settle()
        return self._report()

    def _report(self, in_order: bool = False) -> list[Event]:
        statements, self._still.waits = self._finished() + self._still.waits, []
        events = [
            said for actor in self.actors if actor.answer or actor.questions for said in self._said(actor)
        ]
        if in_order or not statements:
            return [*[Ran((statement,)) for statement in statements], *events]
        return [Ran(tuple(statements)), *events]

    def _finished(self) -> list[Statement]:
        statements: list[Statement] = []
        for actor in self.actors:
            if actor.proxy.timed_out:
                raise Void("a real server timeout fired")
            if finished := actor.proxy.finished:
                statements[:0] = finished
                finished.clear()
        for statement in statements:
            self.session_locks |= "advisory_lock" in statement.text
        return statements

    def _said(self, actor: Actor) -> list[Event]:
        if actor.call is None:
            return []
        if not actor.answer:
            if not actor.questions or actor.questions[0].seen:
                return []
            question = actor.questions[0]
            question.seen = True
            return [
                Asked(actor.index, actor.call, question.name, question.args, actor.proxy.in_transaction())
            ]
        fields = dict(vars(actor.answer))
        call, detail = fields.pop("id"), fields.pop("detail", "")
        answered = Answered(
            actor.index, call, fields, detail, (*actor.proxy.trips,), actor.proxy.in_transaction()
        )
        actor.call, actor.answer, actor.proxy.call = None, None, 0
        if actor.questions or (answered.failed and (actor.held or actor.blocked)):
            actor.drop_questions()
            raise Void("the driver gave up on its own timer")
        if actor.held:  # it did not wait for the reply, and the statement goes ahead unseen
            actor.held.release()
        return [answered]

    def _send(self, actor: Actor, call: int, op: str, args: Any, skew: int) -> None:
        actor.call = actor.proxy.call = call
        now = self.clock.now + skew
        actor.driver.send({"id": call, "suite": self._suite, "op": op, "args": args, "app_time_us": now})


def _active(channel: Channel) -> bool:
    return bool(channel.in_transaction or channel.held or channel.busy)
