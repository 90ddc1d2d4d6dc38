"""Pooling and resizing in every type, and with every form of window and of sampling."""

import numpy as np
import pytest

from nnapi_shim._enums import FuseCode, PaddingCode
from nnapi_shim.ops.schema.slots import F32, S8, S16, U8
from tests.support.graphs import GraphBuilder

KINDS = {"f32": (F32,), "s8": (S8, 0.02, -5), "u8": (U8, 0.02, 130), "s16": (S16, 1e-4)}
POOLINGS = [(name, kind) for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D") for kind in KINDS]
each_pooling = pytest.mark.parametrize(("name", "kind"), [*POOLINGS, ("L2_POOL_2D", "f32")])


def image(g, kind, shape, **keywords):
    code, *quantization = KINDS[kind]
    return g.input(code, shape, *quantization, **keywords)


@each_pooling
def test_pooling(name, kind):
    g = GraphBuilder()
    x = image(g, kind, (2, 6, 7, 115))
    g.check(
        g.op(name, x, PaddingCode.SAME, 2, 2, 2, 2, FuseCode.NONE, extended=True),
        g.op(name, x, PaddingCode.SAME, 1, 2, 3, 3, FuseCode.RELU1, extended=True),
        g.op(name, x, 3, 1, 0, 4, 3, 1, 4, 5, FuseCode.RELU, extended=True),
        g.op(name, x, PaddingCode.SAME, 1, 1, 3, 3, FuseCode.NONE, True, extended=True),  # NCHW.
    )


@each_pooling
def test_global_pooling(name, kind):
    g = GraphBuilder()
    x = image(g, kind, (1, 20, 19, 200))
    g.check(g.op(name, x, PaddingCode.VALID, 1, 1, 19, 20, FuseCode.NONE, extended=True))


@pytest.mark.parametrize(("kind", "value"), [("s8", -128), ("s8", 127), ("u8", 255)])
def test_a_large_average_of_extremes_is_exact(kind, value):
    g = GraphBuilder()
    x = image(g, kind, (1, 701, 703, 1), value=np.full(701 * 703, value))
    (mean,) = g.check(g.op("AVERAGE_POOL_2D", x, PaddingCode.VALID, 1, 1, 703, 701, 0))
    assert mean.item() == value


def test_a_window_far_larger_than_the_image_costs_no_more_than_the_image():
    g = GraphBuilder()
    x, size = image(g, "f32", (1, 3, 2, 5)), 2**31 - 1
    g.check(g.op("AVERAGE_POOL_2D", x, PaddingCode.SAME, 1, 1, size, size, 0))


def test_maxima_pass_over_nan():
    g = GraphBuilder()
    x = image(g, "f32", (1, 1, 4, 1), value=[np.nan, -2, 3, np.nan])
    (maxima,) = g.check(g.op("MAX_POOL_2D", x, PaddingCode.VALID, 2, 1, 2, 1, 0))
    assert maxima.ravel().tolist() == [-2, 3]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("centres", [(False, False), (True, False), (False, True)])
def test_resizing(kind, centres):
    g = GraphBuilder()
    cases = [((2, 4, 5, 17), (13, 11))]
    cases += [((2, 9, 30, 3), (7, 4)), ((1, 1, 1, 5), (3, 1)), ((1, 3, 2, 2100), (3, 2))]
    cases += [((2, 9, 9, 21), (129, 33)), ((1, 2, 50, 9), (5000, 1))]
    images = [(image(g, kind, shape), size) for shape, size in cases]
    outputs = [
        g.op(name, x, *size, False, *centres, extended=True)
        for x, size in images
        for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
    ]
    g.check(*outputs, steps=1)


@pytest.mark.parametrize("kind", ["s8", "u8", "s16"])
def test_doubling_is_exact(kind):
    g = GraphBuilder()
    g.check(g.op("RESIZE_BILINEAR", image(g, kind, (1, 6, 5, 19)), 10, 12, extended=True))
