"""Primitives that treat every element alike. Their inputs broadcast, as in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from nnapi_shim._enums import BinaryFunction, UnaryFunction
from nnapi_shim.graph import Array, Element, ExecutionError, Node, Tensor, TensorType
from nnapi_shim.numerics import functions
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.quantization import real, stored_bounds
from nnapi_shim.primitives.base import Primitive, Work
from nnapi_shim.primitives.type_rules import (
    Inputs,
    Types,
    broadcast,
    expect,
    require,
    require_alike,
)

COMPARISONS = frozenset(f for f in BinaryFunction if f >= BinaryFunction.EQUAL)
# The functions that a Binary computes on int8.
QUANTIZED_FUNCTIONS = frozenset(f for f in BinaryFunction if f <= BinaryFunction.SQUARED_DIFFERENCE)
# The functions of integers that fail the run: on a zero divisor, or a negative exponent.
_PARTIAL_FUNCTIONS = frozenset(
    {BinaryFunction.DIV, BinaryFunction.FLOOR_DIV, BinaryFunction.FLOOR_MOD, BinaryFunction.POW}
)
_NUMBERS = (Element.FLOAT32, Element.INT32, Element.INT64, Element.INT8)
# Functions go by their names in `numerics.functions`, or else in NumPy. These differ.
_RENAMED = {
    "SUB": "subtract",
    "MUL": "multiply",
    "DIV": "divide",
    "POW": "power",
    "ATAN2": "arctan2",
    "FLOOR_DIV": "floor_divide",
    "FLOOR_DIV_OR_ZERO": "floor_divide",
    "FLOOR_MOD": "mod",
    "NEG": "negative",
    "ROUND": "rint",
    "GELU_TANH": "approximate_gelu",
}


def _function(of: BinaryFunction | UnaryFunction) -> Callable[..., Array]:
    name = _RENAMED.get(of.name, of.name.lower())
    function: Callable[..., Array] = getattr(functions, name, None) or getattr(np, name)
    return function


def _numbers(x: Tensor) -> Array:
    return functions.truth(x) if x.element is Element.BOOL else real(x)


class Elementwise(Primitive):
    """Its inputs broadcast to the output's shape, but for a table."""

    is_elementwise = True


class Binary(Elementwise):
    """(a, b) -> `function(a, b)`, clamped. A comparison gives booleans and has no clamp.

    Operands are all float32, int32, int64, bool or int8. On booleans MAXIMUM is `or` and MINIMUM
    is `and`. Each int8 tensor has its own scale; the real result is rounded once, to nearest.
    """

    function: BinaryFunction
    clamp: Clamp = Clamp()

    def infer(self, inputs: Inputs, like: Types) -> Types:
        a, b = inputs
        expect(a, *_NUMBERS, Element.BOOL)
        expect(b, a.element)
        if self.function in COMPARISONS:
            return [broadcast(inputs, TensorType(Element.BOOL, like[0].dims))]
        require(
            a.element is not Element.INT8 or self.function in QUANTIZED_FUNCTIONS, "not for int8"
        )
        expect(like[0], a.element)
        return [broadcast(inputs, like[0])]

    def reference(self, node: Node[Primitive]) -> Array:
        a, b = map(_numbers, node.inputs)
        if self.may_fail(node) and (b < 0 if self.function == BinaryFunction.POW else b == 0).any():
            raise ExecutionError(f"{node.origin}: a divisor of zero or a negative exponent")
        return functions.clip(np.asarray(_function(self.function)(a, b)), self.clamp)

    def may_fail(self, node: Node[Primitive]) -> bool:
        x = node.inputs[0].type
        return self.function in _PARTIAL_FUNCTIONS and not (x.is_float or x.is_quantized)

    def final_clamp(self) -> Clamp | None:
        return None if self.function in COMPARISONS else self.clamp


class Unary(Elementwise):
    """(x) -> `function(x)`, in float32."""

    function: UnaryFunction
    alpha: float = 1.0  # Of ELU.

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,) = inputs
        expect(x, Element.FLOAT32)
        return [x.type]

    def reference(self, node: Node[Primitive]) -> Array:
        alpha = [self.alpha] if self.function == UnaryFunction.ELU else []
        return _function(self.function)(real(node.inputs[0]), *alpha)


class Clip(Elementwise):
    """(x) -> x within bounds, of the very same type: float32, int32, int64 or int8."""

    clamp: Clamp

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,) = inputs
        expect(x, *_NUMBERS)
        return [x.type]

    def reference(self, node: Node[Primitive]) -> Array:
        (x,) = node.inputs
        if x.type.is_quantized:
            return np.asarray(np.clip(x.array, *stored_bounds(self.clamp, x.type)))
        return functions.clip(x.array, self.clamp)

    def final_clamp(self) -> Clamp:
        return self.clamp


class Lut(Elementwise):
    """(x, table) -> `table[x]`, with the 8 or 16 bits of x read as unsigned.

    The table is of the output's type, with 256 or 65536 elements of 1, 2 or 4 bytes.
    """

    min_input: int | None = None  # A lower stored value of x, which must be signed, fails the run.

    def infer(self, inputs: Inputs, like: Types) -> Types:
        x, table = inputs
        require(x.element.bits in (8, 16) and table.element.bits in (8, 16, 32), "too many bits")
        expect(table, shape=(2**x.element.bits,))
        return [table.type.with_shape(x.shape)]

    def reference(self, node: Node[Primitive]) -> Array:
        x, table = (each.array for each in node.inputs)
        if self.min_input is not None and (x < self.min_input).any():
            raise ExecutionError(f"{node.origin}: a value is outside the function's domain")
        return np.asarray(table[x.view(f"u{x.itemsize}")])

    def aligned_inputs(self, node: Node[Lut]) -> Sequence[int]:
        return (0,)

    def may_fail(self, node: Node[Lut]) -> bool:
        return self.min_input is not None

    def work(self, node: Node[Lut]) -> Work:
        return super().work(node).picking(node.inputs[1], node.output)


def every_value(of: TensorType) -> Tensor:
    """The constant that holds each value of an 8- or 16-bit type, in the order of a table."""
    size = of.dtype.itemsize
    return Tensor(of).with_value(np.arange(256**size, dtype=f"u{size}").view(of.dtype))


class Select(Elementwise):
    """(condition, a, b) -> a where the condition holds, else b. Both have the output's type."""

    def infer(self, inputs: Inputs, like: Types) -> Types:
        condition, a, b = inputs
        expect(condition, Element.BOOL)
        require_alike(a.type, b.type)
        return [broadcast(inputs, a.type.with_shape(like[0].dims))]

    def reference(self, node: Node[Primitive]) -> Array:
        condition, a, b = node.inputs
        return np.where(functions.truth(condition), a.array, b.array)


class Cast(Elementwise):
    """(x) -> its stored values as C converts them, between bool, float32 and any integer type.

    Scales play no part. Integers wrap around. A float is truncated and saturated, and NaN becomes
    the highest integer, as in LiteRT.
    """

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,) = inputs
        for each in (x.type, like[0]):
            require(
                each.dtype.kind in "biu" or each.element is Element.FLOAT32, "only real C types"
            )
        return [like[0].with_shape(x.shape)]

    def reference(self, node: Node[Primitive]) -> Array:
        (x,), to = node.inputs, node.output.dtype
        if x.type.is_float and to.kind in "iu":
            return functions.truncate(x.array, to)
        return (functions.truth(x) if x.element is Element.BOOL else x.array).astype(to)
