"""The bytes that steps read and write, before they have an address."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from nnapi_shim._enums import Space
from nnapi_shim._native import Blob
from nnapi_shim.graph import Tensor


@dataclass(frozen=True, eq=False)
class Buffer:
    """Arena and scratch buffers live from the first step that names them to the last.

    One that carries a value around a loop must therefore be named before the loop too.
    """

    space: Space
    size: int
    index: int = 0  # Of an input or an output.
    data: Tensor | Blob | None = None  # Of a constant. A tensor is copied when the plan is encoded.


class Ref(NamedTuple):
    """The byte `offset + iteration * stride` of a buffer, in the innermost Repeat's iteration."""

    buffer: Buffer
    offset: int = 0
    stride: int = 0

    def plus(self, offset: int, stride: int = 0) -> Ref:
        return Ref(self.buffer, self.offset + offset, self.stride + stride)
