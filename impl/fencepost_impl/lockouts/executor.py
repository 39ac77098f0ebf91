"""Start and end lockouts, as audited commands."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from fencepost_impl.clock import CLOCK
from fencepost_impl.commands import Abort, Committed, Coordinator, Handle, Pending, Reason, Receipt, Stuck
from fencepost_impl.commands.coordinator import KeyRetired
from fencepost_impl.commands.resolver import allows
from fencepost_impl.counters.windows import Meter
from fencepost_impl.errors import OutcomeUnknown, Refused, Unavailable
from fencepost_impl.lockouts import history
from fencepost_impl.lockouts.enforcement import CountersWithLockouts
from fencepost_impl.lockouts.history import Lockout
from fencepost_impl.migrations.runner import needs_tables
from fencepost_impl.session import Session
from fencepost_impl.transaction import Database, Statement, Transactions
from fencepost_spec.commands import Code
from fencepost_spec.lockouts import Change, Settings, lockable

_MICROSECOND = timedelta(microseconds=1)

_EPOCH = "SELECT epoch FROM fencepost.admin_epochs WHERE tenant = %s AND actor = %s"
_ADMISSION = f"SELECT EXISTS (SELECT FROM fencepost.commands WHERE id = %s), ({_EPOCH}), clock_timestamp()"
_RAISE_EPOCH = """
    INSERT INTO fencepost.admin_epochs AS e (tenant, actor) VALUES (%s, %s)
    ON CONFLICT (tenant, actor) DO UPDATE SET epoch = e.epoch + 1 RETURNING epoch"""


def raise_epoch(transactions: Transactions, tenant: str, actor: str) -> int:
    """Call it when an administrator is appointed, and whenever their permissions change.

    It defeats their changes that are in flight. Pass a `CallerTransaction` to commit it with your own change.
    """
    with transactions.transaction() as tx:
        return int(tx.commit(Statement(_RAISE_EPOCH, [tenant, actor]))[0].value)


class _Admission(NamedTuple):
    """What held just before the policy said yes."""

    epoch: int | None
    at: datetime


class Lockouts:
    """`admission` says who may make a change, and `disclosure` who may learn what became of it."""

    def __init__(
        self,
        database: Database,
        coordinator: Coordinator,
        counters: CountersWithLockouts,
        *,
        admission: Callable[[Change], bool],
        disclosure: Callable[[Change], bool],
        max_duration: timedelta,
        admission_ttl: timedelta = timedelta(seconds=20),
    ) -> None:
        if not isinstance(counters, CountersWithLockouts):
            raise TypeError("plain Counters would ignore these lockouts; use CountersWithLockouts")
        self._database = database
        self._coordinator = coordinator
        self._counters = counters
        self._admission = admission
        self._disclosure = disclosure
        self._settings = Settings(
            max_duration_us=max_duration // _MICROSECOND, admission_ttl_us=admission_ttl // _MICROSECOND
        )

    def change(self, change: Change) -> Receipt | Pending | Stuck:
        """Make the change, unless its ID has been used, and disclose the outcome."""
        self._validate(change)
        with needs_tables(["lockouts"]):
            (found,) = self._database.read(Statement(_ADMISSION, [change.id, change.tenant, change.actor]))
        exists, epoch, now = found.rows[0]
        if exists:
            return self.recover(change)
        if not allows(self._admission, change):
            raise Refused(Code.FORBIDDEN)
        self._run(change, _Admission(epoch, now))
        try:
            return self.recover(change)
        except Unavailable as error:
            raise OutcomeUnknown(
                "the change may have been made, but its outcome could not be read"
            ) from error

    def recover(self, change: Change) -> Receipt | Pending | Stuck:
        """What became of the change. One that was left pending is aborted once its lease has ended."""
        self._validate(change)
        command = change.command
        outcome = self._coordinator.recover(command.scope, lambda _: self._disclosure(change))
        if isinstance(outcome, Committed) and not self._coordinator.matches(command):
            raise Refused(Code.FORBIDDEN)
        return outcome

    def current(self, tenant: str, operation: str, user: str) -> dict[str, int | None] | None:
        """The lockout's latest row, or None at version 0. It asks no policy, so ask yours first.

        Raises `Unavailable` if the counter keys do not fit the key history, since they could miss the row.
        """
        meter = Meter(self._counters.keys, tenant, operation, [("subject", user)])
        with needs_tables(["lockouts"]):
            lockout = history.current(self._database, meter)
        return lockout.snapshot() if lockout else None

    def _validate(self, change: Change) -> None:
        if (change.duration_us or 0) > self._settings.max_duration_us:
            raise Refused(Code.INVALID, f"duration_us may be at most {self._settings.max_duration_us}")
        if not lockable(change.operation, self._counters.settings):
            raise Refused(Code.INVALID, f"nobody can be locked out of {change.operation}")

    def _run(self, change: Change, admission: _Admission) -> None:
        """Only the disclosure policy may tell the caller of a conflict or any other outcome."""
        try:
            handle = self._coordinator.reserve(change.command, take_over=False)
            if isinstance(handle, Handle):
                self._coordinator.work(handle, partial(self._apply, change, admission))
        except KeyRetired:
            pass
        except Refused as refusal:
            if refusal.code not in (Code.CONFLICT, Code.LEASE_LOST):
                raise

    def _apply(self, change: Change, admission: _Admission, session: Session) -> dict[str, int | None]:
        meter = Meter(self._counters.keys, change.tenant, change.operation, [("subject", change.user)])
        _, epoch, *locked, found, clock = session.run(
            history.guard(change.tenant, change.operation, change.user, shared=False),
            Statement(f"{_EPOCH} FOR SHARE", [change.tenant, change.actor]),
            *meter.lock(),
            history.read_latest(meter),
            CLOCK,
        )
        counters, now = meter.locked(locked), clock.value
        if epoch.value is None or epoch.value != admission.epoch:
            raise Abort(Reason.DENIED)
        if counters.fit is None:
            raise Abort(Reason.CONFLICT)
        if now >= admission.at + self._settings.admission_ttl_us * _MICROSECOND:
            raise Abort(Reason.DENIED)
        lockout = _next_version(change, history.latest(found), now)

        window = counters.windows["subject"]
        if window.is_new:
            window = window.restarted(now, self._counters.settings.credential.window_us * _MICROSECOND)
        session.run(*meter.save(counters, {"subject": window}), *history.add(window.root, change.id, lockout))
        return lockout.snapshot()


def _next_version(change: Change, current: Lockout | None, now: datetime) -> Lockout:
    version = current.version if current else 0
    if version != change.expected_version:
        raise Abort(Reason.CONFLICT)
    if change.duration_us is not None:  # a start
        if current and current.in_force(now):
            raise Abort(Reason.CONFLICT)
        return Lockout(version + 1, now, now + change.duration_us * _MICROSECOND, None)
    assert current, "an end expects a version of at least 1"
    if current.ended:
        raise Abort(Reason.CONFLICT)
    return current._replace(version=version + 1, ended=now)
