"""Products on the GPU, against the reference. Quantised ones must equal it exactly."""

import numpy as np
import pytest

from nnapi_shim._enums import OperandCode
from nnapi_shim.devices.cuda.filters import depthwise, gemm
from nnapi_shim.devices.cuda.filters.tiles import Tile
from tests.devices.cpu.gemm.test_random_filters import random_layer
from tests.support.cuda import check, launches
from tests.support.filters import F32, FAMILIES, I32, NONE, RELU6, Network
from tests.support.graphs import GraphBuilder, tensor_type

F16 = OperandCode.TENSOR_FLOAT16
S8 = FAMILIES["int8"]
HALF_ERROR = 4e-3  # Of results near 1, whose operands were rounded to float16.


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


LAYERS = {
    "pointwise": lambda g: g.conv(g.image(2, 5, 7, 48), 48, 40, clamp=RELU6),
    "thin": lambda g: g.conv(g.image(1, 13, 9, 3), 3, 7, (5, 3), 2),
    "large": lambda g: g.conv(g.image(1, 9, 9, 3), 3, 8, 5, 2),
    "dilated": lambda g: g.conv(g.image(1, 7, 9, 20), 20, 18, 3, 1, (2, 3), (0, 4, 3, 1)),
    "grouped": lambda g: g.grouped(g.image(2, 5, 4, 24), 24, 18, 3, 3),
    "narrow groups": lambda g: g.grouped(g.image(2, 5, 4, 6), 6, 6, 3, 3, 2),
    "depthwise": lambda g: g.depthwise(g.image(2, 7, 6, 12), 12, 3, 1, (2, 1), clamp=RELU6),
    "multiplied": lambda g: g.depthwise(g.image(1, 7, 6, 3), 3, (2, 5), 2, times=4),
    "transposed": lambda g: g.transposed(g.image(2, 4, 5, 16), 16, 6, (5, 3), (2, 3), (1, 0, 3, 1)),
    "gapped": lambda g: g.transposed(g.image(1, 3, 4, 5), 5, 4, 2, 3, (0, 0, 0, 0)),
}


@pytest.mark.parametrize("family", ["float32", "uint8", slow("int8")])
@pytest.mark.parametrize("layer", LAYERS)
def test_layers(layer, family):
    g = Network(family)
    check(g, LAYERS[layer](g))


@pytest.mark.parametrize("family", [slow("float32"), "uint8"])
@pytest.mark.parametrize("layer", ["dilated", "grouped", "depthwise", "transposed"])
def test_filters_given_at_run_time(layer, family):
    g = Network(family, fed_filters=True)
    check(g, LAYERS[layer](g))


def test_a_large_depthwise_filter_given_at_run_time():
    g = Network("uint8", fed_filters=True)
    y = g.depthwise(g.image(1, 5, 4, 3), 3, 11, times=4)
    assert launches(g, y)[-1] == "gemm"
    check(g, y)


@pytest.mark.parametrize(
    ("family", "options", "tile"),
    [
        ("float32", {}, Tile(16, 16, 16, 16, 8, 256, 3)),
        ("float32", {"capability": 75}, Tile(64, 64, 32, 32, 2, 128, 2)),
        ("float32", {"relaxed": True, "atol": HALF_ERROR}, Tile(128, 128, 64, 32, 1, 64, 4)),
        ("uint8", {}, Tile(32, 32, 32, 32, 4, 256, 2)),
        slow("uint8", {"capability": 75}, Tile(128, 64, 64, 64, 1, 32, 6)),
        slow("int8", {}, Tile(128, 16, 32, 16, 1, 128, 3)),
    ],
)
def test_tiles(family, options, tile, monkeypatch):
    monkeypatch.setattr(gemm, "_tile", lambda *_: tile)
    g = Network(family)
    check(g, g.conv(g.image(2, 9, 8, 32), 32, 72, 3), **options)


@pytest.mark.parametrize(("family", "stride"), [("float32", 1), ("uint8", 2)])
def test_patches_of_a_depthwise_filter(family, stride, monkeypatch):
    monkeypatch.setattr(depthwise, "_patch", lambda *_: depthwise.Patch(4, 2, 4))
    g = Network(family)
    check(g, g.depthwise(g.image(2, 11, 9, 8), 8, 3, stride))


@pytest.mark.parametrize(
    ("code", "quantization", "transpose_b", "constant_b"),
    [
        (F32, (), False, False),
        (F32, (), True, False),
        (F16, (), True, False),
        (S8, (0.1, -7), False, False),
        (S8, (0.1, -7), False, True),
        (I32, (), False, False),
    ],
)
def test_matrix_products(code, quantization, transpose_b, constant_b):
    g = GraphBuilder()
    shape = (3, 21, 40) if transpose_b else (3, 40, 21)
    b = (g.constant if constant_b else g.input)(code, shape, *quantization)
    out = tensor_type(code, None, *((8.0, 5) if quantization else ()))
    a = g.input(code, (3, 18, 40), *quantization)
    check(g, g.op("BATCH_MATMUL", a, b, False, transpose_b, out=out))


def test_attention_reads_its_heads_where_they_lie():
    g = GraphBuilder()
    q, k = (g.op("TRANSPOSE", g.input(F32, (10, 2, 8)), [1, 0, 2]) for _ in range(2))
    y = g.op("BATCH_MATMUL", q, k, False, True)
    assert launches(g, y) == ["gemm"]
    check(g, y)


@pytest.mark.parametrize("family", ["float32", "int8"])
def test_a_residual_is_added_in_the_epilogue(family):
    g = Network(family)
    x = g.image(1, 6, 6, 16)
    y = g.add(g.conv(x, 16, 16, 3), x, RELU6)
    assert launches(g, y) == ["gemm"]
    check(g, y, steps=1)


def dense(g, x, weights):
    zeros = np.zeros(len(weights), np.float32)
    return g.op("FULLY_CONNECTED", g.input(F32, x.shape, value=x), weights, zeros, NONE)


def test_split_products_are_as_accurate_as_float32():
    """Terms of one sign show any drift. Plain TF32 would be a hundred times further off."""
    g = GraphBuilder()
    x, weights = (g.rng.uniform(0, 1, (16, 2048)).astype(np.float32) for _ in range(2))
    check(g, dense(g, x, weights), atol=0, rtol=5 * 2**-23)


def test_split_products_keep_infinities_and_the_largest_floats():
    g = GraphBuilder()
    x = np.zeros((4, 8), np.float32)
    x[:, 0] = np.inf, -np.inf, np.nan, np.finfo(np.float32).max
    check(g, dense(g, x, np.full((4, 8), 0.3, np.float32)))


@pytest.mark.parametrize("seed", [*map(slow, range(6))])
def test_random_layers(seed):
    g = Network(list(FAMILIES)[seed % 3])
    g.rng = np.random.default_rng(seed)
    shape = 2, *g.rng.integers(1, 14, 2).tolist(), int(g.rng.choice([1, 3, 16, 33]))
    x = g.image(*shape)
    for _ in range(2):
        x, shape = random_layer(g, x, shape)
    check(g, x)
