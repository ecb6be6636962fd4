"""A property on a network, as ladders for an engine."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from networks.arrays import Float32, Float64, Floats
from networks.errors import InputError
from networks.graph import Graph, Layer
from networks.operators import Dense
from queries.query import Clause, Goal, Ladder
from queries.region import Box
from queries.vnnlib.formula import Condition, bracket
from queries.vnnlib.reader import Property, Region

MAX_COEFFICIENTS = 50_000_000

# The user's own file, from a batch of flat points to a batch of flat outputs.
Runner = Callable[[Float32], Floats]


def pose(spec: Property, graph: Graph, run: Runner) -> tuple[Graph, list[Ladder]]:
    """A ladder for each box. Inputs that a condition mentions become extra outputs of the graph."""
    size = graph.input_size
    conditions = [each for region in spec.regions for clause in region.clauses for each in clause]
    inputs = sorted({v for condition in conditions for v, _ in condition.terms if v < size})
    order = [*range(size, size + graph.output_size), *inputs]
    if len(conditions) * len(order) + len(inputs) * size > MAX_COEFFICIENTS:
        raise InputError(f"The property needs more than {MAX_COEFFICIENTS:,} coefficients.")
    if inputs:
        chosen = Dense(np.equal.outer(inputs, np.arange(size)).astype(np.float64))
        layers = *graph.layers, Layer(((0, chosen),), np.zeros(len(inputs)), relu=False)
        graph = replace(graph, layers=layers, outputs=(*graph.outputs, len(layers)))
    columns = {variable: column for column, variable in enumerate(order)}
    ladders = []
    for region in spec.regions:
        clauses = tuple(_clause(each, columns, graph, region.box) for each in region.clauses)
        goal = Goal(clauses, partial(_replay, region, run, order, inputs))
        ladders.append(Ladder((region.box,), (goal,), ((0, 0),)))
    return graph, ladders


def _replay(
    region: Region, run: Runner, order: list[int], inputs: list[int], point: Float32
) -> bool:
    found = [*run(point[None])[0].tolist(), *point[inputs].tolist()]
    values = dict(zip(order, found, strict=True))
    return all(map(math.isfinite, found)) and any(
        all(condition.holds(values) for condition in clause) for clause in region.clauses
    )


def _clause(
    conditions: tuple[Condition, ...], columns: dict[int, int], graph: Graph, box: Box
) -> Clause:
    """A clause in float64 that holds wherever the exact one does."""
    weights = np.zeros((len(conditions), len(columns)))
    offsets = np.zeros(len(conditions))
    magnitudes = None
    for row, condition in enumerate(conditions):
        constant = condition.constant
        for variable, weight in condition.terms:
            weights[row, columns[variable]] = nearest = float(weight)
            if nearest != weight:
                magnitudes = _magnitudes(graph, box) if magnitudes is None else magnitudes
                lost = abs(weight - Fraction(nearest))
                constant += lost * Fraction(magnitudes[columns[variable]])
        offsets[row] = bracket(constant)[1]
    return Clause(weights, offsets, np.array([each.strict for each in conditions], bool))


def _magnitudes(graph: Graph, box: Box) -> Float64:
    """A bound on the size of each output. The factor 2 more than covers its own rounding."""
    values = [np.maximum(-box.lower, box.upper)[None]]
    for layer in graph.layers:
        terms = (operator.absolute.forward(values[source]) for source, operator in layer.terms)
        values.append(sum(terms, np.abs(layer.bias)))
    return 2 * np.concatenate([values[value][0] for value in graph.outputs])
