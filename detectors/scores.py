"""Test-set scores that need no threshold."""

import numpy as np

from networks.arrays import Floats


def roc_auc(adversarial: Floats, clean: Floats) -> float | None:
    """The chance that an attack scores above a clean input, a tie counting half.

    None where either side is empty.
    """
    if not len(adversarial) or not len(clean):
        return None
    ordered = np.sort(clean)
    below = np.searchsorted(ordered, adversarial, side="left")
    not_above = np.searchsorted(ordered, adversarial, side="right")
    return float((below + not_above).sum() / (2 * len(adversarial) * len(clean)))
