"""Seeded choices of samples that keep the classes in proportion."""

from collections.abc import Sequence

import numpy as np

from networks.arrays import Ints
from networks.errors import InputError


def split(labels: Ints, sizes: Sequence[int], seed: int = 0) -> list[Ints]:
    """Disjoint, stratified sets of sample numbers.

    Each comes in an order of which every prefix is stratified too.
    """
    if any(size < 0 for size in sizes):
        raise InputError(f"A number of samples cannot be negative, but {min(sizes)} is.")
    if sum(sizes) > len(labels):
        raise InputError(f"{sum(sizes)} samples are asked for, but the data has {len(labels)}.")
    return np.split(_stratified_order(labels, seed), np.cumsum(sizes))[:-1]


def choose(labels: Ints, count: int, seed: int = 0) -> Ints:
    """`count` stratified sample numbers, sorted. A larger count keeps those of a smaller one."""
    if not isinstance(count, int | np.integer):
        raise InputError(f"The number of samples must be a whole number, not {count!r}.")
    if count < 1:
        raise InputError(f"At least one sample must be chosen, not {count}.")
    return np.sort(split(labels, [count], seed)[0])


def _stratified_order(labels: Ints, seed: int) -> Ints:
    """Every class is shuffled and spread evenly over (0, 1); samples are read off left to right."""
    if not isinstance(seed, int | np.integer):
        raise InputError(f"A seed must be a whole number, not {seed!r}.")
    if seed < 0:
        raise InputError(f"A seed cannot be negative, but {seed} is.")
    random = np.random.default_rng(seed)
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    shuffled = random.permutation(len(labels))
    grouped = shuffled[np.argsort(classes[shuffled], kind="stable")]
    owner = classes[grouped]
    rank = np.arange(len(labels)) - (np.cumsum(sizes) - sizes)[owner]
    turn = random.permutation(len(sizes))[owner]
    return grouped[np.lexsort((turn, (rank + 0.5) / sizes[owner]))]
