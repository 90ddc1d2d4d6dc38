"""Which layers `gemm_i8_amx` takes, and whether it reads their input in place or by im2col."""

from nnapi_shim._enums import Format, Isa
from nnapi_shim.devices.cpu.gemm.images import Image
from nnapi_shim.devices.cpu.gemm.layers import Layer
from nnapi_shim.devices.cpu.gemm.machine import AMX_MAX_STRIDE, AMX_PIXELS, AMX_STEP, Machine
from nnapi_shim.numerics.rounding import ceil_div, round_up

KERNEL = "gemm_i8_amx"
STRIP = 8 * AMX_PIXELS
# Reading in place beats im2col if at least this share of its multiplications is needed.
_MIN_USEFUL = 0.35


def suits(layer: Layer, m: Machine, pixels: int = AMX_PIXELS) -> bool:
    fills_tiles = layer.taps * layer.inputs >= AMX_STEP * 3 // 4 and pixels > AMX_PIXELS // 2
    return m.isa == Isa.AMX and layer.quantized and fills_tiles


def strip_in_place(
    layer: Layer, run_columns: int, source: Image, steps: tuple[int, int], width: int
) -> int | None:
    """The pixels that fill a strip's tiles, or None if im2col is better.

    `steps` are the input strides between rows and between pixels of an output of this `width`.
    """
    row_step, pixel_step = steps
    if source.format != Format.OPERAND or pixel_step > AMX_MAX_STRIDE * source.pixel_stride:
        return None
    places = round_up(width, AMX_PIXELS)
    if row_step % pixel_step == 0:  # A tile can span the gap after a row.
        places = min(places, row_step // pixel_step)
    in_place = layer.taps // run_columns * ceil_div(run_columns * layer.inputs, AMX_STEP)
    im2col = ceil_div(layer.taps * layer.inputs, AMX_STEP)
    useful = width / places * im2col / in_place
    return STRIP * width // places if useful >= _MIN_USEFUL else None
