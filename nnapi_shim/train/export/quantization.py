"""Storing real weights in the forms that the file had, and quantising again what follows them."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from nnapi_shim._frontend import Array, ModelError
from nnapi_shim.toolkit.editing import stored_values, text, type_name
from nnapi_shim.train.export.document import UNPACKING, Document, Operator, Tensor

Range = tuple[float, float]


class Operands(NamedTuple):
    data: int
    weights: int
    bias: int


# An integer bias has the product of the other two operands' scales.
BIASED = dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), Operands(0, 1, 2))
BIASED["TRANSPOSE_CONV"] = Operands(2, 1, 3)
_FIXED_OUTPUTS = ("L2_NORMALIZATION", "LOGISTIC", "LOG_SOFTMAX", "SOFTMAX", "TANH")
_RESCALING = (*BIASED, *_FIXED_OUTPUTS, "ADD", "BATCH_MATMUL", "DIV", "MUL", "SUB")
_OPAQUE = ("ASSIGN_VARIABLE", "CUSTOM", "IF", "STABLEHLO_COMPOSITE", "WHILE")

_LIMITS = {f"int{bits}": (-(1 << bits - 1), (1 << bits - 1) - 1) for bits in (2, 4, 8, 16)}
_LIMITS |= {f"uint{bits}": (0, (1 << bits) - 1) for bits in (4, 8)}
_FLOATS, _BIASES = ("float16", "float32"), ("int32", "int64")
_MAX_BIAS_STEPS = 2**30  # The rest of an int32 is left to the sum of the products.
_MIN_SCALE = 1e-9  # Of weights that are all 0. Products of scales must stay normal floats.


def store_weights(
    document: Document, weights: Mapping[int, Array], ranges: Mapping[int, Range]
) -> None:
    """`ranges` are heeded only for tensors that depend on `weights`."""
    values = {}
    for index, value in weights.items():
        index = plain_constant(document, index)
        values[index] = np.reshape(value, document.shape(index))
    tensors = document.tensors
    layers = [
        (op, BIASED[name]) for op in document.operators if (name := document.name_of(op)) in BIASED
    ]
    layers = [(op, at) for op, at in layers if _has_integer_bias(document, op, at)]
    before = [_bias_scales(document, op, at) for op, at in layers]
    biases = [_real(document, op.inputs[at.bias], values) for op, at in layers]

    settled = _set_ranges(document, values, ranges)
    least_scales: defaultdict[int, Array] = defaultdict(lambda: np.array(_MIN_SCALE))
    for (op, at), bias in zip(layers, biases, strict=True):
        index, data = op.inputs[at.weights], tensors[op.inputs[at.data]]
        if document.is_constant(index) and type_name(tensors[op.inputs[at.bias]]) == "int32":
            least = np.abs(bias).ravel() / (_MAX_BIAS_STEPS * float(_scales(data)[0]))
            least = least if len(_scales(tensors[index])) > 1 else least.max()
            least_scales[index] = np.maximum(least_scales[index], least)
            # A frozen layer's bias may no longer fit either, if its data's scale has shrunk.
            if index not in values and np.any(least > 2 * _scales(tensors[index])):
                values[index] = _real(document, index, values)

    for index, value in values.items():
        if type_name(tensors[index]) in _LIMITS and index not in settled:
            _fit(tensors[index], *_extremes(tensors[index], value), True, least_scales[index])
    trained_biases = values.keys() & {op.inputs[at.bias] for op, at in layers}
    for index in sorted(values.keys() - trained_biases):
        _store(document, tensors[index], values[index])
    changes = [op.inputs[at.bias] in trained_biases for op, at in layers]
    for (op, at), bias, old, is_trained in zip(layers, biases, before, changes, strict=True):
        scales = _bias_scales(document, op, at)
        if is_trained or not np.array_equal(scales, old):
            tensor = tensors[document.own_operand(op, at.bias)]
            _set_quantization(tensor, scales, np.zeros(len(scales)))
            _store(document, tensor, bias)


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
        if any(len(_scales(document.tensors[op.outputs[0]])) for op in readers):
            raise ModelError(f"cannot quantise {text(tensor.name)} again in the form that it has")
        tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
    document.store(tensor, np.zeros(document.shape(index), _dtype(tensor)))
    return index


def _is_writable(tensor: Tensor) -> bool:
    is_in_blocks = tensor.quantization is not None and tensor.quantization.detailsType
    return type_name(tensor) in (*_FLOATS, *_BIASES, *_LIMITS) and not is_in_blocks


def _retype_old_hybrid(document: Document, index: int) -> None:
    """Old converters called the symmetric int8 weights of a float layer uint8."""
    tensor = document.tensors[index]
    if type_name(tensor) == "uint8" and not document.is_circle:
        readers = [op for op in document.readers(index) if document.name_of(op) != "DEQUANTIZE"]
        if any(type_name(document.tensors[op.outputs[0]]) == "float32" for op in readers):
            tensor.type = schema.TensorType.INT8
            _set_quantization(tensor, _scales(tensor), np.zeros(len(_scales(tensor))))


def _set_ranges(
    document: Document, values: dict[int, Array], ranges: Mapping[int, Range]
) -> set[int]:
    """Returns the tensors whose scales are now settled. Adds to `values` those to store again."""
    tensors, affected, pinned = document.tensors, {*values}, set()
    groups = {i: {i} for i, tensor in enumerate(tensors) if _grid(tensor)}
    for op in document.operators:
        name, inputs = document.name_of(op), [i for i in op.inputs if i >= 0]
        if affected.intersection(inputs):
            affected.update(op.outputs)
        if name in _FIXED_OUTPUTS:
            pinned.update(op.outputs)
        elif _has_inner_scales(document, op):
            pinned.update([*inputs, *op.outputs])
        elif name not in _RESCALING:
            # Most that had one scale on both sides only move values, and must keep it so.
            for x, y in ((x, y) for x in inputs for y in op.outputs if x in groups):
                if _grid(tensors[x]) == _grid(tensors[y]) and groups[x] is not groups[y]:
                    groups[x].update(groups[y])
                    groups.update(dict.fromkeys(groups[y], groups[x]))

    settled = set(pinned)
    for group in {id(group): group for group in groups.values()}.values():
        constants = {index for index in group if document.is_constant(index)}
        if group == constants:
            continue
        settled |= group
        spans = [ranges[index] for index in group - constants if index in ranges]
        if (
            group & pinned
            or not group - constants <= affected
            or not (spans or constants & affected)
        ):
            continue
        reals = {index: _real(document, index, values) for index in constants}
        ends = [*spans, *((value.min(), value.max()) for value in reals.values())]
        if np.any(ends):
            is_table = any(not _zero_points(tensors[index]).any() for index in constants)
            for index in group:
                _fit(tensors[index], np.min(ends), np.max(ends), is_table)
            values |= reals
    return settled


def _has_inner_scales(document: Document, op: Operator) -> bool:
    """Whether its operands' scales are bound to those of a body, a state or sums within it."""
    keeps_state = any(document.tensors[index].isVariable for index in op.inputs if index >= 0)
    is_integer = any(len(_scales(document.tensors[index])) for index in op.outputs)
    name = document.name_of(op)
    return name in _OPAQUE or (is_integer and (keeps_state or name == "LSTM"))


def _has_integer_bias(document: Document, op: Operator, at: Operands) -> bool:
    if len(op.inputs) <= at.bias or not document.is_constant(op.inputs[at.bias]):
        return False
    operands = [document.tensors[op.inputs[position]] for position in at]
    return type_name(operands[-1]) in _BIASES and all(len(_scales(each)) for each in operands)


def _bias_scales(document: Document, op: Operator, at: Operands) -> Array:
    data, weights = (document.tensors[op.inputs[position]] for position in at[:2])
    scales: Array = _scales(data)[0] * _scales(weights)
    return scales


def _grid(tensor: Tensor) -> tuple[float, int, int] | None:
    """Equal for tensors with one scale that can hold the same real values, signed or not."""
    if type_name(tensor) not in _LIMITS or len(_scales(tensor)) != 1:
        return None
    (low, high), zero = _LIMITS[type_name(tensor)], int(_zero_points(tensor)[0])
    return float(_scales(tensor)[0]), low - zero, high - zero


def _fit(
    tensor: Tensor, low: Array, high: Array, is_weights: bool, least: Array | float = _MIN_SCALE
) -> None:
    """0 stays exact. Signed weights without a zero point, and all of 16 bits, stay symmetric."""
    first, last = _LIMITS[name := type_name(tensor)]
    low, high = np.minimum(low, 0.0, dtype=float), np.maximum(high, 0.0, dtype=float)
    if first < 0 and (is_weights or name == "int16") and not _zero_points(tensor).any():
        scales = np.maximum(np.maximum(-low, high) / last, least)
        _set_quantization(tensor, scales, np.zeros_like(scales))
    else:
        scales = np.maximum((high - low) / (last - first), least)
        _set_quantization(tensor, scales, first + np.rint(-low / scales))


def _extremes(tensor: Tensor, value: Array) -> tuple[Array, Array]:
    """For each of its scales."""
    rows = np.moveaxis(np.atleast_1d(value), _axis(tensor), 0).reshape(len(_scales(tensor)), -1)
    return rows.min(1), rows.max(1)


def _store(document: Document, tensor: Tensor, value: Array) -> None:
    if (name := type_name(tensor)) not in _FLOATS:
        scales, zero_points = _along_axis(tensor, value.ndim)
        first, last = _LIMITS.get(name) or (np.iinfo(name).min, np.iinfo(name).max)
        value = np.clip(np.rint(value / scales.astype(float)) + zero_points, first, last)
    with np.errstate(all="ignore"):
        stored = value.astype(_dtype(tensor))
    if not (np.isfinite(value).all() and np.isfinite(stored).all()):
        raise ModelError(f"the trained values of {text(tensor.name)} do not fit in {name}")
    document.store(tensor, stored)


def _real(document: Document, index: int, trained: Mapping[int, Array]) -> Array:
    if index in trained:
        return trained[index]
    steps = stored_values(document.model, document.tensors[index])
    scales, zero_points = _along_axis(document.tensors[index], steps.ndim)
    real: Array = (steps - zero_points) * scales.astype(float)
    return real


def _dtype(tensor: Tensor) -> str:
    """Values of under a byte get one each."""
    return type_name(tensor) if type_name(tensor) in np.sctypeDict else "int8"


def _along_axis(tensor: Tensor, rank: int) -> Iterable[Array]:
    shape = [-1 if axis == _axis(tensor) else 1 for axis in range(rank)]
    return _scales(tensor).reshape(shape), _zero_points(tensor).reshape(shape)


def _axis(tensor: Tensor) -> int:
    """Old converters give a depthwise layer's bias the axis of its filter."""
    has_axis = len(_scales(tensor)) > 1 and len(tensor.shape) > 1
    return int(tensor.quantization.quantizedDimension) if has_axis else 0


def _scales(tensor: Tensor) -> Array:
    scales = tensor.quantization and tensor.quantization.scale
    is_quantized = scales is not None and type_name(tensor) not in _FLOATS
    return np.asarray(scales if is_quantized else (), np.float32)


def _zero_points(tensor: Tensor) -> Array:
    points = tensor.quantization.zeroPoint
    return np.asarray(points if points is not None and len(points) else (0,), np.int64)


def _set_quantization(tensor: Tensor, scales: Array, zero_points: Array) -> None:
    tensor.quantization = schema.QuantizationParametersT(
        scale=np.array(scales, np.float32, ndmin=1),
        zeroPoint=np.array(zero_points, np.int64, ndmin=1),
        quantizedDimension=_axis(tensor),
    )
