"""What a device makes of a graph: steps of kernel calls on buffers that have no address yet.

`csrc/runtime/plan_format.h` says how each kind of step runs.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from nnapi_shim._enums import Isa, Space
from nnapi_shim._ffi import ffi
from nnapi_shim._native import Blob
from nnapi_shim.graph import Array

if TYPE_CHECKING:
    from nnapi_shim.devices.cuda.source import Kernel
    from nnapi_shim.devices.gpu_steps import Program


@dataclass(frozen=True, eq=False)
class Buffer:
    """Arena and scratch buffers live from the first step that names them to the last.

    One that carries a value around a loop must therefore be named before the loop too.
    """

    space: Space
    size: int
    index: int = 0  # Of an input or an output.
    data: Array | Blob | None = None  # Of a constant. An array is bytes that no plan holds yet.


class Ref(NamedTuple):
    """The byte `offset + iteration * stride` of a buffer, in the innermost Repeat's iteration."""

    buffer: Buffer
    offset: int = 0
    stride: int = 0

    def plus(self, offset: int, stride: int = 0) -> Ref:
        return Ref(self.buffer, self.offset + offset, self.stride + stride)


class KernelCall(NamedTuple):
    kernel: str
    params: bytes
    args: tuple[Ref | None, ...]
    rows: range = range(1)
    channels: range = range(1)


def params(struct: str, **fields: Any) -> bytes:
    """The bytes of a struct from a `kernels_c/*/params.h`. Fields left out are zero."""
    return bytes(ffi.buffer(ffi.new(f"{struct}*", fields)))


class Tiles(NamedTuple):
    """Independent tiles, each a list of calls that one thread makes in order."""

    label: str
    tiles: Sequence[Sequence[KernelCall]]


@dataclass(frozen=True)
class Repeat:
    label: str
    count: int
    body: Sequence[Step]


class Branch(NamedTuple):
    label: str
    condition: Ref
    body: Sequence[Step]
    other: Sequence[Step]


class Loop(NamedTuple):
    label: str
    condition: Ref
    body: Sequence[Step]  # Computes the condition.
    other: Sequence[Step]


class GpuGraph(NamedTuple):
    label: str
    program: Program
    cubins: Mapping[Kernel, bytes]

    @property
    def refs(self) -> tuple[Ref, ...]:
        """The host's ends of the transfers."""
        return tuple(each.host for each in (*self.program.uploads, *self.program.downloads))


Step = Tiles | GpuGraph | Repeat | Branch | Loop


class Work(NamedTuple):
    """The fields of a `shim_work`."""

    float_macs: int = 0
    integer_macs: int = 0
    bytes: int = 0


class Section(NamedTuple):
    """The steps that compute one canonical node: what a profile times."""

    label: str
    steps: Sequence[Step]
    work: Work


class Schedule(NamedTuple):
    steps: Sequence[Step]
    isa: Isa
    threads: int
    sections: Sequence[Section] = ()  # Of the same steps, in order.
