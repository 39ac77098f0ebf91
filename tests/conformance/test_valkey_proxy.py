"""The Valkey proxy against a real server, driven by a bare socket."""

import hashlib
import random
import socket
from contextlib import closing

import pytest

from fencepost_conformance.actor import Actor
from fencepost_conformance.clock import START
from fencepost_conformance.errors import SetupError
from fencepost_conformance.wire import resp
from fencepost_conformance.wire.loop import Loop, Stream
from fencepost_conformance.wire.valkey import NO_EXPIRY
from fencepost_conformance.wire.valkey_service import valkey_service

START_MS = START // 1000
TIME = [b"2253657600", b"123456"]


class Client:
    def __init__(self, actor, path):
        self.loop, self.proxy, self.framer = actor.loop, actor.proxy, resp.Framer()
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(path)
        self.stream = Stream(self.loop, connection, self.framer.feed)
        known = len(self.proxy.channels)
        self.until(lambda: len(self.proxy.channels) > known)
        self.channel = self.proxy.channels[-1]

    def until(self, condition):
        while not (result := condition()):
            assert self.loop.poll(10), "nothing more is coming"
        return result

    def send(self, *commands):
        words = [[w if isinstance(w, bytes) else str(w).encode() for w in each] for each in commands]
        self.stream.write(b"".join(map(resp.encode, words)))

    def reply(self):
        """The strings in the next reply, or its text if it has none."""
        whole, strings = self.until(self.framer.take)
        return strings or whole.strip()

    def __call__(self, *command):
        self.send(command)
        return self.reply()

    def hold(self, *commands):
        self.proxy.gate = "hold"
        self.send(*commands)
        return self.until(lambda: self.channel.held)


@pytest.fixture(scope="module")
def service():
    with valkey_service() as service:
        yield service


@pytest.fixture
def connect(service):
    with closing(Loop()) as loop, closing(Actor(0, loop)) as actor:
        path = service.environment(actor)["VALKEY_URL"].removeprefix("unix://")
        service.reset(START)
        actor.proxy.call = 1
        clients = []
        yield lambda: clients.append(Client(actor, path)) or clients[-1]
        for client in clients:
            client.stream.close()


@pytest.fixture
def client(connect):
    return connect()


def stored(connect, key):
    other = connect()
    gate, other.proxy.gate = other.proxy.gate, "open"
    value = other("GET", key)
    other.proxy.gate = gate
    return value


def test_a_pipeline_is_held_command_by_command_and_is_one_round_trip(connect, client):
    assert client.hold(["INCR", "n"], ["INCR", "n"]).commits
    assert stored(connect, "n") == b"$-1"
    client.channel.release()
    client.until(lambda: client.channel.held)
    assert stored(connect, "n") == [b"1"]
    client.proxy.trips.clear()
    client.channel.release()
    assert [client.reply(), client.reply()] == [b":1", b":2"]
    assert client.proxy.trips == ["valkey"]


def test_set_up_is_not_a_step_and_a_transaction_is_one(client):
    held = client.hold(["HELLO", 3], ["CLIENT", "SETNAME", "a"], ["MULTI"], ["INCR", "n"], ["TIME"], ["EXEC"])
    assert held.text == "EXEC"
    client.channel.release()
    assert [client.reply() for _ in range(6)][-1] == TIME
    assert [(s.text, s.store, s.committed) for s in client.proxy.finished] == [("EXEC", "valkey", True)]


@pytest.mark.parametrize(
    ("fault", "value"),
    [
        (lambda channel: channel.close(), b"$-1"),
        (lambda channel: channel.release(lose_reply=True), [b"1"]),
        (lambda channel: channel.delay(), b"$-1"),
    ],
    ids=["lost request", "lost reply", "late"],
)
def test_a_fault_closes_the_connection_with_no_reply(connect, client, fault, value):
    client.hold(["INCR", "n"])
    fault(client.channel)
    client.until(lambda: not client.stream.open and not (client.channel.busy and client.channel.server.open))
    assert client.framer.take() is None
    assert stored(connect, "n") == value


def test_a_late_command_runs_at_the_time_it_lands(service, connect, client):
    client.hold(["EVAL", "redis.call('SET', 'at', redis.call('TIME')[2])", 0])
    client.channel.delay()
    service.move_clock(START + 1)
    client.channel.release()
    client.until(lambda: not client.channel.server.open)
    assert client.proxy.finished[0].late
    assert stored(connect, "at") == [b"123457"]


@pytest.mark.parametrize(
    "command",
    [
        ["time"],
        ["EVAL", "return redis.call('time')", 0],
        ["EVAL_RO", "return server.pcall('TIME')", 0],
        ["EVAL", "#!lua flags=no-writes\nreturn redis.call('TIME')", 0],
    ],
)
def test_every_way_of_asking_gets_the_virtual_time(client, command):
    assert client(*command) == TIME


def test_the_clock_can_differ_from_the_databases_until_the_next_history(service, client):
    service.happen("valkey_clock", {"ahead_us": -123_457})
    assert client("TIME") == [b"2253657599", b"999999"]
    service.reset(START)
    assert client("TIME") == TIME


def test_a_script_sees_its_own_arguments_and_line_numbers(client):
    script = "return {KEYS[1], redis.sha1hex(''), unpack(ARGV)}"
    assert client("EVAL", script, 1, "k", "a") == [b"k", hashlib.sha1().hexdigest().encode(), b"a"]
    assert b"user_script:2:" in client("EVAL", "-- first\nerror('second')", 0)
    assert (client.proxy.finished[-1].text, client.proxy.finished[-1].result) == (
        "EVAL -- first",
        "error ERR",
    )


def test_a_script_keeps_its_own_hash_until_the_server_forgets_it(service, client):
    script = b"return redis.call('TIME')"
    sha = hashlib.sha1(script).hexdigest().encode()
    for forget in (lambda: client("SCRIPT", "FLUSH"), lambda: service.happen("valkey_restart", {})):
        assert client("SCRIPT", "LOAD", script) == [sha]
        assert client("EVALSHA", sha, 0) == TIME
        forget()
        assert client("EVALSHA", sha, 0).startswith(b"-NOSCRIPT")
    assert len(client.proxy.finished) == 2


@pytest.mark.parametrize(
    "command",
    [
        ["SET", "k", "v", "EX", 2],
        ["SET", "k", "PX", "xx", "px", 2000],
        ["SETEX", "k", 2, "v"],
        ["PSETEX", "k", 2000, "v"],
        ["GETEX", "k", "PX", 2000],
        ["EXPIRE", "k", 2, "NX"],
        ["PEXPIREAT", "k", START_MS + 2000],
        ["EVAL", "redis.call('PEXPIRE', KEYS[1], 2000)", 1, "k"],
    ],
)
def test_keys_expire_on_the_virtual_clock(service, client, command):
    client("SET", "k", "v")
    client(*command)
    assert [statement.result for statement in client.proxy.finished] == [f"OK, {NO_EXPIRY}", "OK"]
    assert (client("TTL", "k"), client("PTTL", "k")) == (b":2", b":2000")
    service.move_clock((START_MS + 2001) * 1000 - 1)
    assert client("EXISTS", "k") == b":1"
    service.move_clock((START_MS + 2001) * 1000)
    assert client("PTTL", "k") == b":-2"


def info(client, field):
    return next(line for line in client("INFO")[0].splitlines() if line.startswith(field)).split(b":")[1]


def test_a_flush_changes_nothing_but_the_data(service, client):
    client("SET", "k", "v")
    run = info(client, b"run_id:")
    service.happen("valkey_flush", {})
    assert (client("DBSIZE"), info(client, b"run_id:")) == (b":0", run)


def test_the_server_itself_evicts_the_chosen_key_and_no_other(service, client):
    for key, seconds in (("c", 1), ("b", 2), ("a", 3)):
        client("SETEX", key, seconds, "v")
    client("SET", "lasting", "v")
    evicted = int(info(client, b"evicted_keys:"))
    service.happen("valkey_evict", {"nth": 2})
    assert [client("TTL", key) for key in ("lasting", "c", "b", "a")] == [b":-1", b":1", b":-2", b":3"]
    assert int(info(client, b"evicted_keys:")) == evicted + 1
    assert client("SET", "b", "v") == b"+OK"


def test_a_connection_and_its_held_command_survive_a_restart_from_a_snapshot(service, client):
    client("HELLO", 3)
    client("SET", "n", 1)
    client("SETEX", "brief", 1, "v")
    service.happen("valkey_snapshot", {})
    client("SET", "n", 10)
    run = info(client, b"run_id:")
    service.move_clock(START + 2_000_000)
    client.hold(["INCR", "n"])
    service.happen("valkey_restart_from_snapshot", {})
    client.proxy.gate = "open"
    client.channel.release()
    assert client.reply() == b":2"
    assert client("HGET", "brief", "field") == b"_"  # still RESP3, and the old key has expired
    assert info(client, b"run_id:") != run


def test_a_snapshot_does_not_outlive_its_history(service, client):
    client("SET", "n", 1)
    service.happen("valkey_snapshot", {})
    service.reset(START)
    service.happen("valkey_restart_from_snapshot", {})
    assert client("DBSIZE") == b":0"


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        (resp.encode([b"FCALL", b"f", b"0"]), "FCALL"),
        (b"PING\r\n", "other than RESP"),
        (b"*1\r\n:1\r\n", "array of strings"),
        (b"*1\r\n$999999999\r\n", "limit"),
    ],
)
def test_what_cannot_be_scheduled_is_refused_by_name(client, sent, message):
    client.stream.write(sent)
    with pytest.raises(SetupError, match=message):
        client.reply()


def test_framing_does_not_depend_on_how_the_bytes_arrive():
    values = [
        b"+OK\r\n",
        b"*-1\r\n",
        b"*0\r\n",
        b"$4\r\n\r\n\r\n\r\n",
        b"%1\r\n+a\r\n~2\r\n_\r\n*2\r\n$-1\r\n,1.5\r\n",
        resp.encode([b"", b"*1\r\n", bytes(range(256))]),
    ]
    rng = random.Random(0)
    for _ in range(200):
        sent = rng.choices(values, k=5)
        data, framer, taken = b"".join(sent), resp.Framer(), []
        while data:
            size = rng.randint(1, 40)
            framer.feed(data[:size])
            data = data[size:]
            taken += [whole for whole, _ in iter(framer.take, None)]
        assert taken == sent
