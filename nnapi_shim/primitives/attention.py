"""Scaled dot-product attention, on operands that stay where they lie."""

from __future__ import annotations

import math

import numpy as np

from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Array, Element, Node, Shape, Tensor
from nnapi_shim.graph.extents import Extent
from nnapi_shim.graph.strides import strided_view
from nnapi_shim.numerics import reductions
from nnapi_shim.numerics.blas import matmul
from nnapi_shim.primitives.base import Primitive, Work
from nnapi_shim.primitives.storage import StridedCopy
from nnapi_shim.primitives.type_rules import Inputs, Types, expect, require


class Mask(NamedTuple):
    """Floats are added to the scores. Where a boolean is `fills_where`, `fill` replaces a score."""

    view: StridedCopy
    fill: float = 0.0  # Negative for booleans.
    fills_where: bool = False


class Attention(Primitive):
    """(q, k, v, *masks) -> `softmax(beta * masked(scores)) v`, in float32.

    A score is `scale * q k` or, if `cap` is not 0, `cap` times the tanh of that. Masks apply in
    their order. A key whose weight is 0 need not be read, so a NaN in it may have no effect.

    `rows` are the axes that number the queries: batch, heads and positions, in any order. Each
    operand is read through a view, which repeats whatever heads or positions share:

        q [*rows, depth]           k [*rows, keys, depth]          a mask [*rows, keys]
        output [*rows, v_depth]    v [*rows, keys, v_depth]

    In k and in v, one of the last two strides is 1. The output's view covers it exactly once.
    """

    rows: Shape
    keys: int
    depth: int
    v_depth: int
    q: StridedCopy
    k: StridedCopy
    v: StridedCopy
    output: StridedCopy
    masks: tuple[Mask, ...] = ()
    scale: float = 1.0
    cap: float = 0.0
    beta: float = 1.0
    key_extent: Extent | None = None  # If given, the keys beyond it are padding, and are not read.

    def _views(self) -> list[tuple[StridedCopy, Shape]]:
        """Of the inputs."""
        views = self.q, self.k, self.v, *(mask.view for mask in self.masks)
        ends = [(self.depth,), (self.keys, self.depth), (self.keys, self.v_depth)]
        ends += [(self.keys,)] * len(self.masks)
        return [(view, self.rows + end) for view, end in zip(views, ends, strict=True)]

    def infer(self, inputs: Inputs, like: Types) -> Types:
        fills = [0.0] * 3 + [mask.fill for mask in self.masks]
        for x, (view, shape), fill in zip(inputs, self._views(), fills, strict=True):
            expect(x, Element.BOOL if fill else Element.FLOAT32)
            view.infer([x], [x.type.with_shape(shape)])
        require(all(1 in x.strides[-2:] for x in (self.k, self.v)), "k or v is scattered")
        require(self.beta > 0, "beta is not positive")
        output, shape = Tensor(like[0]), (*self.rows, self.v_depth)
        expect(output, Element.FLOAT32)
        require(self.output.permutes(output.size, shape), "the view does not cover the output")
        return like[:1]

    def reference(self, node: Node[Primitive]) -> Array:
        pairs = zip(node.inputs, self._views(), strict=True)
        q, k, v, *masks = (strided_view(x.array, s, at.strides, at.offset) for x, (at, s) in pairs)
        scores = matmul(k, q[..., None].astype(np.float64))[..., 0] * self.scale
        scores = np.tanh(scores) * self.cap if self.cap else scores
        for mask, values in zip(self.masks, masks, strict=True):
            if mask.fill:
                scores = np.where((values != 0) == mask.fills_where, mask.fill, scores)
            else:  # Rounding is why a row that is all masked by -1e9 gets even weights.
                scores = (scores + values).astype(np.float32).astype(np.float64)
        weights = np.exp(reductions.log_softmax(scores * self.beta, -1))
        mixed, result = matmul(weights[..., None, :], v)[..., 0, :], np.empty(node.output.size)
        strided_view(result, mixed.shape, self.output.strides)[...] = mixed
        return result

    def work(self, node: Node[Attention]) -> Work:
        macs = math.prod(self.rows) * self.keys * (self.depth + self.v_depth)
        return super().work(node)._replace(float_macs=macs)
