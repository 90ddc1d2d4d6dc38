"""A model's inputs and outputs, and fitting an array to one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from nnapi_shim._frontend import TensorInfo
from nnapi_shim.tflite.model.graph import Array, Shape

OPEN = -1


@dataclass(frozen=True)
class End:
    name: str
    dtype: np.dtype[Any]
    sizes: Shape  # OPEN where the caller chooses.
    scale: float  # 0 unless it is quantised.
    zero_point: int

    @staticmethod
    def of(detail: dict[str, Any]) -> End:
        """From an item of an interpreter's input or output details."""
        shape, signature = detail["shape"].tolist(), detail["shape_signature"].tolist()
        sizes = signature if len(signature) == len(shape) else shape
        dtype = np.dtype(detail["dtype"])
        scale, zero_point = detail["quantization"] if dtype.kind in "iu" else (0.0, 0)
        return End(detail["name"], dtype, tuple(sizes), scale, zero_point)

    @staticmethod
    def of_info(info: TensorInfo) -> End:
        sizes = tuple(OPEN if size is None else size for size in info.shape or ())
        scale, zero_point = (*info.scales, *info.zero_points) if len(info.scales) == 1 else (0.0, 0)
        return End(info.name, info.dtype, sizes, scale, int(zero_point))

    def __str__(self) -> str:
        return f"{self.name} ({type_text(self.dtype, self.sizes)})"

    def admits(self, shape: Shape) -> bool:
        pairs = zip(self.sizes, shape, strict=False)
        return len(shape) == len(self.sizes) and all(own in (OPEN, size) for own, size in pairs)

    def fit(self, value: Array) -> tuple[Array, list[str]]:
        """The value as this input takes it, and what had to be done to it."""
        changes = []
        refusal = f"{type_text(value.dtype, value.shape)} does not fit the input {self}"
        if not self.admits(value.shape):
            if not self.admits((1, *value.shape)):
                raise ValueError(refusal)
            value = value[None]
            changes.append("given a batch axis")
        if not self.is_stored_as(value.dtype):
            changes.append(f"converted from {value.dtype.name}")
        if self.scale and value.dtype.kind == "f":
            # They could be real values, or stored ones.
            formula = f"round(x / {self.scale:.9g}) + {self.zero_point}"
            raise ValueError(f"{refusal}, which is quantised: give {self.dtype} values, {formula}")
        if self.dtype.kind == "S" and value.dtype.kind in "SU":
            return value, changes
        if value.dtype.kind not in ("biufc" if self.dtype.kind == "c" else "biuf"):
            raise ValueError(refusal)
        with np.errstate(all="ignore"):
            fitted = value.astype(self.dtype, order="C")
        is_rounded = self.dtype.kind in "fc"
        if not np.all(np.isinf(fitted) == np.isinf(value) if is_rounded else fitted == value):
            raise ValueError(f"{refusal}: it has values that {self.dtype} cannot hold")
        return fitted, changes

    def is_stored_as(self, dtype: np.dtype[Any]) -> bool:
        """In either byte order. ONE's files hold truth values as bytes."""
        return dtype.name == self.dtype.name or (self.dtype.kind, dtype.name) == ("b", "uint8")

    def real(self, value: Array) -> Array:
        return (value.astype(np.float64) - self.zero_point) * self.scale if self.scale else value


def type_text(dtype: np.dtype[Any], sizes: Shape) -> str:
    return f"{dtype.name} [{', '.join('?' if size == OPEN else str(size) for size in sizes)}]"
