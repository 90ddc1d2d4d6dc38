"""Float activations quantised at run time, by the rule of `numerics.dynamic_range`."""

from __future__ import annotations

from collections.abc import Sequence

from nnapi_shim.graph import Node
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives.base import Primitive


class QuantizeRows(Primitive):
    """(x float32 [R, N]) -> int8 [R, N], float32 scales [R], int32 zero points [R]."""

    def independent_axes(self, node: Node[QuantizeRows]) -> int:
        return 1


class DequantizeSums(Primitive):
    """(sums [R, O], scales [R], zero points [R], weight sums [O], weight scales [O], bias [O]).

    Gives the float32 product of quantised rows and weights, from the int32 one of their stored
    values: `(sums - zero point * weight sum) * scale * weight scale + bias`.
    """

    clamp: Clamp

    def aligned_inputs(self, node: Node[DequantizeSums]) -> Sequence[int]:
        return (0,)

    def final_clamp(self) -> Clamp:
        return self.clamp
