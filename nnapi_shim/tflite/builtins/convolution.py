"""Convolutions, dense layers and matrix products."""

import struct

import numpy as np

from nnapi_shim._enums import FuseCode, OperandCode, PaddingCode
from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.builder import Argument, Builder, Omitted
from nnapi_shim.tflite.builtins.table import builtin, fuse_code
from nnapi_shim.tflite.graph import Declined, Node, Shape, Tensor, constant

_NHWC = False  # NNAPI's layout flag.


def _filter(weights: Tensor, image: Tensor) -> Tensor:
    """Beside float activations the host reads any 8-bit weights as symmetric int8."""
    if (
        image.is_float
        and not weights.is_float
        and (weights.dtype == np.uint8 or weights.zero_point)
    ):
        zeros = (0,) * len(weights.scales)
        return weights.with_value(weights.value.view(np.int8), zero_points=zeros)
    return weights


def _quantizes_asymmetrically(node: Node) -> bool:
    is_dynamic_range = node.required(0).is_float and not node.required(1).is_float
    return is_dynamic_range and node.params.asymmetric_quantize_inputs


def _bias(bias: Tensor | None, image: Tensor, weights: Tensor, axis: int = 0) -> Argument:
    """Standard NNAPI has no optional bias, so a missing one is zeros."""
    if bias is not None:  # The host counts only its elements.
        return bias.with_value(bias.value.ravel()) if bias.is_constant and bias.rank != 1 else bias
    if image.is_float:
        dtype, code, scale = image.dtype, OperandCode.TENSOR_FLOAT32, 0.0
    elif image.dtype == np.int16:
        dtype, code, scale = np.dtype(np.int64), OperandCode.TENSOR_INT64, 0.0
    else:
        dtype, code, scale = (
            np.dtype(np.int32),
            OperandCode.TENSOR_INT32,
            image.scale * weights.scale,
        )
    if not weights.is_constant:
        return Omitted(code)
    return constant(np.zeros(weights.shape[axis], dtype), scale)


def _window(node: Node) -> list[Argument]:
    return [node.params.padding, node.params.stride_w, node.params.stride_h]


def _dilation(node: Node) -> list[Argument]:
    """Left out when it can be: feature levels 1 and 2 lack these operands."""
    factors = [node.params.dilation_w, node.params.dilation_h]
    return [] if factors == [1, 1] else [_NHWC, *factors]


def _depth_ratio(deep: Tensor, shallow: Tensor) -> int:
    """The library checks the result, so a wrong size in the file does no harm."""
    return deep.shape[3] // max(shallow.shape[3], 1) if deep.rank == shallow.rank == 4 else 1


@builtin("CONV_2D")
def conv_2d(builder: Builder, node: Node) -> None:
    image = node.required(0)
    weights = _filter(node.required(1), image)
    common = [image, weights, _bias(node.optional(2), image, weights), *_window(node)]
    groups, dilation = _depth_ratio(image, weights), _dilation(node)
    if groups > 1:
        operands = [*common, groups, fuse_code(node), *(dilation or [_NHWC])]
        builder.emit(Op.GROUPED_CONV_2D, operands, node.outputs)
    else:
        builder.emit(Op.CONV_2D, [*common, fuse_code(node), *dilation], node.outputs)


@builtin("DEPTHWISE_CONV_2D")
def depthwise_conv_2d(builder: Builder, node: Node) -> None:
    image = node.required(0)
    weights = _filter(node.required(1), image)
    tensors = [image, weights, _bias(node.optional(2), image, weights, axis=3)]
    multiplier = _depth_ratio(weights, image)  # The host ignores the one in the options.
    operands = [*tensors, *_window(node), multiplier, fuse_code(node), *_dilation(node)]
    builder.emit(Op.DEPTHWISE_CONV_2D, operands, node.outputs)


def _natural_sizes(image: Shape, weights: Shape, padding: int, strides: Shape) -> list[int]:
    """The height and width that Android gives a transposed convolution, whatever it is asked."""
    axes = zip(image[1:3], weights[1:3], strides, strict=True)
    is_valid = padding == PaddingCode.VALID
    return [size * stride + (span - stride) * is_valid for size, span, stride in axes]


@builtin("TRANSPOSE_CONV")
def transpose_conv(builder: Builder, node: Node) -> None:
    shape, weights, image = map(node.required, range(3))
    tensors = [image, weights, _bias(node.optional(3), image, weights), shape]
    operands = [*tensors, *_window(node), fuse_code(node), _NHWC]
    # Under our library the image may be resized, and only the wide form would then keep the shape.
    strides = (node.params.stride_h, node.params.stride_w)
    wide = builder.has_extension or shape.value[1:3].tolist() != _natural_sizes(
        builder.fixed_shape(image), weights.shape, node.params.padding, strides
    )
    builder.emit(Op.TRANSPOSE_CONV_2D, operands, node.outputs, wide=wide)


@builtin("Convolution2DTransposeBias", custom=True)
def transpose_conv_with_bias(builder: Builder, node: Node) -> None:
    """MediaPipe's op. Its options are the beginning of TRANSPOSE_CONV's C struct."""
    padding, stride_w, stride_h = struct.unpack_from("3i", node.custom_options or b"")
    image, weights, bias = map(node.required, range(3))
    image_shape, filter_shape = builder.fixed_shape(image), builder.fixed_shape(weights)
    sizes = _natural_sizes(image_shape, filter_shape, padding, (stride_h, stride_w))
    shape = np.array([image_shape[0], *sizes, filter_shape[0]], np.int32)
    window: list[Argument] = [padding, stride_w, stride_h, FuseCode.NONE, _NHWC]
    builder.emit(Op.TRANSPOSE_CONV_2D, [image, weights, bias, shape, *window], node.outputs)


def _volume_window(node: Node) -> list[Argument]:
    fields = [f"{name}_{axis}" for name in ("stride", "dilation") for axis in "dhw"]
    return [node.params.padding, *(getattr(node.params, name) for name in fields), fuse_code(node)]


@builtin("CONV_3D", limits="a stride or a dilation over 64")
def conv_3d(builder: Builder, node: Node) -> None:
    tensors = [node.required(0), node.required(1), node.optional(2)]
    builder.emit(Op.CONV_3D, [*tensors, *_volume_window(node)], node.outputs)


@builtin("CONV_3D_TRANSPOSE", limits="a stride or a dilation over 64")
def conv_3d_transpose(builder: Builder, node: Node) -> None:
    tensors = [node.required(2), node.required(1), node.optional(3), node.required(0)]
    builder.emit(Op.CONV_3D_TRANSPOSE, [*tensors, *_volume_window(node)], node.outputs)


@builtin("FULLY_CONNECTED", limits="shuffled weights")
def fully_connected(builder: Builder, node: Node) -> None:
    if node.params.weights_format:
        raise Declined("its weights are shuffled")
    rows = node.required(0)
    weights = _filter(node.required(1), rows)
    bias = _bias(node.optional(2), rows, weights)
    keeps_dims = node.params.keep_num_dims and rows.rank != 2
    if builder.has_extension or not (keeps_dims or len(weights.scales) > 1):
        flags = [keeps_dims, _quantizes_asymmetrically(node)]
        operands = [rows, weights, bias, fuse_code(node), *(flags if any(flags) else [])]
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


@builtin("BATCH_MATMUL", limits="several scales, but for one dynamic-range matrix; an int32 result")
def batch_matmul(builder: Builder, node: Node) -> None:
    a, b, p = node.required(0), node.required(1), node.params
    asymmetric = _quantizes_asymmetrically(node)
    is_one_matrix = b.is_constant and 2 <= b.rank <= a.rank and set(b.shape[:-2]) <= {1}
    scales_columns = len(b.scales) == 1 or b.axis == b.rank - 1 - p.adj_y
    if a.is_float and not b.is_float and is_one_matrix and scales_columns and not p.adj_x:
        # A dense layer multiplies in 8 bits, and may have a scale for each column.
        matrix = b.value.reshape(b.shape[-2:])
        weights = b.with_value(matrix if p.adj_y else matrix.T.copy(), axis=0)
        operands = [a, _filter(weights, a), None, FuseCode.NONE, True, asymmetric]
        builder.emit(Op.FULLY_CONNECTED, operands, node.outputs)
    else:
        builder.emit(Op.BATCH_MATMUL, [a, b, p.adj_x, p.adj_y, *[True] * asymmetric], node.outputs)
