import pytest
import rfc8785
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fencepost_spec.canonical import canonical_json, digest, keccak_hash, plain_json


def test_numbers_are_doubles():
    assert (
        canonical_json(plain_json([2.0, -0.0, 2**53 + 1, 1e21, 1e-7, True]))
        == b"[2,0,9007199254740992,1e+21,1e-7,true]"
    )


def test_members_sort_by_utf16_code_unit():
    assert canonical_json({"\uff01": 1, "\U0001f600": 2}).decode() == '{"\U0001f600":2,"\uff01":1}'


@pytest.mark.parametrize("value", [float("nan"), 10**400, {1: 2}, b"bytes", "\ud800", {"\ud800": 1}])
def test_what_has_no_canonical_form(value):
    with pytest.raises(ValueError):
        canonical_json(value)
    with pytest.raises(ValueError):
        digest(value)


def test_a_scalar_counts_as_a_level():
    assert plain_json([[]], max_depth=1) == [[]]
    with pytest.raises(ValueError, match="deeply"):
        plain_json([[0]], max_depth=1)


def test_keccak_is_not_sha3():
    assert keccak_hash("") == "0xc5d2460186f7233c927e7db2dcc703c0e500b653ca82273b7bfad8045d85a470"
    assert keccak_hash("\ud800") == keccak_hash("\ufffd")


leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()) | st.binary()
names = st.text(st.characters(max_codepoint=127)) | st.text(st.characters()) | st.integers()
values = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(names, inner), max_leaves=6)


@settings(derandomize=True, database=None, max_examples=500)
@given(values)
@example(["".join(map(chr, range(0x100))), "\u2028\U0001f600", 2**53 - 1, 1 - 2**53])
@example(2**53)
@example(-(2**53))
@example({"a": "\ud800"})
def test_the_fast_way_agrees_with_the_reference(value):
    def outcome(dumps):
        try:
            return dumps(value)
        except ValueError:
            return None

    assert outcome(canonical_json) == outcome(rfc8785.dumps)


def test_a_frozendict_is_an_object():
    assert canonical_json(frozendict(b=(1.5,), a=frozendict())) == b'{"a":{},"b":[1.5]}'
