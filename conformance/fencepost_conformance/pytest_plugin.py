"""`pytest --fencepost` adds one test per suite, set up by `[tool.fencepost]`.

pytest loads this module in every run, so the harness is imported lazily.
"""

from contextlib import chdir
from typing import Any

import pytest

lazy from fencepost_conformance import run, settings, suites
lazy from fencepost_conformance.check import check
lazy from fencepost_conformance.errors import SetupError
lazy from fencepost_conformance.reports import text
lazy from fencepost_conformance.results import Report
lazy from fencepost_conformance.settings import Settings


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("fencepost")
    group.addoption("--fencepost", action="store_true", help="add one conformance test per suite")
    group.addoption("--fencepost-seed", metavar="N", help="repeat the run that had this seed")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "fencepost: a Fencepost conformance suite")


@pytest.hookimpl(tryfirst=True)  # before -k, -m and xdist look at the items
def pytest_collection_modifyitems(
    session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
) -> None:
    if not config.getoption("fencepost"):
        return
    try:
        given = settings.load(config.rootpath, {"seed": config.getoption("fencepost_seed")})
        if not (names := given.suites):
            with chdir(config.rootpath), given.server() as dsn:
                names = run.offered(given, dsn)
    except SetupError as error:
        raise pytest.UsageError(f"fencepost: {error}") from None
    for name in names:
        one = given.model_copy(update={"suites": [name]})
        items.append(SuiteItem.from_parent(session, name=name, nodeid=f"fencepost::{name}", settings=one))


class SuiteItem(pytest.Item):
    def __init__(self, *, settings: Settings, **node: Any) -> None:
        super().__init__(**node)
        self._settings = settings
        self.add_marker("fencepost")

    def runtest(self) -> None:
        settings = self._settings
        try:
            with chdir(self.config.rootpath), settings.server() as dsn:
                result = check(suites.load(self.name), dsn, settings)
                # A common requirement may be listed for another suite's sake, which this test cannot see.
                fixed = [name for name in run.fixed(settings, [result]) if not name.startswith("GEN-")]
        except SetupError as error:
            raise pytest.fail.Exception(text.printable(f"fencepost: {error}"), pytrace=False) from None
        report = Report([result], settings.seed, fixed)
        said = f"{text.outcome(result, settings.command)}\n{text.verdict(report)}"
        if report.verdict != "pass":
            pytest.fail(said, pytrace=False)
        print(said)

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.config.rootpath / "pyproject.toml", 0, f"fencepost {self.name}"
