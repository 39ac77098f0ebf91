"""The stand-in participant of the `commands` suite."""

from fencepost_impl.commands import Abort, Command, Context, Deny, Participant, Phase, Reason, Vote
from fencepost_impl.commands.participant import Writes
from fencepost_impl.errors import Refused
from fencepost_impl.transaction import Statement
from fencepost_spec.commands import Code

WITNESS_TABLE = (
    'CREATE TABLE witness (id text COLLATE "C" PRIMARY KEY, generation int, state text, vote text)'
)
_FAILING = Statement("SELECT 1/0")
_MISBEHAVIOUR = {"fail": [_FAILING], "commit": [Statement("COMMIT")]}


class Witness(Participant):
    name = "witness"

    def charges_probe(self, command: Command) -> bool:
        return bool(command.inputs[self.name].get("counts"))

    def reserve(self, context: Context, command: Command) -> Phase[Writes | Deny]:
        vote = command.inputs[self.name]["vote"]
        write = Statement("INSERT INTO witness VALUES (%s, 1, 'reserved', %s)", [context.scope.id, vote])
        writes = yield from self._write(write, command, "reserve", Refused(Code.REFUSED))
        return Deny(writes) if command.inputs[self.name]["refuse"] == "deny" else writes

    def take_over(self, context: Context, command: Command) -> Phase[Writes]:
        write = Statement("UPDATE witness SET generation = generation + 1 WHERE id = %s", [context.scope.id])
        return self._write(write, command, "take_over", Refused(Code.REFUSED))

    def check(self, context: Context, command: Command) -> Phase[None]:
        refuse = command.inputs[self.name]["refuse"]
        if refuse == "check":
            raise Abort(Reason.DENIED)
        if refuse == "recheck":
            (found,), _ = yield [Statement("SELECT FROM effects WHERE id = %s", [context.scope.id])]
            if found.rowcount:
                raise Abort(Reason.DENIED)

    def finalize(self, context: Context, command: Command) -> Phase[Writes]:
        write = _set_state(context, "finalized")
        writes = yield from self._write(write, command, "finalize", Abort(Reason.DENIED))
        return [*writes, *_MISBEHAVIOUR.get(command.inputs[self.name]["refuse"], ())]

    def vote(self, context: Context) -> Phase[Vote]:
        (found,), _ = yield [Statement("SELECT vote FROM witness WHERE id = %s", [context.scope.id])]
        if found.value == "broken":
            yield [_FAILING]
        return Vote(found.value)  # raises for `error`

    def release(self, context: Context) -> Writes:
        return [_set_state(context, "released")]

    def forget(self, ids: list[str]) -> Writes:
        return [Statement("DELETE FROM witness WHERE id = ANY(%s::text[])", [ids])]

    def _write(self, write: Statement, command: Command, phase: str, refusal: Exception) -> Phase[Writes]:
        yield []  # wait for its turn to decide
        if command.inputs[self.name]["refuse"] == phase:
            yield [write]
            raise refusal
        return [write]


def _set_state(context: Context, state: str) -> Statement:
    return Statement("UPDATE witness SET state = %s WHERE id = %s", [state, context.scope.id])
