"""What `fencepost explore` searches."""

from functools import partial

from fencepost_conformance.api import Bounds, Simulation
from fencepost_conformance.suites.commands.calls import (
    LEASE,
    anonymise,
    effect,
    execute,
    recover,
    reserve,
    sweep,
)
from fencepost_conformance.suites.evidence import calls, resets
from fencepost_conformance.suites.evidence.calls import COMPLETE, INITIATE
from fencepost_model.commands.state import State
from fencepost_model.evidence.state import tables
from fencepost_spec.evidence import RingName
from fencepost_spec.evidence import State as Is


def _a_sweep_settles_everything(simulation: Simulation[State]) -> bool:
    """No command stays pending, and no record reserved."""
    simulation.move_clock(simulation.now + 2 * LEASE)
    simulation.call(0, sweep())
    state = simulation.state
    held = any(record.state == Is.RESERVED for record in tables(state).records.values())
    return not held and all(row.receipt for row in state.commands.values())


def _issued(simulation: Simulation[State]) -> None:
    simulation.call(0, INITIATE.issue(simulation))


def _reserved(simulation: Simulation[State]) -> None:
    simulation.call(0, INITIATE.issue(simulation, lifetime=calls.SHORT))
    simulation.call(0, reserve(_FIRST))
    simulation.call(0, anonymise())
    simulation.move_clock(simulation.now + LEASE)


def _granted(simulation: Simulation[State]) -> None:
    resets.initiate(simulation, 1)
    for n in (2, 3):
        simulation.call(0, COMPLETE.issue(simulation, n))


_FIRST, _SECOND = INITIATE.consumer(21), INITIATE.consumer(22)
_USES = (
    execute(_FIRST),
    execute(_SECOND, effect("failed")),
    recover(_FIRST),
    calls.revoke(1),
    calls.expire(),
)
_TIDYING = (recover(_FIRST), calls.revoke(1), anonymise(), calls.prune("records"))
_COMPLETIONS = (execute(resets.completion(22, 2)), execute(resets.completion(23, 3, code="wrong")))

within = partial(
    Bounds[State], revive=_a_sweep_settles_everything, progress="EVI-40", max_calls=2, max_clock_moves=1
)

BOUNDS = (
    within(
        about="one phone issuance, made and repeated",
        calls=lambda simulation, actor: [INITIATE.issue(simulation)],
    ),
    within(
        about="one record and two consumers, with recovery, revocation and expiry",
        opening=_issued,
        calls=lambda simulation, actor: _USES,
    ),
    within(
        about="an abandoned reservation that is recovered, revoked, anonymised and pruned",
        opening=_reserved,
        calls=lambda simulation, actor: _TIDYING,
        max_calls=4,
    ),
    within(
        about="one phone issuance, and the retirement of each of its keys",
        calls=lambda simulation, actor: (
            [calls.retire(ring, 1) for ring in RingName] if actor else [INITIATE.issue(simulation)]
        ),
        max_calls=3,
    ),
    within(
        about="two completions that share a grant, one with a wrong code",
        settings={**calls.SETTINGS, **calls.changed_policy(calls.SETTINGS, grant_lifetime_us=calls.LIFETIME)},
        opening=_granted,
        calls=lambda simulation, actor: _COMPLETIONS,
    ),
)
