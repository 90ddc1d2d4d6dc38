"""An edge of a graph."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nnapi_shim.graph.types import Array, Element, Shape, TensorType

if TYPE_CHECKING:
    from nnapi_shim.graph.graph import Graph


@dataclass(frozen=True, eq=False, slots=True)
class Tensor:
    """An operand or an intermediate result. Two tensors are equal only if they are one object."""

    type: TensorType
    value: Array | None = None  # Has the type's dtype and shape. Never written to.
    name: str = ""  # As the caller knows it: "operand 7".
    omitted: bool = False
    subgraph: Graph[Any] | None = None  # The value of a MODEL operand.

    @staticmethod
    def of(value: Array) -> Tensor:
        """An unquantised constant."""
        return Tensor(TensorType.of(value.dtype, value.shape), value)

    @property
    def element(self) -> Element:
        return self.type.element

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def size(self) -> int:
        return math.prod(self.type.shape)

    @property
    def array(self) -> Array:
        """The value, for code that runs once it is known."""
        assert self.value is not None, f"{self.name or self.type} has no value"
        return self.value

    def with_shape(self, shape: Shape) -> Tensor:
        """A new tensor like this one, without a value."""
        return Tensor(self.type.with_shape(shape), name=self.name)

    def with_value(self, value: Array) -> Tensor:
        """A new tensor like this one, with this value and its shape."""
        return Tensor(self.type.with_shape(value.shape), value, self.name)


# Fills the place of an optional input in a canonical node.
ABSENT = Tensor(TensorType(Element.FLOAT32), name="absent", omitted=True)
