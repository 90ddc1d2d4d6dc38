"""Keeps channels last between the convolutions of a network that has them first.

Lowering puts a transposition on each side of such a convolution. The nodes in between work in
either layout, so each connected group of them takes the one that leaves the least to copy.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from nnapi_shim.graph import Array, Graph, Node, Origin, Shape, Tensor, derive
from nnapi_shim.graph.rewrite import remove_dead_nodes
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.elementwise import Binary, Cast, Clip, Lut, Select, Unary
from nnapi_shim.primitives.movement import Concat, Pad
from nnapi_shim.primitives.reduction import Reduce
from nnapi_shim.primitives.storage import Convert, Move, Reshape, Slice, Transpose

_T = TypeVar("_T")


def _last(items: tuple[_T, ...]) -> tuple[_T, ...]:
    """What belongs to each axis, with that of the channels last."""
    return (items[0], *items[2:], items[1])


def _to_last(rank: int) -> Transpose:
    return Transpose(_last(tuple(range(rank))))


def _to_first(rank: int) -> Transpose:
    return Transpose((0, rank - 1, *range(1, rank - 1)))


def _sizes(shape: Shape) -> Shape:
    """The batch, the channels and the pixels."""
    return (*shape[:2], math.prod(shape[2:]))


def _differs(shape: Shape) -> bool:
    """Whether the two layouts order the elements differently."""
    return len(shape) > 2 and min(_sizes(shape)[1:]) > 1


def _is(node: Node[Any] | None, kind: Callable[[int], Transpose]) -> bool:
    if node is None or not isinstance(node.op, Transpose):
        return False
    return node.output.rank > 2 and node.op == kind(node.output.rank)


def _images(node: Node[Any]) -> tuple[Tensor, ...]:
    """The inputs that have the result's layout. There are none if the node needs its own."""
    if len(node.outputs) != 1 or not _differs(node.output.shape):
        return ()
    if isinstance(node.op, Reshape):
        return node.inputs if _sizes(node.inputs[0].shape) == _sizes(node.output.shape) else ()
    if isinstance(node.op, Binary | Cast | Clip | Concat | Convert | Select | Unary):
        return () if any(x.type.per_axis for x in node.inputs) else node.inputs
    return node.inputs[:1] if isinstance(node.op, Lut | Pad | Slice) else ()


def _with_channels_last(op: Primitive, rank: int) -> Primitive:
    match op:
        case Concat(axis):
            return Concat(_to_last(rank).order.index(axis))
        case Pad(before, after):
            return Pad(_last(before), _last(after))
        case Slice(indices):
            return Slice(_last(indices))
    return op


def _transposed(x: Tensor, shape: Shape) -> Array:
    return np.ascontiguousarray(np.moveaxis(x.array.reshape(shape), 1, -1))


class _Layouts:
    def __init__(self, graph: Graph[Primitive]) -> None:
        self._graph, self._producers, self._readers = graph, graph.producers(), graph.consumers()
        self._outputs = set(graph.outputs)
        self._nodes: list[Node[Primitive]] = []
        self._twins: dict[Tensor, Tensor] = {}  # The same elements, with channels last.

    def _reduction(self, node: Node[Any]) -> tuple[Tensor, Shape] | None:
        """If it reduces pixels or channels: the image, and the input's shape with channels last."""
        if not isinstance(node.op, Reduce):
            return None
        image = rows = node.inputs[0]
        maker = self._producers.get(rows)
        if maker and isinstance(maker.op, Reshape) and not _images(maker):
            image = maker.inputs[0]
        if not _differs(image.shape) or image.type.with_shape(rows.shape) != rows.type:
            return None
        batch, channels, pixels = _sizes(image.shape)
        forms: dict[Shape, Shape] = {
            (batch * channels, pixels, 1): (batch, pixels, channels),
            (batch, channels, pixels): (batch * pixels, channels, 1),
        }
        shape = forms.get(rows.shape)
        return (image, shape) if shape else None

    def _saving(self, x: Tensor, group: set[Node[Any]]) -> int:
        """In copies of x, if the group has channels last. A move takes in one more for nothing."""
        maker = self._producers.get(x)
        if maker not in group:
            while maker and isinstance(maker.op, Reshape):
                maker = self._producers.get(maker.inputs[0])
            return 1 if _is(maker, _to_first) else 0 if maker and isinstance(maker.op, Move) else -1
        ends = [reader for reader in self._readers[x] if reader not in group]
        saved = any(_is(reader, _to_last) for reader in ends)
        while reshapes := [reader for reader in ends if isinstance(reader.op, Reshape)]:
            if any(each.output in self._outputs for each in reshapes):
                return saved - 1
            ends = [reader for reader in ends if not isinstance(reader.op, Reshape)]
            ends += [reader for each in reshapes for reader in self._readers[each.output]]
        is_needed = any(not (isinstance(r.op, Move) or self._reduction(r)) for r in ends)
        return saved - (is_needed or x in self._outputs)

    def _groups(self) -> list[set[Node[Any]]]:
        members = {node: None for node in self._graph.nodes if _images(node)}
        touching: defaultdict[Tensor, list[Node[Any]]] = defaultdict(list)
        for node in members:
            for x in _operands(node):
                touching[x].append(node)
        groups = []
        while members:
            groups.append(group := {members.popitem()[0]})
            pending = list(group)
            while pending:
                for node in (n for x in _operands(pending.pop()) for n in touching.pop(x, ())):
                    if node not in group:
                        del members[node]
                        group.add(node)
                        pending.append(node)
        return groups

    def _add(self, op: Primitive, x: Tensor, shape: Shape, origin: Origin) -> Tensor:
        if isinstance(op, Reshape) and x.shape == shape:
            return x
        self._nodes.append(Node(op, (x,), (x.with_shape(shape),), origin))
        return self._nodes[-1].output

    def _twin(self, x: Tensor, rank: int, origin: Origin) -> Tensor:
        shape = (1,) * (rank - x.rank) + x.shape
        if x.size == 1:
            return x
        if x.is_constant:
            return derive(x.type.with_shape(_last(shape)), _transposed, x, shape)
        if x.rank == rank and x in self._twins:
            return self._twins[x]
        if not _differs(shape):
            return self._add(Reshape(), x, _last(shape), origin)
        full_rank = self._add(Reshape(), x, shape, origin)
        twin = self._add(_to_last(rank), full_rank, _last(shape), origin)
        return self._twins.setdefault(x, twin) if x.rank == rank else twin

    def _turned(self, node: Node[Any]) -> Node[Primitive]:
        """Adds the node with channels last, and gives the one that puts them first again."""
        y, images, origin = node.output, _images(node), node.origin
        rank = images[0].rank if isinstance(node.op, Reshape) else y.rank
        inputs = *(self._twin(x, rank, origin) for x in images), *node.inputs[len(images) :]
        twin = y.with_shape(_last(y.shape))
        self._nodes.append(Node(_with_channels_last(node.op, y.rank), inputs, (twin,), origin))
        return Node(_to_first(y.rank), (twin,), (y,), origin)

    def _from_twin(self, node: Node[Any]) -> Node[Primitive]:
        """A transposition or a reduction reads its image with channels last, if that exists."""
        if _is(node, _to_last) and node.inputs[0] in self._twins:
            result = self._twins[node.inputs[0]]
        elif (reduction := self._reduction(node)) and reduction[0] in self._twins:
            image, shape = reduction
            rows = self._add(Reshape(), self._twins[image], shape, node.origin)
            result = node.output.with_shape(shape[::2])
            self._nodes.append(Node(node.op, (rows,), (result,), node.origin))
        else:
            return node
        return Node(Reshape(), (result,), node.outputs, node.origin)

    def rewritten(self) -> Graph[Primitive]:
        """Each result is still written in its first layout too, for whatever may read that."""
        chosen: set[Node[Any]] = set()
        for group in self._groups():
            tensors = {x for node in group for x in _operands(node)}
            if sum(x.type.nbytes * self._saving(x, group) for x in tensors) > 0:
                chosen |= group
        for node in self._graph.nodes:
            node = self._turned(node) if node in chosen else self._from_twin(node)
            if _is(node, _to_first):
                self._twins[node.output] = node.inputs[0]
            self._nodes.append(node)
        return remove_dead_nodes(replace(self._graph, nodes=tuple(self._nodes)))


def _operands(node: Node[Any]) -> list[Tensor]:
    """Those that would have to be copied to change their layout."""
    tensors = (x for x in (*_images(node), node.output) if not x.is_constant)
    return [x for x in tensors if x.rank >= node.output.rank - 1 and _differs(x.shape)]


def sink_transposes(graph: Graph[Primitive]) -> Graph[Primitive]:
    if not any(_is(node, _to_first) and node.output.rank > 3 for node in graph.nodes):
        return graph
    return _Layouts(graph).rewritten()
