"""The type of a tensor: what its elements are, how many, and what they stand for."""

from __future__ import annotations

import math
from enum import Enum
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nnapi_shim import _native
from nnapi_shim._dtypes import Array as Array
from nnapi_shim._dtypes import Shape as Shape
from nnapi_shim._record import NamedTuple, Record

# A size that is not known yet. NNAPI writes 0 for it, but 0 is also the size of an empty result.
UNKNOWN = -1

_Size = TypeVar("_Size")


def with_size(shape: tuple[_Size, ...], axis: int, *sizes: _Size) -> tuple[_Size, ...]:
    """The shape with one axis replaced by these."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


class Element(Enum):
    """Those narrower than a byte are stored packed, low bits first, and computed with as bytes."""

    BOOL = "bool", 8
    INT2 = "int8", 2
    INT4 = "int8", 4
    UINT4 = "uint8", 4
    INT8 = "int8", 8
    UINT8 = "uint8", 8
    INT16 = "int16", 16
    UINT16 = "uint16", 16
    INT32 = "int32", 32
    UINT32 = "uint32", 32
    INT64 = "int64", 64
    FLOAT16 = "float16", 16
    FLOAT32 = "float32", 32
    COMPLEX64 = "complex64", 64

    def __init__(self, dtype: str, bits: int) -> None:
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.bits = bits
        self.is_float = self.dtype.kind == "f"

    __hash__ = object.__hash__  # Enum's own runs in Python.

    @staticmethod
    def of(dtype: DTypeLike) -> Element:
        return _WHOLE_BYTES[np.dtype(dtype)]


_WHOLE_BYTES = {element.dtype: element for element in Element if element.bits >= 8}


class PerTensor(NamedTuple):
    scale: float
    zero_point: int = 0


class PerAxis:
    """A scale for each index of an axis. A model may have a million, so they stay an array."""

    def __init__(self, axis: int, scales: ArrayLike) -> None:
        self.axis, self._bytes = axis, np.asarray(scales, np.float32).tobytes()
        self.scales: Array = np.frombuffer(self._bytes, np.float32)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PerAxis) and (self.axis, self._bytes) == (other.axis, other._bytes)

    def __hash__(self) -> int:
        return hash(self._bytes)

    def __repr__(self) -> str:
        return f"PerAxis({self.axis}, {_native.digest(self._bytes).hex()})"


class PerBlock(Record, eq=False):
    """A scale for each `size` neighbours along the last axis."""

    size: int
    scales: Array  # Shaped as the tensor, but with a last axis that counts blocks.

    def __repr__(self) -> str:
        """Fingerprints are made from it, and NumPy's own would leave out most of the scales."""
        return f"PerBlock({self.size}, {_native.digest(self.scales.tobytes()).hex()})"


# A stored integer q stands for `(q - zero_point) * scale`. Only PerTensor has a zero point.
Quantization = PerTensor | PerAxis | PerBlock


class TensorType(Record):
    element: Element
    dims: Shape | None = None  # None while the rank is unknown.
    quantization: Quantization | None = None

    def __post_init__(self) -> None:
        """Every pass reads these, so they are attributes. The last three need a known shape."""
        element, dims = self.element, self.dims
        self.dtype: np.dtype[Any] = element.dtype
        self.is_float: bool = element.is_float
        self.is_quantized: bool = self.quantization is not None
        self.has_shape: bool = False
        if dims is not None and UNKNOWN not in dims:
            self.has_shape = True
            self.shape: Shape = dims
            self.size: int = math.prod(dims)
            self.nbytes: int = (self.size * element.bits + 7) // 8  # As stored.

    @staticmethod
    def of(dtype: DTypeLike, shape: Shape) -> TensorType:
        """The unquantised type with this NumPy dtype."""
        return plain_type(Element.of(dtype), shape)

    @property
    def scale(self) -> float:
        """The one scale of the whole tensor, or 0."""
        return self.quantization.scale if isinstance(self.quantization, PerTensor) else 0.0

    @property
    def zero_point(self) -> int:
        return self.quantization.zero_point if isinstance(self.quantization, PerTensor) else 0

    @property
    def per_axis(self) -> PerAxis | None:
        return self.quantization if isinstance(self.quantization, PerAxis) else None

    def __hash__(self) -> int:
        return hash((self.element, self.dims, self.quantization))

    def with_shape(self, dims: Shape | None) -> TensorType:
        if dims == self.dims:
            return self
        if self.quantization is None:
            return plain_type(self.element, dims)
        return TensorType(self.element, dims, self.quantization)

    def admits(self, shape: Shape) -> bool:
        """Whether `shape` agrees with every size that is known."""
        if self.dims is None or self.dims == shape:
            return True
        return len(shape) == len(self.dims) and all(
            known in (UNKNOWN, size) for known, size in zip(self.dims, shape, strict=True)
        )

    def described_as(self, element: str) -> str:
        sizes = ["..."] if self.dims is None else ["?" if n < 0 else str(n) for n in self.dims]
        text = f"{element}[{', '.join(sizes)}]"
        return f"{text}(scale {self.scale:g}, zero {self.zero_point})" if self.scale else text

    def __str__(self) -> str:
        return self.described_as(self.element.name.lower())


@lru_cache(maxsize=1024)
def plain_type(element: Element, dims: Shape | None) -> TensorType:
    """A model repeats a few, which are quicker to look up than to make and to compare."""
    return TensorType(element, dims)
