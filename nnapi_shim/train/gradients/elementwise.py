"""Gradients of arithmetic and of functions of one tensor."""

import math
from collections.abc import Callable

from nnapi_shim._enums import BinaryFunction, UnaryFunction
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives.elementwise import Binary, Cast, Clip, Elementwise, Select, Unary
from nnapi_shim.primitives.storage import Convert, Reshape
from nnapi_shim.train.gradients.table import Site, gradient_of
from nnapi_shim.train.gradients.terms import Term

# A root has no slope at 0. Taking 0 for it keeps the norm of a zero vector from giving NaN.
POSITIVE = Clamp(low=0.0)


@gradient_of(Reshape, Clip, Convert, Cast)
def _identity(site: Site[Elementwise], position: int) -> Term:
    return site.dy


@gradient_of(Select)
def _select(site: Site[Select], position: int) -> Term:
    choices = (site.dy, 0.0) if position == 1 else (0.0, site.dy)
    return site.input(0).select(*choices).sum_to(site.node.inputs[position].shape)


def _gaussian(x: Term, spread: float) -> Term:
    return (x * x * -spread).unary(UnaryFunction.EXP)


def _gelu_slope(x: Term) -> Term:
    cdf = (x * math.sqrt(0.5)).unary(UnaryFunction.ERF) * 0.5 + 0.5
    return _gaussian(x, 0.5) * x * (1 / math.sqrt(2 * math.pi)) + cdf


def _gelu_tanh_slope(x: Term) -> Term:
    """The function is x s, where s is the logistic function of `linear x + cubic x^3`."""
    linear = 2 * math.sqrt(2 / math.pi)
    cubic, square = 0.044715 * linear, x * x
    s = ((square * cubic + linear) * x).unary(UnaryFunction.LOGISTIC)
    return (1 - s) * s * x * (square * (3 * cubic) + linear) + s


def _hard_swish_slope(x: Term) -> Term:
    return (x < 3).select((x * (1 / 3) + 0.5).where_within(x, Clamp(low=-3.0)), 1.0)


# Of (dy, x, y). Where either would do they read y, which the next layer keeps anyway.
_UNARY: dict[UnaryFunction, Callable[[Term, Term, Term], Term | None]] = {
    UnaryFunction.ABS: lambda dy, x, y: dy * x.unary(UnaryFunction.SIGN),
    UnaryFunction.NEG: lambda dy, x, y: -dy,
    UnaryFunction.SIGN: lambda dy, x, y: None,
    UnaryFunction.FLOOR: lambda dy, x, y: None,
    UnaryFunction.CEIL: lambda dy, x, y: None,
    UnaryFunction.ROUND: lambda dy, x, y: None,
    UnaryFunction.SQRT: lambda dy, x, y: (dy * 0.5 / y).where_within(y, POSITIVE),
    UnaryFunction.RSQRT: lambda dy, x, y: dy * -0.5 * y * y * y,
    UnaryFunction.EXP: lambda dy, x, y: dy * y,
    UnaryFunction.LOG: lambda dy, x, y: dy / x,
    UnaryFunction.SIN: lambda dy, x, y: dy * x.unary(UnaryFunction.COS),
    UnaryFunction.COS: lambda dy, x, y: -dy * x.unary(UnaryFunction.SIN),
    UnaryFunction.LOGISTIC: lambda dy, x, y: (1 - y) * y * dy,
    UnaryFunction.TANH: lambda dy, x, y: (1 - y * y) * dy,
    UnaryFunction.HARD_SWISH: lambda dy, x, y: _hard_swish_slope(x) * dy,
    UnaryFunction.GELU: lambda dy, x, y: _gelu_slope(x) * dy,
    UnaryFunction.GELU_TANH: lambda dy, x, y: _gelu_tanh_slope(x) * dy,
    UnaryFunction.ERF: lambda dy, x, y: _gaussian(x, 1) * (2 / math.sqrt(math.pi)) * dy,
}


@gradient_of(Unary)
def _unary(site: Site[Unary], position: int) -> Term | None:
    dy, y = site.dy, site.y
    if site.op.function == UnaryFunction.ELU:
        return (y.of(0) < y).select(dy, (y + site.op.alpha) * dy)
    return _UNARY[site.op.function](dy, site.input(), y)


def _power_base(dy: Term, a: Term, b: Term, y: Term) -> Term:
    return b.equals(0).select(0.0, a.binary(BinaryFunction.POW, b - 1) * b * dy)


# For a and for b, of (dy, a, b, y). A tie goes to the operand that the function returns.
_Partial = Callable[[Term, Term, Term, Term], Term | None]
_BINARY: dict[BinaryFunction, tuple[_Partial, _Partial]] = {
    BinaryFunction.ADD: (lambda dy, a, b, y: dy, lambda dy, a, b, y: dy),
    BinaryFunction.SUB: (lambda dy, a, b, y: dy, lambda dy, a, b, y: -dy),
    BinaryFunction.MUL: (lambda dy, a, b, y: dy * b, lambda dy, a, b, y: dy * a),
    BinaryFunction.DIV: (lambda dy, a, b, y: dy / b, lambda dy, a, b, y: -dy * y / b),
    BinaryFunction.MAXIMUM: (
        lambda dy, a, b, y: (b < a).select(dy, 0.0),
        lambda dy, a, b, y: (b < a).select(0.0, dy),
    ),
    BinaryFunction.MINIMUM: (
        lambda dy, a, b, y: (a < b).select(dy, 0.0),
        lambda dy, a, b, y: (a < b).select(0.0, dy),
    ),
    BinaryFunction.PRELU: (
        lambda dy, a, b, y: (a.of(0) < a).select(dy, dy * b),
        lambda dy, a, b, y: a.binary(BinaryFunction.MINIMUM, 0) * dy,
    ),
    BinaryFunction.SQUARED_DIFFERENCE: (
        lambda dy, a, b, y: (a - b) * 2 * dy,
        lambda dy, a, b, y: (b - a) * 2 * dy,
    ),
    BinaryFunction.POW: (
        _power_base,
        lambda dy, a, b, y: (a.unary(UnaryFunction.LOG) * y * dy).where_within(a, POSITIVE),
    ),
    BinaryFunction.ATAN2: (
        lambda dy, a, b, y: dy * b / (a * a + b * b),
        lambda dy, a, b, y: -dy * a / (a * a + b * b),
    ),
    BinaryFunction.HYPOT: (
        lambda dy, a, b, y: (dy * a / y).where_within(y, POSITIVE),
        lambda dy, a, b, y: (dy * b / y).where_within(y, POSITIVE),
    ),
    BinaryFunction.FLOOR_DIV: (lambda dy, a, b, y: None, lambda dy, a, b, y: None),
    BinaryFunction.FLOOR_MOD: (
        lambda dy, a, b, y: dy,
        lambda dy, a, b, y: -dy * a.binary(BinaryFunction.FLOOR_DIV, b),
    ),
}


@gradient_of(Binary)
def _binary(site: Site[Binary], position: int) -> Term | None:
    whole = _BINARY[site.op.function][position](site.dy, site.input(0), site.input(1), site.y)
    return whole and whole.sum_to(site.node.inputs[position].shape)
