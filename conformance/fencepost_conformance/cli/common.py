"""What the subcommands share."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.live import Live

from fencepost_conformance import files, settings
from fencepost_conformance.servers import postgres
from fencepost_conformance.settings import Settings

EXIT = {"pass": 0, "fail": 1, "inconclusive": 3}


def target_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--driver", metavar="CMD", help="the command that starts a driver (default: ours)")
    parser.add_argument(
        "--driver-timeout", metavar="SECONDS", help="silence that counts as a hang (default: 30)"
    )
    server = parser.add_mutually_exclusive_group()
    server.add_argument("--dsn", metavar="URL", help="use a scratch database on this server, as a superuser")
    server.add_argument("--postgres", type=int, choices=postgres.VERSIONS, help="start this version")


def flag(parser: ArgumentParser, name: str, meaning: str) -> None:
    """Left out, it is None, so that `[tool.fencepost]` decides."""
    parser.add_argument(name, action="store_true", default=None, help=meaning)


def settings_from(args: Namespace) -> Settings:
    keys = {field.alias for field in Settings.model_fields.values()}
    given = {name.replace("_", "-"): value for name, value in vars(args).items()}
    return settings.load(Path(), {key: value for key, value in given.items() if key in keys})


@contextmanager
def progress(unit: str) -> Iterator[Callable[[int], None]]:
    """A running count on a terminal, and nothing in a log."""
    console = Console(highlight=False)
    if not console.file.isatty():
        yield lambda count: None
        return
    with Live("starting", console=console, auto_refresh=False, transient=True) as live:
        yield lambda count: live.update(f"{count} {unit}", refresh=True)


def write_json(path: Path | None, value: Any) -> None:
    if path:
        files.write_text(path, json.dumps(value, indent=2) + "\n")
