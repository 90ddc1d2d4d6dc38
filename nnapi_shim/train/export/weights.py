"""Storing real weights in the forms that the file had them in."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from nnapi_shim._frontend import Array, ModelError
from nnapi_shim.toolkit.editing import text, type_name
from nnapi_shim.train.export.document import UNPACKING, Document, Operator, Tensor
from nnapi_shim.train.export.quantization import (
    BIASES,
    FLOATS,
    LIMITS,
    dequantize,
    fit_weights,
    quantize,
    scales_of,
    set_scales,
)
from nnapi_shim.train.export.ranges import Range, set_ranges
from nnapi_shim.train.export.rounding import Patches

# The positions of a layer's data, weights and bias.
_OPERANDS = dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), (0, 1, 2))
_OPERANDS["TRANSPOSE_CONV"] = (2, 1, 3)
_MAX_BIAS_STEPS = 2**30  # The rest of an int32 is left to the sum of the products.
_MIN_SCALE = np.array(1e-9)  # Of weights that are all 0. Products of scales must be normal floats.


class _IntegerLayer(NamedTuple):
    """The scales of its bias are those of its weights, times that of its data."""

    op: Operator
    data: Tensor
    weights: int
    bias_position: int
    bias: Array  # Real.
    is_bias_trained: bool

    def bias_scales(self, document: Document) -> Array:
        scales: Array = scales_of(self.data)[0] * scales_of(document.tensors[self.weights])
        return scales


def store_weights(
    document: Document,
    weights: Mapping[int, Array],
    ranges: Mapping[int, Range],
    patches: Mapping[int, Patches] | None = None,
) -> dict[int, int]:
    """Returns the tensor that holds each. `ranges` are heeded only for what depends on them."""
    stored = {index: plain_constant(document, index) for index in weights}
    patches = {stored[index]: each for index, each in (patches or {}).items()}
    values = {stored[index]: value for index, value in weights.items()}
    values = {index: np.reshape(value, document.shape(index)) for index, value in values.items()}
    layers = list(_integer_layers(document, values))
    old_scales = [layer.bias_scales(document) for layer in layers]
    settled = set_ranges(document, values, ranges)

    least_scales = _least_scales(document, layers)
    for index, least in least_scales.items():
        # A frozen layer's bias may no longer fit either, if its data's scale has shrunk.
        if index not in values and np.any(least > 2 * scales_of(document.tensors[index])):
            values[index] = dequantize(document.tensors[index], document.values(index))
    for index in sorted(values.keys() - {each.op.inputs[each.bias_position] for each in layers}):
        tensor = document.tensors[index]
        if type_name(tensor) in LIMITS and index not in settled:
            least = np.maximum(least_scales.get(index, 0), _MIN_SCALE)
            fit_weights(tensor, values[index], least)
        document.store(tensor, quantize(tensor, values[index], patches.get(index)))

    for layer, old in zip(layers, old_scales, strict=True):
        scales = layer.bias_scales(document)
        if layer.is_bias_trained or not np.array_equal(scales, old):
            tensor = document.tensors[document.own_operand(layer.op, layer.bias_position)]
            set_scales(tensor, scales)
            document.store(tensor, quantize(tensor, layer.bias))
    return stored


def _integer_layers(document: Document, values: Mapping[int, Array]) -> Iterator[_IntegerLayer]:
    for op in document.operators:
        positions = _OPERANDS.get(document.name_of(op))
        if not positions or len(op.inputs) <= positions[-1]:
            continue
        data, weights, bias = operands = [op.inputs[position] for position in positions]
        tensors = document.tensors
        if document.is_constant(bias) and all(len(scales_of(tensors[i])) for i in operands):
            if (real := values.get(bias)) is None:
                real = dequantize(tensors[bias], document.values(bias))
            yield _IntegerLayer(op, tensors[data], weights, positions[-1], real, bias in values)


def _least_scales(document: Document, layers: Sequence[_IntegerLayer]) -> dict[int, Array]:
    """For constant weights, those with which their layers' biases fit in an int32."""
    found: dict[int, Array] = {}
    for layer in layers:
        if document.is_constant(layer.weights) and type_name(layer.data) != "int16":
            least = np.abs(layer.bias).ravel() / (_MAX_BIAS_STEPS * float(scales_of(layer.data)[0]))
            is_by_channel = len(scales_of(document.tensors[layer.weights])) > 1
            least = least if is_by_channel else least.max()
            found[layer.weights] = np.maximum(found.get(layer.weights, 0), least)
    return found


def plain_constant(document: Document, index: int) -> int:
    """The constant that holds this tensor's values, directly or behind a DEQUANTIZE.

    Sparse weights become dense, and those in blocks float32. Their values are then zeros.
    """
    stored = index
    while (op := document.producer(stored)) and document.name_of(op) in UNPACKING:
        stored = document.own_operand(op, 0) if document.is_constant(op.inputs[0]) else op.inputs[0]
    if document.tensors[stored].sparsity is None and _is_writable(document.tensors[stored]):
        _retype_old_hybrid(document, stored)
        return int(stored)
    while unpacking := [r for r in document.readers(index) if document.name_of(r) in UNPACKING]:
        index = unpacking[0].outputs[0]
    readers = document.readers(index)
    if index != stored:  # The ops that unpack the old values stay, and nothing reads their result.
        old, index = index, document.add_tensor(copy.deepcopy(document.tensors[index]))
        for op in readers:
            op.inputs = [index if each == old else each for each in op.inputs]
    tensor = document.tensors[index]
    tensor.sparsity = None
    if not _is_writable(tensor):
        if any(len(scales_of(document.tensors[op.outputs[0]])) for op in readers):
            raise ModelError(f"cannot quantise {text(tensor.name)} again in the form that it has")
        tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
    document.store(tensor, quantize(tensor, np.zeros(document.shape(index), np.float32)))
    return index


def _is_writable(tensor: Tensor) -> bool:
    is_in_blocks = tensor.quantization is not None and tensor.quantization.detailsType
    return type_name(tensor) in (*FLOATS, *BIASES, *LIMITS) and not is_in_blocks


def _retype_old_hybrid(document: Document, index: int) -> None:
    """Old converters called the symmetric int8 weights of a float layer uint8."""
    tensor = document.tensors[index]
    if type_name(tensor) == "uint8" and not document.is_circle:
        readers = [op for op in document.readers(index) if document.name_of(op) != "DEQUANTIZE"]
        if any(type_name(document.tensors[op.outputs[0]]) == "float32" for op in readers):
            tensor.type = schema.TensorType.INT8
            set_scales(tensor, scales_of(tensor))
