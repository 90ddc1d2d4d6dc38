"""What a device makes of a graph: steps of kernel calls on buffers that have no address yet.

`csrc/runtime/plan_format.h` says how each kind of step runs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from nnapi_shim._enums import Isa
from nnapi_shim._ffi import ffi
from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Origin
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.plan.gpu_steps import GpuGraph
from nnapi_shim.plan.indices import Index, Int, Span, Variable
from nnapi_shim.primitives import Work

if TYPE_CHECKING:
    from nnapi_shim.plan.extents import Extents


class KernelCall(NamedTuple):
    kernel: str
    params: bytes
    args: tuple[Ref | None, ...]
    rows: Span = Span(0, 1)
    channels: Span = Span(0, 1)


class For(NamedTuple):
    counter: Variable
    span: Span
    body: Calls


class Guard(NamedTuple):
    amount: Index  # The body runs if this is positive.
    body: Calls


Calls = list[KernelCall | For | Guard]  # What one thread does, in order.


def for_each(span: Span, body: Callable[[Int], Calls]) -> Calls:
    if span.size == 1:
        return body(span.start)
    counter = Variable()
    return [For(counter, span, body(Index(counter)))]


def if_positive(amount: Int, body: Calls) -> Calls:
    if isinstance(amount, Index):
        return [Guard(amount, body)]
    return body if amount > 0 else []


def kernel_calls(calls: Calls) -> list[KernelCall]:
    found = []
    for each in calls:
        found += [each] if isinstance(each, KernelCall) else kernel_calls(each.body)
    return found


def params(struct: str, **fields: Any) -> bytes:
    """The bytes of a struct from a `kernels_c/*/params.h`. Fields left out are zero."""
    return bytes(ffi.buffer(ffi.new(f"{struct}*", fields)))


class Copy(NamedTuple):
    source: Ref
    target: Ref
    size: int


class Tiles(NamedTuple):
    """Independent tiles. Each makes the same calls, whose ranges and references depend on TILE."""

    origin: Origin
    tiles: int
    calls: Calls
    copy: Copy | None = None  # Set if the step is one call of (source, target) that does just this.


class Repeat(NamedTuple):
    origin: Origin
    iterations: Int
    body: Sequence[Step]  # Its references, but no range, may depend on ITERATION.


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
    is_timed: bool = True


Step = Tiles | GpuGraph | Repeat | Branch | Loop


class Section(NamedTuple):
    """The steps that compute one canonical node: what a profile times."""

    origin: Origin
    steps: Sequence[Step]
    work: Work


class StepList(NamedTuple):
    """A whole plan, before buffer assignment and encoding."""

    steps: Sequence[Step]
    isa: Isa
    threads: int
    sections: Sequence[Section] = ()  # Of the same steps, in order.
    extents: Extents | None = None
