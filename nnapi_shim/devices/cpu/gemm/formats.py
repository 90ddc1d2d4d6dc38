"""The table of weight formats: how stored weights are packed, and which kernels multiply them."""

import sys
from collections.abc import Callable
from functools import cache

import numpy as np

from nnapi_shim._enums import Isa
from nnapi_shim._ffi import ffi
from nnapi_shim._record import NamedTuple
from nnapi_shim.devices.cpu.gemm import amx
from nnapi_shim.devices.cpu.gemm.layers import Layer
from nnapi_shim.devices.cpu.gemm.machine import AMX_STEP, Machine
from nnapi_shim.graph import Array, Element, PerBlock, Tensor
from nnapi_shim.graph.constant import Constant
from nnapi_shim.graph.strides import contiguous_strides
from nnapi_shim.numerics.quantization import scales, stored_form
from nnapi_shim.numerics.rounding import round_up

# Up to this many rows, fetching weights takes longer than multiplying by them.
_FEW_ROWS = 32
_MAX_GEMV_ROWS = 8
# For more rows, floats are better widened once into scratch than by each microkernel.
_MAX_WIDENING_ROWS = 12
BLOCK_STEP: int = ffi.integer_const("NK_MAX_BLOCK_STEP")
# More weights than this would not stay in the cache if they were kept wider than they are stored.
_MAX_WIDENED_WEIGHTS = 128 << 10


class WeightFormat(NamedTuple):
    stored: Element
    activations: Element  # With INT8, float32 rows are quantised at run time.
    packer: str
    bits: int  # Of a packed weight.
    depth: int  # A run of inputs is padded to a multiple of this,
    gemm: str  # For any number of rows. A format that is only for a few names its GEMV here too.
    applies: Callable[[Layer, int], bool] = lambda layer, rows: True
    step: int = 1  # and all of an output's inputs to a multiple of this.
    unpacker: str | None = None  # Widens panels into scratch, for a GEMM that cannot read them.
    gemv: str | None = None
    max_gemv_rows: int = 0
    is_blockwise: bool = False  # Otherwise an output's weights have one scale.

    def source(self, weights: Tensor) -> Tensor | None:
        """What the packer reads for these weights, or None if it cannot take them."""
        if weights.type.is_float != (self.activations is Element.FLOAT32):
            return None
        x = weights if weights.element is self.stored else stored_form(weights)
        if x.element.bits < 8 and not isinstance(x.data, Constant):  # An array holds whole bytes.
            return None
        keeps_steps = weights.type.is_float or x.type.quantization == weights.type.quantization
        fits = isinstance(x.type.quantization, PerBlock) == self.is_blockwise
        return x if x.element is self.stored and keeps_steps and fits else None

    @property
    def _packs_scales(self) -> bool:
        """Otherwise the epilogue applies them."""
        is_weight_only = (self.stored, self.activations) == (Element.INT8, Element.FLOAT32)
        return is_weight_only or self.is_blockwise

    def scales(self, stored: Layer) -> Array | None:
        """Those that the packer takes."""
        if stored.blocks:
            return stored.blocks.scales
        if self._packs_scales:
            return np.broadcast_to(scales(stored.weights.type).ravel(), stored.outputs).copy()
        return None

    @property
    def header_size(self) -> int:
        """An output's bias, and its scale or else the sum of its blocks."""
        return 8 if self._packs_scales else 4

    def output_size(self, runs: int, run_length: int, block_size: int = 0) -> int:
        """The packed bytes of one output, with its header and the scales of its blocks."""
        size = round_up(runs * round_up(run_length, self.depth), self.step) * self.bits // 8
        return self.header_size + size + (2 * run_length // block_size if block_size else 0)

    def kernel(self, layer: Layer, rows: int) -> str:
        takes_gemv = layer.is_dense and rows <= self.max_gemv_rows
        return self.gemv if self.gemv and takes_gemv else self.gemm


def is_thin(layer: Layer, m: Machine) -> bool:
    """With more outputs or fewer inputs, the final sums across lanes cost more than is saved."""
    deep = layer.inputs >= m.lanes and layer.taps * layer.inputs >= 64
    return not layer.quantized and layer.groups == 1 and layer.outputs <= 2 and deep


def _has_whole_steps(layer: Layer, rows: int) -> bool:
    """Whether the blocks run along K, as the blockwise kernels take them."""
    if not (layer.blocks and layer.is_dense and layer.strides.input_stride == 1):
        return False
    is_whole = layer.block_size % (BLOCK_STEP // 2) == 0 and layer.inputs % layer.block_size == 0
    return is_whole and layer.blocks.scales.dtype == "float16"


def _is_scaled_by_output(layer: Layer) -> bool:
    """Whether widened weights were stored without a zero point, with one scale for an output's."""
    stored = stored_form(layer.weights).type
    if (channels := stored.per_axis) is None:
        return not stored.zero_point
    stride = contiguous_strides(stored.shape)[channels.axis]
    return (len(channels.scales), stride) == (layer.outputs, layer.strides.output_stride)


def _lowest(weights: Array) -> int:
    return int(weights.min(initial=0))


@cache
def table(m: Machine) -> tuple[WeightFormat, ...]:
    """The best first. `kernels_c/gemm/params.h` describes the layouts."""
    f32, i16, i8, i4 = Element.FLOAT32, Element.INT16, Element.INT8, Element.INT4
    widens = m.widens_bytes

    def is_large(layer: Layer) -> bool:
        return layer.is_dense and layer.weights.size > _MAX_WIDENED_WEIGHTS

    def suits_gemv(layer: Layer, rows: int) -> bool:
        """For one row of large weights the GEMM is as quick, and its panels serve any M."""
        gains = rows in (2, 3) if is_large(layer) else rows <= _MAX_GEMV_ROWS
        return widens and layer.is_dense and gains and layer.weights.summary(_lowest) > -128

    def suits_thin_gemv(layer: Layer, rows: int) -> bool:
        fits = layer.is_dense and layer.outputs <= 2 and layer.inputs >= 64
        return fits and not (widens and layer.weights.summary(_lowest) == -128)

    def suits_weight_only(layer: Layer, rows: int) -> bool:
        """Portable code takes longer to widen a weight than to fetch a float."""
        return m.isa != Isa.PORTABLE and is_large(layer) and _is_scaled_by_output(layer)

    def weight_only(stored: Element, name: str) -> WeightFormat:
        return WeightFormat(
            stored, f32, f"pack_gemm_f32_{name}", bits=stored.bits, depth=1, gemm="gemm_f32",
            unpacker=f"unpack_f32_{name}", gemv=f"gemm_f32_{name}",
            max_gemv_rows=_MAX_WIDENING_ROWS, applies=suits_weight_only,
        )  # fmt: skip

    # AVX2's product of bytes cannot saturate on 4 bits, so that GEMV beats its GEMM for any M.
    narrow_gemv_rows = sys.maxsize if m.isa == Isa.AVX2 else _MAX_GEMV_ROWS

    def narrow(stored: Element) -> tuple[WeightFormat, WeightFormat]:
        bits = stored.bits
        format = WeightFormat(
            stored, i8, f"pack_gemv_i{bits}", bits=bits, depth=32 // bits,
            step=AMX_STEP if m.isa == Isa.AMX else 1, unpacker=f"unpack_i{bits}", gemm="gemm_i8",
            gemv=f"gemv_i{bits}", max_gemv_rows=narrow_gemv_rows,
            applies=lambda layer, _: layer.is_dense,
        )  # fmt: skip
        for_amx = format._replace(
            gemm=amx.KERNEL,
            applies=lambda layer, rows: layer.is_dense and amx.suits(layer, m, rows),
        )
        return for_amx, format

    return (
        *narrow(i4),
        *narrow(Element.INT2),
        WeightFormat(
            i4, i8, "pack_gemm_i4_blockwise", bits=4, depth=8, gemm="gemm_i4_blockwise",
            gemv="gemm_i4_blockwise", applies=_has_whole_steps, is_blockwise=True,
        ),
        WeightFormat(
            i8, i8, "pack_gemv_i8_thin", bits=8, depth=4 * m.lanes, gemm="gemv_i8_thin",
            gemv="gemv_i8_thin", applies=suits_thin_gemv,
        ),
        WeightFormat(
            i8, i8, "pack_gemm_i8_amx", bits=8, depth=4, step=AMX_STEP, gemm=amx.KERNEL,
            applies=lambda layer, rows: amx.suits(layer, m, rows),
        ),
        WeightFormat(
            i8, i8, "pack_gemv_i8", bits=8, depth=4, gemm="gemv_i8", applies=suits_gemv,
            gemv="gemv_i8", max_gemv_rows=_MAX_GEMV_ROWS,
        ),
        WeightFormat(
            i8, i8, "pack_gemm_i8_bytes", bits=8, depth=2, gemm="gemm_i8_bytes",
            applies=lambda layer, rows: widens and (rows <= _FEW_ROWS or is_large(layer)),
        ),
        WeightFormat(
            i8, i8, "pack_gemm_i8", bits=32 // m.depth, depth=m.depth,
            gemm="gemm_i8", gemv=None if widens else "gemv_i8", max_gemv_rows=2,
        ),
        WeightFormat(i16, i8, "pack_gemm_i16", bits=16, depth=2, gemm="gemm_i8"),  # Winograd's.
        WeightFormat(
            f32, f32, "pack_gemm_f32_thin", bits=32, depth=m.lanes, gemm="gemm_f32_thin",
            applies=lambda layer, _: is_thin(layer, m),
        ),
        weight_only(i8, "i8"),
        weight_only(Element.FLOAT16, "f16"),
        WeightFormat(f32, f32, "pack_gemm_f32", bits=32, depth=1, gemm="gemm_f32"),
    )  # fmt: skip


def find(layer: Layer, m: Machine, rows: int) -> WeightFormat | None:
    """The format for a product with about this many rows."""
    weights = layer.weights
    elements = weights.element, stored_form(weights).element
    for each in table(m):
        if each.stored in elements and each.source(weights) and each.applies(layer, rows):
            return each
    return None


def choose(layer: Layer, m: Machine, rows: int) -> WeightFormat:
    format = find(layer, m, rows)
    assert format is not None, f"no format takes {layer.weights.type}"
    return format
