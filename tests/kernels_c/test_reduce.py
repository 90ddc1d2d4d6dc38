"""Reductions and softmax on every instruction set, at sizes that cross vectors and tiles."""

import itertools

import numpy as np
import pytest

from nnapi_shim.ops.schema.slots import BOOL8, F16, F32, I32, I64, S8, S16, U8
from tests.support.graphs import GraphBuilder, tensor_type

# A shape, and the axes to reduce.
FORMS = [
    *(((2, length), [1]) for length in (1, 3, 16, 17, 64, 101)),
    *(((2, 5, channels), [1]) for channels in (2, 8, 17, 27, 45, 64, 91)),
    *(((35, length), [1]) for length in (3, 8, 31)),
    ((3, 2, 4, 5), [0, 2]),
    ((2, 1, 3), [1]),
    ((1, 130, 300), [1]),
    ((40, 777), [-1]),
    ((2, 0, 3), [1]),
]
QUANTIZATIONS = {S8: (0.03, -7), U8: (0.03, 121), S16: (2e-4, 0)}


def operand(g, code, shape, **keywords):
    return g.input(code, shape, *QUANTIZATIONS.get(code, ()), **keywords)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        *itertools.product(["MEAN", "REDUCE_SUM", "REDUCE_MAX", "REDUCE_MIN"], [F32, S8, I32]),
        *itertools.product(["MEAN", "REDUCE_MAX"], [F16, U8, S16, I64]),
        *itertools.product(["REDUCE_PROD"], [F32, I32, I64]),
        *itertools.product(["REDUCE_ALL", "REDUCE_ANY"], [BOOL8]),
    ],
)
def test_reduction(name, code):
    g, keep_dims = GraphBuilder(), 1 if name == "MEAN" else True
    results = [
        g.op(name, operand(g, code, shape), axes, keep_dims, extended=True) for shape, axes in FORMS
    ]
    g.check(*results, steps=int(name in ("MEAN", "REDUCE_SUM")))


@pytest.mark.parametrize("length", [3, 13, 31])
def test_a_short_row_has_the_same_sum_wherever_it_lies(length):
    g = GraphBuilder()
    x = g.input(F32, (37, length), value=np.tile(g.rng.normal(size=length), (37, 1)))
    [sums] = g.check(g.op("REDUCE_SUM", x, [1], False))
    assert len(set(sums)) == 1


@pytest.mark.parametrize("shape", [(2**20 + 3, 1), (2**18, 3)])
def test_long_sum_stays_accurate(shape):
    g = GraphBuilder()
    x = g.input(F32, shape, value=g.rng.uniform(1, 2, shape))
    g.check(g.op("MEAN", x, [0], 0), atol=0, rtol=2e-6)


def test_a_product_in_range_is_found_though_alternate_factors_alone_would_overflow():
    g = GraphBuilder()
    x = g.input(F32, (2001,), value=[*[2.0**20, 2.0**-20] * 1000, 3])
    assert g.check(g.op("REDUCE_PROD", x, [0], False))[0].tolist() == [3]


def test_quantised_mean_rounds_halves_away():
    g = GraphBuilder()
    x = g.input(S8, (3, 2), 0.1, 0, value=[[1, 2], [2, 3], [-2, -3]])
    assert g.check(g.op("MEAN", x, [1], 0))[0].tolist() == [2, 3, -3]


@pytest.mark.parametrize("code", [F32, S8, U8, S16, I32, BOOL8])
@pytest.mark.parametrize("name", ["ARGMAX", "ARGMIN"])
def test_index(name, code):
    g = GraphBuilder()
    results = [
        g.op(name, operand(g, code, shape), axes[0], out=tensor_type(I32), extended=True)
        for shape, axes in FORMS[:-1]
    ]
    g.check(*results)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("skips_nan", [False, True])
def test_index_of_ties_and_special_values(axis, skips_nan):
    rows = np.full((7, 40), -1.0)
    rows[0, [19, 9, 35]] = 4
    rows[1, [0, 30]] = np.nan, 9
    rows[2, [1, 30]] = np.nan, np.inf
    rows[3, [17, 33]] = -0.0, 0.0
    rows[4] = -np.inf
    rows[5:] = np.nan
    rows[6, [21, 38]] = -np.inf
    g, values, out = GraphBuilder(), rows if axis else rows.T, tensor_type(I32)
    largest, smallest = (
        g.op(
            name,
            g.input(F32, values.shape, value=sign * values),
            axis,
            skips_nan,
            out=out,
            extended=True,
        )
        for name, sign in (("ARGMAX", 1), ("ARGMIN", -1))
    )
    expected = [9, 30, 30, 17, 0, 0, 21] if skips_nan else [9, 0, 30, 17, 0, 0, 0]
    assert [found.tolist() for found in g.check(largest, smallest)] == [expected] * 2


@pytest.mark.parametrize("code", [F32, I32, I64])
def test_cumulative_sum(code):
    g = GraphBuilder()
    inputs = [(g.input(code, shape), axes[0]) for shape, axes in FORMS]
    flags = list(itertools.product([False, True], repeat=2))
    g.check(*(g.op("CUMSUM", x, axis, *pair) for x, axis in inputs for pair in flags), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "code", "beta", "out"),
    [
        ("SOFTMAX", F32, 7.0, tensor_type(F32)),
        ("SOFTMAX", S8, 1.0, tensor_type(S8, None, 2**-8, -128)),
        ("SOFTMAX", U8, 0.5, tensor_type(U8, None, 2**-8)),
        ("SOFTMAX", S16, 1.0, tensor_type(S16, None, 2**-15)),
        ("LOG_SOFTMAX", F32, 3.0, tensor_type(F32)),
        ("LOG_SOFTMAX", F32, -3.0, tensor_type(F32)),
        ("LOG_SOFTMAX", S8, 1.0, tensor_type(S8, None, 2**-4, 127)),
    ],
)
def test_softmax(name, code, beta, out):
    g = GraphBuilder()
    forms = [*FORMS, ((1, 5000), [1])][:: 5 if code == S16 else 1]
    results = [
        g.op(name, operand(g, code, shape), beta, axes[0], out=out, extended=True)
        for shape, axes in forms
    ]
    g.check(*results, atol=1e-7 if name == "SOFTMAX" else 1e-5, rtol=2e-6, steps=int(code != S16))


def test_log_softmax_keeps_the_digits_of_a_probability_near_1():
    g = GraphBuilder()
    x = g.input(F32, (4, 11), value=np.outer([-2, -6.5, -18, -22], np.arange(11) != 9))
    found = g.check(g.op("LOG_SOFTMAX", x, 1.0, -1), atol=0, rtol=1e-5)[0][:, 9]
    np.testing.assert_allclose(found, -np.log1p(10 * np.exp([-2, -6.5, -18, -22])), rtol=1e-5)


def test_softmax_of_large_and_masked_values():
    g = GraphBuilder()
    x = g.input(F32, (2, 3), value=[[1e30, 1e30, -1e30], [-np.inf, -500, -500]])
    assert g.check(g.op("SOFTMAX", x, 1.0))[0].tolist() == [[0.5, 0.5, 0], [0, 0.5, 0.5]]


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_normalisations(axis):
    g, shape = GraphBuilder(), (2, 5, 3, 19)
    x, zeros = g.input(F32, shape), g.input(F32, shape, value=np.zeros(shape))
    g.check(
        *(g.op("L2_NORMALIZATION", each, axis) for each in (x, zeros)),
        g.op(
            "L2_NORMALIZATION", operand(g, U8, shape), axis, out=tensor_type(U8, None, 2**-7, 128)
        ),
        *(
            g.op("LOCAL_RESPONSE_NORMALIZATION", x, n, 2.0, 0.5, 0.75, axis)
            for n in (0, 2, 2**31 - 1)
        ),
        g.op("INSTANCE_NORMALIZATION", x, 2.0, 0.5, 1e-3, bool(axis)),
        steps=1,
    )


@pytest.mark.parametrize("name", ["REDUCE_ALL", "REDUCE_ANY"])
def test_one_boolean_decides_wherever_it_is(name):
    g, outputs = GraphBuilder(), []
    for size in (2, 3, 7, 9, 16, 31, 65, 143, 144, 290):
        lone = np.eye(size + 1, size, dtype=bool) ^ (name == "REDUCE_ALL")
        for value, axis in ((lone, 1), (lone.T, 0)):
            outputs.append(g.op(name, g.input(BOOL8, value.shape, value=value), [axis], False))
    g.check(*outputs)
