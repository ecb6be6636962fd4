"""Worst-case rates and coefficients along each metric's ladder of radii."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from queries.grid import NO_DETECTOR
from verify.comparison import Comparison, MetricComparison, Rung, View
from verify.report import words
from verify.report.canvas import (
    INK,
    MUTED,
    NEVER_FLAG,
    PERCENT,
    Mark,
    canvas,
    marks,
    numbered_key,
    short_name,
)
from verify.report.findings import metric_topic
from verify.statistics import MIN_POINTS, Correlation, Undefined, least_significant_r

_UNDEFENDED: Mark = {**NEVER_FLAG, "ms": 7.5, "ls": (0, (5, 3)), "lw": 1.1}
_HEADLINE: Mark = {"ls": ":", "lw": 1, "color": MUTED}
_CHANCE = "#e9e9e9"
_SERIES: dict[str, tuple[View, str, Mark]] = {
    "Pearson r, same radius": (
        View.SAME_RADIUS,
        "pearson",
        {"marker": "o", "ms": 4.5, "color": "#005a8d", "ls": "-", "lw": 1.4},
    ),
    "Spearman ρ, same radius": (
        View.SAME_RADIUS,
        "spearman",
        {"marker": "o", "ms": 4.5, "color": "#005a8d", "mfc": "white", "ls": "--", "lw": 0.9},
    ),
    "Pearson r, usual score": (
        View.USUAL,
        "pearson",
        {"marker": "^", "ms": 5, "color": "#d55e00", "ls": "-", "lw": 1.4},
    ),
    "Spearman ρ, usual score": (
        View.USUAL,
        "spearman",
        {"marker": "^", "ms": 5, "color": "#d55e00", "mfc": "white", "ls": "--", "lw": 0.9},
    ),
}


def rates_figure(comparison: Comparison, footnote: str) -> Figure:
    styles, metrics = marks(comparison.groups), list(comparison.metrics.values())
    if all(len(results.rungs) == 1 for results in metrics):
        return _rates_at_one_radius(metrics, styles, footnote)
    lines = {name: {**mark, "ls": "-", "lw": 0.9} for name, mark in styles.items()}
    key = numbered_key(lines)
    if any(NO_DETECTOR in results.headline.worst for results in metrics):
        key.append(("no detector", _UNDEFENDED))
    if comparison.record:
        key.append(("headline radius", _HEADLINE))
    figure, panels = canvas(len(metrics), 2.4, key, footnote)
    for axes, results in zip(panels, metrics, strict=True):
        radii = _radius_axis(axes, results, headline=comparison.record is not None)
        for name in results.headline.worst:
            lower, upper = np.transpose([_ends(rung, name) for rung in results.rungs])
            line = lines.get(name, _UNDEFENDED)
            axes.plot(radii, lower, **{**line, "ms": 0.8 * line["ms"]})
            if (upper > lower).any():
                axes.fill_between(radii, lower, upper, color=line["color"], alpha=0.25, lw=0)
        axes.set(ylim=(-0.04, 1.04), ylabel="Verified worst case")
        axes.yaxis.set_major_formatter(PERCENT)
    return figure


def _ends(rung: Rung, name: str) -> tuple[float, float]:
    if name not in rung.worst:
        return math.nan, math.nan
    share = rung.worst[name].share
    return share.lower, share.upper


def _rates_at_one_radius(
    metrics: list[MetricComparison], styles: dict[str, Mark], footnote: str
) -> Figure:
    """A row for each detector, named once at the left."""
    undefended = any(NO_DETECTOR in results.headline.worst for results in metrics)
    names = [*styles, *([NO_DETECTOR] if undefended else [])]
    labels = [short_name(words.display_name(name)) for name in names]
    figure, panels = canvas(len(metrics), 0.22 * len(names) + 0.3, [], footnote)
    margin = (0.25 + 0.066 * max(map(len, labels))) / figure.get_figwidth()
    slot = (1 - margin) / len(metrics)
    for index, (axes, results) in enumerate(zip(panels, metrics, strict=True)):
        box = axes.get_position()
        axes.set_position((margin + index * slot, box.y0, slot - 0.04, box.height))
        for name, outcomes in results.headline.worst.items():
            share, row = outcomes.share, names.index(name)
            axes.hlines(row, *share.interval(), color=MUTED, lw=0.8)
            axes.hlines(row, share.lower, share.upper, color=INK, lw=2.2)
            axes.plot(share.lower, row, ls="", **styles.get(name, NEVER_FLAG))
        axes.set_yticks(range(len(names)), [""] * len(names) if index else labels)
        axes.set(xlim=(-0.04, 1.04), ylim=(len(names) - 0.4, -0.6), xlabel="Verified worst case")
        axes.xaxis.set_major_formatter(PERCENT)
        axes.set_title(metric_topic(results), size=8.5)
    return figure


def correlation_figure(comparison: Comparison, footnote: str) -> Figure:
    key = [(label, line) for label, (_, _, line) in _SERIES.items()]
    key += [("r not significant", {"ls": "-", "lw": 7, "color": _CHANCE, "solid_capstyle": "butt"})]
    key += [("headline radius", _HEADLINE)]
    figure, panels = canvas(len(comparison.metrics), 2.1, key, footnote)
    for axes, results in zip(panels, comparison.metrics.values(), strict=True):
        radii = _radius_axis(axes, results, headline=True)
        if len(comparison.groups) >= MIN_POINTS:
            least = least_significant_r(len(comparison.groups))
            axes.axhspan(-least, least, color=_CHANCE, lw=0, zorder=0)
        axes.axhline(0, color=MUTED, lw=0.6)
        for view, kind, line in _SERIES.values():
            scatters = [rung.views[view] for rung in results.rungs]
            values = [_value(each.correlation, kind) for each in scatters]
            if_sat = [_value(each.correlation_if_sat, kind) for each in scatters]
            axes.plot(radii, values, **line)
            axes.vlines(radii, values, if_sat, color=line["color"], lw=2.2, alpha=0.5)
        axes.set(ylim=(-1.08, 1.08), yticks=[-1, -0.5, 0, 0.5, 1], ylabel="Coefficient")
    return figure


def _value(correlation: Correlation | Undefined | None, kind: str) -> float:
    return getattr(correlation, kind) if isinstance(correlation, Correlation) else math.nan


def _radius_axis(axes: Axes, results: MetricComparison, headline: bool) -> list[float]:
    """A tick at each radius, on the scale that spreads them best; labels only where they fit."""
    radii = [rung.eps for rung in results.rungs]
    places = np.array(radii)
    logarithmic = len(radii) > 2 and radii[0] > 0 and _least_gap(np.log(radii)) > _least_gap(places)
    if logarithmic:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        places = np.log(places)
    width = 0.9 * axes.bbox.width / axes.figure.dpi
    inches = (places - places[0]) / (np.ptp(places) or 1) * width
    labels, free_from = [], -math.inf
    for eps, at in zip(radii, inches, strict=True):
        half = 0.032 * len(words.radius(eps)) + 0.015
        fits = at - half >= free_from
        labels.append(words.radius(eps) if fits else "")
        free_from = at + half if fits else free_from
    axes.set_xticks(radii, labels)
    # Limits follow the data, and every coefficient may be undefined.
    axes.update_datalim([(radii[0], 0), (radii[-1], 0)])
    axes.autoscale(axis="x")
    axes.set_xlabel("Radius ε (logarithmic)" if logarithmic else "Radius ε")
    axes.set_title(words.METRIC_NAMES[results.metric])
    if headline:
        axes.axvline(results.headline.eps, **_HEADLINE)
    return radii


def _least_gap(places: np.ndarray) -> float:
    return float(np.diff(places).min() / np.ptp(places))
