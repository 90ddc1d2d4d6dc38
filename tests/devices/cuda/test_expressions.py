"""Each expression against the reference. Where they can be, results are joined in one kernel."""

import numpy as np
import pytest

from nnapi_shim.devices import CpuDevice
from nnapi_shim.graph import ExecutionError
from nnapi_shim.ops.schema.slots import BOOL8, C64, F16, F32, I32, I64, S8, S8_CHANNEL, S16, U8
from tests.support import cuda
from tests.support.graphs import GraphBuilder, tensor_type

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.3, -2.5, 1e30, -1e30, np.inf, -np.inf, np.nan]
ARITHMETIC = ("ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")
COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "GREATER_EQUAL")


def binary(g, name, a, b, activation=0, **keywords):
    scalars = [activation] * (name in ARITHMETIC[:4]) + [True] * (name in ("DIV", *COMPARISONS))
    return g.op(name, a, b, *scalars, extended=True, **keywords)


def joined(g, parts):
    return g.op(
        "CONCATENATION", *(g.op("RESHAPE", x, [-1], extended=True) for x in parts), 0, extended=True
    )


def every_pair(g, code, values, *quantizations):
    shapes = [(len(values), 1), (len(values),)]
    kinds = quantizations or [(), ()]
    return [g.input(code, s, *kind, value=values) for s, kind in zip(shapes, kinds, strict=True)]


def test_functions_of_one_float():
    g = GraphBuilder()
    x = g.input(F32, (301,), value=[*SPECIAL, *np.linspace(-9, 9, 290)])
    names = (
        "ABS NEG SIGN FLOOR CEIL ROUND SQRT RSQRT EXP LOG SIN COS LOGISTIC TANH HARD_SWISH RELU6"
    )
    results = [g.op(name, x) for name in names.split()]
    results += [g.op("ERF", x), g.op("ELU", x, 0.7), g.op("GELU", x, False), g.op("GELU", x, True)]
    cuda.check(g, joined(g, results), atol=1e-6)


def test_functions_of_two_floats():
    g = GraphBuilder()
    a, b = every_pair(g, F32, SPECIAL)
    names = (*ARITHMETIC, "PRELU", "POW", "ATAN2", "FLOOR_DIV", "FLOOR_MOD")
    numbers = [binary(g, name, a, b) for name in names] + [binary(g, "ADD", a, b, activation=2)]
    truths = [g.op(name, a, b, out=tensor_type(BOOL8)) for name in COMPARISONS]
    cuda.check(g, joined(g, numbers), joined(g, truths))


@pytest.mark.parametrize("code", [I32, I64])
def test_integers_wrap_around(code):
    g, limits = GraphBuilder(), np.iinfo(tensor_type(code).dtype)
    a, b = every_pair(g, code, [limits.min, -7, -1, 1, 2, 7, limits.max])
    names = (*ARITHMETIC[:6], "FLOOR_DIV", "FLOOR_MOD")
    results = [binary(g, name, a, b) for name in names] + [binary(g, "MUL", a, b, activation=1)]
    cuda.check(g, joined(g, results))


def test_int8_arithmetic_gives_the_bytes_of_the_cpu():
    g, out = GraphBuilder(), tensor_type(S8, None, 0.11, -20)
    a, b = every_pair(g, S8, range(-128, 128, 3), (0.03, -8), (0.05, 13))
    results = [binary(g, name, a, b, out=out) for name in (*ARITHMETIC, "PRELU")]
    y = joined(g, [*results, binary(g, "ADD", a, b, activation=3, out=out)])
    assert np.array_equal(cuda.check(g, y, steps=1), g.run(y, device=CpuDevice()))


def test_any_byte_but_zero_is_true():
    g = GraphBuilder()
    a, b = g.input(BOOL8, (4,)), g.input(BOOL8, (4,))
    g.feeds[a] = a.with_value(np.array([2, 0, 255, 0], np.uint8).view(bool))
    g.feeds[b] = b.with_value(np.array([1, 4, 0, 0], np.uint8).view(bool))
    truths = [g.op(name, a, b) for name in ("LOGICAL_AND", "LOGICAL_OR", "EQUAL")]
    y = g.op("SELECT", joined(g, truths), [1] * 12, [0] * 12, out=tensor_type(I32))
    assert cuda.check(g, y)[0].tolist() == [1, 0, 0, 0, 1, 1, 1, 0, 1, 0, 0, 1]


def test_changes_of_type_are_exact():
    g = GraphBuilder()
    values = [0.124999, 0.125, -0.125, 0.625, 1 + 2**-12, 300.5, -7e4, 2**31, np.inf, np.nan]
    x = g.input(F32, (10,), value=values)
    quantized = [tensor_type(c, None, 0.25, zero) for c, zero in ((S8, -9), (U8, 200), (S16, 0))]
    stored = [g.op("QUANTIZE", x, out=to, extended=True) for to in quantized]
    stored.append(g.op("QUANTIZE", stored[1], out=tensor_type(S8, None, 0.4, 3), extended=True))
    stored.append(g.input(S8_CHANNEL, (2, 3, 4), channels=(1, [0.1, 0.2, 0.7])))
    reals = [g.op("DEQUANTIZE", q, out=tensor_type(F32), extended=True) for q in stored]
    cast = [g.op("CAST", x, out=tensor_type(c), extended=True) for c in (BOOL8, I32, I64, F16, C64)]
    reals += [g.op("CAST", y, out=tensor_type(F32), extended=True) for y in cast]
    cuda.check(g, joined(g, reals), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("kind", "channels"), [((F32,), 8), ((U8, 0.5, 9), 12), ((F16,), 6), ((I64,), 3)]
)
def test_movement_in_runs_and_one_by_one(kind, channels):
    g, (code, *quantization) = GraphBuilder(), kind
    x, fill = (g.input(code, shape, *quantization) for shape in [(2, 6, 5, channels), (1,)])
    corner = g.input(I32, (4,), value=[1, 2, 1, 1])
    box = g.op("SLICE", x, corner, [1, 4, 3, 2], extended=True)
    moved = [
        g.op("TRANSPOSE", x, [2, 0, 1, 3], extended=True),
        g.op("TRANSPOSE", x, [3, 1, 0, 2], extended=True),
        g.op("REVERSE", x, [1, 3], extended=True),
        g.op("PAD", x, [[0, 1], [2, 0], [0, 0], [4, 0]], extended=True),
        g.op("PAD_V2", x, [[0, 0], [0, 0], [1, 2], [1, 1]], fill, extended=True),
        g.op("CONCATENATION", x, x, 3, extended=True),
        g.op("GATHER", x, 2, [4, 0, 0], extended=True),
        g.op("MIRROR_PAD", x, [[0, 0], [1, 1], [0, 0], [0, 2]], 0, extended=True),
        g.op("DYNAMIC_UPDATE_SLICE", x, box, g.input(I32, (4,), value=[0, 9, 1, 0])),
    ]
    cuda.check(g, joined(g, moved), atol=0, rtol=0)


@pytest.mark.parametrize(("code", "zero"), [(S8, -20), (S16, 0)])
def test_a_quantised_root_of_a_negative_number_fails(code, zero):
    def root(step):
        g = GraphBuilder()
        x = g.input(code, (3,), 0.05, zero, value=[zero + 50, zero + step, zero])
        return g, g.op("RSQRT", x, True, extended=True)

    g, y = root(1)
    cuda.check(g, y)
    g, y = root(-1)
    with pytest.raises(ExecutionError, match="RSQRT"):
        g.run(y, device=cuda.device())


@pytest.mark.parametrize(("name", "value"), [("DIV", 0), ("POW", -1)])
def test_an_integer_outside_the_domain_fails_even_if_its_result_is_not_read(name, value):
    g = GraphBuilder()
    y = binary(g, name, g.input(I32, (3,)), g.input(I32, (3,), value=[1, 1, value]))
    y = g.op("SLICE", y, [1], [1])
    with pytest.raises(ExecutionError, match=name):
        g.run(y, device=cuda.device())
