"""The driver protocol's messages and their JSON text. `pages/driver.md` describes them."""

import json
import re
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

VERSION = 1
MAX_LINE_BYTES = 16 * 1024 * 1024


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Offer(Message):
    optional: list[str] = []


class Greeting(Message):
    protocol: Literal[1]
    name: str = ""
    suites: dict[str, Offer]


class CallMessage(Message):
    id: int
    suite: str
    op: str
    args: dict[str, Any]
    app_time_us: int


class OkMessage(Message):
    id: int
    ok: Any


class ErrorMessage(Message):
    id: int
    error: str
    detail: str = ""


class UnknownMessage(Message):
    id: int
    unknown: Literal[True]
    detail: str = ""


class AskMessage(Message):
    id: int
    ask: str
    args: Any = None


class ReplyMessage(Message):
    id: int
    reply: Any


_STRING_OR_INFINITY = re.compile(r'"(?:[^"\\]|\\.)*"|Infinity')
_ENCODER = json.JSONEncoder(separators=(",", ":"))


def encode(value: Any) -> str:
    """One line of ASCII JSON. Lone surrogates and numbers too large for a double survive it."""
    text = _ENCODER.encode(value)
    if "Infinity" not in text:
        return text
    return _STRING_OR_INFINITY.sub(lambda found: "1e400" if found[0] == "Infinity" else found[0], text)


def _refuse_constant(name: str) -> Any:
    raise ValueError(f"{name} is not JSON")


def _integer(digits: str) -> int | float:
    return -0.0 if digits == "-0" else int(digits)


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant, parse_int=_integer)


def decode_from(text: str, start: int) -> tuple[Any, int]:
    """The strict JSON value at `start`, and where it ends; raises ValueError otherwise."""
    try:
        return _DECODER.raw_decode(text, start)
    except RecursionError:
        raise ValueError("JSON nested too deeply") from None


def decode(text: str) -> Any:
    text = text.strip()
    value, end = decode_from(text, 0)
    if end < len(text):
        raise ValueError(f"more follows the JSON value, at column {end + 1}")
    return value
