"""Sums and products of int16, step for step as TFLite's reference kernels compute them.

In float32 a few results in a hundred would be one unit off, which a deep network makes dozens.
A product is put together from those of its operands' bytes, which the 8-bit kernels sum exactly.
"""

import itertools
import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from nnapi_shim._enums import BinaryFunction, ReduceFunction
from nnapi_shim.compiler.lowering.accumulators import may_wrap
from nnapi_shim.compiler.lowering.builder import Builder
from nnapi_shim.compiler.lowering.compose import cast, reduce
from nnapi_shim.graph import Element, Tensor, TensorType
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.fixed_point import Multiplier
from nnapi_shim.primitives.fixed_point import (
    LOW_BYTE,
    Int16Binary,
    RescaleSums,
    Rounding,
    SplitBytes,
)

FUNCTIONS = (BinaryFunction.ADD, BinaryFunction.SUB, BinaryFunction.MUL)

_HEADROOM = 2**15  # By which the operands of a sum are scaled up.
_MAX_SUMMED = 2**16  # More int16 values may overflow int32.


def _twice(by: Multiplier) -> Rounding:
    """`Multiplier.times` rounds twice. One rounding does the same if its ties are nudged."""
    nudge = math.ldexp(0.5, by.exponent) if by.exponent < 0 else 0.0
    return Rounding(math.ldexp(by.fraction, by.exponent - 31), nudge)


def of_int32(factor: float) -> Rounding:
    return _twice(Multiplier.of(factor))


def of_int64(factor: float) -> Rounding:
    """TFLite keeps 15 bits of the factor, so that the product fits."""
    fraction, exponent = Multiplier.of(factor)
    return Rounding(math.ldexp(min((fraction + 2**15) >> 16, 2**15 - 1), exponent - 15))


def of_float64(factor: float) -> Rounding:
    """The nudge is the least that takes halves away from zero."""
    return Rounding(factor, 2.0**-36)


def applies(*tensors: Tensor) -> bool:
    return all(x.element is Element.INT16 and x.type.scale for x in tensors)


def fits(terms: int) -> bool:
    """Whether a sum of so many products of bytes fits in an int32."""
    return not may_wrap(LOW_BYTE, LOW_BYTE, terms)


def _bytes(b: Builder, x: Tensor) -> Sequence[tuple[int, Tensor]]:
    """Int8 tensors, each with the weight that it has in x."""
    if x.element is not Element.INT16:
        return [(1, x)]
    return list(zip((256, 1), b.add_many(SplitBytes(), [x]), strict=True))


def product(
    b: Builder,
    multiply: Callable[[Tensor, Tensor], Tensor],
    operands: tuple[Tensor, Tensor],
    biases: Sequence[int],
    roundings: Sequence[Rounding],
    clamp: Clamp,
    like: TensorType,
) -> Tensor:
    """`multiply` gives the int32 sums of two int8 tensors."""
    pairs = list(itertools.product(*(_bytes(b, x) for x in operands)))
    terms = [multiply(x, y) for (_, x), (_, y) in pairs]
    weights = tuple(m * n for (m, _), (n, _) in pairs)
    op = RescaleSums(weights, tuple(biases), tuple(roundings), clamp)
    return b.add(op, terms, like.with_shape(None))


def float32_product(x: Tensor, y: Tensor) -> float:
    """The product of their scales, rounded as in TFLite."""
    with np.errstate(all="ignore"):
        return float(np.float32(x.type.scale) * np.float32(y.type.scale))


def arithmetic(
    b: Builder, function: BinaryFunction, x: Tensor, y: Tensor, clamp: Clamp, output: TensorType
) -> Tensor:
    if function == BinaryFunction.MUL:
        factor = x.type.scale * y.type.scale / output.scale
        return b.add(Int16Binary(function, clamp, of_int32(factor)), [x, y], output)
    unit = 2 * max(x.type.scale, y.type.scale)
    shares = [of_int32(operand.type.scale / unit) for operand in (x, y)]
    operands = tuple(Rounding(factor * _HEADROOM, nudge) for factor, nudge in shares)
    result = of_int32(unit / (_HEADROOM * output.scale))
    return b.add(Int16Binary(function, clamp, result, operands), [x, y], output)


def total(
    b: Builder, function: ReduceFunction, x: Tensor, axes: Collection[int], like: TensorType
) -> Tensor | None:
    """None for other functions than a sum and a mean, and for too many terms."""
    count = math.prod(x.shape[axis] for axis in axes)
    if function not in (ReduceFunction.SUM, ReduceFunction.MEAN) or count > _MAX_SUMMED:
        return None
    by = Multiplier.of(x.type.scale / like.scale)
    if function == ReduceFunction.MEAN:
        shift = min(count.bit_length() - 1, 31 + by.exponent)
        by = Multiplier((by.fraction << shift) // count, by.exponent - shift)
    sums = reduce(b, ReduceFunction.SUM, cast(b, x, TensorType(Element.INT32)), axes)
    op = RescaleSums((1,), (0,), (_twice(by),), Clamp())
    return b.add(op, [b.reshape(sums, (sums.size,))], like.with_shape(None))
