"""Dense layers and matrix products."""

from dataclasses import replace

import numpy as np

from nnapi_shim._enums import FuseCode, OperandCode, PaddingCode
from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.mapping.builder import Argument, Builder, Omitted
from nnapi_shim.tflite.mapping.builtins.filters import ZERO_POINT, bias_operand, filter_operand
from nnapi_shim.tflite.mapping.builtins.table import builtin, fuse_code
from nnapi_shim.tflite.model.constants import reshaped
from nnapi_shim.tflite.model.graph import Node, Tensor
from nnapi_shim.tflite.model.refusals import Unsupported

_BLOCK_MULTIPLE = 16  # Other sizes have no fast kernel.


@builtin("FULLY_CONNECTED", limits=f"shuffled weights; {ZERO_POINT}")
def fully_connected(builder: Builder, node: Node) -> None:
    if node.params.weights_format:
        raise Unsupported("its weights are shuffled")
    rows = node.required(0)
    weights = filter_operand(node.required(1), rows)
    if weights.block_scales:
        if not builder.has_only_our_devices or rows.dtype != np.float32:
            raise Unsupported("weights in blocks need float32 rows, and this package's devices")
        if weights.block_size % _BLOCK_MULTIPLE:
            raise Unsupported(f"the size of its blocks is not a multiple of {_BLOCK_MULTIPLE}")
    bias = bias_operand(node.optional(2), rows, weights)
    keeps_dims = node.params.keep_num_dims and not (rows.rank == 2 and builder.knows_shape(rows))
    if builder.has_extension or not (keeps_dims or len(weights.scales) > 1):
        operands = [rows, weights, bias, fuse_code(node), *[True] * keeps_dims]
        builder.emit(Op.FULLY_CONNECTED, operands, node.outputs)
    else:
        _dense_as_convolution(builder, rows, weights, bias, fuse_code(node), node.outputs[0])


def _dense_as_convolution(
    builder: Builder, rows: Tensor, weights: Tensor, bias: Argument, fused: FuseCode, result: Tensor
) -> None:
    """Standard NNAPI's dense layer neither keeps dimensions nor has a scale for each channel."""
    units, depth = weights.shape
    count = int(np.prod(builder.fixed_shape(rows))) // depth
    image = builder.temporary(rows, (1, count, 1, depth))
    sums = builder.temporary(result, (1, count, 1, units))
    taps = weights.with_value(weights.value.reshape(units, 1, 1, depth))
    builder.emit(Op.RESHAPE, [rows, np.array(image.shape, np.int32)], [image])
    builder.emit(Op.CONV_2D, [image, taps, bias, PaddingCode.VALID, 1, 1, fused], [sums])
    builder.emit(Op.RESHAPE, [sums, np.array(result.shape, np.int32)], [result])


@builtin(
    "BATCH_MATMUL",
    limits=f"several scales, but in a dynamic-range or 16x8 matrix; {ZERO_POINT}; an int32 result",
)
def batch_matmul(builder: Builder, node: Node) -> None:
    a, p = node.required(0), node.params
    b = filter_operand(node.required(1), a)
    is_one_matrix = b.is_constant and 2 <= b.rank <= a.rank and set(b.shape[:-2]) <= {1}
    scales_columns = len(b.scales) == 1 or b.axis == b.rank - 1 - p.adj_y
    is_dense = (a.is_float and not b.is_float) or (a.dtype == np.int16 and len(b.scales) > 1)
    if is_dense and is_one_matrix and scales_columns and not p.adj_x:
        # A dense layer multiplies in 8 bits, and may have a scale for each column.
        matrix, [result] = replace(reshaped(b, b.shape[-2:]), axis=0), node.outputs
        if p.adj_y:
            _dense(builder, a, matrix, result)
        elif a.is_float and not matrix.packed_bits and builder.has_extension:
            _dense_of_transpose(builder, a, matrix, result)
        else:
            _dense(builder, a, matrix.with_value(matrix.value.T.copy()), result)
    else:
        builder.emit(Op.BATCH_MATMUL, [a, b, p.adj_x, p.adj_y], node.outputs)


def _dense(builder: Builder, rows: Tensor, weights: Tensor, result: Tensor) -> None:
    no_bias = Omitted(OperandCode.TENSOR_FLOAT32 if rows.is_float else OperandCode.TENSOR_INT32)
    builder.emit(Op.FULLY_CONNECTED, [rows, weights, no_bias, FuseCode.NONE, True], [result])


def _dense_of_transpose(builder: Builder, rows: Tensor, matrix: Tensor, result: Tensor) -> None:
    """Our library transposes a constant only while it packs it, and so keeps no copy.

    TRANSPOSE takes one scale, so those of the columns are applied to the result.
    """
    has_one_scale = len(matrix.scales) == 1
    plain = matrix if has_one_scale else replace(matrix, scales=(1.0,), zero_points=(0,))
    weights = builder.compute(Op.TRANSPOSE, [plain, np.array([1, 0], np.int32)], plain)
    sums = result if has_one_scale else builder.temporary(result)
    _dense(builder, rows, weights, sums)
    if not has_one_scale:
        builder.emit(Op.MUL, [sums, np.array(matrix.scales, rows.dtype), FuseCode.NONE], [result])
