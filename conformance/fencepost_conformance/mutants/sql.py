"""Mutants of one SQL statement. The proxy swaps them in, so they work on any driver."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sqlglot import exp

from fencepost_conformance.mutants import mutant_id
from fencepost_conformance.search.labels import parse
from fencepost_conformance.wire.channel import Mutation

_SHIFTS: dict[type[exp.Expr], type[exp.Expr]] = {
    exp.LT: exp.LTE,
    exp.LTE: exp.LT,
    exp.GT: exp.GTE,
    exp.GTE: exp.GT,
}


@dataclass(frozen=True)
class SqlMutant:
    statement: str
    change: str
    replacement: str | None  # None keeps the statement, and commits straight after it

    @property
    def id(self) -> str:
        return mutant_id("sql", self.statement, self.replacement or "")

    @property
    def marks(self) -> set[str]:
        return {self.statement}

    @property
    def mutation(self) -> Mutation:
        if self.replacement is None:
            return Mutation(commit_after=frozenset([self.statement]))
        return Mutation({self.statement: self.replacement})

    def __str__(self) -> str:
        return f"{self.change}, in: {self.statement}"


def _text(tree: exp.Expr) -> str:
    return tree.sql(dialect="postgres")


def reprinted(statement: str) -> str | None:
    """The statement as sqlglot writes it. A mutant says something only if this still works."""
    tree = parse(statement)
    return _text(tree) if tree else None


def mutants_of(statement: str) -> Iterator[SqlMutant]:
    if (tree := parse(statement)) is None:
        return
    for index, node in enumerate(tree.walk()):
        for change, edit in _edits(node):
            copy = tree.copy()
            edit(list(copy.walk())[index])
            yield SqlMutant(statement, change, _text(copy))


def takes_rows(statement: str) -> bool:
    """Whether committing early after it could matter."""
    tree = parse(statement)
    locks = "advisory_xact_lock" in statement.lower()
    return bool(tree and (locks or tree.find(exp.Insert, exp.Update, exp.Delete, exp.Lock)))


def _edits(node: exp.Expr) -> Iterator[tuple[str, Callable[[exp.Expr], object]]]:
    if isinstance(node, exp.Lock):
        yield f"drop {_text(node)}", lambda n: n.pop()
        if node.args.get("update"):
            yield f"weaken {_text(node)} to a shared lock", _share
    elif isinstance(node, exp.Order) and isinstance(node.parent, exp.Select):
        yield f"drop {_text(node).strip()}", lambda n: n.pop()
    elif isinstance(node, exp.Anonymous):
        yield from _call_edits(node.name.lower())
    elif isinstance(node, exp.Insert | exp.Update | exp.Delete):
        yield f"skip the {node.key.upper()}", _skip
    elif shifted := _SHIFTS.get(type(node)):
        yield f"shift {_text(node)}", lambda n: n.replace(shifted(this=n.this, expression=n.expression))
    if _is_conjunct(node):
        # Kept under OR TRUE, because its parameters still need their types.
        yield (
            f"drop the condition {_text(node)}",
            lambda n: n.replace(exp.paren(exp.or_(n.copy(), exp.true()))),
        )


def _call_edits(name: str) -> Iterator[tuple[str, Callable[[exp.Expr], object]]]:
    if name == "clock_timestamp":
        yield "read now() for clock_timestamp()", lambda n: n.set("this", "now")
    if name.startswith("pg_advisory_xact_lock"):
        yield f"drop {name}", lambda n: n.set("this", "pg_advisory_unlock")
    if name == "pg_advisory_xact_lock":
        yield f"weaken {name} to a shared lock", lambda n: n.set("this", f"{name}_shared")


def _is_conjunct(node: exp.Expr) -> bool:
    above = node.parent
    while isinstance(above, exp.And):
        above = above.parent
    return isinstance(above, exp.Where) and not isinstance(node, exp.And)


def _share(lock: exp.Expr) -> None:
    lock.set("update", False)
    lock.set("key", None)


def _skip(write: exp.Expr) -> None:
    if not isinstance(write, exp.Insert):
        condition = write.args.get("where")
        write.set("where", exp.Where(this=exp.and_(*([condition.this] if condition else []), exp.false())))
        return
    source = write.expression
    if isinstance(source, exp.Values) and len(source.expressions) == 1:
        source = exp.select(*source.expressions[0].expressions)
    elif not isinstance(source, exp.Select):
        source = exp.select("*").from_(exp.Subquery(this=source, alias="skipped"))
    write.set("expression", source.limit(0))
