"""Ordinary test-set scores: what `veridet score` does, and a study before it verifies."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from detectors.scores import roc_auc
from networks.arrays import Ints
from networks.attacks import ATTACKS, DEFAULT_ITERATIONS, Attack, attack_name
from networks.data import Dataset, DataSource, parse_radii
from networks.errors import InputError
from queries.grid import NO_DETECTOR, System
from verify.batch import Progress
from verify.sanity import CleanSummary, check_clean, fit, note_wide_radii
from verify.study.attack_sets import AttackSet, JudgedSet, judge_set
from verify.study.examples import Examples, attacked, judge, noisy
from verify.study.record import Trial
from verify.study.score_table import Scores
from verify.verification import choose_samples

# With this many attacks, so low an AUC is not chance: the scores run the other way.
BACKWARD_AUC = 0.3
FEWEST_ATTACKS = 20

logger = logging.getLogger(__name__)


def score_detectors(
    system: System,
    data: DataSource,
    radii: float | str | Iterable[float | str] = (),
    *,
    attacks: str | Iterable[str] | None = None,
    attack_sets: Mapping[str, AttackSet | DataSource] | None = None,
    iterations: int = DEFAULT_ITERATIONS,
    samples: str | Iterable[int] | None = None,
    count: int | None = None,
    seed: int = 0,
    force: bool = False,
    show_clean: Callable[[CleanSummary], None] | None = None,
    progress: Progress | None = None,
) -> Scores:
    """Score detectors on clean samples, on noise and ART's attacks at each radius, and on your own.

    `attacks` are all of the table's unless given. The samples are chosen as in `verify_detectors`.
    """
    ladder = parse_radii(radii)
    if not ladder and (attacks or not attack_sets):
        raise InputError("Give a radius to attack at (--eps), or an attack set (--attack-set).")
    if iterations < 1:
        raise InputError(f"An attack needs at least one iteration, not {iterations}.")
    names = ATTACKS if attacks is None else [attacks] if isinstance(attacks, str) else attacks
    chosen = [Attack(attack_name(name), eps, iterations) for name in names for eps in ladder]
    if not isinstance(attack_sets, Mapping | None):
        raise InputError("Attack sets need names: give them in a dictionary.")
    dataset = fit(system, data)
    classifier = system.classifier
    dataset = dataset.fitted(classifier.input_shape)
    note_wide_radii(ladder, dataset)
    numbers = np.array(choose_samples(dataset, samples, count, seed))
    check_clean(system, dataset, numbers.tolist(), force=force, show=show_clean)
    judged = [
        judge_set(
            name,
            each if isinstance(each, AttackSet) else AttackSet(each),
            classifier,
            dataset,
            numbers,
        )
        for name, each in (attack_sets or {}).items()
    ]
    return Scores(run_trials(system, dataset, numbers, chosen, ladder, judged, seed, progress))


def run_trials(
    system: System,
    data: Dataset,
    numbers: Ints,
    attacks: Iterable[Attack],
    noise_radii: Iterable[float],
    attack_sets: Sequence[JudgedSet],
    seed: int,
    progress: Progress | None = None,
) -> tuple[Trial, ...]:
    """The clean trial, then those of the noise, the attacks and the user's sets."""
    classifier, tested = system.classifier, data.subset(numbers)
    clean = judge(classifier, tested, tested.x, adversarial=False)
    clean_scores = {d.name: d.scores(clean.points)[clean.counts] for d in system.detectors}

    def trial(
        kind: Literal["clean", "noise", "attack", "file"],
        name: str,
        eps: float | None,
        examples: Examples,
        parameters: dict[str, Any],
        rows: Ints = numbers,
        paired: bool = True,
    ) -> Trial:
        counted = rows[examples.counts]
        flagged: dict[str, tuple[int, ...]] = {NO_DETECTOR: ()}
        auc: dict[str, float | None] = dict.fromkeys([NO_DETECTOR, *clean_scores])
        for detector in system.detectors:
            flags = detector.flags(examples.points)[examples.counts]
            flagged[detector.name] = tuple(counted[flags].tolist())
            if kind in ("attack", "file"):
                scores = detector.scores(examples.points)[examples.counts]
                auc[detector.name] = roc_auc(scores, clean_scores[detector.name])
        samples = tuple(counted.tolist())
        return Trial(kind, name, eps, parameters, len(rows), samples, flagged, auc, paired)

    trials = [trial("clean", "clean", 0.0, clean, {})]
    for eps in noise_radii:
        parameters = {"distribution": "each feature moves by +eps or -eps", "seed": seed}
        trials.append(
            trial("noise", "noise", eps, noisy(classifier, tested, eps, seed), parameters)
        )
    distinct = list(dict.fromkeys(attacks))
    for done, attack in enumerate(distinct, 1):
        examples = attacked(classifier, tested, attack, seed)
        parameters = {**attack.parameters, "seed": seed}
        trials.append(trial("attack", attack.name, attack.eps, examples, parameters))
        if progress:
            progress(done, len(distinct))
    for each in attack_sets:
        trials.append(
            trial("file", each.name, each.eps, each.examples, {}, each.numbers, each.paired)
        )
    _note_backward_detectors(system, trials)
    return tuple(trials)


def _note_backward_detectors(system: System, trials: Sequence[Trial]) -> None:
    """A calibrated threshold hides a swapped polarity from the check on clean samples."""
    large = [each for each in trials if each.adversarial and len(each.counted) >= FEWEST_ATTACKS]
    for name in (detector.name for detector in system.detectors):
        areas = [area for each in large if (area := each.auc[name]) is not None]
        if areas and max(areas) < BACKWARD_AUC:
            logger.warning(
                "The detector %r takes attacks for more harmless than clean samples (ROC AUC at "
                "most %.2f): check its polarity (--adversarial).",
                *(name, max(areas)),
            )
