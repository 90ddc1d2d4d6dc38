"""Arithmetic, activations, comparisons and conversions."""

import math
from dataclasses import replace

import numpy as np

from nnapi_shim._enums import FuseCode
from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.mapping.builder import Argument, Builder
from nnapi_shim.tflite.mapping.builtins.table import builtin, direct, fuse_code
from nnapi_shim.tflite.model.graph import Node, Tensor
from nnapi_shim.tflite.model.refusals import Unsupported

UNSCALED = "8- and 16-bit integers without a scale; int16 with a zero point"
_UNSCALED_BYTES = "8-bit integers without a scale; int16 with a zero point"
_ARITHMETIC_LIMITS = f"fused TANH or SIGN_BIT; {UNSCALED}"


def is_narrow_integer(tensor: Tensor) -> bool:
    return tensor.dtype.kind in "iu" and tensor.dtype.itemsize <= 2


def require_scales(*tensors: Tensor) -> None:
    """For an op whose kernel in the host would wrap around, or multiply by a scale of 0."""
    for tensor in tensors:
        if is_narrow_integer(tensor) and not tensor.scale:
            raise Unsupported(f"tensor {tensor.index} is {tensor.dtype} without a scale")
        if tensor.dtype == np.int16 and tensor.zero_point:
            raise Unsupported(f"tensor {tensor.index} is int16 with a zero point")


def stored_alike(a: Tensor, b: Tensor) -> bool:
    return (a.scale, a.zero_point) == (b.scale, b.zero_point)


def float_like(tensor: Tensor, number: float) -> Argument:
    """The scalar operand that goes with a tensor."""
    return np.float16(number) if tensor.dtype == np.float16 else number


def _reinterpreted(builder: Builder, x: Tensor, like: Tensor) -> Tensor:
    """For an op whose kernel in the host takes stored values as they are, whatever their scale."""
    if stored_alike(x, like):
        return x
    result = builder.temporary(replace(like, dtype=x.dtype), x.shape)
    builder.emit(Op.CAST, [x], [result], extended=True)
    return result


def _widened(builder: Builder, x: Tensor) -> Tensor:
    """The stored values, as int32."""
    result = builder.temporary(np.int32, x.shape)
    builder.emit(Op.CAST, [x], [result])
    return result


for _name in ("ADD_N", "ATAN2", "CEIL", "COMPLEX_ABS", "COS", "FLOOR", "IMAG", "POW", "REAL"):
    direct(_name)
for _name in ("LOGICAL_AND", "LOGICAL_NOT", "LOGICAL_OR", "ROUND", "SIGN", "SIN", "SQUARE"):
    direct(_name)
direct("DEQUANTIZE")
direct("QUANTIZE", limits="int32 input; int4 or per-channel output")


def _is_plain_int16(node: Node) -> bool:
    return all(tensor.dtype == np.int16 and not tensor.scales for tensor in node.inputs)


def _wrap_around(builder: Builder, node: Node, *scalars: Argument) -> None:
    """Computes narrow integers in int32, and keeps the low bits."""
    result = builder.temporary(np.int32, node.outputs[0].shape)
    builder.emit(Op[node.name], [*(_widened(builder, x) for x in node.inputs), *scalars], [result])
    builder.emit(Op.CAST, [result], node.outputs, dialect=True)


@builtin("ADD", "MUL", limits=f"fused TANH or SIGN_BIT; {_UNSCALED_BYTES}")
def add_or_multiply(builder: Builder, node: Node) -> None:
    if _is_plain_int16(node) and not (
        node.outputs[0].scales or node.params.fused_activation_function
    ):
        _wrap_around(builder, node, FuseCode.NONE)
    else:
        arithmetic(builder, node)


@builtin("SUB", limits=_ARITHMETIC_LIMITS)
def arithmetic(builder: Builder, node: Node) -> None:
    require_scales(*node.inputs, *node.outputs)
    activation = fuse_code(node)
    is_integer = node.required(0).dtype in (np.int32, np.int64)
    extended = is_integer and bool(activation)
    truncates = is_integer and node.name == "DIV"  # Android rounds down.
    builder.emit(
        Op[node.name],
        [*node.operands, activation],
        node.outputs,
        extended=extended,
        dialect=truncates,
    )


def _step_range(tensor: Tensor) -> tuple[int, int]:
    """How near to its zero point, but not on it, and how far from it a stored value may be."""
    ends = np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max
    values = tensor.value.astype(int) if tensor.is_constant else np.array(ends)
    steps = np.abs(values - tensor.zero_point).clip(min=1)
    farthest = int(steps.max(initial=1))
    return int(steps.min(initial=farthest)) if tensor.is_constant else 1, farthest


@builtin("DIV", limits=f"{_ARITHMETIC_LIMITS}; scales at which the host's arithmetic is undefined")
def divide(builder: Builder, node: Node) -> None:
    a, b, (y,) = node.required(0), node.required(1), node.outputs
    if all(is_narrow_integer(tensor) and tensor.scale for tensor in (a, b, y)):
        # The host shifts an int32 right by `headroom(a) + floor(log2(b)) - exponent` bits.
        _, exponent = math.frexp(a.scale / (b.scale * y.scale))
        (min_a, max_a), (_, max_b) = _step_range(a), _step_range(b)
        lowest = max_b.bit_length() - (2 * min_a - 1).bit_length()
        if not lowest <= exponent <= 31 - max_a.bit_length():
            builder.host_differs("at these scales the host's division is undefined for some inputs")
    arithmetic(builder, node)


@builtin("PRELU", limits=f"int16 slopes; {UNSCALED}")
def prelu(builder: Builder, node: Node) -> None:
    if node.required(1).dtype == np.int16:
        builder.host_differs("its slopes are int16, which the host reads as int8")
    on_real_numbers(builder, node)


@builtin("MAXIMUM", "MINIMUM")
def extreme(builder: Builder, node: Node) -> None:
    operands = [_reinterpreted(builder, x, node.outputs[0]) for x in node.inputs]
    builder.emit(Op[node.name], operands, node.outputs)


@builtin("FLOOR_DIV", "FLOOR_MOD", "NEG")
def on_stored_values(builder: Builder, node: Node) -> None:
    if is_narrow_integer(node.required(0)):
        _wrap_around(builder, node)
    else:
        builder.emit(Op[node.name], node.operands, node.outputs)


@builtin("ABS", "HARD_SWISH", "LOG", "SQUARED_DIFFERENCE", limits=UNSCALED)
def on_real_numbers(builder: Builder, node: Node) -> None:
    require_scales(*node.inputs, *node.outputs)
    builder.emit(Op[node.name], node.operands, node.outputs)


@builtin("RSQRT", "SQRT", limits=UNSCALED)
def root(builder: Builder, node: Node) -> None:
    """The host fails on a negative quantised number, where Android goes on."""
    x = node.required(0)
    require_scales(x, *node.outputs)
    can_be_negative = not x.is_float and x.zero_point > np.iinfo(x.dtype).min
    builder.emit(Op[node.name], node.operands, node.outputs, dialect=can_be_negative)


@builtin("EXP", limits="int8 with results past 2^31 steps")
def exp(builder: Builder, node: Node) -> None:
    x, (y,) = node.required(0), node.outputs
    if (
        x.dtype == np.int8
        and y.scale
        and (127 - x.zero_point) * x.scale >= math.log(2**31 * y.scale)
    ):
        builder.host_differs(
            "its largest results overflow in the host, differently on each processor"
        )
    on_real_numbers(builder, node)


@builtin("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", limits=UNSCALED)
def relu(builder: Builder, node: Node) -> None:
    x, (y,) = node.required(0), node.outputs
    require_scales(x, y)
    op = Op.RELU1 if node.name == "RELU_N1_TO_1" else Op[node.name]
    builder.emit(op, [x], [y], extended=not stored_alike(x, y))


def spanning(like: Tensor, low: float, high: float) -> Tensor:
    """A tensor whose steps divide this interval evenly, or `like` if that is not quantised."""
    if not is_narrow_integer(like):
        return like
    limits = np.iinfo(like.dtype)
    scale = (high - low) / 2**limits.bits
    return replace(like, scales=(scale,), zero_points=(limits.min - round(low / scale),))


@builtin("LOGISTIC", "TANH", limits=UNSCALED)
def sigmoid(builder: Builder, node: Node) -> None:
    x, (y,) = node.required(0), node.outputs
    require_scales(x, y)
    is_standard = stored_alike(y, spanning(y, -1 if node.name == "TANH" else 0, 1))
    builder.emit(Op[node.name], [x], [y], extended=not is_standard)


@builtin("ELU", "LEAKY_RELU", limits=UNSCALED)
def leaky(builder: Builder, node: Node) -> None:
    x = node.required(0)
    require_scales(x, *node.outputs)
    alpha = 1.0 if node.name == "ELU" else node.params.alpha
    builder.emit(Op[node.name], [x, float_like(x, alpha)], node.outputs)


@builtin("GELU", limits=UNSCALED)
def gelu(builder: Builder, node: Node) -> None:
    require_scales(*node.inputs, *node.outputs)
    builder.emit(Op.GELU, [*node.operands, node.params.approximate], node.outputs)


@builtin(
    *("EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL"),
    limits=f"strings; a scale of 1 or more; {UNSCALED}",
)
def comparison(builder: Builder, node: Node) -> None:
    a, b = node.required(0), node.required(1)
    # The host minds the scales of int16 only when it tests for equality.
    minds_scales = node.name == "NOT_EQUAL" or (node.name == "EQUAL" and not _is_plain_int16(node))
    if a.dtype == np.int16 and not minds_scales:
        a, b = _widened(builder, a), _widened(builder, b)
    require_scales(a, b)
    is_quantized = is_narrow_integer(a)
    # The host tells numbers apart only to 1/256.
    in_256ths = is_quantized and not (stored_alike(a, b) and a.scale >= 1 / 128)
    if is_quantized and max(a.scale, b.scale) >= 1:
        builder.host_differs("the host's comparison is undefined for a scale of 1 or more")
        in_256ths = False
    builder.emit(Op[node.name], [a, b], node.outputs, dialect=in_256ths)


@builtin("SELECT", "SELECT_V2")
def select(builder: Builder, node: Node) -> None:
    condition, (y,) = node.required(0), node.outputs
    a, b = (_reinterpreted(builder, node.required(position), y) for position in (1, 2))
    broadcasts = builder.has_extension or not condition.shape == a.shape == b.shape
    is_one_element = all(map(builder.knows_shape, node.inputs)) and all(
        math.prod(tensor.shape) == 1 for tensor in (*node.inputs, y)
    )
    if is_one_element and y.rank != max(tensor.rank for tensor in node.inputs):
        # The host then keeps the result's shape as the file has it.
        for tensor in node.inputs:
            builder.fixed_shape(tensor)
        shape = np.array(y.shape, np.int32)
        condition, a, b = (builder.compute(Op.RESHAPE, [x, shape], x) for x in (condition, a, b))
    elif node.name == "SELECT" and condition.rank == 1 < a.rank:  # It picks along the first axis.
        shape = np.array([-1] + [1] * (a.rank - 1), np.int32)
        condition = builder.compute(Op.RESHAPE, [condition, shape], condition)
    builder.emit(Op.SELECT, [condition, a, b], [y], extended=broadcasts)


@builtin("CAST", limits="float64, bfloat16, uint32 and int4")
def cast(builder: Builder, node: Node) -> None:
    x, (y,) = node.required(0), node.outputs
    # Android saturates an integer to uint8, where the host wraps around.
    builder.emit(Op.CAST, [x], [y], dialect=x.dtype == np.int32 and y.dtype == np.uint8)
