"""Functions of one element, or of two that broadcast."""

import numpy as np

from nnapi_shim._enums import FuseCode
from nnapi_shim._enums import OperationCode as Code
from nnapi_shim.conformance.suite.draft import REACH, Draft
from nnapi_shim.conformance.suite.encoding import Quantization, covering
from nnapi_shim.conformance.suite.recipes.book import recipe
from nnapi_shim.graph import Shape
from nnapi_shim.numerics.quantization import real
from nnapi_shim.ops.schema.operand_types import code_of, declared_type
from nnapi_shim.ops.schema.slots import I32, S8, U8


def set_unit_range(d: Draft, *, signed: bool) -> None:
    """The fixed parameters of an 8-bit output that lies in [-1, 1] or in [0, 1]."""
    offset = -128 if d.lead == S8 else 0
    unit = Quantization(1 / 128, 128 + offset) if signed else Quantization(1 / 256, offset)
    d.quantize_output("output", unit)


@recipe("ABS NEG EXP SIN FLOOR RELU RELU1 RELU6 LOGICAL_NOT RANK")
def _unary(d: Draft) -> None:
    d.input(reach=8)


@recipe("LOGISTIC TANH")
def _sigmoid(d: Draft) -> None:
    d.input(reach=d.pick(2, 6, 12))
    set_unit_range(d, signed=d.code == Code.TANH)


@recipe("HARD_SWISH QUANTIZE")
def _rescaling(d: Draft) -> None:
    d.input()
    d.rescale_output()


@recipe("ELU")
def _elu(d: Draft) -> None:
    d.input()
    d.set(alpha=d.rng.uniform(0.1, 2))


@recipe("LOG SQRT RSQRT")
def _of_positive(d: Draft) -> None:
    d.give("input", d.rng.uniform(0.2, REACH, d.shape()))
    d.rescale_output()


@recipe("DEQUANTIZE")
def _dequantize(d: Draft) -> None:
    if d.earlier:
        d.input()
    else:
        values = d.noise(d.shape())
        d.give("input", values, covering(values, d.lead, d.rng, d.between(0, values.ndim - 1)))


@recipe("CAST")
def _cast(d: Draft) -> None:
    """Whole numbers that both types hold: how others round or overflow is left open."""
    target = d.variant.codes["output"]
    if d.lead == target:
        d.input()
        return
    whole = d.rng.integers(*((0, 256) if U8 in (d.lead, target) else (-2048, 2049)), d.shape())
    ignored = Quantization(0.5, 100) if d.lead == U8 else None
    d.give("input", whole, ignored)
    d.quantize_output("output", Quantization(2.0, 7))


def _broadcasting(d: Draft) -> tuple[Shape, Shape]:
    shape = d.earlier[-1].shape if d.earlier else d.shape()

    def thinned() -> Shape:
        return tuple(d.pick(1, size) for size in shape[d.between(0, len(shape) - 1) :])

    pairs = [(shape, shape), (shape, thinned()), (thinned(), shape), (thinned(), thinned())]
    return d.in_turn("broadcast", pairs)


def _pair(d: Draft) -> None:
    """In a graph the second is mostly an earlier tensor, as in a residual connection."""
    first, second = _broadcasting(d)
    a = d.input(first)
    fitting = [
        t for t in d.earlier[:-1] if code_of(t) == code_of(a) and _broadcasts(t.shape, a.shape)
    ]
    if fitting and d.rng.random() < 0.8:
        d.reuse("b", d.pick(*fitting))
    else:
        d.give("b", d.noise(second, d.pick(1, REACH)))


def _broadcasts(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(m == n or 1 in (m, n) for m, n in zip(a, b, strict=True))


def _no_activation_on_integers(d: Draft) -> None:
    if d.lead == I32 and "activation" in d:
        d.set(activation=FuseCode.NONE)


@recipe("ADD SUB MUL MAXIMUM MINIMUM PRELU LOGICAL_AND LOGICAL_OR")
def _binary(d: Draft) -> None:
    _pair(d)
    _no_activation_on_integers(d)
    d.rescale_output()


@recipe("DIV")
def _divide(d: Draft) -> None:
    first, second = _broadcasting(d)
    d.input(first)
    divisors = d.rng.uniform(0.25, REACH, second) * d.rng.choice([-1, 1], second)
    d.give("b", divisors / 40 if d.lead == I32 else divisors)
    _no_activation_on_integers(d)


@recipe("POW")
def _power(d: Draft) -> None:
    first, second = _broadcasting(d)
    d.set(a=d.rng.uniform(0.25, REACH, first), b=d.noise(second, 2))


@recipe("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL")
def _compare(d: Draft) -> None:
    """Many pairs are equal. Scales differ by a power of 2, so that no rounding can part them."""
    first, second = _broadcasting(d)
    a = d.input() if d.earlier else d.give("a", d.rng.choice(d.noise((5,)), first))
    values = d.rng.choice(real(a).ravel(), second)
    scale, zero_point, _ = Quantization.of(a)
    d.give("b", values, Quantization(scale * d.pick(1, 2), zero_point - int(np.sign(zero_point))))


@recipe("SELECT")
def _select(d: Draft) -> None:
    shape = d.shape()
    d.give("condition", d.noise(shape))
    a = d.give("a", d.noise(shape))
    if declared_type(d.lead).is_quantized and d.either("rescale"):
        d.give("b", d.noise(shape))
        d.rescale_output()
    else:
        d.give("b", d.noise(shape), Quantization.of(a))
