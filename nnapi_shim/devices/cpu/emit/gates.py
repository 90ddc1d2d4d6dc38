"""The product of a few rows with a recurrent layer's weights."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from nnapi_shim._ffi import ffi
from nnapi_shim.devices.cpu.emitter import Emitter, emits, split
from nnapi_shim.graph import Node, Tensor
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.plan.steps import KernelCall, params
from nnapi_shim.primitives.recurrent import Arithmetic, DynamicRange, FixedPoint, Gates

_MACS_PER_CYCLE = 8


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
        self._kernel, self._staging, packing = "gates_f32", None, "pack_gates_f32"
        if isinstance(arithmetic, DynamicRange):
            self._kernel, self._staging = "gates_dynamic", "stage_rows_f32"
        elif isinstance(arithmetic, FixedPoint):
            self._kernel, self._staging = "gates_fixed", "stage_rows_i8"
        if arithmetic is not None:
            self._fields |= arithmetic._asdict()
            packing, depth = "pack_gates_i8", depth + depth % 2
        self._staged_bytes = ffi.sizeof("nk_staged_row") + 2 * depth

        panel = emit.kernel(self._kernel).tile_channels
        size = gates * (self.units + -self.units % panel) * depth * weights.dtype.itemsize
        packed = emit.prepare(
            packing, params("nk_gates_shape", **shape), [weights], size, channels=self.units
        )
        self._constants = emit.refs([packed, bias])

    def shares(self, rows: int) -> Iterator[tuple[range, range]]:
        """Rows and units for each tile.

        No thread gets two, and units are split first, so that each keeps its weights in its cache.
        """
        kernel = self._emit.kernel(self._kernel)
        count = min(self._emit.tile_count(rows * self._cycles), self._emit.threads)
        slices = split(self.units, count, kernel.tile_channels)
        for units in slices:
            yield from ((band, units) for band in split(rows, count // len(slices)))

    def calls(
        self,
        x: Rows,
        addend: Rows | None,
        output: Rows,
        share: tuple[range, range],
        descending: bool = False,
    ) -> list[KernelCall]:
        rows, units = share
        fields = params(
            "nk_gates_params",
            input_stride=x.stride,
            addend_stride=addend.stride if addend else 0,
            output_stride=output.stride,
            descending=descending,
            **self._fields,
        )
        calls, source = [], x.ref
        if self._staging:
            staged = self._emit.scratch(len(rows) * self._staged_bytes)
            source = staged.plus(-rows.start * self._staged_bytes)
            calls.append(KernelCall(self._staging, fields, (x.ref, source), rows))
        args = (source, *self._constants, addend.ref if addend else None, output.ref)
        return [*calls, KernelCall(self._kernel, fields, args, rows, units)]


@emits(Gates)
def _gates(emit: Emitter, node: Node[Gates]) -> None:
    x, weights, bias, addend = node.inputs
    product = GateProduct(emit, weights, bias, node.op.arithmetic)
    operands = rows_of(emit, x), None if addend.omitted else rows_of(emit, addend)
    shares = product.shares(x.size // x.shape[-1])
    emit.run_tiles([product.calls(*operands, rows_of(emit, node.output), s) for s in shares])
