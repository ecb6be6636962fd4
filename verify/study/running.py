"""What `veridet study` does: train, fix the radii, score, verify, cross-check, audit, report."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from networks.attacks import Attack
from networks.data import Dataset, DataSource
from networks.errors import InputError, SoundnessError
from queries.engines import load_engine
from queries.grid import NO_DETECTOR, Metric, System
from verify.audit import audit, marabou_missing
from verify.batch import Progress, Settings, grid, run_batch
from verify.exports import remove_exports
from verify.results import Result
from verify.runs import MAIN, Run, read_run
from verify.sanity import CleanSummary, check_clean, note_wide_radii
from verify.store import Store, open_store
from verify.study.attack_sets import AttackSet, JudgedSet, judge_set
from verify.study.crosscheck import cross_check
from verify.study.describing import describe_classifier, describe_detectors, own_attacks
from verify.study.files import StudySource, read_study
from verify.study.model_files import check_inputs_are_safe, write_models
from verify.study.models import build_system
from verify.study.radii import HeadlineRule
from verify.study.record import RECORD, RadiusLadder, Splits, StudyRecord
from verify.study.score_table import SCORES_FILE, Scores
from verify.study.scoring import run_trials
from verify.study.spec import Study, describe_source
from verify.study.splits import load_and_split

# Opens a progress display for a stage, given its label.
Stages = Callable[[str], AbstractContextManager[Progress | None]]

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class StudyResult:
    """`run` has the verdicts and the audit, `record` the test-set outcomes; `report` is HTML."""

    run: Run
    record: StudyRecord
    report: Path

    @property
    def scores(self) -> Scores:
        return Scores(self.record.trials)


def run_study(
    study: StudySource = None,
    *,
    out: str | PathLike[str],
    data: DataSource | None = None,
    seed: int | None = None,
    engine: str | None = None,
    timeout: float | None = None,
    jobs: int | None = None,
    force: bool = False,
    show_clean: Callable[[CleanSummary], None] | None = None,
    stages: Stages = lambda label: nullcontext(),
) -> StudyResult:
    """Run a TOML file, a dictionary of the same form, or with None the built-in study.

    `data`, `seed`, `engine` and `timeout` replace the study's own. A second run into `out` trains
    and verifies only what has changed. A contradicted verdict raises SoundnessError; queries on
    which an engine failed are results, which `result.run.raise_errors` turns into an exception.
    """
    from verify.report import write_report

    spec = _overridden(read_study(study), data, seed, engine, timeout)
    settings = Settings(spec.verification.timeout, spec.verification.engine, jobs)
    load_engine(settings.engine)
    check_inputs_are_safe(spec, Path(out))
    dataset, splits = load_and_split(spec)
    note_wide_radii(spec.listed_radii, dataset)
    with open_store(out, kind="study") as store:
        with stages("Training") as progress:
            system, dataset = build_system(store, spec, dataset, splits, force, progress)
        clean = check_clean(system, dataset, splits.test, force=force, show=show_clean)
        steps = _Steps(store, spec, system, dataset, splits, settings, stages)
        attack_sets = steps.judge_attack_sets()
        record = steps.score(steps.fix_ladders(), attack_sets)
        record = steps.verify(record, clean)
        steps.audit()
        run = read_run(out)
        return StudyResult(run, record, write_report(run))


@dataclass(frozen=True, eq=False)
class _Steps:
    store: Store
    spec: Study
    system: System
    data: Dataset
    splits: Splits
    settings: Settings
    stages: Stages

    @property
    def names(self) -> list[str]:
        return [detector.name for detector in self.system.detectors]

    def judge_attack_sets(self) -> list[JudgedSet]:
        classifier, test = self.system.classifier, np.array(self.splits.test)
        attacked = self.data.subset(slice(self.splits.test_part))
        return [
            judge_set(each.name, AttackSet(each.file, each.eps), classifier, attacked, test)
            for each in self.spec.attack_sets
        ]

    def fix_ladders(self) -> dict[str, RadiusLadder]:
        wanted = self.spec.verification
        held_out = np.array(self.splits.calibration)
        right = self.system.classifier.predict(self.data.x[held_out]) == self.data.y[held_out]
        samples = held_out[right][: wanted.headline_samples].tolist()
        if not samples:
            raise InputError(
                "No calibration sample is classified correctly, so none fixes a radius."
            )
        ladders = {}
        for metric, radii in ((Metric.FN, wanted.fn_radii), (Metric.FP, wanted.fp_radii)):
            if radii != ():
                rule = HeadlineRule(metric, partial(self._probe, metric, samples), len(samples))
                ladders[metric.value] = rule.ladder(radii, self.data.width)
        return ladders

    def _probe(
        self, metric: Metric, samples: list[int], radii: Sequence[float]
    ) -> Sequence[Result]:
        names = [NO_DETECTOR] if metric is Metric.FN else self.names
        queries = grid(names, samples, radii, [metric])
        with self.stages(f"Fixing the {metric} radii") as progress:
            run = run_batch(
                *(self.store, self.system, self.data, queries, self.settings),
                name="calibration",
                progress=progress,
            )
        run.raise_errors()
        return run.results

    def score(self, ladders: dict[str, RadiusLadder], attack_sets: list[JudgedSet]) -> StudyRecord:
        spec, radii = self.spec, {metric: ladder.radii for metric, ladder in ladders.items()}
        attacks = [
            Attack(name, eps, spec.scoring.iterations)
            for name in spec.scoring.attacks
            for eps in radii.get(Metric.FN, ())
        ]
        attacks += [attack for each in spec.detectors for attack in own_attacks(spec, each)]
        test, noise_radii = np.array(self.splits.test), radii.get(Metric.FP, ())
        with self.stages("Attacking") as progress:
            trials = run_trials(
                self.system, self.data, test, attacks, noise_radii, attack_sets, spec.seed, progress
            )
        return StudyRecord(
            title=spec.title,
            seed=spec.seed,
            data=describe_source(spec.data.source),
            settings=spec.model_dump(mode="json", by_alias=True),
            splits=self.splits,
            classifier=describe_classifier(spec, self.system.classifier),
            correct=trials[0].counted,
            detectors=describe_detectors(spec, self.system.detectors, trials, ladders),
            ladders=ladders,
            trials=trials,
        )

    def verify(self, record: StudyRecord, clean: CleanSummary) -> StudyRecord:
        store, queries = self.store, []
        for metric, ladder in record.ladders.items():
            queries += grid([NO_DETECTOR, *self.names], self.splits.test, ladder.radii, [metric])
        # If this run is stopped, nothing of an earlier form of the study may pass for its result.
        remove_exports(store.folder)
        (store.folder / "report" / "index.html").unlink(missing_ok=True)
        write_models(store, self.system)
        Scores(record.trials).write_csv(store.folder / SCORES_FILE)
        store.put_record(RECORD, record.to_json())
        with self.stages("Verifying") as progress:
            run = run_batch(
                store,
                self.system,
                self.data,
                queries,
                self.settings,
                progress=progress,
                clean=clean,
            )
        try:
            record = replace(record, cross_checked=cross_check(record.trials, run.results))
        except SoundnessError as error:
            store.put_fault(MAIN, str(error))
            remove_exports(store.folder)
            raise
        store.put_record(RECORD, record.to_json())
        return record

    def audit(self) -> None:
        wanted = self.spec.audit
        if not wanted.queries:
            return
        if reason := marabou_missing():
            logger.warning("There is no audit. %s", reason)
            return
        with self.stages("Auditing with Marabou") as progress:
            outcome = audit(
                self.store,
                count=wanted.queries,
                seconds=wanted.seconds,
                # One hard query must not take the time of all the others.
                timeout=wanted.seconds / min(wanted.queries, 4),
                seed=self.spec.seed,
                progress=progress,
            )
        outcome.raise_contradictions()


def _overridden(
    spec: Study,
    data: DataSource | None,
    seed: int | None,
    engine: str | None,
    timeout: float | None,
) -> Study:
    def given(**values: object) -> dict[str, object]:
        return {key: value for key, value in values.items() if value is not None}

    return spec.model_copy(
        update=given(
            seed=seed,
            data=spec.data.model_copy(update=given(source=data)),
            verification=spec.verification.model_copy(update=given(engine=engine, timeout=timeout)),
        )
    )
