"""What a family of detectors is given, and what it returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from networks.arrays import Float32, Ints
from networks.classifier import Classifier
from networks.training import Settings


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Inputs in the classifier's shape and the data's units.

    `labels` belong to `clean`. `noisy` are harmless random perturbations, and `adversarial` are
    successful attacks; either is empty unless it was asked for.
    """

    clean: Float32
    labels: Ints
    noisy: Float32
    adversarial: Float32


class Family(Settings, ABC):
    """A kind of detector. Its fields are the settings that a study file can give it."""

    learns_from_attacks: ClassVar[bool] = True

    @abstractmethod
    def fit(self, classifier: Classifier, examples: TrainingSet, seed: int) -> bytes:
        """An ONNX file with one score, of which larger means adversarial.

        The file takes what the classifier's file takes: the input after any normalisation.
        """
