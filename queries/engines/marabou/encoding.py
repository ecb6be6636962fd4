"""A graph on a box, restated in variables that suit Marabou's absolute tolerances.

Marabou takes a range under 1e-5 for a point, and a coefficient under 1e-10 for zero. So each
variable is shifted and scaled until its equation has unit norm and its range is about 1 or more.
What is still too small to state is left out, and added to a bound on the error.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from networks.arrays import Bools, Float64, Ints
from networks.graph import COEFFICIENT_ROUNDINGS, Graph, Layer
from queries.region import Box

ROUNDOFF = 2.0**-52
# A coefficient this small beside the norm of its row is left out.
NEGLIGIBLE = 2.0**-27
# A ReLU that rises this little beside the norm of its row is taken for 0.
NEARLY_DEAD = 2.0**-16


@dataclass(frozen=True, eq=False)
class Affine:
    """Real quantities that lie within `error` of `matrix @ variables + offset`."""

    matrix: csr_array
    offset: Float64
    error: Float64

    def __getitem__(self, rows: Ints) -> Affine:
        return Affine(self.matrix[rows], self.offset[rows], self.error[rows])

    @property
    def norms(self) -> Float64:
        return np.sqrt(self.matrix.multiply(self.matrix).sum(axis=1))

    @property
    def constant(self) -> Bools:
        return np.diff(self.matrix.indptr) == 0


def stack(parts: list[Affine]) -> Affine:
    return Affine(
        vstack([part.matrix for part in parts], format="csr"),
        np.concatenate([part.offset for part in parts]),
        np.concatenate([part.error for part in parts]),
    )


class Encoding:
    """The given values of a graph, and all they need, as sums and ReLUs of bounded variables.

    `after[value]` is a value of the graph, and `before[value]` the same ahead of its ReLU.
    """

    def __init__(self, graph: Graph, box: Box, values: list[int]) -> None:
        needed = graph.ancestors(values)
        neurons = sum(graph.sizes[value] for value in needed if graph.layers[value - 1].relu)
        self.width = graph.input_size + 2 * neurons
        self.lower, self.upper = np.zeros(self.width), np.zeros(self.width)
        self.centre, self.radius = box.lower / 2 + box.upper / 2, box.upper / 2 - box.lower / 2
        # Each entry: variables, and the sums that define them. Their ReLUs follow them by one.
        self._sums: list[tuple[Ints, csr_array, Float64]] = []
        self._used = graph.input_size
        self.after = {0: self._inputs()}
        self.before: dict[int, Affine] = {}
        for value in needed:
            layer = graph.layers[value - 1]
            total = self.before[value] = self._layer(layer)
            self.after[value] = self._relu(total) if layer.relu else total

    def combine(
        self, terms: list[tuple[csr_array, Affine]], bias: Float64, rounded: bool = False
    ) -> Affine:
        """Σ weights @ quantities + bias, with the error of doing so in float64."""
        reach = np.maximum(-self.lower, self.upper)
        matrix = csr_array((len(bias), self.width))
        offset, error, size = bias.copy(), np.zeros(len(bias)), np.zeros(len(bias))
        for weights, part in terms:
            matrix = matrix + weights @ part.matrix
            offset += weights @ part.offset
            error += abs(weights) @ part.error
            size += abs(weights) @ (abs(part.matrix) @ reach + np.abs(part.offset) + part.error)
        steps = sum(weights.shape[1] for weights, _ in terms) + self.width + COEFFICIENT_ROUNDINGS
        # A bias to which nothing is added stays exact.
        error += steps * ROUNDOFF * (size + np.abs(bias) * (rounded | (size > 0)))
        return self._pruned(Affine(matrix, offset, error), reach)

    def interval(self, part: Affine) -> tuple[Float64, Float64]:
        """The limits of the sums, without their error."""
        middle = part.matrix @ (self.lower / 2 + self.upper / 2) + part.offset
        spread = abs(part.matrix) @ (self.upper / 2 - self.lower / 2)
        return middle - spread, middle + spread

    def problem(self, margins: Affine, floors: Float64) -> tuple[dict[str, Any], Ints]:
        """`margins ≥ floors` in the worker's form, and the inputs that it mentions, in order."""
        scale = 1 / margins.norms
        goal = diags_array(scale) @ margins.matrix
        outputs = self.width + np.arange(len(floors))
        sums = [(outputs, goal, np.zeros(len(floors)))]
        live = np.zeros(self.width + len(floors), bool)
        live[outputs] = live[goal.indices] = True
        for targets, matrix, constants in reversed(self._sums):
            rows = np.flatnonzero(live[targets + 1])
            sums.insert(0, (targets[rows], matrix[rows], constants[rows]))
            live[targets[rows]] = live[sums[0][1].indices] = True
        number = np.cumsum(live) - 1
        least, most = ((limit - margins.offset) * scale for limit in self.interval(margins))
        floors = np.maximum((floors - margins.offset) * scale, least - 1)
        inputs = np.flatnonzero(live[: len(self.centre)])
        problem = {
            "lower": np.concatenate([self.lower, floors])[live].tolist(),
            "upper": np.concatenate([self.upper, np.maximum(most, floors) + 1])[live].tolist(),
            "inputs": len(inputs),
            "outputs": number[outputs].tolist(),
            "sums": [row for group in sums for row in _listed(number, *group)],
            "relus": [(v, v + 1) for group in sums[:-1] for v in number[group[0]].tolist()],
        }
        return problem, inputs

    def _inputs(self) -> Affine:
        free = np.flatnonzero(self.radius > 0)
        self.lower[free], self.upper[free] = -1, 1
        matrix = csr_array((self.radius[free], (free, free)), (len(self.radius), self.width))
        error = 2 * ROUNDOFF * (np.abs(self.centre) + self.radius)
        return Affine(matrix, self.centre, error)

    def _layer(self, layer: Layer) -> Affine:
        terms = [(operator.to_sparse(), self.after[source]) for source, operator in layer.terms]
        return self.combine(terms, layer.bias, layer.rounded)

    def _pruned(self, part: Affine, reach: Float64) -> Affine:
        matrix = part.matrix
        rows = np.repeat(np.arange(len(part.offset)), np.diff(matrix.indptr))
        small = np.abs(matrix.data) <= NEGLIGIBLE * part.norms[rows]
        lost = np.abs(matrix.data[small]) * reach[matrix.indices[small]]
        matrix.data[small] = 0
        error = part.error + np.bincount(rows[small], lost, len(part.offset))
        matrix.eliminate_zeros()
        return Affine(matrix, part.offset, error)

    def _relu(self, total: Affine) -> Affine:
        """relu(z) = shift + scale · relu((z − shift) / scale), if shift is 0 or 0 ≤ shift ≤ z."""
        lower, upper = self.interval(total)
        norms = total.norms
        dead = upper <= NEARLY_DEAD * norms
        rows = np.flatnonzero(~dead & ~total.constant)
        offset = np.where(dead, 0, np.maximum(lower - norms, 0))
        shift, scale = offset[rows], np.minimum(norms, upper)[rows]
        targets = self._used + 2 * np.arange(len(rows))
        self._used += 2 * len(rows)
        # Marabou derives the real limits; these only keep every variable bounded.
        self.lower[targets] = (lower[rows] - shift) / scale - 1
        self.upper[targets] = (upper[rows] - shift) / scale + 1
        self.lower[targets + 1] = np.maximum(lower[rows] - shift, 0) / scale
        self.upper[targets + 1] = (upper[rows] - shift) / scale
        matrix = diags_array(1 / scale) @ total.matrix[rows]
        self._sums.append((targets, matrix, (total.offset[rows] - shift) / scale))
        # ReLU never magnifies an error, and a neuron that is surely off is exactly 0.
        error = np.where(dead, np.maximum(upper + total.error, 0), total.error)
        return Affine(csr_array((scale, (rows, targets + 1)), total.matrix.shape), offset, error)


def _listed(number: Ints, targets: Ints, matrix: csr_array, constants: Float64) -> list[Any]:
    """(target, sources, coefficients, constant) for each row. No source occurs twice in one."""
    sources, coefficients = number[matrix.indices].tolist(), matrix.data.tolist()
    rows = zip(number[targets], matrix.indptr[:-1], matrix.indptr[1:], constants, strict=True)
    return [
        (int(target), sources[start:end], coefficients[start:end], float(constant))
        for target, start, end, constant in rows
    ]
