"""A graph as one chain of dense layers, which is the form that every verifier reads."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from networks.arrays import Float64
from networks.graph import Graph, Layer
from networks.operators import Dense

MAX_WEIGHTS = 2**26

# A value as a sum of matrices times carriers (the input, and results of ReLUs), plus a bias.
Form = tuple[dict[int, csr_array], Float64]


def as_chain(graph: Graph) -> Graph:
    """The same function, with branches as diagonal blocks; or the graph itself, if that is huge.

    A ReLU's result passes through later ReLUs unchanged. The input passes as relu(x) − relu(−x).
    """
    before, outputs = _forms(graph)
    depth, last_use = {0: 0}, {}
    for value, (terms, _) in before.items():
        depth[value] = 1 + max(depth[carrier] for carrier in terms)
    end = max(depth.values()) + 1
    uses = [(depth[value], form) for value, form in before.items()]
    for stage, (terms, _) in sorted(uses + [(end, form) for form in outputs], key=lambda u: u[0]):
        last_use.update(dict.fromkeys(terms, stage))
    # How to read each carrier from the result of the latest stage.
    readers = {0: eye_array(graph.input_size, format="csr")}
    stages = []
    for stage in range(1, end):
        blocks = {v: _rows(form, readers) for v, form in before.items() if depth[v] == stage}
        for carrier, reader in readers.items():
            if last_use.get(carrier, 0) > stage:
                rows = reader if carrier else vstack([reader, -reader], format="csr")
                blocks[carrier] = rows, np.zeros(rows.shape[0])
        stages.append(_stacked(list(blocks.values())))
        width, start, readers = len(stages[-1][1]), 0, {}
        for carrier, (rows, _) in blocks.items():
            size = graph.sizes[carrier]
            readers[carrier] = eye_array(size, width, k=start, format="csr")
            if carrier == 0:
                readers[0] = readers[0] - eye_array(size, width, k=start + size, format="csr")
            start += rows.shape[0]
    stages.append(_stacked([_rows(form, readers) for form in outputs]))
    if sum(matrix.shape[0] * matrix.shape[1] for matrix, _ in stages) > MAX_WEIGHTS:
        return graph
    layers = tuple(
        Layer(((index, Dense(matrix.toarray())),), bias, relu=index < len(stages) - 1)
        for index, (matrix, bias) in enumerate(stages)
    )
    return Graph(graph.input_size, layers, (len(layers),))


def _forms(graph: Graph) -> tuple[dict[int, Form], list[Form]]:
    """What enters each ReLU layer, and the outputs. Linear layers are multiplied out."""

    def itself(value: int) -> Form:
        return {value: eye_array(graph.sizes[value], format="csr")}, np.zeros(graph.sizes[value])

    after, before = {0: itself(0)}, {}
    for value in graph.ancestors(graph.outputs):
        layer = graph.layers[value - 1]
        terms: dict[int, csr_array] = {}
        bias = layer.bias
        for source, operator in layer.terms:
            weights = operator.to_sparse()
            bias = bias + weights @ after[source][1]
            for carrier, matrix in after[source][0].items():
                terms[carrier] = weights @ matrix + terms.get(carrier, 0)
        after[value] = itself(value) if layer.relu else (terms, bias)
        if layer.relu:
            before[value] = terms, bias
    return before, [after[value] for value in graph.outputs]


def _rows(form: Form, readers: dict[int, csr_array]) -> tuple[csr_array, Float64]:
    first, *others = (matrix @ readers[carrier] for carrier, matrix in form[0].items())
    return sum(others, first), form[1]


def _stacked(blocks: list[tuple[csr_array, Float64]]) -> tuple[csr_array, Float64]:
    matrices, biases = zip(*blocks, strict=True)
    return vstack(matrices, format="csr"), np.concatenate(biases)
