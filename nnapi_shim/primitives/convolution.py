"""Convolutions and matrix products.

Tensors are all float32, or int8 with an int32 bias. An int8 filter has a scale for each output
channel, or one scale and any zero point. The exact int32 sum, bias included, is requantised by
`numerics.quantization.requantize`, unless the output is int32: then it is kept, and not clamped.
Any input may be computed at run time.
"""

from __future__ import annotations

import math
from dataclasses import field
from typing import Any, NamedTuple

from nnapi_shim.graph import Node
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.windows import Window
from nnapi_shim.primitives.base import Primitive, Work


class Convolution(Primitive):
    """(input [N, H, W, C], filter, bias [O]) -> [N, H', W', O]. Padding is real zero."""

    rows: Window = field(default_factory=Window)
    columns: Window = field(default_factory=Window)
    clamp: Clamp = field(default_factory=Clamp)

    def independent_axes(self, node: Node[Convolution]) -> int:
        return 1

    def final_clamp(self) -> Clamp:
        return self.clamp

    def work(self, node: Node[Convolution]) -> Work:
        return super().work(node).with_product(node.output, node.inputs[1])


class Conv(Convolution):
    """The filter is [O, KH, KW, C / groups]."""

    groups: int = 1


class DepthwiseConv(Convolution):
    """The filter is [1, KH, KW, O]. Output channel o reads input channel o // (O / C)."""


class TransposedConv(Convolution):
    """The filter is [O, KH, KW, C]. Input row y adds to output rows y * stride + k - before."""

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
    clamp: Clamp = field(default_factory=Clamp)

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

    def independent_axes(self, node: Node[MatMul]) -> int:
        return node.output.rank - 1 - self.transpose_a if is_dense(node) else 0

    def final_clamp(self) -> Clamp:
        return self.clamp

    def work(self, node: Node[MatMul]) -> Work:
        return super().work(node).with_macs(node.inputs[1], math.prod(self.sizes(node)))


def is_dense(node: Node[Any]) -> bool:
    return isinstance(node.op, MatMul) and node.inputs[1].rank == 2


def is_dynamic_range(node: Node[Any]) -> bool:
    return is_dense(node) and node.inputs[0].type.is_float and node.inputs[1].type.is_quantized
