"""The GEMV of a few rows with a recurrent layer's weights."""

from typing import Any

from nnapi_shim._ffi import ffi
from nnapi_shim._record import NamedTuple
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.tiling import Cost, Grid, Tile, Tileable
from nnapi_shim.graph import Node, Tensor
from nnapi_shim.numerics.recurrence import Arithmetic, DynamicRange, FixedPoint
from nnapi_shim.numerics.rounding import round_up
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.plan.steps import Calls, KernelCall, params
from nnapi_shim.primitives.recurrent import Gates

_MACS_PER_CYCLE = 8


class _GateFormat(NamedTuple):
    """A weight format whose panels interleave the gates, so that a tile finishes whole units."""

    packer: str
    depth: int  # K is padded to a multiple of this.
    gemv: str
    pack_a: str | None = None


# By the kind of arithmetic.
_FORMATS = {
    type(None): _GateFormat("pack_gates_f32", 1, "gates_f32"),
    DynamicRange: _GateFormat("pack_gates_i8", 2, "gates_dynamic", "pack_a_gates_f32"),
    FixedPoint: _GateFormat("pack_gates_i8", 2, "gates_fixed", "pack_a_gates_i8"),
}


class Rows(NamedTuple):
    """Where the first row of a matrix lies, and how many elements later the next one does."""

    ref: Ref
    stride: int


def rows_of(emit: Emitter, tensor: Tensor) -> Rows:
    return Rows(emit.ref(tensor), tensor.shape[-1])


class GateProduct:
    """Packed weights and how to multiply by them. `finish` holds fields of nk_gates_params."""

    def __init__(
        self, emit: Emitter, weights: Tensor, bias: Tensor, arithmetic: Arithmetic, **finish: Any
    ) -> None:
        gates, self.units, depth = weights.shape
        shape = {"gates": gates, "units": self.units, "depth": depth}
        self._emit, self._cycles = emit, weights.size / _MACS_PER_CYCLE
        self._fields: dict[str, Any] = {"shape": shape, "clip": float("inf")} | finish
        if arithmetic is not None:
            self._fields |= arithmetic._asdict()
        format = self._format = _FORMATS[type(arithmetic)]
        depth = round_up(depth, format.depth)
        self._row_bytes = ffi.sizeof("nk_packed_row") + 2 * depth

        panel = emit.kernel(self._format.gemv).tile_channels
        size = gates * round_up(self.units, panel) * depth * weights.dtype.itemsize
        packed = emit.prepare(
            format.packer, params("nk_gates_shape", **shape), [weights], size, channels=self.units
        )
        self._constants = emit.refs([packed, bias])

    def work(
        self, rows: int, x: Rows, addend: Rows | None, output: Rows, descending: bool = False
    ) -> Tileable:
        """Its channels are units."""
        fields = params(
            "nk_gates_params",
            input_stride=x.stride,
            addend_stride=addend.stride if addend else 0,
            output_stride=output.stride,
            descending=descending,
            **self._fields,
        )
        rest = (*self._constants, addend.ref if addend else None, output.ref)

        def calls(tile: Tile) -> Calls:
            packing: Calls = []
            source = x.ref
            if self._format.pack_a:
                rows_of_a = self._emit.scratch(tile.max_rows * self._row_bytes)
                source = rows_of_a.plus(-tile.rows.start * self._row_bytes)
                packing.append(KernelCall(self._format.pack_a, fields, (x.ref, source), tile.rows))
            product = KernelCall(
                self._format.gemv, fields, (source, *rest), tile.rows, tile.channels
            )
            return [*packing, product]

        kernel = self._emit.kernel(self._format.gemv)
        grid = Grid(rows, self.units, 1, kernel.tile_channels, channel_major=True)
        return Tileable(grid, Cost(rows * self._cycles, weight_stationary=True), calls)


@emits(Gates)
def _gates(emit: Emitter, node: Node[Gates]) -> Tileable:
    x, weights, bias, addend = node.inputs
    product = GateProduct(emit, weights, bias, node.op.arithmetic)
    operands = rows_of(emit, x), None if addend.omitted else rows_of(emit, addend)
    work = product.work(x.size // x.shape[-1], *operands, rows_of(emit, node.output))
    return work.clipped(emit.share(node.output))
