"""What a rule sees of one operation."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim._record import NamedTuple
from nnapi_shim.compiler.extents.algebra import unmerged
from nnapi_shim.compiler.extents.buckets import is_fine, needs_fine
from nnapi_shim.compiler.lowering.builder import Lowering
from nnapi_shim.graph import Array, Node, Tensor
from nnapi_shim.graph.extents import (
    COUNTED,
    Extent,
    Product,
    Size,
    Sizes,
    extents_of,
    factors_of,
    product,
)
from nnapi_shim.ops import Call, Operator


class Fill(NamedTuple):
    """Before the operation runs, an operand's padding along some axes gets this real value."""

    operand: Tensor
    axes: Sequence[int]
    value: float
    is_guard: bool = False  # It changes no result, and only keeps the padding from failing the run.


class Count(NamedTuple):
    """An output that holds an extent, which data decides, and then some constants."""

    output: Tensor
    extent: Extent
    rest: tuple[int, ...]


class Site:
    """A node that is specialised to the bounds, and what extents decide of its operands.

    A rule gives the outputs' sizes, and vouches that no element of them depends on padding or on
    the bounds, and that the operation is valid for all extents. An operand that it never asks
    about must have no extent.
    """

    def __init__(
        self,
        node: Node[Operator],
        sizes: dict[Tensor, Sizes],
        values: dict[Tensor, Array],
        number: int,
    ) -> None:
        self._number = number
        self.node, self.call = node, Call(node)
        self.open_sizes, self.open_values = sizes, values
        self.unasked_sizes, self.unasked_values = set(sizes), set(values)
        self.fills: list[Fill] = []
        self.alignments: list[tuple[Tensor, int, Size]] = []
        self.limits: dict[Tensor, Sizes] = {}  # What indices, or each of a tuple, must be below.
        self.computed: dict[Tensor, Array] = {}  # Operands that must be computed from extents.
        self.steps: Extent | None = None  # Of a walk through time.
        self.count: Count | None = None
        self.lowering: Lowering | None = None  # In place of the operation's own.

    def sizes(self, tensor: Tensor) -> Sizes:
        self.unasked_sizes.discard(tensor)
        return self.open_sizes.get(tensor) or tensor.shape

    def with_operands_apart(self) -> Site | None:
        """If an open tensor fills several slots: a site in which each must be asked about."""
        inputs = self.node.inputs
        opened = [x for x in inputs if x in self.open_sizes or x in self.open_values]
        if len(set(opened)) == len(opened):
            return None
        copies = {replace(x): x for x in inputs}
        sizes = {new: self.open_sizes[x] for new, x in copies.items() if x in self.open_sizes}
        values = {new: self.open_values[x] for new, x in copies.items() if x in self.open_values}
        return Site(self.node.reading(tuple(copies)), sizes, values, self._number)

    def value(self, tensor: Tensor) -> Array:
        """Of a constant, as an array of sizes."""
        self.unasked_values.discard(tensor)
        return (
            self.open_values[tensor] if tensor in self.open_values else tensor.array.astype(object)
        )

    def vector(self, name: str) -> Sizes:
        tensor = self.call.operand(name)
        return () if tensor is None or tensor.omitted else tuple(np.ravel(self.value(tensor)))

    def fill(
        self, operand: Tensor, axes: Iterable[int], value: float, *, is_guard: bool = False
    ) -> None:
        sizes = self.sizes(operand)
        if padded := [axis for axis in axes if extents_of(sizes[axis])]:
            self.fills.append(Fill(operand, padded, value, is_guard))

    def count_in(self, output: Tensor, bound: int, *rest: int) -> None:
        if bound > 1:  # Shapes at the bounds must show where each extent is.
            self.count = Count(output, Extent(COUNTED, self._number, range(bound + 1)), rest)

    def align_end(self, operand: Tensor, axis: int) -> None:
        """Moves the padding to the front of an axis, for an operation that counts from its end."""
        if isinstance(size := self.sizes(operand)[axis], Product):
            self.alignments.append((operand, axis, unmerged(size)))

    def guard(self, operand: Tensor, value: float) -> None:
        self.fill(operand, range(operand.rank), value, is_guard=True)


def require_fine(*sizes: Size) -> None:
    if coarse := [n for n in extents_of(*sizes) if n.is_counted or not is_fine(n.sizes)]:
        raise needs_fine(coarse)


def limit_waste(*sizes: Size) -> None:
    """For costly work. Only padding at a tensor's end is skipped, so any other must be small."""
    require_fine(product(*factors_of(*sizes)[1:]))


Rule = Callable[[Site], Sizes | list[Sizes]]
_R = TypeVar("_R", bound=Rule)

RULES: dict[OperationCode, Rule] = {}


def rule(*names: str) -> Callable[[_R], _R]:
    """Registers the rule of these operations."""

    def register(function: _R) -> _R:
        RULES.update({OperationCode[name]: function for name in names})
        return function

    return register
