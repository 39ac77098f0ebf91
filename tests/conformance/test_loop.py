"""The event loop's streams, on a pair of sockets."""

import random
import socket
import time
from contextlib import closing

import pytest

from fencepost_conformance.wire.loop import Loop, Stream


@pytest.fixture
def loop():
    with closing(Loop()) as loop:
        yield loop


def test_writes_that_outgrow_the_socket_arrive_whole_and_in_order_both_ways(loop):
    pieces = [random.Random(n).randbytes(size) for n, size in enumerate((3_000_000, 1, 70_000))]
    sent, heard = b"".join(pieces), (bytearray(), bytearray())
    ends = [Stream(loop, end, into.extend) for end, into in zip(socket.socketpair(), heard, strict=True)]
    for piece in pieces:
        for end in ends:
            end.write(piece)
    while min(map(len, heard)) < len(sent):
        assert loop.poll(10)
    assert heard == (sent, sent)
    assert not loop.poll(0)  # nobody still waits to write
    for end in ends:
        end.close()


@pytest.mark.parametrize("seconds", [0.0001, 0.0008, 0.02])
def test_a_silent_wait_is_never_cut_short(loop, seconds):
    began = time.monotonic()
    assert not loop.poll(seconds)
    assert time.monotonic() - began >= seconds


@pytest.mark.parametrize("seconds", [0, 0.0001, 10])
def test_a_close_is_heard_once_even_with_bytes_unsent(loop, seconds):
    ours, theirs = socket.socketpair()
    heard = []
    stream = Stream(loop, ours, heard.append)
    stream.write(bytes(3_000_000))
    theirs.close()
    assert loop.poll(seconds)
    assert (heard, stream.open) == ([b""], False)
    stream.write(b"ignored")
    assert not loop.poll(0)
