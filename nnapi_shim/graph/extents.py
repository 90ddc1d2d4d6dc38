"""Sizes that are known only when a plan runs, and have a bound when it is made."""

from __future__ import annotations

import math
from dataclasses import replace

from nnapi_shim._record import Record

COUNTED = -1  # In place of an input, for what an operation counts as it runs. `axis` numbers those.


class Extent(Record):
    """`(n + offset) // divisor`, where n is the size of an axis of an input: one of `sizes`."""

    input: int
    axis: int
    sizes: range
    offset: int = 0
    divisor: int = 1

    def __post_init__(self) -> None:
        self.low, self.bound = self.at(self.sizes[0]), self.at(self.sizes[-1])

    def __repr__(self) -> str:
        n = f"count{self.axis}" if self.is_counted else f"n{self.input}.{self.axis}"
        n += f"{self.offset:+}" if self.offset else ""
        return n if self.divisor == 1 else f"({n})/{self.divisor}"

    @property
    def is_counted(self) -> bool:
        return self.input == COUNTED

    def at(self, n: int) -> int:
        return (n + self.offset) // self.divisor

    def plus(self, amount: int) -> Extent:
        return replace(self, offset=self.offset + amount * self.divisor)

    def with_room(self, amount: int) -> Extent:
        """The same number, with a larger bound."""
        return replace(self, sizes=range(self.sizes[0], self.sizes[-1] + amount * self.divisor + 1))

    def divided(self, divisor: int) -> Extent:
        """Rounded down."""
        return replace(self, divisor=self.divisor * divisor)


Factor = int | Extent


class Product(Record):
    """A size with an extent among its factors.

    As an axis, it is the axes of these sizes merged into one, the outermost first. Each has room
    for its bound, so the padding of all but the first lies between the elements that count.
    """

    factors: tuple[Factor, ...]


Size = int | Product
Sizes = tuple[Size, ...]


def factors_of(*sizes: Size | Extent) -> tuple[Factor, ...]:
    """In their order. None is 1, and no two integers are neighbours."""
    merged: list[Factor] = []
    for size in sizes:
        for each in size.factors if isinstance(size, Product) else (size,):
            factor = each.bound if isinstance(each, Extent) and each.low == each.bound else each
            if isinstance(factor, int) and merged and isinstance(merged[-1], int):
                merged[-1] *= factor
            elif factor != 1:
                merged.append(factor)
    return tuple(merged)


def extents_of(*sizes: Size) -> list[Extent]:
    factors = (n for size in sizes if isinstance(size, Product) for n in size.factors)
    return [factor for factor in factors if isinstance(factor, Extent)]


def product(*sizes: Size | Extent) -> Size:
    factors = factors_of(*sizes)
    is_open = any(isinstance(factor, Extent) for factor in factors) and 0 not in factors
    return Product(factors) if is_open else bound_of(*factors)


def bound_of(*sizes: Size | Extent) -> int:
    return math.prod(
        n if isinstance(n, int) else n.bound if isinstance(n, Extent) else bound_of(*n.factors)
        for n in sizes
    )


def low_of(size: Size) -> int:
    return math.prod(n if isinstance(n, int) else n.low for n in factors_of(size))


def scale_of(size: Size) -> int:
    """The product of the factors that are integers."""
    return math.prod(n for n in factors_of(size) if isinstance(n, int))
