"""Scripts that meet every guard, on both sides of its boundary."""

from fencepost_conformance.suites.velocity.tours import ageing, attempts, damage, losses, supervisors

# Short ones first: a failure is found, and cut down, sooner.
TOURS = [*losses.TOURS, *attempts.TOURS, *ageing.TOURS, *supervisors.TOURS, *damage.TOURS]
