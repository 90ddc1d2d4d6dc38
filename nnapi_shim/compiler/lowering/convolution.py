"""Convolutions, dense layers and matrix products."""

import math

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim.compiler.lowering.builder import Builder, lowers
from nnapi_shim.graph import Shape, Tensor
from nnapi_shim.graph.canonical import Clamp
from nnapi_shim.graph.canonical.convolution import (
    Conv,
    Convolution,
    DepthwiseConv,
    MatMul,
    TransposedConv,
)
from nnapi_shim.ops import Call
from nnapi_shim.ops.convolution import filter_windows, group_count, transposed_windows
from nnapi_shim.ops.quantization import ACTIVATION_CLAMPS
from nnapi_shim.ops.windows import TO_NHWC


def _clamp(call: Call) -> Clamp:
    return ACTIVATION_CLAMPS[call.activation]


def _multiply(
    b: Builder, call: Call, op: Convolution, image: Tensor, weights: Tensor, shape: Shape
) -> Tensor:
    zeros = np.zeros(shape[-1], np.int32 if image.type.is_quantized else np.float32)
    bias = Tensor.of(zeros) if call.bias is None else call.bias
    return b.add(op, [image, weights, bias], call.output.type.with_shape(shape))


def _convolve(b: Builder, call: Call, op: Convolution) -> Tensor:
    shape = tuple(call.output.shape[axis] for axis in TO_NHWC) if call.nchw else call.output.shape
    result = _multiply(b, call, op, b.to_nhwc(call.input, call.nchw), call.filter, shape)
    return b.from_nhwc(result, call.nchw)


@lowers(OperationCode.CONV_2D, OperationCode.GROUPED_CONV_2D)
def _conv(b: Builder, call: Call) -> Tensor:
    rows, columns = filter_windows(call)
    return _convolve(b, call, Conv(rows, columns, _clamp(call), group_count(call)))


@lowers(OperationCode.DEPTHWISE_CONV_2D)
def _depthwise(b: Builder, call: Call) -> Tensor:
    rows, columns = filter_windows(call)
    return _convolve(b, call, DepthwiseConv(rows, columns, _clamp(call)))


@lowers(OperationCode.TRANSPOSE_CONV_2D)
def _transposed(b: Builder, call: Call) -> Tensor:
    rows, columns = transposed_windows(call)
    return _convolve(b, call, TransposedConv(rows, columns, _clamp(call)))


@lowers(OperationCode.FULLY_CONNECTED)
def _dense(b: Builder, call: Call) -> Tensor:
    units, depth = call.filter.shape
    rows = call.input.size // depth
    image = b.reshape(call.input, (1, rows, 1, depth))
    weights = b.reshape(call.filter, (units, 1, 1, depth))
    return _multiply(b, call, Conv(clamp=_clamp(call)), image, weights, (1, rows, 1, units))


def _transpose_matrices(b: Builder, x: Tensor) -> Tensor:
    return b.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


@lowers(OperationCode.BATCH_MATMUL)
def _matmul(b: Builder, call: Call) -> Tensor:
    *batch, rows, columns = call.output.shape
    left = _transpose_matrices(b, call.a) if call.transpose_a else call.a
    count = math.prod(batch)
    if math.prod(call.b.shape[:-2]) == 1:  # One matrix for the whole batch: stack the others.
        count, rows = 1, count * rows
        left = b.reshape(left, (1, rows, left.shape[-1]))
        right = b.reshape(call.b, (1, *call.b.shape[-2:]))
    else:
        left, right = (
            b.reshape(b.broadcast(x, (*batch, *x.shape[-2:])), (count, *x.shape[-2:]))
            for x in (left, call.b)
        )
    output = call.output.type.with_shape((count, rows, columns))
    return b.add(MatMul(call.transpose_b), [left, right], output)
