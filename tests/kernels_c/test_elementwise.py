"""The element-wise kernels on every instruction set, at sizes that cross vectors and tiles."""

import itertools

import numpy as np
import pytest

from nnapi_shim._native import KernelError
from nnapi_shim.graph import ExecutionError
from nnapi_shim.graph.limits import MAX_RANK
from nnapi_shim.ops.schema.slots import BOOL8, C64, F16, F32, I32, I64, S8, S16, U8
from nnapi_shim.primitives.elementwise import Lut
from tests.support.graphs import ISAS, GraphBuilder, tensor_type

SIZES = [1, 3, 8, 15, 16, 17, 33, 71]
BROADCASTS = [
    *(((size,), (size,)) for size in SIZES),
    ((2, 17), (1,)),
    ((1,), (19,)),
    ((5, 1), (1, 9)),
    ((14, 11, 3), (3,)),
    ((2, 1, 3, 17), (4, 1, 17)),
    ((2, 3, 1, 2, 1, 5), (2, 1, 4, 1, 3, 1)),
    ((3, 41, 250), (3, 1, 250)),
    ((30011,), (30011,)),
]
SPECIAL = np.array([0.0, -0.0, 1.0, -1.0, 0.3, -2.5, 1e30, -1e30, np.inf, -np.inf, np.nan])
QUANTIZATIONS = {
    S8: [(0.03, -7), (0.05, 12)],
    U8: [(0.03, 121), (0.05, 140)],
    S16: [(2e-4,), (3e-4,)],
}


def operand(g, code, shape, place=0, make=GraphBuilder.input, **keywords):
    return make(g, code, shape, *QUANTIZATIONS.get(code, [(), ()])[place], **keywords)


def binary(g, name, a, b, activation=0, **keywords):
    fused = [activation] if name in ("ADD", "SUB", "MUL", "DIV") else []
    truncates = [True] * (name == "DIV")
    return g.op(name, a, b, *fused, *truncates, extended=True, **keywords)


@pytest.mark.parametrize("code", [F32, F16, S8, U8, S16, I32, I64])
@pytest.mark.parametrize("make", [GraphBuilder.input, GraphBuilder.constant])
def test_every_broadcast(code, make):
    g = GraphBuilder()
    pairs = [(operand(g, code, a), operand(g, code, b, 1, make)) for a, b in BROADCASTS]
    g.check(*(binary(g, "SUB", *pair[::order]) for pair in pairs for order in (1, -1)), steps=1)


@pytest.mark.parametrize(
    "name",
    [
        *("ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "PRELU", "SQUARED_DIFFERENCE"),
        *("POW", "ATAN2", "FLOOR_DIV", "FLOOR_MOD"),
    ],
)
def test_float_arithmetic_on_special_values(name):
    g = GraphBuilder()
    a, b = g.input(F32, (11, 1), value=SPECIAL), g.input(F32, (11,), value=SPECIAL)
    g.check(binary(g, name, a, b))


def test_broadcast_of_the_highest_rank():
    g = GraphBuilder()
    a, b = (g.input(F32, np.resize(sizes, MAX_RANK).tolist()) for sizes in ([2, 1], [1, 2]))
    g.check(binary(g, "SUB", a, b))


@pytest.mark.parametrize("exponent", [2, 3, 0.5, -1])
def test_constant_exponent(exponent):
    g = GraphBuilder()
    x = g.input(F32, (11,), value=SPECIAL)
    g.check(g.op("POW", x, g.constant(F32, (1, 1), value=exponent)))


@pytest.mark.parametrize(
    "name", ["ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "PRELU", "SQUARED_DIFFERENCE"]
)
@pytest.mark.parametrize(("scale", "activation"), [(0.11, 0), (0.02, 3), (1e-30, 0)])
def test_int8_arithmetic_on_every_pair(name, scale, activation):
    g = GraphBuilder()
    a = operand(g, S8, (256, 1), value=np.arange(-128, 128))
    b = operand(g, S8, (256,), 1, value=np.arange(-128, 128))
    y = binary(g, name, a, b, activation, out=tensor_type(S8, None, scale, -20))
    if scale > 1e-3:
        g.check(y, steps=1)
    else:  # Whether a sum is exactly 0 is past float32, but no result may be anything else.
        for isa in ISAS:
            assert set(np.unique(g.run_guarded(y, isa=isa))) <= {-128, -20, 127}


@pytest.mark.parametrize("code", [I32, I64])
@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MINIMUM"])
def test_integers_wrap_around(code, name):
    limits = np.iinfo(tensor_type(code).dtype)
    values = [limits.min, limits.min + 1, -7, -1, 1, 2, 7, limits.max]
    g = GraphBuilder()
    a, b = g.input(code, (8, 1), value=values), g.input(code, (8,), value=values)
    g.check(binary(g, name, a, b), binary(g, name, a, b, activation=1))


def test_integer_functions():
    g = GraphBuilder()
    x = g.input(I32, (6,), value=[-(2**31), -5, 0, 1, 9, 2**31 - 1])
    exponents = g.input(I32, (3, 1), value=[0, 3, 31])
    results = [g.op(name, x) for name in ("ABS", "NEG", "SIGN")]
    g.check(*results, binary(g, "POW", x, exponents), binary(g, "SQUARED_DIFFERENCE", x, exponents))


@pytest.mark.parametrize(("code", "zero"), [(S8, -20), (U8, 9), (S16, 0)])
def test_a_quantised_root_of_a_negative_number_fails(code, zero):
    def root(step):
        g = GraphBuilder()
        x = g.input(code, (3,), 0.05, zero, value=[zero + 50, zero + step, zero])
        return g, g.op("RSQRT", x, True, extended=True)

    g, y = root(1)
    g.check(y)
    g, y = root(-1)
    with pytest.raises(ExecutionError, match="negative"):
        g.run(y)
    for isa in ISAS:
        with pytest.raises(KernelError):
            g.run_guarded(y, isa=isa)


@pytest.mark.parametrize(
    ("name", "value"), [("DIV", 0), ("FLOOR_DIV", 0), ("FLOOR_MOD", 0), ("POW", -1)]
)
def test_integer_outside_the_domain_fails(name, value):
    g = GraphBuilder()
    y = binary(g, name, g.input(I32, (3,)), g.input(I32, (3,), value=[1, value, 1]))
    with pytest.raises(ExecutionError):
        g.run(y)
    with pytest.raises(KernelError):
        g.run_guarded(y, isa=ISAS[-1])


@pytest.mark.parametrize("code", [I32, I64])
def test_the_extended_form_truncates_a_quotient_only_if_told_to(code):
    g = GraphBuilder()
    a, b = g.input(code, (2,), value=[-7, 7]), g.input(code, (2,), value=[2, 2])
    results = g.check(*(g.op("DIV", a, b, 0, *rule, extended=True) for rule in ([], [True])))
    assert [result.tolist() for result in results] == [[-4, 3], [-3, 3]]


def test_android_divides_integers_downward_and_by_zero():
    g = GraphBuilder()
    a, b = g.input(I32, (4,), value=[7, -7, 7, 5]), g.input(I32, (4,), value=[2, 2, -2, 0])
    assert g.check(g.op("DIV", a, b, 0))[0].tolist() == [3, -4, -4, 0]


@pytest.mark.parametrize("code", [F32, S8, U8, I32, BOOL8])
@pytest.mark.parametrize("in_256ths", [False, True])
def test_comparisons(code, in_256ths):
    g = GraphBuilder()
    fields = {"value": np.resize(SPECIAL, 37)} if code == F32 else {}
    a, b = operand(g, code, (37, 1), **fields), operand(g, code, (37,), 1, **fields)
    names = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
    g.check(*(g.op(name, a, b, in_256ths, out=tensor_type(BOOL8), extended=True) for name in names))


def test_any_byte_but_zero_is_true():
    g = GraphBuilder()
    a, b = g.input(BOOL8, (4,)), g.input(BOOL8, (4,))
    g.feeds[a] = a.with_value(np.array([2, 0, 255, 0], np.uint8).view(bool))
    g.feeds[b] = b.with_value(np.array([1, 4, 0, 0], np.uint8).view(bool))
    results = [g.op(name, a, b) for name in ("LOGICAL_AND", "LOGICAL_OR", "EQUAL")]
    results += [g.op("LOGICAL_NOT", a), g.op("SELECT", a, [1] * 4, [0] * 4, out=tensor_type(I32))]
    expected = [[1, 0, 0, 0], [1, 1, 1, 0], [1, 0, 0, 1], [0, 1, 0, 1], [1, 0, 1, 0]]
    assert [result.astype(int).tolist() for result in g.check(*results)] == expected


@pytest.mark.parametrize("code", [F32, S8, S16, I64, BOOL8])
def test_select(code):
    g = GraphBuilder()
    triples = [[(size,)] * 3 for size in SIZES] + list(
        itertools.permutations([(1,), (3, 1), (19,)])
    )
    results = []
    for first, second, third in triples:
        a, b = operand(g, code, second), operand(g, code, third, 1)
        out = a.type.with_shape(None)
        results.append(g.op("SELECT", g.input(BOOL8, first), a, b, out=out, extended=True))
    g.check(*results)


# Each function's parameters, and the error it may have in units of float32's epsilon.
FUNCTIONS = {
    "ERF": ((), 8),
    **dict.fromkeys(("ABS", "NEG", "SIGN", "FLOOR", "CEIL", "ROUND", "RELU", "RELU6"), ((), 0)),
    **dict.fromkeys(("SQRT", "RSQRT", "SQUARE"), ((), 1)),
    **dict.fromkeys(("EXP", "LOG", "LOGISTIC", "TANH", "HARD_SWISH", "SIN", "COS"), ((), 3)),
    "ELU": ((0.7,), 3),
    "LEAKY_RELU": ((0.2,), 1),
}


def floats_of_every_size():
    """Every 40009th normal float32 of either sign, and more where functions bend."""
    sizes = np.arange(0x00800000, 0x7F800000, 40009, np.int32).view(np.float32)
    bends = [np.linspace(-90, 90, 20001), np.arange(9000) * np.pi / 2, [88.72, 88.73]]
    return np.concatenate([sizes, -sizes, *bends, SPECIAL])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_is_accurate_everywhere(name):
    parameters, error = FUNCTIONS[name]
    g, values = GraphBuilder(), floats_of_every_size()
    x = g.input(F32, values.shape, value=values)
    g.check(g.op(name, x, *parameters), atol=3e-38 * bool(error), rtol=error * 2**-23)


def test_power_is_accurate_everywhere():
    g, bases = GraphBuilder(), floats_of_every_size()
    exponents = g.rng.choice([*SPECIAL, 2.2, 0.01, 3, -4, 7, 90.5, 2**23 + 1], bases.size)
    a, b = (g.input(F32, x.shape, value=x) for x in (bases, exponents))
    g.check(g.op("POW", a, b), atol=3e-38, rtol=2**-22)


def test_whole_powers_are_exact():
    g, (bases, exponents) = GraphBuilder(), np.mgrid[-10:11, 0:8]
    a, b = (g.input(F32, x.shape, value=x) for x in (bases, exponents))
    np.testing.assert_array_equal(g.check(g.op("POW", a, b))[0], bases**exponents)


@pytest.mark.parametrize("name", ["SIN", "COS"])
def test_large_angles_are_accurate_at_zeros_and_peaks(name):
    g, values = GraphBuilder(), np.arange(1, 700_000, 37) * np.pi / 2
    g.check(g.op(name, g.input(F32, values.shape, value=values)), atol=0, rtol=3 * 2**-23)


@pytest.mark.parametrize("approximate", [False, True])
def test_gelu_is_accurate_everywhere(approximate):
    g, values = GraphBuilder(), floats_of_every_size()
    x = g.input(F32, values.shape, value=values)
    g.check(g.op("GELU", x, approximate), atol=1e-6, rtol=5e-7)


@pytest.mark.parametrize(("name", "limits"), [("TANH", [-1, 1]), ("LOGISTIC", [0, 1])])
def test_sigmoid_reaches_its_limits(name, limits):
    g = GraphBuilder()
    y = g.op(name, g.input(F32, (2, 2), value=[[-100, 100], [-np.inf, np.inf]]))
    assert g.check(y, atol=1e-40, rtol=0)[0].round(9).tolist() == [limits] * 2


def test_functions_and_tables_at_the_edge_of_a_vector():
    g = GraphBuilder()
    inputs = [operand(g, code, (size,)) for code in (F32, F16, S8, U8, S16) for size in SIZES]
    g.check(*(g.op(name, x, extended=True) for x in inputs for name in ("HARD_SWISH", "RELU1")))


def test_table_with_every_index():
    g = GraphBuilder()
    x = g.input(S8, (512,), 0.02, 3, value=np.arange(512).astype(np.int8))
    y = g.op("TANH", x, out=tensor_type(S8, None, 1 / 128))
    g.check(y)
    assert [type(node.op) for node in g.canonical(y).nodes] == [Lut]


def test_complex_parts():
    g = GraphBuilder()
    x = g.input(C64, (4,), value=[3 + 4j, -1j, 3e30 - 4e30j, 3e-30 + 4e-30j])
    parts = [g.op(name, x, out=tensor_type(F32)) for name in ("REAL", "IMAG", "COMPLEX_ABS")]
    np.testing.assert_allclose(g.check(*parts, atol=0)[2], [5, 1, 5e30, 5e-30], rtol=1e-6)


def test_elu_with_a_negative_alpha_bends_the_positive_side():
    g = GraphBuilder()
    [y] = g.check(g.op("ELU", g.input(F32, (4,), value=[-3, 0, 1, 2]), -0.5))
    np.testing.assert_allclose(y, [0, 0, 0.1408591, -1.194528], atol=1e-6)


def test_reciprocal_root_is_within_two_ulps_and_keeps_special_values():
    g = GraphBuilder()
    x = g.rng.integers(1, 0x7F800000, 20011, np.int32).view(np.float32)
    special = [0, -0.0, np.inf, -np.inf, np.nan, -1, 1e-45, 1e-39, -1e-39, 3.4e38, 1, 4, 0.25]
    x[:: x.size // len(special) + 1] = special
    y = g.op("RSQRT", g.input(F32, x.shape, value=x))
    with np.errstate(all="ignore"):
        want = 1 / np.sqrt(x.astype(np.float64))
    for isa in ISAS:
        (got,) = g.run_guarded(y, isa=isa)
        np.testing.assert_allclose(got, want, rtol=2**-22, atol=0, err_msg=isa.name)
        assert got[x == 4] == 0.5 and got[x == 1] == 1
