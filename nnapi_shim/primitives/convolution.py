"""Products with a filter.

Tensors are all float32, or int8 with an int32 bias. An int8 filter has a scale for each output
channel, or one scale and any zero point. The exact int32 sum, bias included, is requantised by
`numerics.quantization.requantize`, unless the output is int32: then it is kept, and not clamped.
Any input may be computed at run time.
"""

from __future__ import annotations

from dataclasses import field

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
    """The filter is [O, KH, KW, C / groups]. A dense layer is a 1x1 Conv."""

    groups: int = 1


class DepthwiseConv(Convolution):
    """The filter is [1, KH, KW, O]. Output channel o reads input channel o // (O / C)."""


class TransposedConv(Convolution):
    """The filter is [O, KH, KW, C]. Input row y adds to output rows y * stride + k - before."""

    def work(self, node: Node[Convolution]) -> Work:
        return Primitive.work(self, node).with_product(*node.inputs[:2])


class MatMul(Primitive):
    """(a [B, M, K], b [B, K, N]) -> [B, M, N]. Also takes int32, or gives it from int8."""

    transpose_b: bool = False  # If set, b is [B, N, K].

    def work(self, node: Node[MatMul]) -> Work:
        a, b = node.inputs[:2]
        return super().work(node).with_macs(b, node.output.size * a.shape[-1])
