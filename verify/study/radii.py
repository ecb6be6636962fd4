"""Ladders of radii, and the headline radius of each, fixed by rule on calibration samples."""

from __future__ import annotations

import logging
import statistics
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from queries.grid import Metric
from queries.query import Verdict
from verify.results import Result
from verify.study.record import RadiusLadder

RULES = {
    Metric.FN: "half of the calibration samples can be attacked when there is no detector",
    Metric.FP: "the median detector can be made to raise a false alarm on half of the "
    "calibration samples",
}
# Round numbers about a quarter apart, and the steps from the headline at which a ladder has rungs.
MANTISSAS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
RUNGS = (-4, -2, -1, 0, 1)
SMALLEST_SHARE_OF_RANGE = 1e-4
NEAR_HALF = 0.25

logger = logging.getLogger(__name__)


@dataclass
class HeadlineRule:
    """`probe` verifies `samples` correctly classified calibration samples at the given radii."""

    metric: Metric
    probe: Callable[[Sequence[float]], Sequence[Result]]
    samples: int
    _rates: dict[float, float] = field(default_factory=dict)

    def ladder(self, radii: Sequence[float] | None, width: float) -> RadiusLadder:
        """Choose among the given radii, or else among all round radii up to the range's width."""
        if radii is None:
            candidates = round_radii(width)
            crossing = bisect_left(candidates, 0.5, key=lambda eps: self._measure([eps])[0])
            headline = self._nearest_half(candidates[max(crossing - 1, 0) : crossing + 1])
            places = (candidates.index(headline) + step for step in RUNGS)
            radii = [candidates[place] for place in places if 0 <= place < len(candidates)]
        else:
            radii = sorted(set(radii))
            headline = self._nearest_half(radii)
        rates = self._measure(radii)
        if abs((rate := self._rates[headline]) - 0.5) > NEAR_HALF:
            logger.warning(
                "No %s radius comes near the rule's half: the headline, %g, gives %.0f%%.",
                *(self.metric, headline, 100 * rate),
            )
        return RadiusLadder(tuple(radii), headline, RULES[self.metric], tuple(rates), self.samples)

    def _nearest_half(self, radii: Sequence[float]) -> float:
        """Among radii of equal rate, the one on the side where the rate crosses a half."""
        rates = dict(zip(radii, self._measure(radii), strict=True))
        return min(radii, key=lambda r: (abs(rates[r] - 0.5), r if rates[r] >= 0.5 else -r))

    def _measure(self, radii: Sequence[float]) -> list[float]:
        """The median detector's rate at each radius; an undecided query counts as half."""
        if missing := [eps for eps in radii if eps not in self._rates]:
            totals: dict[float, dict[str, float]] = {eps: defaultdict(float) for eps in missing}
            for result in self.probe(missing):
                weight = {Verdict.SAT: 1.0, Verdict.UNSAT: 0.0}.get(result.verdict, 0.5)
                totals[result.eps][result.detector] += weight
            for eps, by_detector in totals.items():
                self._rates[eps] = statistics.median(by_detector.values()) / self.samples
        return [self._rates[eps] for eps in radii]


def round_radii(width: float) -> list[float]:
    """In rising order."""
    radii = (float(f"{mantissa}e{power}") for power in range(-45, 39) for mantissa in MANTISSAS)
    return [eps for eps in radii if SMALLEST_SHARE_OF_RANGE * width <= eps <= width]
