"""Branch and bound in which each domain is refuted by a quadratic certificate."""

import numpy as np

from queries.engines.fast.problem import NEGLIGIBLE, Problem
from queries.engines.fast.quadratic import refutes
from queries.engines.fast.semidefinite import Relaxation, affordable

# Each stage: more sweeps, and the estimate above which a split is more promising than going on.
STAGES = ((6, 0.015), (6, 0.001), (16, -0.001), (48, 0.0))
# The part of the estimated margin that is spent on making the form definite.
SPENT = 0.8
MAX_DEPTH = 48


class QuadraticTree:
    """The search for one case. It is not complete: it has `failed` when it can go no further."""

    def __init__(self, problem: Problem, case: int) -> None:
        self._problem, self._case = problem, case
        self.last = Relaxation.start(problem.optimiser, problem.asked[case])
        self.estimate = np.inf
        self.failed = not problem.shares[problem.asked[case]].any()
        self._stack = [(self.last, 0)]

    @property
    def proved(self) -> bool:
        return not self._stack and not self.failed

    def grow(self, count: int) -> None:
        """Closes or splits this many domains, depth first."""
        for _ in range(count):
            if self.failed or not self._stack or self._problem.given_up[self._case]:
                return
            self._problem.clock.check()
            self.last, depth = self._stack.pop()
            if not self._closes(self.last):
                positions = self.last.roundings(4)
                self._problem.try_points(np.full(len(positions), self._case), positions)
                self._split(self.last, depth)

    def _closes(self, node: Relaxation) -> bool:
        problem = self._problem
        for sweeps, hopeless in STAGES:
            if not affordable(problem.optimiser, sweeps, problem.clock):
                self.failed = True
                break
            self.estimate = estimate = node.sweep(problem.optimiser, sweeps)
            if estimate < 0 and refutes(
                problem.system, node.domain, node.padded(-SPENT * estimate)
            ):
                return True
            if estimate >= hopeless:
                break
        return False

    def _split(self, node: Relaxation, depth: int) -> None:
        """Splits the neuron that gains most from being a vector and not a number."""
        self.failed |= depth == MAX_DEPTH or self.estimate == np.inf
        if self.failed:
            return
        count = self._problem.neurons
        z, h, mu = node.vectors[:3, :count]
        excess = h[:, 0] - np.maximum(z[:, 0], 0) + 0.05 * np.linalg.norm(z[:, 1:], axis=1)
        weight = np.maximum(mu[:, 0], 0) + 0.1 * np.linalg.norm(mu, axis=1)
        scores = weight * excess * node.domain.unstable[0, :count]
        neuron = int(scores.argmax())
        self.failed = not scores[neuron] > NEGLIGIBLE
        # The half that holds the mean is popped first: a witness is more likely there.
        sides = (1, 0) if z[neuron, 0] > 0 else (0, 1)
        self._stack += [(node.split(neuron, side), depth + 1) for side in sides]
