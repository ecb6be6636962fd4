"""A detector that reads the classifier's layers, as one self-contained ONNX file."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

from networks.classifier import Classifier
from networks.errors import InputError
from networks.model import Model

LOGITS = "logits"
ACTIVATIONS = ("Relu", "LeakyRelu", "PRelu", "Clip")
_PREFIX = "detector head/"


def layer_choice(given: object) -> int | str:
    if isinstance(given, str) or (type(given) is int and given != 0):
        return given
    raise InputError('It must be a number from 1 (or from -1, the last), "logits" or a tensor.')


def layers_up_to(classifier: Classifier, layer: int | str) -> Model:
    """The classifier as far as its logits, a named tensor or a numbered ReLU layer."""
    model = classifier.model
    if layer == LOGITS:
        return model.logits
    if isinstance(layer, str):
        if layer not in model.tensor_names or model.up_to(layer).head:
            raise InputError(f"The classifier has no tensor {layer!r} before its logits.")
        return model.up_to(layer)
    nodes = onnx.ModelProto.FromString(model.content).graph.node
    inner = set(model.tensor_names)
    tensors = [n.output[0] for n in nodes if n.op_type in ACTIVATIONS and n.output[0] in inner]
    if abs(layer) > len(tensors):
        raise InputError(
            f"There is no layer {layer}: the classifier has {len(tensors)} ReLU layers."
        )
    return model.up_to(tensors[layer - 1 if layer > 0 else layer])


def graft(stem: Model, head: bytes, shape: tuple[int, ...]) -> bytes:
    """The head, which takes samples of this shape, on the stem's output.

    The stem keeps the classifier's own nodes and weights, so the two share layers when verified.
    """
    model = onnx.ModelProto.FromString(stem.content)
    tip = compose.add_prefix_graph(onnx.ModelProto.FromString(head).graph, _PREFIX)
    tensor = stem.outputs[0]
    needed = {tensor}
    nodes: list[onnx.NodeProto] = []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.insert(0, node)
    weights = [each for each in model.graph.initializer if each.name in needed]
    needed -= {each.name for each in weights}
    inputs = [each for each in model.graph.input if each.name in needed]
    if inputs[0].type.tensor_type.elem_type != TensorProto.FLOAT:
        nodes.append(helper.make_node("Cast", [tensor], [_PREFIX + "cast"], to=TensorProto.FLOAT))
        tensor = nodes[-1].output[0]
    weights.append(numpy_helper.from_array(np.array([-1, *shape], np.int64), _PREFIX + "shape"))
    nodes.append(helper.make_node("Reshape", [tensor, weights[-1].name], [tip.input[0].name]))
    graph = helper.make_graph(
        [*nodes, *tip.node], "detector", inputs, tip.output, [*weights, *tip.initializer]
    )
    # Before version 4, every weight had to be listed as an input too.
    version = max(model.ir_version, 4)
    whole = helper.make_model(graph, opset_imports=model.opset_import, ir_version=version)
    return whole.SerializeToString()
