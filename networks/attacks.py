"""The table of ℓ∞ attacks, which ART runs.

An attack only proposes points: they may overshoot the radius by rounding, and nothing marks those
that failed. `verify.study.examples` projects and judges them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from networks.arrays import Float32, Floats, Ints
from networks.errors import InputError
from networks.training import seeded

if TYPE_CHECKING:
    from networks.classifier import Classifier

BATCH_SIZE = 256
DEFAULT_ITERATIONS = 10


@dataclass(frozen=True)
class Method:
    """A class of `art.attacks.evasion`, and its arguments for a radius and a number of steps."""

    art_class: str
    arguments: Callable[[float, int], dict[str, Any]]


def _fgsm(eps: float, iterations: int) -> dict[str, Any]:
    return {"norm": "inf", "eps": eps, "eps_step": eps, "num_random_init": 0, "minimal": False}


def _ifgsm(eps: float, iterations: int) -> dict[str, Any]:
    """From the sample, in steps that just reach the radius."""
    return {"eps": eps, "eps_step": eps / iterations, "max_iter": iterations, "verbose": False}


def _pgd(eps: float, iterations: int) -> dict[str, Any]:
    """From a random point, in steps that can cross the whole ball (Madry et al., 2018)."""
    step = min(eps, 2.5 * eps / iterations)
    return _ifgsm(eps, iterations) | {"norm": "inf", "eps_step": step, "num_random_init": 1}


ATTACKS = {
    "fgsm": Method("FastGradientMethod", _fgsm),
    "ifgsm": Method("BasicIterativeMethod", _ifgsm),
    "pgd": Method("ProjectedGradientDescent", _pgd),
}


def attack_name(text: str) -> str:
    """The table's name for an attack that is spelt as in papers, such as I-FGSM."""
    name = text.strip().lower().replace("-", "").replace("_", "")
    if name not in ATTACKS:
        raise InputError(f"There is no attack {text!r}: choose from {', '.join(ATTACKS)}.")
    return name


@dataclass(frozen=True)
class Attack:
    """An untargeted attack on the cross-entropy of the true label."""

    name: str
    eps: float
    iterations: int = DEFAULT_ITERATIONS

    @property
    def method(self) -> Method:
        return ATTACKS[attack_name(self.name)]

    @property
    def arguments(self) -> dict[str, Any]:
        shared = {"targeted": False, "batch_size": BATCH_SIZE}
        return self.method.arguments(float(self.eps), self.iterations) | shared

    @property
    def parameters(self) -> dict[str, Any]:
        """All that it takes to run the attack again."""
        return {
            "class": f"art.attacks.evasion.{self.method.art_class}",
            "art_version": version("adversarial-robustness-toolbox"),
            "loss": "cross-entropy of the true label",
            **self.arguments,
        }

    def propose(
        self,
        classifier: Classifier,
        x: Float32,
        y: Ints,
        input_range: tuple[Floats | float, Floats | float],
        seed: int,
    ) -> Float32:
        """A point for each sample, in the samples' shape."""
        if self.eps == 0:  # ART refuses a step of zero
            return x.copy()
        import torch
        from art.attacks import evasion
        from art.estimators.classification import PyTorchClassifier

        from networks.torch_adapter import GraphModule

        flat = x.reshape(len(x), -1)
        low, high = (np.broadcast_to(np.ravel(end), flat.shape[1:]) for end in input_range)
        # ART refuses a feature whose range is one value; the later projection pins it again.
        high = np.where(low < high, high, high + self.eps + np.abs(high))
        estimator = PyTorchClassifier(
            GraphModule(classifier.graph),
            torch.nn.CrossEntropyLoss(),
            input_shape=flat.shape[1:],
            nb_classes=classifier.classes,
            clip_values=(low, high),
            device_type="cpu",
        )
        one_hot = np.eye(classifier.classes, dtype=np.float32)[y]
        with seeded(seed):
            attack = getattr(evasion, self.method.art_class)(estimator, **self.arguments)
            points: Float32 = attack.generate(flat, one_hot)
        return points.reshape(x.shape)
