"""Folds chains of formulas into the kernel before or after them, or else into one of their own.

A small model's time goes into launches, and a large one's into memory: this saves both.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from nnapi_shim._families import Registry
from nnapi_shim.devices.cuda.access import Access
from nnapi_shim.devices.cuda.emitter import VECTOR_BYTES, Emitter, Objection, emits
from nnapi_shim.devices.cuda.rewrites import Fused, rewrites
from nnapi_shim.devices.cuda.routine import (
    FORMULAS,
    Formula,
    Routine,
    Run,
    Values,
    merged_axes,
    value_type,
)
from nnapi_shim.devices.cuda.target import Target
from nnapi_shim.graph import Graph, Node, Origin, Tensor
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.elementwise import Binary, Cast, Clip, Select, Unary
from nnapi_shim.primitives.fixed_point import Int16Binary, RescaleSums
from nnapi_shim.primitives.storage import Convert, Reshape, StridedCopy

ORDER = 100  # Of the pass. Whatever looks for patterns of formulas must come before it.
# The formulas of one launch read no more than this, which leaves parameters for the kernel's own.
MOST_INPUTS = 48
_MANY_ELEMENTS = 2**20
_TABULATED = Convert | RescaleSums  # Their formulas read a table beside their inputs.
_ELEMENTWISE = Binary | Cast | Clip | Int16Binary | Reshape | Select | Unary | _TABULATED

Handler = Callable[[Emitter, Node[Any], Access], None]
_Reads = Collection[int] | Callable[[Node[Any]], Collection[int]]
_Test = Callable[[Node[Any]], bool]
_H = TypeVar("_H", bound=Handler)
_F = TypeVar("_F", bound=Formula)


class _Host(NamedTuple):
    emit: Handler
    reads: Callable[[Node[Any]], Collection[int]]


_HOSTS: Registry[type[Primitive], _Host] = Registry("nnapi_shim.devices.cuda")
_MAY_FAIL: Registry[type[Primitive], _Test] = Registry("nnapi_shim.devices.cuda")


class Chain(Fused):
    """Formulas that give one tensor, in a kernel of their own."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(str(node.op) for node in self.nodes)})"


class Hosted(Chain):
    """Formulas, and the one node among them in whose kernel they run."""


def fuses(
    *primitives: type[Primitive], reads: _Reads = (), declines: Objection = lambda _: None
) -> Callable[[_H], _H]:
    """Registers a handler that stores its one output through a writer, each element once.

    `reads` has the positions of the inputs that it loads through readers alone, or finds them.
    """

    def register(handler: _H) -> _H:
        for primitive in primitives:
            _HOSTS.declare(primitive, _Host(handler, reads if callable(reads) else lambda _: reads))
        emits(*primitives, declines=declines)(lambda emit, node: handler(emit, node, Access(emit)))
        return handler

    return register


def formula(primitive: type[Primitive], may_fail: _Test = lambda _: False) -> Callable[[_F], _F]:
    """Registers a primitive's formula. One that may fail the run is computed for all elements."""

    def register(function: _F) -> _F:
        FORMULAS.declare(primitive, function)
        _MAY_FAIL.declare(primitive, may_fail)
        emits(primitive)(lambda emit, node: _run_formulas(emit, [node]))
        return function

    return register


def goes_through_access(node: Node[Any], tensor: Tensor) -> bool:
    """Whether the node takes this operand as float16 just as well as float32."""
    if host := _HOSTS.get(type(node.op)):
        return all(k in host.reads(node) for k, x in enumerate(node.inputs) if x is tensor)
    return type(node.op) in _MAY_FAIL


def run_width(tensor: Tensor, adjoining: int) -> int:
    """How many of these elements a thread should take: a whole vector, if enough threads remain."""
    fills_gpu = tensor.size >= _MANY_ELEMENTS
    return math.gcd(adjoining, max(VECTOR_BYTES // tensor.dtype.itemsize, 4) if fills_gpu else 4)


def _reshape(code: Routine, node: Node[Reshape], run: Run) -> Values:
    return code.values(node.inputs[0], run)


FORMULAS.declare(Reshape, _reshape)  # Alone it is no launch, but only another name for the bytes.


def _run_formulas(emit: Emitter, nodes: Iterable[Node[Any]]) -> None:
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
    return is_aligned and merged_axes(node.output.shape, node.op.strides) == [(node.output.size, 1)]


@emits(Chain)
def _chain(emit: Emitter, node: Node[Chain]) -> None:
    if not all(map(_copies_nothing, node.op.nodes)):
        _run_formulas(emit, node.op.nodes)
        return
    offset = sum(each.op.offset for each in node.op.nodes if isinstance(each.op, StridedCopy))
    emit.alias(node.output, emit.ref(node.inputs[0]).plus(offset * node.output.dtype.itemsize))


@emits(Hosted)
def _hosted(emit: Emitter, node: Node[Hosted]) -> None:
    (host,) = (each for each in node.op.nodes if type(each.op) in _HOSTS)
    formulas = [each for each in node.op.nodes if each is not host]
    access = Access(emit, formulas, {host.output: node.output})
    _HOSTS[type(host.op)].emit(emit, host, access)


# The pass


@dataclass(eq=False)
class _Group:
    """The nodes of one launch. The last gives its result."""

    nodes: list[Node[Any]] = field(default_factory=list)
    inputs: int = 0  # Counted again for each reader, and with the tables.
    host: Node[Any] | None = None

    def absorb(self, nodes: list[Node[Any]]) -> bool:
        inputs = self.inputs + sum(len(n.inputs) + isinstance(n.op, _TABULATED) for n in nodes)
        if inputs > MOST_INPUTS and self.nodes:
            return False
        self.nodes, self.inputs = nodes + self.nodes, inputs
        return True


class _Use(NamedTuple):
    """Which launch reads a tensor, and at which indices. Equal uses compute an element once."""

    group: _Group
    indices: Hashable = None  # None for those of the group's result.


def _has_formula(node: Node[Any]) -> bool:
    if isinstance(node.op, Reshape):
        return value_type(node.inputs[0]) == value_type(node.output)
    return type(node.op) in FORMULAS


def _may_fail(node: Node[Any]) -> bool:
    return type(node.op) in _MAY_FAIL and _MAY_FAIL[type(node.op)](node)


def _keeps_indices(node: Node[Any], position: int) -> bool:
    if isinstance(node.op, _ELEMENTWISE):
        return node.inputs[position].size == node.output.size
    return position == 0 and position in node.op.aligned_inputs(node)


def _groups(graph: Graph[Primitive]) -> dict[Node[Any], _Group]:
    """By their last nodes, from the graph's end. A node joins its readers if all use it alike."""
    groups: dict[Node[Any], _Group] = {}
    uses = {tensor: {_Use(_Group(), "output")} for tensor in graph.outputs}
    for node in reversed(graph.nodes):
        wanted = uses.get(node.outputs[0], set())
        use = next(iter(wanted)) if len(wanted) == 1 else None
        if use is None or not _join(node, use):
            use = _Use(groups.setdefault(node, _Group()))
            use.group.absorb([node])
        if not _has_formula(node):
            use.group.host = node
        for position, x in enumerate(node.inputs):
            own = use if _keeps_indices(node, position) else _Use(use.group, (node, position))
            uses.setdefault(x, set()).add(own if _has_formula(node) else _Use(_Group(), "host"))
    return groups


def _join(node: Node[Any], use: _Use) -> bool:
    if not use.group.nodes:  # It stands for a reader that needs the tensor in memory.
        return False
    if type(node.op) in _HOSTS:
        fits = use.indices is None and use.group.host is None
    else:
        fits = _has_formula(node) and (use.indices is None or not _may_fail(node))
    return fits and use.group.absorb([node])


def _absorb_prologues(graph: Graph[Primitive], groups: dict[Node[Any], _Group]) -> None:
    """Moves the chains that follow no kernel into the readers of the one that they lead to."""
    producers, sole_readers = graph.producers(), graph.sole_consumers()
    for group in list(groups.values()):
        if group.host is None or type(group.host.op) not in _HOSTS:
            continue
        for x in (group.host.inputs[k] for k in _HOSTS[type(group.host.op)].reads(group.host)):
            chain = groups.get(producers[x]) if x in producers and x in sole_readers else None
            is_free = chain and not chain.host and not any(map(_may_fail, chain.nodes))
            if chain and is_free and group.absorb(chain.nodes):
                del groups[producers[x]]


def _merged(group: _Group) -> Node[Any]:
    if group.nodes == [group.host]:
        return group.nodes[0]
    inside = {node.output for node in group.nodes}
    inputs = dict.fromkeys(x for node in group.nodes for x in node.inputs if x not in inside)
    origin = Origin.union(node.origin for node in group.nodes)
    op = (Hosted if group.host else Chain)(tuple(group.nodes))
    return Node(op, tuple(inputs), group.nodes[-1].outputs, origin)


@rewrites(ORDER)
def fuse_formulas(graph: Graph[Primitive], _: Target) -> Graph[Primitive]:
    groups = _groups(graph)
    _absorb_prologues(graph, groups)
    return replace(graph, nodes=tuple(map(_merged, reversed(groups.values()))))
