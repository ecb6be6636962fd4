"""The `fn` and `fp` queries of a classifier and its detectors, and the unit of work."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from networks.arrays import Float32, Float64
from networks.graph import Graph, join
from queries.engines import load_engine
from queries.query import Answer, Clause, Goal, Ladder
from queries.region import ball

if TYPE_CHECKING:
    from detectors.detector import Detector
    from networks.classifier import Classifier

NO_DETECTOR = "none"


class Metric(StrEnum):
    FN = "fn"
    FP = "fp"


class QueryId(NamedTuple):
    detector: str
    sample: int
    eps: float
    metric: Metric


@dataclass(frozen=True, eq=False)
class System:
    """A classifier and its detectors. The graph's outputs are the logits, then a score each."""

    classifier: Classifier
    detectors: tuple[Detector, ...]

    @cached_property
    def graph(self) -> Graph:
        return join([self.classifier.graph, *(detector.graph for detector in self.detectors)])

    def goal(self, detector: str, metric: Metric, label: int) -> Goal:
        """`fn`: another class ties or wins, unflagged. `fp`: the label ties or wins, flagged."""
        classes = self.classifier.classes
        unit = np.eye(self.graph.output_size)
        leads = unit[label] - np.delete(unit[:classes], label, axis=0)
        guard = None
        score, threshold = np.zeros((0, len(unit))), np.zeros(0)
        if detector != NO_DETECTOR:
            index = [each.name for each in self.detectors].index(detector)
            guard = self.detectors[index]
            score, threshold = unit[classes + index][None], np.array([guard.threshold])
        if metric is Metric.FN:
            clauses = [_clause(-lead[None], -score, threshold, strict=False) for lead in leads]
        else:
            clauses = [_clause(leads, score, -threshold, strict=True)] if guard else []
        return Goal(tuple(clauses), partial(self._replay, guard, metric, label))

    def _replay(
        self, guard: Detector | None, metric: Metric, label: int, point: Float32
    ) -> bool | None:
        correct = self.classifier.predict(point[None])[0] == label
        flagged = guard is not None and guard.flags(point[None])[0]
        if correct == flagged == (metric is Metric.FP):
            return True
        saturated = guard is not None and guard.saturated(point[None])[0]
        return None if saturated or self.classifier.saturated(point[None])[0] else False


def _clause(on_logits: Float64, on_score: Float64, offset: Float64, strict: bool) -> Clause:
    return Clause(
        np.concatenate([on_logits, on_score]),
        np.concatenate([np.zeros(len(on_logits)), offset]),
        np.array([False] * len(on_logits) + [strict] * len(on_score)),
    )


@dataclass(frozen=True, eq=False)
class Block:
    """A picklable unit of work: some samples, with every query asked about them.

    `samples` maps a sample's number to its flat input and label. `low` and `high` are the input
    range, as numbers or per feature. `timeout` is in seconds a query.
    """

    system: System
    samples: Mapping[int, tuple[Float32, int]]
    queries: tuple[QueryId, ...]
    low: Float64 | float
    high: Float64 | float
    timeout: float
    engine: str


def solve_block(block: Block) -> Iterator[tuple[QueryId, Answer]]:
    """Each query's answer, as soon as it is known."""
    by_sample: dict[int, list[QueryId]] = defaultdict(list)
    for query in block.queries:
        by_sample[query.sample].append(query)
    goals: dict[tuple[str, Metric, int], Goal] = {}
    ladders, names = [], []
    for sample, queries in by_sample.items():
        point, label = block.samples[sample]
        radii = sorted({query.eps for query in queries})
        kinds = list(dict.fromkeys((query.detector, query.metric, label) for query in queries))
        goals.update({kind: block.system.goal(*kind) for kind in kinds if kind not in goals})
        wanted = {
            (radii.index(query.eps), kinds.index((query.detector, query.metric, label))): query
            for query in queries
        }
        boxes = tuple(ball(point, eps, block.low, block.high) for eps in radii)
        ladders.append(Ladder(boxes, tuple(goals[kind] for kind in kinds), tuple(wanted)))
        names.append(wanted)
    for outcome in load_engine(block.engine)(block.system.graph, ladders, block.timeout):
        yield names[outcome.ladder][outcome.rung, outcome.goal], outcome.answer
