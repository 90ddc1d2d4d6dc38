"""The table of weight formats that `dense.cu` reads, and how it multiplies by each."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

import numpy as np

from nnapi_shim.devices.cuda.source import Defines
from nnapi_shim.graph import Array, Element, PerBlock, Tensor
from nnapi_shim.graph.constant import Constant
from nnapi_shim.numerics.quantization import scales

_MAX_BLOCK_SCALE = 256  # Times any weight, it stays within float16.


class Method(Enum):
    """What the rows are multiplied as."""

    FMA = "float32, without tensor cores"
    SPLIT = "the sum of two float16 numbers, times a power of two for the row"
    SCALED = "one float16 number, times that power of two"
    HALF = "float16"

    @property
    def parts(self) -> int:
        return 2 if self is Method.SPLIT else 1

    @property
    def is_scaled(self) -> bool:
        return self in (Method.SPLIT, Method.SCALED)


class _Encoding(NamedTuple):
    sign_bit: int = 0  # Flipping it makes the lowest integer 0.
    fits_half: bool = True


_ENCODINGS = {
    Element.INT2: _Encoding(sign_bit=2),
    Element.INT4: _Encoding(sign_bit=8),
    Element.UINT4: _Encoding(),
    Element.INT8: _Encoding(sign_bit=128),
    Element.UINT8: _Encoding(),
    Element.FLOAT16: _Encoding(),
    Element.FLOAT32: _Encoding(fits_half=False),
}


class Format(NamedTuple):
    """Of a matrix [N, K]. Integers have a scale for each block of a line, or else for the line."""

    element: Element
    zero_point: int = 0
    block: int = 0

    @staticmethod
    def of(weights: Tensor) -> Format | None:
        """None if the kernel cannot read them."""
        element, type = weights.element, weights.type
        if element not in _ENCODINGS or not is_packed(weights):
            return None
        format = Format(element, type.zero_point)
        if isinstance(blocks := type.quantization, PerBlock):
            if blocks.scales.dtype != np.float16 or not _are_moderate(blocks.scales):
                return None
            format = Format(element, block=blocks.size)
        elif type.per_axis and type.per_axis.axis:
            return None
        is_in_range = 0 <= format.offset < 2**element.bits
        return format if is_in_range and format.runs(weights.shape[1]) else None

    @property
    def offset(self) -> int:
        """What zero is, once the sign bit is flipped."""
        return _ENCODINGS[self.element].sign_bit + self.zero_point

    @property
    def piece(self) -> int:
        """The shortest run of weights: whole words, and two steps of the tensor cores."""
        return max(8, 32 // self.element.bits)

    def runs(self, depth: int) -> list[int]:
        """The numbers of weights that a lane may load at once."""
        longest = max(self.piece, 128 // self.element.bits)
        sizes = (8, 16, 32, 64)
        return [n for n in sizes if self.piece <= n <= longest and depth % n == self.block % n == 0]

    def method(self, *, is_relaxed: bool, is_dynamic_range: bool, has_half_rows: bool) -> Method:
        """The quickest that is precise enough. Float16 would round a weight times its scale."""
        if not _ENCODINGS[self.element].fits_half:
            return Method.FMA
        if is_relaxed or (has_half_rows and not self.block):
            return Method.HALF
        if is_dynamic_range:
            return Method.SCALED
        return Method.FMA if self.block else Method.SPLIT

    @property
    def defines(self) -> Defines:
        """What `dense_weights.cuh` needs."""
        return {
            "BITS": self.element.bits,
            "INTEGERS": not self.element.is_float,
            "SIGN_BIT": _ENCODINGS[self.element].sign_bit,
            "OFFSET": self.offset,
            "BLOCK": self.block,
            "PIECE": self.piece,
        }


def is_packed(weights: Tensor) -> bool:
    """An array has a whole byte for each element, however narrow."""
    return weights.element.bits >= 8 or isinstance(weights.data, Constant)


def _are_moderate(halves: Array) -> bool:
    """By their bits, since NumPy is slow with float16."""
    magnitudes = halves.view(np.uint16) & 0x7FFF
    return bool(magnitudes.max() < np.float16(_MAX_BLOCK_SCALE).view(np.uint16))


def scales_of(weights: Tensor) -> Array | None:
    """As the kernel takes them."""
    if isinstance(blocks := weights.type.quantization, PerBlock):
        return blocks.scales
    if weights.type.is_quantized:
        return np.broadcast_to(scales(weights.type).ravel(), weights.shape[:1])
    return None
