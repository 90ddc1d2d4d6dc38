"""Index expressions: integers that depend on the tile or the loop iteration, which C computes.

They mix with `int` in Python's arithmetic. What is known while planning stays an `int`, so work
that is not cut computes no index at run time.
"""

from __future__ import annotations

from collections.abc import Sequence

from nnapi_shim._enums import Opcode
from nnapi_shim._record import NamedTuple


class Variable:
    """The result of an arithmetic instruction or, without operands, a counter."""

    __slots__ = ("opcode", "operands")

    def __init__(self, opcode: Opcode = Opcode.FOR, *operands: Int) -> None:
        self.opcode, self.operands = opcode, operands


class Index:
    """`offset + stride * variable`, as a `shim_index` is."""

    __slots__ = ("offset", "stride", "variable")

    def __init__(self, variable: Variable, stride: int = 1, offset: int = 0) -> None:
        self.variable, self.stride, self.offset = variable, stride, offset

    def __add__(self, other: Int) -> Int:
        if not isinstance(other, Index):
            return Index(self.variable, self.stride, self.offset + other) if other else self
        if other.variable is self.variable:
            return _affine(self.variable, self.stride + other.stride, self.offset + other.offset)
        return Index(Variable(Opcode.ADD, self, other))

    def __mul__(self, other: Int) -> Int:
        if isinstance(other, Index):
            return Index(Variable(Opcode.MULTIPLY, self, other))
        return Index(self.variable, self.stride * other, self.offset * other) if other else 0

    def __floordiv__(self, other: Int) -> Int:
        """The divisor must be positive."""
        if isinstance(other, Index) or self.stride % other:
            return Index(Variable(Opcode.DIVIDE, self, other))
        return Index(self.variable, self.stride // other, self.offset // other)

    def __rfloordiv__(self, other: int) -> Int:
        return Index(Variable(Opcode.DIVIDE, other, self))

    def __mod__(self, other: int) -> Int:
        return self - self // other * other

    def __neg__(self) -> Int:
        return Index(self.variable, -self.stride, -self.offset)

    def __sub__(self, other: Int) -> Int:
        return self + -other

    def __rsub__(self, other: int) -> Int:
        return Index(self.variable, -self.stride, other - self.offset)

    def __bool__(self) -> bool:
        raise TypeError("an index is not known until the plan runs")

    __radd__, __rmul__ = __add__, __mul__


Int = int | Index

TILE = Index(Variable())  # Counts the tiles of a step.
ITERATION = Index(Variable())  # Counts the iterations of the innermost Repeat.


def _affine(variable: Variable, stride: int, offset: int) -> Int:
    return Index(variable, stride, offset) if stride else offset


def minimum(a: Int, b: Int) -> Int:
    excess = a - b
    return Index(Variable(Opcode.MIN, a, b)) if isinstance(excess, Index) else b + min(excess, 0)


def maximum(a: Int, b: Int) -> Int:
    return -minimum(-a, -b)


def divide_up(a: Int, divisor: int) -> Int:
    return (a + (divisor - 1)) // divisor


def unravel(position: Int, sizes: Sequence[int]) -> list[Int]:
    """The coordinates of a position in a row-major grid."""
    coordinates: list[Int] = [0] * len(sizes)
    if long_axes := [axis for axis, size in enumerate(sizes) if size > 1]:
        for axis in reversed(long_axes[1:]):
            position, coordinates[axis] = position // sizes[axis], position % sizes[axis]
        coordinates[long_axes[0]] = position
    return coordinates


class Share(NamedTuple):
    """The first `parts` of `bound` equal parts."""

    parts: Int
    bound: int

    def of(self, size: int) -> Int:
        """How many of so many things in a row it reaches into."""
        return divide_up(self.parts * size, self.bound)


class Span(NamedTuple):
    """A range whose ends may be indices."""

    start: Int
    stop: Int

    @property
    def size(self) -> Int:
        return self.stop - self.start

    def plus(self, offset: Int) -> Span:
        return Span(self.start + offset, self.stop + offset)

    def times(self, unit: int) -> Span:
        return Span(self.start * unit, self.stop * unit)

    def in_units(self, unit: int) -> Span:
        """The groups of `unit` that it touches, such as the rows of some pixels."""
        return Span(self.start // unit, divide_up(self.stop, unit))

    def within(self, other: Span | range) -> Span:
        """The intersection. Its size is not positive if they do not meet."""
        return Span(maximum(self.start, other.start), minimum(self.stop, other.stop))

    def part(self, number: Int, parts: Int) -> Span:
        """One of so many nearly equal parts."""
        before = self.size * number
        return Span(before // parts, (before + self.size) // parts).plus(self.start)
