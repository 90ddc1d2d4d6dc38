"""What a device makes of a graph: steps of kernel calls on buffers that have no address yet.

`csrc/runtime/plan_format.h` says how each kind of step runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from nnapi_shim._enums import Isa
from nnapi_shim._ffi import ffi
from nnapi_shim.graph import Origin
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.plan.gpu_steps import GpuGraph
from nnapi_shim.primitives import Work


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

    origin: Origin
    tiles: Sequence[Sequence[KernelCall]]


@dataclass(frozen=True)
class Repeat:
    origin: Origin
    count: int
    body: Sequence[Step]


class Branch(NamedTuple):
    origin: Origin
    condition: Ref
    body: Sequence[Step]
    other: Sequence[Step]


class Loop(NamedTuple):
    origin: Origin
    condition: Ref
    body: Sequence[Step]  # Computes the condition.
    other: Sequence[Step]


Step = Tiles | GpuGraph | Repeat | Branch | Loop


class Section(NamedTuple):
    """The steps that compute one canonical node: what a profile times."""

    origin: Origin
    steps: Sequence[Step]
    work: Work


class Schedule(NamedTuple):
    steps: Sequence[Step]
    isa: Isa
    threads: int
    sections: Sequence[Section] = ()  # Of the same steps, in order.
