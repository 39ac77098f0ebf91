import hashlib
import hmac

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fencepost_impl.keys import Key, KeyRing, frame

OLD, NEW = b"o" * 32, b"n" * 32
FIELDS = st.lists(
    st.none() | st.integers(0, 11) | st.text("1s", max_size=2) | st.binary(max_size=2), max_size=3
)


def test_the_digest_is_stable_because_stored_rows_depend_on_it():
    message = b"s\0\0\0\0\0\0\0\x01L" + b"i\0\0\0\0\0\0\0\x017" + b"s\0\0\0\0\0\0\0\x02\xc3\xa9"
    assert Key(7, OLD).mac("L", "é") == hmac.new(OLD, message, hashlib.sha256).digest()


@settings(derandomize=True)
@given(FIELDS, FIELDS, FIELDS)
def test_a_digest_made_in_parts_is_that_of_the_whole(first, second, last):
    key = Key(7, OLD)
    begun = key.begun("L", *first)
    assert begun.then(*second).mac(*last) == key.mac("L", *first, *second, *last)
    assert begun.mac() == key.mac("L", *first)


@settings(derandomize=True)
@given(FIELDS, FIELDS)
def test_only_equal_fields_frame_alike(one, other):
    assert (frame(*one) == frame(*other)) == (one == other)


@pytest.mark.parametrize(
    ("one", "other"), [(("ab", "c"), ("a", "bc")), ((1,), ("1",)), ((None,), ("",)), ((b"a",), ("a",))]
)
def test_lookalike_fields_differ(one, other):
    key = Key(1, OLD)
    assert key.verify(key.mac("label", *one), "label", *one)
    assert not key.verify(key.mac("label", *one), "label", *other)


def test_a_ring_orders_its_keys_newest_first():
    ring = KeyRing({1: OLD, 3: NEW})
    assert (ring.versions, ring.newest.version, ring.oldest.version) == ((3, 1), 3, 1)
    assert ring.get(2) is None
    assert ring.macs("label", "x") == {3: Key(3, NEW).mac("label", "x"), 1: Key(1, OLD).mac("label", "x")}


def test_reprs_hide_secrets():
    ring = KeyRing({1: OLD})
    assert (repr(ring), repr(ring.newest)) == ("KeyRing(versions=(1,))", "Key(version=1)")


@pytest.mark.parametrize(
    ("secrets", "message"),
    [
        ({}, "at least one key"),
        ({0: OLD}, "key version"),
        ({"1": OLD}, "key version"),
        ({1: b"short"}, "32 to 128 bytes"),
        ({1: b"x" * 129}, "32 to 128 bytes"),
        ({1: "x" * 32}, "32 to 128 bytes"),
    ],
)
def test_bad_rings_are_refused(secrets, message):
    with pytest.raises(ValueError, match=message):
        KeyRing(secrets)


def test_a_feature_can_bound_the_ring():
    with pytest.raises(ValueError, match="counters take at most 1 keys, not 2"):
        KeyRing({1: OLD, 2: NEW}).at_most(1, "counters")
