"""The extents of a plan for bounds, and the tables from which C computes them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from nnapi_shim._enums import Opcode, Space
from nnapi_shim._ffi import ffi
from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Shape, Tensor
from nnapi_shim.graph.extents import Extent, Sizes, extents_of, factors_of, scale_of
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.indices import Index, Share, Variable

MAX_EXTENTS: int = ffi.integer_const("SHIM_MAX_EXTENTS")
_BYTES = ffi.sizeof("int32_t")


class Extents:
    """Numbers the extents as steps come to need them."""

    def __init__(
        self, sizes: Mapping[Tensor, Sizes], inputs: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> None:
        """`sizes` has every port that an extent decides, and whichever other tensors are known."""
        self._sizes, self._inputs, self.outputs = sizes, inputs, outputs
        self._numbers: dict[Hashable, int] = {}  # By formula, whatever the bound.
        self._values: list[tuple[Extent, Index]] = []
        self._buffer = Buffer(Space.EXTENTS, MAX_EXTENTS * _BYTES)

    def number(self, extent: Extent) -> int:
        formula = extent.input, extent.axis, extent.offset, extent.divisor
        if formula not in self._numbers:
            number = self._numbers[formula] = len(self._values)
            self._values.append((extent, Index(Variable(Opcode.EXTENT, number, 0))))
        return self._numbers[formula]

    def value(self, extent: Extent) -> Index:
        return self._values[self.number(extent)][1]

    def ref(self, extent: Extent) -> Ref:
        """Of an int32."""
        return Ref(self._buffer, self.number(extent) * _BYTES)

    def share(self, tensor: Tensor) -> Share | None:
        """The part of a tensor after which there is only padding."""
        first, *_ = factors_of(*self._sizes.get(tensor, ())) or (1,)
        return Share(self.value(first), first.bound) if isinstance(first, Extent) else None

    def tables(self) -> dict[str, list[tuple[Any, ...]]]:
        """The rows of each kind, by the name of their struct."""
        inputs = [
            ((port, axis), (n.input, n.axis), n.offset, n.low, n.bound, n.sizes.step)
            for port, x in enumerate(self._inputs)
            for axis, size in enumerate(self._sizes.get(x, ()))
            for n in extents_of(size)
        ]
        outputs = [
            ((port, axis), 0 if k else scale_of(size), self.number(n))
            for port, y in enumerate(self.outputs)
            for axis, size in enumerate(self._sizes.get(y, ()))
            for k, n in enumerate(extents_of(size))
        ]
        extents = [
            ((0, 0), n.bound, 0) if n.is_counted else ((n.input, n.axis), n.offset, n.divisor)
            for n, _ in self._values
        ]
        return {"extent": extents, "open_input": inputs, "open_output": outputs}


class Link(NamedTuple):
    """Two axes of inputs, each an input's number and an axis, that a plan takes to go together."""

    axis: tuple[int, int]
    leader: tuple[int, int]
    offset: int  # By which the first is longer.

    def holds(self, inputs: Sequence[Shape]) -> bool:
        own, other = (inputs[port][axis] for port, axis in (self.axis, self.leader))
        return own == other + self.offset


def links_of(image: bytes) -> list[Link]:
    start = ffi.from_buffer(image)
    header = ffi.cast("shim_plan_header*", start)
    axes = ffi.cast("shim_open_input*", start + header.open_inputs)[0 : header.open_input_count]
    return [
        Link((each.axis.port, each.axis.axis), (each.equals.port, each.equals.axis), each.offset)
        for each in axes
    ]
