"""Branch and bound over the cases of one system, depth first and in batches."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from networks.arrays import Bools, Float32, Floats, Ints
from queries.engines.fast import splitting
from queries.engines.fast.clock import Clock
from queries.engines.fast.leaves import solve_leaf
from queries.engines.fast.optimiser import Descent, Optimiser, first_theta
from queries.engines.fast.system import Domains, System
from queries.engines.fast.tightening import tighten

P = {"root": 12, "steps": 10, "batch": 64, "tsteps": 0}
POLISHING_STEPS = 150
BATCH_COST = 2**24
FEW_INPUTS = 12
# A part of the normalised bound that is too small to be worth a split.
NEGLIGIBLE = 1e-6
MAX_FRONTIER_BYTES = 2**29


@dataclass(frozen=True, eq=False)
class Nodes:
    """Open domains, each with the case that it belongs to and its parent's θ."""

    domains: Domains
    theta: Float32
    cases: Ints

    def __len__(self) -> int:
        return len(self.cases)

    def take(self, indices: Ints | slice) -> Nodes:
        return Nodes(self.domains.take(indices), self.theta[indices], self.cases[indices])

    def joined(self, other: Nodes) -> Nodes:
        pairs = zip(vars(self.domains).values(), vars(other.domains).values(), strict=True)
        theta, cases = [self.theta, other.theta], [self.cases, other.cases]
        domains = Domains(*(np.concatenate(pair) for pair in pairs))
        return Nodes(domains, np.concatenate(theta), np.concatenate(cases))


class Tree:
    """Refutes cases: sets of the conditions that are the system's last level.

    `offer(case, d)` is given each point that seems to meet a case, and returns True to give the
    case up. `is_tie(lower, upper)` may prove a domain empty, given bounds in the system's units.
    """

    def __init__(
        self,
        system: System,
        asked: Bools,
        shares: Float32,
        offer: Callable[[int, Floats], bool],
        is_tie: Callable[[int, Floats, Floats], bool],
        clock: Clock,
    ) -> None:
        self.system, self._scale = system.normalised()
        self.optimiser = Optimiser(self.system, clock)
        self.asked, self._shares, self._offer, self._is_tie = asked, shares, offer, is_tie
        self._clock, self._neurons = clock, system.levels[-2]
        self.splits_inputs = self.optimiser.inputs.shape[1] <= FEW_INPUTS and self._neurons > 0
        self.abandoned: set[int] = set()
        self.nodes_bounded = 0
        self._stack = [self._roots()]
        self._batch = int(np.clip(BATCH_COST // self.optimiser.step_cost, 2, P["batch"]))

    @property
    def growing(self) -> set[int]:
        """The cases that have domains left to bound."""
        return {case for nodes in self._stack for case in nodes.cases.tolist()}

    def drop(self, case: int) -> None:
        parts = (nodes.take(np.flatnonzero(nodes.cases != case)) for nodes in self._stack)
        self._stack = [nodes for nodes in parts if len(nodes)]

    def grow(self, limit: float) -> None:
        """Goes on until no domain is left, or `limit` have been bounded in all."""
        while self._stack and self.nodes_bounded < limit:
            self._clock.check()
            nodes = self._pop()
            at_root = self.nodes_bounded < len(self.asked)
            self.nodes_bounded += len(nodes)
            if self.splits_inputs and not at_root:
                nodes = self._tightened(nodes)
            nodes, descent = self._bound(nodes, P["root"] if at_root else P["steps"])
            if len(nodes):
                self._branch(nodes, descent)

    def _roots(self) -> Nodes:
        count, size = len(self.asked), self.optimiser.inputs.shape[1]
        lower = np.tile(self.system.lower, (count, 1))
        lower[:, self._neurons :] = np.where(self.asked, 0, -1)
        upper = np.tile(self.system.upper, (count, 1))
        upper[:, self._neurons :] = 1
        box = np.ones((count, 2, size if self.splits_inputs else 0), np.float32)
        box[:, 0] = -1
        domains = Domains(lower, upper, box)
        theta = first_theta(domains)
        theta[:, self._neurons :] = self.asked
        return Nodes(domains, theta, np.arange(count))

    def _pop(self) -> Nodes:
        nodes = self._stack.pop()
        while self._stack and len(nodes) < self._batch:
            nodes = self._stack.pop().joined(nodes)
        if len(nodes) > self._batch:
            self._stack.append(nodes.take(slice(-self._batch)))
        return nodes.take(slice(-self._batch, None))

    def _tightened(self, nodes: Nodes) -> Nodes:
        was_unstable = nodes.domains.unstable
        for earlier in self._prefixes:
            tighten(self.system, earlier, nodes.domains, P["tsteps"], self._clock)
        nodes.theta[was_unstable & ~nodes.domains.unstable] = 0
        return nodes

    @cached_property
    def _prefixes(self) -> list[Optimiser]:
        counts = range(len(self.system.levels) - 2)
        return [Optimiser(self.system.prefix(count), self._clock) for count in counts]

    def _bound(self, nodes: Nodes, steps: int) -> tuple[Nodes, Descent]:
        """The nodes that stay open, least promising first, after their points have been offered."""
        descent = self.optimiser.descend(nodes.domains, nodes.theta, steps, self._shares)
        alive = ~(descent.bound < 0)
        closed = np.flatnonzero(~alive)
        if len(closed):
            alive[closed] = self.system.certify(descent.nu[closed], nodes.domains.take(closed)) >= 0
        kept = np.flatnonzero(alive)
        if len(kept):
            self._try_points(nodes.cases[kept], descent.position[kept])
        kept = kept[np.argsort(descent.bound[kept])]
        if self._given_up:
            kept = kept[~np.isin(nodes.cases[kept], self._given_up)]
        return nodes.take(kept), descent.take(kept)

    def _try_points(self, cases: Ints, positions: Floats) -> None:
        conditions = self.optimiser.evaluate(positions)[:, self._neurons :]
        margins = np.where(self.asked[cases], conditions, np.inf).min(axis=1)
        for index in np.argsort(-margins)[: min(4, (margins > -NEGLIGIBLE).sum())]:
            case = int(cases[index])
            if case not in self._given_up and self._offer(case, positions[index]):
                self._given_up.append(case)
                self.abandoned.add(case)
                self.drop(case)

    @cached_property
    def _given_up(self) -> list[int]:
        return []

    def _branch(self, nodes: Nodes, descent: Descent, polished: bool = False) -> None:
        scores = splitting.neuron_scores(nodes.domains, descent)
        gap = scores.sum(axis=1)
        stuck = ~(gap > NEGLIGIBLE) | ~(np.abs(descent.bound) > NEGLIGIBLE)
        nodes = Nodes(nodes.domains, descent.theta, nodes.cases)
        if stuck.any():
            some = nodes.take(np.flatnonzero(stuck))
            if polished:
                for index in range(len(some)):
                    self._settle(some.take(np.array([index])))
            elif len((rest := self._bound(some, POLISHING_STEPS))[0]):
                self._branch(*rest, polished=True)
            others = np.flatnonzero(~stuck & ~np.isin(nodes.cases, self._given_up))
            nodes, descent, scores = nodes.take(others), descent.take(others), scores[others]
        if not len(nodes):
            return
        if self.splits_inputs:
            scores = splitting.input_scores(self.optimiser, nodes.domains, descent)
        self._push(nodes, scores.argmax(axis=1), self.splits_inputs)

    def _push(self, nodes: Nodes, chosen: Ints, on_inputs: bool) -> None:
        split = splitting.split_inputs if on_inputs else splitting.split_neurons
        self._stack.append(Nodes(*split(nodes.domains, nodes.theta, chosen), nodes.cases.repeat(2)))

    def _settle(self, node: Nodes) -> None:
        """A node that descent cannot close and splitting would not help: solve it exactly."""
        case, domain = int(node.cases[0]), node.domains
        lower, upper = domain.lower[0] * self._scale, domain.upper[0] * self._scale
        if case in self._given_up or self._is_tie(case, lower, upper):
            return
        solution = solve_leaf(self.system, domain, self._shares, self._clock)
        self._clock.check()
        if solution is not None:
            if self.system.certify(solution.nu[None], domain)[0] < 0:
                return
            self._try_points(node.cases, solution.position[None])
            if case in self._given_up:
                return
        scores = 1.0 * domain.unstable[0, : self._neurons]
        if solution is not None:
            scores *= solution.excess[: self._neurons]
        if scores.max(initial=0) > 1e-12:
            self._push(node, scores[None].argmax(axis=1), on_inputs=False)
        else:
            self.abandoned.add(case)
