"""Decides the goals of one box, from the cheapest argument to the dearest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from networks.arrays import Float32, Floats, Ints
from queries.engines.fast.attempt import Attempt
from queries.engines.fast.clock import Clock
from queries.engines.fast.plans import Case, Group, Part, Plan
from queries.engines.fast.problem import Problem
from queries.engines.fast.reduction import Block, Reduction, Wiring
from queries.engines.fast.search import ascend
from queries.engines.fast.ties import never_positive
from queries.engines.fast.tightening import refine
from queries.query import Answer, Verdict
from queries.region import Box
from queries.witness import is_witness

P = {"rounds": 4, "first": 0.25}
CASES_IN_A_PROBLEM = 32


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
        self.reduction: Reduction = Reduction(wiring, box, outer.reduction if outer else None)
        self._blocks: dict[Group, Block] = {}
        self._refined = False

    def decide(self, plan: Plan, clock: Clock) -> Answer:
        try:
            self._bound_alone(plan, clock)
            self._try_shared_parts(plan, clock)
            if not self._refined:
                self._try_briefly(plan, clock)
            if self._open(plan):
                self._try_to_the_end(plan, clock)
        except Found as found:
            return found.answer
        if self._open(plan):
            return Answer(Verdict.UNKNOWN, "branching")
        used = {self._reason(case) for case in plan.cases}
        dearest = next(filter(used.__contains__, ("branching", "quadratic", "joint")), "bounds")
        return Answer(Verdict.UNSAT, dearest)

    def _reason(self, case: Case) -> str | None:
        reasons = (self.refuted.get(each) for each in (case, *((part,) for part in case)))
        return next(filter(None, reasons), None)

    def _open(self, plan: Plan) -> list[Case]:
        return [case for case in plan.cases if not self._reason(case)]

    def _bound_alone(self, plan: Plan, clock: Clock) -> None:
        """Refutes parts by bounds on single conditions, and bounds no layer that is not needed."""
        for group in sorted(plan.groups, key=lambda group: group not in self._blocks):
            if parts := {part for case in self._open(plan) for part in case if part[0] is group}:
                impossible = self._impossible(group, clock)
                refuted = (part for part in parts if not impossible.isdisjoint(part[1]))
                self.refuted.update({(part,): "bounds" for part in refuted})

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

    def _try_shared_parts(self, plan: Plan, clock: Clock) -> None:
        """Such as a target class alone: if it is impossible, it is so for every detector."""
        parts = dict.fromkeys(part for case in self._open(plan) for part in case)
        alone = [(part,) for part in parts if part in self._shared]
        self._shared -= parts.keys()
        for attempt in self._attempts(alone, None, clock):
            attempt.bound_roots()

    def _try_briefly(self, plan: Plan, clock: Clock) -> None:
        for attempt in self._attempts(self._open(plan), plan, clock):
            attempt.bound_roots()
            for _ in range(0 if attempt.far or self.reduction.has_few_inputs else P["rounds"]):
                attempt.branch()

    def _try_to_the_end(self, plan: Plan, clock: Clock) -> None:
        if not self._refined:
            old, self._refined, self._blocks = self.reduction, True, {}
            refiner = partial(refine, quadratic=not old.has_few_inputs)
            self.reduction = Reduction(old.wiring, self.box, old, refiner)
            self._bound_alone(plan, clock)
        for attempt in self._attempts(self._open(plan), plan, clock):
            attempt.bound_roots()
            while not attempt.finished:
                attempt.branch()

    def _attempts(
        self, cases: Sequence[Case], plan: Plan | None, clock: Clock
    ) -> Iterator[Attempt]:
        """Without a plan the cases are mere parts, and a point that meets one ends its attempt."""
        offer = partial(self._accept, plan, "branching") if plan else lambda _: True
        search = partial(self._search, plan) if plan else None
        for first in range(0, len(cases), CASES_IN_A_PROBLEM):
            some = cases[first : first + CASES_IN_A_PROBLEM]
            problem = Problem(self.reduction, self._blocks, some, offer, clock)
            yield Attempt(problem, search, self.refuted)

    def _accept(self, plan: Plan, method: str, point: Floats) -> bool:
        candidate = self.box.project(point)
        if is_witness(self.reduction.graph, self.box, plan.goal, candidate):
            raise Found(candidate, method)
        return False

    def _search(
        self, plan: Plan, problem: Problem, cases: Ints, starts: Floats, steps: int
    ) -> None:
        points = self.box.project(self.reduction.point(starts))
        lower = np.broadcast_to(self.box.inner_lower, points.shape)
        upper = np.broadcast_to(self.box.inner_upper, points.shape)
        clauses = np.array([plan.cases.index(case) for case in problem.cases])[cases]
        targets = plan.targets.single(clauses)
        for _, point in ascend(
            plan.graph, targets, lower, upper, points, steps, problem.clock, P["first"]
        ):
            self._accept(plan, "search", point)
