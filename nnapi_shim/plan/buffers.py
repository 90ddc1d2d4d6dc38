"""The bytes that steps read and write, before they have an address."""

from __future__ import annotations

from nnapi_shim._enums import Space
from nnapi_shim._native import Blob
from nnapi_shim._record import NamedTuple, Record
from nnapi_shim.graph import Tensor
from nnapi_shim.plan.indices import Index, Int


class Buffer(Record, eq=False):
    """Arena and scratch buffers are live from the first step that names them to the last.

    One that carries a value around a loop must therefore be named before the loop too.
    """

    space: Space
    size: int
    index: int = 0  # Of an input or an output.
    data: Tensor | Blob | None = None  # Of a constant. A tensor is copied when the plan is encoded.


class Ref(NamedTuple):
    """A byte of a buffer."""

    buffer: Buffer
    offset: Int = 0

    def plus(self, offset: Int) -> Ref:
        return self if offset == 0 else Ref(self.buffer, self.offset + offset)

    @property
    def fixed_offset(self) -> int:
        """Of a reference that is the same in every tile and iteration."""
        assert not isinstance(self.offset, Index)
        return self.offset
