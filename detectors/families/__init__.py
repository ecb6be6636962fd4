"""The table of detector families. A study file names one with `family`."""

from detectors.families.base import Family, TrainingSet
from detectors.families.binary import ActivationClassifier, InputClassifier

__all__ = ["FAMILIES", "Family", "TrainingSet"]

FAMILIES: dict[str, type[Family]] = {
    "input": InputClassifier,
    "activation": ActivationClassifier,
}
