"""Tensors with operators, so that a rule reads as its formula."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from nnapi_shim._enums import BinaryFunction, ReduceFunction, UnaryFunction
from nnapi_shim.compiler.lowering.builder import Builder
from nnapi_shim.compiler.lowering.compose import reduce
from nnapi_shim.compiler.lowering.movement import pad
from nnapi_shim.graph import Array, Shape, Tensor
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.elementwise import Binary, Select, Unary
from nnapi_shim.primitives.gradients import ClampGradient


class Term:
    """Each operation appends nodes to the builder. Numbers and arrays become constants."""

    def __init__(self, b: Builder, tensor: Tensor) -> None:
        self.b, self.tensor = b, tensor
        self.shape: Shape = tensor.shape

    def of(self, value: Operand, dtype: np.dtype[Any] | None = None) -> Term:
        """A term of the same builder. A number or an array takes this one's dtype by default."""
        if isinstance(value, Term):
            return value
        if not isinstance(value, Tensor):
            value = Tensor.of(np.array(value, dtype or self.tensor.dtype))
        return Term(self.b, value)

    def apply(self, op: Primitive, *others: Operand) -> Term:
        rest = (x if isinstance(x, Tensor) else self.of(x).tensor for x in others)
        return self.of(self.b.add(op, [self.tensor, *rest]))

    def unary(self, function: UnaryFunction) -> Term:
        return self.apply(Unary(function))

    def binary(self, function: BinaryFunction, other: Operand) -> Term:
        return self.apply(Binary(function), other)

    def __neg__(self) -> Term:
        return self.unary(UnaryFunction.NEG)

    def __add__(self, other: Operand) -> Term:
        return self.binary(BinaryFunction.ADD, other)

    def __sub__(self, other: Operand) -> Term:
        return self.binary(BinaryFunction.SUB, other)

    def __rsub__(self, other: float) -> Term:
        return self.of(other) - self

    def __mul__(self, other: Operand) -> Term:
        if isinstance(other, float | int) and other == 1:
            return self
        return self.binary(BinaryFunction.MUL, other)

    def __truediv__(self, other: Operand) -> Term:
        return self.binary(BinaryFunction.DIV, other)

    def __lt__(self, other: Operand) -> Term:
        return self.binary(BinaryFunction.LESS, other)

    def equals(self, other: Operand) -> Term:
        return self.binary(BinaryFunction.EQUAL, other)

    def select(self, yes: Operand, no: Operand) -> Term:
        """Of a condition. Numbers are float32 unless the other choice says otherwise."""
        dtype = next((x.tensor.dtype for x in (yes, no) if isinstance(x, Term)), np.dtype("f4"))
        return self.apply(Select(), self.of(yes, dtype), self.of(no, dtype))

    def where_within(self, x: Term, bounds: Clamp) -> Term:
        """Itself where x is strictly within the bounds. Elsewhere 0, even for a NaN."""
        return self if bounds == Clamp() else self.apply(ClampGradient(bounds), x)

    def reshape(self, shape: Sequence[int]) -> Term:
        return self.of(self.b.reshape(self.tensor, tuple(shape)))

    def transpose(self, order: Sequence[int]) -> Term:
        return self.of(self.b.transpose(self.tensor, order))

    def broadcast(self, shape: Shape) -> Term:
        return self.of(self.b.broadcast(self.tensor, shape))

    def zeros(self, shape: Shape) -> Term:
        return self.of(0).broadcast(shape)

    def flip(self, axes: Collection[int]) -> Term:
        indices = (range(n)[:: -1 if axis in axes else 1] for axis, n in enumerate(self.shape))
        return self.of(self.b.slice(self.tensor, indices))

    def pad(self, margins: Sequence[tuple[int, int]]) -> Term:
        """With zeros before and after each axis. A negative margin crops."""
        pairs = zip(self.shape, margins, strict=True)
        kept = [range(max(-before, 0), n + min(after, 0)) for n, (before, after) in pairs]
        added = [(max(before, 0), max(after, 0)) for before, after in margins]
        return self.of(pad(self.b, self.b.slice(self.tensor, kept), added))

    def reduce(self, function: ReduceFunction, *axes: int) -> Term:
        """The axes stay, with size 1."""
        if all(self.shape[axis] == 1 for axis in axes):
            return self
        return self.of(reduce(self.b, function, self.tensor, axes))

    def sum(self, *axes: int) -> Term:
        return self.reduce(ReduceFunction.SUM, *axes)

    def mean(self, *axes: int) -> Term:
        return self.reduce(ReduceFunction.MEAN, *axes)

    def sum_to(self, shape: Shape) -> Term:
        """The transpose of broadcasting from this shape."""
        sizes = ((1,) * len(self.shape) + shape)[len(shape) :]
        return self.sum(*(axis for axis, n in enumerate(sizes) if n == 1)).reshape(shape)


Operand = Term | Tensor | Array | float
