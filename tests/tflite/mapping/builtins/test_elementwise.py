"""Element-wise builtins against TFLite's reference kernels."""

import itertools

import numpy as np
import pytest

from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain, run
from nnapi_shim.toolkit.writer import TensorSpec, write_model
from tests.support.tflite import (
    HOSTS,
    check_declined,
    check_op,
    constant,
    given,
    one_op,
    result,
    tensor,
    weights,
)
from tests.support.type_tables import QUANTIZATIONS, cases, quantization

LITERT = {"litert": HOSTS["litert"]}
SHAPE_PAIRS = [
    ((2, 3, 5), (2, 3, 5)),
    ((), ()),
    ((7,), ()),
    ((2, 1, 4, 1), (3, 1, 9)),
    ((2, 1, 3, 2, 2), (3, 1, 2)),
    ((2, 1, 2, 3, 1, 2), (2, 1, 1, 3, 2)),
]


BINARY = {
    "ADD SUB MUL MAXIMUM MINIMUM": "float32 int8 uint8 int16 int32 int64",
    "DIV": "float32 int32",
    "SQUARED_DIFFERENCE": "float32 int8 int32",
    "POW": "float32 int32",
    "FLOOR_DIV": "float32 int8 int16 int32",
    "FLOOR_MOD": "float32 int8 int16 int32 int64",
}


@pytest.mark.parametrize(("name", "dtype", "shapes"), cases(BINARY, SHAPE_PAIRS))
def test_binary(name, dtype, shapes):
    first, second = ({**quantization(dtype, place)} for place in (0, 1))
    if name == "POW":
        first, second = {"low": 1, "high": 6}, {"low": 0, "high": 5}
    elif "DIV" in name or "MOD" in name:
        second["low"] = max(second.get("zero_point", 0), 0) + 1
    inputs = [tensor(shapes[0], dtype, **first), tensor(shapes[1], dtype, **second)]
    exact = "FLOOR" in name or name in ("MAXIMUM", "MINIMUM")
    check_op(name, inputs, result(dtype, **quantization(dtype, 2)), check={"steps": int(not exact)})


@pytest.mark.parametrize("name", ["DIV", "FLOOR_DIV", "FLOOR_MOD"])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_division_with_every_pair_of_signs(name, dtype):
    inputs = [given([[7], [-7], [6], [0]], dtype), given([2, -2, -1], dtype)]
    check_op(name, inputs, result(dtype))


@pytest.mark.parametrize(("dtype", "gain"), [("int8", 64), ("uint8", 100), ("int16", 9000)])
def test_quantised_division(dtype, gain):
    limits, zero_point = np.iinfo(dtype), quantization(dtype, 0)["zero_point"]
    stored = np.unique([*np.linspace(limits.min + 1, limits.max, 99, dtype=int), zero_point - 1])
    a = given(stored[:, None], dtype, scale=0.5, zero_point=zero_point)
    b = constant(stored[stored != zero_point], dtype, scale=0.5, zero_point=zero_point)
    check_op("DIV", [a, b], result(dtype, scale=1 / gain, zero_point=zero_point))
    coarse = one_op("DIV", [a, b], result(dtype, scale=4 / gain, zero_point=zero_point))
    check_declined(coarse, "undefined", kernels=Kernels.BUILTIN, hosts=LITERT)


@pytest.mark.parametrize(("steps", "gain"), [(255, 0.3), (-128, 0.5), (5, 8)])
def test_a_quantised_constant_may_be_divided_at_coarser_scales(steps, gain):
    """As in a reciprocal. The host errs only for dividends of few steps."""
    a = constant([steps - 128 * (steps > 0)], "int8", scale=0.5, zero_point=-128 * (steps > 0))
    b = given(np.arange(-127, 128), "int8", scale=0.5, zero_point=-128)
    check_op("DIV", [a, b], result("int8", scale=1 / gain))


@pytest.mark.parametrize("name", ["ADD", "MUL"])
@pytest.mark.parametrize("shape", [(4, 9), (9,), ()])
def test_plain_int16_wraps_around(name, shape):
    check_op(name, [tensor((4, 9), "int16"), tensor(shape, "int16")], result("int16"))


def test_equality_of_plain_int16():
    check_op("EQUAL", [given([[5], [-300]], "int16"), given([5, 6, -300], "int16")], result("bool"))


def test_floor_division_is_of_the_exact_quotient():
    check_op("FLOOR_DIV", [given([1.0, 3.0]), given([0.1, 0.3])], result())


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL", "DIV"])
@pytest.mark.parametrize(
    ("dtype", "activation"), [("float32", "RELU_N1_TO_1"), ("uint8", "RELU6"), ("int32", "RELU6")]
)
def test_fused_activation(name, dtype, activation):
    x = tensor((4, 9), dtype, **quantization(dtype, 0))
    y = weights((9,), dtype, low=141 if dtype == "uint8" else 1, **quantization(dtype, 1))
    output = result(dtype, **quantization(dtype, 2))
    if (name, dtype) == ("DIV", "uint8"):
        output.scale = 0.008  # A coarser one is declined.
    check_op(name, [x, y], output, fused_activation_function=activation)


def test_broadcasting_follows_a_resize():
    shapes = [[(4, 1), (1, 5)], [(1, 1), (2, 3)]]
    check_op("SUB", [tensor((2, 3)), tensor((2, 3))], result(), check={"shapes": shapes})


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int16"])
@pytest.mark.parametrize("slopes", [(1, 1, 5), (4, 5), (2, 3, 4, 5)])
def test_prelu(dtype, slopes):
    x = tensor((2, 3, 4, 5), dtype, **quantization(dtype, 0))
    slope_type = dtype.replace("16", "8")
    alpha = weights(slopes, slope_type, **quantization(slope_type, 1))
    check_op("PRELU", [x, alpha], result(dtype, **quantization(dtype, 2)))


@pytest.mark.parametrize("shape", [(), (3, 5), (2, 1, 2, 3, 1, 2)])
def test_atan2(shape):
    check_op("ATAN2", [tensor(shape), tensor(shape)], result())


@pytest.mark.parametrize(("dtype", "count"), [("float32", 2), ("float32", 5), ("int32", 3)])
def test_add_n(dtype, count):
    check_op("ADD_N", [tensor((3, 5), dtype) for _ in range(count)], result(dtype))


COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
LOGIC = {
    COMPARISONS: "float32 int8 uint8 int32 int64",
    "EQUAL NOT_EQUAL LOGICAL_AND LOGICAL_OR": "bool",
}


@pytest.mark.parametrize(("name", "dtype", "shapes"), cases(LOGIC, SHAPE_PAIRS[:4]))
def test_logic(name, dtype, shapes):
    inputs = [tensor(shape, dtype, **quantization(dtype, i)) for i, shape in enumerate(shapes)]
    check_op(name, inputs, result("bool"))


def every(dtype, shape=(-1,), low=None, **fields):
    limits = np.iinfo(dtype)
    values = np.arange(limits.min if low is None else low, limits.max + 1)
    return given(values.reshape(shape), dtype, **fields)


@pytest.mark.parametrize("name", COMPARISONS.split())
def test_int16_comparison(name):
    a = given(np.arange(-40, 40)[:, None], "int16", scale=0.001)
    check_op(name, [a, given(np.arange(-40, 40), "int16", scale=0.002)], result("bool"))


@pytest.mark.parametrize("name", ["EQUAL", "LESS", "GREATER_EQUAL"])
@pytest.mark.parametrize("scales", [(0.001, 0.001), (0.02, 0.02), (0.1, 0.3), (0.0039, 0.9)])
def test_quantised_comparison_of_every_pair(name, scales):
    a = every("int8", (-1, 1), scale=scales[0], zero_point=5)
    check_op(name, [a, every("int8", scale=scales[1], zero_point=5)], result("bool"))


FLOAT_FUNCTIONS = {
    "ABS NEG SIGN": "float32 int32",
    "NEG": "int64",
    "CEIL COS ELU EXP FLOOR GELU HARD_SWISH LOG LOGISTIC ROUND RSQRT SIN SQRT SQUARE": "float32",
    "RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 TANH": "float32",
    "LOGICAL_NOT": "bool",
}


@pytest.mark.parametrize(
    ("name", "dtype", "shape"), cases(FLOAT_FUNCTIONS, [(3, 37), (), (2, 1, 2, 3, 1, 2)])
)
def test_function(name, dtype, shape):
    # A scalar is judged by its own size, and the error in GELU's lower tail is absolute.
    low = 0 if name in ("LOG", "RSQRT", "SQRT") or (name, shape) == ("GELU", ()) else -8
    check_op(name, [tensor(shape, dtype, low=low, high=8)], result(dtype))


@pytest.mark.parametrize("name", ["CEIL", "FLOOR", "ROUND", "SIGN"])
def test_rounding_of_halves(name):
    x = given([-2.5, -1.5, -0.5, 0.0, 0.49999997, 0.5, 1.5, 2.5, 8388607.5, 1e10])
    check_op(name, [x], result(), check={"tolerance": 0})


WITH_OPTIONS = [
    ("GELU", {"approximate": True}),
    ("LEAKY_RELU", {"alpha": 0.2}),
    ("LEAKY_RELU", {"alpha": 1.5}),
    ("LEAKY_RELU", {"alpha": -0.3}),
]


@pytest.mark.parametrize(("name", "options"), WITH_OPTIONS)
def test_function_with_options(name, options):
    check_op(name, [tensor((3, 37), low=-6, high=6)], result(), **options)


TABLES = {
    "ABS EXP LOG RSQRT SQRT": "int8 int16",
    "ELU": "int8",
    "HARD_SWISH RELU_0_TO_1 RELU_N1_TO_1": "int8 uint8",
    "GELU LOGISTIC RELU RELU6 TANH": "int8 uint8 int16",
}
TABLE_CASES = [(*case.values[:2], {}) for case in cases(TABLES, [None])] + [
    (name, dtype, options) for name, options in WITH_OPTIONS for dtype in QUANTIZATIONS
]


def random_quantization(rng, dtype):
    limits = np.iinfo(dtype)
    zero_point = 0 if dtype == "int16" else int(rng.integers(limits.min, limits.max - 30))
    return {"scale": 2 ** rng.uniform(1, 4) / 2**limits.bits, "zero_point": zero_point}


def check_table(name, dtype, options, seed):
    rng = np.random.default_rng(seed)
    source, target = (random_quantization(rng, dtype) for _ in range(2))
    if name in ("LOGISTIC", "TANH"):
        limits, signed = np.iinfo(dtype), name == "TANH" or dtype == "int16"
        zero_point = limits.min + signed * 2 ** (limits.bits - 1)
        target = {"scale": 2.0 ** (signed - limits.bits), "zero_point": zero_point}
    x = every(dtype, low=source["zero_point"] if "SQRT" in name else None, **source)
    check_op(name, [x], result(dtype, **target), check={"steps": 0, "runs": 1}, **options)


@pytest.mark.parametrize(("name", "dtype", "options"), TABLE_CASES, ids=str)
def test_quantised_function_is_exact_on_every_input(name, dtype, options):
    check_table(name, dtype, options, seed=0)


@pytest.mark.parametrize("name", ["RSQRT", "SQRT"])
@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", -20), ("int16", 0)])
def test_a_quantised_root_fails_on_a_negative_number_as_in_the_host(name, dtype, zero_point):
    x = tensor([5000], dtype, scale=0.05, zero_point=zero_point)
    content = write_model(one_op(name, [x], TensorSpec(x.shape, dtype, scale=0.05)))
    stock, (ours, [report]) = open_plain(content, Kernels.DEFAULT), open_delegated(content)
    assert not report.declined
    zeros = np.full(x.shape, zero_point, dtype)
    for interpreter in (stock, ours):
        with pytest.raises(RuntimeError, match=f"(?i){name}"):
            run(interpreter, [zeros - (np.arange(5000) == 4321).astype(dtype)])
    np.testing.assert_array_equal(run(ours, [zeros]), run(stock, [zeros]))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "dtype", "options"), TABLE_CASES, ids=str)
def test_quantised_function_is_exact_at_many_scales(name, dtype, options):
    for seed in range(1, 6 if dtype == "int16" else 30):
        check_table(name, dtype, options, seed)


@pytest.mark.parametrize("name", ["LOGISTIC", "TANH"])
@pytest.mark.parametrize("scale", [2**-12, 2**-11, 2**-8])
def test_int16_sigmoid_with_a_power_of_two(name, scale):
    check_op(name, [every("int16", scale=scale)], result("int16", scale=2**-15), check={"steps": 0})


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *itertools.product(["int8", "uint8"], QUANTIZATIONS),
        *itertools.product(["int16"], ["int8", "int16", "int32"]),
    ],
)
@pytest.mark.parametrize("ratio", [1, 2, 0.37, 5.3])
def test_requantize_is_exact_on_every_input(source, target, ratio):
    x = every(source, **quantization(source, 0))
    zero_point = quantization(target, 0).get("zero_point", 0)
    output = result(target, scale=x.scale * ratio, zero_point=zero_point)
    check_op("QUANTIZE", [x], output, check={"steps": 0, "runs": 1})


@pytest.mark.parametrize("dtype", QUANTIZATIONS)
@pytest.mark.parametrize("shape", [(), (3, 37), (2, 1, 2, 3, 1, 2)])
def test_quantize_and_dequantize(dtype, shape):
    fields, exact = quantization(dtype, 0), {"steps": 0, "tolerance": 0}
    check_op("QUANTIZE", [tensor(shape, low=-5, high=5)], result(dtype, **fields), check=exact)
    check_op("DEQUANTIZE", [tensor(shape, dtype, **fields)], result(), check=exact)


def test_dequantize_float16_and_per_channel():
    check_op("DEQUANTIZE", [tensor((3, 37), "float16")], result())
    x = tensor((2, 3, 5), "int8", scale=[0.1, 0.2, 0.3], zero_point=[0, 0, 0], axis=1)
    check_op("DEQUANTIZE", [x], result())


CAST_TYPES = ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32", "complex64"]


@pytest.mark.parametrize(("source", "target"), list(itertools.product(CAST_TYPES, repeat=2)))
def test_cast(source, target):
    is_wide = source in ("int32", "int64", "float32", "complex64")
    fields = {"low": -60000, "high": 60000} if is_wide else {}
    check_op("CAST", [tensor((3, 11), source, **fields)], result(target), check={"runs": 1})


@pytest.mark.parametrize("target", ["uint8", "int8", "uint16", "int16", "int32", "int64"])
def test_cast_of_floats_saturates(target):
    check_op("CAST", [given([1e20, -1e20, np.nan, -3.7, 300.5, 7e4])], result(target))


@pytest.mark.parametrize("name", ["COMPLEX_ABS", "IMAG", "REAL"])
@pytest.mark.parametrize("shape", [(), (3, 37)])
def test_complex_part(name, shape):
    check_op(name, [tensor(shape, "complex64")], result())


SELECTIONS = {
    "SELECT": [[(3, 5)] * 3, [(3,), (3, 3, 2), (3, 3, 2)], [(), (4,), (4,)], [(), (), ()]],
    "SELECT_V2": [[(3, 5)] * 3, [(3,), (2, 3, 1), ()], [(2, 1, 1, 3, 1), (4,), (2, 1, 1)]],
}


@pytest.mark.parametrize(
    ("name", "dtype", "shapes"),
    [
        case
        for name, shapes in SELECTIONS.items()
        for case in cases({name: "float32 int8 uint8 int16 int32 int64 bool"}, shapes)
    ],
)
def test_select(name, dtype, shapes):
    inputs = [tensor(shape, dtype, **quantization(dtype, i)) for i, shape in enumerate(shapes[1:])]
    output = result(dtype, **quantization(dtype, 2))
    check_op(name, [tensor(shapes[0], "bool"), *inputs], output, check={"steps": 0})


@pytest.mark.parametrize("name", ["SELECT", "SELECT_V2"])
@pytest.mark.parametrize("shapes", [((1,), (), ()), ((), (1, 1), (1,)), ((), (), (1, 1))])
def test_a_selection_of_one_element_has_the_shape_in_the_file(name, shapes):
    condition, values, output = shapes
    inputs = [tensor(condition, "bool"), tensor(values), tensor(values)]
    check_op(name, inputs, TensorSpec(output), check={"shapes": [[(3,)] * 3]})


def test_declines_what_it_cannot_match():
    check_declined(one_op("RELU", [tensor((8,), "int8")], result("int8")), "without a scale")
    pair = [tensor((8,), "int8", scale=2.0), tensor((8,), "int8", scale=0.5)]
    check_declined(one_op("LESS", pair, result("bool")), "scale of 1 or more")
    exp = one_op("EXP", pair[1:], result("int8", scale=0.1))
    check_declined(exp, "overflow", hosts=LITERT)  # The hosts disagree.
    fused = one_op("ADD", [tensor((8,))] * 2, result(), fused_activation_function="TANH")
    check_declined(fused, "fused TANH")


def test_the_sign_of_nan_is_nan():
    values = given(np.float32([np.nan, -np.inf, 0, 3]))
    check_op(
        "SIGN", [values], result(), check={"expected": lambda x: [np.float32([np.nan, -1, 0, 1])]}
    )
