"""An edge of a graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from nnapi_shim._record import Record
from nnapi_shim.graph.constant import Constant, Derived, as_bytes, digest_of, unpack_bits
from nnapi_shim.graph.types import Array, Element, Shape, TensorType, with_size

if TYPE_CHECKING:
    from nnapi_shim.graph.graph import Graph


_T = TypeVar("_T")

SMALL_BYTES = 4096  # A constant of this size is as quick to compute and hash as to look up.
_MAX_DEPTH = 4  # Reading a derived constant reads its sources, once for each use.


class Tensor(Record, eq=False):
    """An operand or an intermediate result. Two tensors are equal only if they are one object."""

    type: TensorType
    # Of a constant, and never written to. An array has the type's dtype and shape, and no identity:
    # it suits what is small, or is used once.
    data: Array | Constant | None = None
    name: str = ""  # As the caller knows it: "operand 7".
    omitted: bool = False
    subgraph: Graph[Any] | None = None  # The value of a MODEL operand.

    def __post_init__(self) -> None:
        """Every pass reads these, so they are attributes. The last three need a known shape."""
        type = self.type
        self.is_constant: bool = self.data is not None
        self.element: Element = type.element
        self.dtype: np.dtype[Any] = type.dtype
        if type.has_shape:
            self.shape: Shape = type.shape
            self.rank: int = len(type.shape)
            self.size: int = type.size

    @staticmethod
    def of(value: Array) -> Tensor:
        """An unquantised constant."""
        return Tensor(TensorType.of(value.dtype, value.shape), value)

    @property
    def array(self) -> Array:
        """The value, for code that runs once it is known. Reading it may compute it."""
        if not isinstance(self.data, Constant):
            assert self.data is not None, f"{self.name or self.type} has no value"
            return self.data
        if (bits := self.element.bits) < 8:
            return unpack_bits(self.data.read(), self.dtype, bits)[: self.size].reshape(self.shape)
        return self.data.read().view(self.dtype).reshape(self.shape)

    @property
    def value(self) -> Array | None:
        return None if self.data is None else self.array

    @property
    def stored_bytes(self) -> Array:
        return self.data.read() if isinstance(self.data, Constant) else as_bytes(self.array)

    @property
    def data_key(self) -> Hashable:
        """Constants that have the same one have the same bytes."""
        return self.data.key if isinstance(self.data, Constant) else digest_of(self.array)

    @property
    def key(self) -> Hashable:
        """Constants that have the same one have the same type and value."""
        return self.type, self.data_key if self.is_constant else None

    def summary(self, function: Callable[..., _T], *arguments: Hashable) -> _T:
        """`function(array, *arguments)`, such as a range, which is kept: it must be small."""
        if not isinstance(self.data, Constant):
            return function(self.array, *arguments)
        summaries, key = self.data.summaries, (function, self.key, arguments)
        if key not in summaries:
            summaries[key] = function(self.array, *arguments)
        return cast(_T, summaries[key])

    def with_type(self, type: TensorType) -> Tensor:
        """A constant with the same bytes."""
        if isinstance(self.data, Constant):
            return Tensor(type, self.data, self.name)
        return Tensor(type, self.array.reshape(-1).view(type.dtype).reshape(type.shape), self.name)

    def with_shape(self, shape: Shape) -> Tensor:
        """A new tensor like this one, without a value."""
        return Tensor(self.type.with_shape(shape), None, self.name)

    def with_value(self, value: Array) -> Tensor:
        """A new tensor like this one, with this value and its shape."""
        return Tensor(self.type.with_shape(value.shape), value, self.name)


def derive(type: TensorType, function: Callable[..., Array], *arguments: Any) -> Tensor:
    """The constant `function(*arguments)`. Each argument is a constant, or else hashable."""
    return defer(type, partial(function, *arguments), (function, *arguments))


def concatenated(axis: int, parts: Sequence[Tensor]) -> Tensor:
    """Of constants. It has the first one's element and quantisation."""
    shape = with_size(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    return derive(parts[0].type.with_shape(shape), _concatenate, axis, *parts)


def _concatenate(axis: int, *parts: Tensor) -> Array:
    return np.concatenate([part.array for part in parts], axis)


def defer(type: TensorType, compute: Callable[[], Array], recipe: tuple[Any, ...]) -> Tensor:
    """A constant that `recipe` decides. Unless it is small, it is computed only when it is read."""
    sources = [x.data for x in recipe if isinstance(x, Tensor) and isinstance(x.data, Constant)]
    derived = Derived(compute, recipe, sources)
    lazy = Tensor(type, derived)
    is_lazy = type.nbytes > SMALL_BYTES and derived.depth <= _MAX_DEPTH
    return lazy if is_lazy else Tensor(type, lazy.array)


# Fills the place of an optional input in a canonical node.
ABSENT = Tensor(TensorType(Element.FLOAT32), name="absent", omitted=True)
