"""What was done, in enough detail to do it again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from queries.query import Verdict
from verify.comparison import Comparison
from verify.report import words
from verify.report.tables import Table
from verify.runs import Run
from verify.statistics import LEVEL, Share
from verify.study.record import StudyRecord

_DIGEST_LENGTH = 12


def method_paragraphs(comparison: Comparison) -> list[str]:
    run, record = comparison.run, comparison.record
    low, high = run.input_range
    limits = "each feature's range"
    if np.ndim(low) == np.ndim(high) == 0:
        limits = f"the range {low:g} to {high:g}"
    accuracy = Share(int(comparison.correct.sum()), len(run.samples))
    paragraphs = [
        f"The classifier is right on {words.rate_and_fraction(accuracy)} of the verified samples. "
        f"A sample's region is the ℓ∞ ball of radius ε around it, cut to {limits}. A false "
        "negative is a point of the region that is misclassified and not flagged; a false positive "
        "is one that is classified correctly and flagged. Whether one exists was put to the engine "
        f"“{run.settings.engine}”, with {run.settings.timeout:g} s a query. Sat means that a "
        "witness was found and replayed in ONNX Runtime; unsat, that none exists in real "
        "arithmetic over the stored weights.",
        "A worst-case rate is the share of samples that are sat, and undecided queries widen it "
        f"to a range. Intervals are Clopper–Pearson's at {1 - LEVEL:.0%}, widened in the same way. "
        "Detectors are compared sample by sample with the exact sign (McNemar) test, two-sided "
        f"at {LEVEL:.0%} with Holm's correction; undecided queries count against a difference.",
    ]
    if record:
        return [_data(record), *paragraphs, *_radii(record)]
    if any(len(results.rungs) > 1 for results in comparison.metrics.values()):
        paragraphs.append("Findings and paired tests are given at the middle one of the radii.")
    return paragraphs


def _data(record: StudyRecord) -> str:
    splits = record.splits
    attacks = dict.fromkeys(trial.name for trial in record.trials if trial.kind == "attack")
    text = (
        f"The data ({record.data}) was split by seed {record.seed} into {len(splits.train):,} "
        f"training, {len(splits.calibration):,} calibration and {len(splits.test):,} test samples, "
        "with none in two sets. Every test sample was scored and verified."
    )
    if splits.test_part:
        text += " The test samples come from its test part, and the others from its training part."
    if attacks:
        text += (
            f" The test set's attacks are {words.listed(list(attacks), most=12)}; one counts only "
            "if it turns a right answer into a wrong one inside the region."
        )
    if record.cross_checked:
        text += (
            f" The detectors' {record.cross_checked:,} mistakes on the test set were compared with "
            "the verdicts, and none lies in a region proved unsat."
        )
    return text


def _radii(record: StudyRecord) -> Iterator[str]:
    for metric, ladder in record.ladders.items():
        text = (
            f"The headline radius for {metric} is {words.radius(ladder.headline)}: by rule, the "
            f"one that comes nearest to where {ladder.rule}."
        )
        if ladder.calibration_rates:
            rate = ladder.calibration_rates[ladder.radii.index(ladder.headline)]
            text += (
                f" There the rate is {words.percent(rate)} of {ladder.calibration_samples} "
                "calibration samples."
            )
        yield text


def audit_table(run: Run) -> Table | None:
    if run.audit is None:
        return None
    checks = [*run.audit.contradicted, *run.audit.unconfirmed, *run.audit.confirmed]
    rows = [
        (
            words.display_name(result.detector),
            str(result.sample),
            words.radius(result.eps),
            result.metric,
            result.verdict,
            f"{verdict} ({detail})" if verdict is Verdict.ERROR else verdict,
            f"{seconds:.2f}",
        )
        for result, verdict, seconds, detail in checks
    ]
    header = ("Detector", "Sample", "ε", "Metric", "This run", "Marabou", "Seconds")
    return Table("Audited queries", header, rows, "Marabou saw only the network and the region.")


def method_tables(comparison: Comparison) -> list[Table]:
    run, record = comparison.run, comparison.record
    tables = [_detectors(comparison)] if run.detector_names else []
    if record:
        trials = [
            (
                trial.name,
                words.radius(trial.eps or 0),
                words.fraction(Share(len(trial.counted), len(record.correct))),
                _inline(trial.parameters),
            )
            for trial in record.trials
            if trial.kind in ("attack", "noise")
        ]
        note = "An attack counts if it is misclassified, and a noisy copy if it is not."
        tables.append(
            Table("Attacks and noise", ("Name", "ε", "Count", "Parameters"), trials, note)
        )
    steps = Counter((result.decided_by, result.verdict) for result in run.results)
    rows = [(step, verdict, f"{count:,}") for (step, verdict), count in steps.most_common()]
    tables.append(Table("How queries were answered", ("Step", "Verdict", "Queries"), rows))
    classifier = {"digest": run.digests["classifier"], **(record.classifier if record else {})}
    facts = {
        "Classifier": classifier,
        "Software and hardware": run.environment,
        "Study settings": record.settings if record else {},
    }
    tables += [Table(title, ("Name", "Value"), list(_flat(each))) for title, each in facts.items()]
    return [table for table in tables if table.rows]


def _detectors(comparison: Comparison) -> Table:
    run, record = comparison.run, comparison.record
    note = "A threshold is in the units of the detector's own output."
    if record:
        recipes = {detector.name: detector.recipe.items() for detector in record.detectors}
        shared = [
            setting
            for setting in record.detectors[0].recipe.items()
            if len(recipes) > 1 and all(setting in recipe for recipe in recipes.values())
        ]
        about = {
            name: _inline(dict(setting for setting in recipe if setting not in shared))
            for name, recipe in recipes.items()
        }
        if common := _inline(dict(shared)):
            note += f" In every recipe: {common}."
    else:
        about = {
            name: words.rate_and_fraction(Share(int(flags.sum()), len(flags)))
            for name, flags in run.flagged.items()
        }
    rows = [
        (name, digest[:_DIGEST_LENGTH], f"{run.thresholds[name]:.6g}", about[name])
        for name, digest in run.digests["detectors"].items()
    ]
    header = ("Detector", "Digest", "Threshold", "Recipe" if record else "Clean samples flagged")
    return Table("Detectors", header, rows, note)


def _flat(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """The leaves of a JSON document under their dotted names."""
    if isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        for number, item in enumerate(value, 1):
            yield f"{path} {number}", _inline(item)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flat(item, f"{path}.{key}" if path else key)
    elif value is not None and value != []:
        items = value if isinstance(value, list) else [value]
        yield path, ", ".join(f"{x:.6g}" if isinstance(x, float) else str(x) for x in items)


def _inline(document: Any) -> str:
    return "; ".join(f"{name}={value}" for name, value in _flat(document))
