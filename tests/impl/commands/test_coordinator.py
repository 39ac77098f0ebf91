from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import Mock

import pytest
from psycopg_pool import ConnectionPool

from fencepost_impl.commands import (
    Abort,
    Aborted,
    Command,
    Committed,
    Coordinator,
    Deny,
    Participant,
    Pending,
    drain,
)
from fencepost_impl.errors import OutcomeUnknown, Refused, Unavailable
from fencepost_impl.keys import KeyRing
from fencepost_impl.transaction import Database, Statement
from tests.impl.command_app import KEYS, NEW, ROTATED, command, effect, refused
from tests.impl.relay import Relay


def test_a_command_runs_once_however_many_race(app):
    coordinator, request = app.coordinator(), command()
    with ThreadPoolExecutor(4) as threads:
        outcomes = list(threads.map(lambda _: coordinator.execute(request, effect), range(8)))
    assert all(outcome == Committed("done") or isinstance(outcome, Pending) for outcome in outcomes)
    assert coordinator.execute(request, effect) == Committed("done")
    assert app.written() == (1, ["committed"], 1)


def test_an_id_keeps_its_request_across_rotation(app):
    request = command({"a": 1, "b": 2})
    result = {"text": "nul \0 é"}
    assert app.coordinator().execute(request, lambda _: result) == Committed(result)
    rotated = app.coordinator(keys=ROTATED)
    assert rotated.reserve(Command(scope=request.scope, payload={"b": 2, "a": 1})) == Committed(result)
    with refused("conflict"):
        rotated.reserve(Command(scope=request.scope, payload={"a": 1}))
    with refused("conflict"):
        rotated.reserve(command(request.payload, id=request.scope.id, tenant="other"))
    with pytest.raises(Unavailable, match="key 1 is no longer"):
        app.coordinator(keys=KeyRing({2: NEW})).reserve(request)


def test_a_displaced_owner_writes_nothing(app):
    coordinator, request = app.coordinator(), command()
    stalled = coordinator.reserve(request)
    assert isinstance(coordinator.reserve(request), Pending)
    app.end_leases()
    successor = coordinator.reserve(request)
    assert successor.generation == 2
    with refused("lease_lost"):
        coordinator.work(stalled, effect)
    assert coordinator.work(successor, effect) == Committed("done")
    with refused("no_handle"):
        coordinator.work(successor, effect)
    assert app.written() == (1, ["committed"], 1)


def test_a_failed_effect_is_undone_and_audited(app):
    def swallowing(sql):
        def misbehave(session):
            with suppress(Exception):
                session.execute(sql)

        return misbehave

    def raising(error):
        def misbehave(_):
            raise error

        return misbehave

    cases = [
        (raising(Abort("conflict")), "conflict"),
        (raising(TimeoutError()), "timeout"),
        (raising(OutcomeUnknown("of some other transaction")), "failed"),
        (swallowing("SELECT 1/0"), "failed"),
        (swallowing("COMMIT"), "failed"),
        (lambda _: "x" * 65536, "failed"),
        (lambda _: object(), "failed"),
    ]
    for misbehave, reason in cases:
        request = command()
        outcome = app.coordinator().execute(
            request, lambda session, f=misbehave: effect(session) and f(session)
        )
        assert outcome == app.coordinator().execute(request, effect) == Aborted(reason)
        assert outcome.error is not None
    assert app.written() == (0, [reason for _, reason in cases], 0)


@pytest.mark.parametrize("lost", ["request", "reply"])
def test_repeating_resolves_a_lost_commit(app, dsn, lost):
    with Relay(dsn) as relay, ConnectionPool(relay.dsn, min_size=1) as pool:
        coordinator, request = Coordinator(Database(pool), KEYS), command()
        handle = coordinator.reserve(request)
        relay.lose = lost
        with pytest.raises(OutcomeUnknown):
            coordinator.work(handle, effect)
        app.end_leases()
        assert coordinator.execute(request, effect) == Committed("done")
    assert app.written() == (1, ["committed"], 1)


class Scripted(Participant):
    def __init__(self, name, reserve, decides_first=False):
        self.name, self.decides_first, self._verdict = name, decides_first, reserve

    def reserve(self, context, command):
        if isinstance(self._verdict, Exception):
            raise self._verdict
        yield []
        return self._verdict


def test_a_denial_comes_before_any_refusal_and_commits_only_its_own_writes(app):
    write = [Statement("INSERT INTO effects VALUES (1)")]
    writer, refuser = Scripted("writer", write), Scripted("refuser", Refused("spent"))
    coordinator = app.coordinator(writer, refuser, Scripted("denier", Deny(write), decides_first=True))
    with refused("spent"):
        coordinator.reserve(command(inputs={"writer": 0, "refuser": 0}))
    with pytest.raises(Unavailable, match="no participant named 'other'"):
        coordinator.reserve(command(inputs={"other": 0}))
    assert app.count("fencepost.commands") == 0
    assert coordinator.reserve(command(inputs={"writer": 0, "refuser": 0, "denier": 0})) == Aborted("denied")
    assert app.written() == (1, ["denied"], 0)


def test_work_does_not_skip_a_participant_that_it_lacks(app):
    handle = app.coordinator(Scripted("checker", [])).reserve(command(inputs={"checker": 0}))
    with pytest.raises(Unavailable, match="no participant named 'checker'"):
        app.coordinator().work(handle, effect)


def test_only_an_unexpected_failure_is_logged_and_only_by_its_type(app, caplog):
    for error in (Abort("conflict"), KeyError("hunter2")):
        app.coordinator().execute(command(), Mock(side_effect=error))
    assert caplog.messages == ["app.order failed with KeyError"]


def test_a_participant_cannot_commit(app):
    class Committer(Participant):
        name = "committer"

        def finalize(self, context, command):
            return [Statement("COMMIT")]

    assert app.coordinator(Committer()).execute(command(inputs={"committer": 0}), effect) == Aborted("failed")
    assert app.written() == (0, ["failed"], 0)


def test_a_drain_keeps_what_was_not_published(app):
    requests = [command() for _ in range(3)]
    for request in requests:
        app.coordinator().execute(request, effect)
    with refused("publish_failed"):
        drain(app.database, lambda _: 1 / 0)
    published = []
    assert [drain(app.database, published.extend, limit=2) for _ in range(3)] == [2, 1, 0]
    assert [(event.scope, event.name, event.result) for event in published] == [
        (request.scope, "app.order", "done") for request in requests
    ]


def test_a_database_without_the_feature_refuses(pool):
    with refused("not_installed"):
        Coordinator(Database(pool), KEYS).execute(command(), effect)


async def never_awaited(*_):
    pass


def test_an_async_publisher_loses_no_event(app):
    app.coordinator().execute(command(), effect)
    with refused("publish_failed"):
        drain(app.database, never_awaited)
    assert app.count("fencepost.outbox") == 1
