"""Seeded property tests of what the harness parses: any input gives a value or one clear error."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fencepost_conformance import files, trace
from fencepost_conformance.driver import read_message
from fencepost_conformance.errors import SetupError
from fencepost_conformance.wire import framing, sql
from fencepost_spec import protocol

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
any_text = st.text(st.characters(exclude_categories=["Cs"]), max_size=8) | st.sampled_from(
    ["\ud800", 'Infinity"']
)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | any_text
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(any_text, inner), max_leaves=8)


def objects(*keys):
    return st.dictionaries(st.sampled_from(keys), values | st.sampled_from([1, "issuance", "start", {}]))


def frames(chunks):
    framer = framing.Framer()
    for chunk in chunks:
        yield from framer.feed(chunk)


@seeded
@given(st.lists(st.tuples(st.binary(min_size=1, max_size=1), st.binary())), st.integers(1, 40))
def test_framing_does_not_depend_on_how_bytes_arrive(parts, size):
    messages = [framing.message(kind, body) for kind, body in parts]
    stream = b"".join(messages)
    assert list(frames(stream[at : at + size] for at in range(0, len(stream), size))) == messages


@seeded
@given(st.binary())
def test_any_bytes_are_framed_or_refused(data):
    try:
        assert data.startswith(b"".join(frames([data])))
    except SetupError as error:
        assert "the proxy takes 4 to" in str(error)


def test_an_oversized_message_is_refused_from_its_header():
    with pytest.raises(SetupError, match="claims"):
        list(frames([b"Q" + (framing.MAX_MESSAGE_BYTES + 1).to_bytes(4)]))


@seeded
@given(
    st.lists(
        st.sampled_from(["CURRENT_TIMESTAMP", "; COMMIT", "SET lock_timeout", "''", "--", "$$", " "])
        | any_text
    )
)
def test_a_string_literal_is_neither_rewritten_nor_obeyed(parts):
    inside = "x" + "".join(part if part == "''" else part.replace("'", "") for part in parts)
    raw = f"SELECT '{inside}'".encode(errors="replace")
    assert (sql.read(raw).rewritten, sql.read(raw).commits) == (raw, False)


@seeded
@given(values)
def test_json_survives_the_wire(value):
    line = protocol.encode(value)
    assert line.isascii() and "\n" not in line
    assert protocol.decode(line) == value


def test_odd_numbers_reach_a_driver_intact():
    assert protocol.encode(protocol.decode("[1e400,-0,2.0]")) == "[1e400,-0.0,2.0]"
    assert math.copysign(1, protocol.decode("-0")) == -1


@seeded
@given(
    st.binary()
    | objects("id", "ok", "error", "unknown", "ask", "detail").map(lambda v: protocol.encode(v).encode())
)
def test_a_drivers_line_is_a_message_or_a_value_error(line):
    try:
        assert read_message(line).id == json.loads(line)["id"]
    except ValueError as error:
        assert str(error)


step = objects("op", "args", "expect", "at_ms") | st.fixed_dictionaries(
    {"move": objects("do", "actor", "id", "op")}
)


@seeded
@given(
    st.fixed_dictionaries({"suite": any_text, "name": any_text, "steps": st.lists(step, max_size=2)}) | values
)
def test_any_json_is_a_trace_or_is_refused(tmp_path_factory, value):
    (path := tmp_path_factory.getbasetemp() / "any.jsonl").write_text(protocol.encode(value))
    try:
        assert trace.load(path)[0].suite == value["suite"]
    except SetupError as error:
        assert "line 1: not a trace" in str(error)


def test_an_oversized_file_is_refused(tmp_path):
    with (tmp_path / "big").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(SetupError, match="over the limit"):
        trace.load(tmp_path / "big")
