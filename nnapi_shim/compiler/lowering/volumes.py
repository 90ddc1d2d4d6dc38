"""Convolutions over volumes, as 2-D ones whose channels hold every slice that the filter sees."""

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim.compiler.lowering.builder import Builder, lowers
from nnapi_shim.compiler.lowering.movement import pad
from nnapi_shim.graph import Tensor
from nnapi_shim.graph.strides import contiguous_strides
from nnapi_shim.numerics.clamp import ACTIVATION_CLAMPS
from nnapi_shim.ops import Call
from nnapi_shim.ops.defs import volumes
from nnapi_shim.primitives import Window
from nnapi_shim.primitives.convolution import Conv, Convolution, TransposedConv
from nnapi_shim.primitives.storage import StridedCopy


def _pad(b: Builder, x: Tensor, axis: int, before: int, after: int) -> Tensor:
    return pad(b, x, [(before, after) if a == axis else (0, 0) for a in range(x.rank)])


def _spread(b: Builder, x: Tensor, axis: int, step: int) -> Tensor:
    """`x` with `step - 1` zeros after each index of an axis."""
    outer, size, inner = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    padded = _pad(b, b.reshape(x, (*outer, size, 1, *inner)), axis + 1, 0, step - 1)
    return b.reshape(padded, (*outer, size * step, *inner))


def _convolve(
    b: Builder, call: Call, op: Convolution, volume: Tensor, weights: Tensor, depth: Window
) -> Tensor:
    """Output slice d sees the slices `depth.before + d * stride + k * dilation` of `volume`."""
    batch, slices, *plane, outputs = call.output.shape
    _, _, height, width, channels = volume.shape
    by_batch, by_slice, by_row, by_column, _ = contiguous_strides(volume.shape)
    strides = (by_batch, by_slice * depth.stride, by_row, by_column, by_slice * depth.dilation, 1)
    windows = volume.type.with_shape((batch, slices, height, width, depth.size, channels))
    seen = b.add(StridedCopy(strides, by_slice * depth.before), [volume], windows)
    images = b.reshape(seen, (batch * slices, height, width, depth.size * channels))
    weights = b.transpose(weights, (0, 2, 3, 1, 4))
    weights = b.reshape(weights, (*weights.shape[:3], depth.size * channels))
    bias = Tensor.of(np.zeros(outputs, np.float32)) if call.bias is None else call.bias
    result = call.output.type.with_shape((batch * slices, *plane, outputs))
    return b.add(op, [images, weights, bias], result)


@lowers(OperationCode.CONV_3D)
def _forward(b: Builder, call: Call) -> Tensor:
    depth, rows, columns = volumes.forward_windows(call)
    op = Conv(rows, columns, ACTIVATION_CLAMPS[call.activation])
    volume = _pad(b, call.input, 1, depth.before, depth.after)
    weights = b.transpose(call.filter, volumes.OUTPUTS_FIRST)
    return _convolve(b, call, op, volume, weights, depth._replace(before=0))


@lowers(OperationCode.CONV_3D_TRANSPOSE)
def _transposed(b: Builder, call: Call) -> Tensor:
    depth, *plane = volumes.transposed_windows(call)
    weights = b.transpose(call.filter, volumes.OUTPUTS_FIRST_TRANSPOSED)
    # TransposedConv has no dilation, so the filter gets the gaps as zeros.
    for axis, window in enumerate(plane, start=2):
        weights = _spread(b, weights, axis, window.dilation)
    rows, columns = (
        Window(w.size * w.dilation, w.stride, 1, w.before, w.after + w.dilation - 1) for w in plane
    )
    op = TransposedConv(rows, columns, ACTIVATION_CLAMPS[call.activation])
    # In depth, it is a convolution that walks backwards over slices spread by the stride.
    margin = depth.span - 1
    volume = _pad(b, _spread(b, call.input, 1, depth.stride), 1, margin, margin)
    backwards = Window(depth.size, 1, -depth.dilation, margin + depth.before)
    return _convolve(b, call, op, volume, weights, backwards)
