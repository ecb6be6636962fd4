"""Branch and bound in which each domain is refuted by a quadratic certificate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from networks.arrays import Float32, Float64
from queries.engines.fast.problem import NEGLIGIBLE, Problem
from queries.engines.fast.quadratic import Multipliers, refutes
from queries.engines.fast.system import Domains

RANK = 16
# Each stage: more sweeps; the part of the estimated margin that is spent on making the form
# definite; and the estimate above which a split is more promising than another stage.
STAGES = (
    (6, 0.3, 0.02),
    (4, 0.1, 0.003),
    (6, 0.3, 0.0),
    (12, 0.1, -0.0005),
    (20, 0.3, -0.002),
    (48, 0.05, 0.0),
)
MAX_NEURONS, MAX_DEPTH = 2500, 48
# Multiplications a second on a slow core. A factorisation cannot be stopped halfway.
SLOW_PACE = 5e9


@dataclass(frozen=True, eq=False)
class Node:
    """A domain's lower and upper bounds, and the state of `kernels.iterate` on it."""

    bounds: Float64
    vectors: Float32
    d: Float32
    multipliers: Float32
    tau: Float32
    weights: Float32

    def split(self, neuron: int, side: int) -> Node:
        """The half in which the neuron's lower (side 0) or upper (side 1) bound is 0."""
        half = Node(*(field.copy() for field in vars(self).values()))
        half.bounds[side, neuron] = half.multipliers[:, neuron] = 0
        return half

    def padded(self, spent: float) -> Multipliers:
        """The sweeps end near the edge of definiteness; scaling τ by 1 + δ moves off it.

        That raises the bound by about δ Σ τ (1 − d₀²) + δ² Σ τ d₀², which is set to `spent`.
        """
        tau = self.tau.astype(np.float64)
        tau += min(1e-3 * tau.mean(), 0.3 * spent / len(tau)) + 1e-12
        mean = float(tau @ self.d[:, 0] ** 2)
        spread = max(tau.sum() - mean, 0)
        tau *= 1 + 2 * spent / (spread + np.sqrt(spread**2 + 4 * mean * spent))
        neurons, weights = self.multipliers[:5].astype(np.float64), self.weights.astype(np.float64)
        return Multipliers(neurons, tau, weights)


class Semidefinite:
    """The search for one case. It is not complete: it has `failed` when it can go no further."""

    def __init__(self, problem: Problem, case: int) -> None:
        self._problem, self._case = problem, case
        system, asked = problem.system, problem.asked[case]
        size = system.rows.inputs.shape[1]
        first_guess = np.array([[0.01], [0.003], [0.003], [0], [0], [0.5]], np.float32)
        self._last = Node(
            np.array([system.lower, system.upper]),
            np.zeros((5, len(system), RANK), np.float32),
            _random_directions(size).copy(),
            first_guess.repeat(problem.neurons, axis=1),
            np.zeros(size, np.float32),
            (asked / max(asked.sum(), 1)).astype(np.float32),
        )
        self._stack = [(self._last, 0)]
        self.failed = not (0 < problem.neurons <= MAX_NEURONS and problem.shares[asked].any())

    @property
    def proved(self) -> bool:
        return not self._stack and not self.failed

    def grow(self, count: int) -> None:
        """Closes or splits this many domains, depth first."""
        for _ in range(count):
            if self.failed or not self._stack:
                return
            self._problem.clock.check()
            self._last, depth = self._stack.pop()
            if not self._closes(self._last, fresh=depth == 0):
                positions = self.roundings(4)
                self._problem.try_points(np.full(len(positions), self._case), positions)
                self._split(self._last, depth)

    def roundings(self, count: int) -> Float32:
        """The last domain's mean d, and corners cut from its vectors by planes near that mean."""
        planes = _random_directions(count - 1).copy()
        planes[:, 0] = np.linspace(3, 0.3, count - 1)
        d = np.nan_to_num(self._last.d)
        return np.concatenate([d[None, :, 0], np.sign(planes @ d.T)])

    def _closes(self, node: Node, fresh: bool) -> bool:
        optimiser, system = self._problem.optimiser, self._problem.system
        rows, size = optimiser.inputs.shape
        bounds, *state = vars(node).values()
        domain = Domains(bounds[:1], bounds[1:], system.whole.box)
        for sweeps, spent, hopeless in STAGES:
            cost = rows**2 * (4 * rows + size) + 2 * RANK * sweeps * rows * (rows + size)
            if cost > SLOW_PACE * self._problem.clock.remaining:
                self.failed = True
                break
            arguments = *optimiser.arrays, bounds.astype(np.float32), *state, sweeps, fresh
            estimate, fresh = optimiser.kernels.iterate(*arguments), False
            if -np.inf < estimate < 0 and refutes(system, domain, node.padded(-spent * estimate)):
                return True
            if not -np.inf < estimate < hopeless:
                break
        return False

    def _split(self, node: Node, depth: int) -> None:
        """Splits the neuron that gains most from its vector not being a number."""
        count = self._problem.neurons
        (z, h, mu), (lower, upper) = node.vectors[:3, :count], node.bounds[:, :count]
        excess = h[:, 0] - np.maximum(z[:, 0], 0)
        excess += 0.05 * np.linalg.norm(z[:, 1:], axis=1)
        weight = np.maximum(mu[:, 0], 0) + 0.1 * np.linalg.norm(mu, axis=1)
        scores = weight * excess * ((lower < 0) & (upper > 0))
        neuron = int(scores.argmax())
        self.failed |= depth == MAX_DEPTH or not scores[neuron] > NEGLIGIBLE
        # The half that holds the mean comes first: a witness is more likely there.
        sides = (1, 0) if z[neuron, 0] > 0 else (0, 1)
        self._stack += [(node.split(neuron, side), depth + 1) for side in sides]


@lru_cache(maxsize=8)
def _random_directions(count: int) -> Float32:
    directions = np.random.default_rng(0).standard_normal((count, RANK), np.float32)
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)
