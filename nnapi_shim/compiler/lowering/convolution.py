"""Convolutions, dense layers and matrix products."""

import math
from dataclasses import replace

import numpy as np

from nnapi_shim._enums import BinaryFunction, OperationCode
from nnapi_shim.compiler.lowering import fixed_point
from nnapi_shim.compiler.lowering.accumulators import fitting_bias, may_wrap
from nnapi_shim.compiler.lowering.builder import Builder, lowers
from nnapi_shim.compiler.lowering.compose import binary, cast
from nnapi_shim.compiler.lowering.movement import pad
from nnapi_shim.graph import ABSENT, Array, Element, Node, Shape, Tensor, TensorType
from nnapi_shim.numerics.clamp import ACTIVATION_CLAMPS, Clamp
from nnapi_shim.numerics.quantization import scales
from nnapi_shim.numerics.windows import transposed_size
from nnapi_shim.ops import Call, Operator
from nnapi_shim.ops.defs.convolution import filter_windows, group_count, transposed_windows
from nnapi_shim.ops.defs.products import is_dynamic_range
from nnapi_shim.ops.defs.windows import TO_NHWC
from nnapi_shim.primitives import Window
from nnapi_shim.primitives.convolution import (
    Conv,
    Convolution,
    DepthwiseConv,
    MatMul,
    TransposedConv,
)


def _take(b: Builder, x: Tensor, indices: Array, axis: int) -> Tensor:
    from nnapi_shim.compiler.lowering.indexing import take  # Only odd strides need its imports.

    return take(b, x, indices, axis)


def _clamp(call: Call) -> Clamp:
    return ACTIVATION_CLAMPS[call.activation]


def _may_quantize(x: Tensor, weights: Tensor, depth: int) -> bool:
    """Whether a device may make int8 of float32 inputs, for sums of so many products."""
    is_dynamic = is_dynamic_range(x, weights) and weights.is_constant
    return is_dynamic and not may_wrap(TensorType(Element.INT8), weights.type, depth)


def _multiply(
    b: Builder, call: Call, op: Convolution | MatMul, image: Tensor, weights: Tensor, shape: Shape
) -> Tensor:
    output = call.output.type.with_shape(shape)
    bias = call.bias or Tensor.of(np.zeros(shape[-1], np.float32 if output.is_float else np.int32))
    axis = 3 if isinstance(op, DepthwiseConv) else 0
    if image.element is Element.INT8 and (
        fitting := fitting_bias(b, image, weights, bias, output, axis)
    ):
        return b.add(op, [image, weights, fitting], output)
    if fixed_point.applies(image, call.output) and fixed_point.fits(weights.size // shape[-1]):
        return _multiply_int16(b, call, op, (image, weights), shape)
    if image.type.is_quantized:
        # Sums may overflow int32, while float32's error is far below one step of the output.
        unit = scales(weights.type).ravel().astype(np.float64) * image.type.scale
        image, bias, output = (
            b.real(image),
            _real_bias(b, bias, unit),
            TensorType(Element.FLOAT32, shape),
        )
    return b.add(op, [image, b.real(weights), bias], output)


def _multiply_int16(
    b: Builder, call: Call, op: Convolution | MatMul, operands: tuple[Tensor, Tensor], shape: Shape
) -> Tensor:
    (image, weights), output = operands, call.output.type
    zeros = Tensor.of(np.zeros(shape[-1], np.int32))

    def multiply(x: Tensor, y: Tensor) -> Tensor:
        return b.add(replace(op, clamp=Clamp()), [x, y, zeros], TensorType(Element.INT32, shape))

    if call.node.op.code == OperationCode.FULLY_CONNECTED:
        rounding = fixed_point.of_float64
    elif call.bias is None or call.bias.element is Element.INT64:
        rounding = fixed_point.of_int64
    else:
        rounding = fixed_point.of_int32
    units = scales(weights.type).ravel().tolist()
    roundings = [rounding(image.type.scale * unit / output.scale) for unit in units]
    biases = (call.bias or zeros).array.tolist()
    return fixed_point.product(b, multiply, operands, biases, roundings, op.clamp, output)


def _real_bias(b: Builder, bias: Tensor, unit: Array) -> Tensor:
    if bias.is_constant:
        return Tensor.of((bias.array * unit).astype(np.float32))
    counts = cast(b, bias, TensorType(Element.FLOAT32))
    return binary(b, BinaryFunction.MUL, counts, Tensor.of(unit.astype(np.float32)))


def _needs_constant_bias(node: Node[Operator]) -> str | None:
    image, _, bias = node.inputs[:3]
    computed = image.element is Element.INT16 and not bias.omitted and not bias.is_constant
    return "the bias of an int16 operation must be constant" if computed else None


def _without_gaps(
    b: Builder, image: Tensor, axis: int, window: Window, outputs: int
) -> tuple[Tensor, Window]:
    """Lays the windows end to end if they stride through padding, which kernels would store."""
    size = image.shape[axis]
    if (outputs - 1) * window.stride <= size + outputs * window.size:
        return image, window
    starts = np.arange(outputs) * window.stride - window.before
    seen = np.add.outer(starts, np.arange(window.size) * window.dilation).ravel()
    image = pad(b, image, [(1, 1) if a == axis else (0, 0) for a in range(image.rank)])
    return _take(b, image, np.clip(seen, -1, size) + 1, axis), Window(window.size, window.size)


def _slide(b: Builder, call: Call, op: Convolution, image: Tensor, shape: Shape) -> Tensor:
    image, rows = _without_gaps(b, image, 1, op.rows, shape[1])
    image, columns = _without_gaps(b, image, 2, op.columns, shape[2])
    if (rows, columns) != (op.rows, op.columns):
        op = replace(op, rows=rows, columns=columns)
    return _multiply(b, call, op, image, call.filter, shape)


def _closed_up(window: Window, inputs: int, outputs: int) -> tuple[Window, Array]:
    """A transposed window with no wide gaps, and the one of its outputs that each output is.

    A kernel is called for each phase of the stride. Those beyond the filter all give the bias, so
    one last output, which no input reaches, stands for them.
    """
    if window.stride <= 2 * window.size:
        return window, np.arange(outputs)
    step, tap = np.divmod(np.arange(outputs) + window.before, window.stride)
    reached = (step < inputs) & (tap < window.size)
    indices = np.where(reached, step * window.size + tap, inputs * window.size)
    return Window(window.size, window.size, after=-1), indices


def _spread(b: Builder, call: Call, op: Convolution, image: Tensor, shape: Shape) -> Tensor:
    batch, height, width, _ = image.shape
    rows, row_indices = _closed_up(op.rows, height, shape[1])
    columns, column_indices = _closed_up(op.columns, width, shape[2])
    closed = (batch, transposed_size(rows, height), transposed_size(columns, width), shape[3])
    y = _multiply(b, call, replace(op, rows=rows, columns=columns), image, call.filter, closed)
    return _take(b, _take(b, y, column_indices, 2), row_indices, 1)


def _convolve(b: Builder, call: Call, op: Convolution) -> Tensor:
    shape = tuple(call.output.shape[axis] for axis in TO_NHWC) if call.nchw else call.output.shape
    image = b.to_nhwc(call.input, call.nchw)
    apply = _spread if isinstance(op, TransposedConv) else _slide
    return b.from_nhwc(apply(b, call, op, image, shape), call.nchw)


@lowers(OperationCode.CONV_2D, OperationCode.GROUPED_CONV_2D, declines=_needs_constant_bias)
def _conv(b: Builder, call: Call) -> Tensor:
    rows, columns = filter_windows(call)
    is_dynamic = _may_quantize(call.input, call.filter, math.prod(call.filter.shape[1:]))
    return _convolve(b, call, Conv(rows, columns, _clamp(call), group_count(call), is_dynamic))


@lowers(OperationCode.DEPTHWISE_CONV_2D, declines=_needs_constant_bias)
def _depthwise(b: Builder, call: Call) -> Tensor:
    rows, columns = filter_windows(call)
    return _convolve(b, call, DepthwiseConv(rows, columns, _clamp(call)))


@lowers(OperationCode.TRANSPOSE_CONV_2D, declines=_needs_constant_bias)
def _transposed(b: Builder, call: Call) -> Tensor:
    rows, columns = transposed_windows(call)
    return _convolve(b, call, TransposedConv(rows, columns, _clamp(call)))


@lowers(OperationCode.FULLY_CONNECTED, declines=_needs_constant_bias)
def _dense(b: Builder, call: Call) -> Tensor:
    op, weights, shape = (
        MatMul(transpose_b=True, clamp=_clamp(call)),
        call.filter,
        call.output.shape,
    )
    depth = weights.shape[1]
    x = b.truncate(call.input, (*shape[:-1], depth))  # Without any partial row.
    if _may_quantize(x, weights, depth):
        return b.add(op, [x, weights, call.bias or ABSENT], call.output.type)
    return _multiply(b, call, op, x, weights, shape)


def _as_matrices(
    b: Builder, op: MatMul, batch: Shape, left: Tensor, right: Tensor
) -> tuple[Tensor, Tensor]:
    """The operands of a BATCH_MATMUL, in the shapes that MatMul takes."""
    is_shared = math.prod(right.shape[:-2]) == 1
    if is_shared and right.is_constant and right.element is not Element.INT32:
        return b.reshape(left, (*batch, *left.shape[-2:])), b.reshape(right, right.shape[-2:])
    if is_shared and not op.transpose_a:  # The matrices on the left stack into one.
        stacked = (1, math.prod(left.shape[:-1]), left.shape[-1])
        return b.reshape(left, stacked), b.reshape(right, (1, *right.shape[-2:]))
    left, right = (
        b.reshape(b.broadcast(x, (*batch, *x.shape[-2:])), (math.prod(batch), *x.shape[-2:]))
        for x in (left, right)
    )
    return left, right


@lowers(OperationCode.BATCH_MATMUL)
def _matmul(b: Builder, call: Call) -> Tensor:
    if not call.a.size:  # Sums of no terms.
        zero = np.array(call.output.type.zero_point, call.output.dtype)
        return b.broadcast(call.output.with_value(zero), call.output.shape)
    left, right, output = call.a, call.b, call.output.type
    op = MatMul(bool(call.transpose_a) and not left.is_constant, bool(call.transpose_b))
    if call.transpose_a and left.is_constant:
        left = b.transpose(left, [*range(left.rank - 2), left.rank - 1, left.rank - 2])
    m_axis, k_axis = (-1, -2) if op.transpose_a else (-2, -1)
    is_deep = left.element is Element.INT8 and may_wrap(left.type, right.type, left.shape[k_axis])
    is_exact = fixed_point.applies(left, call.output) and fixed_point.fits(left.shape[k_axis])
    if (left.element in (Element.FLOAT32, Element.INT16) and not is_exact) or is_deep:
        left, right, output = b.real(left), b.real(right), TensorType(Element.FLOAT32)
    left, right = _as_matrices(b, op, call.output.shape[:-2], left, right)
    shape = (*left.shape[:-2], left.shape[m_axis], call.output.shape[-1])
    if not is_exact:
        return b.add(op, [left, right, ABSENT], output.with_shape(shape))

    def multiply(x: Tensor, y: Tensor) -> Tensor:
        return b.add(op, [x, y, ABSENT], TensorType(Element.INT32, shape))

    rounding = fixed_point.of_int64(fixed_point.float32_product(left, right) / output.scale)
    return fixed_point.product(b, multiply, (left, right), [0], [rounding], Clamp(), output)
