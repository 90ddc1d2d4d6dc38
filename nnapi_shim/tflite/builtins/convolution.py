"""Convolutions."""

import struct

import numpy as np

from nnapi_shim._enums import FuseCode, PaddingCode
from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.builder import Argument, Builder
from nnapi_shim.tflite.builtins.filters import bias_operand, filter_operand
from nnapi_shim.tflite.builtins.table import builtin, fuse_code
from nnapi_shim.tflite.graph import Node, Shape, Tensor

_NHWC = False  # NNAPI's layout flag.


def _window(node: Node) -> list[Argument]:
    return [node.params.padding, node.params.stride_w, node.params.stride_h]


def _dilation(node: Node) -> list[Argument]:
    """Left out when it can be: feature levels 1 and 2 lack these operands."""
    factors = [node.params.dilation_w_factor, node.params.dilation_h_factor]
    return [] if factors == [1, 1] else [_NHWC, *factors]


def _depth_ratio(deep: Tensor, shallow: Tensor) -> int:
    """The library checks the result, so a wrong size in the file does no harm."""
    return deep.shape[3] // max(shallow.shape[3], 1) if deep.rank == shallow.rank == 4 else 1


@builtin("CONV_2D")
def conv_2d(builder: Builder, node: Node) -> None:
    image = node.required(0)
    weights = filter_operand(node.required(1), image)
    common = [image, weights, bias_operand(node.optional(2), image, weights), *_window(node)]
    groups, dilation = _depth_ratio(image, weights), _dilation(node)
    if groups > 1:
        operands = [*common, groups, fuse_code(node), *(dilation or [_NHWC])]
        builder.emit(Op.GROUPED_CONV_2D, operands, node.outputs)
    else:
        builder.emit(Op.CONV_2D, [*common, fuse_code(node), *dilation], node.outputs)


@builtin("DEPTHWISE_CONV_2D")
def depthwise_conv_2d(builder: Builder, node: Node) -> None:
    image = node.required(0)
    weights = filter_operand(node.required(1), image)
    tensors = [image, weights, bias_operand(node.optional(2), image, weights, axis=3)]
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
    tensors = [image, weights, bias_operand(node.optional(3), image, weights), shape]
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
    fields = [name.format(axis) for name in ("stride_{}", "dilation_{}_factor") for axis in "dhw"]
    return [node.params.padding, *(getattr(node.params, name) for name in fields), fuse_code(node)]


@builtin("CONV_3D", limits="a stride or a dilation over 64")
def conv_3d(builder: Builder, node: Node) -> None:
    tensors = [node.required(0), node.required(1), node.optional(2)]
    builder.emit(Op.CONV_3D, [*tensors, *_volume_window(node)], node.outputs)


@builtin("CONV_3D_TRANSPOSE", limits="a stride or a dilation over 64")
def conv_3d_transpose(builder: Builder, node: Node) -> None:
    tensors = [node.required(2), node.required(1), node.optional(3), node.required(0)]
    builder.emit(Op.CONV_3D_TRANSPOSE, [*tensors, *_volume_window(node)], node.outputs)
