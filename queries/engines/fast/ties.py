"""Decides a strict condition whose bound is exactly 0, which no rounding allowance can do."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import cache

import numpy as np

from networks.arrays import Float64
from queries.engines.fast.clock import Clock
from queries.engines.fast.reduction import Reduction

Signs = dict[int, tuple[Float64, Float64]]
Terms = Iterable[tuple[int, Float64]]

# relu(z) ≥ α z for every α in [0, 1]. Each rule chooses α from z's bounds; ½ suits |z|.
LOWER_LINES: tuple[Callable[[float, float], float], ...] = (
    lambda low, high: 0.0,
    lambda low, high: float(high > -low),
    lambda low, high: 1.0,
    lambda low, high: 0.5,
)


def never_positive(
    reduction: Reduction, splits: Signs, weights: Float64, offset: float, clock: Clock
) -> bool:
    """Whether weights @ outputs + offset ≤ 0 over the box, in rational arithmetic.

    `splits` gives narrower (lower, upper) bounds for some values.
    """
    terms = [(value, weights[part]) for value, part in reduction.graph.output_slices]
    bounds = (_upper_bound(reduction, splits, terms, offset, rule, clock) for rule in LOWER_LINES)
    return any(bound <= 0 for bound in bounds)


def _upper_bound(
    reduction: Reduction,
    splits: Signs,
    terms: Terms,
    offset: float,
    lower_line: Callable[[float, float], float],
    clock: Clock,
) -> Fraction:
    """Substitutes active neurons and lower lines, and puts the other neurons at their peaks."""
    layers = reduction.graph.layers

    def row_of(value: int, index: int) -> tuple[Terms, float]:
        layer, chosen = layers[value - 1], np.array([index])
        return [(source, op.rows(chosen)[0]) for source, op in layer.terms], layer.bias[index]

    @cache
    def peak(value: int, index: int) -> Fraction:
        return bound(*row_of(value, index))

    def bound(terms: Terms, offset: float) -> Fraction:
        pending: dict[int, dict[int, Fraction]] = {}

        def add(terms: Terms, offset: float, factor: Fraction) -> Fraction:
            for value, row in terms:
                known = pending.setdefault(value, {})
                for index in np.flatnonzero(row).tolist():
                    known[index] = known.get(index, 0) + factor * Fraction(row[index])
            return factor * Fraction(offset)

        total = add(terms, offset, Fraction(1))
        while pending:
            value = max(pending)
            for index, weight in pending.pop(value).items():
                clock.check()
                known = reduction.values[value]
                low, high = (b[index] for b in splits.get(value, (known.lower, known.upper)))
                relu = value > 0 and layers[value - 1].relu
                exact = value > 0 and not layers[value - 1].rounded
                slope = 1.0
                if relu and low <= 0:
                    slope = float(low == 0 < high) if weight > 0 else lower_line(low, high)
                if exact and slope and weight:
                    total += add(*row_of(value, index), weight * Fraction(slope))
                    continue
                end = Fraction(high if weight > 0 else low)
                if exact and weight > 0 and high > 0:
                    end = min(end, peak(value, index))
                total += weight * (max(end, Fraction(0)) if relu else end)
        return total

    return bound(terms, offset)
