"""Reads and writes the user's files, with errors that name the cause."""

import sys
import traceback
from functools import cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

from fencepost_conformance.errors import SetupError

MAX_BYTES = 64 * 1024 * 1024


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise SetupError(f"{path} is over the limit of {MAX_BYTES} bytes")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text") from None


def write_text(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from None


@cache
def run_python(path: Path) -> ModuleType:
    """Load a file of the user's own code, which may import its neighbours."""
    source = read_text(path)
    name, file = f"fencepost_user_{path.stem}", str(path.resolve())
    module = sys.modules[name] = module_from_spec(ModuleSpec(name, SourceFileLoader(name, file)))
    module.__file__ = file
    sys.path.append(str(path.resolve().parent))
    try:
        exec(compile(source, file, "exec"), vars(module))
    except Exception as error:
        raise raised_by(path, error) from None
    return module


def raised_by(path: Path, error: Exception) -> SetupError:
    """An error of the user's code, with the last line of their file that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path.resolve())]
    where = f"{path}, line {lines[-1]}" if lines else path
    return SetupError(f"{where}: {type(error).__name__}: {error}")
