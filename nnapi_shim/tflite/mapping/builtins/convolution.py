"""Convolutions."""

import struct
from collections.abc import Sequence

import numpy as np

from nnapi_shim._enums import FuseCode, PaddingCode
from nnapi_shim._enums import OperationCode as Op
from nnapi_shim._record import NamedTuple
from nnapi_shim.tflite.mapping.builder import Argument, Builder
from nnapi_shim.tflite.mapping.builtins.filters import ZERO_POINT, bias_operand, filter_operand
from nnapi_shim.tflite.mapping.builtins.table import builtin, fuse_code
from nnapi_shim.tflite.model.graph import Node, Shape, Tensor
from nnapi_shim.tflite.model.refusals import DiffersFromHost, Unsupported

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


@builtin("CONV_2D", limits=ZERO_POINT)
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


@builtin("DEPTHWISE_CONV_2D", limits=ZERO_POINT)
def depthwise_conv_2d(builder: Builder, node: Node) -> None:
    image = node.required(0)
    weights = filter_operand(node.required(1), image)
    tensors = [image, weights, bias_operand(node.optional(2), image, weights, axis=3)]
    multiplier = _depth_ratio(weights, image)  # The host ignores the one in the options.
    operands = [*tensors, *_window(node), multiplier, fuse_code(node), *_dilation(node)]
    builder.emit(Op.DEPTHWISE_CONV_2D, operands, node.outputs)


class _Axis(NamedTuple):
    """The rows or the columns of a transposed convolution, as the file has them."""

    span: int
    stride: int
    is_valid: bool  # Else the padding is SAME.
    target: int  # The result's size.

    @property
    def source(self) -> int:
        """The size of the image that fits `target`."""
        return (self.target - (self.span if self.is_valid else 1)) // self.stride + 1

    @property
    def excess(self) -> int:
        """By how much the filter's whole reach exceeds `target`."""
        return (self.source - 1) * self.stride + self.span - self.target


def _axes(weights: Tensor, target: Sequence[int], padding: int, strides: Shape) -> list[_Axis]:
    if weights.rank != 4 or len(target) != 4 or min(strides) < 1 or padding not in set(PaddingCode):
        raise Unsupported("its filter, result, strides or padding are not a 2D convolution's")
    triples = zip(weights.shape[1:3], strides, target[1:3], strict=True)
    return [_Axis(span, step, padding == PaddingCode.VALID, size) for span, step, size in triples]


def _stored_axes(node: Node) -> list[_Axis]:
    p, target = node.params, node.required(0).value.ravel().tolist()
    return _axes(node.required(1), target, p.padding, (p.stride_h, p.stride_w))


def _emit_upsampling(
    builder: Builder, tensors: list[Argument], axes: list[_Axis], fused: FuseCode, node: Node
) -> None:
    """Keeps the padding that the file's sizes imply, as XNNPACK does, whatever the image's size."""
    columns_first = axes[::-1]
    cuts = [max(axis.excess, 0) for axis in columns_first]
    added = [max(-axis.excess, 0) for axis in columns_first]
    padding = [side for cut in cuts for side in (cut // 2, cut - cut // 2)]
    operands = [*tensors, *padding, *(axis.stride for axis in columns_first), fused, _NHWC]
    extended = any(added)
    builder.emit(
        Op.TRANSPOSE_CONV_2D, [*operands, *added * extended], node.outputs, extended=extended
    )


def check_stored_sizes(node: Node) -> None:
    """For a node that no resize has touched, when a misfit can only be the file's own."""
    if node.name != "TRANSPOSE_CONV" or not node.required(0).is_constant:
        return
    image = node.required(2)
    for index, axis in enumerate(_stored_axes(node) if image.rank == 4 else (), start=1):
        if index not in image.open_axes and image.shape[index] != axis.source:
            raise DiffersFromHost(
                "its output shape does not fit its input, where the hosts disagree"
            )


def _follows_image(node: Node) -> bool:
    """Whether XNNPACK would take the node. The builtin kernel holds on to the output shape."""
    shape, weights, image, *bias = node.inputs
    if image.dtype == np.int16 or not all(t.is_constant for t in (shape, weights, *bias)):
        return False
    return all(a.source > 0 if a.is_valid else a.span >= a.stride for a in _stored_axes(node))


@builtin(
    "TRANSPOSE_CONV",
    limits=f"an output shape that does not fit the input in the file; {ZERO_POINT}",
)
def transpose_conv(builder: Builder, node: Node) -> None:
    shape, weights, image = map(node.required, range(3))
    weights = filter_operand(weights, image)
    tensors = [image, weights, bias_operand(node.optional(3), image, weights)]
    if _follows_image(node):
        _emit_upsampling(builder, tensors, _stored_axes(node), fuse_code(node), node)
        return
    # Android derives the size from the image, which is the same unless rows are added.
    keeps_shape = builder.has_extension or any(a.is_valid and a.excess for a in _stored_axes(node))
    operands = [*tensors, shape, *_window(node), fuse_code(node), _NHWC, *(0, 0) * keeps_shape]
    builder.emit(Op.TRANSPOSE_CONV_2D, operands, node.outputs, dialect=keeps_shape)


@builtin("Convolution2DTransposeBias", custom=True)
def transpose_conv_with_bias(builder: Builder, node: Node) -> None:
    """MediaPipe's op. Its options are the beginning of TRANSPOSE_CONV's C struct."""
    padding, stride_w, stride_h = struct.unpack_from("3i", node.custom_options or b"")
    (image, weights, bias), (output,) = map(node.required, range(3)), node.outputs
    # Only the size's remainder by the stride counts, which a resize leaves as it is.
    is_given = output.rank == 4 and {1, 2}.isdisjoint(output.open_axes)
    axes = _axes(weights, output.shape if is_given else (0,) * 4, padding, (stride_h, stride_w))
    if not is_given:  # What one pixel gives in MediaPipe's own kernel.
        axes = [a._replace(target=a.span if a.is_valid else a.stride) for a in axes]
    _emit_upsampling(builder, [image, weights, bias], axes, FuseCode.NONE, node)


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
