"""Arithmetic on int16 that is exact until it rounds, and then rounds as TFLite does."""

from __future__ import annotations

from dataclasses import field

import numpy as np

from nnapi_shim._enums import BinaryFunction
from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Array, Element, Node, PerTensor, Tensor, TensorType
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.quantization import stored_bounds
from nnapi_shim.primitives.base import Primitive
from nnapi_shim.primitives.elementwise import Elementwise
from nnapi_shim.primitives.type_rules import Inputs, Types, broadcast, expect, require


class Rounding(NamedTuple):
    """Takes x to `floor(x * factor + 1/2 + copysign(nudge, x))`, in float64."""

    factor: float
    nudge: float = 0.0

    def apply(self, x: Array) -> Array:
        return np.asarray(np.floor(x * self.factor + 0.5 + np.copysign(self.nudge, x)))


HIGH_BYTE = TensorType(Element.INT8, quantization=PerTensor(256.0))
LOW_BYTE = TensorType(Element.INT8, quantization=PerTensor(1.0, -128))


def _stored(units: Array, clamp: Clamp, output: Tensor) -> Array:
    return np.asarray(np.clip(units, *stored_bounds(clamp, output.type)), np.int16)


class SplitBytes(Primitive):
    """(x int16) -> int8 high, int8 low with the zero point -128. In units, x = 256 * high + low."""

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,) = inputs
        expect(x, Element.INT16)
        return [HIGH_BYTE.with_shape(x.shape), LOW_BYTE.with_shape(x.shape)]

    def reference(self, node: Node[Primitive]) -> list[Array]:
        x = node.inputs[0].array
        return [x >> 8, (x & 0xFF) - 128]


class RescaleSums(Elementwise):
    """(1, 2 or 4 int32 terms [..., C]) -> int16: their weighted sum plus a bias, rounded.

    There is one bias or one for each of C, and likewise one rounding.
    """

    weights: tuple[int, ...]
    biases: tuple[int, ...] = field(repr=False)
    roundings: tuple[Rounding, ...] = field(repr=False)
    clamp: Clamp

    def infer(self, inputs: Inputs, like: Types) -> Types:
        shape = inputs[0].shape
        require(
            len(inputs) == len(self.weights) in (1, 2, 4), "there must be a weight for each term"
        )
        require({len(self.biases), len(self.roundings)} <= {1, shape[-1]}, "wrong channels")
        for term in inputs:
            expect(term, Element.INT32, shape=shape)
        expect(like[0], Element.INT16)
        return [like[0].with_shape(shape)]

    def reference(self, node: Node[Primitive]) -> Array:
        biases, *rounding = self.table(node.output.shape[-1])
        terms = (
            x.array * float(weight) for x, weight in zip(node.inputs, self.weights, strict=True)
        )
        return _stored(Rounding(*rounding).apply(sum(terms, biases)), self.clamp, node.output)

    def table(self, channels: int) -> Array:
        """Float64: a row each of biases, factors and nudges."""
        table = np.empty((3, channels))
        table[0], table[1:] = self.biases, np.transpose(self.roundings)
        return table

    def final_clamp(self) -> Clamp:
        return self.clamp


class Int16Binary(Elementwise):
    """(a, b) -> the rounded sum, difference or product of stored values, which broadcast.

    Those of a sum or a difference are first rounded themselves, by factors of at most 2**14.
    """

    function: BinaryFunction
    clamp: Clamp
    result: Rounding
    operands: tuple[Rounding, ...] = ()

    def infer(self, inputs: Inputs, like: Types) -> Types:
        a, b = inputs
        for each in (a, b, like[0]):
            expect(each, Element.INT16)
        return [broadcast(inputs, like[0])]

    def reference(self, node: Node[Primitive]) -> Array:
        a, b = (x.array.astype(np.float64) for x in node.inputs)
        if self.function == BinaryFunction.MUL:
            exact = a * b
        else:
            a, b = map(Rounding.apply, self.operands, (a, b))
            exact = a + b if self.function == BinaryFunction.ADD else a - b
        return _stored(self.result.apply(exact), self.clamp, node.output)

    def final_clamp(self) -> Clamp:
        return self.clamp
