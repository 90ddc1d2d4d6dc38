"""Quantised tensors. An operator on them is its float form between two conversions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.onnx import quantized
from nnapi_shim.onnx.arrays import (
    along,
    arange,
    axis_of,
    clip,
    concat,
    dim,
    dims,
    move_axis,
    reduce,
    require,
    reshape,
    take,
    transpose,
    vector,
)
from nnapi_shim.onnx.model import MICROSOFT, dtype_of
from nnapi_shim.onnx.operators.products import dense, gemm, matmul
from nnapi_shim.onnx.operators.table import TABLE, inlined, operator
from nnapi_shim.onnx.operators.windows import convolution
from nnapi_shim.onnx.values import Value, cast, const, unary, writer
from nnapi_shim.tflite.model import constants
from nnapi_shim.tflite.model.constants import Packed, unpack_bits
from nnapi_shim.tflite.model.graph import Tensor, constant

_BYTES = (np.int8, np.uint8)
_NARROW = "elements of under 8 bits, but in constants; 8-bit floats"
_BLOCK_MULTIPLE = 16  # Other sizes have no fast kernel.
_INT8_ACCURACY = (0, 4)  # MatMulNBits' levels: none given, and int8.

inlined("DynamicQuantizeLinear")


def _int8_form(dtype: np.dtype[Any], scale: Value, zero: Value | None) -> Tensor | None:
    """The type of the int8 tensor that has the same numbers, if NNAPI has one."""
    if dtype not in _BYTES or not scale.is_constant or (zero and not zero.is_constant):
        return None
    scales = scale.value.ravel().astype(np.float32)
    zeros = np.broadcast_to(zero.value.ravel() if zero else 0, scales.shape).astype(np.int32)
    zeros -= 128 * (dtype == np.uint8)
    is_valid = scales.size and (scales >= np.finfo(np.float32).tiny).all() and scales.max() < np.inf
    if not is_valid or (scales.size > 1 and (zeros.any() or scale.rank > 1)):
        return None
    return Tensor(np.dtype(np.int8), (), tuple(scales.tolist()), tuple(zeros.tolist()))


def _spread(parameter: Value, x: Value, axis: int, block_size: int) -> Value:
    """A scale or a zero point, as float32 that broadcasts against x."""
    parameter = cast(parameter, np.float32)
    if block_size:
        return take(parameter, arange(dim(x, axis)) / block_size, axis)
    if all(size == 1 for size in parameter.shape):
        return reshape(parameter, ())
    return along(parameter, axis, x.rank) if parameter.rank == 1 else parameter


@operator("DequantizeLinear", MICROSOFT + "DequantizeLinear", limits=_NARROW)
def dequantize(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    dtype = dtype_of(output_dtype) if output_dtype else scale.dtype
    form = None if block_size else _int8_form(x.dtype, scale, zero)
    if form and (len(form.scales) == 1 or x.is_constant):
        if len(form.scales) > 1:
            form.axis = axis_of(axis, x.rank)
        return quantized.dequantize(quantized.as_int8(x, form), dtype)
    steps = cast(x, np.float32)
    steps = steps - _spread(zero, x, axis, block_size) if zero else steps
    return cast(steps * _spread(scale, x, axis, block_size), dtype)


@operator("QuantizeLinear", MICROSOFT + "QuantizeLinear", limits=_NARROW)
def quantize(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    dtype = zero.dtype if zero else dtype_of(output_dtype) if output_dtype else np.dtype(np.uint8)
    require(dtype.kind in "iu" and dtype.itemsize <= 2, f"it quantises to {dtype}")
    form = _int8_form(dtype, scale, zero) if x.dtype == np.float32 and not x.is_constant else None
    if form and len(form.scales) == 1:
        return quantized.as_integers(quantized.quantize(x, form), dtype)
    ratios = cast(x, np.float32) / _spread(scale, x, axis, block_size)
    steps = unary(
        Op.ROUND, cast(cast(ratios, dtype_of(precision) if precision else scale.dtype), np.float32)
    )
    steps = steps + _spread(zero, x, axis, block_size) if zero else steps
    return cast(clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)


def _real(triple: Sequence[Any], axis: int = 0) -> Value:
    """Of a tensor, its scale and its zero point."""
    return dequantize(triple[0], cast(triple[1], np.float32), *triple[2:], axis=axis)


def _stored(y: Value, pair: Sequence[Any], like: Value) -> Value:
    """With this scale and zero point."""
    return quantize(
        y, cast(pair[0], np.float32), pair[1] if any(pair[1:]) else const(0, like.dtype)
    )


def _real_bias(bias: Sequence[Any], inputs: Sequence[Any]) -> Value | None:
    """It counts in the product of the two factors' scales."""
    unit = reshape(cast(inputs[1] * inputs[4], np.float32), [-1])
    return cast(bias[0], np.float32) * unit if any(bias) else None


@operator("QLinearConv")
def quantized_convolution(*inputs: Any, **attributes: Any) -> Value:
    operands = _real(inputs[:3]), _real(inputs[3:6]), _real_bias(inputs[8:], inputs)
    return _stored(convolution(*operands, **attributes), inputs[6:8], inputs[0])


@operator("QLinearMatMul")
def quantized_matmul(*inputs: Any) -> Value:
    return _stored(matmul(_real(inputs[:3], -2), _real(inputs[3:6], -1)), inputs[6:], inputs[0])


@operator(MICROSOFT + "QGemm")
def quantized_gemm(*inputs: Any, alpha: float = 1.0, transa: int = 0, transb: int = 0) -> Value:
    operands = _real(inputs[:3]), _real(inputs[3:6], 1 - transb), _real_bias(inputs[6:7], inputs)
    result = gemm(*operands, alpha=alpha, beta=alpha, transa=transa, transb=transb)
    return _stored(result, inputs[7:], inputs[0]) if inputs[7:] else result


def _quantized_form(name: str, count: int, *inputs: Any, **attributes: Any) -> Value:
    """Each of `count` inputs comes with its scale and zero point, and then come the result's."""
    mapping: Any = TABLE[name].mapping
    operands = [_real(inputs[3 * i : 3 * i + 3]) for i in range(count)]
    if attributes.pop("channels_last", 0):
        result = move_axis(mapping(move_axis(operands[0], -1, 1), **attributes), 1, -1)
    else:
        result = mapping(*operands, **attributes)
    return _stored(result, inputs[3 * count :], inputs[0])


for _name in ["Add", "Mul", "AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax"]:
    _count = 2 if _name in ("Add", "Mul") else 1
    operator(f"{MICROSOFT}QLinear{_name}")(partial(_quantized_form, _name, _count))


@operator(MICROSOFT + "QLinearConcat")
def quantized_concat(scale: Value, zero: Value, *inputs: Any, axis: int) -> Value:
    parts = [_real(inputs[i : i + 3]) for i in range(0, len(inputs), 3)]
    return _stored(concat(parts, axis), (scale, zero), inputs[0])


def _steps(x: Value, zero: Value | None, axis: int) -> Value:
    """As int32, less the zero point."""
    steps = cast(x, np.int32)
    return steps - cast(_spread(zero, x, axis, 0), np.int32) if zero else steps


@operator("MatMulInteger")
def integer_matmul(
    a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    return matmul(_steps(a, a_zero, -2), _steps(b, b_zero, -1))


@operator(MICROSOFT + "DynamicQuantizeMatMul")
def dynamic_matmul(
    x: Value, weights: Value, scale: Value, zero: Value | None = None, bias: Value | None = None
) -> Value:
    """Our kernels give each row of x a scale of its own, which is finer than one for all."""
    is_plain = weights.rank == 2 and scale.rank <= 1 and not writer().is_standard
    form = _int8_form(np.dtype(np.int8), scale, None)
    if not (is_plain and form and weights.is_constant and (not zero or zero.is_constant)):
        y = matmul(x, cast(_steps(weights, zero, -1), x.dtype)) * scale
        return y + bias if bias else y
    steps = quantized.as_int8(transpose(weights, (1, 0)), form)
    y = dense(x, steps, bias)
    # The kernels take no zero points, so their part is added.
    offsets = np.float32(128 * (weights.dtype == np.uint8)) - (zero.value.ravel() if zero else 0)
    if np.any(offsets):
        y += reduce(Op.REDUCE_SUM, x, [x.rank - 1], True) * (offsets * np.array(form.scales))
    return y


@operator(
    MICROSOFT + "MatMulNBits",
    limits="group indices; weights that are computed",
    refuses={"bits": ("other than 2, 4 or 8 bits", lambda bits: bits not in (2, 4, 8))},
)
def blockwise_matmul(
    x: Value,
    weights: Value,
    scales: Value,
    zeros: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
    *,
    k: int,
    n: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Value:
    require(not groups, "it has group indices")
    count, middle = -(-k // block_size), 1 << bits - 1
    require(weights.value.size * 8 == n * count * block_size * bits, "its sizes do not agree")
    units = scales.value.reshape(n, count).astype(np.float32)
    offsets = np.full((n, count), middle, np.float32)
    if zeros and zeros.is_float:
        offsets[:] = zeros.value.reshape(n, count)
    elif zeros:
        offsets[:] = unpack_bits(zeros.value.reshape(n, -1), bits)[:, :count]
    rows, shift = cast(x, np.float32), bias and cast(bias, np.float32)
    with np.errstate(over="ignore"):
        halves = units.astype(np.float16)
    has_kernel = bits == 4 and k % block_size == block_size % _BLOCK_MULTIPLE == 0
    is_close = (abs(halves - units) <= 2**-10 * abs(units).max(1, keepdims=True)).all()
    if not (has_kernel and is_close and accuracy_level in _INT8_ACCURACY) or writer().is_standard:
        steps = unpack_bits(weights.value.reshape(n, -1), bits)
        real = constants.dequantize(steps, units, offsets)[:, :k]
        return cast(dense(rows, const(real), shift), x.dtype)

    nibbles = Packed((weights.value.ravel() ^ np.uint8(0x88)).view(np.int8), (n, k), bits)
    blocks = Tensor(np.dtype(np.int8), (n, k), load=nibbles, block_scales=constant(halves))
    y = dense(rows, Value(blocks), shift)
    if (offsets != middle).any():  # The kernel takes no zero points, so their part is added.
        parts = reshape(rows, vector(dims(x, 0, -1), count, block_size))
        sums = reduce(Op.REDUCE_SUM, parts, [x.rank])
        y += dense(sums, const((middle - offsets) * halves))
    return cast(y, x.dtype)
