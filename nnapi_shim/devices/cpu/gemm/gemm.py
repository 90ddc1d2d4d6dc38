"""Calls of the GEMM microkernels, which apply any filter but a depthwise one.

A convolution is an implicit GEMM: M is the pixels, N the outputs, and K the taps times the inputs.
"""

from typing import NamedTuple

from nnapi_shim._enums import Format
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.gemm import amx
from nnapi_shim.devices.cpu.gemm.images import (
    Image,
    Staging,
    in_scratch,
)
from nnapi_shim.devices.cpu.gemm.layers import Layer
from nnapi_shim.devices.cpu.gemm.machine import AMX_STEP, Machine, machine
from nnapi_shim.numerics.rounding import ceil_div, round_up
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.plan.indices import Int, Span, minimum
from nnapi_shim.plan.steps import Calls, KernelCall, params
from nnapi_shim.primitives import Window

# A filter this small stays in the first-level cache, so the output is best written in order.
_SMALL_FILTER = 16 << 10
# Up to this many pixels, fetching a filter takes longer than multiplying by it.
_FEW_PIXELS = 32


class Packed(NamedTuple):
    """A filter, and the kernel that it is laid out for."""

    kernel: str
    ref: Ref
    output_size: int
    panel: int  # NR.
    image_stride: int = 0  # If each image has a filter of its own.


def reach(window: Window, outputs: int) -> int:
    """The inputs, padding included, that this many neighbouring outputs read."""
    return (outputs - 1) * window.stride + max(window.span, 1)


def inputs_of(window: Window, outputs: Span) -> Span:
    """The inputs that some outputs read, counted from the start of the padding."""
    start, stop = outputs.times(window.stride)
    return Span(start, stop - window.stride + reach(window, 1))


def _words(layer: Layer, m: Machine, run_columns: int = 1) -> int:
    """K, in 32-bit words."""
    run = ceil_div(run_columns * layer.inputs, m.depth if layer.quantized else 1)
    return layer.taps // run_columns * run


def _is_thin(layer: Layer, m: Machine) -> bool:
    """Whether to put the lanes along K. Summing them at the end pays only if N is tiny."""
    deep = layer.inputs >= m.lanes and layer.taps * layer.inputs >= 64
    return not layer.quantized and layer.groups == 1 and layer.outputs <= 2 and deep


def _kernel_for(layer: Layer, m: Machine, pixels: int) -> str:
    if amx.suits(layer, m, pixels):
        return amx.KERNEL
    if layer.element == "i8" and m.depth == 2 and pixels <= _FEW_PIXELS:
        return "gemm_i8_narrow"
    if _is_thin(layer, m):
        return "gemm_f32_thin"
    return "gemm_i8" if layer.quantized else "gemm_f32"


def register_tile(emit: Emitter, layer: Layer, pixels: int) -> tuple[int, int]:
    """MR and NR of the kernel that is chosen for so many pixels."""
    kernel = emit.kernel(_kernel_for(layer, machine(emit.isa), pixels))
    return kernel.tile_rows, kernel.tile_channels


def filter_size(layer: Layer, m: Machine) -> int:
    """Roughly the bytes of the packed filter."""
    return 4 * layer.channels * _words(layer, m, max(layer.columns.size, 1))


def pixel_cycles(layer: Layer, m: Machine) -> float:
    if _is_thin(layer, m):
        return 5 + layer.taps * m.vectors(layer.inputs) * layer.outputs / 2
    products = m.vectors(layer.outputs) * filter_size(layer, m) / (4 * layer.outputs)
    return products / (8 if amx.suits(layer, m) else 2) + layer.finishing_cycles(m)


def pack(emit: Emitter, layer: Layer, pixels: int) -> Packed:
    """Chooses the kernel for about this many pixels."""
    return _pack(emit, layer, _kernel_for(layer, machine(emit.isa), pixels))


def _pack(
    emit: Emitter, layer: Layer, kernel: str, run_columns: int = 1, *, in_place: bool = False
) -> Packed:
    size, gap = 4 * _words(layer, machine(emit.isa), run_columns), 0
    if in_place:
        runs = layer.taps // run_columns
        gap = -(size // runs) % AMX_STEP // 4
        size += 4 * gap * runs
    elif kernel == amx.KERNEL:
        size = round_up(size, AMX_STEP)
    elif kernel == "gemm_i8_narrow":
        size //= 2
    elif kernel == "gemm_f32_thin":
        lanes = machine(emit.isa).lanes
        size = 4 * layer.taps // run_columns * round_up(run_columns * layer.inputs, lanes)
    size += 4  # The bias.
    packer = "pack_gemm_i16" if layer.element == "i16" else f"pack_{kernel}"
    panel = emit.kernel(kernel).tile_channels
    return Packed(kernel, layer.pack(emit, packer, panel, size, run_columns, gap), size, panel)


def _skip_unread(window: Window, inputs: int, outputs: int) -> tuple[Window, int, range]:
    """Drops the taps that meet only padding, and the inputs that no tap meets.

    Returns the window that is left, its first tap, and the inputs that it slides over.
    """
    _, stride, dilation, before, _ = window
    first = max(ceil_div(before - (outputs - 1) * stride, dilation), 0)
    size = max(min(ceil_div(inputs + before, dilation), window.size) - first, 0)
    before -= first * dilation
    step = stride if size == 1 and before <= 0 else 1
    rest = Window(size, stride // step, dilation, max(before, 0))
    return rest, first, range(min(max(-before, 0), inputs), inputs, step)


class Gemm:
    """Applies a layer to at most `band` rows of the target at a time."""

    def __init__(
        self,
        emit: Emitter,
        layer: Layer,
        source: Image,
        target: Image,
        band: int,
        *,
        packed: Packed | None = None,
    ) -> None:
        m = machine(emit.isa)
        rows, row, ys = _skip_unread(layer.rows, source.height, target.height)
        columns, column, xs = _skip_unread(layer.columns, source.width, target.width)
        taps = layer.strides.from_tap(row, column)
        layer = self._layer = layer._replace(rows=rows, columns=columns, strides=taps)
        self._source, self._target = source.every(ys, xs), target
        count = target.batch * target.height * target.width
        kernel = packed.kernel if packed else _kernel_for(layer, m, count)
        self._staging = self._stage(
            emit, band, reads_int8=kernel == amx.KERNEL and layer.taps == 1 and not packed
        )
        source = self._source
        row_step = source.row_stride * rows.stride
        steps = row_step, source.pixel_stride * columns.stride if target.width > 1 else row_step

        if source.width == 1:  # A column's taps may adjoin as a row's do.
            layer, source = layer.transposed(), source.transposed()
        down, across = layer.rows, layer.columns
        input_size = layer.inputs * m.element_size(source.format)
        joined = across.dilation == 1 and source.pixel_stride == input_size
        run_columns = max(across.size, 1) if joined else 1
        is_small = filter_size(layer, m) <= _SMALL_FILTER
        strip = 48 if is_small else 96
        self._scratch: tuple[Ref | None, ...] = ()
        if kernel != amx.KERNEL:
            packed = packed or _pack(emit, layer, kernel, run_columns)
        elif not packed and (
            in_place := amx.strip_in_place(layer, run_columns, source, steps, target.width)
        ):
            packed = _pack(emit, layer, kernel, run_columns, in_place=True)
            strip, self._scratch = in_place, (None,)
        else:
            packed, strip = packed or _pack(emit, layer, kernel, run_columns), amx.STRIP
            self._scratch = (emit.scratch(strip * (packed.output_size + 2 * AMX_STEP)),)
        self._packed = packed
        self._scales = layer.scale_table(emit)
        self.panel = packed.panel
        self.panels = layer.groups * ceil_div(layer.outputs, packed.panel)

        # Scratch with room for whole vectors spares the epilogue a partial one.
        roomy = (target.period and not target.channels % m.lanes) or target.group_stride
        self._params = params(
            "nk_gemm_params",
            width=target.width,
            outputs=m.padded(layer.outputs) if roomy else layer.outputs,
            output_size=packed.output_size,
            run_rows=down.size if layer.inputs else 0,
            run_columns=across.size // run_columns,
            run_length=layer.inputs * run_columns,
            input_strides=steps,
            run_strides=(source.row_stride * down.dilation, source.pixel_stride * across.dilation),
            input_group_stride=source.group_stride or input_size,
            output_group_stride=target.group_stride
            or layer.outputs * m.element_size(target.format),
            filter_zero_point=layer.zero_point,
            prefetches=not is_small,
            strip=strip,
            input_format=source.format,
            epilogue=layer.epilogue(target),
        )

    def _stage(self, emit: Emitter, band: int, *, reads_int8: bool) -> Staging | None:
        """Packs A if the source needs padding or converting: the GEMM then reads a band instead."""
        source, rows, columns = self._source, self._layer.rows, self._layer.columns
        height, width = reach(rows, self._target.height), reach(columns, self._target.width)
        padded = rows.before or columns.before or height > source.height or width > source.width
        if not padded and (source.format != Format.INT8 or reads_int8):
            return None
        format = Format.OPERAND if source.quantized else Format.FLOAT32
        shape = height, width, source.channels
        self._source = in_scratch(emit, format, source.zero_point, shape, reach(rows, band))
        return Staging(source, self._source, rows.before, columns.before)

    def calls(self, image: Int, pixels: Span, panels: Span | None = None) -> Calls:
        """For these pixels of the target, and these panels or all."""
        packed, panels = self._packed, panels or Span(0, self.panels)
        rows = pixels.in_units(self._target.width)
        inputs = inputs_of(self._layer.rows, rows)
        args = (
            self._source.origin(image, inputs.start),
            packed.ref.plus(image * packed.image_stride),
            self._scales,
            self._layer.residual_origin(image),
            self._target.origin(image, rows.start, panels.start * self.panel),
            *self._scratch,
        )
        call = KernelCall(packed.kernel, self._params, args, pixels, panels)
        return [call] if self._staging is None else [self._staging.call(image, inputs), call]

    def first_channel(self, panel: Int) -> Int:
        """The first output channel of a panel. One past the last panel gives their number."""
        outputs, in_group = self._layer.outputs, self.panels // self._layer.groups
        if self._layer.groups == 1:
            return minimum(panel * self.panel, outputs)
        return panel // in_group * outputs + panel % in_group * self.panel
