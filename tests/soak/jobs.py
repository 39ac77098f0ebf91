"""The workload. A job follows from its kind and number, so any worker can race or repeat another's.

Neighbouring numbers share a user, phone number, token or record, more of them than the limit allows.
"""

from contextlib import contextmanager
from datetime import timedelta

import psycopg

from fencepost_impl import upkeep
from fencepost_impl.commands import Aborted, Command, Committed, drain
from fencepost_impl.errors import Unavailable
from fencepost_impl.evidence import COMPLETION, Issued
from fencepost_impl.issuance import TransactionalIssuanceRecoveryStore
from tests import whole_app as whole
from tests.impl.issuance.samples import an_input, lifecycle
from tests.whole_app import LIMIT, TENANT

RETENTION = upkeep.Retention(keep=timedelta(seconds=2), abandon_after=timedelta(seconds=1), batch=20)


def _id(kind, n):
    return f"{kind}-{n:012}"


class Jobs:
    """`note(what, id, value)` must have made a record that outlives this process by the time it returns."""

    KINDS = ("issue", "turn", "order", "counted", "lockout", "phone", "reset", "captcha", "login", "sweep")

    def __init__(self, app, note):
        self._app, self._note = app, note

    def issue(self, n):
        """Half of the requests are left to `turn`. The rest are completed in a transaction of our own."""
        journal, id = self._app.journal, _id("request", n)
        self._saved(journal.reserve(an_input(id)))
        if n % 2 or not (record := journal.claim(id)) or record.phase != "reserved":
            return
        *steps, complete = lifecycle(id)
        for action in steps:
            record = self._saved(journal.advance(record, action))
        with self._transaction() as connection:
            record = TransactionalIssuanceRecoveryStore(connection).advance(record, complete)
            connection.execute(whole.EFFECT, [id, id])
        self._note("published", self._saved(record).request_id)

    def turn(self, n):
        if turn := self._app.worker.turn():
            self._note(turn.outcome.value, turn.request_id)

    def order(self, n):
        self._execute(whole.order(_id("order", n)), f"order-{n}")

    def counted(self, n):
        user = f"user-{n // (LIMIT + 2)}"
        self._execute(whole.password_change(_id("counted", n), user), user)

    def lockout(self, n):
        """Two administrators lock a user out, between two of that user's commands."""
        id, user = _id("lockout", n), f"locked-{n // 4}"
        if n % 4 in (0, 3):
            self._execute(whole.password_change(id, user), user)
        elif isinstance(outcome := self._app.lockouts.change(whole.lockout(id, user)), Committed):
            self._note("locked", user, outcome.result)

    def phone(self, n):
        self._spend("phone_reset", n, *whole.phone_request(_id("phone", n // 2), n // 2 // (LIMIT + 1)))

    def reset(self, n):
        """Two completions, each with clean evidence of its own, present the grant of one initiation."""
        app, number = self._app, 10**9 + n // 2
        asked = whole.phone_request(_id("asking", number), number)
        if not isinstance(clean := app.evidence.issue(*asked), Issued):
            return
        initiation = app.consumer(_id("initiation", number), "phone_reset", *asked, clean)
        self._execute(initiation, f"initiation-{number}")
        grant = app.evidence.disclose(initiation.scope)
        scope, request = whole.phone_request(_id("asking-again", n), number, COMPLETION)
        if isinstance(grant, Issued) and isinstance(clean := app.evidence.issue(scope, request), Issued):
            completion = app.consumer(_id("completion", n), "phone_reset", scope, request, clean)
            context = {"phone": request["context"]["phone"]}
            claim = app.evidence.precheck(completion.scope, "reset_grant", grant.reference, context)
            granted = {"reset_grant": {"claim": claim, "context": context, "code": grant.code}}
            self._execute(
                Command(scope=completion.scope, inputs={**completion.inputs, **granted}), f"grant-{number}"
            )

    def captcha(self, n):
        self._spend("captcha", n, *whole.captcha_request(_id("token", n // 2), n // 4))

    def login(self, n):
        id, subject = _id("login", n), f"subject-{n // (LIMIT + 2)}"
        self._note("attempting", id, subject)
        verdict = self._app.log_in(id, subject)
        self._note("verdict", id, [subject, verdict.windows["subject"].attempts, verdict.allowed])

    def sweep(self, n):
        database = self._app.database
        for line in [*upkeep.sweep(database, RETENTION), *upkeep.status(database)]:
            if line.startswith("commands:") and "is stuck" in line:
                self._note("stuck", line)
        self.deliver()
        self._app.velocity.prune(TENANT)

    def deliver(self):
        return drain(self._app.database, lambda events: [self._note("event", e.scope.id) for e in events])

    def _spend(self, kind, n, scope, request):
        """Two commands present each piece of evidence."""
        issued = self._app.evidence.issue(scope, request)
        if isinstance(issued, Issued):
            self._note(kind, scope.id, issued.reference)
            self._execute(self._app.consumer(_id(kind, n), kind, scope, request, issued), scope.id)

    def _execute(self, command, subject):
        outcome = self._app.execute(command, subject)
        if isinstance(outcome, Committed):
            self._note("committed", command.scope.id, outcome.result)
        elif isinstance(outcome, Aborted):
            self._note("aborted", command.scope.id, outcome.reason.value)

    def _saved(self, record):
        self._note("saved", record.request_id, [record.created_at_ms, record.revision])
        return record

    @contextmanager
    def _transaction(self):
        try:
            with self._app.pool.connection() as connection, connection.transaction():
                yield connection
        except psycopg.OperationalError as error:
            raise Unavailable("our own transaction failed", error.sqlstate) from error
