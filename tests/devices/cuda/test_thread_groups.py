"""The kernels whose threads share a result, with groups below, at and above a warp."""

import numpy as np
import pytest

from nnapi_shim.graph import ExecutionError
from nnapi_shim.ops.schema.slots import BOOL8, C64, F32, I32, I64, S8, S16, U8
from tests.support import cuda
from tests.support.graphs import GraphBuilder, tensor_type

QUANTIZATIONS = {S8: (0.03, -7), U8: (0.03, 121), S16: (2e-4, 0)}
ANY_I32 = tensor_type(I32)


def operand(g, code, shape, **keywords):
    return g.input(code, shape, *QUANTIZATIONS.get(code, ()), **keywords)


@pytest.mark.parametrize(
    ("name", "code", "shape"),
    [
        ("MEAN", F32, (2, 49, 37)),
        ("MEAN", U8, (3, 700, 1)),
        ("MEAN", I32, (2, 3, 5)),
        ("REDUCE_SUM", I64, (1, 5000, 3)),
        ("REDUCE_PROD", F32, (131, 9, 1)),
        ("REDUCE_MAX", S8, (2, 130, 2)),
        ("REDUCE_MIN", F32, (5, 101, 1)),
        ("REDUCE_ALL", BOOL8, (40, 3, 1)),
    ],
)
def test_reduction(name, code, shape):
    g = GraphBuilder()
    y = g.op(name, operand(g, code, shape), [1], 0 if name == "MEAN" else False, extended=True)
    cuda.check(g, y, steps=int(name == "MEAN"))


def test_a_few_long_lines_are_reduced_in_two_stages():
    g = GraphBuilder()
    y = g.op("MEAN", g.input(F32, (1, 9000, 8), value=g.rng.uniform(1, 2, 72000)), [1], 0)
    assert cuda.launches(g, y) == ["reduce"] * 2
    cuda.check(g, y, atol=0, rtol=1e-6)


@pytest.mark.parametrize("skips_nan", [False, True])
def test_index_of_ties_and_special_values(skips_nan):
    rows = np.full((7, 200), -1.0)
    rows[0, [19, 9, 135]] = 4
    rows[1, [0, 30]] = np.nan, 9
    rows[2, [1, 130]] = np.nan, np.inf
    rows[3, [17, 33]] = -0.0, 0.0
    rows[4] = -np.inf
    rows[5:] = np.nan
    rows[6, [21, 138]] = -np.inf
    g = GraphBuilder()
    largest = g.op(
        "ARGMAX", g.input(F32, rows.shape, value=rows), 1, skips_nan, out=ANY_I32, extended=True
    )
    smallest = g.op(
        "ARGMIN",
        g.input(F32, rows.T.shape, value=-rows.T),
        0,
        skips_nan,
        out=ANY_I32,
        extended=True,
    )
    expected = [9, 30, 130, 17, 0, 0, 21] if skips_nan else [9, 0, 130, 17, 0, 0, 0]
    assert [found.tolist() for found in cuda.check(g, largest, smallest)] == [expected] * 2


def test_top_k_puts_nan_last():
    g = GraphBuilder()
    x = g.input(F32, (4,), value=[np.nan, -np.inf, np.nan, 1])
    _, order = g.op("TOPK_V2", x, 4, True, out=[x.type.with_shape(None), ANY_I32], extended=True)
    assert cuda.check(g, order)[0].tolist() == [3, 1, 0, 2]


@pytest.mark.parametrize(("code", "shape", "k"), [(F32, (3, 17), 17), (S8, (2, 1001), 40)])
def test_top_k(code, shape, k):
    g = GraphBuilder()
    x = operand(g, code, shape)
    cuda.check(g, *g.op("TOPK_V2", x, k, out=[x.type.with_shape(None), ANY_I32]), atol=0, rtol=0)


def test_cumulative_sums():
    g = GraphBuilder()
    floats = g.op("CUMSUM", g.input(F32, (3, 333)), 1, False, False)
    cuda.check(g, floats, g.op("CUMSUM", g.input(I64, (2, 21, 5)), 1, True, True))


@pytest.mark.parametrize(
    ("name", "code", "shape", "out"),
    [
        ("SOFTMAX", F32, (37, 64), tensor_type(F32)),
        ("LOG_SOFTMAX", F32, (2, 777), tensor_type(F32)),
        ("SOFTMAX", S16, (3, 150), tensor_type(S16, None, 2**-15)),
    ],
)
def test_softmax(name, code, shape, out):
    g = GraphBuilder()
    cuda.check(g, g.op(name, operand(g, code, shape), 3.0, 1, out=out, extended=True))


@pytest.mark.parametrize(("length", "centered"), [(128, True), (300, False)])
def test_a_layer_norm_is_one_launch(length, centered):
    g = GraphBuilder()
    x = g.input(F32, (5, length))
    d = g.op("SUB", x, g.op("MEAN", x, [1], 1), 0) if centered else x
    spread = g.op("ADD", g.op("MEAN", g.op("MUL", d, d, 0), [1], 1), np.float32([1e-3]), 0)
    y = g.op("MUL", g.op("MUL", d, g.op("RSQRT", spread), 0), g.constant(F32, (length,)), 0)
    assert cuda.launches(g, y) == ["layer_norm"]
    cuda.check(g, y)


@pytest.mark.parametrize(
    ("name", "code", "shape", "window"),
    [
        ("MAX_POOL_2D", F32, (2, 9, 7, 8), (3, 3)),
        ("MAX_POOL_2D", S8, (1, 9, 7, 6), (2, 2)),
        ("MAX_POOL_2D", S8, (1, 192, 64, 512), (2, 1)),
        ("AVERAGE_POOL_2D", S8, (1, 25, 5, 64), (5, 25)),
        ("AVERAGE_POOL_2D", U8, (2, 6, 7, 3), (4, 5)),
        ("L2_POOL_2D", F32, (1, 3, 2, 5), (2**31 - 1,) * 2),
    ],
)
def test_pooling(name, code, shape, window):
    g = GraphBuilder()
    cuda.check(g, g.op(name, operand(g, code, shape), 1, 2, 3, *window, 2))


def test_local_response_normalisation():
    g = GraphBuilder()
    x = g.input(F32, (2, 5, 3, 19))
    cuda.check(g, g.op("LOCAL_RESPONSE_NORMALIZATION", x, 4, 2.0, 0.5, 0.75, 1))


@pytest.mark.parametrize(("code", "channels", "size"), [(F32, 21, (13, 11)), (U8, 8, (10, 8))])
def test_resizing(code, channels, size):
    g = GraphBuilder()
    cuda.check(g, g.op("RESIZE_BILINEAR", operand(g, code, (2, 4, 5, channels)), *size))


@pytest.mark.parametrize(("code", "inner"), [(F32, 9001), (U8, 1)])
def test_scattered_updates_add_up(code, inner):
    g = GraphBuilder()
    updates = operand(g, code, (12, inner))
    places = g.input(I32, (12, 2), value=g.rng.integers(0, 2, 24))
    out = tensor_type(code, None, updates.type.scale, updates.type.zero_point)
    cuda.check(g, g.op("SCATTER_ND", places, updates, [3, 2, inner], out=out))


def test_the_last_of_many_updates_of_a_row_stays():
    g = GraphBuilder()
    places = g.input(I32, (1500, 1), value=g.rng.integers(-5, 900, (1500, 1)))
    y = g.op("SCATTER", g.input(F32, (890, 3)), places, g.input(F32, (1500, 3)), [0])
    assert "last_updates" in cuda.launches(g, y)
    cuda.check(g, y, atol=0, rtol=0)


def test_scattered_updates_replace_or_are_dropped():
    g = GraphBuilder()
    places = g.input(I32, (5, 1), value=[2, -1, 0, 4, 2])
    x, updates = g.input(F32, (3, 4, 6)), g.input(F32, (5, 3, 6))
    cuda.check(g, g.op("SCATTER", x, places, updates, [1]))


def test_hashtable_lookup():
    g, low, high = GraphBuilder(), -(2**31), 2**31 - 1
    lookups, table = g.input(I32, (5,), value=[high, 1, low, 0, -1]), operand(g, U8, (3, 4))
    types = [table.type.with_shape(None), tensor_type(U8, None, 1.0)]
    _, hits = cuda.check(g, *g.op("HASHTABLE_LOOKUP", lookups, [low, 0, high], table, out=types))
    assert hits.tolist() == [1, 0, 1, 1, 0]


def test_where():
    g = GraphBuilder()
    cuda.check(g, *g.op("WHERE", g.input(BOOL8, (7, 5, 9)), out=[tensor_type(I64), ANY_I32]))


def test_fourier():
    g = GraphBuilder()
    y = g.op("RFFT2D", g.input(F32, (2, 3, 100)), [4, 128], out=tensor_type(C64))
    cuda.check(g, y, atol=2e-5)


@pytest.mark.parametrize(
    "index_with",
    [
        lambda g, x, i: g.op("GATHER", x, 1, i, extended=True),
        lambda g, x, i: g.op("SCATTER_ND", i, x, [4, 1, 3], out=tensor_type(F32)),
        lambda g, x, i: g.op("REVERSE_SEQUENCE", x, i, 1, 0),
    ],
)
def test_an_index_out_of_range_fails_the_run(index_with):
    for index in (2, -1, 4, 2**32):
        g = GraphBuilder()
        y = index_with(g, g.input(F32, (1, 3)), g.input(I64, (1,), value=index))
        if index == 2:
            cuda.check(g, y)
            continue
        with pytest.raises(ExecutionError, match="out of range"):
            g.run(y, device=cuda.device())


@pytest.mark.parametrize("pairs", [1000, 2**16])
def test_a_product_in_range_is_found_though_alternate_factors_alone_would_overflow(pairs):
    g = GraphBuilder()
    x = g.input(F32, (2 * pairs + 1,), value=[*[2.0**20, 2.0**-20] * pairs, 3])
    assert cuda.check(g, g.op("REDUCE_PROD", x, [0], False))[0].tolist() == [3]
