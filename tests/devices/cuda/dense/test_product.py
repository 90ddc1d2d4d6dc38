"""`dense.cu` against float64, in each format and by each method."""

import numpy as np
import pytest

from nnapi_shim.devices.cuda.dense import tiles
from tests.support import cuda
from tests.support.cuda.weights import FLOAT16, FLOAT32, FORMATS, Layers, assert_near
from tests.support.filters import F32, RELU


def product(format, rows, columns, depth, *, dynamic=False, **settings):
    """The GPU's results and the truth. Rows differ in size, unless float16 is allowed."""
    g = Layers()
    sizes = 1 if settings.get("relaxed") else 10.0 ** g.rng.integers(-12, 12, (rows, 1))
    x = g.input(F32, (rows, depth), value=g.rng.normal(0.3, 1, (rows, depth)) * sizes)
    weights = g.weights(format, columns, depth)
    y = g.dense(x, weights, dynamic=dynamic)
    assert cuda.launches(g, y, **settings) == ["dense"]
    return cuda.run(g, y, **settings)[0], g.truth(x, weights)


@pytest.mark.slow
@pytest.mark.parametrize("format", FORMATS)
def test_weights_alone_being_narrow_leaves_float32_precision(format):
    assert_near(*product(format, 3, 37, 160), FLOAT32)


@pytest.mark.parametrize("format", ["int4 32", "int8 channel"])
@pytest.mark.parametrize("rows", [1, 21])
def test_dynamic_range_has_the_precision_of_float16_and_the_range_of_float32(format, rows):
    assert_near(*product(format, rows, 36, 224, dynamic=True), FLOAT16)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["int4 32", "float32"])
def test_relaxed(format):
    assert_near(*product(format, 19, 40, 96, relaxed=True, capability=75), FLOAT16)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_any_tile_gives_the_results(monkeypatch, seed):
    rng = np.random.default_rng(seed)

    def any_tile(product, gpu):
        choices = list(tiles.candidates(product, gpu))
        return choices[np.random.default_rng(seed).integers(len(choices))]

    monkeypatch.setattr(tiles, "quickest", any_tile)
    format = FORMATS[seed % len(FORMATS)]
    dynamic = format.startswith("int") and (format[-1].isdigit() or rng.random() < 0.5)
    rows = int(rng.integers(1, 9 if format == "float32" or seed % 3 == 0 else 70))
    sizes = rows, int(rng.integers(20, 70)), 32 * int(rng.integers(3, 45))
    assert_near(*product(format, *sizes, dynamic=dynamic), FLOAT16 if dynamic else FLOAT32)


@pytest.mark.parametrize("format, dynamic", [("int4 32", True), ("int8 channel", False)])
def test_infinities_and_nans_come_through(format, dynamic):
    g = Layers()
    rows = g.rng.normal(size=(6, 64))
    rows[0, 5], rows[1, 63], rows[2, 9], rows[3], rows[4] = np.inf, -np.inf, np.nan, 0, 2e37
    x, weights = g.input(F32, rows.shape, value=rows), g.weights(format, 24, 64)
    (got,), want = cuda.run(g, g.dense(x, weights, dynamic=dynamic)), g.truth(x, weights)
    np.testing.assert_array_equal(got[:4], want[:4])
    assert_near(got[4:], want[4:], FLOAT16 if dynamic else FLOAT32)


def test_bias_and_clamp():
    g = Layers()
    operands = g.input(F32, (2, 72)), g.weights("int8 channel", 30, 72)
    cuda.check(g, g.dense(*operands, bias=g.constant(F32, (30,)), clamp=RELU))
