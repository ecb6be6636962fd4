"""Worst-case rates beside test-set scores, under the rules in docs/metrics.md."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

import numpy as np

from networks.arrays import Bools
from queries.grid import NO_DETECTOR, Metric
from queries.query import Verdict
from verify.runs import Run
from verify.statistics import (
    LEVEL,
    Correlation,
    Outcomes,
    Share,
    Undefined,
    correlate,
    holm,
    paired_p,
)
from verify.study.record import StudyRecord, Trial, samples_with_mistakes


class View(StrEnum):
    """Which test-set score is set against the worst case."""

    SAME_RADIUS = "same-radius"
    PER_ATTACK = "per-attack"
    USUAL = "usual"


class Point(NamedTuple):
    name: str
    score: Share
    worst: Share


@dataclass(frozen=True)
class Scatter:
    """A point for each detector. The baselines are drawn, but enter no coefficient."""

    points: tuple[Point, ...]
    never_flag: Point | None
    always_flag: Point

    @property
    def scored(self) -> list[Point]:
        """The points whose denominators are not empty."""
        return [point for point in self.points if point.score.total and point.worst.total]

    @cached_property
    def correlation(self) -> Correlation | Undefined:
        """On `sat` alone."""
        return self._correlate([point.worst.lower for point in self.scored])

    @cached_property
    def correlation_if_sat(self) -> Correlation | Undefined | None:
        """With every undecided query taken as `sat`; None if there is none."""
        if not any(point.worst.undecided for point in self.scored):
            return None
        return self._correlate([point.worst.upper for point in self.scored])

    def _correlate(self, worst_cases: list[float]) -> Correlation | Undefined:
        return correlate([point.score.lower for point in self.scored], worst_cases)


@dataclass(frozen=True)
class Rung:
    """One metric at one radius.

    `worst` is over the correctly classified samples and `all_samples` over all; both have `none`
    where it was verified. `views` is empty unless the run is a study.
    """

    eps: float
    worst: dict[str, Outcomes]
    all_samples: dict[str, Share]
    views: dict[View, Scatter]

    @property
    def detectors(self) -> list[str]:
        return [name for name in self.worst if name != NO_DETECTOR]


class PairedTest(NamedTuple):
    """`p` is adjusted for the other tests of its family."""

    first: str
    second: str
    p: float

    @property
    def significant(self) -> bool:
        return self.p < LEVEL


@dataclass(frozen=True)
class MetricComparison:
    """`headline` is the study's radius, fixed by rule; without a study, the middle one."""

    metric: Metric
    rungs: tuple[Rung, ...]
    headline: Rung

    @cached_property
    def between_detectors(self) -> list[PairedTest]:
        return self._tests(list(combinations(self.headline.detectors, 2)))

    @cached_property
    def against_undefended(self) -> list[PairedTest]:
        if NO_DETECTOR not in self.headline.worst:
            return []
        return self._tests([(name, NO_DETECTOR) for name in self.headline.detectors])

    def _tests(self, pairs: list[tuple[str, str]]) -> list[PairedTest]:
        worst = self.headline.worst
        adjusted = holm([paired_p(worst[first], worst[second]) for first, second in pairs])
        return [PairedTest(*pair, p) for pair, p in zip(pairs, adjusted, strict=True)]


@dataclass(frozen=True, eq=False)
class Comparison:
    """`groups` maps each point's name to its detectors, which differ only by seed.

    `correct` marks the correctly classified among the run's samples.
    """

    run: Run
    record: StudyRecord | None
    groups: dict[str, list[str]]
    correct: Bools
    metrics: dict[Metric, MetricComparison]


def compare(run: Run) -> Comparison:
    record = StudyRecord.from_json(run.records["study"]) if "study" in run.records else None
    if record and not _describes(record, run):
        record = None
    groups: dict[str, list[str]] = {}
    if record:
        correct = np.isin(run.samples, record.correct)
        for detector in record.detectors:
            groups.setdefault(detector.group, []).append(detector.name)
    else:
        correct = run.predicted == run.y
        groups = {name: [name] for name in run.detector_names}

    metrics = {}
    for metric, by_radius in _outcomes(run, {NO_DETECTOR: [NO_DETECTOR], **groups}).items():
        rungs = []
        for eps, everywhere in sorted(by_radius.items()):
            worst = {name: outcomes.among(correct) for name, outcomes in everywhere.items()}
            views = _Scoring(record, groups, worst).views(metric, eps) if record else {}
            shares = {name: outcomes.share for name, outcomes in everywhere.items()}
            rungs.append(Rung(eps, worst, shares, views))
        headline = rungs[len(rungs) // 2]
        if record:
            headline = next(each for each in rungs if each.eps == record.ladders[metric].headline)
        metrics[metric] = MetricComparison(metric, tuple(rungs), headline)
    return Comparison(run, record, groups, correct, metrics)


def _describes(record: StudyRecord, run: Run) -> bool:
    """False where an edited study was stopped between storing its verdicts and its scores."""
    asked = {(result.metric.value, result.eps) for result in run.results}
    return (
        asked == {(metric, eps) for metric, each in record.ladders.items() for eps in each.radii}
        and {detector.name for detector in record.detectors} == set(run.detector_names)
        and set(record.splits.test) == set(run.samples.tolist())
    )


def _outcomes(
    run: Run, groups: dict[str, list[str]]
) -> dict[Metric, dict[float, dict[str, Outcomes]]]:
    """Over all the run's samples. A query that was not asked counts as undecided."""
    column = {sample: index for index, sample in enumerate(run.samples.tolist())}
    proved: dict[tuple[Metric, float, str], Bools]
    proved = defaultdict(lambda: np.zeros((2, len(column)), dtype=bool))
    for result in run.results:
        sat_and_unsat = proved[result.metric, result.eps, result.detector]
        if result.verdict.decided:
            sat_and_unsat[int(result.verdict is Verdict.UNSAT), column[result.sample]] = True

    outcomes: dict[Metric, dict[float, dict[str, Outcomes]]] = defaultdict(dict)
    for metric, eps in sorted({key[:2] for key in proved}):
        outcomes[metric][eps] = {}
        for group, members in groups.items():
            if any((metric, eps, name) in proved for name in members):
                sat, unsat = np.stack([proved[metric, eps, name] for name in members], axis=1)
                outcomes[metric][eps][group] = Outcomes(sat.mean(axis=0), (~unsat).mean(axis=0))
    return outcomes


def pooled_mistakes(trials: Sequence[Trial], detector: str) -> Share:
    """Mistakes over the inputs that count: for attacks, misses over successful attacks."""
    mistakes = sum(len(trial.mistakes(detector)) for trial in trials)
    return Share(mistakes, sum(len(trial.counted) for trial in trials))


def over_seeds(members: Sequence[str], score: Callable[[str], Share]) -> Share:
    shares = [score(name) for name in members]
    return Share(fmean(each.count for each in shares), fmean(each.total for each in shares))


@dataclass(frozen=True)
class _Scoring:
    record: StudyRecord
    groups: dict[str, list[str]]
    worst: dict[str, Outcomes]

    def views(self, metric: Metric, eps: float) -> dict[View, Scatter]:
        trials = self.record.at_radius(metric, eps)
        return self._missed(trials) if metric is Metric.FN else self._false_alarms(trials)

    def _missed(self, attacks: list[Trial]) -> dict[View, Scatter]:
        nothing = Share(0, len(self.record.correct))
        always = Point("always flag", nothing, nothing)
        worst = {name: outcomes.share for name, outcomes in self.worst.items()}
        fixed = {each.name: self.record.fixed_set(each) for each in self.record.detectors}
        anyones = {index for each in self.record.detectors for index in each.fixed_set}
        fixed[NO_DETECTOR] = [self.record.trials[index] for index in anyones]
        views = {
            View.SAME_RADIUS: self._scatter(lambda d: self._by_sample(attacks, d), worst, always),
            View.USUAL: self._scatter(lambda d: pooled_mistakes(fixed[d], d), worst, always),
        }
        if NO_DETECTOR in self.worst:
            views[View.PER_ATTACK] = self._scatter(
                lambda d: pooled_mistakes(attacks, d), self._among_attackable(), always
            )
        return views

    def _false_alarms(self, noise: list[Trial]) -> dict[View, Scatter]:
        total = len(self.record.correct)
        everything = Share(total, total)
        # A correctly classified sample is itself a false alarm of a detector that always flags.
        noisy = Share(len({sample for trial in noise for sample in trial.counted}), total)
        worst = {name: outcomes.share for name, outcomes in self.worst.items()}
        worst[NO_DETECTOR] = Share(0, total)
        return {
            View.SAME_RADIUS: self._scatter(
                lambda d: self._by_sample(noise, d), worst, Point("always flag", noisy, everything)
            ),
            View.USUAL: self._scatter(
                lambda d: self._by_sample([self.record.clean], d),
                worst,
                Point("always flag", everything, everything),
            ),
        }

    def _by_sample(self, trials: list[Trial], detector: str) -> Share:
        return Share(len(samples_with_mistakes(trials, detector)), len(self.record.correct))

    def _among_attackable(self) -> dict[str, Share]:
        """Over the samples not proved robust without a detector.

        One that may be robust may not belong in the denominator. Counting it as undecided for
        every detector keeps the true rate inside the interval.
        """
        undefended = self.worst[NO_DETECTOR]
        doubt = undefended.possible - undefended.certain
        return {
            name: Outcomes(each.certain, np.maximum(each.possible, doubt))
            .among(undefended.possible > 0)
            .share
            for name, each in self.worst.items()
        }

    def _scatter(
        self, score: Callable[[str], Share], worst: dict[str, Share], always: Point
    ) -> Scatter:
        points = [
            Point(group, over_seeds(members, score), worst[group])
            for group, members in self.groups.items()
        ]
        never = None
        if NO_DETECTOR in worst:
            never = Point(NO_DETECTOR, score(NO_DETECTOR), worst[NO_DETECTOR])
        return Scatter(tuple(points), never, always)
