"""What a statement depends on and what it changes, table by table."""

import logging
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import psycopg
import sqlglot
from sqlglot import exp

from fencepost_conformance.wire import sql

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it warns of each statement it cannot read

# Built-in functions that touch no table. The rest of the volatile ones can do anything.
_HARMLESS = """
SELECT array_agg(proname::text) FROM (
    SELECT proname FROM pg_proc GROUP BY proname
    HAVING bool_and(pronamespace = 'pg_catalog'::regnamespace) AND (bool_and(provolatile <> 'v') OR proname IN
        ('clock_timestamp', 'timeofday', 'set_config', 'gen_random_uuid', 'random'))) AS names
"""
_OWN_FUNCTIONS = (
    "SELECT array_agg(proname::text) FROM pg_proc WHERE pronamespace <> 'pg_catalog'::regnamespace"
)
# A plain table shows what a statement does to it, but for the triggers and sequences that its writes set off.
_TABLES = """
SELECT c.relname::text,
    EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND (NOT tgisinternal OR tgdeferrable)),
    EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attidentity <> '')
    OR EXISTS (SELECT FROM pg_attrdef WHERE adrelid = c.oid AND pg_get_expr(adbin, adrelid) LIKE '%nextval%')
FROM pg_class c
WHERE relkind = 'r' AND NOT (relhasrules OR relhassubclass OR relrowsecurity)
  AND relnamespace <> 'pg_catalog'::regnamespace
"""
_FOREIGN_KEYS = """
SELECT child.relname::text, parent.relname::text,
    array(SELECT attname::text FROM pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey))
FROM pg_constraint JOIN pg_class child ON child.oid = conrelid JOIN pg_class parent ON parent.oid = confrelid
"""
_CONTROL = re.compile(r"(BEGIN|START TRANSACTION|SET )[^;]*;?", re.IGNORECASE)

# A resource is a table's rows, by its name; a kind of lock; or one of these.
EVERYTHING = "(everything)"
_SEQUENCES = "(sequences)"
_LOCK = "(lock) "
_SHARED, _EXCLUSIVE = f"{_LOCK}shared advisory", f"{_LOCK}exclusive advisory"
Resources = frozenset[str]


@dataclass(frozen=True)
class Label:
    needs: Resources = frozenset()  # its result, or whether it waits, depends on them
    takes: Resources = frozenset()  # written or locked, which shows when its transaction ends
    shows: Resources = frozenset()  # changed for all to see, at once
    impatient: bool = False  # NOWAIT and SKIP LOCKED notice a lock without waiting for it

    def __or__(self, other: Label) -> Label:
        return Label(
            self.needs | other.needs,
            self.takes | other.takes,
            self.shows | other.shows,
            self.impatient or other.impatient,
        )


OPAQUE = Label(frozenset([EVERYTHING]), frozenset([EVERYTHING]), frozenset([EVERYTHING]))
_NUMBERED = Label(frozenset([_SEQUENCES]), shows=frozenset([_SEQUENCES]))
_FUNCTIONS = {
    "pg_advisory_xact_lock": Label(frozenset([_SHARED, _EXCLUSIVE]), frozenset([_EXCLUSIVE])),
    "pg_advisory_xact_lock_shared": Label(frozenset([_EXCLUSIVE]), frozenset([_SHARED])),
    "nextval": _NUMBERED,
}


def meet(these: Resources, those: Resources) -> bool:
    return bool(these and those) and (EVERYTHING in these | those or not these.isdisjoint(those))


def locks(among: Resources) -> Resources:
    return frozenset(name for name in among if name.startswith((_LOCK, EVERYTHING)))


def rows(among: Resources) -> Resources:
    return frozenset(name for name in among if not name.startswith(_LOCK))


def _locking(table: str, writes: bool = False) -> Label:
    both = frozenset([table, _LOCK + table])
    return Label(both, both if writes else locks(both))


@lru_cache(maxsize=4096)
def parse(text: str) -> exp.Expr | None:
    """The statement's tree, if it is one query or write that sqlglot can read."""
    try:
        tree, *more = sqlglot.parse(text, read="postgres")
    except sqlglot.errors.SqlglotError:
        return None
    known = isinstance(tree, exp.Query | exp.Insert | exp.Update | exp.Delete)
    return tree if known and not more else None


class Labels:
    def __init__(self, database: psycopg.Connection[tuple[Any, ...]]) -> None:
        ((harmless,),), ((own,),) = database.execute(_HARMLESS), database.execute(_OWN_FUNCTIONS)
        self._harmless, self._own = {*harmless, *_FUNCTIONS}, set(own or ())
        self._set_off = {
            name: OPAQUE if triggers else _NUMBERED if numbered else Label()
            for name, triggers, numbered in database.execute(_TABLES)
        }
        self._foreign_keys = database.execute(_FOREIGN_KEYS).fetchall()
        self._known: dict[str, Label] = {}

    def of(self, text: str) -> Label:
        if text not in self._known:
            self._known[text] = self._label(text)
        return self._known[text]

    def _label(self, text: str) -> Label:
        if _CONTROL.fullmatch(text) or text == sql.IMPLICIT_COMMIT or sql.is_bare_end(text):
            return Label()
        if (tree := parse(text)) is None:
            return OPAQUE
        functions = {
            (f.name if isinstance(f, exp.Anonymous) else f.sql_name()).lower()
            for f in tree.find_all(exp.Func)
        }
        unknown = {f.name.lower() for f in tree.find_all(exp.Anonymous)} - self._harmless
        tables = {table.name for table in tree.find_all(exp.Table) if table.name}
        tables -= {cte.alias for cte in tree.find_all(exp.CTE)} - set(self._set_off)
        if unknown or functions & self._own or not tables <= set(self._set_off):
            return OPAQUE
        impatient = any(lock.args.get("wait") is not None for lock in tree.find_all(exp.Lock))
        label = Label(frozenset(tables), impatient=impatient)
        for name in functions & _FUNCTIONS.keys():
            label |= _FUNCTIONS[name]
        for table in tables if tree.find(exp.Lock) else ():
            label |= _locking(table)
        for write in tree.find_all(exp.Insert, exp.Update, exp.Delete):
            target = write.this.find(exp.Table)
            setter = write.args.get("conflict") if isinstance(write, exp.Insert) else write
            assigned = (pair.this for pair in (setter.expressions if setter else ()))
            columns = {name.name.lower() for side in assigned for name in side.find_all(exp.Identifier)}
            label |= self._writing(target.name, None if isinstance(write, exp.Delete) else columns)
        return label

    def _writing(self, table: str, columns: set[str] | None, reached: Resources = frozenset()) -> Label:
        """A write, with what its foreign keys check and cascade to. No `columns` stands for a delete."""
        label = _locking(table, writes=True) | self._set_off.get(table, OPAQUE)
        for child, parent, keys in self._foreign_keys:
            if child == table and columns is not None:
                label |= _locking(parent)
            if parent == table and child not in reached and (columns is None or columns & set(keys)):
                label |= self._writing(child, None, reached | {child})
        return label
