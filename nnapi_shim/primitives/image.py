"""Pooling and resizing of [N, H, W, C] images: float32, or int8 quantised as the output is.

An int8 result is worked out from the stored values and rounded half away from zero. With
`unsigned` it is rounded as uint8 would be, half up.
"""

from __future__ import annotations

from dataclasses import field
from enum import Enum, auto

from nnapi_shim.graph import Node
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.resizing import Sampling
from nnapi_shim.numerics.windows import Window
from nnapi_shim.primitives.base import Primitive


class Pooling(Enum):
    AVERAGE = auto()
    MAX = auto()  # Passes over NaN.
    L2 = auto()  # The root of the mean square. Float32 only.


class Pool(Primitive):
    """(input) -> [N, H', W', C]. Padding takes no part, not even in an average's count."""

    kind: Pooling
    rows: Window = field(default_factory=Window)
    columns: Window = field(default_factory=Window)
    clamp: Clamp = field(default_factory=Clamp)
    unsigned: bool = False

    def independent_axes(self, node: Node[Pool]) -> int:
        return 1

    def final_clamp(self) -> Clamp:
        return self.clamp


class ResizeBilinear(Primitive):
    """(input) -> [N, H', W', C]."""

    sampling: Sampling
    unsigned: bool = False

    def independent_axes(self, node: Node[ResizeBilinear]) -> int:
        return 1
