"""Compare a history with the ledger, and apply what is pending."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fencepost_impl.errors import Refused, Unavailable
from fencepost_impl.migrations.history import NEEDS, Step, check, known_feature
from fencepost_impl.pipeline import Row
from fencepost_impl.session import script
from fencepost_impl.transaction import Database, Result, Statement, Transaction
from fencepost_spec.migrations import Code

# A step may run for long, and other runners wait it out. The step itself gives up on a busy table soon,
# because the application's queries queue behind a waiting ALTER TABLE.
_LOCK = (
    Statement("SELECT set_config('statement_timeout', '0', true), set_config('lock_timeout', '0', true)"),
    Statement("SELECT pg_advisory_xact_lock(hashtextextended('fencepost.migrations', 0))"),
    Statement("SELECT set_config('lock_timeout', '5s', true)"),
)
# Reads the catalog's tables: to_regclass answers from a cache that an advisory lock does not refresh.
_FIND_LEDGER = Statement("""
    SELECT ledger.oid IS NOT NULL, key.oid IS NOT NULL
    FROM pg_namespace AS schema
    LEFT JOIN pg_class AS ledger ON ledger.relnamespace = schema.oid AND ledger.relname = 'migrations'
    LEFT JOIN pg_constraint AS key ON key.conrelid = ledger.oid AND key.conname = 'fencepost_ledger'
    WHERE schema.nspname = 'fencepost'""")
_READ_LEDGER = Statement("SELECT version, kind, name, checksum FROM fencepost.migrations")
_RECORD = "INSERT INTO fencepost.migrations (version, kind, name, checksum) VALUES (%s, %s, %s, %s)"
_INSTALLED = Statement("SELECT name FROM fencepost.migrations WHERE kind = 'feature'")

_ALREADY_THERE = ("42P06", "42P07", "42701", "42710", "42723")
_NOT_THERE = ("3F000", "42P01", "42703")  # a schema, a table, a column


@dataclass(frozen=True)
class Status:
    applied: list[Step]
    pending: list[Step]


def migrate(
    database: Database, history: Sequence[Step], on_applied: Callable[[Step], object] | None = None
) -> list[Step]:
    """Apply the pending steps, each in its own transaction, and return those that this call applied.

    Safe from any number of processes. After `Unavailable` or `OutcomeUnknown`, call it again.
    """
    check(history)
    applied: list[Step] = []
    while True:
        with database.transaction() as tx:
            found = tx.run(*_LOCK, _FIND_LEDGER)[-1]
            if not _has_ledger(found):
                _create_ledger(tx, schema_exists=found.row is not None)
            pending = _compare(history, tx.run(_READ_LEDGER)[0].rows).pending
            if not pending:
                return applied
            _apply(tx, pending[0])
        applied.append(pending[0])
        if on_applied:
            on_applied(pending[0])
        if len(pending) == 1:
            return applied


def status(database: Database, history: Sequence[Step]) -> Status:
    """Which steps are applied and which pending. Refuses a history as `migrate` would, and writes nothing."""
    check(history)
    (found,) = database.read(_FIND_LEDGER)
    return _compare(history, database.read(_READ_LEDGER)[0].rows if _has_ledger(found) else [])


def installed(database: Database) -> list[str]:
    """The installed features that this program knows, each after the one it needs."""
    (found,) = database.read(_FIND_LEDGER)
    names = {name for (name,) in database.read(_INSTALLED)[0].rows} if _has_ledger(found) else set()
    return [name for name in NEEDS if name in names]


def require(database: Database, *features: str) -> None:
    """Refuse with `not_installed` unless all these features are installed. Call it at start-up."""
    FeatureCheck().run(database.read, {known_feature(name) for name in features})


class FeatureCheck:
    """Refuses a batch whose features are not installed, at the cost of no round trip."""

    def __init__(self) -> None:
        self._seen: set[str] = set()  # features are never removed, so only their presence is kept

    def run(self, send: Callable[..., list[Result]], features: set[str], *batch: Statement) -> list[Result]:
        ledger = [] if features <= self._seen else [_INSTALLED]
        with needs_tables(features):
            results = send(*ledger, *batch)
        if ledger:
            self._seen.update(name for (name,) in results.pop(0).rows)
        if missing := features - self._seen:
            raise _not_installed(missing)
        return results


@contextmanager
def needs_tables(features: Collection[str]) -> Iterator[None]:
    """Report a statement that finds no table as `not_installed`."""
    try:
        yield
    except Unavailable as error:
        if error.sqlstate in _NOT_THERE:
            raise _not_installed(features) from error
        raise


def _not_installed(features: Collection[str]) -> Refused:
    return Refused(Code.NOT_INSTALLED, f"add {', '.join(sorted(features))} to the history and migrate")


def _has_ledger(found: Result) -> bool:
    exists, ours = found.row or (False, False)
    if exists and not ours:
        raise Refused(Code.OBJECT_EXISTS, "fencepost.migrations exists, and this runner did not create it")
    return bool(exists)


def _create_ledger(tx: Transaction, schema_exists: bool) -> None:
    # An administrator may have made the schema for a role that cannot create one.
    schema = [] if schema_exists else [Statement("CREATE SCHEMA fencepost")]
    tx.run(*schema, Statement(Path(__file__).with_name("ledger.sql").read_text("utf-8")))


def _compare(history: Sequence[Step], ledger: Sequence[Row]) -> Status:
    steps = {step.version: step for step in history}
    for version, _, name, _ in ledger:
        if version not in steps:
            raise Refused(Code.STEP_MISSING, f"the history lacks the applied step {version} {name}")
    for version, kind, name, checksum in ledger:
        step = steps.pop(version)
        if (step.kind, step.name) != (kind, name):
            raise Refused(Code.STEP_CHANGED, f"step {step} was applied as the {kind} step {name}")
        if step.checksum != checksum:
            raise Refused(Code.STEP_CHANGED, f"step {step} changed after it was applied; add a new step")
    applied, pending = [step for step in history if step.version not in steps], list(steps.values())
    if pending and applied and pending[0].version < applied[-1].version:
        raise Refused(Code.OUT_OF_ORDER, f"give step {pending[0]} a version above {applied[-1].version}")
    return Status(applied, pending)


def _apply(tx: Transaction, step: Step) -> None:
    try:
        tx.commit(
            Statement(_RECORD, [step.version, step.kind, step.name, step.checksum]),
            script(step.script),
            Statement("SET CONSTRAINTS ALL IMMEDIATE"),  # an error from COMMIT would leave the outcome open
        )
    except Unavailable as error:
        if error.transient:
            raise
        code = Code.OBJECT_EXISTS if error.sqlstate in _ALREADY_THERE else Code.STEP_FAILED
        hint = "; a script cannot begin or end a transaction" if error.sqlstate == "0A000" else ""
        raise Refused(code, f"step {step} was rolled back: {error}{hint}") from None
