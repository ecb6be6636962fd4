"""Perturbed inputs: the one place that puts them in the region, and says which of them count."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from networks.arrays import Bools, Float32, Floats
from networks.attacks import Attack
from networks.classifier import Classifier
from networks.data import Dataset
from queries.region import ball

FEATURES_A_CHUNK = 2**16


@dataclass(frozen=True, eq=False)
class Examples:
    """A point for each sample of some data, and whether it counts."""

    points: Float32
    counts: Bools


def attacked(classifier: Classifier, data: Dataset, attack: Attack, seed: int) -> Examples:
    own_seed = derive_seed(seed, attack.name, attack.eps)
    proposed = attack.propose(classifier, data.x, data.y, (data.low, data.high), own_seed)
    return judge(classifier, data, project(data, proposed, attack.eps), adversarial=True)


def noisy(classifier: Classifier, data: Dataset, eps: float, seed: int) -> Examples:
    """Random corners of the regions: perturbations of FGSM's size, in a random direction."""
    random = np.random.default_rng(derive_seed(seed, "noise", eps))
    upward = random.integers(2, size=data.x.shape, dtype=np.bool_)
    corners = np.where(upward, np.float32(np.inf), np.float32(-np.inf))
    return judge(classifier, data, project(data, corners, eps), adversarial=False)


def judge(classifier: Classifier, data: Dataset, points: Float32, adversarial: bool) -> Examples:
    """An attack counts if it turns a right answer wrong; any other input, if it keeps one right."""
    was_right = classifier.predict(data.x) == data.y
    is_right = classifier.predict(points) == data.y
    return Examples(points, was_right & (is_right != adversarial))


def project(data: Dataset, points: Floats, eps: float) -> Float32:
    """The nearest float32 points of the very regions that are verified."""
    projected = np.empty(data.x.shape, np.float32)
    for rows in _chunks(data):
        centres = data.x[rows]
        low, high = (
            np.tile(end, len(centres)) if np.ndim(end) else end for end in (data.low, data.high)
        )
        # The regions of several samples, end to end, are one box.
        box = ball(centres, eps, low, high)
        projected[rows] = box.project(points[rows].ravel()).reshape(centres.shape)
    return projected


def derive_seed(seed: int, *purpose: object) -> int:
    """A seed for each purpose, so that editing one part of a study leaves the others alone."""
    return int.from_bytes(hashlib.sha256(repr((seed, *purpose)).encode()).digest()[:4], "big")


def _chunks(data: Dataset) -> Iterator[slice]:
    count = max(1, FEATURES_A_CHUNK // int(np.prod(data.sample_shape)))
    return (slice(start, start + count) for start in range(0, len(data), count))
