"""Primitives that move elements and compute nothing. They take any element type.

Inputs and output are quantised alike. See also `storage.StridedCopy`.
"""

from __future__ import annotations

import numpy as np

from nnapi_shim.graph import Array, Element, Node
from nnapi_shim.graph.strides import contiguous_strides, strided_view
from nnapi_shim.primitives.base import Primitive, Work
from nnapi_shim.primitives.type_rules import Inputs, Types, expect, require, require_alike


class Pad(Primitive):
    """(x, fill) -> x with margins on each axis. `fill` has one element, or is ABSENT for real zero.

    Lowering gives ABSENT whenever the fill is known to be real zero.
    """

    before: tuple[int, ...]
    after: tuple[int, ...]

    def infer(self, inputs: Inputs, like: Types) -> Types:
        x, fill = inputs
        expect(fill, x.element)
        require(fill.omitted or fill.size == 1, "the fill must be one element")
        require(min(self.before + self.after) >= 0, "a margin is negative")
        return [
            x.type.with_shape(tuple(map(sum, zip(self.before, x.shape, self.after, strict=True))))
        ]

    def reference(self, node: Node[Primitive]) -> Array:
        x, fill = node.inputs
        value = x.type.zero_point if fill.omitted else fill.array.flat[0]
        result = np.full(node.output.shape, value, x.array.dtype)
        result[tuple(map(slice, self.before, np.add(self.before, x.shape)))] = x.array
        return result


class Concat(Primitive):
    """(*parts) -> the parts joined along an axis. There are two or more, and none is empty."""

    axis: int

    def infer(self, inputs: Inputs, like: Types) -> Types:
        first, axis = inputs[0], self.axis
        before, after = first.shape[:axis], first.shape[axis + 1 :]
        for part in inputs:
            require_alike(part.type, first.type)
            expect(part, shape=(*before, part.shape[axis], *after))
        return [first.type.with_shape((*before, sum(x.shape[axis] for x in inputs), *after))]

    def reference(self, node: Node[Primitive]) -> Array:
        return np.concatenate([x.array for x in node.inputs], self.axis)


class DynamicSlice(Primitive):
    """(x, start) -> what `StridedCopy` gives, with a `RavelIndex` result as its offset."""

    strides: tuple[int, ...]

    def infer(self, inputs: Inputs, like: Types) -> Types:
        x, start = inputs
        expect(start, Element.INT64, shape=(1,))
        expect(like[0], rank=len(self.strides))
        return [x.type.with_shape(like[0].shape)]

    def reference(self, node: Node[Primitive]) -> Array:
        x, start = (each.array for each in node.inputs)
        return strided_view(x, node.output.shape, self.strides, start.item())

    def work(self, node: Node[DynamicSlice]) -> Work:
        return super().work(node).picking(node.inputs[0], node.output)


class DynamicUpdateSlice(Primitive):
    """(x, update, start) -> x, with `update` over the box at a `RavelIndex` result."""

    def infer(self, inputs: Inputs, like: Types) -> Types:
        x, update, start = inputs
        require_alike(update.type, x.type)
        require(
            all(m <= n for m, n in zip(update.shape, x.shape, strict=True)),
            "the update is too large",
        )
        expect(start, Element.INT64, shape=(1,))
        return [x.type]

    def reference(self, node: Node[Primitive]) -> Array:
        x, update, start = (each.array for each in node.inputs)
        result = x.copy()
        strided_view(result, update.shape, contiguous_strides(x.shape), start.item())[...] = update
        return result

    def in_place_input(self, node: Node[DynamicUpdateSlice]) -> int:
        return 0
