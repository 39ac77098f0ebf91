"""Prune tombstones and retire token keys. Neither needs a key."""

from collections.abc import Iterator
from datetime import timedelta

from fencepost_impl.captcha.tokens import RING, TokenVoter, site_name
from fencepost_impl.counters.retention import BATCH, Filed, retire
from fencepost_impl.evidence.sweeps import Sweep
from fencepost_impl.transaction import Database
from fencepost_impl.upkeep import Retention, Upkeep
from fencepost_spec.captcha import TOKEN_LIFE_US

_PRUNE = Sweep(
    "captcha_winners",
    "claimed_at",
    least=timedelta(microseconds=TOKEN_LIFE_US),
    feature="captcha",
)
_AT_SITE = "tenant = %(tenant)s AND site = %(operation)s"
_TOMBSTONES = Filed(
    "a token",
    page=f"""
        SELECT max(key_version) <= %(version)s, winner, winner FROM fencepost.captcha_tokens
        WHERE {_AT_SITE} AND winner > %(after)s GROUP BY winner ORDER BY winner LIMIT %(limit)s""",
    start={"after": ""},
)


def prune_tokens(database: Database, keep: timedelta, limit: int = 100) -> list[str]:
    """Forget tokens that every profile has denied as too old for `keep`. Gives their winners' IDs."""
    return _PRUNE.run(database, limit, keep)


def retire_token_key(
    database: Database, tenant: str, provider: str, site: str, version: int, batch: int = BATCH
) -> None:
    """Stop needing a site's oldest token key. From then on a ring may have it or not.

    It reads `batch` winners at a time, and no claim waits for that.
    """
    retire(database, tenant, site_name(provider, site), version, RING, _TOMBSTONES, batch)


def _sweep(database: Database, retention: Retention) -> Iterator[str]:
    yield f"pruned {_PRUNE.exhaust(database, retention.batch, retention.keep)} tokens"


UPKEEP = Upkeep(sweep=_sweep, voters=[TokenVoter()])
