"""Which samples train, which calibrate and which are tested."""

from __future__ import annotations

import numpy as np

from networks.data import Dataset, parse_samples, split
from networks.errors import InputError
from verify.study.record import Splits
from verify.study.spec import Study

TEST_SAMPLES = 200
CALIBRATION_SAMPLES = 500
LARGEST_DEFAULT_SHARE = 5  # one in five


def split_samples(study: Study, data: Dataset) -> Splits:
    """Training takes the far end of one order, so testing more samples need not change it."""
    wanted, share = study.data, len(data) // LARGEST_DEFAULT_SHARE
    pinned = parse_samples(wanted.samples, len(data)) if wanted.samples else []
    pool = np.setdiff1d(np.arange(len(data)), pinned)
    calibration = wanted.calibration or max(1, min(CALIBRATION_SAMPLES, share, len(pool)))
    room = share if study.trains else len(pool) - calibration
    test = 0 if pinned else wanted.test or max(1, min(TEST_SAMPLES, room))
    left = len(pool) - calibration - test
    if left < study.trains:
        raise InputError(
            f"The data has {len(data)} samples, too few for {test or len(pinned)} to test and "
            f"{calibration} to calibrate{' and some to train on' if study.trains else ''}: "
            "test fewer, or lower `calibration`."
        )
    train = min(wanted.train or left, left) if study.trains else 0
    parts = split(data.y[pool], [calibration, test, left - train, train], study.seed)
    for_calibration, for_test, _, for_training = (pool[part].tolist() for part in parts)
    # Calibration keeps its order, of which every prefix is stratified.
    return Splits(
        tuple(sorted(for_training)), tuple(for_calibration), tuple(pinned or sorted(for_test))
    )
