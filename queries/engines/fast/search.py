"""Projected gradient ascent towards a goal, on many boxes at once. A failure proves nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from networks.arrays import Bools, Float32, Floats
from networks.graph import Graph
from queries.engines.fast.clock import Clock
from queries.query import Clause

FIRST_STEP, LAST_STEP = 0.5, 0.04  # as shares of the box's width
REWEIGHTING = 1.6


@dataclass(frozen=True, eq=False)
class Targets:
    """Clauses as arrays of shape (search, clause, condition), and `weights` by output too."""

    weights: Float32
    offsets: Float32
    strict: Bools

    @staticmethod
    def of(clauses: Sequence[Clause], outputs: np.ndarray) -> Targets:
        """One search for any of the clauses, on the chosen outputs. 1 ≥ 0 pads short clauses."""
        shape = 1, len(clauses), max(1, *(len(clause.offsets) for clause in clauses))
        weights = np.zeros((*shape, len(outputs)), np.float32)
        offsets, strict = np.ones(shape, np.float32), np.zeros(shape, bool)
        for index, clause in enumerate(clauses):
            part = 0, index, slice(len(clause.offsets))
            weights[part], offsets[part] = clause.weights[:, outputs], clause.offsets
            strict[part] = clause.strict
        return Targets(weights, offsets, strict)

    @staticmethod
    def stack(parts: Sequence[Targets]) -> Targets:
        return Targets(
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.offsets for part in parts]),
            np.concatenate([part.strict for part in parts]),
        )

    def single(self, clauses: np.ndarray) -> Targets:
        """A search of its own for each chosen clause of this one."""
        return Targets(*(field[0, clauses, None] for field in vars(self).values()))

    def take(self, indices: np.ndarray) -> Targets:
        return Targets(self.weights[indices], self.offsets[indices], self.strict[indices])


def ascend(
    graph: Graph,
    targets: Targets,
    lower: Float32,
    upper: Float32,
    points: Float32,
    steps: int,
    clock: Clock,
    first_step: float = FIRST_STEP,
) -> Iterator[tuple[int, Float32]]:
    """The searches that reached a point which seems to meet a clause, each with that point.

    Each step climbs a weighted sum of the most promising clause's margins. Weight moves towards
    the conditions that fail.
    """
    searches, points, width = np.arange(len(points)), points.copy(), upper - lower
    balance = np.ones(targets.offsets.shape[::2], np.float32)
    for step, stride in enumerate(
        [*np.geomspace(first_step, LAST_STEP * 8 / steps, steps).tolist(), 0.0]
    ):
        values = graph.trace(points)
        outputs = np.concatenate([values[value] for value in graph.outputs], axis=1)
        margins = np.einsum("scko,so->sck", targets.weights, outputs) + targets.offsets
        failing = np.where(targets.strict, margins <= 0, margins < 0)
        met = (~failing.any(axis=2)).any(axis=1)
        if met.any():
            yield from zip(searches[met].tolist(), points[met], strict=True)
            left = np.flatnonzero(~met)
            searches, lower, upper, width, balance, margins, failing = (
                each[left] for each in (searches, lower, upper, width, balance, margins, failing)
            )
            targets, values, points = targets.take(left), [v[left] for v in values], points[left]
        if step == steps or not len(searches) or clock.remaining <= 0:
            break
        best = np.arange(len(searches)), np.einsum("sck,sk->sc", margins, balance).argmax(axis=1)
        push = np.float32(REWEIGHTING ** (2 * (1 - step / steps) + 0.2))
        balance = np.where(failing[best], balance * push, balance) + np.float32(1e-6)
        balance /= balance.max(axis=1, keepdims=True)
        gradient = _pull_back(
            graph, values, np.einsum("sko,sk->so", targets.weights[best], balance)
        )
        move = np.sign(gradient) * width
        move *= stride
        points += move
        np.minimum(np.maximum(points, lower, out=points), upper, out=points)


def _pull_back(graph: Graph, values: Sequence[Floats], on_outputs: Floats) -> Floats:
    """The gradient of on_outputs · outputs at the traced points."""
    gradients: list[Floats | float] = [0.0] * len(values)
    for value, part in graph.output_slices:
        gradients[value] = gradients[value] + on_outputs[:, part]
    for value, layer in reversed(list(enumerate(graph.layers, 1))):
        gradient = np.asarray(gradients[value])
        gradient = gradient * (values[value] > 0) if layer.relu else gradient
        for source, operator in layer.terms:
            part = operator.transpose(gradient)
            known = gradients[source]
            gradients[source] = part if isinstance(known, float) else known + part
    return np.asarray(gradients[0])
