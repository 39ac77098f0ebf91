"""One pass over a record's attempts. Each request to the gateway is an ask."""

import re
from dataclasses import dataclass, replace
from typing import Any

from fencepost_model.issuance.validation import Json, confirmed_attempt, is_valid_record, saved_attempts
from fencepost_model.reconciler.responses import judge
from fencepost_spec import reconciler as spec

_URL = re.compile(r"(?i:https)://(?P<host>[^/?#@:]*)[^/?#@]*(?P<path>/[^?#]*)?")
_CERTIFIED_HOST = "127.0.0.1"  # the one name in the certificate of the harness's gateway


@dataclass(frozen=True)
class Pass:
    record: Json
    waiting: tuple[Json, ...]  # the attempts still to ask about; none once the pass is over
    because: tuple[str, ...]  # the requirements behind its latest move
    path: str = spec.PATH
    left_ms: int = spec.BUDGET_MS
    left_requests: int | None = None  # the response to the last of them cancels it
    limit: str = "REC-18"  # the requirement that ends it when nothing is left
    found: frozenset[str] = frozenset()  # the kinds of Finding so far
    receipt: Json | None = None

    @property
    def kind(self) -> str:
        for decisive in ("confirmed", "revoked"):
            if decisive in self.found:
                return decisive
        return "pending" if self.found and self.found <= set(spec.PENDING_REASONS) else "unavailable"

    @property
    def result(self) -> Json:
        return {"kind": self.kind, "receipt": self.receipt} if self.receipt else {"kind": self.kind}

    @property
    def request(self) -> Json:
        """What the gateway receives next. It reports credentials and cookies among the headers, if sent."""
        context = self.record["input"]["context"]
        body = {name: context[name] for name in ("chainId", "ledgerAddress", "requiredConfirmations")}
        return {
            "method": "POST",
            "path": self.path,
            "headers": {"content-type": "application/json", "cache-control": "no-store"},
            "body": {**body, **self.waiting[0]},
        }

    def after(self, response: Json) -> Pass:
        """`delayMs` is how long the gateway takes over the response, at the least."""
        left_ms = self.left_ms - response.get("delayMs", 0)
        if left_ms <= 0 or self.left_requests == 1:
            return replace(self, waiting=(), because=(self.limit,), found=self.found | {"failed"})
        finding = judge(self.record, self.waiting[0], response)
        is_failure = finding.kind in ("failed", "moved")
        return replace(
            self,
            waiting=() if finding.kind in ("confirmed", "revoked") else self.waiting[1:],
            because=(finding.requirement, "REC-10") if is_failure else (finding.requirement,),
            left_ms=left_ms,
            left_requests=self.left_requests and self.left_requests - 1,
            found=self.found | {finding.kind},
            receipt=finding.receipt,
        )


def begin(record: Any, url: str = spec.DEFAULT_READ_URL) -> Pass:
    if not is_valid_record(record) or record["phase"] not in ("submitted", "confirmed"):
        return Pass(record, (), ("REC-01",))
    parts = _URL.fullmatch(url)
    if not parts:
        return Pass(record, (), ("REC-02",))
    if parts["host"] != _CERTIFIED_HOST:
        return Pass(record, (), ("REC-03",))
    return replace(over(record), path=(parts["path"] or "").rstrip("/") + spec.PATH)


def over(record: Json) -> Pass:
    """For a valid record that is `submitted` or `confirmed`."""
    if confirmed := "receipt" in record and confirmed_attempt(record, record["receipt"]):
        return Pass(record, (confirmed,), ("REC-06", "REC-04"))
    newest_first = saved_attempts(record)[::-1]
    turn = max(0, int(record["attempts"]) - 1) % len(newest_first)
    return Pass(record, newest_first[turn:] + newest_first[:turn], ("REC-05", "REC-04"))
