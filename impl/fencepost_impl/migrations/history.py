"""The steps of a history, and the checks on it that need no database."""

import hashlib
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fencepost_impl.errors import Refused
from fencepost_spec import migrations as spec
from fencepost_spec.migrations import MAX_VERSION, STEP_NAME, Code

# The specification's features, and those that only change how this library stores one.
NEEDS = spec.NEEDS | {"counters.ordered_windows": "counters"}

_LIBRARY = Path(__file__).parent.parent
_VERSION = re.compile(r"[0-9]{1,19}")
_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")
_ENCODING = "utf-8-sig"  # UTF-8, with or without the mark that some editors put first


@dataclass(frozen=True)
class Step:
    """Make one with `feature` or `step`."""

    version: int
    kind: Literal["feature", "application"]
    name: str
    script: str = field(repr=False)

    @property
    def checksum(self) -> bytes:
        return hashlib.sha256(self.script.encode()).digest()

    def __str__(self) -> str:
        return f"{self.version} {self.name}"


def step(version: int, name: str, script: str) -> Step:
    """A change to the application's own schema."""
    return Step(version, "application", name, script.replace("\r\n", "\n"))


def feature(version: int, name: str) -> Step:
    """Install one of the library's features, from the file `sql/NAME.sql` in the package that owns it."""
    (path,) = _LIBRARY.glob(f"*/sql/{known_feature(name)}.sql")
    return Step(version, "feature", name, path.read_text(_ENCODING))


def features(*names: str) -> list[Step]:
    """A history for a throwaway database: these features and what they need, numbered from 1.

    The numbers shift when the names do, so a database that you keep needs a history written out in full.
    """
    wanted: set[str | None] = {known_feature(name) for name in names}
    for name, needed in reversed(list(NEEDS.items())):
        if name in wanted:
            wanted.add(needed)
    return [feature(version, name) for version, name in enumerate((n for n in NEEDS if n in wanted), 1)]


def known_feature(name: str) -> str:
    if name not in NEEDS:
        raise _invalid(f"there is no feature {name!r}; choose from {', '.join(NEEDS)}")
    return name


def load_history(path: str | Path) -> list[Step]:
    """Read a TOML file whose lines are `10 = "FEATURE"` or `20 = "RELATIVE/PATH.sql"`."""
    path = Path(path)
    try:
        entries = tomllib.loads(_read(path))
    except tomllib.TOMLDecodeError as error:
        raise _invalid(f"{path} is not valid TOML: {error}") from None
    history = []
    for version, source in entries.items():
        if not _VERSION.fullmatch(version) or not isinstance(source, str):
            raise _invalid(f'{path}: write the entry {version!r} as 10 = "FEATURE" or 10 = "FILE.sql"')
        if source.lower().endswith(".sql"):
            script = _read(path.parent / source).rstrip()  # editors add and trim the last line break
            history.append(step(int(version), Path(source).stem, script))
        else:
            history.append(feature(int(version), source))
    check(history)
    return history


def _read(path: Path) -> str:
    try:
        return path.read_text(_ENCODING)
    except OSError as error:
        raise _invalid(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise _invalid(f"{path} is not UTF-8 text; save it as UTF-8") from None


def check(history: Sequence[Step]) -> None:
    previous = 0
    for each in history:
        if type(each.version) is not int or not 1 <= each.version <= MAX_VERSION:
            raise _invalid(f"step {each}: a version is an integer from 1 to {MAX_VERSION}")
        if each.version <= previous:
            raise _invalid(f"step {each} follows version {previous}; versions must rise")
        if not STEP_NAME.fullmatch(each.name):
            raise _invalid(f"step {each.version}: the name {each.name!r} must match {STEP_NAME.pattern}")
        if _NOT_TEXT.search(each.script):
            raise _invalid(f"step {each}: the script holds a NUL or a lone surrogate")
        previous = each.version

    listed = [each.name for each in history if each.kind == "feature"]
    for position, name in enumerate(listed):
        if name in listed[:position]:
            raise _invalid(f"the feature {name} is listed twice")
    for position, name in enumerate(listed):
        if NEEDS[name] and NEEDS[name] not in listed[:position]:
            raise Refused(Code.DEPENDENCY_MISSING, f"the feature {name} must come after {NEEDS[name]}")


def _invalid(reason: str) -> Refused:
    return Refused(Code.HISTORY_INVALID, reason)
