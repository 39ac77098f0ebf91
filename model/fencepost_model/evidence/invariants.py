"""What no step may do to records and attempts. Only `damage` is excused, for what it touched."""

from collections import Counter
from collections.abc import Iterator

from fencepost_model.commands.state import State
from fencepost_model.counters.model import COUNTING
from fencepost_model.evidence.state import TABLES, Record, Tables, in_use, tables
from fencepost_spec.evidence import COUNTED_AS, TERMINAL, Kind
from fencepost_spec.evidence import State as Is

_MOVES = {
    Is.ISSUED: (Is.RESERVED, Is.EXPIRED, Is.REVOKED),
    Is.RESERVED: (Is.FINALIZED, Is.RELEASED, Is.REVOKED),
}
_WHILE_CONSUMER_IS = {
    "pending": ((Is.RESERVED, Is.REVOKED), "EVI-39"),
    "committed": ((Is.FINALIZED,), "EVI-36"),
    "aborted": ((Is.RELEASED, Is.REVOKED), "EVI-39"),
}


def a_record_exists_exactly_when_its_issuer_committed(state: State) -> Iterator[str]:
    committed = {id_: row for id_, row in state.commands.items() if row.state == "committed"}
    issuers = {id_ for id_, row in committed.items() if TABLES in row.plan and not row.pruned}
    if not issuers <= tables(state).records.keys() <= committed.keys():
        yield "EVI-03"


def one_consumer_for_ever(before: Tables, after: Tables) -> Iterator[str]:
    for id_, old in before.records.items():
        if old.consumer and id_ in after.records and after.records[id_].consumer != old.consumer:
            yield "EVI-29"


def a_record_follows_its_consumer(state: State) -> Iterator[str]:
    """Finalized exactly when that committed, released exactly when it aborted, and at its generation."""
    for id_, record in tables(state).records.items():
        row = state.commands.get(record.consumer or "")
        if not row:
            if record.consumer or record.state not in (Is.ISSUED, Is.EXPIRED, Is.REVOKED):
                yield "EVI-28"
        elif id_ not in tables(state).tampered:
            allowed, requirement = _WHILE_CONSUMER_IS[row.state]
            if record.state not in allowed:
                yield "EVI-36" if record.state == Is.FINALIZED else requirement
            if record.generation != row.generation:
                yield "EVI-34"


def every_effect_is_paid_for(state: State) -> Iterator[str]:
    """A committed command has finalized one record of each kind in its plan."""
    records = tables(state).records.values()
    spent = Counter((r.consumer, r.facts.kind) for r in records if r.state == Is.FINALIZED)
    for id_, row in state.commands.items():
        if (
            row.state == "committed"
            and not row.pruned
            and any(spent[id_, kind] != (kind in row.plan) for kind in Kind)
        ):
            yield "EVI-36"


def records_only_move_forward(before: Tables, after: Tables) -> Iterator[str]:
    for id_, old in before.records.items():
        new = after.records.get(id_)
        if not new:
            continue
        if new.facts != old.facts or new.state not in (old.state, *_MOVES.get(old.state, ())):
            yield "EVI-51"
        elif new.overwritten != old.overwritten and before.tampered == after.tampered:
            yield from _only_erased(old, new)


def only_dead_records_go(before: State, after: State) -> Iterator[str]:
    for id_ in tables(before).records.keys() - tables(after).records.keys():
        record = tables(before).records[id_]
        commands = (after.commands[each] for each in (id_, record.consumer) if each)
        if record.state not in TERMINAL or not all(row.pruned for row in commands):
            yield "EVI-55"


def _only_erased(old: Record, new: Record) -> Iterator[str]:
    if new.overwritten != old.overwritten | {"response": None}:
        yield "EVI-51"
    elif new.state not in TERMINAL:
        yield "EVI-50"


def counts_are_the_attempts(state: State) -> Iterator[str]:
    """Each attempt is counted once, and phone evidence rests on one."""
    held, windows = tables(state), COUNTING.tables(state).store.windows
    charges = (*held.pruned, *(attempt.snapshots for attempt in held.attempts.values()))
    made = Counter((counter, w.start) for snapshots in charges for counter, w in snapshots.items())
    for counter, window in windows.items():
        if str(counter.owner[1]).startswith(COUNTED_AS) and window.count != made[counter, window.start]:
            yield "EVI-17"
    if sum(record.facts.kind == Kind.PHONE_RESET for record in held.records.values()) > len(charges):
        yield "EVI-16"


def no_retired_key_is_in_use(before: State, after: State) -> Iterator[str]:
    if not tables(after).tampered and tables(after).retired & in_use(after):
        yield "EVI-59" if tables(before).retired == tables(after).retired else "EVI-58"


def broken(before: State, after: State) -> Iterator[str]:
    yield from a_record_exists_exactly_when_its_issuer_committed(after)
    yield from one_consumer_for_ever(tables(before), tables(after))
    yield from a_record_follows_its_consumer(after)
    yield from every_effect_is_paid_for(after)
    yield from records_only_move_forward(tables(before), tables(after))
    yield from only_dead_records_go(before, after)
    yield from counts_are_the_attempts(after)
    yield from no_retired_key_is_in_use(before, after)
