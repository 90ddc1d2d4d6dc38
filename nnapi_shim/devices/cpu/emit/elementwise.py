"""Element-wise primitives as steps."""

from typing import Any

import numpy as np

from nnapi_shim._enums import BinaryFunction, UnaryFunction
from nnapi_shim.devices.cpu.emit.broadcast import line_up
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.graph import Node, Tensor
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.quantization import stored_bounds
from nnapi_shim.numerics.scales import step_scales
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.elementwise import (
    COMPARISONS,
    QUANTIZED_FUNCTIONS,
    Binary,
    Clip,
    Lut,
    Select,
    Unary,
)

# Cycles for an element: of a vector loop that waits for memory, of one that evaluates a
# polynomial, of a scalar loop, and of a call to the C library.
STREAMING, POLYNOMIAL, SCALAR, LIBRARY = 0.25, 1.0, 2.0, 20.0

_CHEAP_FUNCTIONS = frozenset((UnaryFunction.ABS, UnaryFunction.NEG, UnaryFunction.HARD_SWISH))
_LIBRARY_FUNCTIONS = frozenset(BinaryFunction) - QUANTIZED_FUNCTIONS - COMPARISONS


def suffix(tensor: Tensor) -> str:
    """What the names of kernels for this element type end in: f32, i8, u16, bool."""
    dtype = tensor.dtype
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


def _quantized_fields(op: Binary, a: Tensor, b: Tensor, output: Tensor) -> dict[str, Any]:
    scales = step_scales(op.function, a.type.scale, b.type.scale, output.type.scale)
    low, high = stored_bounds(op.clamp, output.type)
    return {
        "low": low - output.type.zero_point,
        "high": high - output.type.zero_point,
        "scales": scales,
        "zero_points": [a.type.zero_point, b.type.zero_point],
        "output_zero_point": output.type.zero_point,
    }


def _integer_fields(clamp: Clamp) -> dict[str, Any]:
    limits = np.iinfo(np.int64)
    return {"low": int(max(clamp.low, limits.min)), "high": int(min(clamp.high, limits.max))}


def binary_work(emit: Emitter, op: Binary, a: Tensor, b: Tensor, output: Tensor) -> Tileable:
    if a.type.is_quantized:
        struct, fields = "nk_binary_params", _quantized_fields(op, a, b, output)
        cycles = 2 * STREAMING
    elif a.type.is_float:
        struct, fields = "nk_binary_params", op.clamp._asdict()
        cycles = LIBRARY if op.function in _LIBRARY_FUNCTIONS else STREAMING
    else:
        struct, fields, cycles = "nk_integer_binary_params", _integer_fields(op.clamp), SCALAR
    lined = line_up([a, b])
    packed = params(struct, broadcast=lined.fields, function=op.function, **fields)
    args = [*lined.inputs, output]
    return emit.call(f"binary_{suffix(a)}", packed, args, lined.rows, lined.channels, cycles)


@emits(Binary)
def _binary(emit: Emitter, node: Node[Binary]) -> Tileable:
    a, b = node.inputs
    return binary_work(emit, node.op, a, b, node.output)


@emits(Clip)
def _clip(emit: Emitter, node: Node[Clip]) -> Tileable:
    (x,) = node.inputs
    return binary_work(emit, Binary(BinaryFunction.MAXIMUM, node.op.clamp), x, x, node.output)


@emits(Unary)
def _unary(emit: Emitter, node: Node[Unary]) -> Tileable:
    packed = params("nk_unary_params", function=node.op.function, alpha=node.op.alpha)
    cycles = STREAMING if node.op.function in _CHEAP_FUNCTIONS else POLYNOMIAL
    return emit.call("unary_f32", packed, [*node.inputs, node.output], 1, node.output.size, cycles)


def lookup_work(
    emit: Emitter, x: Tensor, table: Tensor, output: Tensor, least: int | None = None
) -> Tileable:
    sizes = {"input_size": x.dtype.itemsize, "output_size": output.dtype.itemsize}
    packed = params("nk_lookup_params", **sizes, has_least=least is not None, least=least or 0)
    return emit.call(
        "lookup", packed, [x, table, output], 1, x.size, 2 * STREAMING * x.dtype.itemsize
    )


@emits(Lut)
def _lookup(emit: Emitter, node: Node[Lut]) -> Tileable:
    x, table = node.inputs
    return lookup_work(emit, x, table, node.output, node.op.least)


@emits(Select)
def _select(emit: Emitter, node: Node[Select]) -> Tileable:
    lined, output = line_up(node.inputs), node.output
    packed = params("nk_select_params", broadcast=lined.fields, element_size=output.dtype.itemsize)
    return emit.call("select", packed, [*lined.inputs, output], lined.rows, lined.channels)
