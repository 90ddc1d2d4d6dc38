"""Which layers `gemm_i8_amx` takes, and whether it reads their input in place."""

from nnapi_shim._enums import Format, Isa
from nnapi_shim.devices.cpu.gemm.images import Image
from nnapi_shim.devices.cpu.gemm.layers import Layer
from nnapi_shim.devices.cpu.gemm.machine import AMX_MOST_STRIDE, AMX_PIXELS, AMX_STEP, Machine
from nnapi_shim.numerics.rounding import ceil_div, round_up

KERNEL = "gemm_i8_amx"
STRIP = 8 * AMX_PIXELS
# Unfolding an input costs more than products that are only this useful.
_LEAST_USEFUL = 0.35


def suits(layer: Layer, m: Machine, pixels: int = AMX_PIXELS) -> bool:
    fills_tiles = layer.taps * layer.inputs >= AMX_STEP * 3 // 4 and pixels > AMX_PIXELS // 2
    return m.isa == Isa.AMX and layer.quantized and fills_tiles


def strip_in_place(
    layer: Layer, run_columns: int, source: Image, steps: tuple[int, int], width: int
) -> int | None:
    """The pixels that fill a strip's tiles, or None if the input is better unfolded.

    `steps` lead to the inputs of the next row and the next pixel of an output this wide.
    """
    row_step, pixel_step = steps
    if source.format != Format.OPERAND or pixel_step > AMX_MOST_STRIDE * source.pixel_stride:
        return None
    places = round_up(width, AMX_PIXELS)
    if row_step % pixel_step == 0:  # A tile can span the gap after a row.
        places = min(places, row_step // pixel_step)
    in_place = layer.taps // run_columns * ceil_div(run_columns * layer.inputs, AMX_STEP)
    unfolded = ceil_div(layer.taps * layer.inputs, AMX_STEP)
    useful = width / places * unfolded / in_place
    return STRIP * width // places if useful >= _LEAST_USEFUL else None
