"""What a GPU step holds. `csrc/cuda/program_format.h` says how it runs.

A reference here is to the GPU's arena, scratch or constants, or to pinned memory. Only
`Transfer.host` is to the CPU's memory.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from nnapi_shim._kernel_names import GPU_PREFIX
from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Origin
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.primitives import Work


class Kernel(NamedTuple):
    name: str
    source: str  # A translation unit, which includes files of `devices/cuda/kernels` alone.

    @property
    def entry_point(self) -> str:
        return GPU_PREFIX + self.name


class Launch(NamedTuple):
    kernel: Kernel
    args: tuple[Ref | None, ...]
    blocks: int
    threads: int
    shared_bytes: int
    cluster_blocks: int
    copies_whole: bool = False  # All of its first argument's buffer, to all of its second's.


class NodeLaunches(NamedTuple):
    """The launches that compute one canonical node: what a profile times."""

    origin: Origin
    launches: Sequence[Launch]
    work: Work


class Transfer(NamedTuple):
    host: Ref
    pinned: Ref
    place: Ref
    size: int
    # The number of an extent, and the bytes for each of its units, if fewer than `size` may move.
    share: tuple[int, int] | None = None
    launch: Launch | None = None  # Moves it, and its neighbours, between `pinned` and `place`.

    @property
    def is_whole(self) -> bool:
        """Whether the caller's tensor could stand in for the buffer."""
        return self.share is None and self.size == self.place.buffer.size


class Program(NamedTuple):
    """Its parts run in this order."""

    uploads: Sequence[Transfer]
    body: Sequence[NodeLaunches]
    downloads: Sequence[Transfer]
    statuses: Sequence[tuple[Origin, Ref]]  # Each word with which a node can fail the run.

    @property
    def launches(self) -> list[Launch]:
        """Those of the body, and then those of the transfers."""
        moves = dict.fromkeys(each.launch for each in (*self.uploads, *self.downloads))
        return [*(each for node in self.body for each in node.launches), *filter(None, moves)]


class GpuGraph(NamedTuple):
    origin: Origin
    program: Program
    cubins: Mapping[Kernel, bytes]

    @property
    def refs(self) -> tuple[Ref, ...]:
        """The host's ends of the transfers."""
        return tuple(each.host for each in (*self.program.uploads, *self.program.downloads))
