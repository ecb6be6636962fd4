"""What a run shows, in sentences. Each one is derived from the run's data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from queries.grid import NO_DETECTOR, Metric
from queries.query import Verdict
from verify.comparison import Comparison, MetricComparison, Scatter, View
from verify.report import words
from verify.results import Audit
from verify.runs import Run
from verify.statistics import LEVEL, MIN_POINTS, Correlation, Undefined, least_significant_r

WARNINGS = "Read this first"
LIMITS = "How far this goes"
_EVENTS = {Metric.FN: "an attack that gets through", Metric.FP: "a false alarm"}

Sentences = Iterator[tuple[str, str]]


@dataclass(frozen=True)
class Finding:
    """`lead` states it in one sentence, and `detail` gives the evidence."""

    topic: str
    lead: str
    detail: str

    def __str__(self) -> str:
        return f"{self.lead} {self.detail}".strip()


def list_findings(comparison: Comparison) -> list[Finding]:
    topics = {WARNINGS: _warnings(comparison)}
    if comparison.correct.any():
        topics |= {metric_topic(each): _on_metric(each) for each in comparison.metrics.values()}
    topics[LIMITS] = _limits(comparison)
    return [Finding(topic, *each) for topic, sentences in topics.items() for each in sentences]


def metric_topic(results: MetricComparison) -> str:
    return f"{words.METRIC_NAMES[results.metric]} at ε = {words.radius(results.headline.eps)}"


def _warnings(comparison: Comparison) -> Sentences:
    run = comparison.run
    if run.audit and (contradicted := run.audit.contradicted):
        yield (
            f"Marabou contradicts {words.counted(len(contradicted), 'verdict')} of this run.",
            "Do not rely on any figure here until that is explained; the audit lists them.",
        )
    if failed := [result for result in run.results if result.verdict is Verdict.ERROR]:
        yield (
            f"{words.counted(len(failed), 'query', 'queries')} of {len(run.results):,} failed.",
            f"Failures count as undecided. The first cause: {failed[0].detail}",
        )
    if run.unfinished:
        yield (
            f"The run is unfinished: {run.unfinished:,} of {len(run.results):,} queries remain.",
            "They count as undecided. Running the same command again resumes it.",
        )
    if run.kind == "study" and not comparison.record:
        yield "The study has no test-set scores for these verdicts.", "Run it again to finish it."
    if not comparison.correct.any():
        yield "No sample is classified correctly.", "Only the rates over all samples are defined."


def _on_metric(results: MetricComparison) -> Sentences:
    differing = [test for test in results.between_detectors if test.significant]
    if results.between_detectors and not differing:
        yield _no_difference(results)
    yield _worst_case(results)
    if results.against_undefended:
        yield _against_undefended(results)
    if differing:
        yield (
            "The detectors differ in the worst case.",
            f"Paired tests tell apart {len(differing)} of "
            f"{words.counted(len(results.between_detectors), 'pair')}. {_extremes(results)}",
        )
    if results.headline.views:
        yield _same_radius(results)
        if results.headline.views[View.USUAL].scored:
            yield _usual_practice(results)


def _no_difference(results: MetricComparison) -> tuple[str, str]:
    rung = results.headline
    detail = (
        f"No paired test is significant at {LEVEL:.0%} after Holm's correction (at best "
        f"{words.p_statement(min(test.p for test in results.between_detectors))}), "
        "so these samples do not support a ranking"
    )
    if rung.views and len(rung.detectors) >= MIN_POINTS:
        detail += ", and any coefficient below rests on differences that chance could explain"
    count = len(rung.detectors)
    who = "The two detectors do not" if count == 2 else f"No two of the {count} detectors"
    return f"{who} differ significantly in the worst case.", f"{detail}."


def _extremes(results: MetricComparison) -> str:
    shares = {name: results.headline.worst[name].share for name in results.headline.detectors}
    best = min(shares.values(), key=lambda share: (share.upper, share.lower))
    worst = max(shares.values(), key=lambda share: (share.lower, share.upper))
    lowest, highest = (
        f"{words.listed([name for name in shares if shares[name] == end])} at {words.rate(end)}"
        for end in (best, worst)
    )
    return f"Lowest: {lowest}. Highest: {highest}."


def _worst_case(results: MetricComparison) -> tuple[str, str]:
    rung = results.headline
    shares = [rung.worst[name].share for name in rung.detectors or [NO_DETECTOR]]
    whose = "depending on the detector"
    if len(shares) == 1:
        whose = f"with {words.display_name((rung.detectors or [NO_DETECTOR])[0])}"
    elif len(set(shares)) == 1:
        whose = "whichever detector is used"
    undecided = any(share.undecided for share in shares)
    rates = words.span(share.lower for share in shares)
    if not any(share.count for share in shares):
        rates = "none"
    lead = (
        f"{_EVENTS[results.metric].capitalize()} {'was found' if undecided else 'exists'} "
        f"for {rates} of the "
        f"{words.counted(int(shares[0].total), 'correctly classified sample')}, {whose}."
    )
    details = []
    if undecided:
        details.append(
            f"With the undecided queries it may be {words.span(share.upper for share in shares)}."
        )
    if scatter := rung.views.get(View.SAME_RADIUS):
        by = "The test set's attacks find" if results.metric is Metric.FN else "Random noise finds"
        scores = words.span(point.score.lower for point in scatter.points)
        details.append(f"{by} one for {scores} at the same radius.")
        name, score, worst = max(scatter.points, key=lambda p: p.worst.lower - p.score.lower)
        if len(scatter.points) > 1 and worst.lower > score.lower:
            details.append(
                f"The test set overlooks most for {name}: "
                f"{words.rate(score)} against {words.rate(worst)}."
            )
    return lead, " ".join(details)


def _against_undefended(results: MetricComparison) -> tuple[str, str]:
    rung = results.headline
    better = [test.first for test in results.against_undefended if test.significant]
    detail = (
        f"With no detector, {words.rate_and_fraction(rung.worst[NO_DETECTOR].share)} "
        "of the samples can be attacked."
    )
    if not better:
        who = "The detector is not" if len(rung.detectors) == 1 else "None of the detectors is"
        return f"{who} shown to improve on the undefended classifier.", detail
    return (
        f"{len(better)} of {words.counted(len(rung.detectors), 'detector')} "
        f"{'does' if len(better) == 1 else 'do'} better than the undefended classifier.",
        f"{detail} Paired tests show a lower rate for {words.listed(better)}.",
    )


def _same_radius(results: MetricComparison) -> tuple[str, str]:
    scatter = results.headline.views[View.SAME_RADIUS]
    lead, detail = _relation("Test-set scores at the same radius", scatter)
    if isinstance(scatter.correlation, Correlation):
        detail += (
            " Each mistake on this test set also counts in the worst case, "
            "which favours a positive coefficient."
        )
    along = [rung.views[View.SAME_RADIUS].correlation for rung in results.rungs]
    values = sorted(each.pearson for each in along if isinstance(each, Correlation))
    if len(values) > 1:
        where = "" if len(values) == len(along) else " where it is defined"
        detail += (
            f" Over the {len(values)} radii{where}, r runs from "
            f"{words.signed(values[0])} to {words.signed(values[-1])}."
        )
    return lead, detail


def _usual_practice(results: MetricComparison) -> tuple[str, str]:
    scatter = results.headline.views[View.USUAL]
    lead, detail = _relation(
        "Miss rates on a fixed test set"
        if results.metric is Metric.FN
        else "False-alarm rates on clean samples",
        scatter,
    )
    detail += f" This usual score is {words.span(p.score.lower for p in scatter.scored)}."
    if results.metric is Metric.FP and isinstance(scatter.correlation, Correlation):
        detail += " Between detectors calibrated to one rate, it differs only by chance."
    return lead, detail


def _relation(scores: str, scatter: Scatter) -> tuple[str, str]:
    correlation, if_sat = scatter.correlation, scatter.correlation_if_sat
    if isinstance(correlation, Undefined):
        lead = f"{scores} cannot be correlated with the worst case."
        detail = f"The coefficients are undefined: {correlation.reason}."
    else:
        lead = f"{scores} {_trend(correlation)} the worst case."
        if if_sat is not None and _trend(if_sat) != _trend(correlation):
            lead = f"{scores} may correlate with the worst case: "
            lead += "that depends on the undecided queries."
        detail = (
            f"Pearson's r = {words.signed(correlation.pearson)} "
            f"({words.p_statement(correlation.p)}) and Spearman's ρ = "
            f"{words.signed(correlation.spearman)}, over {correlation.points} detectors."
        )
    if if_sat is not None and words.coefficients(if_sat) != words.coefficients(correlation):
        detail += f" Taking undecided queries as sat: {words.coefficients(if_sat)}."
    return lead, detail


def _trend(correlation: Correlation | Undefined) -> str:
    if isinstance(correlation, Undefined) or correlation.p >= LEVEL:
        return "show no significant linear correlation with"
    return f"correlate {'positively' if correlation.pearson > 0 else 'negatively'} with"


def _limits(comparison: Comparison) -> Sentences:
    points = len(comparison.groups)
    if comparison.record:
        if points >= MIN_POINTS:
            yield (
                f"With {points} points, an |r| under {least_significant_r(points):.2f} "
                "is not significant.",
                "A smaller one does not show that there is no relation, and a larger one speaks "
                "only for detectors like these. The baselines enter no coefficient.",
            )
        repeats = sum(len(members) > 1 for members in comparison.groups.values())
        yield (
            f"This is a single-seed result (seed {comparison.record.seed}).",
            "It rests on one classifier and one choice of samples; another seed may move the "
            "coefficients or turn their sign."
            + (f" {repeats} of the points are means over a detector's seeds." if repeats else ""),
        )
    yield _decided(comparison.run)
    yield audit_outcome(comparison.run)


def _decided(run: Run) -> tuple[str, str]:
    counts = Counter(result.verdict for result in run.results)
    undecided = sum(count for verdict, count in counts.items() if not verdict.decided)
    tally = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Verdict if counts[verdict])
    if not undecided:
        return "Every query was decided.", f"Of {len(run.results):,}: {tally}."
    return (
        f"{undecided:,} of {len(run.results):,} queries {'is' if undecided == 1 else 'are'} "
        "undecided.",
        f"In all: {tally}. Undecided queries stay in every denominator, and make a rate a range.",
    )


def audit_outcome(run: Run) -> tuple[str, str]:
    audit = run.audit
    if audit is None and "maraboupy" not in run.environment:
        return "The run has not been audited.", "Marabou was not installed where it ran."
    if audit is None:
        return "The run has not been audited.", "“veridet audit” has Marabou answer a sample again."
    asked = {result.metric for result in run.results}
    tallies = [_audited(m, part) for m, part in audit.by_metric().items() if m in asked]
    return (
        f"Marabou confirmed {len(audit.confirmed)} of "
        f"{words.counted(len(audit.checks), 'audited verdict')}, "
        f"and contradicted {len(audit.contradicted) or 'none'}.",
        f"{' '.join(tallies)} Queries were drawn at random within each metric and radius, in turn "
        "from the smallest radius up and unsat first, so a short audit leans to the easier ones.",
    )


def _audited(metric: Metric, audit: Audit) -> str:
    if not audit.checks:
        return f"No {metric} verdict was audited."
    proofs = sum(check.verdict is Verdict.UNSAT for check in audit.confirmed)
    text = f"It confirmed no {metric} verdict"
    if audit.confirmed:
        largest = words.radius(max(check.result.eps for check in audit.confirmed))
        text = (
            f"For {metric} it confirmed {proofs} unsat and {len(audit.confirmed) - proofs} sat, "
            f"at radii up to {largest}"
        )
    return text + (f", and left {len(audit.unconfirmed)} undecided." if audit.unconfirmed else ".")
