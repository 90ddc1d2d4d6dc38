"""Launches of `kernels/map.cu`: chains of element-wise producers that have no anchor.

A chain may end in an update, which writes only its box. Small chains share a launch.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from nnapi_shim.devices.cuda.access import Access
from nnapi_shim.devices.cuda.emitter import THREADS, VECTOR_BYTES, Emitter, emits
from nnapi_shim.devices.cuda.source import Defines
from nnapi_shim.devices.cuda.thread_groups import WARP
from nnapi_shim.graph import Graph, Node, Origin, Tensor
from nnapi_shim.graph.strides import contiguous_strides, merge_axes
from nnapi_shim.numerics.rounding import ceil_div, round_up
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.fixed_point import RescaleSums
from nnapi_shim.primitives.movement import DynamicUpdateSlice
from nnapi_shim.primitives.region import Fused, Nodes, Region
from nnapi_shim.primitives.storage import Convert, Reshape, StridedCopy

# The inlined nodes of a launch read no more than this, which leaves parameters for the kernel.
MAX_INPUTS = 48
_MAX_CHAINS = 8
_MANY_ELEMENTS = 2**20
_FEW_ELEMENTS = 2**18  # A launch takes longer to start than to compute so many.
_TABULATED = Convert | RescaleSums  # Their expressions read a table beside their inputs.

Chain = Sequence[Node[Any]]


class Parts(NamedTuple):
    """What `kernels/map.cuh` needs."""

    items: int
    defines: Defines


class Maps(Fused):
    """Regions without an anchor, of which none reads another's result."""

    regions: Nodes

    def inner_nodes(self) -> Nodes:
        return self.regions


def fits_one_launch(nodes: Iterable[Node[Any]]) -> bool:
    return sum(len(n.inputs) + isinstance(n.op, _TABULATED) for n in nodes) <= MAX_INPUTS


def run_width(tensor: Tensor, adjoining: int) -> int:
    """How many of these elements a thread should take: a whole vector, if enough threads remain."""
    fills_gpu = tensor.size >= _MANY_ELEMENTS
    return math.gcd(adjoining, max(VECTOR_BYTES // tensor.dtype.itemsize, 4) if fills_gpu else 4)


def _copies_nothing(node: Node[Any]) -> bool:
    """Whether the result lies in the input as it is, and as aligned as a tensor must be."""
    if not isinstance(node.op, Reshape | StridedCopy) or node.inputs[0].dtype != node.output.dtype:
        return False
    if isinstance(node.op, Reshape):
        return True
    is_aligned = node.op.offset * node.output.dtype.itemsize % VECTOR_BYTES == 0
    return is_aligned and merge_axes(node.output.shape, node.op.strides) == [(node.output.size, 1)]


def _computed(last: Node[Any]) -> Tensor:
    """The tensor of which the chain computes each element."""
    return last.inputs[1] if isinstance(last.op, DynamicUpdateSlice) else last.output


def _in_box(update: Node[Any]) -> str:
    """C for how far from the box's corner its element `run` lies."""
    terms, unit = ["0"], 1
    strides = contiguous_strides(update.output.shape)
    for size, stride in reversed(merge_axes(update.inputs[1].shape, strides)):
        terms.append(f"run / {unit}u % {size}u * {stride}u")
        unit *= size
    return " + ".join(terms)


def declare_parts(emit: Emitter, access: Access, chains: Sequence[Chain]) -> Parts:
    """The chains must be among the nodes that `access` inlines."""
    parts, first = [], 0
    for number, (*_, last) in enumerate(chains):
        x, y = _computed(last), last.output
        if isinstance(last.op, DynamicUpdateSlice):
            emit.copy(last.inputs[0], y, y.type.nbytes)
            access.reader(f"corner{number}", last.inputs[2])
            width, place = 1, f"ELEMENT(corner{number}, 0) + {_in_box(last)}"
        else:
            width = run_width(y, y.size)
            place = f"run * {width}"
        access.reader(f"x{number}", x, width)
        access.writer(f"y{number}", y, width)
        parts.append(f"PART(x{number}, y{number}, {first}u, {x.size // width}u, {width}, {place})")
        first += round_up(x.size // width, WARP)
    return Parts(first, {"PARTS": " ".join(parts), "PART_ITEMS": first})


def run_maps(emit: Emitter, chains: Sequence[Chain]) -> None:
    access = Access(emit, (node for chain in chains for node in chain))
    items, defines = declare_parts(emit, access, chains)
    emit.launch("map", {**defines, **access.defines}, access.arguments, ceil_div(items, THREADS))


@emits(DynamicUpdateSlice)
def _update_slice(emit: Emitter, node: Node[DynamicUpdateSlice]) -> None:
    run_maps(emit, [[node]])


@emits(Maps)
def _maps(emit: Emitter, node: Node[Maps]) -> None:
    run_maps(emit, chains_of(node))


def _chain(node: Node[Any]) -> Chain:
    """Its nodes, if it is a region without an anchor."""
    return node.op.epilogue if isinstance(node.op, Region) and node.op.anchor is None else ()


def chains_of(node: Node[Any]) -> list[Chain]:
    regions = node.op.regions if isinstance(node.op, Maps) else [node]
    return list(filter(None, map(_chain, regions)))


def is_alias(node: Node[Any]) -> bool:
    return bool(chain := _chain(node)) and all(map(_copies_nothing, chain))


class _Batcher:
    """Holds small chains back until the result of one is needed, and their aliases with them."""

    def __init__(self) -> None:
        self.nodes: list[Node[Any]] = []
        self._regions: list[Node[Any]] = []
        self._aliases: list[Node[Any]] = []
        self._awaited: set[Tensor] = set()

    def add(self, node: Node[Any]) -> None:
        chain, waits = _chain(node), not self._awaited.isdisjoint(node.inputs)
        if is_alias(node):
            held = self._aliases if waits else None
        else:
            # A failure is reported with its launch's origin, which should be its own.
            is_small = chain and _computed(chain[-1]).size <= _FEW_ELEMENTS
            held = self._regions if is_small and not node.op.may_fail(node) else None
            if waits or (held is not None and not self._has_room(node)):
                self.flush()
        if held is None:
            self.nodes.append(node)
        else:
            held.append(node)
            self._awaited.add(node.output)

    def _has_room(self, node: Node[Any]) -> bool:
        nodes = (each for region in (*self._regions, node) for each in _chain(region))
        return len(self._regions) < _MAX_CHAINS and fits_one_launch(nodes)

    def flush(self) -> None:
        regions = self._regions
        if len(regions) > 1:
            inputs = tuple(x for region in regions for x in region.inputs)
            outputs = tuple(region.output for region in regions)
            origin = Origin.union(region.origin for region in regions)
            regions = [Node(Maps(tuple(regions)), inputs, outputs, origin)]
        self.nodes += regions + self._aliases
        for held in (self._regions, self._aliases, self._awaited):
            held.clear()


def batch_maps(graph: Graph[Primitive]) -> Graph[Primitive]:
    batcher = _Batcher()
    for node in graph.nodes:
        batcher.add(node)
    batcher.flush()
    return replace(graph, nodes=tuple(batcher.nodes))
