"""Narrows the bounds of unstable neurons, each with slopes of its own."""

from dataclasses import replace

import numpy as np

from networks.arrays import Float32, Float64
from queries.engines.fast.clock import Clock
from queries.engines.fast.optimiser import Optimiser, first_theta
from queries.engines.fast.system import Domains, System

REFINING_STEPS = 10
CHUNK_COST = 2**29


def refine(system: System, clock: Clock) -> tuple[Float64, Float64]:
    """Better bounds on the last level, over the whole box."""
    scaled, scale = system.normalised()
    level, start = len(system.levels) - 2, system.levels[-2]
    domain = scaled.whole
    tighten(scaled, Optimiser(scaled.prefix(level), clock), domain, REFINING_STEPS, clock)
    return (domain.lower[0] * scale)[start:], (domain.upper[0] * scale)[start:]


def tighten(system: System, earlier: Optimiser, domains: Domains, steps: int, clock: Clock) -> None:
    """Narrows, in place, the domains' bounds on the level that follows the `earlier` rows."""
    start, end = system.levels[len(earlier.system.levels) - 1 :][:2]
    owners, neurons = np.nonzero(domains.unstable[:, start:end])
    neurons += start
    level = replace(system.rows, hidden=system.rows.hidden[:, :start])
    before = Domains(domains.lower[:, :start], domains.upper[:, :start], domains.box)
    chunk = max(1, min(128, CHUNK_COST // (earlier.step_cost * (steps + 2))))
    for first in range(0, len(owners), chunk):
        clock.check()
        chosen = owners[first : first + chunk], neurons[first : first + chunk]
        objective, parts = level.take(chosen[1]).both_signs(), before.take(np.tile(chosen[0], 2))
        descent = earlier.descend(parts, first_theta(parts), steps, objective)
        upper, negated = np.split(earlier.system.certify(descent.nu, parts, objective), 2)
        domains.upper[chosen] = np.minimum(domains.upper[chosen], upper)
        domains.lower[chosen] = np.maximum(domains.lower[chosen], -negated)
