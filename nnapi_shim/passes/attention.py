"""Finds attention where it is spelled out, as it is in the body of every composite for it.

Converters differ in every reshape and transposition, so no pattern of them is matched. From each
product the pass follows a view of [queries, keys] back through a softmax to another product, and
then follows each operand's view to where its elements first lay.

A device that has kernels for `Attention` runs this pass. Any other keeps the graph as it is.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nnapi_shim._enums import AttentionSize, BinaryFunction, UnaryFunction
from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Graph, Node, Origin, Tensor
from nnapi_shim.graph.extents import Extent
from nnapi_shim.graph.rewrite import remove_dead_nodes
from nnapi_shim.graph.strides import contiguous_strides
from nnapi_shim.graph.views import View, common_factors
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.attention import Attention, Mask
from nnapi_shim.primitives.convolution import MatMul, has_weights
from nnapi_shim.primitives.elementwise import Binary, Cast, Select, Unary
from nnapi_shim.primitives.movement import Concat
from nnapi_shim.primitives.padding import FillPadding
from nnapi_shim.primitives.reduction import Softmax
from nnapi_shim.primitives.storage import Broadcast, Reshape, StridedCopy

# Factors further from 1 stay where they are: elsewhere they might overflow, or undo a mask.
_MAX_FACTOR = 2.0**16


class _Operand(NamedTuple):
    tensor: Tensor
    view: View
    factor: float = 1.0  # The tensor's elements are multiplied by it.
    passed: tuple[Node[Any], ...] = ()  # The nodes whose work the view and the factor do.

    def at(self, node: Node[Any], tensor: Tensor, view: View, factor: float = 1.0) -> _Operand:
        return _Operand(tensor, view, self.factor * factor, (*self.passed, node))


class _Scores(NamedTuple):
    """What happens between the first product and the softmax."""

    product: _Operand
    masks: tuple[tuple[_Operand, float, bool], ...] = ()  # With the other fields of a Mask.
    cap: float = 0.0
    beta: float = 1.0
    key_extent: Extent | None = None


def _is_moderate(factor: float) -> bool:
    return 1 / _MAX_FACTOR <= abs(factor) <= _MAX_FACTOR


def _number(x: Tensor) -> float:
    return float(x.array.item()) if x.is_constant and x.size == 1 else math.nan


def _is_product(node: Node[Any] | None) -> bool:
    """Of floats, and nothing more. A dense layer's weights are better packed."""
    if node is None or not isinstance(node.op, MatMul) or node.op.clamp != Clamp():
        return False
    a, b, bias = node.inputs
    return a.dtype == np.float32 and bias.omitted and not has_weights(node) and a.size * b.size > 0


def _broadcast(x: _Operand, node: Node[Any], source: Tensor) -> _Operand | None:
    """From the result of an element-wise node to one of its inputs."""
    shape = (1,) * (source.rank - node.output.rank) + node.output.shape
    view = x.view.through(shape, Broadcast(shape).strided(source.shape).strides)
    return view and _Operand(source, view)


def _before(x: _Operand, node: Node[Any], scales: bool, skips: Extent | None) -> _Operand | None:
    """x in the input of the node that made it, if that only moves elements, or may scale them.

    Padding beyond the extent `skips` will not be read, and so need not be filled.
    """
    if not node.inputs:
        return None
    source, shape, view, factor = node.inputs[0], x.tensor.shape, None, 1.0
    match node.op:
        case Reshape() if source.dtype == x.tensor.dtype:
            view = x.view
        case FillPadding() if node.op.extent == skips:
            view = x.view
        case StridedCopy(strides, offset):
            view = x.view.through(shape, strides, offset)
        case Concat(axis) if len(set(node.inputs)) == 1:
            run = math.prod(source.shape[axis:])
            view = x.view.through((source.size // run, len(node.inputs), run), (run, 0, 1))
        case Binary(BinaryFunction.MUL, clamp) if scales and clamp == Clamp():
            source, other = sorted(node.inputs, key=lambda tensor: tensor.is_constant)
            view, factor = x.view, _number(other)
        case Binary(BinaryFunction.DIV, clamp) if scales and clamp == Clamp():
            view, factor = x.view, 1 / (_number(node.inputs[1]) or math.nan)
    return x.at(node, source, view, factor) if view and _is_moderate(x.factor * factor) else None


def _operands(node: Node[MatMul], result: View) -> list[_Operand]:
    """For a view of a product's result, any views of its operands. Their last axis is the depth."""
    batch, m, n, k = node.op.sizes(node)
    down, across = node.op.b_strides(node)
    layouts = [((m * k, k, 0), 1), ((k * n, 0, across), down)]
    found = []
    for x, (strides, step) in zip(node.inputs[:2], layouts, strict=True):
        if (view := result.through((batch, m, n), strides)) is None:
            return []
        found.append(_Operand(x, view._replace(axes=view.axes + View.of([(k, step)]).axes)))
    return found


def _repeats(x: _Operand, axis: int) -> bool:
    return not any(stride for _, stride in x.view.axes[axis])


def _with_axes(x: _Operand, *axes: int) -> _Operand:
    return x._replace(view=x.view._replace(axes=tuple(x.view.axes[axis] for axis in axes)))


def _fits(view: View, others: list[View]) -> bool:
    """Whether an Attention can have the view along with the others."""
    ends, rows = view.axes[1:], common_factors([view, *others])
    if rows is None or len(rows) > AttentionSize.MAX_AXES or any(len(axis) > 1 for axis in ends):
        return False
    return len(ends) == 1 or any(not axis or axis[0][1] == 1 for axis in ends)


class _Finder:
    def __init__(self, graph: Graph[Primitive]) -> None:
        self.producers: dict[Tensor, Node[Any]] = graph.producers()
        self._readers = graph.sole_consumers()

    def _sources(
        self, x: _Operand | None, scales: bool, skips: Extent | None = None
    ) -> Iterator[_Operand]:
        """x, and then each earlier place of it."""
        while x:
            yield x
            if (node := self.producers.get(x.tensor)) is None:
                return
            x = _before(x, node, scales, skips) or self._before_cast(x, node)

    def _before_cast(self, x: _Operand, node: Node[Any]) -> _Operand | None:
        """Converters cast booleans to floats to move them, and compare the result with 0."""
        if node.op != Binary(BinaryFunction.NOT_EQUAL) or _number(node.inputs[1]) != 0:
            return None
        *_, floats = self._sources(x.at(node, node.inputs[0], x.view), scales=False)
        cast = self.producers.get(floats.tensor)
        if cast is None or not isinstance(cast.op, Cast) or cast.output.dtype != np.float32:
            return None
        (source,) = cast.inputs
        return floats.at(cast, source, floats.view) if source.dtype == np.bool_ else None

    def _targets(self, x: _Operand) -> Iterator[_Operand]:
        """x, and then each later place that all of it is moved to."""
        yield x
        while (node := self._readers.get(x.tensor)) and node.outputs[0].dtype == np.float32:
            view = x.view if isinstance(node.op, Reshape) else None
            if isinstance(node.op, StridedCopy):
                shape, strides = node.output.shape, node.op.strides
                if node.op.permutes(x.tensor.size, shape):
                    axes = sorted(zip(strides, shape, contiguous_strides(shape), strict=True))
                    _, sizes, inverse = zip(*reversed(axes), strict=True)
                    view = x.view.through(sizes, inverse)
            if view is None:
                return
            yield (x := x.at(node, node.output, view))

    def _maker(self, x: _Operand, scales: bool) -> tuple[_Operand, Node[Any] | None]:
        """The node that computes all of x, for nothing else, and x as its result."""
        size = x.tensor.size
        for place in self._sources(x, scales):
            if place.tensor not in self._readers or place.tensor.size != size:
                return place, None
        return place, self.producers.get(place.tensor)

    def _scores(self, found: _Scores) -> _Scores | None:
        """Goes further back, until `product` is the result of one."""
        x, node = self._maker(found.product, scales=True)
        if node is None or _is_product(node):
            return None if node is None else found._replace(product=x)
        if found.cap:
            return None
        inner = x._replace(factor=1.0)
        if node.op == Unary(UnaryFunction.TANH):
            product = inner.at(node, node.inputs[0], x.view)
            return self._scores(found._replace(product=product, cap=x.factor))

        ways = []  # The scores, the mask, and its other fields.
        if node.op == Binary(BinaryFunction.ADD):
            a, b = node.inputs
            ways = [(a, b, 0.0, False), (b, a, 0.0, False)]
        elif isinstance(node.op, Select):
            mask, a, b = node.inputs
            ways = [(a, mask, _number(b), False), (b, mask, _number(a), True)]
            ways = [way for way in ways if way[2] <= -1]
        if (
            len(found.masks) == AttentionSize.MAX_MASKS
            or x.factor < 0
            or (found.masks and x.factor != 1)
        ):
            return None
        for scores, mask, fill, where in ways:
            if scores.size == x.tensor.size and (seen := _broadcast(x, node, mask)):
                masks, beta = ((seen, fill, where), *found.masks), found.beta * x.factor
                if whole := self._scores(_Scores(inner.at(node, scores, x.view), masks, 0.0, beta)):
                    return whole
        return None

    def _unfilled(self, x: _Operand, keys: int) -> tuple[_Operand, Extent | None]:
        """x before the padding of its rows of keys was filled, and their extent if it was."""
        place, node = self._maker(x, scales=False)
        if node is None or not isinstance(op := node.op, FillPadding):
            return x, None
        if op.position < len(op.factors) - 1 or op.extent.bound != keys:
            return x, None
        return place.at(node, node.inputs[0], place.view), op.extent

    def _weights(self, x: _Operand, keys: int) -> _Scores | None:
        """Follows [queries, keys] back, if it is a softmax over the keys."""
        x, extent = self._unfilled(x, keys)
        x, node = self._maker(x, scales=False)
        if node is None or not isinstance(node.op, Softmax) or node.op.log:
            return None
        starts = x.view.offset, *(stride for _, stride in x.view.axes[0])
        spans_rows = x.view.axes[1:] == View.of([(node.output.shape[-1], 1)]).axes
        if not spans_rows or any(n % keys for n in starts) or not _is_moderate(node.op.beta):
            return None
        x, masked = self._unfilled(x.at(node, node.inputs[0], x.view, node.op.beta), keys)
        scores = self._scores(_Scores(x)) if masked == extent else None
        return scores and scores._replace(key_extent=extent)

    def _in_place(
        self, operands: list[_Operand], key_extent: Extent | None
    ) -> list[_Operand] | None:
        """q, k, v, the masks and the output, each past as many moves as a view can stand for."""
        for i, x in enumerate(operands):
            sources = self._sources(x, scales=i < 2, skips=key_extent if i == 2 else None)
            places = self._targets(x) if i == len(operands) - 1 else sources
            others = [other.view for other in operands[:i] + operands[i + 1 :]]
            fitting = [place for place in places if _fits(place.view, others)]
            if not fitting:
                return None
            operands = [*operands[:i], fitting[-1], *operands[i + 1 :]]
        return operands

    def attention(self, last: Node[Any], side: int) -> Node[Primitive] | None:
        """The node that ends in this product, if that input of it is the softmax."""
        batch, m, n, keys = last.op.sizes(last)
        rows, columns = [(m, n), (n, 1)][:: -1 if side else 1]
        output = _Operand(last.output, View.of([(batch, m * n), rows], [columns]), passed=(last,))
        mixed = _operands(last, output.view)
        if (scores := self._weights(_with_axes(mixed[side], 0, 2), keys)) is None:
            return None
        first = self.producers[scores.product.tensor]
        pair = sorted(_operands(first, scores.product.view), key=lambda x: not _repeats(x, 1))
        if not pair or not _repeats(pair[0], 1):
            return None
        q, k, v = _with_axes(pair[0], 0, 2), pair[1], _with_axes(mixed[1 - side], 0, 2, 1)
        every = [q, k, v, *(x for x, _, _ in scores.masks), output]
        if not (operands := self._in_place(every, scores.key_extent)):
            return None

        *inputs, output = operands
        axes = common_factors(x.view for x in operands) or ()
        views = [StridedCopy(x.view.strides(axes), x.view.offset) for x in operands]
        masks = zip(views[3:-1], scores.masks, strict=True)
        op = Attention(
            rows=axes,
            keys=keys,
            depth=first.op.sizes(first).k,
            v_depth=columns[0],
            q=views[0],
            k=views[1],
            v=views[2],
            output=views[-1],
            masks=tuple(Mask(view, fill, where) for view, (_, fill, where) in masks),
            scale=scores.product.factor * inputs[0].factor * inputs[1].factor,
            cap=scores.cap,
            beta=scores.beta,
            key_extent=scores.key_extent,
        )
        moves = (node for x in inputs for node in x.passed if node.output in self._readers)
        parts = first, *moves, *scores.product.passed, *output.passed
        origin = Origin.union(node.origin for node in parts)
        return Node(op, tuple(x.tensor for x in inputs), (output.tensor,), origin)


def raise_attention(graph: Graph[Primitive]) -> Graph[Primitive]:
    if not any(isinstance(node.op, Softmax) for node in graph.nodes):
        return graph
    finder = _Finder(graph)
    nodes = {node: node for node in graph.nodes}
    for node in filter(_is_product, graph.nodes):
        if found := finder.attention(node, 0) or finder.attention(node, 1):
            nodes[finder.producers[found.output]] = found
            finder.producers[found.output] = found
    return remove_dead_nodes(replace(graph, nodes=tuple(nodes.values())))
