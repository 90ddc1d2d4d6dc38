"""Pooling and resizing of [N, H, W, C] images: float32, or int8 quantised as the output is.

An int8 result is worked out from the stored values and rounded half away from zero. With
`unsigned` it is rounded as uint8 would be, half up.
"""

from __future__ import annotations

from enum import Enum, auto

import numpy as np

from nnapi_shim.graph import Array, Element, Node, TensorType
from nnapi_shim.numerics import functions, windows
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.quantization import round_half_away, stored_bounds
from nnapi_shim.numerics.resizing import Sampling, bilinear
from nnapi_shim.numerics.windows import Window
from nnapi_shim.primitives.base import Primitive
from nnapi_shim.primitives.type_rules import Inputs, Types, expect


class Pooling(Enum):
    AVERAGE = auto()
    MAX = auto()  # Passes over NaN.
    L2 = auto()  # The root of the mean square. Float32 only.


def _stored(result: Array, output: TensorType, clamp: Clamp, unsigned: bool) -> Array:
    if output.is_float:
        return functions.clip(result, clamp)
    rounded = np.floor(result + 0.5) if unsigned else round_half_away(result)
    return np.asarray(np.clip(rounded, *stored_bounds(clamp, output)), output.dtype)


_POOLS = {
    Pooling.AVERAGE: windows.average_pool,
    Pooling.MAX: windows.max_pool,
    Pooling.L2: windows.l2_pool,
}


class Pool(Primitive):
    """(input) -> [N, H', W', C]. Padding takes no part, not even in an average's count."""

    kind: Pooling
    rows: Window = Window()
    columns: Window = Window()
    clamp: Clamp = Clamp()
    unsigned: bool = False

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,) = inputs
        expect(x, Element.FLOAT32, *([] if self.kind is Pooling.L2 else [Element.INT8]))
        batch, height, width, channels = x.shape
        sizes = self.rows.output_size(height), self.columns.output_size(width)
        return [x.type.with_shape((batch, *sizes, channels))]

    def reference(self, node: Node[Primitive]) -> Array:
        image = node.inputs[0].array.astype(np.float64)
        pooled = _POOLS[self.kind](image, (self.rows, self.columns))
        return _stored(pooled, node.output.type, self.clamp, self.unsigned)

    def final_clamp(self) -> Clamp:
        return self.clamp


class ResizeBilinear(Primitive):
    """(input) -> [N, H', W', C]."""

    sampling: Sampling
    unsigned: bool = False

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,) = inputs
        expect(x, Element.FLOAT32, Element.INT8, rank=4)
        return [x.type.with_shape((x.shape[0], *like[0].shape[1:3], x.shape[3]))]

    def reference(self, node: Node[Primitive]) -> Array:
        image = bilinear(node.inputs[0].array, node.output.shape, (1, 2), self.sampling)
        return _stored(image, node.output.type, Clamp(), self.unsigned)
