"""Shares with undecided cases, paired tests and correlation coefficients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from networks.arrays import Bools, Float64

LEVEL = 0.05
MIN_POINTS = 3


@dataclass(frozen=True)
class Share:
    """`count` of `total` for certain, and perhaps `undecided` more.

    Counts are fractional where they are means over seeds. With a total of 0 the rates are NaN.
    """

    count: float
    total: float
    undecided: float = 0

    @property
    def lower(self) -> float:
        return self.count / self.total if self.total else math.nan

    @property
    def upper(self) -> float:
        return (self.count + self.undecided) / self.total if self.total else math.nan

    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's 95% interval, wide enough for any outcome of the undecided."""
        hits, misses = self.count, self.total - self.count - self.undecided
        return _least_rate(hits, self.total), 1 - _least_rate(misses, self.total)


def _least_rate(count: float, total: float) -> float:
    """The rate under which `count` or more has probability LEVEL / 2."""
    return float(stats.beta.ppf(LEVEL / 2, count, total - count + 1)) if count > 1e-9 else 0.0


@dataclass(frozen=True, eq=False)
class Outcomes:
    """For each sample, whether it is `sat` for certain, and whether it may be; means over seeds."""

    certain: Float64
    possible: Float64

    def among(self, chosen: Bools) -> Outcomes:
        return Outcomes(self.certain[chosen], self.possible[chosen])

    @property
    def share(self) -> Share:
        undecided = self.possible - self.certain
        return Share(float(self.certain.sum()), len(self.certain), float(undecided.sum()))


def paired_p(first: Outcomes, second: Outcomes) -> float:
    """The exact two-sided sign test on the samples where they differ, which is McNemar's.

    Undecided queries take the outcome that speaks most against a difference.
    """
    p = 1.0
    for more, fewer in ((first, second), (second, first)):
        wins = np.count_nonzero(more.certain > fewer.possible)
        losses = np.count_nonzero(more.certain < fewer.possible)
        if wins > losses:
            p = min(p, 2 * float(stats.binom.cdf(losses, wins + losses, 0.5)))
    return p


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment for several tests: the k-th smallest of m is multiplied by m − k + 1."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return [min(float(p), 1.0) for p in adjusted]


@dataclass(frozen=True)
class Correlation:
    """`p` is two-sided, for Pearson's coefficient."""

    pearson: float
    spearman: float
    p: float
    points: int


@dataclass(frozen=True)
class Undefined:
    reason: str


def correlate(scores: Sequence[float], worst_cases: Sequence[float]) -> Correlation | Undefined:
    """Test-set scores against worst-case rates, a pair for each detector."""
    if len(scores) < MIN_POINTS:
        return Undefined(f"it takes {MIN_POINTS} or more detectors with a score, not {len(scores)}")
    # Equal means over seeds can differ in their last bit, which must not break a tie.
    across, up = np.round(scores, 12), np.round(worst_cases, 12)
    columns = (("test-set score", across), ("worst-case rate", up))
    if constant := [name for name, column in columns if np.ptp(column) == 0]:
        return Undefined(f"every detector has the same {' and the same '.join(constant)}")
    pearson, spearman = stats.pearsonr(across, up), stats.spearmanr(across, up)
    return Correlation(
        float(pearson.statistic), float(spearman.statistic), float(pearson.pvalue), len(across)
    )


def least_significant_r(points: int) -> float:
    """The |r| at which Pearson's test reaches LEVEL, from t = r √((n − 2) / (1 − r²))."""
    t = stats.t.isf(LEVEL / 2, points - 2)
    return float(t / math.sqrt(points - 2 + t * t))
