"""The settings of a study, as its TOML file states them."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializeAsAny,
    StrictBool,
    StrictInt,
    ValidationInfo,
    model_validator,
)

from detectors.families import FAMILIES, Family
from networks.attacks import ATTACKS, DEFAULT_ITERATIONS, attack_name
from networks.data import NAMED_DATA, parse_number, parse_radius
from networks.errors import InputError
from networks.training import ONE_OR_MANY, Count, Positive, Recipe, Settings
from verify.settings import DEFAULT_ENGINE, DEFAULT_TIMEOUT
from verify.systems import check_names

CLASSIFIER = "classifier"


def _locate(given: Any, info: ValidationInfo) -> Any:
    """A path is relative to the study file. Python can give a network or arrays in its place."""
    if isinstance(given, int | float | list | dict):
        raise InputError("It must be a path, in quotes.")
    if not isinstance(given, str | PathLike):
        return given
    path = info.context["folder"] / Path(given).expanduser() if info.context else Path(given)
    return given if str(given).lower() in NAMED_DATA and not path.exists() else path


def describe_source(source: Any) -> str:
    """Without its folders, since a report is shared with other people."""
    return Path(source).name if isinstance(source, str | PathLike) else "given in Python"


def _number_as_text(given: Any) -> Any:
    return str(given) if type(given) is int else given


def _numbers_as_text(given: Any) -> Any:
    return ",".join(map(str, given)) if isinstance(given, list | tuple | range) else given


Located = Annotated[Any, AfterValidator(_locate), PlainSerializer(describe_source)]
Number = Annotated[float, BeforeValidator(lambda given: parse_number(given, "It"))]
Numbers = Annotated[tuple[Number, ...], ONE_OR_MANY, Field(min_length=1)]
Radius = Annotated[float, BeforeValidator(parse_radius)]
Radii = Annotated[tuple[Radius, ...], ONE_OR_MANY]
AttackNames = Annotated[tuple[Annotated[str, AfterValidator(attack_name)], ...], ONE_OR_MANY]
Share = Annotated[float, Field(strict=True, ge=0, lt=1)]
Natural = Annotated[int, Field(strict=True, ge=0)]


class DataSpec(Settings):
    source: Located = "mnist-5k"
    labels: Located | None = None
    label_column: Annotated[str, BeforeValidator(_number_as_text)] | None = None
    part: Literal["train", "test"] | None = None
    as_bytes: StrictBool | None = Field(default=None, alias="bytes")
    layout: Literal["channels-first", "channels-last"] | None = None
    range: Annotated[tuple[Numbers, ...], Field(min_length=2, max_length=2)] | None = None
    train: Count | None = None
    calibration: Count | None = None
    test: Count | None = None
    samples: Annotated[str, BeforeValidator(_numbers_as_text), Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _one_choice_of_test_samples(self) -> Self:
        if self.test and self.samples:
            raise InputError("Give `test` or `samples`, not both.")
        return self


class ClassifierSpec(Settings):
    mean: Numbers | None = None
    std: Numbers | None = None


class ClassifierFile(ClassifierSpec):
    file: Located


class TrainedClassifier(ClassifierSpec, Recipe):
    pass


class DetectorSpec(Settings):
    """`attacks` at each of `eps` are what the detector was built against."""

    name: str
    attacks: AttackNames = ()
    eps: Radii = ()
    false_alarm_rate: Share | None = None

    @model_validator(mode="after")
    def _attacks_have_radii(self) -> Self:
        if self.attacks and not self.eps:
            raise InputError("Give `eps`, the radii of its attacks.")
        return self


class DetectorFile(DetectorSpec):
    file: Located
    threshold: Number | None = None
    adversarial: str | StrictInt | None = None
    reads: str | None = None

    @model_validator(mode="after")
    def _one_threshold(self) -> Self:
        if self.threshold is not None and self.false_alarm_rate is not None:
            raise InputError("Give `threshold` or `false_alarm_rate`, not both.")
        return self


class TrainedDetector(DetectorSpec):
    family: str
    settings: SerializeAsAny[Family]
    noise: StrictBool = False
    false_alarm_rate: Share = 0.05
    seed: Natural = 0

    @model_validator(mode="after")
    def _has_examples(self) -> Self:
        if self.settings.learns_from_attacks and not self.attacks:
            raise InputError('Give the `attacks` that it learns from, such as ["fgsm"], and `eps`.')
        return self

    @property
    def recipe(self) -> dict[str, Any]:
        """All that decides the detector, flat as in the file."""
        return self.model_dump(
            mode="json", exclude={"name", "settings"}
        ) | self.settings.model_dump(mode="json")


def _classifier(given: Any, info: ValidationInfo) -> ClassifierSpec:
    return _classifier_kind(_table(given)).model_validate(given, context=info.context)


def _classifier_kind(entry: dict[str, Any]) -> type[ClassifierSpec]:
    return ClassifierFile if "file" in entry else TrainedClassifier


def _family(entry: dict[str, Any]) -> str:
    family = str(entry.get("family", "input")).lower()
    if family not in FAMILIES:
        raise InputError(f"There is no family {family!r}: choose from {', '.join(FAMILIES)}.")
    return family


def _detector(given: Any, info: ValidationInfo) -> DetectorSpec:
    if "file" in _table(given):
        return DetectorFile.model_validate(_named(given), context=info.context)
    family = _family(given)
    shared = {
        key: given[key] for key in (TrainedDetector.model_fields.keys() - {"settings"}) & set(given)
    }
    settings = FAMILIES[family].model_validate({k: v for k, v in given.items() if k not in shared})
    return TrainedDetector.model_validate(shared | {"family": family, "settings": settings})


def _table(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise InputError('It must be a table of settings; an existing network is `file = "..."`.')
    return given


def _named(given: Any) -> Any:
    """A file's stem is the name, unless one is given."""
    if isinstance(given, dict) and isinstance(given.get("file"), str | PathLike):
        return {"name": Path(given["file"]).stem} | given
    return given


class AttackSetSpec(Settings):
    name: str
    file: Located
    eps: Radius | None = None


class ScoringSpec(Settings):
    attacks: AttackNames = Field(default=tuple(ATTACKS), min_length=1)
    iterations: Count = DEFAULT_ITERATIONS


class VerificationSpec(Settings):
    """A ladder of None is found by rule, and an empty one leaves its metric out."""

    fn_radii: Radii | None = None
    fp_radii: Radii | None = None
    headline_samples: Count = 100
    engine: str = DEFAULT_ENGINE
    timeout: Positive = DEFAULT_TIMEOUT

    @model_validator(mode="after")
    def _something_to_verify(self) -> Self:
        if self.fn_radii == self.fp_radii == ():
            raise InputError("Both ladders are empty, so there is nothing to verify.")
        return self


class AuditSpec(Settings):
    queries: Natural = 10
    seconds: Positive = 10.0


_DUMP = PlainSerializer(lambda spec: spec.model_dump(mode="json"))


class Study(Settings):
    title: str = "Test-set scores against verified worst cases"
    seed: Natural = 0
    data: DataSpec = DataSpec()
    classifier: Annotated[ClassifierSpec, PlainValidator(_classifier), _DUMP] = TrainedClassifier()
    detectors: Annotated[
        tuple[Annotated[DetectorSpec, PlainValidator(_detector), _DUMP], ...], ONE_OR_MANY
    ]
    attack_sets: Annotated[
        tuple[Annotated[AttackSetSpec, BeforeValidator(_named)], ...], ONE_OR_MANY
    ] = ()
    scoring: ScoringSpec = ScoringSpec()
    verification: VerificationSpec = VerificationSpec()
    audit: AuditSpec = AuditSpec()

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        if not self.detectors:
            raise InputError("A study needs at least one [[detectors]] table.")
        # Each network gets a file, and many file systems ignore letter case.
        taken = {CLASSIFIER}
        for detector in self.detectors:
            if detector.name.casefold() in taken:
                raise InputError(f"The name {detector.name!r} is taken: give another `name`.")
            taken.add(detector.name.casefold())
        check_names([detector.name for detector in self.detectors])
        if len({each.name for each in self.attack_sets}) < len(self.attack_sets):
            raise InputError("Two attack sets have the same name: give each its own `name`.")
        return self

    @property
    def listed_radii(self) -> list[float]:
        ladders = (self.verification.fn_radii, self.verification.fp_radii)
        lists = (*ladders, *(detector.eps for detector in self.detectors))
        return [eps for radii in lists for eps in radii or ()]

    @property
    def trains(self) -> bool:
        networks = (self.classifier, *self.detectors)
        return any(isinstance(each, TrainedClassifier | TrainedDetector) for each in networks)


def keys_of(table: str, entry: dict[str, Any]) -> list[str]:
    """The keys that this entry of a table takes; the table "" is the top of the file."""
    if table == "detectors" and "file" not in entry:
        own = [key for key in TrainedDetector.key_names() if key != "settings"]
        return [*own, *FAMILIES[_family(entry)].key_names()]
    kinds: dict[str, type[Settings]] = {
        "": Study,
        "data": DataSpec,
        "classifier": _classifier_kind(entry),
        "detectors": DetectorFile,
        "attack_sets": AttackSetSpec,
        "scoring": ScoringSpec,
        "verification": VerificationSpec,
        "audit": AuditSpec,
    }
    return kinds[table].key_names()
