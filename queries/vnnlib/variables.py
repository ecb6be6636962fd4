"""The declarations of a property. Variables are numbered: the inputs first, then the outputs."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from networks.errors import InputError
from queries.vnnlib.syntax import Expression, show

MAX_VARIABLES = 10**7
_TENSOR = re.compile(r"(\w+)(?:\[(\d{1,9}(?:,\d{1,9})*)?\])?", re.ASCII)
_REAL_TYPES = ("real", "float32", "float64")


@dataclass(frozen=True)
class Tensor:
    name: str
    element_type: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def position(self, index: tuple[int, ...]) -> int | None:
        """The place of an element in row-major order, or None if there is no such element."""
        if len(index) != len(self.shape):
            return None
        position = 0
        for entry, length in zip(index, self.shape, strict=True):
            if entry >= length:
                return None
            position = position * length + entry
        return position


class Variables:
    """`version` is 1 for declarations by `declare-const`, and 2 for `declare-network`."""

    def __init__(self, declarations: list[list[Expression]]) -> None:
        networks = [each for each in declarations if each[0] == "declare-network"]
        if networks and len(declarations) > 1:
            raise InputError("only one network can be declared, and nothing beside it")
        self.version = 2 if networks else 1
        self.input, self.output = _tensors(networks[0]) if networks else _scalars(declarations)
        self._numbers: dict[str, int] = {}
        if not networks:
            count = self.input.size + self.output.size
            self._numbers = {self.name(variable): variable for variable in range(count)}

    def number(self, word: Expression) -> int | None:
        """The variable that a word names, if any."""
        if not isinstance(word, str):
            return None
        if self.version == 1 or word in self._numbers:
            return self._numbers.get(word)
        name, index = _split(word)
        for tensor, first in (self.input, 0), (self.output, self.input.size):
            if name == tensor.name and (position := tensor.position(index)) is not None:
                return self._numbers.setdefault(word, first + position)
        return None

    def name(self, variable: int) -> str:
        tensor = self.input if variable < self.input.size else self.output
        position = variable if variable < self.input.size else variable - self.input.size
        if self.version == 1:
            return f"{tensor.name}_{position}"
        index: list[str] = []
        for length in reversed(tensor.shape):
            position, entry = divmod(position, length)
            index.insert(0, str(entry))
        return f"{tensor.name}[{','.join(index)}]"


def _scalars(declarations: list[list[Expression]]) -> tuple[Tensor, Tensor]:
    names: set[str] = set()
    for declaration in declarations:
        match declaration:
            case ["declare-const", str(name), "Real"] | ["declare-fun", str(name), [], "Real"]:
                names.add(name)
            case _:
                raise InputError(f"{show(declaration)} does not declare a Real")
    counts = {side: sum(name.startswith(side) for name in names) for side in "XY"}
    expected = {f"{side}_{index}" for side, count in counts.items() for index in range(count)}
    if names != expected or not all(counts.values()):
        found = f", unlike {show(min(names - expected))}" if names - expected else ""
        raise InputError(
            f"it must declare inputs X_0, X_1, ... and outputs Y_0, Y_1, ... without gaps{found}"
        )
    return Tensor("X", "Real", (counts["X"],)), Tensor("Y", "Real", (counts["Y"],))


def _tensors(network: list[Expression]) -> tuple[Tensor, Tensor]:
    match network:
        case [_, str(), ["declare-input", *given], ["declare-output", *taken]]:
            tensors = _tensor(given), _tensor(taken)
        case _:
            raise InputError(
                "the network must have one declare-input, one declare-output and nothing else"
            )
    if tensors[0].name == tensors[1].name:
        raise InputError(f"the input and the output are both named {tensors[0].name}")
    return tensors


def _tensor(words: list[Expression]) -> Tensor:
    match words:
        case [str(name), str(kind)] | [str(name), str(kind), '""']:
            element_type, shape = _split(kind)
        case _:
            raise InputError(f"{show(words)} is not a name, a type and a shape")
    if element_type.lower() not in _REAL_TYPES:
        raise InputError(
            f"the type of {show(name)} must be real, float32 or float64, not {show(kind)}"
        )
    if not 0 < math.prod(shape) <= MAX_VARIABLES:
        raise InputError(f"{show(name)} must have from 1 to {MAX_VARIABLES:,} elements")
    return Tensor(name, element_type, shape)


def _split(word: str) -> tuple[str, tuple[int, ...]]:
    """X[0,1] as ("X", (0, 1)). The name is empty if the word is malformed."""
    match = _TENSOR.fullmatch(word)
    if match is None:
        return "", ()
    return match[1], tuple(map(int, match[2].split(","))) if match[2] else ()
