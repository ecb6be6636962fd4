"""The operators that can be read. Importing a module enters its functions in the table."""

from networks.onnx_io.node import OPERATORS
from networks.onnx_io.ops import (
    activations,
    arithmetic,
    constants,
    heads,
    products,
    reductions,
    resize,
    shapes,
)

__all__ = [
    "OPERATORS",
    "activations",
    "arithmetic",
    "constants",
    "heads",
    "products",
    "reductions",
    "resize",
    "shapes",
]
