"""What the harness sees during a history. The oracle, the wire rules and the timeline read nothing else.

No event is changed once it is reported. The common ones are not frozen only because that is slower.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, get_args

FaultName = Literal["lost_request", "lost_reply", "late_commit", "timeout", "crash"]
FAULTS: tuple[FaultName, ...] = get_args(FaultName)
OUTSIDE = -1  # the actor of an event in the outside world
DEADLOCK = "error 40P01"


@dataclass(slots=True)
class Started:
    actor: int
    call: int
    op: str
    args: Any
    skew_us: int = 0
    private: bool = False
    event: Literal["started"] = "started"


@dataclass(slots=True)
class Statement:
    """A statement that has finished, or has begun to wait for the actors in `blocked_by`."""

    actor: int
    call: int
    text: str
    result: str = ""  # the command tag, or "error SQLSTATE"
    store: str = "postgres"
    committed: bool = False
    ended: bool = False  # its transaction is over, one way or the other
    blocked_by: tuple[int, ...] = ()
    behind: tuple[int, ...] = ()  # the calls that those actors last ran on the blocking connections
    waited: bool = False
    late: bool = False
    nested: bool = False  # the actor has a transaction open on another connection


@dataclass(slots=True)
class Ran:
    """What one release set going. The server may have run these in any order."""

    statements: tuple[Statement, ...]
    event: Literal["ran"] = "ran"


@dataclass(frozen=True)
class Asked:
    actor: int
    call: int
    name: str
    args: Any
    nested: bool = False
    event: Literal["asked"] = "asked"


@dataclass(frozen=True)
class Replied:
    actor: int
    call: int
    reply: Any
    event: Literal["replied"] = "replied"


@dataclass(frozen=True)
class Faulted:
    actor: int
    call: int
    fault: FaultName
    text: str = ""  # the statement it hit
    at_commit: bool = False
    store: str = "postgres"
    event: Literal["faulted"] = "faulted"


@dataclass(slots=True)
class Answered:
    actor: int
    call: int
    answer: dict[str, Any]  # {"ok": value}, {"error": code} or {"unknown": true}
    detail: str = ""
    trips: tuple[str, ...] = ()  # the store of each round trip
    left_open: bool = False
    event: Literal["answered"] = "answered"

    @property
    def failed(self) -> bool:
        return self.answer in ({"unknown": True}, {"error": "unavailable"})


@dataclass(frozen=True)
class ClockMoved:
    now: int
    event: Literal["clock"] = "clock"


@dataclass(frozen=True)
class Happened:
    call: int
    op: str
    args: Any
    event: Literal["happened"] = "happened"


Event = Started | Ran | Asked | Replied | Faulted | Answered | ClockMoved | Happened


def statements(seen: Iterable[Event]) -> list[Statement]:
    return [statement for event in seen if isinstance(event, Ran) for statement in event.statements]
