"""The statements that reduce final commands to tombstones, and take a name out of what is kept."""

from collections.abc import Iterable
from datetime import timedelta

from fencepost_impl.commands.rows import TICK
from fencepost_impl.distinct import distinct
from fencepost_impl.transaction import Statement

_FINAL = "state IN ('committed', 'aborted')"
_NAMED = "(scope->>'user' = %(name)s OR scope->>'actor' = %(name)s)"

_OLD = f"""
    SELECT id FROM fencepost.commands
    WHERE {_FINAL} AND lease_end <= (SELECT clock_timestamp() - %s::bigint * interval '1 microsecond')
      AND plan <@ %s::text[]
    ORDER BY lease_end, id LIMIT %s"""
_OLDEST_PLANS = f"""
    SELECT name, count(*)
    FROM (SELECT plan FROM fencepost.commands WHERE {_FINAL} ORDER BY lease_end, id LIMIT %s) AS oldest,
        unnest(plan) AS name
    GROUP BY name"""
# One statement, or a command that became final in between would be in neither part.
# OFFSET 0 keeps the page from being read once for each use.
_PAGE_AND_PENDING = f"""
    SELECT
        page.ids,
        ARRAY(SELECT unnest(plan) FROM fencepost.commands WHERE id = ANY(page.ids)),
        (SELECT count(*) FROM fencepost.commands
         WHERE state = 'pending' AND scope->>'tenant' = %(tenant)s AND {_NAMED})
    FROM (SELECT ARRAY(
        SELECT id FROM fencepost.audit WHERE scope->>'tenant' = %(tenant)s AND {_NAMED}
        ORDER BY id LIMIT %(limit)s) AS ids OFFSET 0) AS page"""
_LOCK = "SELECT FROM fencepost.commands WHERE id = ANY(%s::text[]) ORDER BY id FOR UPDATE"
_BURY = f"""
    UPDATE fencepost.commands
    SET state = 'tombstone', scope = NULL, plan = NULL, key_version = NULL, fingerprint = NULL,
        generation = NULL, lease_end = NULL, result = NULL, reason = NULL, finished_at = NULL
    WHERE id = ANY(%s::text[]) AND {_FINAL}"""
_WITHOUT_NAME = """scope || jsonb_build_object(
    'user', nullif(scope->>'user', %(name)s), 'actor', nullif(scope->>'actor', %(name)s))"""
# In order of ID, as a drain locks events.
_UNNAME_EVENTS = f"""
    UPDATE fencepost.outbox SET scope = {_WITHOUT_NAME}
    WHERE id IN (SELECT id FROM fencepost.outbox WHERE id = ANY(%(ids)s::text[]) ORDER BY id FOR UPDATE)"""
# Only anonymising changes an audit record, and it has locked the record's command.
_UNNAME_AUDIT = f"""
    UPDATE fencepost.audit SET scope = {_WITHOUT_NAME} WHERE id = ANY(%(ids)s::text[]) AND {_NAMED}"""

KEYS_IN_USE = Statement(f"SELECT {distinct('fencepost.commands', 'key_version')}")


def old(keep: timedelta, participants: Iterable[str], limit: int) -> Statement:
    return Statement(_OLD, [keep // TICK, list(participants), limit])


def oldest_plans(limit: int) -> Statement:
    return Statement(_OLDEST_PLANS, [limit])


def named(tenant: str, name: str, limit: int) -> Statement:
    """The page's IDs, the participants in their plans, and how many pending commands have the name."""
    return Statement(_PAGE_AND_PENDING, {"tenant": tenant, "name": name, "limit": limit})


def lock(ids: list[str]) -> Statement:
    return Statement(_LOCK, [ids])


def bury(ids: list[str]) -> Statement:
    return Statement(_BURY, [ids])


def unname(ids: list[str], name: str) -> list[Statement]:
    return [Statement(sql, {"ids": ids, "name": name}) for sql in (_UNNAME_EVENTS, _UNNAME_AUDIT)]
