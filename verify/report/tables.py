"""A report's tables of results, as text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from queries.grid import NO_DETECTOR, Metric
from verify.comparison import (
    Comparison,
    MetricComparison,
    Scatter,
    View,
    over_seeds,
    pooled_mistakes,
)
from verify.report import words
from verify.report.findings import metric_topic
from verify.statistics import Correlation, Share, Undefined
from verify.study.record import StudyRecord, Trial


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


def _by_detector(title: str, columns: dict[str, dict[str, str]], note: str) -> Table:
    """From columns that map a detector to its cell. The undefended classifier comes last."""
    names = dict.fromkeys(name for cells in columns.values() for name in cells)
    rows = [
        (words.display_name(name), *(cells.get(name, "") for cells in columns.values()))
        for name in sorted(names, key=lambda name: name == NO_DETECTOR)
    ]
    return Table(title, ("Detector", *columns), rows, note)


def _cells(shares: Iterable[tuple[str, Share]]) -> dict[str, str]:
    return {name: words.rate_and_fraction(share) for name, share in shares}


def _column(scatter: Scatter, metric: Metric, worst: bool = False) -> dict[str, str]:
    points = [*scatter.points]
    if scatter.never_flag and metric is Metric.FN:
        points.append(scatter.never_flag)
    return _cells((point.name, point.worst if worst else point.score) for point in points)


def headline_table(results: MetricComparison) -> Table:
    rung = results.headline
    shares = {name: outcomes.share for name, outcomes in rung.worst.items()}
    columns = {}
    note = "Shares of the correctly classified samples. A range spans the undecided queries."
    if scatter := rung.views.get(View.SAME_RADIUS):
        columns["Test set"] = _column(scatter, results.metric)
        note += f" Test set: {words.SCORE_NAMES[results.metric, View.SAME_RADIUS]}."
    columns["Worst case"] = _cells(shares.items())
    columns["95% interval"] = {
        name: words.span(share.interval(), "–") for name, share in shares.items()
    }
    if tests := results.against_undefended:
        columns["p, against no detector"] = {test.first: words.p_value(test.p) for test in tests}
    return _by_detector(metric_topic(results), columns, note)


def metric_tables(comparison: Comparison, results: MetricComparison) -> list[Table]:
    """The headline table first."""
    tables = [headline_table(results)]
    if comparison.record:
        tables += [_other_scores(results), _correlations(results)]
    worst = {
        f"ε = {words.radius(rung.eps)}": _cells((n, o.share) for n, o in rung.worst.items())
        for rung in results.rungs
    }
    overall = {
        f"ε = {words.radius(rung.eps)}": _cells(rung.all_samples.items()) for rung in results.rungs
    }
    if len(results.rungs) > 1:
        note = "Over the correctly classified samples."
        tables.append(_by_detector("Worst case by radius", worst, note))
    if not comparison.correct.all():
        note = "Misclassified samples included."
        tables.append(_by_detector("Worst case over all samples", overall, note))
    if comparison.record and results.metric is Metric.FN:
        tables += _by_attack(comparison.record, comparison.groups, results.headline.eps)
    if differing := [test for test in results.between_detectors if test.significant]:
        tables.append(
            Table(
                f"Pairs that differ at ε = {words.radius(results.headline.eps)}",
                ("Lower worst case", "Higher worst case", "p"),
                [
                    (
                        *sorted(test[:2], key=lambda n: results.headline.worst[n].share.lower),
                        words.p_value(test.p),
                    )
                    for test in sorted(differing, key=lambda test: test.p)
                ],
                f"Exact paired tests, with Holm's correction for "
                f"{words.counted(len(results.between_detectors), 'pair')}.",
            )
        )
    return tables


def _other_scores(results: MetricComparison) -> Table:
    metric, views = results.metric, results.headline.views
    columns = {}
    if scatter := views.get(View.PER_ATTACK):
        columns["Misses per successful attack"] = _column(scatter, metric)
        columns["Worst case per attackable sample"] = _column(scatter, metric, worst=True)
    columns[words.SCORE_NAMES[metric, View.USUAL].capitalize()] = _column(views[View.USUAL], metric)
    columns["Worst case, all samples"] = _cells(results.headline.all_samples.items())
    note = "Clean samples count where they are classified correctly."
    if metric is Metric.FN:
        note = (
            "A sample is attackable unless it is proved robust with no detector. A detector's "
            "fixed test set is the attacks that it was built against, at their own radii; where "
            "those are not stated, the given attack sets, or else the attacks at this radius."
        )
    return _by_detector(f"Other scores at ε = {words.radius(results.headline.eps)}", columns, note)


def _correlations(results: MetricComparison) -> Table:
    views = [view for view in View if view in results.headline.views]
    reasons: list[str] = []

    def text(correlation: Correlation | Undefined) -> str:
        if isinstance(correlation, Correlation):
            return words.coefficients(correlation)
        if correlation.reason not in reasons:
            reasons.append(correlation.reason)
        return f"undefined [{reasons.index(correlation.reason) + 1}]"

    def cell(scatter: Scatter) -> str:
        first, if_sat = text(scatter.correlation), scatter.correlation_if_sat
        return first if if_sat is None else f"{first} (if sat: {text(if_sat)})"

    rows = [
        (words.radius(rung.eps), *(cell(rung.views[view]) for view in views))
        for rung in results.rungs
    ]
    note = "Pearson's r and Spearman's ρ between each score and the worst case."
    if any("if sat" in each for row in rows for each in row):
        note += " “If sat” takes every undecided query as sat."
    note += "".join(f" [{at}] {reason.capitalize()}." for at, reason in enumerate(reasons, 1))
    header = ("ε", *(words.SCORE_NAMES[results.metric, view].capitalize() for view in views))
    return Table("Coefficients by radius", header, rows, note)


def _by_attack(record: StudyRecord, groups: dict[str, list[str]], eps: float) -> list[Table]:
    files = [trial for trial in record.trials if trial.kind == "file"]

    def cell(trial: Trial, members: list[str]) -> str:
        missed = over_seeds(members, partial(pooled_mistakes, [trial]))
        areas = [area for name in members if (area := trial.auc.get(name)) is not None]
        if not areas:
            return words.rate_and_fraction(missed)
        return f"{words.rate(missed)} ({words.fraction(missed)}, AUC {fmean(areas):.2f})"

    sets = {
        f"Misses by attack at ε = {words.radius(eps)}": record.at_radius(Metric.FN, eps),
        "Misses on the given attack sets": files,
    }
    return [
        Table(
            title,
            ("Detector", *(trial.name for trial in trials)),
            [(name, *(cell(trial, each) for trial in trials)) for name, each in groups.items()],
            "Over successful attacks. AUC ranks them against the correctly classified samples.",
        )
        for title, trials in sets.items()
        if trials
    ]
