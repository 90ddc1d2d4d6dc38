"""Float activations quantised at run time, by the rule of `numerics.dynamic_range`."""

from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives.base import Primitive


class QuantizeRows(Primitive):
    """(x float32 [R, N]) -> int8 [R, N], float32 scales [R], int32 zero points [R]."""

    asymmetric: bool


class RoundRows(Primitive):
    """(x float32 [R, N]) -> the real numbers that QuantizeRows would keep of it."""

    asymmetric: bool


class DequantizeSums(Primitive):
    """(sums [R, O], scales [R], zero points [R], weight sums [O], weight scales [O], bias [O]).

    Gives the float32 product of quantised rows and weights, from the int32 one of their stored
    values: `(sums - zero point * weight sum) * scale * weight scale + bias`.
    """

    clamp: Clamp
