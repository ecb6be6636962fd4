"""Test-set score across, verified worst case up, and a dot for each detector."""

from __future__ import annotations

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from queries.grid import Metric
from verify.comparison import Comparison, MetricComparison, Point, Scatter, View
from verify.report import words
from verify.report.canvas import (
    ALWAYS_FLAG,
    INK,
    MUTED,
    NEVER_FLAG,
    PERCENT,
    Mark,
    canvas,
    marks,
    numbered_key,
)
from verify.report.findings import metric_topic
from verify.report.placement import label_points
from verify.statistics import Undefined

_EQUAL: Mark = {"ls": ":", "lw": 0.9, "color": MUTED}
_OTHER_TITLES = {
    (Metric.FN, View.PER_ATTACK): "Per successful attack",
    (Metric.FN, View.USUAL): "Fixed test set",
    (Metric.FP, View.USUAL): "Clean samples",
}


def comparison_figure(comparison: Comparison, footnote: str) -> Figure:
    styles = marks(comparison.groups)
    key = [*_key(styles), ("worst case = test set", _EQUAL)]
    figure, panels = canvas(len(comparison.metrics), 2.65, key, footnote, top=0.56)
    for axes, results in zip(panels, comparison.metrics.values(), strict=True):
        _draw(axes, results, View.SAME_RADIUS, styles, metric_topic(results), ticks=6)
        axes.set_xlabel(f"Test set: {words.SCORE_NAMES[results.metric, View.SAME_RADIUS]}")
        axes.set_ylabel("Verified worst case")
    return figure


def other_scores(comparison: Comparison) -> list[tuple[MetricComparison, View, str]]:
    """The further views in which some detector has a score, with their titles."""
    return [
        (results, view, title)
        for (metric, view), title in _OTHER_TITLES.items()
        if (results := comparison.metrics.get(metric))
        and (scatter := results.headline.views.get(view))
        and scatter.scored
    ]


def other_scores_figure(comparison: Comparison, footnote: str) -> Figure:
    styles, shown = marks(comparison.groups), other_scores(comparison)
    figure, panels = canvas(len(shown), 1.95, _key(styles), footnote, top=0.56, bottom=0.6)
    for axes, (results, view, title) in zip(panels, shown, strict=True):
        _draw(axes, results, view, styles, title, ticks=3)
        axes.set_xlabel(textwrap.fill(words.SCORE_NAMES[results.metric, view].capitalize(), 20))
        what = "Sat per attackable" if view is View.PER_ATTACK else f"Worst-case {results.metric}"
        eps = words.radius(results.headline.eps)
        axes.set_ylabel(f"{what} at ε = {eps}", size=7.5, labelpad=1)
    return figure


def _key(styles: dict[str, Mark]) -> list[tuple[str, Mark]]:
    return [*numbered_key(styles), ("no detector", NEVER_FLAG), ("always flag", ALWAYS_FLAG)]


def _draw(
    axes: Axes,
    results: MetricComparison,
    view: View,
    styles: dict[str, Mark],
    title: str,
    ticks: int,
) -> None:
    scatter = results.headline.views[view]
    points = scatter.scored
    baselines = [
        (point, mark)
        for point, mark in ((scatter.never_flag, NEVER_FLAG), (scatter.always_flag, ALWAYS_FLAG))
        if point and point.score.total and point.worst.total
    ]
    across, whole = _score_axis(axes, points, [point for point, _ in baselines], ticks)
    bars = np.array([point.worst.interval() for point in points]).reshape(-1, 2)
    top = max([0.05, *bars[:, 1], *(point.worst.upper for point, _ in baselines)])

    for (point, mark), x in zip(baselines, across, strict=True):
        if mark is NEVER_FLAG and results.metric is Metric.FN:
            axes.axhline(point.worst.lower, color=INK, lw=0.7, ls=(0, (5, 3)))
            if view is not View.PER_ATTACK:  # there it is 100% by definition
                top = max(top, point.worst.interval()[1])
                axes.vlines(x, *point.worst.interval(), color="#a8a8a8", lw=0.7)
        _dot(axes, x, point, mark)
    if view is View.SAME_RADIUS:
        axes.plot([0, whole], [0, whole], **_EQUAL)
    spots = np.array([(point.score.lower, point.worst.lower) for point in points]).reshape(-1, 2)
    colours = [styles[point.name]["color"] for point in points]
    axes.vlines(spots[:, 0], bars[:, 0], bars[:, 1], color=colours, lw=0.9, alpha=0.55)
    for point in points:
        _dot(axes, point.score.lower, point, styles[point.name])
    axes.set_ylim(-0.045 * top, 1.07 * top)
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PERCENT)

    numbers = {name: str(at) for at, name in enumerate(styles, 1)}
    others = [(x, point.worst.lower) for (point, _), x in zip(baselines, across, strict=True)]
    if points:
        labels = [numbers[point.name] for point in points]
        label_points(axes, labels, spots, np.reshape(others, (-1, 2)), bars)
    axes.set_title(title, y=1, pad=28, size=10 if view is View.SAME_RADIUS else 9)
    lines = _coefficients(scatter, wide=view is View.SAME_RADIUS)
    axes.annotate(
        lines,
        (0, 1),
        (0, 23),
        "axes fraction",
        "offset points",
        va="top",
        size=7.5,
        color="#404040",
    )


def _dot(axes: Axes, x: float, point: Point, mark: Mark) -> None:
    if point.worst.undecided:
        axes.vlines(x, point.worst.lower, point.worst.upper, color=INK, lw=2.2, zorder=2.5)
    axes.plot(
        x, point.worst.lower, ls="", zorder=2.8 if mark in (NEVER_FLAG, ALWAYS_FLAG) else 3, **mark
    )


def _score_axis(
    axes: Axes, points: list[Point], baselines: list[Point], ticks: int
) -> tuple[list[float], float]:
    """Where to draw each baseline, and how far the axis is true to scale.

    A baseline far to the right would squeeze the detectors together: it stands behind a break.
    """
    across = [point.score.lower for point in baselines]
    reach = max([0.02, *(point.score.lower for point in points)]) if points else 1.0
    far = max(across, default=0.0)
    broken = far > 2 * reach
    whole = 1.12 * reach if broken else max(reach, far) * 1.06
    scale = MaxNLocator(ticks, steps=[1, 2, 2.5, 5, 10]).tick_values(0, min(whole, 1))
    places = [float(tick) for tick in scale if 0 <= tick <= min(whole, 1)]
    labels = [PERCENT(tick) for tick in places]
    right = whole
    if broken:
        room = 0.18 if ticks > 3 else 0.3
        beyond, right = whole * (1 + room), whole * (1.07 + room)
        across = [beyond if x == far else x for x in across]
        places.append(beyond)
        labels.append(f"{far:.0%}")
        gap = whole * (1 + room / 3)
        axes.axvline(gap, color="white", lw=4, ymin=-0.01, clip_on=False, zorder=2.6)
        axes.plot(
            [gap - 0.016 * whole, gap + 0.016 * whole],
            [0, 0],
            transform=axes.get_xaxis_transform(),
            marker=[(-0.4, -1), (0.4, 1)],
            ms=7,
            mew=0.7,
            ls="",
            color=INK,
            clip_on=False,
            zorder=3,
        )
    axes.set_xticks(places, labels)
    axes.set_xlim(-0.06 * right, right)
    return across, whole


def _coefficients(scatter: Scatter, wide: bool) -> str:
    correlation, if_sat = scatter.correlation, scatter.correlation_if_sat
    if isinstance(correlation, Undefined):
        if not wide:
            return "r and ρ are undefined"
        return textwrap.fill(f"r and ρ are undefined: {correlation.reason}", 50)
    first = words.coefficients(correlation)
    if wide:
        first = first.replace("r =", "Pearson r =").replace("ρ =", "Spearman ρ =")
    if if_sat is None or words.coefficients(if_sat) == words.coefficients(correlation):
        return f"{first}\n{correlation.points} detectors; {words.p_statement(correlation.p)}"
    return f"{first}\n{'undecided as sat' if wide else 'if sat'}: {words.coefficients(if_sat)}"
