"""Primitives that address elements by data. Indices are int32 or int64.

An index out of range fails the run, unless a primitive says otherwise.
"""

from __future__ import annotations

import numpy as np

from nnapi_shim.graph import Array, Element, ExecutionError, Node, TensorType
from nnapi_shim.numerics import functions, reductions
from nnapi_shim.primitives.base import Primitive, Work
from nnapi_shim.primitives.type_rules import Inputs, Types, expect, require

_INDICES = (Element.INT32, Element.INT64)


def _check_range(node: Node[Primitive], is_inside: Array) -> None:
    if not is_inside.all():
        raise ExecutionError(f"{node.origin}: an index is out of range")


class Gather(Primitive):
    """(x [B, O, S, I], indices [B, N]) -> [B, O, N, I]: `x[b, o, indices[b, n]]` at b, o, n."""

    missing: int | None = None  # If given, the byte that a slice out of range is filled with.

    def infer(self, inputs: Inputs, like: Types) -> Types:
        x, indices = inputs
        (batches, outer, _, inner), (_, count) = x.shape, indices.shape
        expect(indices, *_INDICES, shape=(batches, count))
        return [x.type.with_shape((batches, outer, count, inner))]

    def reference(self, node: Node[Primitive]) -> Array:
        x, indices = (each.array for each in node.inputs)
        is_inside = (indices >= 0) & (indices < x.shape[2])
        if self.missing is None:
            _check_range(node, is_inside)
        result = np.full(node.output.size * x.itemsize, self.missing or 0, np.uint8).view(x.dtype)
        result = result.reshape(node.output.shape)
        batch, place = np.nonzero(is_inside)
        result[batch, :, place] = x[batch, :, indices[batch, place]]
        return result

    @staticmethod
    def may_miss(node: Node[Gather]) -> bool:
        """Whether an index may be out of range."""
        x, indices = node.inputs
        known = indices.value
        return known is None or bool(known.min() < 0 or known.max() >= x.shape[2])

    def may_fail(self, node: Node[Gather]) -> bool:
        return self.missing is None and self.may_miss(node)

    def work(self, node: Node[Gather]) -> Work:
        return super().work(node).picking(node.inputs[0], node.output)


class Scatter(Primitive):
    """(x [S, I], positions [N], updates [N, I]) -> x, with each update put in its row, in order.

    No position is past the last row. An update at a negative one is dropped.
    """

    add: bool = False  # Adds to the row instead. Stored integers wrap around; booleans are or-ed.

    def infer(self, inputs: Inputs, like: Types) -> Types:
        x, positions, updates = inputs
        _, inner = x.shape
        expect(positions, Element.INT64, rank=1)
        expect(updates, x.element, shape=(positions.size, inner))
        return [x.type]

    def reference(self, node: Node[Primitive]) -> Array:
        x, positions, updates = (each.array for each in node.inputs)
        result = x.copy()
        for position, update in zip(
            positions[positions >= 0], updates[positions >= 0], strict=True
        ):
            result[position] = result[position] + update if self.add else update
        return result

    def in_place_input(self, node: Node[Scatter]) -> int:
        return 0


class RavelIndex(Primitive):
    """(coordinates [N, K]) -> int64 [N]: `dot(coordinates[n], strides)`, each below its limit."""

    limits: tuple[int, ...]
    strides: tuple[int, ...]
    wraps: tuple[int, ...] = ()  # If given, what is first added to a negative coordinate.
    saturates: bool = False  # A coordinate out of range becomes the nearest one in range.

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (coordinates,) = inputs
        require(len(self.strides) == len(self.limits), "there must be a stride for each limit")
        expect(coordinates, *_INDICES, shape=(coordinates.shape[0], len(self.limits)))
        return [TensorType(Element.INT64, coordinates.shape[:1])]

    def reference(self, node: Node[Primitive]) -> Array:
        x, limits = node.inputs[0].array.astype(np.int64), np.array(self.limits, np.int64)
        x = np.where(x < 0, x + self.wraps, x) if self.wraps else x
        if not self.saturates:
            _check_range(node, (x >= 0) & (x < limits))
        return np.asarray(
            np.clip(x, 0, np.maximum(limits - 1, 0)) @ np.array(self.strides, np.int64)
        )

    def may_fail(self, node: Node[RavelIndex]) -> bool:
        return not self.saturates


class Search(Primitive):
    """(wanted [N], keys [K]) -> (the index of each or -1, whether it was found).

    All are int32 but the last, which is bool. The keys are in ascending order.
    """

    def infer(self, inputs: Inputs, like: Types) -> Types:
        wanted, keys = inputs
        expect(wanted, Element.INT32, rank=1)
        expect(keys, Element.INT32, rank=1)
        return [TensorType(each, wanted.shape) for each in (Element.INT32, Element.BOOL)]

    def reference(self, node: Node[Primitive]) -> list[Array]:
        wanted, keys = (each.array for each in node.inputs)
        return list(reductions.search(keys, wanted))


class ReversedPrefixes(Primitive):
    """(lengths [B]) -> int32 [B, S]: 0 to S - 1 in each row, with the first `length` reversed."""

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (lengths,) = inputs
        expect(lengths, *_INDICES, rank=1)
        return [TensorType(Element.INT32, (lengths.size, like[0].shape[1]))]

    def reference(self, node: Node[Primitive]) -> Array:
        lengths, places = node.inputs[0].array[:, np.newaxis], np.arange(node.output.shape[1])
        _check_range(node, (lengths >= 0) & (lengths <= places.size))
        return np.where(places < lengths, lengths - 1 - places, places)

    def may_fail(self, node: Node[ReversedPrefixes]) -> bool:
        return True


class NonZero(Primitive):
    """(bool x) -> (int64 [size, rank], int32 [2]).

    The first rows hold the coordinates of the true elements, and the others zeros. The second
    output is the shape of those first rows.
    """

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,) = inputs
        expect(x, Element.BOOL)
        return [TensorType(Element.INT64, (x.size, x.rank)), TensorType(Element.INT32, (2,))]

    def reference(self, node: Node[Primitive]) -> list[Array]:
        (x,) = node.inputs
        found = np.argwhere(functions.truth(x))
        return [np.pad(found, [(0, x.size - len(found)), (0, 0)]), np.array(found.shape)]


class TopK(Primitive):
    """(x [R, S]) -> int32 [R, K]: the indices of each row's largest elements, largest first.

    Takes float32 and signed integers. Of equals the earlier comes first. NaN is the smallest.
    """

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,) = inputs
        (rows, size), k = x.shape, like[0].shape[1]
        require(x.dtype.kind in "fi" and k <= size, "too few signed numbers")
        return [TensorType(Element.INT32, (rows, k))]

    def reference(self, node: Node[Primitive]) -> Array:
        ranking = reductions.ranking(node.inputs[0].array, earlier_first=True)
        return ranking[:, : node.output.shape[1]]
