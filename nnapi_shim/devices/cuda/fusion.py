"""Regions on the GPU: element-wise producers, as C expressions, around an anchor or alone.

A small model's time goes into launches, and a large one's into memory: fusion saves both.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple, TypeVar

from nnapi_shim._families import Registry
from nnapi_shim.devices.cuda.access import Access
from nnapi_shim.devices.cuda.emitter import VECTOR_BYTES, Emitter, Objection, emits
from nnapi_shim.devices.cuda.routine import (
    EXPRESSIONS,
    Expression,
    Routine,
    Run,
    Values,
    value_type,
)
from nnapi_shim.graph import Graph, Node, Tensor
from nnapi_shim.graph.strides import merge_axes
from nnapi_shim.passes.fusion import Policy, fuse_regions
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.fixed_point import RescaleSums
from nnapi_shim.primitives.region import Nodes, Region
from nnapi_shim.primitives.storage import Convert, Reshape, StridedCopy

# The inlined nodes of a launch read no more than this, which leaves parameters for the kernel.
MAX_INPUTS = 48
_MANY_ELEMENTS = 2**20
_TABULATED = Convert | RescaleSums  # Their expressions read a table beside their inputs.

Handler = Callable[[Emitter, Node[Any], Access], None]
_Reads = Collection[int] | Callable[[Node[Any]], Collection[int]]
_H = TypeVar("_H", bound=Handler)
_F = TypeVar("_F", bound=Expression)


class _Anchor(NamedTuple):
    emit: Handler
    reads: Callable[[Node[Any]], Collection[int]]


_ANCHORS: Registry[type[Primitive], _Anchor] = Registry("nnapi_shim.devices.cuda")


def fuses(
    *primitives: type[Primitive], reads: _Reads = (), declines: Objection = lambda _: None
) -> Callable[[_H], _H]:
    """Registers an anchor's handler, which stores each element of one output once, by a writer.

    `reads` has the positions of the inputs that it loads through readers alone, or finds them.
    """

    def register(handler: _H) -> _H:
        anchor = _Anchor(handler, reads if callable(reads) else lambda _: reads)
        for primitive in primitives:
            _ANCHORS.declare(primitive, anchor)
        emits(*primitives, declines=declines)(lambda emit, node: handler(emit, node, Access(emit)))
        return handler

    return register


def expression_of(primitive: type[Primitive]) -> Callable[[_F], _F]:
    """Registers the function that writes C for one element of a primitive's result."""

    def register(function: _F) -> _F:
        EXPRESSIONS.declare(primitive, function)
        emits(primitive)(lambda emit, node: _run_inlined(emit, [node]))
        return function

    return register


def goes_through_access(node: Node[Any], tensor: Tensor) -> bool:
    """Whether the node takes this operand as float16 just as well as float32."""
    if anchor := _ANCHORS.get(type(node.op)):
        return all(k in anchor.reads(node) for k, x in enumerate(node.inputs) if x is tensor)
    return type(node.op) in EXPRESSIONS and not isinstance(node.op, Reshape)


def run_width(tensor: Tensor, adjoining: int) -> int:
    """How many of these elements a thread should take: a whole vector, if enough threads remain."""
    fills_gpu = tensor.size >= _MANY_ELEMENTS
    return math.gcd(adjoining, max(VECTOR_BYTES // tensor.dtype.itemsize, 4) if fills_gpu else 4)


def _reshape(code: Routine, node: Node[Reshape], run: Run) -> Values:
    return code.values(node.inputs[0], run)


EXPRESSIONS.declare(
    Reshape, _reshape
)  # Alone it is no launch, but only another name for the bytes.


def _run_inlined(emit: Emitter, nodes: Iterable[Node[Any]]) -> None:
    *_, y = (node.output for node in nodes)
    access, width = Access(emit, nodes), run_width(y, y.size)
    access.reader("x", y, width)
    access.writer("y", y, width)
    emit.each("map", {"WIDTH": width, **access.defines}, access.arguments, y.size // width)


def _copies_nothing(node: Node[Any]) -> bool:
    """Whether the result lies in the input as it is, and as aligned as a tensor must be."""
    if not isinstance(node.op, Reshape | StridedCopy) or node.inputs[0].dtype != node.output.dtype:
        return False
    if isinstance(node.op, Reshape):
        return True
    is_aligned = node.op.offset * node.output.dtype.itemsize % VECTOR_BYTES == 0
    return is_aligned and merge_axes(node.output.shape, node.op.strides) == [(node.output.size, 1)]


@emits(Region)
def _region(emit: Emitter, node: Node[Region]) -> None:
    anchor, inlined = node.op.anchor, node.op.prologue + node.op.epilogue
    if anchor is not None:
        access = Access(emit, inlined, {anchor.output: node.output})
        _ANCHORS[type(anchor.op)].emit(emit, anchor, access)
    elif all(map(_copies_nothing, inlined)):
        offset = sum(each.op.offset for each in inlined if isinstance(each.op, StridedCopy))
        emit.alias(node.output, emit.ref(node.inputs[0]).plus(offset * node.output.dtype.itemsize))
    else:
        _run_inlined(emit, inlined)


class _Policy(Policy):
    def inlines(self, node: Node[Any]) -> bool:
        if isinstance(node.op, Reshape):
            return value_type(node.inputs[0]) == value_type(node.output)
        return type(node.op) in EXPRESSIONS

    def anchors(self, node: Node[Any]) -> bool:
        return type(node.op) in _ANCHORS

    def prologue_inputs(self, anchor: Node[Any]) -> Collection[int]:
        return _ANCHORS[type(anchor.op)].reads(anchor)

    def admits(self, nodes: Nodes) -> bool:
        return sum(len(n.inputs) + isinstance(n.op, _TABULATED) for n in nodes) <= MAX_INPUTS


def fuse_elementwise(graph: Graph[Primitive]) -> Graph[Primitive]:
    return fuse_regions(graph, _Policy())
