"""A study's networks: loaded from the user's files, or trained once and kept in the run."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import onnx

from detectors.detector import Detector
from detectors.families import TrainingSet
from detectors.loading import load_detector
from networks.arrays import Float32
from networks.attacks import Attack
from networks.classifier import Classifier, load_classifier
from networks.data import Dataset
from networks.errors import InputError
from networks.normalisation import Normalisation
from networks.onnx_io.files import is_torch_module
from networks.operators import fingerprint
from networks.training import normalised, train_classifier
from queries.grid import System
from verify.batch import Progress
from verify.sanity import check_clean
from verify.store import Store
from verify.study.describing import own_attacks
from verify.study.examples import attacked, derive_seed, noisy
from verify.study.messages import as_clause
from verify.study.record import Splits
from verify.study.spec import (
    ClassifierFile,
    DetectorFile,
    Study,
    TrainedClassifier,
    TrainedDetector,
)

MOST_CLASSES = 1000
# Attacked copies of the training set that stay in memory for the next detector.
KEPT_ATTACKS = 6


def build_system(
    store: Store,
    study: Study,
    data: Dataset,
    splits: Splits,
    force: bool,
    progress: Progress | None,
) -> tuple[System, Dataset]:
    """The networks, and the data as the classifier takes it."""
    report = progress or (lambda done, total: None)
    report(0, total := 1 + len(study.detectors))
    classifier = _classifier(store, study, data, splits)
    data = data.fitted(classifier.input_shape, classifier.classes)
    check_clean(System(classifier, ()), data, splits.test, force=force)
    workshop = _Workshop(store, study, classifier, data, splits)
    # Files first: one that cannot be read should not be found out after the training.
    built = {
        each.name: workshop.load(each) for each in study.detectors if isinstance(each, DetectorFile)
    }
    for spec in study.detectors:
        if isinstance(spec, TrainedDetector):
            report(1 + len(built), total)
            built[spec.name] = workshop.train(spec)
    report(total, total)
    return System(classifier, tuple(built[spec.name] for spec in study.detectors)), data


def _classifier(store: Store, study: Study, data: Dataset, splits: Splits) -> Classifier:
    spec, normalisation = study.classifier, None
    if spec.mean or spec.std:
        normalisation = Normalisation(spec.mean or 0.0, spec.std or 1.0)
    if isinstance(spec, ClassifierFile):
        shape = data.sample_shape if is_torch_module(spec.file) else None
        return load_classifier(spec.file, normalisation=normalisation, input_shape=shape)
    assert isinstance(spec, TrainedClassifier)
    classes, training = int(data.y.max()) + 1, data.subset(splits.train)
    if len(np.unique(training.y)) < 2 or classes > MOST_CLASSES:
        raise InputError(
            f"Training needs samples of two or more classes, numbered below {MOST_CLASSES}."
        )
    seed = derive_seed(study.seed, "classifier")
    content = _kept(
        store,
        [spec.model_dump(), seed, classes, fingerprint(training.x, training.y)],
        lambda: train_classifier(
            spec, normalised(training.x, normalisation), training.y, classes, seed
        ),
    )
    return load_classifier(content, normalisation=normalisation)


class _Workshop:
    """Makes the detectors of one classifier."""

    def __init__(
        self, store: Store, study: Study, classifier: Classifier, data: Dataset, splits: Splits
    ) -> None:
        self._store, self._study, self._classifier = store, study, classifier
        self._training, self._held_out = (
            data.subset(splits.train),
            data.subset(splits.calibration).x,
        )
        self._data_digest = fingerprint(self._training.x, self._training.y, data.low, data.high)
        self._successes = lru_cache(KEPT_ATTACKS)(self._attack)

    def load(self, spec: DetectorFile) -> Detector:
        options = spec.model_dump(include={"name", "threshold", "adversarial", "reads"})
        detector = load_detector(spec.file, self._classifier, **options)
        if spec.false_alarm_rate is None:
            return detector
        return detector.calibrated(self._held_out, spec.false_alarm_rate)

    def train(self, spec: TrainedDetector) -> Detector:
        seed = derive_seed(self._study.seed, "detector", spec.seed)
        attacks = own_attacks(self._study, spec)
        # A new name or false-alarm rate needs no new weights.
        recipe = spec.recipe | {"false_alarm_rate": None}
        causes = [recipe, [each.arguments for each in attacks], seed]
        try:
            content = _kept(
                self._store,
                [*causes, self._classifier.digest, self._data_digest],
                lambda: spec.settings.fit(self._classifier, self._examples(spec, attacks), seed),
            )
        except InputError as error:
            raise InputError(
                f"The detector {spec.name!r} cannot be trained: {as_clause(error)}"
            ) from error
        detector = load_detector(content, self._classifier, name=spec.name)
        threshold = detector.calibrated(self._held_out, spec.false_alarm_rate).file_threshold
        model = onnx.ModelProto.FromString(content)
        onnx.helper.set_model_props(model, {"threshold": repr(threshold)})
        return load_detector(model, self._classifier, name=spec.name)

    def _examples(self, spec: TrainedDetector, attacks: list[Attack]) -> TrainingSet:
        training, seed = self._training, derive_seed(self._study.seed, "training")
        nothing = training.x[:0]
        adversarial = np.concatenate([nothing, *map(self._successes, attacks)])
        if attacks and not len(adversarial):
            raise InputError("None of its attacks fools the classifier, so raise its `eps`.")
        copies = [noisy(self._classifier, training, eps, seed) for eps in spec.eps if spec.noise]
        harmless = np.concatenate([nothing, *(each.points[each.counts] for each in copies)])
        return TrainingSet(training.x, training.y, harmless, adversarial)

    def _attack(self, attack: Attack) -> Float32:
        seed = derive_seed(self._study.seed, "training")
        examples = attacked(self._classifier, self._training, attack, seed)
        return examples.points[examples.counts]


def _kept(store: Store, causes: list[object], train: Callable[[], bytes]) -> bytes:
    """A network is keyed by all that decides its weights."""
    key = "trained:" + hashlib.sha256(json.dumps(causes, sort_keys=True).encode()).hexdigest()
    if (content := store.file(key)) is None:
        store.put_file(key, content := train())
    return content
