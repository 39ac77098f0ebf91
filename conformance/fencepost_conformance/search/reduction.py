"""Which orders of two calls' steps can differ: dynamic partial-order reduction, with sleep sets.

One transaction sees nothing of another until that one ends; before then it can only wait for it. So two steps
*depend* on each other if one shows something that the other needs. Each run is searched for a step that
depends on the other call's latest, and a later run reverses the two. Two steps that lock rows of one table
count as dependent only once a run has seen one of them wait.
"""

from dataclasses import dataclass, replace

from fencepost_conformance.search.labels import EVERYTHING, Label, locks, meet


@dataclass
class Step:
    """One release of a statement or a question, and the choice that was open just before it."""

    actor: int
    label: Label
    choice: bool  # the other call could have moved instead
    holds: frozenset[str]  # what its transaction had taken before it
    blocked: bool = False
    wakes: bool = False  # it ended the other call's wait
    wanted: bool = False  # a run should let the other call move here
    instead_of: Step | None = None  # the other call's step, which earlier runs took here

    @property
    def needs(self) -> frozenset[str]:
        # What it waited for may be a lock that no label shows.
        return frozenset([EVERYTHING]) if self.blocked else self.label.needs

    def depends_on(self, other: Step) -> bool:
        return any(
            meet(one.label.shows, two.needs) or (two.label.impatient and meet(one.label.takes, two.needs))
            for one, two in ((self, other), (other, self))
        )


def mark_reversals(steps: list[Step]) -> None:
    """Mark where later runs should differ from this one. Drop any end of it that repeats an earlier run."""
    asleep: Step | None = None  # a next step that has been tried from an equivalent point
    sleepers: list[Step | None] = []
    ordered = [-1, -1]  # for each call, the other's last step that must come before its own latest
    for index, step in enumerate(steps):
        if asleep and asleep.actor == step.actor:
            if step.blocked == asleep.blocked:
                del steps[index + 1 :]
                return
            asleep = None
        asleep = step.instead_of or asleep
        sleepers.append(asleep)
        if asleep and step.depends_on(asleep):
            asleep = None
        for earlier in range(index - 1, ordered[step.actor], -1):
            rival = steps[earlier]
            if rival.actor != step.actor and (step.depends_on(rival) or _may_wait_for(step, rival)):
                ordered[step.actor], sleeper = earlier, sleepers[earlier]
                # A sleeping step is worth taking again if this time it might wait.
                tried = sleeper and (sleeper.blocked or not meet(locks(rival.holds), sleeper.needs))
                rival.wanted |= rival.choice and not tried
                break
        if step.wakes:
            ordered[1 - step.actor] = index


def _may_wait_for(step: Step, rival: Step) -> bool:
    return step.blocked and meet(locks(rival.label.takes), step.label.needs or step.needs)


def next_start(steps: list[Step]) -> list[Step] | None:
    """The steps that the next run repeats, in depth-first order, and then the one that it takes otherwise."""
    for index in reversed(range(len(steps))):
        if (step := steps[index]).wanted and not step.instead_of:
            return [*steps[:index], replace(step, actor=1 - step.actor, instead_of=step)]
    return None
