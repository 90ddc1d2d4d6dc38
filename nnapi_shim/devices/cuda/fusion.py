"""Regions on the GPU: element-wise producers, as C expressions, around an anchor or alone.

A small model's time goes into launches, and a large one's into memory: fusion saves both.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeVar

from nnapi_shim._families import Registry
from nnapi_shim.devices.cuda.access import Access
from nnapi_shim.devices.cuda.emitter import Emitter, Objection, emits
from nnapi_shim.devices.cuda.maps import fits_one_launch, is_alias, run_maps
from nnapi_shim.devices.cuda.routine import (
    EXPRESSIONS,
    Expression,
    Routine,
    Run,
    Values,
    value_type,
)
from nnapi_shim.graph import Graph, Node, Tensor
from nnapi_shim.passes.fusion import Policy, fuse_regions
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.movement import DynamicUpdateSlice
from nnapi_shim.primitives.region import Nodes, Region
from nnapi_shim.primitives.storage import Reshape, StridedCopy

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
        emits(primitive)(lambda emit, node: run_maps(emit, [[node]]))
        return function

    return register


def goes_through_access(node: Node[Any], tensor: Tensor) -> bool:
    """Whether the node takes this operand as float16 just as well as float32."""
    if anchor := _ANCHORS.get(type(node.op)):
        return all(k in anchor.reads(node) for k, x in enumerate(node.inputs) if x is tensor)
    return type(node.op) in EXPRESSIONS and not isinstance(node.op, Reshape)


def _reshape(code: Routine, node: Node[Reshape], run: Run) -> Values:
    return code.values(node.inputs[0], run)


# Alone it is no launch, but only another name for the bytes.
EXPRESSIONS.declare(Reshape, _reshape)


@emits(Region)
def _region(emit: Emitter, node: Node[Region]) -> None:
    anchor, inlined = node.op.anchor, node.op.inlined
    if anchor is not None:
        access = Access(emit, inlined, {anchor.output: node.output})
        _ANCHORS[type(anchor.op)].emit(emit, anchor, access)
    elif is_alias(node):
        offset = sum(each.op.offset for each in inlined if isinstance(each.op, StridedCopy))
        emit.alias(node.output, emit.ref(node.inputs[0]).plus(offset * node.output.dtype.itemsize))
    else:
        run_maps(emit, [inlined])


class _Policy(Policy):
    def __init__(self) -> None:
        self._reread: set[Tensor] = set()  # The inputs of moves that are computed more than once.

    def inlines(self, node: Node[Any]) -> bool:
        if isinstance(node.op, Reshape):
            return value_type(node.inputs[0]) == value_type(node.output)
        return type(node.op) in EXPRESSIONS or isinstance(node.op, DynamicUpdateSlice)

    def inlines_through(self, node: Node[Any], readers: Sequence[Node[Any]]) -> bool:
        """Only a move is worth repeating, as a rotary embedding does with each half of a head."""
        if len(readers) == 1 and node.output not in self._reread:
            return True
        if is_move := isinstance(node.op, Reshape | StridedCopy):
            self._reread.add(node.inputs[0])
        return is_move

    def anchors(self, node: Node[Any]) -> bool:
        return type(node.op) in _ANCHORS

    def prologue_inputs(self, anchor: Node[Any]) -> Collection[int]:
        return _ANCHORS[type(anchor.op)].reads(anchor)

    def admits(self, nodes: Nodes) -> bool:
        """An update works in place, so both what it changes and its result are stored."""
        *before, last = nodes
        is_update = isinstance(last.op, DynamicUpdateSlice)
        return fits_one_launch(nodes) and not any(
            isinstance(node.op, DynamicUpdateSlice) or (is_update and node.output is last.inputs[0])
            for node in before
        )


def fuse_elementwise(graph: Graph[Primitive]) -> Graph[Primitive]:
    return fuse_regions(graph, _Policy())
