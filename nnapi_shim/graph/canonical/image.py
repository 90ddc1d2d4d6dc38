"""Pooling and resizing of [N, H, W, C] images: float32, or int8 or int16 quantised as the output."""

from dataclasses import dataclass, field
from enum import Enum, auto

from nnapi_shim.graph.canonical.base import Clamp, Primitive, Window


class Pooling(Enum):
    AVERAGE = auto()  # A quantised one rounds the stored values' mean half away from zero.
    MAX = auto()
    L2 = auto()  # The root of the mean square. Float32 only.


@dataclass(frozen=True)
class Pool(Primitive):
    """(input) -> [N, H', W', C]. Padding takes no part, not even in an average's count."""

    kind: Pooling
    rows: Window = field(default_factory=Window)
    columns: Window = field(default_factory=Window)
    clamp: Clamp = field(default_factory=Clamp)
