"""Decides a strict condition whose bound is exactly 0, which no rounding allowance can do."""

from fractions import Fraction

import numpy as np

from networks.arrays import Float64
from queries.engines.fast.clock import Clock
from queries.engines.fast.reduction import Reduction

Signs = dict[int, tuple[Float64, Float64]]


def never_positive(
    reduction: Reduction, splits: Signs, weights: Float64, offset: float, clock: Clock
) -> bool:
    """Whether weights @ outputs + offset ≤ 0 over the box, in rational arithmetic.

    Stable neurons are substituted, and unstable ones replaced by the worse end of their range.
    `splits` gives narrower (lower, upper) bounds for some values.
    """
    graph = reduction.graph
    total = Fraction(offset)
    pending: dict[int, dict[int, Fraction]] = {}

    def add(value: int, row: Float64, factor: Fraction) -> None:
        known = pending.setdefault(value, {})
        for index in np.flatnonzero(row).tolist():
            known[index] = known.get(index, 0) + factor * Fraction(row[index])

    for value, part in graph.output_slices:
        add(value, weights[part], Fraction(1))
    while pending:
        value = max(pending)
        for index, weight in pending.pop(value).items():
            clock.check()
            bounds = splits.get(
                value, (reduction.values[value].lower, reduction.values[value].upper)
            )
            low, high = (float(bound[index]) for bound in bounds)
            layer = graph.layers[value - 1] if value else None
            if layer is None:
                total += weight * Fraction(high if weight > 0 else low)
            elif not layer.relu or (low >= 0 and high > 0 and (weight > 0 or low > 0)):
                if layer.rounded and weight:
                    return False
                total += weight * Fraction(layer.bias[index])
                for source, operator in layer.terms:
                    add(source, operator.rows(np.array([index]))[0], weight)
            elif weight > 0:
                total += weight * Fraction(max(high, 0))
    return total <= 0
