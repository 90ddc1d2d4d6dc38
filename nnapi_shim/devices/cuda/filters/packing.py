"""Constant filters in the form that `gemm.cu` copies into its tiles."""

from typing import Any

import numpy as np

from nnapi_shim.devices.cuda.emitter import VECTOR_BYTES
from nnapi_shim.devices.cuda.filters.layers import FilterStrides, Layer
from nnapi_shim.graph import Array, Element, Shape, Tensor, TensorType, derive
from nnapi_shim.graph.strides import contiguous_strides, strided_view
from nnapi_shim.numerics.quantization import converted
from nnapi_shim.numerics.rounding import round_up


def packed(layer: Layer, matrices: int, element: np.dtype[Any]) -> Layer:
    """Weights become [matrix, column, depth] in whole vectors. Biases take in a's zero point."""
    shape, strides = (matrices, layer.outputs, layer.depth), layer.strides
    steps = strides.image or layer.outputs * strides.output, strides.output, strides.depth
    padded = round_up(layer.depth, VECTOR_BYTES // element.itemsize)
    type = TensorType(Element.of(element), (*shape[:2], padded), layer.b.type.quantization)
    b = layer.b  # If it lies so already, other kernels share the one copy.
    if steps != contiguous_strides(type.shape):
        b = derive(type, _padded_rows, b, shape, steps, type)
    elif b.dtype != element:
        b = converted(b, TensorType(type.element, b.shape))
    biases = layer.bias.array.reshape(shape[:2])
    if zero := layer.a.type.zero_point:
        biases = (biases - zero * b.summary(_row_sums, type.shape)).astype(np.int32)
    return layer._replace(b=b, bias=Tensor.of(biases), strides=FilterStrides(padded, 1))


def _padded_rows(b: Tensor, shape: Shape, strides: Shape, to: TensorType) -> Array:
    weights = np.zeros(to.shape, to.dtype)
    weights[..., : shape[-1]] = strided_view(b.array, shape, strides)
    return weights


def _row_sums(weights: Array, shape: Shape) -> Array:
    return np.asarray(weights.reshape(shape).sum(-1, np.int64))
