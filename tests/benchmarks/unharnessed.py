"""Repeat a checked history's calls on drivers that talk straight to their stores: no proxy and no oracle."""

import os
import subprocess
import time
from collections import defaultdict, deque
from contextlib import ExitStack, contextmanager

from fencepost_conformance import events
from fencepost_conformance.clock import START, Clock
from fencepost_conformance.driver import DriverCommand
from fencepost_conformance.servers.postgres import connect, scratch_database
from fencepost_conformance.servers.valkey import private_valkey
from fencepost_conformance.suite import ACTORS, Service
from fencepost_spec import protocol


class Unharnessed:
    """To the suite's service it stands for every actor."""

    call = None

    def __init__(self, stack, suite, server):
        self._suite, self._replies = suite.name, deque()
        admin = stack.enter_context(connect(stack.enter_context(scratch_database(server))))
        info = admin.info
        environment = {"PGHOST": info.host, "PGPORT": str(info.port), "PGDATABASE": info.dbname}
        environment |= {"PGUSER": info.user, "PGPASSWORD": info.password}
        if suite.name == "velocity":  # only the proxy can put Valkey on the virtual clock
            valkey = stack.enter_context(private_valkey())
            self._clock, self._service, self._valkey = None, Service(), stack.enter_context(valkey.client())
            environment["VALKEY_URL"] = valkey.url
        else:
            self._clock, self._service, self._valkey = (
                Clock(admin),
                stack.enter_context(suite.service()),
                None,
            )
        self._drivers = []
        for _ in range(ACTORS):
            env = os.environ | environment | self._service.environment(self)
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            self._drivers.append(
                stack.enter_context(subprocess.Popen(DriverCommand().argv, env=env, **pipes))
            )
        for driver in self._drivers:
            driver.stdout.readline()  # its greeting
        assert "ok" in self._call(0, "setup", {})

    def replay(self, settings, seen):
        """Make each call whole, in the order that they answered, and time those that end as they did then.

        Gives how many those are, and their seconds with the reset's.
        """
        calls = {event.call: event for event in seen if isinstance(event, events.Started)}
        waited = {statement.call for statement in events.statements(seen) if statement.blocked_by}
        began = time.monotonic()
        self._reset(settings, {call.actor for call in calls.values()})
        alike, seconds = 0, time.monotonic() - began
        asked, replies, renamed, holders = {}, defaultdict(list), {}, set()
        for event in seen:
            if isinstance(event, events.ClockMoved) and self._clock:
                self._clock.move(event.now)
            elif isinstance(event, events.Asked):
                asked[event.call] = event.name
            elif isinstance(event, events.Replied):
                replies[event.call].append((asked[event.call], event.reply))
            elif isinstance(event, events.Faulted) and event.actor in holders:
                self._call(event.actor, "rollback", {})
                holders.remove(event.actor)
            elif isinstance(event, events.Answered):
                call, self._replies = calls[event.call], deque(_renamed(replies[event.call], renamed))
                if _any_slow(self._replies) or (call.call in waited and holders - {call.actor}):
                    continue  # it would wait here too, which would flatter the harness
                began = time.monotonic()
                answer = self._call(call.actor, call.op, _renamed(call.args, renamed))
                if _ending(answer) == _ending(event.answer) and not self._replies:
                    alike, seconds = alike + 1, seconds + time.monotonic() - began
                renamed.update(_renamings(event.answer, answer))
                if call.op in ("begin", "commit", "rollback"):
                    (holders.add if call.op == "begin" else holders.discard)(call.actor)
        for actor in holders:
            self._call(actor, "rollback", {})
        return alike, seconds

    def ask(self, name, args):
        """The outside world's reply, for a driver or for the suite's service."""
        expected = self._replies and self._replies[0][0] == name
        return self._replies.popleft()[1] if expected else {"fail": "drop"}

    def drop_questions(self):
        """A service may call this, and nothing ever waits here."""

    def _reset(self, settings, actors):
        if self._valkey:
            self._valkey.flushall()
        elif self._clock.now != START:
            self._clock.move(START, forget=True)
        self._service.reset(START)
        for actor in {0, *actors}:
            assert "ok" in self._call(actor, "configure", settings)
        assert "ok" in self._call(0, "reset", settings)

    def _call(self, actor, op, args):
        driver, now = self._drivers[actor], self._clock.now if self._clock else START
        message = {"id": 1, "suite": self._suite, "op": op, "args": args, "app_time_us": now}
        while True:
            driver.stdin.write(protocol.encode(message).encode() + b"\n")
            driver.stdin.flush()
            said = protocol.decode(driver.stdout.readline().decode())
            if "ask" not in said:
                return said
            message = {"id": 1, "reply": self.ask(said["ask"], said["args"])}


@contextmanager
def unharnessed(suite, server):
    with ExitStack() as stack:
        yield Unharnessed(stack, suite, server)


def _ending(answer):
    return answer.get("error"), answer.get("unknown")


def _any_slow(replies):
    return any(isinstance(reply, dict) and reply.keys() & {"delayMs", "endless"} for _, reply in replies)


def _renamings(then, now):
    """Random strings, such as tokens, come out differently this time."""
    if isinstance(then, dict) and isinstance(now, dict):
        for name in then.keys() & now.keys():
            yield from _renamings(then[name], now[name])
    elif isinstance(then, str) and isinstance(now, str) and then != now:
        yield then, now


def _renamed(value, names):
    if isinstance(value, dict):
        return {name: _renamed(item, names) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_renamed(item, names) for item in value]
    return names.get(value, value) if isinstance(value, str) else value
