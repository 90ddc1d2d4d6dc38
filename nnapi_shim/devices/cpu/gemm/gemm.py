"""Calls of the GEMM microkernels, which apply any filter but a depthwise one.

A convolution is an implicit GEMM: M is the pixels, N the outputs, and K the taps times the inputs.
"""

from collections.abc import Callable

from nnapi_shim._enums import Format
from nnapi_shim._ffi import ffi
from nnapi_shim._record import NamedTuple
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.gemm import amx, formats
from nnapi_shim.devices.cpu.gemm.formats import WeightFormat
from nnapi_shim.devices.cpu.gemm.images import Image, PackA, in_scratch
from nnapi_shim.devices.cpu.gemm.layers import Layer
from nnapi_shim.devices.cpu.gemm.machine import AMX_STEP, SMALL_FILTER, Machine, machine
from nnapi_shim.graph import Element
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.plan.indices import Int, Span, minimum
from nnapi_shim.plan.steps import Calls, KernelCall, for_each, params
from nnapi_shim.primitives import Window

_BLOCKWISE_STRIP: int = ffi.integer_const("NK_MAX_BLOCKWISE_STRIP")


class Packed(NamedTuple):
    format: WeightFormat
    ref: Ref
    output_size: int
    image_stride: int = 0  # If each image has a filter of its own.


def reach(window: Window, outputs: int) -> int:
    """The inputs, padding included, that this many neighbouring outputs read."""
    return (outputs - 1) * window.stride + max(window.span, 1)


def inputs_of(window: Window, outputs: Span) -> Span:
    """The inputs that some outputs read, counted from the start of the padding."""
    start, stop = outputs.times(window.stride)
    return Span(start, stop - window.stride + reach(window, 1))


def register_tile(emit: Emitter, layer: Layer, pixels: int) -> tuple[int, int]:
    """MR and NR of the kernel for so many pixels."""
    kernel = emit.kernel(formats.choose(layer, machine(emit.isa), pixels).kernel(layer, pixels))
    return kernel.tile_rows, kernel.tile_channels


def filter_size(layer: Layer, m: Machine) -> int:
    """Roughly the bytes of the filter that the GEMM reads."""
    words = ceil_div(layer.columns.size * layer.inputs, m.depth if layer.quantized else 1)
    return 4 * layer.channels * layer.rows.size * words


def pixel_cycles(layer: Layer, m: Machine) -> float:
    if formats.is_thin(layer, m):
        return 5 + layer.taps * m.vectors(layer.inputs) * layer.outputs / 2
    products = m.vectors(layer.outputs) * filter_size(layer, m) / (4 * layer.outputs)
    return products / (8 if amx.suits(layer, m) else 2) + layer.finishing_cycles(m)


def pack(
    emit: Emitter,
    layer: Layer,
    format: WeightFormat,
    run_columns: int = 1,
    *,
    in_place: bool = False,
) -> Packed:
    """`in_place` is for AMX without im2col, which reads every run in whole steps."""
    runs, length = layer.taps // run_columns, run_columns * layer.inputs
    gap = -length % format.step // format.depth if in_place and runs > 1 else 0
    size = format.output_size(runs, length + gap * format.depth, layer.block_size)
    stored = layer._replace(weights=format.source(layer.weights) or layer.weights)
    nr = emit.kernel(format.gemv or format.gemm).tile_channels
    ref = stored.pack(emit, format.packer, nr, size, run_columns, gap, format.scales(stored))
    return Packed(format, ref, size)


class _Unpacking:
    """Runs a GEMM a few panels at a time, each time after widening those into scratch."""

    def __init__(self, emit: Emitter, packed: Packed, outputs: int, nr: int) -> None:
        m, format, self._packed = machine(emit.isa), packed.format, packed
        bits = 32 if format.activations is Element.FLOAT32 else 32 // m.depth
        self.output_size = 4 + (packed.output_size - format.header_size) * bits // format.bits
        self._panel_size = nr * self.output_size
        self._count = min(max(m.cache // 4 // self._panel_size, 1), ceil_div(outputs, nr))
        self._scratch = emit.scratch(self._count * self._panel_size)
        sizes = {"packed_size": packed.output_size, "output_size": self.output_size}
        self._params = params("nk_unpack_params", outputs=outputs, nr=nr, **sizes)

    def calls(self, panels: Span, multiply: Callable[[Ref, Span], KernelCall]) -> Calls:
        def block_calls(number: Int) -> Calls:
            first = panels.start + number * self._count
            some = Span(first, minimum(first + self._count, panels.stop))
            weights = self._scratch.plus(-first * self._panel_size)
            kernel, args = str(self._packed.format.unpacker), (self._packed.ref, weights)
            return [
                KernelCall(kernel, self._params, args, Span(0, 1), some),
                multiply(weights, some),
            ]

        return for_each(Span(0, panels.size).in_units(self._count), block_calls)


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
        count = target.pixel_count
        format = packed.format if packed else formats.choose(layer, m, count)
        kernel = self._kernel = format.kernel(layer, count)
        unpacks = format.unpacker is not None and kernel != format.gemv
        if unpacks:  # The packed biases allow for the zero point.
            self._source = self._source._replace(zero_point=0)
        im2col_converts = kernel == amx.KERNEL and layer.taps == 1 and not packed
        self._pack_a = self._pack_band(
            emit, band, reads_int8=im2col_converts or kernel == format.gemv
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
        # While the filter stays in the cache, the output is best written in order.
        strip = 48 if filter_size(layer, m) <= SMALL_FILTER else 96
        if format.is_blockwise:
            strip = _BLOCKWISE_STRIP
        in_place = None
        if kernel == amx.KERNEL and not packed:
            in_place = amx.strip_in_place(layer, run_columns, source, steps, target.width)
        packed = packed or pack(emit, layer, format, run_columns, in_place=bool(in_place))
        self._packed, self._scales = packed, layer.scale_table(emit)
        self.panel = emit.kernel(kernel).tile_channels
        self.panels = layer.groups * ceil_div(layer.outputs, self.panel)
        self._unpacking = _Unpacking(emit, packed, layer.outputs, self.panel) if unpacks else None
        output_size = (self._unpacking or packed).output_size

        self._more_args: tuple[Ref | None, ...] = ()
        if kernel == amx.KERNEL:
            strip = in_place or amx.STRIP
            im2col = None if in_place else emit.scratch(strip * (output_size + 2 * AMX_STEP))
            self._more_args = (im2col,)
        if layer.dequantization is not None:
            row_scales, bias, _ = layer.dequantization
            weight_sums = packed.ref.plus(m.padded(layer.outputs) * packed.output_size)
            self._more_args = (*(self._more_args or [None]), row_scales, weight_sums, bias)

        # Scratch with room for whole vectors spares the epilogue a partial one.
        roomy = (target.period and not target.channels % m.lanes) or target.group_stride
        self._params = params(
            "nk_gemm_params",
            width=target.width,
            outputs=m.padded(layer.outputs) if roomy else layer.outputs,
            output_size=output_size,
            run_rows=down.size if layer.inputs else 0,
            run_columns=across.size // run_columns,
            run_length=layer.inputs * run_columns,
            input_strides=steps,
            run_strides=(source.row_stride * down.dilation, source.pixel_stride * across.dilation),
            input_group_stride=source.group_stride or input_size,
            output_group_stride=target.group_stride
            or layer.outputs * m.element_size(target.format),
            filter_zero_point=layer.weights.type.zero_point,
            prefetches=filter_size(layer, m) > m.max_unprefetched_filter,
            strip=strip,
            input_format=source.format,
            epilogue=layer.epilogue(target),
            block_size=layer.block_size,
        )

    def _pack_band(self, emit: Emitter, band: int, *, reads_int8: bool) -> PackA | None:
        """Packs A if the source needs padding or converting: the GEMM then reads a band instead."""
        source, rows, columns = self._source, self._layer.rows, self._layer.columns
        height, width = reach(rows, self._target.height), reach(columns, self._target.width)
        padded = rows.before or columns.before or height > source.height or width > source.width
        scale, _, extremes = self._layer.dequantization or (None, None, None)
        quantizing = (extremes, scale) if extremes and scale else None
        if not (padded or quantizing or (source.format == Format.INT8 and not reads_int8)):
            return None
        format = Format.OPERAND if self._layer.quantized else Format.FLOAT32
        shape = height, width, source.channels
        self._source = in_scratch(emit, format, source.zero_point, shape, reach(rows, band))
        return PackA(source, self._source, rows.before, columns.before, quantizing=quantizing)

    def calls(self, image: Int, pixels: Span, panels: Span | None = None) -> Calls:
        """For these pixels of the target, and these panels or all."""
        packed, panels = self._packed, panels or Span(0, self.panels)
        rows = pixels.in_units(self._target.width)
        inputs = inputs_of(self._layer.rows, rows)
        source = self._source.origin(image, inputs.start)
        target = self._target.origin(image, rows.start, panels.start * self.panel)
        rest = self._scales, self._layer.residual_origin(image), target, *self._more_args

        def multiply(weights: Ref, some: Span) -> KernelCall:
            return KernelCall(self._kernel, self._params, (source, weights, *rest), pixels, some)

        calls: Calls = [] if self._pack_a is None else [self._pack_a.call(image, inputs)]
        if self._unpacking is not None:
            return calls + self._unpacking.calls(panels, multiply)
        return [*calls, multiply(packed.ref.plus(image * packed.image_stride), panels)]

    def first_channel(self, panel: Int) -> Int:
        """The first output channel of a panel. One past the last panel gives their number."""
        outputs, in_group = self._layer.outputs, self.panels // self._layer.groups
        if self._layer.groups == 1:
            return minimum(panel * self.panel, outputs)
        return panel // in_group * outputs + panel % in_group * self.panel
