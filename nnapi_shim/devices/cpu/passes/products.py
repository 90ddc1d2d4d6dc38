"""Takes copies and factors out of the products and softmaxes that make no Attention."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from nnapi_shim._enums import BinaryFunction
from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Element, Graph, Node, Shape
from nnapi_shim.graph.rewrite import fuse_pairs
from nnapi_shim.graph.strides import contiguous_strides
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives import Primitive, Work
from nnapi_shim.primitives.convolution import MatMul, is_dense
from nnapi_shim.primitives.elementwise import Binary
from nnapi_shim.primitives.reduction import Softmax
from nnapi_shim.primitives.storage import Reshape, StridedCopy

_FLOAT32 = np.finfo(np.float32)


class Matrices(NamedTuple):
    """Where a stack of matrices lies among a tensor's elements."""

    shape: Shape  # Matrices, rows and columns.
    strides: tuple[int, ...]
    offset: int = 0

    @staticmethod
    def contiguous(shape: Shape) -> Matrices:
        return Matrices(shape, contiguous_strides(shape))

    @property
    def is_contiguous(self) -> bool:
        return self == Matrices.contiguous(self.shape)


class StridedMatMul(Primitive):
    """A MatMul of views. The elements of a row adjoin in `a` and in `output`."""

    a: Matrices
    b: Matrices
    output: Matrices
    transpose_b: bool
    clamp: Clamp

    def work(self, node: Node[StridedMatMul]) -> Work:
        return super().work(node).with_macs(node.inputs[1], node.output.size * self.a.shape[-1])


_PRODUCTS = MatMul | StridedMatMul


def strided(node: Node[Any]) -> StridedMatMul:
    """Of either kind of product."""
    if isinstance(node.op, StridedMatMul):
        return node.op
    a, b, output = (Matrices.contiguous(tensor.shape) for tensor in (*node.inputs[:2], node.output))
    return StridedMatMul(a, b, output, node.op.transpose_b, node.op.clamp)


def _long_axes(shape: Shape, strides: tuple[int, ...]) -> list[tuple[int, int]]:
    return [(size, stride) for size, stride in zip(shape, strides, strict=True) if size > 1]


def _before(view: Matrices, move: Node[Any]) -> Matrices | None:
    """A view of a node's output, as one of its input."""
    if isinstance(move.op, Reshape):
        return view
    axes = _long_axes(move.output.shape, move.op.strides)
    if not view.is_contiguous or [size for size, _ in axes] != [n for n in view.shape if n > 1]:
        return None
    strides = tuple(axes.pop(0)[1] if size > 1 else 1 for size in view.shape)
    return Matrices(view.shape, strides, move.op.offset) if min(strides) > 0 else None


def _after(view: Matrices, move: Node[Any]) -> Matrices | None:
    """Where a node puts the matrices, if all it does is lay their rows side by side."""
    if isinstance(move.op, Reshape):
        return view
    count, rows, columns = view.shape
    side_by_side = _long_axes((rows, count, columns), (columns, rows * columns, 1))
    if not view.is_contiguous or _long_axes(move.output.shape, move.op.strides) != side_by_side:
        return None
    return Matrices(view.shape, (columns, count * columns, 1))


def _moves_floats(node: Node[Any]) -> bool:
    is_move = isinstance(node.op, StridedCopy | Reshape)
    return is_move and node.inputs[0].element is node.output.element is Element.FLOAT32


def fuse_product_moves(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Has a float32 MatMul read the heads of attention where they lie, and write them likewise."""

    def fuse(producer: Node[Any], consumer: Node[Any]) -> Node[Any] | None:
        if _is_product(producer) and _moves_floats(consumer):
            op = strided(producer)
            if view := _after(op.output, consumer):
                return Node(replace(op, output=view), producer.inputs, consumer.outputs)
        if _is_product(consumer) and _moves_floats(producer):
            op, (a, b, bias), (source,) = strided(consumer), consumer.inputs, producer.inputs
            if producer.output is b and (view := _before(op.b, producer)):
                return Node(replace(op, b=view), (a, source, bias), consumer.outputs)
            if producer.output is a and (view := _before(op.a, producer)) and view.strides[2] == 1:
                return Node(replace(op, a=view), (source, b, bias), consumer.outputs)
        return None

    return fuse_pairs(graph, fuse) if any(map(_is_product, graph.nodes)) else graph


def fuse_softmax_scales(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Makes a positive factor before a softmax part of its beta, which saves a rounding."""

    def fuse(producer: Node[Any], softmax: Node[Any]) -> Node[Any] | None:
        if not isinstance(softmax.op, Softmax):
            return None
        if isinstance(producer.op, Reshape) and _moves_floats(producer):
            return Node(softmax.op, producer.inputs, softmax.outputs)
        if producer.op != Binary(BinaryFunction.MUL):
            return None
        x, factor = sorted(producer.inputs, key=lambda tensor: tensor.is_constant)
        if not factor.is_constant or factor.size > 1:
            return None
        beta = softmax.op.beta * factor.array.item()
        if not float(_FLOAT32.tiny) <= beta <= float(_FLOAT32.max):
            return None
        return Node(replace(softmax.op, beta=beta), (x,), softmax.outputs)

    return fuse_pairs(graph, fuse) if graph.has(Softmax) else graph


def _is_product(node: Node[Any]) -> bool:
    is_batched = isinstance(node.op, _PRODUCTS) and not is_dense(node)
    return is_batched and node.output.dtype == np.float32
