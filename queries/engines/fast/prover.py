"""Decides the goals of one box, from the cheapest argument to the dearest."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count

import numpy as np

from networks.arrays import Float32, Floats
from queries.engines.fast import tightening
from queries.engines.fast.clock import Clock
from queries.engines.fast.plans import Case, Group, Part, Plan
from queries.engines.fast.problem import Problem
from queries.engines.fast.reduction import Block, Reduction, Wiring
from queries.engines.fast.search import ascend
from queries.engines.fast.semidefinite import Semidefinite
from queries.engines.fast.ties import never_positive
from queries.engines.fast.tree import Tree
from queries.query import Answer, Verdict
from queries.region import Box
from queries.witness import is_witness

P = {"rounds": 2, "sdp": 12, "s1": 10, "s2": 40, "sn": 6, "share": 0.15, "ln": 128, "first": 0.25}
CASES_IN_A_PROBLEM = 32
LONG_SEARCH_STARTS, LONG_SEARCH_STEPS = 32, 40


class Found(Exception):
    """A witness ends the proof."""

    def __init__(self, point: Float32, method: str) -> None:
        self.answer = Answer(Verdict.SAT, method, witness=point)


class Prover:
    """One box of a ladder.

    `refuted` holds the cases known to be impossible here, each with the method that showed it. It
    is inherited from a larger box and handed on to a smaller. `shared` are the parts of clauses
    that several goals have, which are worth an attempt alone.
    """

    def __init__(self, wiring: Wiring, box: Box, shared: set[Part], outer: Prover | None) -> None:
        self.box, self._shared = box, set(shared)
        self.refuted: dict[Case, str] = dict(outer.refuted) if outer else {}
        self.reduction = Reduction(wiring, box, outer.reduction if outer else None)
        self._blocks: dict[Group, Block] = {}
        self._refined = False

    def decide(self, plan: Plan, clock: Clock) -> Answer:
        try:
            return self._decide(plan, clock)
        except Found as found:
            return found.answer

    def _decide(self, plan: Plan, clock: Clock) -> Answer:
        if self._bound_alone(plan, clock):
            self._try_shared_parts(plan, clock)
            for problem in self._problems(self._open(plan), partial(self._accept, plan), clock):
                self._attempt(problem, plan, P["rounds"])
        if self._open(plan):
            self._refine()
            self._bound_alone(plan, clock)
            for problem in self._problems(self._open(plan), partial(self._accept, plan), clock):
                self._attempt(problem, plan, None)
        if self._open(plan):
            return Answer(Verdict.UNKNOWN, "branching")
        return Answer(Verdict.UNSAT, self._method(plan))

    def _reason(self, case: Case) -> str | None:
        reasons = (self.refuted.get(each) for each in (case, *((part,) for part in case)))
        return next(filter(None, reasons), None)

    def _open(self, plan: Plan) -> list[Case]:
        return [case for case in plan.cases if not self._reason(case)]

    def _method(self, plan: Plan) -> str:
        """The dearest method that the proof needed."""
        used = {self._reason(case) for case in plan.cases}
        return next(filter(used.__contains__, ("branching", "quadratic", "joint")), "bounds")

    def _bound_alone(self, plan: Plan, clock: Clock) -> bool:
        """Refutes parts by bounds on single conditions. Returns whether any case is left."""
        cases = self._open(plan)
        for group in sorted(plan.groups, key=lambda group: group not in self._blocks):
            parts = {part for case in cases for part in case if part[0] is group}
            if parts:
                impossible = self._impossible(group, clock)
                refuted = (part for part in parts if not impossible.isdisjoint(part[1]))
                self.refuted.update({(part,): "bounds" for part in refuted})
                cases = [case for case in cases if not self._reason(case)]
        return bool(cases)

    def _impossible(self, group: Group, clock: Clock) -> set[int]:
        if group not in self._blocks:
            self._blocks[group] = self.reduction.conditions(group.weights, group.offsets, clock)
        block = self._blocks[group]
        ties = np.flatnonzero(group.strict & (block.upper >= 0) & (block.upper <= block.hair))
        return set(np.flatnonzero(block.upper < 0).tolist()) | {
            row
            for row in ties.tolist()
            if never_positive(self.reduction, {}, group.weights[row], group.offsets[row], clock)
        }

    def _refine(self) -> None:
        if not self._refined:
            old, self._refined, self._blocks = self.reduction, True, {}
            self.reduction = Reduction(old.wiring, self.box, old, tightening.refine)

    def _problems(
        self, cases: Sequence[Case], offer: Callable[[Floats], bool], clock: Clock
    ) -> Iterator[Problem]:
        for first in range(0, len(cases), CASES_IN_A_PROBLEM):
            some = cases[first : first + CASES_IN_A_PROBLEM]
            yield Problem(self.reduction, self._blocks, some, offer, clock)

    def _try_shared_parts(self, plan: Plan, clock: Clock) -> None:
        """Such as a target class alone: if it is impossible, it is so for every detector."""
        parts = dict.fromkeys(part for case in self._open(plan) for part in case)
        alone = [(part,) for part in parts if part in self._shared]
        self._shared -= parts.keys()
        for problem in self._problems(alone, lambda _: True, clock):
            self._attempt(problem, None, 0)

    def _attempt(self, problem: Problem, plan: Plan | None, rounds: int | None) -> None:
        """Bounds each case at its root, then branches for some rounds, or to the end."""
        tree = Tree(problem)

        def record(method: str) -> None:
            for case in tree.proved:
                self.refuted.setdefault(problem.cases[case], method)

        tree.grow(len(problem.cases))
        record("joint")
        relaxations = {}
        if not tree.splits_inputs and problem.neurons > P["sdp"]:
            for case in tree.growing:
                relaxation = Semidefinite(problem, case)
                relaxation.grow(1)
                if relaxation.proved:
                    tree.drop(case)
                elif plan:
                    relaxations[case] = relaxation
                    self._search(plan, problem, case, relaxation.roundings(8), P["s1"])
            record("quadratic")
        for number in range(rounds) if rounds is not None else count():
            if not tree.growing or plan is None:
                break
            started = problem.clock.elapsed
            relaxations = {k: relaxations[k] for k in tree.growing if k in relaxations}
            relaxations = {k: each for k, each in relaxations.items() if not each.failed}
            for case, relaxation in relaxations.items():
                relaxation.grow(P["sn"])
                if relaxation.proved:
                    tree.drop(case)
            # The quadratic bound is the stronger, so the linear tree gets a small share beside it.
            until = problem.clock.elapsed + P["share"] * (problem.clock.elapsed - started)
            if not relaxations:
                tree.grow(P["ln"])
            while number and tree.growing and problem.clock.elapsed < until:
                tree.grow(1)
            record("branching")
            if rounds is None and number & (number + 1) == 0:
                for case in tree.growing:
                    size = 32, len(self.box.lower)
                    starts = np.random.default_rng(number).uniform(-1, 1, size)
                    if case in relaxations:
                        starts[:16] = relaxations[case].roundings(16)
                    self._search(plan, problem, case, starts, P["s2"])

    def _accept(self, plan: Plan, point: Floats, method: str = "branching") -> bool:
        candidate = self.box.project(point)
        if is_witness(self.reduction.graph, self.box, plan.goal, candidate):
            raise Found(candidate, method)
        return False

    def _search(self, plan: Plan, problem: Problem, case: int, starts: Floats, steps: int) -> None:
        """Gradient ascent towards one case, from positions d."""
        points = self.box.project(self.reduction.point(starts))
        lower, upper = (
            np.broadcast_to(limit, points.shape)
            for limit in (self.box.inner_lower, self.box.inner_upper)
        )
        targets = plan.targets.single(np.full(len(points), plan.cases.index(problem.cases[case])))
        for point in ascend(
            plan.graph, targets, lower, upper, points, steps, problem.clock, P["first"], True
        ).values():
            self._accept(plan, point, "search")
