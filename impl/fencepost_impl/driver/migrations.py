"""The `migrations` suite."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

from fencepost_impl import migrations
from fencepost_impl.commands import Aborted, Command, Committed, Coordinator, Scope
from fencepost_impl.counters import Counters
from fencepost_impl.driver import Actor, Args
from fencepost_impl.driver.commands import listing
from fencepost_impl.errors import Unavailable
from fencepost_impl.keys import KeyRing
from fencepost_impl.lockouts import CountersWithLockouts
from fencepost_impl.session import script
from fencepost_impl.transaction import Statement

_KEYS = KeyRing({1: b"the migrations suite sends no key"})
_Request = tuple[str, Args, Args, list[str]]  # an operation, its scope, its payload and its dimensions
_PASSWORD: _Request = ("identity.password.change", {"user": "u"}, {}, ["session"])
_COUNTED: dict[str, _Request] = {
    "counters": _PASSWORD,
    "lockouts": _PASSWORD,
    "counters.email_verification": ("identity.email.verification-confirm", {"user": "u"}, {}, ["capability"]),
    "counters.mfa_login_send": (
        "identity.mfa.otp-send",
        {"flow": "f"},
        {"cookie": "c", "factor": "f"},
        ["subject"],
    ),
    "counters.mfa_completion": (
        "identity.mfa.totp-verify",
        {"flow": "f"},
        {"cookie": "c", "code": "1"},
        ["subject", "capability"],
    ),
    "counters.passkey_signup": (
        "identity.passkey.register-options",
        {"flow": "f", "actor_kind": "service"},
        {},
        ["device"],
    ),
}

_APP = "SELECT {}, {}".format(
    listing("SELECT mark FROM app.marks", order='mark COLLATE "C"', value="mark"),
    listing(
        "SELECT tablename FROM pg_tables WHERE schemaname = 'app' AND tablename <> 'marks'",
        order="tablename",
        value="tablename",
    ),
)
_HAS_COUNTERS = "SELECT FROM pg_tables WHERE schemaname = 'fencepost' AND tablename = 'counter_charges'"
_COUNTER_DIGEST = "SELECT md5(string_agg(line, '' ORDER BY line)) FROM ({}) AS lines".format(
    " UNION ALL ".join(
        f"SELECT jsonb_strip_nulls(to_jsonb(t))::text AS line FROM fencepost.counter_{table} AS t"
        for table in ("keys", "windows", "aliases", "charges")
    )
)


def setup(actor: Actor) -> None:
    """Each history starts from `reset`."""


class Calls:
    def __init__(self, actor: Actor, settings: Args) -> None:
        self._database, self._ask = actor.database, actor.ask
        self._plain = Coordinator(actor.database, _KEYS, [Counters(_KEYS)])
        self._enforcing = Coordinator(actor.database, _KEYS, [CountersWithLockouts(_KEYS)])

    def reset(self, args: Args) -> None:
        sql = "DROP SCHEMA IF EXISTS fencepost, app CASCADE;"
        sql += "CREATE SCHEMA app; CREATE TABLE app.marks (mark text NOT NULL);"
        for name in args.get("foreign", ()):
            sql += (
                f"CREATE SCHEMA IF NOT EXISTS fencepost; CREATE TABLE {_a_table_of(name)} (stranger integer);"
            )
        self._database.write(script(sql))

    def migrate(self, args: Args) -> Args:
        return {"applied": _versions(migrations.migrate(self._database, _history(args)))}

    migrate_any = migrate

    def migrate_files(self, args: Args) -> Args:
        with tempfile.TemporaryDirectory() as directory:
            for name, text in args["files"].items():
                file = Path(directory, name)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(text.encode())
            history = migrations.load_history(Path(directory, args["path"]))
        applied = migrations.migrate(
            self._database, history, lambda step: self._ask("applied", {"version": str(step.version)})
        )
        return {"applied": _versions(applied)}

    def history_for(self, args: Args) -> list[Args]:
        history = migrations.features(*args["features"])
        return [{"version": str(step.version), "feature": step.name} for step in history]

    def status(self, args: Args) -> Args:
        status = migrations.status(self._database, _history(args))
        return {"applied": _versions(status.applied), "pending": _versions(status.pending)}

    def require(self, args: Args) -> None:
        migrations.require(self._database, *args["features"])

    def use(self, args: Args) -> None:
        coordinator = self._enforcing if args["feature"] == "lockouts" else self._plain
        outcome = coordinator.execute(
            _command(args["feature"], args["id"]),
            lambda session: session.execute("INSERT INTO app.marks VALUES (%s)", [args["id"]]).rowcount,
        )
        if not isinstance(outcome, Committed):
            raise Unavailable(f"{outcome}: {outcome.error}" if isinstance(outcome, Aborted) else str(outcome))

    def observe(self, args: Args) -> Any:
        if args["what"] == "app":
            marks, tables = self._database.read(Statement(_APP))[0].rows[0]
            return {"marks": marks, "tables": tables}
        if not self._database.read(Statement(_HAS_COUNTERS))[0].rowcount:
            return None
        return self._database.read(Statement(_COUNTER_DIGEST))[0].value


def _history(args: Args) -> list[migrations.Step]:
    return [
        migrations.feature(json.loads(each["version"]), each["feature"])
        if "feature" in each
        else migrations.step(json.loads(each["version"]), each["name"], each["sql"])
        for each in args["history"]
    ]


def _versions(steps: list[migrations.Step]) -> list[str]:
    return [str(step.version) for step in steps]


def _a_table_of(name: str) -> str:
    if name == "ledger":
        return "fencepost.migrations"
    return str(re.findall(r"CREATE TABLE (\S+)", migrations.feature(1, name).script)[0])


def _command(feature: str, word: str) -> Command:
    names: Args = {"id": word.encode().hex().rjust(16, "_"), "tenant": word, "actor": "u"}
    if feature == "commands":
        return Command(scope=Scope(**names, operation="app.mark"))
    operation, scope, payload, dimensions = _COUNTED[feature]
    return Command(
        scope=Scope(**names, operation=operation, **scope),
        payload=payload,
        inputs={"counters": {**dict.fromkeys(dimensions, "x"), "network": "192.0.2.1"}},
    )
