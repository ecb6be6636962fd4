"""Decides the goals of one box, from the cheapest argument to the dearest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from networks.arrays import Float32, Floats
from queries.engines.fast import tightening
from queries.engines.fast.clock import Clock
from queries.engines.fast.plans import Case, Group, Part, Plan
from queries.engines.fast.reduction import Block, Reduction, Wiring
from queries.engines.fast.search import ascend
from queries.engines.fast.semidefinite import Semidefinite
from queries.engines.fast.ties import never_positive
from queries.engines.fast.tree import Tree
from queries.query import Answer, Verdict
from queries.region import Box
from queries.witness import is_witness

P = {"brief": 100, "solo": 30, "sdp": 12}
CASES_IN_A_TREE = 32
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
        if not self._bound_alone(plan, clock):
            return Answer(Verdict.UNSAT, self._method(plan))
        alone = [(part,) for case in self._open(plan) for part in case if part in self._shared]
        self._shared -= {part for (part,) in alone}
        for tree, cases in self._trees(list(dict.fromkeys(alone)), lambda _: True, clock):
            self._attempt(tree, cases, P["solo"], clock)

        offer = partial(self._offer, plan, "branching")
        starts = []
        for tree, cases in self._trees(self._open(plan), offer, clock):
            starts += self._attempt(tree, cases, P["brief"], clock)
        if self._open(plan):
            self._search(plan, starts, clock)
            self._refine()
        if self._bound_alone(plan, clock):
            for tree, cases in self._trees(self._open(plan), offer, clock):
                self._attempt(tree, cases, np.inf, clock)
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

    def _trees(self, cases: Sequence[Case], offer: Callable[[Floats], bool], clock: Clock):  # type: ignore
        for first in range(0, len(cases), CASES_IN_A_TREE):
            some = cases[first : first + CASES_IN_A_TREE]
            yield self._tree(some, offer, clock), some

    def _tree(self, cases: Sequence[Case], offer: Callable[[Floats], bool], clock: Clock) -> Tree:
        wanted = [{(group, row) for group, rows in case for row in rows} for case in cases]
        groups = list(dict.fromkeys(group for case in cases for group, _ in case))
        rows = {
            g: sorted({row for each in wanted for group, row in each if group is g}) for g in groups
        }
        conditions = [(group, row) for group in groups for row in rows[group]]
        blocks = [self._blocks[group].take(np.array(rows[group])) for group in groups]
        system = self.reduction.system(blocks)
        lower, upper = system.lower[system.levels[-2] :], system.upper[system.levels[-2] :]
        hair = np.concatenate([block.hair for block in blocks])
        strict = np.array([group.strict[row] for group, row in conditions])
        # A condition that always holds is left out. One that at best sits on 0 can never give a
        # margin, so it constrains the others without a share of its own.
        always = np.where(strict, lower > 0, lower >= -hair)
        asked = np.array([[each in case for each in conditions] for case in wanted]) & ~always
        shares = (upper > hair).astype(np.float32)

        def is_tie(case: int, low: Floats, high: Floats) -> bool:
            splits = self.reduction.narrowed(blocks, low, high)
            chosen = (conditions[index] for index in np.flatnonzero(asked[case] & strict))
            return any(
                never_positive(
                    self.reduction, splits, group.weights[row], group.offsets[row], clock
                )
                for group, row in chosen
            )

        return Tree(system, asked, shares, lambda _, position: offer(position), is_tie, clock)

    def _attempt(
        self, tree: Tree, cases: Sequence[Case], nodes: float, clock: Clock
    ) -> list[Floats]:
        """Records the cases that the tree refutes. Returns starts for a search on the others."""
        starts = []

        def record(method: str) -> None:
            for index in set(range(len(cases))) - tree.growing - tree.abandoned:
                self.refuted.setdefault(cases[index], method)

        tree.grow(len(cases))
        record("joint")
        if not tree.splits_inputs and len(tree.system) > P["sdp"]:
            for index in sorted(tree.growing):
                relaxation = Semidefinite(tree.optimiser, tree.asked[index])
                if relaxation.refute(clock):
                    tree.drop(index)
                else:
                    starts.append(relaxation.roundings(8))
            record("quadratic")
        tree.grow(nodes)
        record("branching")
        return starts

    def _offer(self, plan: Plan, method: str, position: Floats) -> bool:
        self._accept(plan, method, self.box.project(self.reduction.point(position)))
        return False

    def _accept(self, plan: Plan, method: str, point: Float32) -> None:
        if is_witness(self.reduction.graph, self.box, plan.goal, point):
            raise Found(point, method)

    def _search(self, plan: Plan, starts: list[Floats], clock: Clock) -> None:
        """A longer search on the open clauses, each from its own starts."""
        size = len(self.box.lower)
        noise = np.random.default_rng(0).uniform(-1, 1, (LONG_SEARCH_STARTS, size))
        positions = np.concatenate([*starts, noise])[:LONG_SEARCH_STARTS]
        points = self.box.project(self.reduction.point(positions))
        limits = (
            np.tile(limit, (len(points), 1))
            for limit in (self.box.inner_lower, self.box.inner_upper)
        )
        clauses = [index for index, case in enumerate(plan.cases) if not self._reason(case)]
        targets = plan.targets.single(
            np.repeat(clauses, -(-len(points) // len(clauses)))[: len(points)]
        )
        for point in ascend(
            plan.graph, targets, *limits, points, LONG_SEARCH_STEPS, clock
        ).values():
            self._accept(plan, "search", point)
