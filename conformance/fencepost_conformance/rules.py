"""The common requirements that show on the wire and not in answers."""

import base64
from collections.abc import Iterable
from functools import cache, lru_cache

from fencepost_conformance import events
from fencepost_conformance.errors import Violation
from fencepost_conformance.wire import sql


class WireRules:
    def __init__(self, asks_in_transaction: Iterable[str]) -> None:
        self._asks_in_transaction = set(asks_in_transaction)
        self.exercised: set[str] = set()
        self.in_transaction: set[int] = set()  # actors whose caller has a transaction open
        self._open: dict[int, events.Started] = {}
        self._faulted: set[int] = set()

    def see(self, event: events.Event) -> None:
        match event:
            case events.Ran():
                for statement in event.statements:
                    if not statement.late and statement.call in self._open:
                        self._ran(statement, self._open[statement.call])
            case events.Started():
                self._open[event.call] = event
            case events.Faulted():
                self._fault(event)
            case events.Asked() if event.name not in self._asks_in_transaction:
                self._outside(event.nested, self._open[event.call], f"asked {event.name}")
            case events.Answered():
                self._answered(event, self._open.pop(event.call))

    def _ran(self, statement: events.Statement, call: events.Started) -> None:
        if call.skew_us:
            self.exercised.add("GEN-05")
        if statement.committed and len(self._open) > 1:
            self.exercised.add("GEN-01")
        if statement.store != "postgres":
            self._outside(statement.nested, call, f"sent {statement.text} to {statement.store}")
            return
        if statement.blocked_by:
            self.exercised.add("GEN-06")
            if self.in_transaction.intersection(statement.blocked_by):
                self.exercised.add("GEN-12")
        # A caller that locks rows in any order it likes can deadlock anybody.
        if statement.result == events.DEADLOCK and not self.in_transaction:
            raise _broken("GEN-06", call, f"deadlocked at {statement.text}", "locks taken in one order")
        if statement.committed:
            self.exercised.add("GEN-08")
        if sql.sets_session_timeout(statement.text) and not call.private and call.op != "begin":
            raise _broken("GEN-08", call, f"ran {statement.text}", "SET LOCAL")
        inside = call.private and call.op not in ("commit", "rollback")
        if inside and statement.ended and not statement.result.startswith("error"):
            raise _broken(
                "GEN-11", call, f"ended a transaction with {statement.text}", "the caller ending it"
            )

    def _outside(self, nested: bool, call: events.Started, what: str) -> None:
        self.exercised.add("GEN-09")
        if nested and not call.private:
            raise _broken("GEN-09", call, f"{what} with a transaction open", "ending the transaction first")

    def _fault(self, event: events.Faulted) -> None:
        self._faulted.add(event.call)
        if event.fault == "crash":
            del self._open[event.call]
            self.in_transaction.discard(event.actor)
        elif event.at_commit and event.fault == "lost_reply":
            self.exercised.add("GEN-03")
        elif event.at_commit:
            self.exercised.add("GEN-02")

    def _answered(self, event: events.Answered, call: events.Started) -> None:
        if call.op == "begin" and "ok" in event.answer:
            self.in_transaction.add(event.actor)
        elif call.op in ("commit", "rollback"):
            self.in_transaction.discard(event.actor)
        self.exercised.add("GEN-07" if event.call in self._faulted else "GEN-04")
        if event.left_open and event.actor not in self.in_transaction:
            raise _broken(
                "GEN-07", call, "answered with its transaction still open", "COMMIT or ROLLBACK first"
            )


def _broken(requirement: str, call: events.Started, what: str, allowed: str) -> Violation:
    return Violation(requirement, f"{call.op} (call {call.call}) {what}", (allowed,))


def check_secrets(secrets: Iterable[str], sent: bytes, logged: bytes) -> None:
    # Each search is a pass over the traffic. Most of that repeats itself, and many secrets begin alike.
    distinct = b"\0".join({*sent.split(b"\0"), *logged.split(b"\0")})
    may_begin = cache(lambda start: b"\0" in start or start in distinct)
    for secret in secrets:
        for spelling in _spellings(secret.encode(errors="surrogatepass")):
            if may_begin(spelling[:10]) and (spelling in sent or spelling in logged):
                where = "sent to a store" if spelling in sent else "written to standard error"
                raise Violation(
                    "GEN-10", f"the planted secret {secret!r} was {where}", ("a keyed digest of it",)
                )


@lru_cache(maxsize=1024)
def _spellings(secret: bytes) -> set[bytes]:
    found = {secret, secret.hex().encode(), secret.hex().upper().encode()}
    for offset in range(3):  # base64 depends on where in a group of three bytes the secret starts
        whole_groups = secret[offset:][: (len(secret) - offset) // 3 * 3]
        if len(whole_groups) >= 9:  # anything shorter could turn up by chance
            found |= {base64.b64encode(whole_groups), base64.urlsafe_b64encode(whole_groups)}
    return found
