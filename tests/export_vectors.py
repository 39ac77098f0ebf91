"""Writes vectors for the suites that have no recorded original: `python -m tests.export_vectors [SUITE...]`.

Each tour is followed for as long as its calls run one at a time, unharmed, and the model leaves no choice.
The expected answers are the model's. Our driver only supplies the tours with something to run on.
"""

import sys
from dataclasses import replace

from fencepost_conformance import events, suites, trace
from fencepost_conformance.oracle.matching import as_json, map_leaves, spelled
from fencepost_conformance.rig import rig
from fencepost_conformance.search.runner import Runner
from fencepost_conformance.servers.postgres import private_server
from fencepost_conformance.simulation import Simulation
from fencepost_model.core import Anything, Ask, Call, Symbol, freeze, steps_of
from fencepost_spec import protocol
from tests.conformance.general import driver_for
from tests.generated import SPEC

RECORDED = ("issuance", "reconciler")


def whole_calls(history):
    """(Start move, time, replies) for each call, up to the first overlap, fault or outside event."""
    starts = {step.move.id: step.move for step in history.steps if isinstance(step.move, trace.Start)}
    now, running, replies = Simulation.now, None, []
    for event in history.events:
        if isinstance(event, events.Started) and not running and event.op != "begin":
            running, replies = starts[event.call], []
        elif isinstance(event, events.Answered):
            yield running, now, replies
            running = None
        elif isinstance(event, events.Replied):
            replies.append(event.reply)
        elif isinstance(event, events.ClockMoved) and not running:
            now = event.now
        elif not isinstance(event, events.Ran | events.Asked):
            return


def endings(model, state, now, at, replies, asks=(), because=frozenset()):
    """Each (state, answer, questions) that a call may end with, and the requirements on its way."""
    if isinstance(at, Ask):
        if len(asks) == len(replies):
            yield None, because  # another driver could ask what ours did not
            return
        reply = freeze(replies[len(asks)])
        asked = (*asks, frozendict(name=at.name, args=at.args, reply=reply))
        yield from endings(model, state, now, replace(at.then, reply=reply), replies, asked, because)
    elif isinstance(at, Call):
        for step in steps_of(model, state, now, at):
            if not (step.breaks or step.contended):
                yield from endings(
                    model, step.state, now, step.then, replies, asks, because | {*step.because}
                )
    else:
        yield (state, at, asks), because


def vector(suite, history):
    """The steps, and the requirements that they exercise."""
    states, steps, exercised = {suite.model.start(freeze(history.settings))}, [], set()
    symbols, names = {}, {}

    def written(leaf):
        if isinstance(leaf, Symbol):
            symbols[spelled(leaf)] = leaf
            return names.setdefault(leaf, f"${leaf.kind}{len(names) + 1}")
        return "$any" if isinstance(leaf, Anything) else leaf

    for move, now, replies in whole_calls(history):
        args = map_leaves(move.args, lambda leaf: symbols.get(leaf, leaf) if isinstance(leaf, str) else leaf)
        call = Call(move.id, move.actor, move.op, freeze(args))
        found = dict(ending for state in states for ending in endings(suite.model, state, now, call, replies))
        if None in found or len(said := {ending[1:] for ending in found}) != 1 or move.op in suite.optional:
            break
        states, ((answer, asks),) = {ending[0] for ending in found}, said
        step = {"at_us": now, "actor": move.actor, "op": move.op, "args": args}
        step |= ({"asks": asks} if asks else {}) | {"expect": as_json(answer)}
        steps.append(map_leaves(step, written))
        exercised |= frozenset.intersection(*found.values())
    return steps, exercised


def export(name, server):
    suite, lines, covered = suites.load(name), [], set()
    with rig(suite, server, driver_for(name)) as scheduler:
        for number, tour in enumerate(suite.tours(), 1):
            with Runner(suite, scheduler).history() as history:
                tour(history)
            steps, exercised = vector(suite, history)
            if exercised - covered:
                covered |= exercised
                title = getattr(getattr(tour, "func", tour), "__name__", "tour").strip("_<>")
                fields = {
                    "suite": name,
                    "name": f"{number}/{title}",
                    "settings": history.settings,
                    "steps": steps,
                }
                lines.append(protocol.encode(fields) + "\n")
    (SPEC / f"vectors/{name}.jsonl").write_text("".join(lines))
    print(f"{name}: {len(lines)} vectors, {len(covered)} requirements")


if __name__ == "__main__":
    with private_server() as dsn:
        for chosen in sys.argv[1:] or suites.names():
            if chosen not in RECORDED:
                export(chosen, dsn)
