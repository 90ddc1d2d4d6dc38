"""Primitives that combine the elements along an axis."""

from __future__ import annotations

import numpy as np

from nnapi_shim._enums import ReduceFunction
from nnapi_shim.graph import Array, Element, Node, Tensor, TensorType
from nnapi_shim.numerics import functions, quantized_softmax, reductions
from nnapi_shim.numerics.quantization import real
from nnapi_shim.primitives.base import Primitive
from nnapi_shim.primitives.type_rules import Inputs, Types, expect, require, reshaped


def _float_rows(x: Tensor, like: TensorType) -> TensorType:
    """Float32, with as many elements as x. The result's shape says how long the rows are."""
    expect(x, Element.FLOAT32)
    return reshaped(x, TensorType(Element.FLOAT32, like.dims))


class Reduce(Primitive):
    """(x [outer, N, inner]) -> [outer, inner], both float32, int32, int64, bool or int8.

    Int8 tensors each have their own scale. The mean of integers is truncated. N is at least 1.
    """

    function: ReduceFunction

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,) = inputs
        outer, count, inner = x.shape
        require(count, "there is nothing to reduce")
        expect(x, Element.FLOAT32, Element.INT32, Element.INT64, Element.BOOL, Element.INT8)
        expect(like[0], x.element)
        return [like[0].with_shape((outer, inner))]

    def reference(self, node: Node[Primitive]) -> Array:
        (x,), largest = node.inputs, self.function == ReduceFunction.MAX
        if x.element is Element.BOOL:
            return np.asarray((np.any if largest else np.all)(functions.truth(x), axis=1))
        if largest or self.function == ReduceFunction.MIN:
            return reductions.extreme(real(x), (1,), largest)
        combine = np.prod if self.function == ReduceFunction.PROD else np.sum
        total: Array = combine(real(x), axis=1)
        is_mean = self.function == ReduceFunction.MEAN
        return functions.divide(total, np.array(x.shape[1])) if is_mean else total


class ArgReduce(Primitive):
    """(x [outer, N, inner]) -> the int32 index [outer, inner] of the first largest or smallest.

    x is float32, int32 or int8. Any number beats NaN.
    """

    largest: bool
    leading_nan_wins: bool  # As in Android, where nothing beats a NaN in the first place.

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,) = inputs
        expect(x, Element.FLOAT32, Element.INT32, Element.INT8, rank=3)
        return [TensorType(Element.INT32, x.shape[::2])]

    def reference(self, node: Node[Primitive]) -> Array:
        x = node.inputs[0].array
        return reductions.index_of_extreme(x, 1, self.largest, self.leading_nan_wins)


class CumulativeSum(Primitive):
    """(x [outer, N, inner]) -> running sums along N, in float32, int32 or int64."""

    exclusive: bool = False  # Each sum leaves its own element out.
    reverse: bool = False

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,) = inputs
        expect(x, Element.FLOAT32, Element.INT32, Element.INT64, rank=3)
        return [x.type]

    def reference(self, node: Node[Primitive]) -> Array:
        return reductions.cumulative_sum(real(node.inputs[0]), 1, self.exclusive, self.reverse)


class WindowSum(Primitive):
    """(x [rows, N]) -> the float32 sum of the elements of its row within `radius` of each."""

    radius: int

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,) = inputs
        expect(x, Element.FLOAT32, rank=2)
        return [x.type]

    def reference(self, node: Node[Primitive]) -> Array:
        return reductions.window_sum(real(node.inputs[0]), 1, self.radius)


class Softmax(Primitive):
    """(x [rows, N]) -> the softmax of each row of `beta * x`, or its logarithm, in float32."""

    beta: float = 1.0
    log: bool = False

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,) = inputs
        return [_float_rows(x, like[0])]

    def reference(self, node: Node[Primitive]) -> Array:
        rows = real(node.inputs[0]).reshape(node.output.shape)
        logarithms = reductions.log_softmax(rows * self.beta, -1)
        return logarithms if self.log else np.exp(logarithms)


class Norm(Primitive):
    """(x [..., N], gain [N], shift [N]) -> `d / sqrt(mean(d * d) + epsilon) * gain + shift`.

    In float32. d is a row of N elements of x, less its mean if `centered`.
    """

    epsilon: float
    centered: bool

    def infer(self, inputs: Inputs, like: Types) -> Types:
        x, gain, shift = inputs
        require(gain.size and x.size % gain.size == 0, "the rows do not fill x")
        for row in (gain, shift):
            expect(row, Element.FLOAT32, shape=(gain.size,))
        return [_float_rows(x, like[0])]

    def reference(self, node: Node[Primitive]) -> Array:
        x, gain, shift = map(real, node.inputs)
        d = x.reshape(-1, gain.size)
        d = d - d.mean(1, keepdims=True) if self.centered else d
        return np.asarray(d / np.sqrt((d * d).mean(1, keepdims=True) + self.epsilon) * gain + shift)


class Int16Softmax(Primitive):
    """(x [rows, N], powers, reciprocals) -> `numerics.quantized_softmax.softmax`."""

    def infer(self, inputs: Inputs, like: Types) -> Types:
        x, powers, reciprocals = inputs
        expect(x, Element.INT16, rank=2)
        for table in (powers, reciprocals):
            expect(table, Element.INT16, shape=(2**16,))
        return [x.type]

    def reference(self, node: Node[Primitive]) -> Array:
        x, powers, reciprocals = (each.array for each in node.inputs)
        return quantized_softmax.from_tables(x, powers, reciprocals, 1)
