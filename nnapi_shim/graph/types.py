"""The type of a tensor: what its elements are, how many, and what they stand for."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnapi_shim._dtypes import EXTENSION_TENSORS, PLAIN_TENSORS, QUANTIZED_TENSORS, SCALARS
from nnapi_shim._enums import OperandCode
from nnapi_shim.graph.errors import ModelError
from nnapi_shim.graph.limits import MAX_RANK, MAX_TENSOR_BYTES

Shape = tuple[int, ...]

# A size that is not known yet. NNAPI writes 0 for it, but 0 is also the size of an empty result.
UNKNOWN = -1

_SCALARS = SCALARS | {OperandCode.MODEL: "uint8"}
_PLAIN = PLAIN_TENSORS | EXTENSION_TENSORS
_DTYPES = {code: np.dtype(name) for code, name in (_SCALARS | QUANTIZED_TENSORS | _PLAIN).items()}
_PLAIN_CODES = {np.dtype(name): code for code, name in _PLAIN.items()}


@dataclass(frozen=True, slots=True)
class ChannelScales:
    """One scale for each index of an axis."""

    axis: int
    scales: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class TensorType:
    """A stored integer q of a quantised type stands for `(q - zero_point) * scale`."""

    code: OperandCode
    dims: Shape | None = None  # None while the rank is unknown. A scalar has ().
    scale: float = 0.0
    zero_point: int = 0
    channels: ChannelScales | None = None

    @staticmethod
    def of(dtype: Any, shape: Shape) -> TensorType:
        """The unquantised tensor type with this NumPy dtype."""
        return TensorType(_PLAIN_CODES[np.dtype(dtype)], shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return _DTYPES[self.code]

    @property
    def is_scalar(self) -> bool:
        return self.code in _SCALARS

    @property
    def is_quantized(self) -> bool:
        return self.code in QUANTIZED_TENSORS

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def has_shape(self) -> bool:
        return self.dims is not None and UNKNOWN not in self.dims

    @property
    def shape(self) -> Shape:
        """The sizes, for code that runs once they are all known."""
        assert self.dims is not None and UNKNOWN not in self.dims, f"{self} has no shape yet"
        return self.dims

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def with_shape(self, dims: Shape | None) -> TensorType:
        return TensorType(self.code, dims, self.scale, self.zero_point, self.channels)

    def admits(self, shape: Shape) -> bool:
        """Whether `shape` agrees with every size that is known."""
        if self.dims is None:
            return True
        return len(shape) == len(self.dims) and all(
            known in (UNKNOWN, size) for known, size in zip(self.dims, shape, strict=True)
        )

    def check_limits(self, name: str) -> None:
        dims = self.dims or ()
        if len(dims) > MAX_RANK:
            raise ModelError(f"{name} has rank {len(dims)}; the limit is {MAX_RANK}")
        if math.prod(max(size, 1) for size in dims) * self.dtype.itemsize > MAX_TENSOR_BYTES:
            raise ModelError(f"{name}, {self}, is over the limit of {MAX_TENSOR_BYTES} bytes")

    def __str__(self) -> str:
        if self.is_scalar:
            return self.code.name
        sizes = ["..."] if self.dims is None else ["?" if n < 0 else str(n) for n in self.dims]
        text = f"{self.code.name}[{', '.join(sizes)}]"
        return f"{text}(scale {self.scale:g}, zero {self.zero_point})" if self.scale else text
