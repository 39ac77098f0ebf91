"""What a history file says."""

import posixpath
import tomllib
from collections.abc import Mapping
from string import digits

from fencepost_model.migrations.scripts import with_lf
from fencepost_model.migrations.state import History, Migration


def read(files: Mapping[str, str], path: str) -> History | None:
    """None if a file is missing or malformed."""
    texts = {name: with_lf(text.removeprefix("\ufeff")) for name, text in files.items()}
    try:
        entries = tomllib.loads(texts[path])
    except KeyError, tomllib.TOMLDecodeError:
        return None
    steps = []
    for key, value in entries.items():
        if not 1 <= len(key) <= 19 or key.strip(digits) or not isinstance(value, str):
            return None
        name, ending = posixpath.splitext(posixpath.basename(value))
        script = texts.get(posixpath.join(posixpath.dirname(path), value))
        if ending.lower() != ".sql":
            steps.append(Migration(int(key), value, None))
        elif script is None:
            return None
        else:
            steps.append(Migration(int(key), name, script.rstrip()))
    return tuple(steps)
