"""Looks for a quadratic certificate that a set of conditions cannot all hold."""

from functools import lru_cache

import numpy as np

from networks.arrays import Bools, Float32
from queries.engines.fast.clock import Clock
from queries.engines.fast.optimiser import Optimiser
from queries.engines.fast.quadratic import Multipliers, refutes

RANK = 16
TUNE = np.array([1e-3, 100, 1, 1, 8, 2, 0.5, 0, 0.5], np.float32)
# The sweeps after which a proof is tried, and the estimate above which there is no hope of one.
SCHEDULE = ((6, 0.15), (10, 0.05), (16, 0.02), (32, 0.005), (64, 0.002), (128, 0.0))
# The part of the estimated margin that is spent on making the form safely definite.
SPENT_MARGIN = 0.35
MAX_ROWS = 2500
# Multiplications a second on a slow core. A factorisation cannot be stopped halfway.
SLOW_PACE = 5e9


class Semidefinite:
    """The low-rank relaxation of a system, for those of its conditions that are `asked`."""

    def __init__(self, optimiser: Optimiser, asked: Bools) -> None:
        self._optimiser = optimiser
        system = optimiser.system
        size, neurons = optimiser.inputs.shape[1], system.levels[-2]
        self._bounds = np.array([system.lower, system.upper], np.float32)
        self._vectors = np.zeros((5, len(system), RANK), np.float32)
        self._d = _random_directions(size).copy()
        self._multipliers = np.full((5, neurons), 0.003, np.float32)
        self._multipliers[0] = 0.01
        self._tau = np.empty(size, np.float32)
        self._weights = (asked / asked.sum()).astype(np.float32)

    def refute(self, clock: Clock) -> bool:
        rows, size = self._optimiser.inputs.shape
        if rows > MAX_ROWS or not self._multipliers.size:
            return False
        state = self._bounds, self._vectors, self._d, self._multipliers, self._tau, self._weights
        done = 0
        for sweeps, hopeless in SCHEDULE:
            cost = rows**2 * (4 * rows + size) + 2 * RANK * (sweeps - done) * rows * (rows + size)
            if cost > SLOW_PACE * clock.remaining:
                break
            estimate = self._optimiser.kernels.iterate(
                *self._optimiser.arrays, *state, done, sweeps, TUNE
            )
            done = sweeps
            if not estimate < hopeless:
                break
            if estimate < 0 and refutes(self._optimiser.system, self._padded(-estimate)):
                return True
        return False

    def roundings(self, count: int) -> Float32:
        """Corners d cut from the vectors by random planes near their mean: starts for a search."""
        planes = _random_directions(count).copy()
        planes[:, 0] = np.linspace(2, 0.2, count)
        return np.sign(planes @ self._d.T)

    def _padded(self, margin: float) -> Multipliers:
        """The sweeps end near the edge of definiteness; scaling τ by 1 + δ moves off it.

        That raises the bound by about δ Σ τ (1 − d₀²) + δ² Σ τ d₀², which gives δ.
        """
        tau = self._tau.astype(np.float64)
        tau += 1e-3 * tau.mean() + 1e-12
        spent, mean = SPENT_MARGIN * margin, float(tau @ self._d[:, 0] ** 2)
        spread = max(tau.sum() - mean, 0)
        tau *= 1 + 2 * spent / (spread + np.sqrt(spread**2 + 4 * mean * spent))
        neurons, weights = self._multipliers.astype(np.float64), self._weights.astype(np.float64)
        return Multipliers(neurons, tau, weights)


@lru_cache(maxsize=4)
def _random_directions(count: int) -> Float32:
    return np.random.default_rng(0).standard_normal((count, RANK), np.float32) / RANK**0.5
