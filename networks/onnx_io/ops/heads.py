"""Softmax, LogSoftmax and Sigmoid at the end of a network, where they keep the order of scores."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from networks.onnx_io import algebra
from networks.onnx_io.draft import Draft
from networks.onnx_io.node import InnerHeadError, Node, reads
from networks.onnx_io.tensors import ZERO, Constant, Squashed, Tensor, UnsupportedError, Variable

_FOLLOWED_BY = {
    ("Softmax", "Log"): "LogSoftmax",
    ("Sigmoid", "Log"): "LogSigmoid",
    ("LogSoftmax", "Exp"): "Softmax",
}


@reads("Softmax", "LogSoftmax")
def softmax(node: Node) -> Tensor:
    logits = node.variable(0)
    if node.opset >= 13:
        length = logits.shape[node.get("axis", -1)]
    else:  # Until opset 13 it runs over all axes from `axis` on.
        length = math.prod(logits.shape[node.get("axis", 1) :])
    if length != logits.slots.size or length < 2:
        raise UnsupportedError("is supported only over all of a sample's scores, two or more")
    return _squash(node, logits)


@reads("Sigmoid")
def sigmoid(node: Node) -> Tensor:
    return _squash(node, node.variable(0))


@reads("Log", "Exp")
def change_scale(node: Node) -> Tensor:
    tensor = node.tensor(0)
    if not isinstance(tensor, Squashed) or (tensor.head, node.proto.op_type) not in _FOLLOWED_BY:
        raise UnsupportedError("is not supported")
    return replace(tensor, head=_FOLLOWED_BY[tensor.head, node.proto.op_type])


def complement(node: Node) -> Squashed | None:
    """A Sub node as 1 − sigmoid(z) = sigmoid(−z), if that is what it computes."""
    one, tensor = node.tensor(0), node.tensor(1)
    if not (isinstance(one, Constant) and isinstance(tensor, Squashed)):
        return None
    if one.roundings or one.real.ravel().tolist() != [1]:
        return None
    head, logits = remove_head(node.draft, tensor)
    if head != "Sigmoid":
        return None
    negated = node.draft.lift(algebra.negate(node.draft, logits))
    negated = negated.moved(lambda slots: slots.reshape(algebra.broadcast_shape(one, logits)))
    return replace(tensor, head=head, logits=negated, complement_of=logits.slots.ravel())


def join_probabilities(parts: Sequence[Tensor], axis: int) -> Squashed:
    """(1 − sigmoid(z), sigmoid(z)) in either order, which is the softmax of 0 and z."""
    squashed = [part for part in parts if isinstance(part, Squashed)]
    if len(parts) == len(squashed) == 2 and {part.head for part in squashed} == {"Sigmoid"}:
        for other, part in (squashed, squashed[::-1]):
            logit = part.logits.slots
            if logit.size == 1 and np.array_equal(other.complement_of, logit.ravel()):  # type: ignore[arg-type]
                pair = [logit if each is part else np.full_like(logit, ZERO) for each in parts]
                slots = np.concatenate(pair, axis)
                return Squashed("Softmax", Variable(slots), slots.ravel(), part.source, part.origin)
    raise InnerHeadError(squashed[0].origin)


def remove_head(draft: Draft, tensor: Squashed) -> tuple[str, Variable]:
    """The function that ends the network, and its argument."""
    slots = tensor.logits.slots
    if "Sigmoid" in tensor.head or np.array_equal(np.sort(slots, None), np.sort(tensor.group)):
        return tensor.head, tensor.logits
    if slots.size == 1 and tensor.group.size == 2:  # softmax(a, b)₀ = sigmoid(a − b)
        other = Variable(tensor.group.sum() - slots)
        margin = draft.lift(algebra.subtract(draft, tensor.logits, other))
        return tensor.head.replace("Softmax", "Sigmoid"), margin
    raise UnsupportedError(
        f"some of the results of {tensor.origin} are dropped, so it cannot be removed exactly"
    )


def _squash(node: Node, logits: Variable) -> Squashed:
    proto = node.proto
    return Squashed(proto.op_type, logits, logits.slots.ravel(), proto.input[0], node.description)
