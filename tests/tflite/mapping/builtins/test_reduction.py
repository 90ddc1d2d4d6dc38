"""Reductions, softmax and normalisation against TFLite's reference kernels."""

import itertools

import numpy as np
import pytest

from nnapi_shim.toolkit.interpreters import Kernels
from tests.support.tflite import (
    GraphWriter,
    check_declined,
    check_model,
    check_op,
    constant,
    given,
    one_op,
    result,
    tensor,
)
from tests.support.type_tables import cases, quantization

# For where the reference kernel is not what users get.
_USUAL = {"kernels": Kernels.BUILTIN}

REDUCTIONS = {
    "MEAN SUM REDUCE_MAX REDUCE_MIN": "float32 int8 uint8 int16 int32 int64",
    "REDUCE_PROD": "float32 int32 int64",
    "REDUCE_ALL REDUCE_ANY": "bool",
}
# The input's shape, the axes and keep_dims.
FORMS = [
    ((2, 7, 7, 19), [1, 2], True),
    ((3, 4), -1, False),
    ((2, 3), [0, 1], False),
    ((2, 1, 2, 3, 2, 2), [0, -3, 3], False),
    ((2, 3), [], False),
    ((), [0], False),
    ((2, 0, 3), [1], True),
]


@pytest.mark.parametrize(("name", "dtype", "form"), cases(REDUCTIONS, FORMS))
def test_reduction(name, dtype, form):
    shape, axes, keep_dims = form
    inputs = [tensor(shape, dtype, **quantization(dtype, 0)), constant(axes, "int32")]
    output = result(dtype, **quantization(dtype, 2 if name in ("MEAN", "SUM") else 0))
    check_op(name, inputs, output, keep_dims=keep_dims)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("gain", [1, 7.3])
def test_quantised_mean_of_an_image(dtype, gain):
    x = tensor((1, 7, 7, 70), dtype, **quantization(dtype, 0))
    output = result(dtype, scale=x.scale / gain, zero_point=x.zero_point)
    check_op("MEAN", [x, constant([1, 2])], output, keep_dims=False)


def test_axes_given_at_run_time():
    check_op("SUM", [tensor((2, 3, 4)), given([0, 2])], result(), keep_dims=False)
    check_op("ARG_MAX", [tensor((2, 3, 4)), given([1])], result("int32"), output_type="int32")


@pytest.mark.parametrize("name", ["REDUCE_MAX", "REDUCE_MIN"])
def test_extremes_of_special_values(name):
    x = given([[np.inf, np.inf], [-np.inf, -np.inf], [1, np.nan], [np.nan, 1]])
    check_op(name, [x, constant([1])], result(), keep_dims=False)


@pytest.mark.parametrize("name", ["ARG_MAX", "ARG_MIN"])
@pytest.mark.parametrize(("length", "axis"), [(3, 0), (3, 1), (37, 0), (37, 1)])
def test_an_index_passes_over_nan(name, length, axis):
    """So does LiteRT, except where x86's vector code takes a last axis of 4 or more."""
    rows = np.full((4, length), np.nan, np.float32)
    rows[1:, -1] = 7, np.inf, -np.inf
    indices = np.int32([0, *[length - 1] * 3])
    check = {"expected": lambda _: [indices]} if (length, axis) == (37, 1) else {}
    inputs = [given(rows if axis else rows.T.copy()), constant(axis)]
    check_op(name, inputs, result("int32"), output_type="int32", check=check)


@pytest.mark.parametrize("k", [1, 3, 5])
def test_top_k_puts_nan_last(k):
    x = given([[np.nan, 7, np.nan, -np.inf, 3], [1, np.nan, 2, 0, np.nan]])
    check_op("TOPK_V2", [x, constant(k)], [result(), result("int32")])


INDEX_FORMS = [
    ((3, 37), 1, "int32", "int64"),
    ((2, 9, 21), [-2], "int64", "int32"),
    ((40,), 0, "int64", "int64"),
    ((2, 1, 2, 3, 2, 2), [3], "int32", "int32"),
]


@pytest.mark.parametrize(
    ("name", "dtype", "form"),
    cases({"ARG_MAX ARG_MIN": "float32 int8 uint8 int32 bool"}, INDEX_FORMS),
)
def test_index(name, dtype, form):
    shape, axis, axis_type, output_type = form
    inputs = [tensor(shape, dtype, **quantization(dtype, 0)), constant(axis, axis_type)]
    check_op(name, inputs, result(output_type), output_type=output_type)


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
@pytest.mark.parametrize(("exclusive", "reverse"), list(itertools.product([False, True], repeat=2)))
def test_cumsum(dtype, exclusive, reverse):
    for shape, axis in [((3, 5, 2), 1), ((2, 7), -1)]:
        inputs = [tensor(shape, dtype), constant(axis)]
        check_op("CUMSUM", inputs, result(dtype), exclusive=exclusive, reverse=reverse)


ROWS = [(37,), (3, 100), (2, 1, 2, 3, 5)]
PROBABILITIES = {
    "float32": {},
    "int8": {"scale": 2**-8, "zero_point": -128},
    "uint8": {"scale": 2**-8},
    "int16": {"scale": 2**-15},
}


@pytest.mark.parametrize("dtype", PROBABILITIES)
@pytest.mark.parametrize(("shape", "beta"), list(zip(ROWS, [1.0, 0.4, 3.0], strict=True)))
def test_softmax(dtype, shape, beta):
    x, output = (
        tensor(shape, dtype, **quantization(dtype, 1)),
        result(dtype, **PROBABILITIES[dtype]),
    )
    check_op("SOFTMAX", [x], output, beta=beta, check={"steps": int(dtype != "int16")})


@pytest.mark.parametrize("steps", [65535, 65536])
def test_softmax_from_int8_to_int16(steps):
    g = GraphWriter()
    x = g.input(tensor((3, 10), "int8", scale=0.1))
    y = g.add("SOFTMAX", [x], result("int16", scale=1 / steps, zero_point=-32768), beta=1.0)
    wider = g.add("QUANTIZE", [y], result("int32", scale=2 / steps))
    check_model(g.returning(y, wider))


@pytest.mark.parametrize(("dtype", "zero_point"), [("float32", 0), ("int8", 127), ("uint8", 255)])
@pytest.mark.parametrize("shape", ROWS)
def test_log_softmax(dtype, zero_point, shape):
    fields = {"scale": 1 / 16, "zero_point": zero_point} if zero_point else {}
    check_op(
        "LOG_SOFTMAX", [tensor(shape, dtype, **quantization(dtype, 1))], result(dtype, **fields)
    )


@pytest.mark.parametrize(("dtype", "zero_point"), [("float32", 0), ("int8", 0), ("uint8", 128)])
@pytest.mark.parametrize("shape", [(37,), (2, 3, 2, 5)])
def test_l2_normalization(dtype, zero_point, shape):
    fields = {} if dtype == "float32" else {"scale": 1 / 128, "zero_point": zero_point}
    x = tensor(shape, dtype, **quantization(dtype, 0))
    check_op("L2_NORMALIZATION", [x], result(dtype, **fields), fused_activation_function="NONE")


@pytest.mark.parametrize(("radius", "beta"), [(0, 1.0), (2, 0.75), (20, 0.5)])
def test_local_response_normalization(radius, beta):
    options = {"radius": radius, "bias": 1.5, "alpha": 0.3, "beta": beta}
    check_op(
        "LOCAL_RESPONSE_NORMALIZATION", [tensor((2, 3, 2, 11))], result(), check=_USUAL, **options
    )


def test_declines_what_it_cannot_match():
    x = tensor((2, 3), "int8", scale=0.01)
    product = one_op("REDUCE_PROD", [x, constant([1])], result("int8", scale=0.01), keep_dims=False)
    check_declined(product, "after every factor")
    x = tensor((2, 3), "uint8", scale=0.1)
    check_declined(
        one_op("SOFTMAX", [x], result("uint8", scale=0.01), beta=1.0), "span 0 to 1", **_USUAL
    )
    check_declined(one_op("SOFTMAX", [tensor((2, 3))], result(), beta=-1.0), "not positive")


@pytest.mark.parametrize(
    ("shape", "lengths"), [((4, 4), [4, 4]), ((3, 1, 400), [1, 512]), ((2, 2, 9, 5), [8, 16])]
)
def test_rfft2d(shape, lengths):
    check_op("RFFT2D", [tensor(shape), constant(lengths)], result("complex64"))
