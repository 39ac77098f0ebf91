"""Waits until nothing moves by itself any more, and learns from the server who is blocked by whom."""

import time
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import product
from typing import Any

import psycopg

from fencepost_conformance.actor import Actor
from fencepost_conformance.events import Statement
from fencepost_conformance.wire.channel import Channel

_BLOCKERS = b"SELECT pg_blocking_pids($1::int) || pg_safe_snapshot_blocking_pids($1::int)"
_MAX_RETRIES = 100  # statements that a crashed actor may still try
_GLANCE, _PATIENCE = 0.0001, 0.016  # seconds of silence before the server is asked who is blocked
_MAX_TEXTS = 1000


class Stillness:
    def __init__(
        self, actors: Sequence[Actor], admin: psycopg.Connection[tuple[Any, ...]], timeout: float
    ) -> None:
        self.waits: list[Statement] = []  # those that have begun, and are yet to be reported
        self._actors = actors
        self._admin = admin
        self._timeout = timeout
        self._loop = actors[0].loop
        self._have_waited: set[tuple[str, str]] = set()  # a statement, and the latest of its blocker

    def channels(self) -> list[Channel]:
        return [channel for actor in self._actors for channel in actor.proxy.channels]

    def cancel(self, channel: Channel) -> None:
        self._admin.execute("SELECT pg_cancel_backend(%s)", (channel.pid,))
        # The signal takes a moment, during which the backend still looks blocked.
        deadline = time.monotonic() + self._timeout
        unit = channel.running
        while channel.running is unit and channel.server.open and time.monotonic() < deadline:
            self._loop.poll(0.1)

    def settle(self) -> None:
        for _ in self.settling():
            pass

    def settling(self) -> Iterator[None]:
        """End when every actor has answered, is held, or waits for a lock. Yield before each wait.

        Time only decides when to ask the server. That a statement is blocked is always the server's word.
        """
        deadline, poll = time.monotonic() + self._timeout, self._loop.poll
        quiet, pause = False, 0.0
        while True:
            thinking, busy, active, spoke = self._survey()
            if thinking or busy:
                suspect = not thinking and (quiet or all(channel.blocked_by for channel in busy))
                waits = self._blockers(busy) if suspect else None
            elif spoke:  # a connection that it closed first must be seen to close
                waits = {}
            else:
                return
            if waits is None:
                pause = min(pause * 2 or _GLANCE, _PATIENCE) if quiet else self._first_pause(busy, active)
                yield
                quiet = not poll(pause if busy else 0.1)
            elif poll(0):
                quiet = False
            else:
                self._note(waits)
                return
            if time.monotonic() > deadline:
                actor = thinking or self._actors[busy[0].proxy.actor if busy else 0]
                raise actor.driver.broken(f"made no progress for {self._timeout:g} s")

    def _first_pause(self, busy: list[Channel], active: int) -> float:
        """Asking costs as much as a statement, so it is put off unless a wait is likely."""
        if active < 2:
            return _PATIENCE
        holders = [channel.latest for channel in self.channels() if channel.in_transaction]
        running = [channel.running.text for channel in busy if channel.running and not channel.blocked_by]
        return _PATIENCE / 16 if self._have_waited.isdisjoint(product(running, holders)) else 0

    def _survey(self) -> tuple[Actor | None, list[Channel], int, bool]:
        """Whose driver has the next move; the busy channels; how many are active; if a driver spoke."""
        thinking, busy, active, spoke = None, [], 0, False
        for actor in self._actors:
            if not actor.launched:
                continue
            waiting, proxy = actor.call is None, actor.proxy
            if actor.answer or actor.questions:
                waiting = spoke = True
            for channel in proxy.channels:
                if channel.running or channel.closing:
                    busy.append(channel)
                if channel.running or channel.held:
                    waiting = waiting or channel.client.open
                    active += 1
                elif channel.in_transaction:
                    active += 1
            if not waiting:
                thinking = actor
            if proxy.refused > _MAX_RETRIES:
                raise actor.driver.broken(f"retried a failed store over {_MAX_RETRIES} times in one call")
        return thinking, busy, active, spoke

    def _blockers(self, busy: list[Channel]) -> dict[Channel, tuple[Channel, ...]] | None:
        """Whom each channel waits for, or None while any is still running."""
        if not all(channel.pid for channel in busy):
            return None
        waits = self._sample(busy)
        for channel in busy:
            if channel.closing and waits[channel]:  # a blocked backend outlives its client
                self._admin.execute("SELECT pg_terminate_backend(%s)", (channel.pid,))
        if any(channel.closing or not waits[channel] for channel in busy):
            return None
        if len(busy) == 1:
            return waits
        try:
            TopologicalSorter(waits).prepare()
        except CycleError:  # the server is about to reorder the queue, or to pick a victim
            return None
        # One sample is not atomic: a waiter may move on while another is looked at.
        return waits if waits == self._sample(busy) else None

    def _sample(self, busy: list[Channel]) -> dict[Channel, tuple[Channel, ...]]:
        ours = self.channels()  # autovacuum also takes locks, and lets go by itself
        blockers = [self._blocking_pids(channel.pid) for channel in busy]
        return {c: tuple(o for o in ours if o.pid in pids) for c, pids in zip(busy, blockers, strict=True)}

    def _blocking_pids(self, pid: int) -> list[int]:
        """Straight through libpq, since a cursor would take longer than the server does."""
        libpq, params = self._admin.pgconn, [b"%d" % pid]
        if not (reply := libpq.exec_prepared(b"blockers", params)).ntuples:
            libpq.prepare(b"blockers", _BLOCKERS)  # on first use, and after psycopg has deallocated it
            if not (reply := libpq.exec_prepared(b"blockers", params)).ntuples:
                raise psycopg.OperationalError(reply.get_error_message())
        return [int(number) for number in (reply.get_value(0, 0) or b"")[1:-1].split(b",") if number]

    def _note(self, waits: dict[Channel, tuple[Channel, ...]]) -> None:
        for channel, blockers in waits.items():
            if not channel.blocked_by:
                self.waits.append(wait := channel.statement())
                if len(self._have_waited) > _MAX_TEXTS:  # a driver may write its values into its SQL
                    self._have_waited.clear()
                self._have_waited.update((wait.text, blocker.latest) for blocker in blockers)
                wait.blocked_by = tuple(blocker.proxy.actor for blocker in blockers)
                wait.behind = tuple(blocker.call for blocker in blockers)
            channel.blocked_by = blockers
