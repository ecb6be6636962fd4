"""Shares a problem's time between the two kinds of tree and the search for a witness."""

from collections.abc import Callable

import numpy as np

from networks.arrays import Floats, Ints
from queries.engines.fast.linear_tree import LinearTree
from queries.engines.fast.plans import Case
from queries.engines.fast.problem import Problem
from queries.engines.fast.quadratic_tree import QuadraticTree

P = {"sdp": 12, "s1": 10, "s2": 40, "sn": 6, "ln": 128, "early": 100}
# The quadratic bound is the stronger, so the complete linear tree gets a small share beside it.
LINEAR_SHARE = 0.15
# A root estimate that branching will not close before the neurons' bounds are narrowed.
FAR = 0.1

# Runs some steps of gradient ascent from positions d, each towards its own case.
Search = Callable[[Problem, Ints, Floats, int], None]


class Attempt:
    """`proved` maps each refuted case to the method that refuted it."""

    def __init__(self, problem: Problem, search: Search | None, proved: dict[Case, str]) -> None:
        self._problem, self._search, self._proved = problem, search, proved
        self._linear = LinearTree(problem)
        self._quadratic: dict[int, QuadraticTree] = {}
        self._rounds = 0

    @property
    def finished(self) -> bool:
        return not self._linear.growing

    @property
    def far(self) -> bool:
        return any(tree.estimate > FAR for tree in self._quadratic.values())

    def bound_roots(self) -> None:
        problem = self._problem
        self._linear.grow(len(problem.cases))
        self._record("joint")
        if self._linear.splits_inputs or problem.neurons <= P["sdp"] or self.finished:
            return
        if self._search and problem.neurons > P["early"]:
            cases = np.repeat(self._linear.growing, 2)
            self._search(problem, cases, self._noise(len(cases)), P["s2"] // 2)
        for case in self._linear.growing:
            tree = self._quadratic[case] = QuadraticTree(problem, case)
            self._grow(case, 1)
            if self._search and not tree.proved:
                self._search(problem, np.full(8, case), tree.last.roundings(8), P["s1"])
        self._record("quadratic")

    def branch(self) -> None:
        """One round: a few quadratic domains for each case, then a share for the linear tree."""
        clock, linear = self._problem.clock, self._linear
        started = clock.elapsed
        cases = [case for case in linear.growing if case in self._quadratic]
        for case in cases:
            self._grow(case, P["sn"])
        if not cases:
            linear.grow(P["ln"])
        until = clock.elapsed + LINEAR_SHARE * (clock.elapsed - started)
        while self._rounds and not self.finished and clock.elapsed < until:
            linear.grow(1)
        self._record("branching")
        self._rounds += 1
        if self._rounds > 1 and self._rounds.bit_count() == 1:
            self._search_longer()

    def _grow(self, case: int, count: int) -> None:
        tree = self._quadratic[case]
        tree.grow(count)
        if tree.proved:
            self._linear.drop(case)
        if tree.proved or tree.failed:
            del self._quadratic[case]

    def _search_longer(self) -> None:
        for case in self._linear.growing:
            starts = self._noise(256 if self._linear.splits_inputs else 32)
            if case in self._quadratic:
                starts[:16] = self._quadratic[case].last.roundings(16)
            if self._search:
                self._search(self._problem, np.full(len(starts), case), starts, P["s2"])

    def _noise(self, count: int) -> Floats:
        size = count, self._problem.optimiser.inputs.shape[1]
        return np.random.default_rng(self._rounds).uniform(-1, 1, size)

    def _record(self, method: str) -> None:
        for case in self._linear.proved:
            self._proved.setdefault(self._problem.cases[case], method)
