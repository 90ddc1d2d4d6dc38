"""Dense layers and matrix products."""

import math

from nnapi_shim._enums import OperationCode
from nnapi_shim.graph import UNKNOWN, Array, Element, Shape
from nnapi_shim.graph.strides import broadcast_shapes
from nnapi_shim.numerics import quantization
from nnapi_shim.numerics.blas import matmul
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.dynamic_range import round_rows
from nnapi_shim.ops.defs import products
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import (
    ACTIVATION,
    F32,
    FLOATS,
    I32,
    QUANT8,
    S8,
    S8_SYMM,
    S16,
    Slot,
    flag,
    trailing,
)
from nnapi_shim.ops.schema.table import Op


def _check_dense(call: Call) -> None:
    """Android checks these sizes as soon as it knows them."""
    products.check_channel_axis(call, axis=0)
    image, weights, bias = (tensor.type.dims for tensor in call.node.inputs[:3])
    if call.extended or image is None or weights is None or bias is None:
        return
    call.require(len(image) >= 2, "input", "must have a rank of at least 2")
    call.require(len(weights) == 2, "filter", "must have rank 2")
    call.require(len(bias) == 1, "bias", "must have rank 1")
    units, depth = weights
    agree = UNKNOWN in (units, *bias) or bias == (units,)
    call.require(agree, "bias", f"must have the shape [{units}]")
    divides = depth <= 0 or UNKNOWN in image or math.prod(image) % depth == 0
    call.require(divides, "input", f"cannot be split into rows of {depth}")


def _dense_shape(call: Call) -> Shape:
    _check_dense(call)
    call.require(call.filter.rank == 2, "filter", "must have rank 2")
    units, depth = call.filter.shape
    call.require(depth and (units or call.extended), "filter", "may not be empty")
    products.check_bias(call, units)
    divides = call.extended or call.input.size % depth == 0  # TFLite ignores a last, partial row.
    call.require(divides, "input", f"cannot be split into rows of {depth}")
    if not call.keep_dims:
        return (call.input.size // depth, units)
    call.require(call.input.shape[-1:] == (depth,), "input", f"must have a last size of {depth}")
    return (*call.input.shape[:-1], units)


def _dense(call: Call) -> Array:
    """Dynamic range rounds each row to 8 bits. A device that multiplies in floats need not."""
    depth = call.filter.shape[1]
    x, weights = products.factors(call.input, call.filter)
    rows = x.ravel()[: x.size // depth * depth].reshape(-1, depth)
    if products.is_dynamic_range(call.input, call.filter):
        rows = round_rows(rows)
    return products.finish(call, matmul(rows, weights.T))


Op(
    code=OperationCode.FULLY_CONNECTED,
    types=FLOATS + QUANT8,
    extended_types=(S16,),
    inputs=(
        Slot("input", max_rank=4),
        Slot("filter", lambda lead: lead, extended_types=products.extended_filter_types),
        products.BIAS,
        ACTIVATION,
        trailing(flag("keep_dims"), extended_only=True),
    ),
    check=_check_dense,
    shape=_dense_shape,
    reference=_dense,
)


def _matmul_shape(call: Call) -> Shape:
    for operand in (call.a, call.b):
        call.require(operand.rank >= 2, operand, "must have a rank of at least 2")
    rows, depth = call.a.shape[-2:][:: -1 if call.transpose_a else 1]
    inner, columns = call.b.shape[-2:][:: -1 if call.transpose_b else 1]
    call.require(inner == depth, "b", f"must have an inner size of {depth}")
    call.require(depth or call.extended, "a", "must have an inner size above 0")
    batches = call.a.shape[:-2], call.b.shape[:-2]
    fits = all(m == n or 1 in (m, n) for m, n in zip(*map(reversed, batches), strict=False))
    fits = fits if call.extended else batches[0] == batches[1]
    call.require(fits, "b", f"must have the batch sizes {list(batches[0])}")
    return (*broadcast_shapes(*batches), rows, columns)


def _matmul(call: Call) -> Array:
    is_int32 = call.a.element is Element.INT32
    a, b = (call.a.array, call.b.array) if is_int32 else products.factors(call.a, call.b)
    a = a.swapaxes(-1, -2) if call.transpose_a else a
    sums: Array = matmul(a, b.swapaxes(-1, -2) if call.transpose_b else b)
    output = call.output.type
    if not output.is_quantized:
        return sums
    multiplier = quantization.accumulator_scales(call.a.type, call.b.type, output)
    return quantization.requantize(sums, multiplier, output, Clamp())


Op(
    code=OperationCode.BATCH_MATMUL,
    types=(*FLOATS, I32, S8),
    extended_types=(S16,),
    inputs=(
        Slot("a"),
        Slot("b", extended_types=lambda lead: (S8, S8_SYMM) if lead in (F32, S16) else ()),
        *(flag(f"transpose_{name}")._replace(omittable=True) for name in "ab"),
    ),
    shape=_matmul_shape,
    reference=_matmul,
)
