"""Mutants of the guards in the implementation's Python."""

import ast
import copy
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fencepost_conformance import bugs
from fencepost_conformance.driver import DriverCommand
from fencepost_conformance.mutants import mutant_id

_SHIFTS: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_MISUSE = ("ValueError", "TypeError", "RuntimeError")
_WATCHER = """
import builtins
log = open({path!r}, "ab", buffering=0)
def watch(guard, outcome):
    log.write(f"{{guard}} {{bool(outcome)}}\\n".encode())
    return outcome
builtins._watch = watch
"""


@dataclass(frozen=True)
class GuardMutant:
    file: str
    line: int
    id: str
    change: str
    source: str  # the whole file, mutated
    outcomes: tuple[bool, ...]  # of the real guard, where this one could decide otherwise

    @property
    def marks(self) -> set[str]:
        return {f"{self.file}:{self.line} {outcome}" for outcome in self.outcomes}

    def __str__(self) -> str:
        return f"{self.change}, at {self.file}:{self.line}"


def mutants_of(root: Path, file: Path) -> Iterator[GuardMutant]:
    tree, name = ast.parse(file.read_text(encoding="utf-8")), file.relative_to(root).as_posix()
    for function, guard in _guards(tree):
        test = guard.test
        for mutated, outcomes in _weakened(test):
            change = f"`{ast.unparse(test)}` becomes `{ast.unparse(mutated)}`"
            guard.test = mutated
            source = ast.unparse(tree)
            guard.test = test
            yield GuardMutant(
                name, guard.lineno, mutant_id("py", name, function, change), change, source, outcomes
            )


@contextmanager
def watched(root: Path, files: Iterable[Path]) -> Iterator[tuple[DriverCommand, Callable[[], set[str]]]]:
    """A driver that notes how these files' guards come out, and a function that collects the new marks."""
    with tempfile.NamedTemporaryFile("r") as log:
        sources = {"__init__.py": _WATCHER.format(path=log.name)}
        for file in files:
            tree, name = ast.parse(file.read_text(encoding="utf-8")), file.relative_to(root).as_posix()
            for _, guard in list(_guards(tree)):
                place = ast.Constant(f"{name}:{guard.lineno}")
                guard.test = ast.Call(ast.Name("_watch"), [place, guard.test], [])
            sources[name] = ast.unparse(tree)
        with bugs.patched(sources) as driver:
            yield driver, lambda: set(log.read().splitlines())


def _guards(tree: ast.AST) -> Iterator[tuple[str, ast.If]]:
    """Each with its function's name, which gains a quote for every earlier guard of the same text there."""
    met: set[ast.If] = set()
    alike: Counter[tuple[str, str]] = Counter()
    for function in (node for node in ast.walk(tree) if isinstance(node, _FUNCTIONS)):
        for node in ast.walk(function):
            if isinstance(node, ast.If) and node not in met and not _stops_misuse(node):
                met.add(node)
                alike[key := (function.name, ast.unparse(node.test))] += 1
                yield function.name + "'" * (alike[key] - 1), node


def _stops_misuse(guard: ast.If) -> bool:
    """A check on the programmer's own arguments, which no call in a driver's protocol can fail."""
    first = guard.body[0]
    return (
        isinstance(first, ast.Raise) and first.exc is not None and ast.unparse(first.exc).startswith(_MISUSE)
    )


def _weakened(test: ast.expr) -> Iterator[tuple[ast.expr, tuple[bool, ...]]]:
    """The guard never fires; it loses one operand; or one comparison moves its boundary."""
    # A guard that calls or assigns may matter for that, whichever way it comes out.
    pure = not any(isinstance(node, ast.Call | ast.NamedExpr) for node in ast.walk(test))
    yield ast.Constant(False), (True,) if pure else (True, False)
    if isinstance(test, ast.BoolOp):
        for dropped in test.values:
            rest = [value for value in test.values if value is not dropped]
            outcomes = (isinstance(test.op, ast.Or),) if pure else (True, False)
            yield ast.BoolOp(test.op, rest) if len(rest) > 1 else rest[0], outcomes
    for index, node in enumerate(ast.walk(test)):
        for place, operator in enumerate(node.ops if isinstance(node, ast.Compare) else ()):
            if shifted := _SHIFTS.get(type(operator)):
                changed = copy.deepcopy(test)
                comparison = list(ast.walk(changed))[index]
                assert isinstance(comparison, ast.Compare)
                comparison.ops[place] = shifted()
                yield changed, (True, False)
