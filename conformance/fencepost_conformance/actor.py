"""One actor: a driver process, its proxy, and the questions it puts to the outside world."""

import socket
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fencepost_conformance.driver import AnswerMessage, Driver, Listener
from fencepost_conformance.wire.channel import Channel, Proxy
from fencepost_conformance.wire.loop import Loop, Stream
from fencepost_spec.protocol import AskMessage


@dataclass
class Question:
    name: str
    args: Any
    waiter: Future[Any] | None = None  # set when a service's thread asks, and not the driver itself
    seen: bool = False


@dataclass(eq=False)
class Actor:
    index: int
    loop: Loop
    proxy: Proxy = field(init=False)
    launch: Callable[[Listener], Driver] = field(init=False)
    launched: bool = False
    call: int | None = None  # the call it is working on
    answer: AnswerMessage | None = None
    questions: deque[Question] = field(default_factory=deque)

    def __post_init__(self) -> None:
        self.proxy = Proxy(self.loop, self.index)
        self._bell, ear = socket.socketpair()
        self._ear = Stream(self.loop, ear, lambda _: None)

    @cached_property
    def driver(self) -> Driver:
        """Started on first use: that is slow, and many a search ends before it needs a third actor."""
        driver = self.launch(self._heard)
        self.launched = True
        return driver

    def ask(self, name: str, args: Any) -> Any:
        """For a service's threads: put a question on this actor's behalf, and wait for the scheduler.

        Raises CancelledError if the call is abandoned first.
        """
        waiter: Future[Any] = Future()
        self.questions.append(Question(name, args, waiter))
        self._bell.send(b".")
        return waiter.result()

    def reply(self, value: Any) -> None:
        question = self.questions.popleft()
        if question.waiter:
            question.waiter.set_result(value)
        else:
            self.driver.send({"id": self.call, "reply": value})

    def drop_questions(self) -> None:
        """Turn away the services' threads. The driver's own question still needs a reply."""
        for question in list(self.questions):
            if question.waiter:
                question.waiter.cancel()
                self.questions.remove(question)

    def _heard(self, message: AnswerMessage | AskMessage) -> None:
        if isinstance(message, AskMessage):
            self.questions.append(Question(message.ask, message.args))
        else:
            self.answer = message
            self.proxy.gate = "open"

    @property
    def held(self) -> Channel | None:
        for channel in self.proxy.channels:
            if channel.held and not channel.late:
                return channel
        return None

    @property
    def late(self) -> Channel | None:
        return next((c for c in self.proxy.channels if c.held and c.late), None)

    @property
    def blocked(self) -> Channel | None:
        return next((c for c in self.proxy.channels if c.blocked_by and c.client.open), None)

    def can_advance(self, until: str = "answer") -> bool:
        if self.call is None or (until == "ask" and self.questions):
            return False
        channel = self.held
        return not channel.held.is_stop(until) if channel and channel.held else bool(self.questions)

    def close(self) -> None:
        if self.launched:
            self.driver.stop()
        self.drop_questions()
        self.proxy.close()
        self._ear.close()
        self._bell.close()
