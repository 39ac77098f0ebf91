"""What no step may do to a lockout, or in spite of one."""

from collections.abc import Iterator

from fencepost_model.commands.state import State
from fencepost_model.lockouts.state import Tables, Target
from fencepost_spec.counters import PARTICIPANT


def history_only_grows(before: Tables, after: Tables) -> Iterator[str]:
    """Versions rise by one, so of two racers for a version at most one commits."""
    for target, old in before.histories.items():
        if after.histories.get(target, ())[: len(old)] != old and not after.closed.issuperset(old):
            yield "LCK-18"
    for history in after.histories.values():
        if [row.version for row in history] != list(range(1, len(history) + 1)):
            yield "LCK-12"


def each_committed_change_has_one_row(name: str, state: State) -> Iterator[str]:
    changes = [id_ for id_, row in state.commands.items() if name in row.plan and row.state == "committed"]
    rows = [row.command for row in state.tables[name].rows]
    if sorted(changes) != sorted(rows):
        yield "LCK-18"


def nothing_commits_under_a_lockout(tables: Tables, before: State, after: State) -> Iterator[str]:
    """The state holds no clock, but a lockout that outlasts the lease was surely in force at the commit."""
    for command in after.outbox.keys() - before.outbox.keys():
        row = after.commands[command]
        target = Target(row.scope.tenant, row.scope.operation, row.scope.user or "")
        lockout, charge = tables.current(target), after.tables[PARTICIPANT].charges.get(command)
        if charge and target.subject in charge.snapshots and lockout and lockout.in_force(row.lease_end - 1):
            yield "LCK-03"


def broken(name: str, before: State, after: State) -> Iterator[str]:
    yield from history_only_grows(before.tables[name], after.tables[name])
    yield from each_committed_change_has_one_row(name, after)
    yield from nothing_commits_under_a_lockout(after.tables[name], before, after)
