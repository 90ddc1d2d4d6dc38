"""What a GPU step holds. `csrc/cuda/program_format.h` says how it runs.

A reference here is to the GPU's arena or constants, or to pinned memory. Only `Transfer.host` is
to the CPU's memory.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nnapi_shim._kernel_names import GPU_PREFIX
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
    has_launch: bool  # Whether one of `before` or `after` moves it between `pinned` and `place`.


class Program(NamedTuple):
    """Its parts run in this order."""

    uploads: Sequence[Transfer]
    before: Sequence[Launch]
    body: Sequence[NodeLaunches]
    after: Sequence[Launch]
    downloads: Sequence[Transfer]
    statuses: Sequence[tuple[Origin, Ref]]  # Each word with which a node can fail the run.

    @property
    def launches(self) -> list[Launch]:
        return [*self.before, *(each for node in self.body for each in node.launches), *self.after]


class GpuGraph(NamedTuple):
    origin: Origin
    program: Program
    cubins: Mapping[Kernel, bytes]

    @property
    def refs(self) -> tuple[Ref, ...]:
        """The host's ends of the transfers."""
        return tuple(each.host for each in (*self.program.uploads, *self.program.downloads))
