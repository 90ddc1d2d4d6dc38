"""Primitives of a graph that is laid out for bounds, and runs for any extents up to those.

Elements beyond an extent are padding, which may hold anything. The references are for extents that
equal their bounds, where there is none.
"""

from __future__ import annotations

import numpy as np

from nnapi_shim.graph import Array, Element, Node, TensorType
from nnapi_shim.graph.extents import Extent, Factor, bound_of
from nnapi_shim.primitives.base import Primitive, Work
from nnapi_shim.primitives.type_rules import Inputs, Types, expect, require


class _Padding(Primitive):
    factors: tuple[Factor, ...]  # The axes of x, all split into their factors.

    def infer(self, inputs: Inputs, like: Types) -> Types:
        require(bound_of(*self.factors) == inputs[0].size, "the factors do not make up x")
        return [inputs[0].type]

    def reference(self, node: Node[Primitive]) -> Array:
        return node.inputs[0].array


class AddPadding(_Padding):
    """(x) -> x with padding. The bytes of x have none, so they are fewer than its type says."""


class DropPadding(_Padding):
    """(x) -> x without padding, in the first bytes of the result. No other is written."""


class Truncate(_Padding):
    """(x) -> x, but what lies beyond the extents is now padding. No pass sees through it."""


class FillPadding(_Padding):
    """(x, value) -> x, with the value wherever the factor at `position` is beyond its extent."""

    position: int

    def infer(self, inputs: Inputs, like: Types) -> Types:
        expect(inputs[1], inputs[0].element, shape=())
        return super().infer(inputs, like)

    @property
    def extent(self) -> Extent:
        extent = self.factors[self.position]
        assert isinstance(extent, Extent)
        return extent

    def in_place_input(self, node: Node[FillPadding]) -> int:
        return 0

    def work(self, node: Node[FillPadding]) -> Work:
        return Work()


class ExtentValue(Primitive):
    """() -> the extent, as an int32."""

    extent: Extent

    def infer(self, inputs: Inputs, like: Types) -> Types:
        return [TensorType(Element.INT32, ())]

    def reference(self, node: Node[Primitive]) -> Array:
        return np.array(self.extent.bound)


class SetExtent(Primitive):
    """(int32 x) -> nothing of use. The first element of x is the extent for all later nodes."""

    extent: Extent

    def infer(self, inputs: Inputs, like: Types) -> Types:
        expect(inputs[0], Element.INT32)
        return [inputs[0].type]

    def reference(self, node: Node[Primitive]) -> Array:
        return node.inputs[0].array
