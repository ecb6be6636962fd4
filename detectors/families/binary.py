"""Binary classifiers of attacks against harmless inputs, on the input or on activations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import PlainValidator

from detectors.families.base import Family, TrainingSet
from detectors.families.layers import graft, layer_choice, layers_up_to
from networks.arrays import Float32
from networks.classifier import Classifier
from networks.training import Count, Recipe, Widths, normalised, train_binary


class BinaryClassifier(Family, Recipe):
    hidden: Widths = (16,)
    epochs: Count = 10

    def train(
        self, features: Callable[[Float32], Float32], examples: TrainingSet, seed: int
    ) -> bytes:
        points = np.concatenate([examples.adversarial, examples.clean, examples.noisy])
        adversarial = np.arange(len(points)) < len(examples.adversarial)
        return train_binary(self, features(points), adversarial, seed)


class InputClassifier(BinaryClassifier):
    """A second network beside the classifier (Gong, Wang and Ku, 2017)."""

    def fit(self, classifier: Classifier, examples: TrainingSet, seed: int) -> bytes:
        return self.train(lambda x: normalised(x, classifier.model.normalisation), examples, seed)


class ActivationClassifier(BinaryClassifier):
    """A branch off one of the classifier's layers (Metzen et al., 2017)."""

    layer: Annotated[int | str, PlainValidator(layer_choice)] = -1

    def fit(self, classifier: Classifier, examples: TrainingSet, seed: int) -> bytes:
        stem = layers_up_to(classifier, self.layer)
        shape = stem.output_shape if self.channels else (stem.graph.output_size,)
        head = self.train(
            lambda x: stem.run(x).astype(np.float32).reshape(-1, *shape), examples, seed
        )
        return graft(stem, head, shape)
