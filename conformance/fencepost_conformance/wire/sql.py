"""The little that the proxy must know about SQL text, and the two rewrites it makes."""

import re
from dataclasses import dataclass
from functools import lru_cache

from fencepost_conformance.errors import SetupError

IMPLICIT_COMMIT = "(implicit COMMIT)"
PREPARE = "(prepare)"

_TIMEOUT = r"(?:lock|statement|transaction|idle_in_transaction_session|idle_session)_timeout"
_COMMENT = r"--[^\n]*|/\*.*?\*/"
_QUOTED = r"""\bE'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|"[^"]*\""""
_TIME_TYPE = r"timestamptz|timestamp(?:\s+with(?:out)?\s+time\s+zone)?|date"

# These read the transaction's start inside the server, past any function we can replace.
_CLOCK_WORDS = {
    "current_timestamp": "timestamptz",
    "localtimestamp": "timestamp",
    "current_date": "date",
    "current_time": "timetz",
    "localtime": "time",
}
CLOCK_WORD = "|".join(_CLOCK_WORDS)

# Dollar quotes usually hold function bodies, so they are rewritten like the code around them.
_REWRITE = re.compile(
    rf"""(?P<setting>\bSET\s+(?:LOCAL\s+|SESSION\s+)?|\bset_config\s*\(\s*')(?P<timeout>{_TIMEOUT})\b
    | (?<!\.)(?<!AS\s)\b(?P<word>{CLOCK_WORD})\b(?P<precision>\s*\(\s*\d\s*\))?
    | \b(?P<prefix>{_TIME_TYPE})\s+'now' | 'now'(?P<cast>\s*::\s*(?:{_TIME_TYPE})\b)?
    | {_COMMENT} | {_QUOTED}""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_NOT_CODE = re.compile(rf"{_COMMENT}|{_QUOTED}|(\$\w*\$).*?\1", re.IGNORECASE | re.DOTALL)
_COMMIT = re.compile(r"(COMMIT|END)\b")
_BEGIN = re.compile(r"(BEGIN|START TRANSACTION)\b")
_ROLLBACK = re.compile(r"(ROLLBACK|ABORT)\b(?!.*\bTO\b)")
_HOUSEKEEPING = re.compile(
    r"(SET|SHOW|RESET|DISCARD|LISTEN|UNLISTEN)\b|SELECT 1$|(SELECT|WITH) .*\bPG_TYPE\b"
)
_SESSION_TIMEOUT = re.compile(
    rf"(?:^|;)\s*SET\s+(?:SESSION\s+)?{_TIMEOUT}\b|\bset_config\s*\(\s*'{_TIMEOUT}'[^()]*,\s*false\s*\)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Sql:
    text: str  # as the client wrote it, on one line and without comments
    rewritten: bytes
    begins: bool
    commits: bool
    rolls_back: bool
    housekeeping: bool  # outside a transaction, it only sets up the session
    inert: bool  # empty, or DEALLOCATE


@lru_cache(maxsize=4096)
def read(raw: bytes) -> Sql:
    text = raw.decode(errors="surrogateescape")
    parts = [" ".join(part.split()) for part in _NOT_CODE.sub(" ", text).upper().split(";") if part.strip()]
    return Sql(
        text=" ".join(_NOT_CODE.sub(_unless_comment, raw.decode(errors="replace")).split()),
        rewritten=_REWRITE.sub(_replacement, text).encode(errors="surrogateescape"),
        begins=any(map(_BEGIN.match, parts)),
        commits=any(map(_COMMIT.match, parts)),
        rolls_back=any(map(_ROLLBACK.match, parts)),
        housekeeping=all(map(_HOUSEKEEPING.match, parts)),
        inert=all(part.startswith("DEALLOCATE") for part in parts),
    )


def _unless_comment(found: re.Match[str]) -> str:
    return " " if found[0].startswith(("--", "/*")) else found[0]


def _replacement(found: re.Match[str]) -> str:
    if found["timeout"]:  # becomes a custom setting, which the server stores and ignores
        return f"{found['setting']}fencepost.{found['timeout']}"
    if found["word"]:
        kind = _CLOCK_WORDS[found["word"].lower()] + (found["precision"] or "")
        return "pg_catalog.now()" if kind == "timestamptz" else f"CAST(pg_catalog.now() AS {kind})"
    if found["prefix"]:
        return f"CAST(pg_catalog.now() AS {found['prefix']})"
    if found["cast"]:
        return f"pg_catalog.now(){found['cast']}"
    if found[0].lower() == "'now'":
        raise SetupError(
            "the driver sent a bare 'now', which would escape the virtual clock if it is a time: "
            "write now() for the time, or pass the text as a parameter"
        )
    return found[0]


def is_bare_end(text: str) -> bool:
    """It ends a transaction and does nothing else."""
    return bool(re.fullmatch(r"(COMMIT|END|ROLLBACK|ABORT)[\w ]*;?", text, re.IGNORECASE))


def without_timeouts(startup: bytes) -> bytes:
    """Neutralise the timeouts among a connection's start-up parameters and options."""
    return re.sub(rf"(?<![\w.]){_TIMEOUT}|(?<=-c){_TIMEOUT}".encode(), rb"fencepost.\g<0>", startup)


@lru_cache(maxsize=4096)
def sets_session_timeout(text: str) -> bool:
    return bool(_SESSION_TIMEOUT.search(text))
