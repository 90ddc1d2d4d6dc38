"""A convolution or a matrix product, whichever kernel is to compute it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nnapi_shim.devices.cuda.emitter import Emitter
from nnapi_shim.devices.cuda.source import Defines, Value
from nnapi_shim.graph import Array, Node, Shape, Tensor
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.quantization import accumulator_scales, stored_bounds
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.primitives import Window
from nnapi_shim.primitives.convolution import DepthwiseConv, MatMul, TransposedConv, is_dense


class FilterStrides(NamedTuple):
    """Where a filter's elements lie. Depth counts the taps, and within a tap its inputs."""

    output: int
    depth: int
    image: int = 0  # Only a batched MatMul has a filter for each image.


class Layer(NamedTuple):
    """`y = a * b + bias`. A MatMul's matrices count as images that are one pixel wide."""

    a: Tensor
    b: Tensor
    bias: Tensor
    y: Tensor
    source: Shape  # Of `a`, as NHWC.
    target: Shape
    strides: FilterStrides
    groups: int = 1
    rows: Window = Window()
    columns: Window = Window()
    clamp: Clamp = Clamp()
    transposed: bool = False

    @staticmethod
    def of(node: Node[Any]) -> Layer:
        op, (a, b, bias), y = node.op, node.inputs, node.output
        if isinstance(op, MatMul):
            (batch, m, n, k), (along_k, along_n) = op.sizes(node), op.b_strides(node)
            if bias.omitted:
                bias = Tensor.of(np.zeros(batch * n, np.float32 if y.type.is_float else np.int32))
            strides = FilterStrides(along_n, along_k, 0 if is_dense(node) else k * n)
            return Layer(a, b, bias, y, (batch, m, 1, k), (batch, m, 1, n), strides, clamp=op.clamp)
        if isinstance(op, DepthwiseConv):
            groups, strides = a.shape[-1], FilterStrides(1, y.shape[-1])
        else:
            groups, strides = getattr(op, "groups", 1), FilterStrides(b.size // y.shape[-1], 1)
        sliding = op.rows, op.columns, op.clamp, isinstance(op, TransposedConv)
        return Layer(a, b, bias, y, a.shape, y.shape, strides, groups, *sliding)

    @property
    def inputs(self) -> int:
        """The input channels of one group."""
        return self.source[-1] // self.groups

    @property
    def outputs(self) -> int:
        """N: the output channels of one group."""
        return self.target[-1] // self.groups

    @property
    def taps(self) -> int:
        return self.rows.size * self.columns.size

    @property
    def depth(self) -> int:
        """K: the terms of each sum."""
        return self.taps * self.inputs

    @property
    def has_constant_filter(self) -> bool:
        return self.b.is_constant and self.bias.is_constant

    def multipliers(self) -> Array | None:
        """For each output channel, what requantises its sums."""
        if not self.y.type.is_quantized:
            return None
        return np.resize(accumulator_scales(self.a.type, self.b.type, self.y.type), self.bias.size)

    def finishing(self, emit: Emitter) -> tuple[Ref, Ref | None]:
        """The biases and the multipliers, as kernels take them."""
        multipliers = self.multipliers()
        return emit.ref(self.bias), None if multipliers is None else emit.constant(multipliers)

    def defines(self) -> Defines:
        """What `filter.cuh` and all its kernels need."""
        y = self.y.type
        low, high = self.clamp
        if y.is_quantized:
            low, high = (float(bound - y.zero_point) for bound in stored_bounds(self.clamp, y))
        defines: dict[str, Value] = {
            **dict(zip(("HEIGHT", "WIDTH", "CHANNELS"), self.source[1:], strict=True)),
            **dict(zip(("OUT_HEIGHT", "OUT_WIDTH", "OUTPUTS"), self.target[1:], strict=True)),
            "INPUTS": self.inputs,
            "FLOATS": y.is_float,
            "REQUANTIZED": y.is_quantized,
            "CLAMPED": self.clamp != Clamp(),
            "LOW": float(low),
            "HIGH": float(high),
            "A_ZERO": self.a.type.zero_point,
            "B_ZERO": self.b.type.zero_point,
            "Y_ZERO": y.zero_point,
        }
        for axis, window in (("Y", self.rows), ("X", self.columns)):
            names = (f"{axis}_{name}" for name in ("TAPS", "STRIDE", "DILATION", "BEFORE"))
            defines.update(zip(names, window[:4], strict=True))
        return defines
