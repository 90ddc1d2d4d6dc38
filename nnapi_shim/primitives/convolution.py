"""Convolutions and matrix products.

Tensors are all float32, or int8 with an int32 bias. An int8 filter has a scale for each output
channel, or one scale and any zero point. The exact int32 sum, bias included, is requantised by
`numerics.quantization.requantize`, unless the output is int32: then it is kept, and not clamped.
Any input may be computed at run time.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Array, Element, Node, Shape, Tensor, TensorType
from nnapi_shim.numerics import windows
from nnapi_shim.numerics.blas import matmul
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.dynamic_range import round_rows
from nnapi_shim.numerics.quantization import finish_product, real
from nnapi_shim.numerics.windows import Window
from nnapi_shim.primitives.base import Primitive, Work
from nnapi_shim.primitives.type_rules import (
    Inputs,
    Types,
    expect,
    require,
)


def _check_elements(x: Tensor, weights: Tensor, bias: Tensor, output: TensorType) -> None:
    if x.element is Element.FLOAT32:
        for each in (weights, bias, output):
            expect(each, Element.FLOAT32)
    else:
        expect(x, Element.INT8, Element.INT32)
        expect(weights, x.element)
        expect(bias, Element.INT32)
        expect(output, x.element, Element.INT32)


def _product(
    node: Node[Primitive], contract: Callable[[Array, Array], Array], clamp: Clamp
) -> Array:
    x, weights, *bias = node.inputs
    if x.element is Element.INT8:  # Steps, which are exact in float64.
        sums = contract(*(t.array.astype(np.float64) - t.type.zero_point for t in (x, weights)))
    else:
        sums = contract(real(x), real(weights))
    sums = sums + sum(each.array for each in bias if not each.omitted)
    return finish_product(sums, x.type, weights.type, node.output.type, clamp)


class Convolution(Primitive):
    """(input [N, H, W, C], filter, bias [O]) -> [N, H', W', O]. Padding is real zero."""

    rows: Window = Window()
    columns: Window = Window()
    clamp: Clamp = Clamp()

    _contract = staticmethod(windows.correlate)

    def _output_size(self, window: Window, size: int) -> int:
        return window.output_size(size)

    def _filter_shape(self, channels: int, outputs: int) -> Shape:
        return outputs, self.rows.size, self.columns.size, channels

    def infer(self, inputs: Inputs, like: Types) -> Types:
        x, weights, bias = inputs
        _check_elements(x, weights, bias, like[0])
        (batch, height, width, channels), (outputs,) = x.shape, bias.shape
        expect(weights, shape=self._filter_shape(channels, outputs))
        sizes = map(self._output_size, (self.rows, self.columns), (height, width))
        return [like[0].with_shape((batch, *sizes, outputs))]

    def reference(self, node: Node[Primitive]) -> Array:
        return _product(
            node, lambda x, w: self._contract(x, w, (self.rows, self.columns)), self.clamp
        )

    def final_clamp(self) -> Clamp:
        return self.clamp

    def work(self, node: Node[Convolution]) -> Work:
        return super().work(node).with_product(node.output, node.inputs[1])


class Conv(Convolution):
    """The filter is [O, KH, KW, C / groups]."""

    groups: int = 1
    # The float32 filter is `converted` from a quantised one that stood beside a float32 input. A
    # device may then multiply in 8 bits, with a scale for each image.
    is_dynamic_range: bool = False

    def _filter_shape(self, channels: int, outputs: int) -> Shape:
        require(channels % self.groups == outputs % self.groups == 0, "the groups are uneven")
        return super()._filter_shape(channels // self.groups, outputs)


class DepthwiseConv(Convolution):
    """The filter is [1, KH, KW, O]. Output channel o reads input channel o // (O / C)."""

    _contract = staticmethod(windows.correlate_depthwise)

    def _filter_shape(self, channels: int, outputs: int) -> Shape:
        require(outputs % channels == 0, "the outputs are no multiple of the channels")
        return 1, self.rows.size, self.columns.size, outputs


class TransposedConv(Convolution):
    """The filter is [O, KH, KW, C]. Input row y adds to output rows y * stride + k - before."""

    _contract = staticmethod(windows.scatter)

    def _output_size(self, window: Window, size: int) -> int:
        return windows.transposed_size(window, size)

    def work(self, node: Node[Convolution]) -> Work:
        return Primitive.work(self, node).with_product(*node.inputs[:2])


class TransposedDepthwiseConv(Convolution):
    """A TransposedConv in which each channel keeps to itself. The filter is [1, KH, KW, C]."""

    _contract = staticmethod(windows.scatter_depthwise)

    def _output_size(self, window: Window, size: int) -> int:
        require(window.stride <= window.size, "the windows leave gaps")
        return windows.transposed_size(window, size)

    def _filter_shape(self, channels: int, outputs: int) -> Shape:
        require(outputs == channels, "the channels differ")
        return 1, self.rows.size, self.columns.size, channels

    def work(self, node: Node[Convolution]) -> Work:
        return Primitive.work(self, node).with_product(*node.inputs[:2])


class ProductSizes(NamedTuple):
    """Of `batch` products of an M x K matrix and a K x N one."""

    batch: int
    m: int
    n: int
    k: int


class MatMul(Primitive):
    """(a [B, M, K], b [B, K, N], ABSENT) -> [B, M, N], which also takes int32; or a dense layer,
    (a [..., M, K], b [K, N], bias [N] or ABSENT) -> [..., M, N].

    A dense layer with a float32 `a` may have a constant, quantised `b`: dynamic range. That means
    the product of the real numbers, which a device may approach by quantising the rows of `a`.
    """

    transpose_a: bool = False  # If set, a is [..., K, M]. Devices never see it set.
    transpose_b: bool = False  # If set, b is [..., N, K].
    clamp: Clamp = Clamp()

    def infer(self, inputs: Inputs, like: Types) -> Types:
        a, b, bias = inputs
        (*rows, k), (*others, depth, n) = a.shape, b.shape
        if self.transpose_a:
            rows[-1], k = k, rows[-1]
        depth, n = (n, depth) if self.transpose_b else (depth, n)
        require(depth == k, "the matrices do not fit")
        require(not others or (len(others) == 1 and others == rows[:-1]), "the batches differ")
        require(bias.omitted or not others, "only a dense layer has a bias")
        expect(bias, shape=(n,))
        is_dynamic = a.type.is_float and b.type.is_quantized and b.is_constant and not others
        _check_elements(a, a if is_dynamic else b, bias, like[0])
        return [like[0].with_shape((*rows, n))]

    def reference(self, node: Node[Primitive]) -> Array:
        def contract(a: Array, b: Array) -> Array:
            a = a.swapaxes(-1, -2) if self.transpose_a else a
            b = b.swapaxes(-1, -2) if self.transpose_b else b
            return matmul(round_rows(a) if is_dynamic_range(node) else a, b)

        return _product(node, contract, self.clamp)

    def sizes(self, node: Node[MatMul]) -> ProductSizes:
        """The leading axes of a dense layer count towards M."""
        b, (*outer, n) = node.inputs[1], node.output.shape
        k = b.shape[-1 if self.transpose_b else -2]
        batch = math.prod(b.shape[:-2])
        return ProductSizes(batch, math.prod(outer) // batch, n, k)

    def b_strides(self, node: Node[MatMul]) -> tuple[int, int]:
        """The elements between neighbours in `b`, along K and along N."""
        length = node.inputs[1].shape[-1]
        return (1, length) if self.transpose_b else (length, 1)

    def final_clamp(self) -> Clamp:
        return self.clamp

    def work(self, node: Node[MatMul]) -> Work:
        return super().work(node).with_macs(node.inputs[1], math.prod(self.sizes(node)))


def is_dense(node: Node[Any]) -> bool:
    return isinstance(node.op, MatMul) and node.inputs[1].rank == 2


def has_weights(node: Node[Any]) -> bool:
    return is_dense(node) and node.inputs[1].is_constant


def is_dynamic_range(node: Node[Any]) -> bool:
    return is_dense(node) and node.inputs[0].type.is_float and node.inputs[1].type.is_quantized
