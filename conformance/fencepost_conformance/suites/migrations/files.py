"""Tours of histories that are kept in files."""

from collections.abc import Callable

from fencepost_conformance.api import Request
from fencepost_conformance.suites.migrations.calls import app, ledger, migrate, observe
from fencepost_conformance.suites.migrations.choices import AWKWARD_MARK
from fencepost_conformance.suites.migrations.scenarios import Run
from fencepost_model.migrations.scripts import FAILING, create, mark, script
from fencepost_spec.migrations import MAX_VERSION

_SCRIPTS = {
    "db/first.sql": script(mark("first"), create("t")),
    "db/more/v1.2.SQL": script(AWKWARD_MARK),
    "db/bad name.sql": script(mark("bad name")),
    "db/fails.sql": script(mark("fails"), FAILING[0]),
    "outside.sql": script(mark("outside")),
}
_FIRST = '9 = "first.sql"'
_SOUND = ("# a comment", _FIRST, '010 = "velocity"', '"20" = "more/v1.2.SQL"')


def _files(*entries: str, saved: Callable[[str], str] = str, path: str = "db/history.toml") -> Request:
    """`saved` is what an editor does to each file."""
    texts = {"db/history.toml": script(*entries), **_SCRIPTS}
    return Request(
        "migrate_files", {"files": {name: saved(text) for name, text in texts.items()}, "path": path}
    )


def malformed_files(history: Run) -> None:
    """Each has a sound first entry, which must not be applied."""
    keys = (
        "ten",
        "-10",
        "1_0",
        '""',
        '"\u0661\u0660"',
        "10.5",
        "9",
        "09",
        "8",
        str(MAX_VERSION + 1),
        "9" * 5000,
    )
    values = (
        "",
        "10",
        '["commands"]',
        '"billing"',
        '"first"',
        '"outside.sql"',
        '"bad name.sql"',
        '"counters"',
    )
    for entry in (*(f'{key} = "velocity"' for key in keys), *(f"10 = {value}" for value in values), "[10]"):
        history.call(0, _files(_FIRST, entry))
    history.call(0, _files(_FIRST, path="history.toml"))


def files_through_editors(history: Run) -> None:
    """The same steps, however the files were saved, and then as a program would list them."""
    history.call(0, _files())
    history.call(0, _files(*_SOUND))
    for saved in ("\ufeff{}".format, "{} \n\n".format, str.rstrip, lambda text: text.replace("\n", "\r\n")):
        history.call(1, _files(*_SOUND, saved=saved))
    history.call(1, _files(*_SOUND, saved=lambda text: text.replace("'first'", "'edited'")))
    history.call(1, _files(*_SOUND, f'{MAX_VERSION} = "fails.sql"'))
    history.call(2, migrate([*ledger(history), app(30)]))


def progress_before_a_failure(history: Run) -> None:
    """A step can be seen when it is reported, and another runner can go on meanwhile."""
    history.start(0, _files(*_SOUND, '30 = "fails.sql"'))
    history.advance(0, "ask")
    history.call(1, observe("app"))
    history.call(1, _files(*_SOUND[:3]))


TOURS = (malformed_files, files_through_editors, progress_before_a_failure)
