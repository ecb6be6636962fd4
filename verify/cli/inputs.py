"""From the words of a command line to networks and data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from networks.data import Dataset, load_data, parse_number, parse_numbers
from networks.errors import InputError
from networks.normalisation import Normalisation
from queries.grid import System
from verify.systems import PerDetector, check_names, load_system

T = TypeVar("T")


def load_inputs(
    classifier: Path,
    detectors: Sequence[str] | None,
    data: str,
    *,
    mean: str | None,
    std: str | None,
    thresholds: Sequence[str] | None,
    false_alarm_rates: Sequence[str] | None,
    calibration: str | None,
    adversarial: Sequence[str] | None,
    reads: Sequence[str] | None,
    input_range: tuple[str, str] | None,
    labels: Path | None,
    label_column: str | None,
    part: str | None,
    as_bytes: bool | None,
    layout: str | None,
) -> tuple[System, Dataset]:
    if calibration and not false_alarm_rates:
        raise InputError("--calibration needs a --false-alarm-rate.")
    load = partial(
        load_data,
        input_range=input_range,
        label_column=label_column,
        as_bytes=as_bytes,
        layout=layout,
    )
    dataset = load(data, labels=labels, part=part)
    files = [named_file(word) for word in detectors or ()]
    names = [name for name, _ in files]
    check_names(names)
    normalisation = None
    if mean is not None or std is not None:
        normalisation = Normalisation(
            parse_numbers("0" if mean is None else mean, "Each mean"),
            parse_numbers("1" if std is None else std, "Each standard deviation"),
        )
    system = load_system(
        classifier,
        dict(files),
        normalisation=normalisation,
        threshold=per_detector("--threshold", thresholds, names, parse_number),
        false_alarm_rate=per_detector("--false-alarm-rate", false_alarm_rates, names, parse_number),
        calibration=load(calibration, labelled=False) if calibration else dataset,
        adversarial=per_detector("--adversarial", adversarial, names, _word),
        reads=per_detector("--reads", reads, names, _word),
    )
    return system, dataset


def named_file(word: str) -> tuple[str, Path]:
    """`NAME=FILE`, unless the whole word is a file, as in `lr=0.1/detector.onnx`."""
    name, equals, file = word.partition("=")
    if equals and not Path(word).is_file():
        return name, Path(file).expanduser()
    return Path(word).stem, Path(word).expanduser()


def per_detector(
    option: str, words: Sequence[str] | None, names: Sequence[str], parse: Callable[[str, str], T]
) -> PerDetector[T]:
    """`NAME=VALUE` is for one detector, and a bare `VALUE` for all the others."""
    values: dict[str, T] = {}
    for word in words or ():
        name, _, value = word.rpartition("=")
        if name in values:
            whom = repr(name) if name else "all detectors; write NAME=VALUE for each"
            raise InputError(f"{option} is given twice for {whom}.")
        values[name] = parse(value, option)
    if values and not names:
        raise InputError(f"{option} needs a --detector.")
    default = values.pop("", None)
    if not values:
        return default
    return values if default is None else dict.fromkeys(names, default) | values


def _word(text: str, _option: str) -> str:
    return text
