"""A driver process and the JSON Lines it speaks."""

import os
import shlex
import signal
import subprocess
import sys
from codecs import BOM_UTF8
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from fencepost_conformance.errors import SetupError, first_problem
from fencepost_conformance.wire.loop import Loop, Stream
from fencepost_spec import protocol
from fencepost_spec.protocol import AskMessage, ErrorMessage, Greeting, OkMessage, UnknownMessage

_LOG_LINES = 20  # some runtimes put the cause of a crash well above their last line

AnswerMessage = OkMessage | ErrorMessage | UnknownMessage
Listener = Callable[[AnswerMessage | AskMessage], None]
_KINDS: dict[str, type[AnswerMessage | AskMessage]] = {
    "ok": OkMessage,
    "error": ErrorMessage,
    "unknown": UnknownMessage,
    "ask": AskMessage,
}


def _fields(line: bytes) -> dict[str, Any]:
    fields = protocol.decode(line.removeprefix(BOM_UTF8).decode())
    if not isinstance(fields, dict):
        raise ValueError("not a JSON object")
    return fields


def read_message(line: bytes) -> AnswerMessage | AskMessage:
    fields = _fields(line)
    return next((kind for name, kind in _KINDS.items() if name in fields), OkMessage).model_validate(fields)


@dataclass(frozen=True)
class DriverCommand:
    text: str = shlex.join([sys.executable, "-m", "fencepost_impl.driver"])
    timeout: float = 30  # seconds of silence before the driver counts as hung

    @property
    def argv(self) -> list[str]:
        try:
            words = shlex.split(self.text)
        except ValueError as error:
            raise SetupError(f"cannot read the driver command: {error}") from None
        if not words:
            raise SetupError("the driver command is empty")
        return words


class Driver:
    def __init__(
        self, loop: Loop, command: DriverCommand, environment: Mapping[str, str], heard: Listener
    ) -> None:
        # The user's own PG* variables could send the driver past the proxy, to a real database.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        try:
            self._process = subprocess.Popen(
                command.argv,
                env={**inherited, **environment},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise SetupError(f"cannot start the driver {command.argv[0]!r}: {error.strerror}") from None
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self.greeting: Greeting | None = None
        self._heard = heard
        self.log = bytearray()
        self._line = bytearray()
        self._call: int | None = None
        self._op = ""
        self._loop = loop
        self._input = Stream(loop, self._process.stdin, None)
        self._output = Stream(loop, self._process.stdout, self._printed)
        self._errors = Stream(loop, self._process.stderr, self._logged)

    def send(self, message: Mapping[str, Any]) -> None:
        self._call, self._op = message["id"], message.get("op", self._op)
        self._input.write(protocol.encode(message).encode() + b"\n")

    def stop(self) -> None:
        for stream in (self._input, self._output, self._errors):
            stream.close()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # its children too
        self._process.wait()

    def broken(self, problem: str) -> SetupError:
        during = f" (its last call was {self._op})" if self._op else ""
        said = "".join(
            f"\n  | {line[:200]}" for line in self.log.decode(errors="replace").splitlines()[-_LOG_LINES:]
        )
        return SetupError(f"the driver {problem}{during}" + (f"; it last logged:{said}" if said else ""))

    def _logged(self, data: bytes) -> None:
        self.log += data
        del self.log[: -protocol.MAX_LINE_BYTES]

    def _printed(self, data: bytes) -> None:
        if not data:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            self._loop.poll(0)  # its last words
            status = self._process.returncode
            raise self.broken("closed its output" if status is None else f"exited with status {status}")
        *ends, rest = data.split(b"\n")
        for end in ends:
            line, self._line = bytes(self._line + end), bytearray()
            if line.strip():
                self._read(line)
        self._line += rest
        if len(self._line) > protocol.MAX_LINE_BYTES:
            raise self.broken(f"printed a line of over {protocol.MAX_LINE_BYTES} bytes")

    def _read(self, line: bytes) -> None:
        expected = "an answer" if self.greeting else "a greeting"
        try:
            if not self.greeting:
                self.greeting = Greeting.model_validate(_fields(line))
                return
            message = read_message(line)
            if message.id != self._call:
                raise ValueError(f"call {message.id} is not open")
        except ValueError as error:
            cause = first_problem(error) if isinstance(error, ValidationError) else error
            shown = line[:120].decode(errors="replace")
            raise self.broken(
                f"printed {shown!r}, which is not {expected} ({cause}); logs go to standard error"
            ) from None
        self._call = None
        self._heard(message)
