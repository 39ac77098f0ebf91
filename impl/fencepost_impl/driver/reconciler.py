"""The reconciler suite's calls. The provider's functions are asks."""

import os
import threading
from datetime import timedelta
from functools import cache, partial
from typing import Any

import httpx

from fencepost_impl.driver import Actor, Args, issuance
from fencepost_impl.issuance import Record, Submission
from fencepost_impl.reconciler import (
    PolicyDenied,
    RecoveryWorker,
    Session,
    ensure_recovery_worker_schema,
    reconcile_recovery_anchor,
    trusting,
)
from fencepost_impl.reconciler.gateway import TransportFactory
from fencepost_impl.reconciler.schema import FLAGS
from fencepost_impl.transaction import Statement
from fencepost_spec.issuance import TABLE
from fencepost_spec.reconciler import CA_VARIABLE, DEFAULT_READ_URL, PORT_VARIABLE

_PUBLICATIONS = "driver_publications"
_OBSERVE = f"""
SELECT (SELECT phase FROM {TABLE} WHERE request_id = %(id)s),
    ARRAY(SELECT transaction_hash FROM {_PUBLICATIONS} WHERE request_id = %(id)s),
    (SELECT reason FROM {FLAGS} WHERE request_id = %(id)s)"""


def setup(actor: Actor) -> None:
    ensure_recovery_worker_schema(actor.pool)
    actor.database.write(
        Statement(f"CREATE TABLE IF NOT EXISTS {_PUBLICATIONS} (request_id text, transaction_hash text)")
    )


class Calls(issuance.Calls):
    def reset(self, args: Args) -> None:
        tables = (TABLE, FLAGS, _PUBLICATIONS)
        self._actor.database.write(*(Statement(f"DELETE FROM {table}") for table in tables))

    def reconcile(self, args: Args, **options: Any) -> Any:
        url = _url(args.get("readUrl", DEFAULT_READ_URL))
        found = reconcile_recovery_anchor(args["record"], url, **{"transport": _transport(), **options})
        return {"kind": found.kind, "receipt": found.receipt} if found.receipt else {"kind": found.kind}

    def reconcile_within(self, args: Args) -> Any:
        return self.reconcile(args, budget=timedelta(milliseconds=args["ms"]))

    def reconcile_and_cancel(self, args: Args) -> Any:
        cancel = threading.Event()
        if not args["ms"]:
            cancel.set()
        timer = threading.Timer(args["ms"] / 1000, cancel.set)
        timer.start()
        try:
            return self.reconcile(args, cancel=cancel)
        finally:
            timer.cancel()

    def reconcile_until(self, args: Args) -> Any:
        cancel = threading.Event()
        return self.reconcile(args, cancel=cancel, transport=partial(_Cancelling, cancel, args["requests"]))

    def work(self, args: Args) -> Any:
        turn = self._worker(args).turn()
        return turn and {"requestId": turn.request_id, "outcome": turn.outcome}

    def run(self, args: Args) -> None:
        self._worker(args).run(_StopAtAPause())

    def observe(self, args: Args) -> Any:
        (found,) = self._actor.database.read(Statement(_OBSERVE, {"id": args["requestId"]}))
        return dict(zip(("phase", "publications", "flag"), found.rows[0], strict=True))

    def _worker(self, args: Args) -> RecoveryWorker:
        provider = _Provider(self._actor, args["publish"])
        return RecoveryWorker(self._actor.pool, provider, _url(DEFAULT_READ_URL), transport=_transport())


class _StopAtAPause(threading.Event):
    def wait(self, timeout: float | None = None) -> bool:
        self.set()
        return True


class _Cancelling(httpx.AsyncBaseTransport):
    def __init__(self, cancel: threading.Event, requests: int) -> None:
        self._inner, self._cancel, self._left = _transport()(), cancel, requests

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        response = await self._inner.handle_async_request(request)
        self._left -= 1
        if not self._left:
            self._cancel.set()
        return response

    async def aclose(self) -> None:
        await self._inner.aclose()


class _Provider:
    def __init__(self, actor: Actor, publishing: str) -> None:
        self._actor = actor
        self._publishing = publishing

    def _ask(self, question: str, record: Record, **more: Any) -> Any:
        reply = self._actor.ask(question, {"requestId": record.request_id, **more})
        if reply is None:
            raise ConnectionError(f"no answer to {question}")
        return reply

    def policy(self, record: Record) -> bool:
        return bool(self._ask("policy", record) == "allow")

    def prepare(self, record: Record) -> Any:
        return self._ask("prepare", record)

    def sign(self, record: Record) -> Any:
        assert record.preparation
        return self._ask("sign", record, attestationHash=record.preparation["attestationHash"])

    def broadcast(self, record: Record, submission: Submission) -> None:
        self._ask("broadcast", record, submission=submission)

    def publish(self, record: Record, session: Session) -> None:
        assert record.receipt
        values = [record.request_id, record.receipt["transactionHash"]]
        session.execute(f"INSERT INTO {_PUBLICATIONS} VALUES (%s, %s)", values)
        if self._publishing == "deny":
            raise PolicyDenied
        if self._publishing == "fail":
            raise ConnectionError("publish failed")


def _url(template: str) -> str:
    return template.replace("{port}", os.environ[PORT_VARIABLE])


@cache
def _transport() -> TransportFactory:
    return trusting(os.environ[CA_VARIABLE])
