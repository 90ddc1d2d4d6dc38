"""Arithmetic, logic, activations and conversions."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.onnx.arrays import clip, equal, is_nan, require, reshape, where
from nnapi_shim.onnx.model import MICROSOFT, dtype_of
from nnapi_shim.onnx.operators.table import inlined, operator
from nnapi_shim.onnx.values import DTYPES, Call, Value, binary, cast, const, emit, unary, widened
from nnapi_shim.tflite.mapping.builtins.elementwise import float_like

_MAX_MULTIPLIED_POWER = 8

exp, log, sqrt, tanh = (partial(unary, Op[name]) for name in ("EXP", "LOG", "SQRT", "TANH"))
sigmoid = partial(unary, Op.LOGISTIC)


def expm1(x: Value) -> Value:
    return tanh(x * 0.5) * (exp(x) + 1)


def log1p(x: Value) -> Value:
    """The quotient makes up for the rounding of the sum."""
    total = x + 1
    return where(equal(total, 1) | equal(x, math.inf), x, log(total) * (x / (total - 1)))


def _inverse_hyperbolic(x: Value, excess: Value) -> Value:
    """`log(x + sqrt(x * x ± 1))`, given `x + sqrt(x * x ± 1) - 1`, which may have overflowed."""
    return where(x > 2.0**12, log(x) + math.log(2), log1p(excess))


def _asinh(x: Value) -> Value:
    size, square = abs(x), x * x
    return unary(Op.SIGN, x) * _inverse_hyperbolic(size, size + square / (sqrt(square + 1) + 1))


def _cathetus(x: Value) -> Value:
    return sqrt((1 - x) * (x + 1))


def _in_float32(formula: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: cast(formula(cast(x, np.float32)), x.dtype)


_FORMULAS: dict[str, Callable[[Value], Value]] = {
    "Acos": lambda x: binary(Op.ATAN2, _cathetus(x), x),
    "Acosh": lambda x: _inverse_hyperbolic(x, x - 1 + sqrt(x - 1) * sqrt(x + 1)),
    "Asin": lambda x: binary(Op.ATAN2, x, _cathetus(x)),
    "Asinh": _asinh,
    "Atan": lambda x: binary(Op.ATAN2, x, 1),
    "Atanh": lambda x: (log1p(x) - log1p(-x)) * 0.5,
    "Cosh": lambda x: (exp(x) + exp(-x)) * 0.5,
    "Expm1": expm1,
    "Log1p": log1p,
    "Reciprocal": lambda x: 1 / x,
    "Sinh": lambda x: (expm1(x) - expm1(-x)) * 0.5,
    "Softplus": lambda x: clip(x, 0) + log1p(exp(-abs(x))),
    "Tan": lambda x: unary(Op.SIN, x) / unary(Op.COS, x),
}
for _name, _formula in _FORMULAS.items():
    operator(_name)(_in_float32(_formula))
for _op in (
    Op.ABS,
    Op.CEIL,
    Op.COS,
    Op.ERF,
    Op.EXP,
    Op.FLOOR,
    Op.HARD_SWISH,
    Op.LOG,
    Op.NEG,
    Op.ROUND,
    Op.SIN,
    Op.SQRT,
    Op.TANH,
):
    operator(_op.name.title().replace("_", ""))(partial(unary, _op))
for _name, _op in {
    "And": Op.LOGICAL_AND,
    "Div": Op.DIV,
    "Equal": Op.EQUAL,
    "Less": Op.LESS,
    "LessOrEqual": Op.LESS_EQUAL,
    "Or": Op.LOGICAL_OR,
    "Xor": Op.NOT_EQUAL,
}.items():
    operator(_name)(partial(binary, _op))
operator("Greater")(Value.__gt__)
operator("GreaterOrEqual")(Value.__ge__)
operator("Not")(Value.__invert__)
operator("IsNaN")(is_nan)
operator("Sign")(
    lambda x: unary(Op.SIGN, x) if x.is_float else cast(clip(widened(x), -1, 1), x.dtype)
)
operator("Sigmoid")(sigmoid)
operator("Where")(where)
operator("Sum")(lambda *terms: reduce(Value.__add__, terms))
operator("Mean")(lambda *terms: reduce(Value.__add__, terms) / len(terms))
inlined("Celu GeGLU Mish Selu Shrink Softsign SwiGLU Swish ThresholdedRelu")


@operator("Add")
def add(a: Value, b: Value) -> Value:
    """A constant row after a dense layer becomes its bias."""
    for y, row in ((a, b), (b, a)):
        match y.made_by(Op.FULLY_CONNECTED):
            case [x, weights, bias, *others] if bias.is_constant and not bias.value.any():
                is_row = row.is_constant and row.shape in (bias.shape, (1, *bias.shape))
                if is_row and row.rank <= y.rank and row.dtype == y.dtype:
                    operands = x, weights, reshape(row, bias.shape), *others
                    return emit(Op.FULLY_CONNECTED, *operands, rank=y.rank)
    return a + b


@operator("Sub")
def subtract(a: Value, b: Value) -> Value:
    """Finds `x - log(sum(exp(x)))`, of which the operation loses fewer digits."""
    match [x.made_by(Op.REDUCE_SUM) for x in b.made_by(Op.LOG)]:
        case [[powers, axes, True]] if len(axes) == 1 and a in powers.made_by(Op.EXP):
            return emit(Op.LOG_SOFTMAX, a, float_like(a.tensor, 1.0), int(axes[0]))
    return a - b


def _scaled(x: Value) -> tuple[Value, float]:
    """x as another Value times a number."""
    if operands := x.made_by(Op.MUL, Op.DIV)[:2]:
        divides = bool(x.made_by(Op.DIV))
        for a, b in (operands, operands[::-1])[: 2 - divides]:
            if b.number and b.rank <= a.rank:
                return a, 1 / b.number if divides else b.number
    return x, 1.0


def _gelu_argument(gate: Value) -> Value | None:
    """x, if the gate is `1 + erf(x / sqrt(2))`."""
    terms = gate.made_by(Op.ADD)[:2]
    for a, b in (terms, terms[::-1]) if terms else ():
        if a.made_by(Op.ERF) and b.number == 1 and b.rank <= a.rank:
            x, factor = _scaled(a.made_by(Op.ERF)[0])
            return x if abs(factor - math.sqrt(0.5)) <= np.finfo(x.dtype).eps else None
    return None


@operator("Mul")
def multiply(a: Value, b: Value) -> Value:
    """Finds GELU, which exporters spell out with its factors in any order."""
    for x, other in ((a, b), (b, a)) if a.is_float else ():
        (gate, gate_factor), (source, factor) = _scaled(other), _scaled(x)
        argument = _gelu_argument(gate)
        if argument in (x, source):
            factor = 2 * gate_factor * (1 if argument is x else factor)
            return gelu(argument) if factor == 1 else gelu(argument) * factor
        if source.made_by(Op.GELU) and other.rank <= x.rank and other.number == 1 / factor:
            return source
    return a * b


@operator("Gelu", MICROSOFT + "Gelu")
def gelu(x: Value, *, approximate: str = "none") -> Value:
    return emit(Op.GELU, x, approximate == "tanh")


def _extreme(op: Op, a: Value, b: Value) -> Value:
    """The operation passes on a NaN only from its second operand."""
    a, b = (b, a) if b.is_constant else (a, b)
    result = binary(op, a, b)
    may_be_nan = a.is_float and (not a.is_constant or np.isnan(a.value).any())
    return where(is_nan(a), a, result) if may_be_nan else result


operator("Max")(lambda *operands: reduce(partial(_extreme, Op.MAXIMUM), operands))
operator("Min")(lambda *operands: reduce(partial(_extreme, Op.MINIMUM), operands))


@operator("Pow", limits="integers to a power that is float, or int64 and computed")
def power(x: Value, exponent: Value) -> Value:
    if (
        not x.is_float
        and exponent.rank <= x.rank
        and exponent.number in range(1, _MAX_MULTIPLIED_POWER + 1)
    ):
        return reduce(Value.__mul__, [x] * int(exponent.number))
    require(x.is_float or not exponent.is_float, "it raises integers to a float power")
    return binary(Op.POW, x, cast(exponent, x.dtype))


@operator("Mod")
def modulo(a: Value, b: Value, *, fmod: int = 0) -> Value:
    if not fmod:
        return binary(Op.FLOOR_MOD, a, b)
    return unary(Op.SIGN, a) * modulo(abs(a), abs(b)) if a.is_float else a - a / b * b


@operator("IsInf")
def is_infinite(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    ends = math.inf if detect_positive else math.nan, -math.inf if detect_negative else math.nan
    return equal(_as_given(x), ends[0]) | equal(_as_given(x), ends[1])


@operator("Relu")
def relu(x: Value) -> Value:
    return emit(Op.RELU, x) if x.is_float and not x.is_known else clip(x, 0)


@operator("Clip")
def clamp(x: Value, min: Value | float | None = None, max: Value | float | None = None) -> Value:
    bounds = [each.number if isinstance(each, Value) else each for each in (min, max)]
    if x.is_float and not x.is_known and bounds[0] == 0 and (max is None or bounds[1] == 6):
        return emit(Op.RELU if max is None else Op.RELU6, x)
    return clip(x, min, max)


@operator("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return clip(x * alpha + beta, 0, 1)


@operator("PRelu")
def prelu(x: Value, slope: Value) -> Value:
    return emit(Op.PRELU, x, slope) if x.is_float else where(x < 0, x * slope, x)


@operator("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return prelu(x, const(alpha, x.dtype))


@operator("Elu")
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    if alpha < 0:  # Android's has another meaning then.
        return where(x < 0, expm1(x) * alpha, x)
    return emit(Op.ELU, x, float_like(x.tensor, alpha))


def _converted(x: Value, dtype: np.dtype[Any]) -> Value:
    """NumPy's own types may be folded, even if the library lacks them."""
    require(dtype.kind in "biuf" and dtype.isbuiltin == 1, f"it casts to {dtype}")
    x = _as_given(x)
    if dtype == np.float64 and x.is_float and not x.is_known:
        # PyTorch asks IsInf of a double. Nothing is written, so any arithmetic on it is refused.
        tensor = replace(x.tensor, dtype=dtype)
        return replace(x, tensor=tensor, call=Call(Op.CAST, [x]), stored=None)
    return cast(const(x.value) if dtype not in DTYPES and x.is_known else x, dtype)


def _as_given(x: Value) -> Value:
    """The same numbers, before `_converted` made them float64."""
    return x.call.sources[0] if x.dtype == np.float64 and x.call else x


# `saturate` and `round_mode` are for 8-bit floats.
operator("Cast")(lambda x, *, to, saturate=1, round_mode="": _converted(x, dtype_of(to)))
operator("CastLike")(lambda x, like, *, saturate=1, round_mode="": _converted(x, like.dtype))
