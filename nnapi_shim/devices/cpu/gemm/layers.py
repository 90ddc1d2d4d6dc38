"""A convolution or a dense layer with its epilogue, whichever kernel is to compute it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nnapi_shim._enums import Activation
from nnapi_shim._record import NamedTuple
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.gemm.images import Extremes, Image
from nnapi_shim.devices.cpu.gemm.machine import Machine, machine
from nnapi_shim.graph import Array, Node, PerBlock, Tensor, TensorType
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.quantization import accumulator_scales, scales, stored_bounds
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.plan.indices import Int
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives import Window
from nnapi_shim.primitives.convolution import DepthwiseConv, MatMul, TransposedDepthwiseConv

_POINT = Window()
ROW_SCALE_BYTES = len(params("nk_row_scale"))


class FilterStrides(NamedTuple):
    """Where a filter's elements lie, counted in elements."""

    group_stride: int
    output_stride: int
    row_stride: int
    column_stride: int
    input_stride: int
    start: int = 0

    def from_tap(self, row: int, column: int) -> FilterStrides:
        return self._replace(start=self.start + row * self.row_stride + column * self.column_stride)


class Residual(NamedTuple):
    """An image that is added to a layer's result. It is zero in the channels that it lacks."""

    image: Image
    bounds: tuple[float, float] = Clamp()
    result_scale: float = 1.0
    scale: float = 1.0


class Dequantization(NamedTuple):
    """What makes floats of the sums of inputs that were quantised at run time."""

    row_scales: Ref
    bias: Ref | None
    extremes: Extremes | None = None  # Set if each image is quantised as a whole, band by band.


def bounds(clamp: Clamp, of: TensorType) -> tuple[float, float]:
    """A clamp as an epilogue takes it."""
    if not of.is_quantized:
        return clamp
    low, high = stored_bounds(clamp, of)
    return low - of.zero_point, high - of.zero_point


class Layer(NamedTuple):
    weights: Tensor
    bias: Ref | None
    strides: FilterStrides
    inputs: int  # Channels of a group.
    outputs: int
    groups: int = 1
    rows: Window = _POINT
    columns: Window = _POINT
    input_zero_point: int = 0
    scales: Array | None = None  # That requantise or dequantise the sums, or the slopes of PRELU.
    bounds: tuple[float, float] = (-math.inf, math.inf)
    residual: Residual | None = None
    activation: Activation = Activation.NONE
    dequantization: Dequantization | None = None
    is_dense: bool = False  # A stored matrix times constant weights that have no zero point.

    @staticmethod
    def of(emit: Emitter, node: Node[Any]) -> Layer:
        """A depthwise filter counts as one group with one input, and a dense layer as pointwise."""
        op, (image, weights, bias), output = node.op, node.inputs, node.output.type
        groups = getattr(op, "groups", 1)
        outputs = output.shape[-1] // groups
        rows, columns = (_POINT, _POINT) if isinstance(op, MatMul) else (op.rows, op.columns)
        if isinstance(op, MatMul):
            inputs, (along_k, along_n) = image.shape[-1], op.b_strides(node)
            strides = FilterStrides(0, along_n, 0, 0, along_k)
        elif isinstance(op, DepthwiseConv | TransposedDepthwiseConv):
            inputs, strides = 1, FilterStrides(0, 1, weights.shape[2] * outputs, outputs, 0)
        else:
            _, height, width, inputs = weights.shape
            size = height * width * inputs
            strides = FilterStrides(outputs * size, size, width * inputs, inputs, 1)
        ratios = None
        if output.is_quantized:
            ratios = accumulator_scales(image.type, weights.type, output)
        return Layer(
            weights=weights,
            bias=None if bias.omitted else emit.ref(bias),
            strides=strides,
            inputs=inputs,
            outputs=outputs,
            groups=groups,
            rows=rows,
            columns=columns,
            input_zero_point=image.type.zero_point,
            scales=ratios,
            bounds=bounds(op.clamp, output),
        )

    @property
    def quantized(self) -> bool:
        return not self.weights.type.is_float

    @property
    def blocks(self) -> PerBlock | None:
        quantization = self.weights.type.quantization
        return quantization if isinstance(quantization, PerBlock) else None

    @property
    def block_size(self) -> int:
        return self.blocks.size if self.blocks else 0

    @property
    def is_pointwise(self) -> bool:
        return self.rows == self.columns == _POINT

    @property
    def taps(self) -> int:
        return self.rows.size * self.columns.size

    @property
    def channels(self) -> int:
        return self.groups * self.outputs

    def transposed(self) -> Layer:
        """For an image whose rows and columns have changed places."""
        old = self.strides
        strides = old._replace(row_stride=old.column_stride, column_stride=old.row_stride)
        return self._replace(rows=self.columns, columns=self.rows, strides=strides)

    def viewing_residual(self, view: Callable[[Image], Image]) -> Layer:
        if self.residual is None:
            return self
        return self._replace(residual=self.residual._replace(image=view(self.residual.image)))

    def pack(
        self,
        emit: Emitter,
        kernel: str,
        panel: int,
        size: int,
        run_columns: int = 1,
        run_gap: int = 0,
        scales: Array | None = None,
    ) -> Ref:
        """The filter in panels of this many outputs, of `size` bytes each."""
        sum_size = 0 if self.dequantization is None else 4
        layout = params(
            "nk_pack_params",
            outputs=self.outputs,
            output_size=size,
            rows=self.rows.size,
            columns=self.columns.size,
            inputs=self.inputs,
            run_columns=run_columns,
            run_gap=run_gap,
            input_zero_point=self.input_zero_point,
            zero_point=self.weights.type.zero_point,
            keeps_sums=self.dequantization is not None,
            block_size=self.block_size,
            **self.strides._asdict(),
        )
        return emit.prepare(
            kernel,
            layout,
            [self.weights, self.bias, *([] if scales is None else [Tensor.of(scales)])],
            self.groups * machine(emit.isa).padded(self.outputs) * (size + sum_size),
            self.groups,
            ceil_div(self.outputs, panel),
        )

    def scale_table(self, emit: Emitter) -> Ref | None:
        """A scale for each output channel, in whole vectors."""
        if self.scales is None:
            return None
        table = np.zeros(machine(emit.isa).padded(self.channels), np.float32)
        table[: self.channels] = self.scales
        return emit.constant(table)

    def epilogue(self, target: Image) -> tuple[Any, ...]:
        """The fields of an `nk_epilogue`."""
        residual: tuple[Any, ...] = ()
        if self.residual is not None:
            image, clamp, *scales = self.residual
            residual = image.strides, image.channels, *clamp, *scales, image.zero_point
        return (
            target.format,
            target.strides,
            *self.bounds,
            target.zero_point,
            residual,
            self.activation,
            self.dequantization is not None,
            self.dequantization is not None and self.dequantization.extremes is not None,
        )

    def dequantizing(self, row_scales: Ref, extremes: Extremes | None = None) -> Layer:
        """For int8 weights and float32 inputs. The bias is then added to real sums."""
        return self._replace(
            bias=None,
            scales=np.ravel(scales(self.weights.type)),
            dequantization=Dequantization(row_scales, self.bias, extremes),
        )

    def residual_origin(self, image: Int) -> Ref | None:
        return None if self.residual is None else self.residual.image.origin(image)

    def finishing_cycles(self, m: Machine) -> float:
        """Of one pixel's epilogue."""
        return self.groups * m.vectors(self.outputs) * (1.0 if self.scales is None else 4.0)
