import numpy as np
import pytest

from nnapi_shim.devices.cuda.dense import passes
from tests.support import cuda
from tests.support.cuda.weights import FLOAT16, Layers, assert_near
from tests.support.filters import F32, RELU


@pytest.mark.parametrize(
    "format, rows, depth",
    [("int2 channel", 2, 75), ("int4 channel", 2, 76), ("uint8 tensor", 2, 76), ("int4 32", 9, 64)],
)
def test_odd_depths_and_exact_blocks_go_through_the_general_product(format, rows, depth):
    g = Layers()
    y = g.dense(g.input(F32, (rows, depth)), g.weights(format, 35, depth))
    assert cuda.launches(g, y) == ["map", "gemm"]
    cuda.check(g, y)


@pytest.mark.parametrize("format, depth", [("int4 32", 96), ("int8 channel", 75)])
def test_large_dynamic_range_products_are_in_float16_whatever_the_range(monkeypatch, format, depth):
    monkeypatch.setattr(passes, "_is_quicker", lambda *_: False)
    g = Layers()
    rows = g.rng.normal(size=(5, depth)) * np.c_[[1e-20, 1e20, 1, 0, 1]]
    rows[4, 7] = np.inf
    x, weights = g.input(F32, rows.shape, value=rows), g.weights(format, 35, depth)
    y, want = g.dense(x, weights, dynamic=True, clamp=RELU), np.maximum(g.truth(x, weights), 0)
    assert sorted(cuda.launches(g, y)) == ["gemm", "map", "scale_rows"]
    (got,) = cuda.run(g, y)
    assert_near(got[:3], want[:3], FLOAT16)
    np.testing.assert_array_equal(got[3:], want[3:])
