"""Operand types as specs write them, and numbers moving between those types."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnapi_shim.client import OperandCode, OperandType
from nnapi_shim.conformance.cases import Array


@dataclass(frozen=True)
class PerAxis:
    """`SymmPerChannelQuantParams`. A bias has hidden ones, which only serve to quantise it."""

    channelDim: int
    scales: Sequence[float]
    hide: bool = False


@dataclass(frozen=True)
class Type:
    """Scales keep the spec's double precision until a case is written."""

    code: OperandCode
    shape: tuple[int, ...] = ()
    scale: float = 0.0
    zero_point: int = 0
    channels: PerAxis | None = None

    @staticmethod
    def parse(name: str, shape: Any = (), *quantization: Any) -> Type:
        """From ("TENSOR_X", [2, 3], 0.5, 128), or the older ("TENSOR_X", "{2, 3}, 0.5f, 128")."""
        code = OperandCode.MODEL if name == "SUBGRAPH" else OperandCode[name]
        if isinstance(shape, str):
            sizes, _, rest = shape.strip().removeprefix("{").partition("}")
            shape = sizes.replace(",", " ").split()
            written = zip((float, int), rest.replace(",", " ").split(), strict=False)
            quantization = tuple(kind(number.removesuffix("f")) for kind, number in written)
        return Type(code, tuple(map(int, shape)), *quantization)

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype = OperandType(self.code).dtype
        if dtype is None:
            raise TypeError(f"an operand of type {self.code.name} holds no numbers")
        return dtype

    @property
    def is_tensor(self) -> bool:
        return self.code.name.startswith("TENSOR_")

    def to_real(self, stored: Array) -> Array:
        """In float32, which decides how CTS's values round when they lie between two steps."""
        return np.asarray((stored - self.zero_point) * self._steps(), np.float32)

    def from_real(self, real: Array) -> Array:
        stored: Array = real / self._steps() + self.zero_point
        if self.dtype.kind not in "iu":
            return stored
        limits = np.iinfo(self.dtype)
        return np.asarray(np.rint(stored).clip(limits.min, limits.max))

    def encode(self, stored: Array) -> bytes:
        whole = stored.astype(np.int64) if self.dtype.kind in "iu" else stored
        return whole.astype(self.dtype).tobytes()

    def for_case(self) -> OperandType:
        scale = float(np.float32(self.scale))
        if self.channels is None or self.channels.hide:
            return OperandType(self.code, self.shape, scale, self.zero_point)
        scales = tuple(np.array(self.channels.scales, np.float32).tolist())
        return OperandType(
            self.code, self.shape, scale, self.zero_point, scales, self.channels.channelDim
        )

    def _steps(self) -> Array | float:
        """What one stored unit stands for: for every element, or for each."""
        if self.channels is None:
            return self.scale or 1.0
        channel = np.indices(self.shape)[self.channels.channelDim].ravel()
        return np.asarray(numbers(self.channels.scales)[channel])


def numbers(value: Any) -> Array:
    """A spec's number, list or array, flat. Doubles hold every type of NNAPI exactly."""
    return np.array(value, np.float64).ravel()
