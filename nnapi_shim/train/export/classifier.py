"""Finding a model's last layer, and giving it and all that follows another number of classes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from nnapi_shim._frontend import ModelError
from nnapi_shim.toolkit.editing import text, type_name
from nnapi_shim.train.export.document import Document, Operator
from nnapi_shim.train.export.early_features import add_early_features, depth_axis
from nnapi_shim.train.export.extension import append_layer
from nnapi_shim.train.export.quantization import BIASES, LAYER_TYPES
from nnapi_shim.train.export.weights import plain_constant, store_weights

_LAYERS = ("BATCH_MATMUL", "CONV_2D", "FULLY_CONNECTED")
_WEIGHTS, _BIAS = 1, 2
# What may follow the layer.
_NEUTRAL_OPERANDS = {"ADD": 0, "SUB": 0, "DIV": 1, "MUL": 1}
_REDUCING = ("ARG_MAX", "ARG_MIN", "MEAN", "REDUCE_MAX", "SUM")
_RESHAPING = ("EXPAND_DIMS", "RESHAPE", "SQUEEZE")
_BY_CHANNEL = """AVERAGE_POOL_2D CAST DEQUANTIZE EXP LOG LOGISTIC LOG_SOFTMAX MAX_POOL_2D QUANTIZE
    RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SOFTMAX""".split()  # noqa: SIM905
_UNTRAINED_LOGITS = (-16.0, 16.0)


class Classifier(NamedTuple):
    node: int
    weights: int  # The index of the node's operand, as is the bias.
    bias: int | None
    outputs: tuple[int, ...]  # The positions of those with a score for each class.
    depth_axis: int  # Of the weights: -1, or -2 in a BATCH_MATMUL.
    early_features: int  # So many of its features, the last, come from earlier stages.

    @property
    def output(self) -> int:
        return self.outputs[0]


def replace_classifier(
    document: Document, classes: int, output: int | None, looks_back: bool
) -> Classifier:
    """That of the first output which has one, unless `output` says which. Or else a first one."""
    if not any(_candidates(document, output)):
        append_layer(document, output or 0)
    if not (found := list(_candidates(document, output))):
        raise ModelError("it has no classifier to replace, nor features that one could be given")
    outputs, node, axes = min(found, key=lambda each: each[0])
    outputs = tuple(sorted(outputs, key=lambda position: position != output))
    layer, values = document.operators[node], {}

    def renew(op: Operator, position: int, axis: int, value: float) -> int:
        stored = _resize_constant(document, op, position, axis, classes)
        values[stored] = np.full(document.shape(stored), value, np.float32)
        return stored

    for op in document.operators[node + 1 :]:
        name, axis = document.name_of(op), axes.get(op.outputs[0] if len(op.outputs) else -1)
        if axis is not None and classes == 1 and name.endswith("SOFTMAX"):
            raise ModelError("it ends in a softmax, which needs two or more classes")
        if axis is not None and name == "RESHAPE":
            _set_target(document, op, axis, classes)
        elif axis is not None and name in _NEUTRAL_OPERANDS:
            for position, index in enumerate(op.inputs):
                if index not in axes and _size_along(document, index, axis) > 1:
                    renew(op, position, axis, _NEUTRAL_OPERANDS[name])
    for index, axis in axes.items():
        document.resize(index, axis, classes)

    options, is_product = layer.builtinOptions, document.name_of(layer) == "BATCH_MATMUL"
    across = depth_axis(document, layer)
    stored, early = renew(layer, _WEIGHTS, -3 - across if is_product else 0, 0), 0
    if not is_product:
        if options:
            options.fusedActivationFunction = schema.ActivationFunctionType.NONE
        if len(layer.inputs) <= _BIAS or layer.inputs[_BIAS] < 0:
            _add_bias(document, layer)
        renew(layer, _BIAS, 0, 0)
    is_dense = values[stored].size == classes * _size_along(document, layer.inputs[0], -1)
    if looks_back and is_dense and (early := add_early_features(document, layer)):
        for index in {stored, layer.inputs[_WEIGHTS]}:
            document.resize(index, across, document.shape(layer.inputs[0])[-1])
        values[stored] = np.zeros(document.shape(stored), np.float32)
    store_weights(document, values, dict.fromkeys(axes, _UNTRAINED_LOGITS))
    bias = None if is_product else int(layer.inputs[_BIAS])
    node = document.operators.index(layer)
    return Classifier(node, int(layer.inputs[_WEIGHTS]), bias, outputs, across, early)


def _candidates(
    document: Document, output: int | None
) -> Iterator[tuple[tuple[int, ...], int, dict[int, int]]]:
    """The outputs that a layer scores, its index, and the tensors' class axes."""
    for node, op in enumerate(document.operators):
        if document.name_of(op) in _LAYERS and all(map(document.is_fixed, op.inputs[_WEIGHTS:])):
            axes = _class_axes(document, node)
            outputs = tuple(n for n, index in enumerate(document.graph.outputs) if index in axes)
            if outputs and output in (None, *outputs):
                yield outputs, node, axes


def _class_axes(document: Document, node: int) -> dict[int, int]:
    """Of each tensor that has a size to change, from its end. Empty if any cannot be changed."""
    axes = {int(document.operators[node].outputs[0]): -1}
    for op in document.operators[node + 1 :]:
        scores = next((index for index in op.inputs if index in axes), None)
        if scores is None or (name := document.name_of(op)) == "SHAPE":
            continue
        axis, result = axes[scores], int(op.outputs[0]) if len(op.outputs) else scores
        before, after = document.shape(scores), document.shape(result)
        if name in _BY_CHANNEL:
            axes[result] = axis
        elif name in _NEUTRAL_OPERANDS:
            others = [i for i in op.inputs if i not in axes and not document.is_fixed(i)]
            if any(_size_along(document, index, axis) > 1 for index in others):
                return {}
            axes[result] = axis
        elif name in _RESHAPING:
            inner = [math.prod(before[axis:]), before[axis]]
            fitting = [
                a for a in range(-len(after), 0) if [math.prod(after[a:]), after[a]] == inner
            ]
            if not fitting:
                return {}
            axes[result] = fitting[-1]
        elif name in (*_REDUCING, "TRANSPOSE") and document.is_constant(op.inputs[1]):
            named = [a % len(before) - len(before) for a in document.values(op.inputs[1]).flat]
            if name == "TRANSPOSE":
                axes[result] = named.index(axis) - len(before)
            elif axis not in named:
                axes[result] = axis + sum(a > axis for a in {*named}) * (len(after) < len(before))
        else:
            return {}
    return axes


def _size_along(document: Document, index: int, axis: int) -> int:
    shape = document.shape(index)
    return shape[axis] if -axis <= len(shape) else 1


def _resize_constant(
    document: Document, op: Operator, position: int, axis: int, classes: int
) -> int:
    """Gives the operand a constant of its own in the old one's form, and returns that."""
    plain_constant(document, op.inputs[position])
    old_size = document.shape(op.inputs[position])[axis]
    operand = document.own_operand(op, position)  # A copy of a DEQUANTIZE's result is a constant.
    stored = plain_constant(document, operand)
    for index in {operand, stored}:
        document.resize(index, axis, classes)
    quantization = document.tensors[stored].quantization
    if quantization and quantization.scale is not None and len(quantization.scale) == old_size > 1:
        quantization.scale = np.resize(quantization.scale, classes)
        if quantization.zeroPoint is not None:
            quantization.zeroPoint = np.resize(quantization.zeroPoint, classes)
    return stored


def _set_target(document: Document, op: Operator, axis: int, classes: int) -> None:
    """Of a RESHAPE. One that was computed becomes a constant, with -1 for the open size."""
    result, options = document.tensors[op.outputs[0]], op.builtinOptions
    if len(op.inputs) > 1 and document.is_constant(op.inputs[1]):
        target = document.values(op.inputs[1]).ravel().tolist()
    elif len(op.inputs) == 1 and options and options.newShape is not None:
        target = list(options.newShape)
    else:
        signature = result.shapeSignature
        target = list(result.shape if signature is None or not len(signature) else signature)
    target[axis] = -1 if target[axis] == -1 and target.count(-1) == 1 else classes
    if target.count(-1) > 1:
        raise ModelError(f"its classifier's result {text(result.name)} has several open sizes")
    if len(op.inputs) > 1 and document.is_constant(op.inputs[1]):
        tensor = document.tensors[document.own_operand(op, 1)]
        document.store(tensor, np.array(target, type_name(tensor)))
    else:
        name = (result.name or b"") + b"/shape"
        document.set_operand(op, 1, document.add_constant(name, np.array(target, np.int32)))
    if options and options.newShape is not None:
        options.newShape = target


def _add_bias(document: Document, layer: Operator) -> None:
    data, weights = (document.tensors[index] for index in layer.inputs[:_BIAS])
    _, kind = LAYER_TYPES.get(type_name(data), (None, type_name(data)))
    name = (weights.name or b"") + b"/bias"
    bias = document.add_constant(name, np.zeros(1, kind))
    if kind in BIASES:
        document.tensors[bias].quantization = schema.QuantizationParametersT(scale=[1.0])
    document.set_operand(layer, _BIAS, bias)
