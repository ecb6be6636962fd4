"""A node as an operator's function sees it, and the table of those functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from onnx import NodeProto

from networks.onnx_io.draft import Draft
from networks.onnx_io.tensors import Constant, Linear, Squashed, Tensor, UnsupportedError, Variable


class InnerHeadError(Exception):
    """A Softmax or Sigmoid feeds further arithmetic; the argument describes its node."""


@dataclass(frozen=True)
class Node:
    """`inputs` holds None for an omitted one. `batch` is the size that the file fixes, else 1.

    `dtype` is the type of the network's input.
    """

    proto: NodeProto
    description: str
    inputs: Sequence[Tensor | None]
    attributes: dict[str, Any]
    opset: int
    batch: int
    dtype: type
    draft: Draft

    def has(self, place: int) -> bool:
        return place < len(self.inputs) and self.inputs[place] is not None

    def tensor(self, place: int) -> Tensor:
        tensor = self.inputs[place] if self.has(place) else None
        if tensor is None:
            raise UnsupportedError(f"lacks its input {place + 1}")
        return tensor

    def linear(self, place: int) -> Linear:
        tensor = self.tensor(place)
        if isinstance(tensor, Squashed):
            raise InnerHeadError(tensor.origin)
        return tensor

    def variable(self, place: int) -> Variable:
        return self.draft.lift(self.linear(place))

    def constant(self, place: int) -> Constant:
        tensor = self.linear(place)
        if not isinstance(tensor, Constant):
            raise UnsupportedError(f"is supported only if its input {place + 1} is a constant")
        return tensor

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def setting(self, name: str, place: int, default: Any = None) -> Any:
        """A list that is an attribute in early opsets and an input in later ones."""
        if self.has(place):
            return self.constant(place).array.ravel().tolist()
        return self.get(name, default)


Reader = Callable[[Node], Tensor | Sequence[Tensor]]
OPERATORS: dict[str, Reader] = {}


def reads(*op_types: str) -> Callable[[Reader], Reader]:
    """Enters a function in the table. Operators outside the default domain are `domain.Name`."""

    def register(reader: Reader) -> Reader:
        OPERATORS.update(dict.fromkeys(op_types, reader))
        return reader

    return register
