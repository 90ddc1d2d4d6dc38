"""Each kernel at the edges of its tiles. Quantised results must equal the reference's exactly."""

import numpy as np
import pytest

from nnapi_shim.ops.schema.slots import S8
from tests.support.filters import (
    FAMILIES,
    I32,
    NONE,
    RELU,
    RELU6,
    SAME,
    VALID,
    Network,
    kernels_used,
)
from tests.support.graphs import ISAS, GraphBuilder, tensor_type

each_family = pytest.mark.parametrize("family", FAMILIES)


@each_family
def test_every_register_tile(family):
    g = Network(family)
    cases = [(pixels, outputs) for pixels in range(1, 10) for outputs in (24, 105)]
    cases += [(pixels, 72) for pixels in (2, 5, 7, 8)] + [(1, n) for n in (1, 40, 50, 300)]
    cases += [(pixels, 24) for pixels in range(33, 49)] + [(39, 27), (40, 75), (203, 64)]
    g.check(*(g.conv(g.image(1, n, 1, 29 + n), 29 + n, outputs) for n, outputs in cases))


@each_family
@pytest.mark.parametrize(
    ("shape", "outputs", "size", "stride", "dilation", "padding"),
    [
        ((1, 23, 21, 3), 19, 3, 2, 1, SAME),
        ((2, 9, 8, 7), 16, (2, 5), (1, 3), 1, VALID),
        ((1, 11, 13, 6), 33, 3, 1, (2, 3), SAME),
        ((1, 9, 10, 70), 9, 1, 2, 1, VALID),
        ((2, 4, 5, 1), 5, (3, 1), 2, 1, (3, 2, 5, 4)),
        ((1, 2, 1, 4), 8, 7, 1, 1, SAME),
        ((2, 1, 900, 3), 20, (1, 9), (1, 2), 1, SAME),
        ((1, 1, 70, 6), 7, 3, 1, 4, SAME),
        ((1, 5, 6, 40), 17, 3, 1, (7, 5), SAME),
        ((1, 70, 90, 24), 8, 3, 2, 1, SAME),
        # AMX reads these in place: with gaps after rows, row by row, and with excess after runs.
        ((2, 7, 7, 64), 70, 3, 1, 1, SAME),
        ((1, 13, 28, 21), 33, 3, 1, 1, VALID),
        ((1, 27, 29, 40), 16, 3, 2, 1, SAME),
        ((1, 9, 19, 60), 40, 3, 1, 2, SAME),
        ((1, 1, 150, 25), 20, (1, 5), (1, 2), 1, SAME),
    ],
)
def test_conv(family, shape, outputs, size, stride, dilation, padding):
    g = Network(family)
    g.check(g.conv(g.image(*shape), shape[3], outputs, size, stride, dilation, padding, RELU6))


@pytest.mark.parametrize("outputs", [1, 2])
def test_outputs_far_thinner_than_a_vector(outputs):
    g = Network("float32")
    results = [g.conv(g.image(1, n, 1, 63 + n), 63 + n, outputs) for n in (*range(1, 10), 70)]
    results.append(g.conv(g.image(2, 9, 11, 17), 17, outputs, 3, 2, clamp=RELU))
    for isa in ISAS:
        assert kernels_used(g, *results, isa=isa) == {"gemm_f32_thin", "pack_a_f32"}
    residual = g.image(1, 8, 9, outputs)
    results.append(g.add(g.conv(g.image(1, 8, 9, 19), 19, outputs, 3, 1, 2), residual))
    results.append(g.depthwise(g.conv(g.image(1, 8, 9, 70), 70, outputs), outputs))
    results.append(g.conv(g.depthwise(g.image(1, 8, 9, 70), 70), 70, outputs))
    g.check(*results)


@each_family
@pytest.mark.parametrize(
    ("inputs", "outputs", "groups"), [(6, 4, 2), (15, 210, 3), (8, 8, 8), (120, 70, 2)]
)
def test_grouped(family, inputs, outputs, groups):
    g = Network(family)
    x = g.image(2, 9, 7, inputs)
    g.check(g.grouped(x, inputs, outputs, groups, 3), g.grouped(x, inputs, outputs, groups, 1))


@each_family
@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1), (4, 3)])
def test_every_depthwise_tile(family, size, stride):
    g = Network(family)
    images = [g.image(1, 4, width * stride - width % stride, 19) for width in (*range(1, 9), 19)]
    g.check(*(g.depthwise(x, 19, size, stride) for x in images))


@each_family
@pytest.mark.parametrize(
    ("shape", "size", "stride", "dilation", "padding", "times"),
    [
        ((2, 17, 19, 32), 3, 1, (2, 4), SAME, 1),
        ((1, 3, 3, 16), 3, 1, 5, SAME, 1),
        ((1, 12, 14, 5), 3, 2, 2, SAME, 3),
        ((1, 9, 11, 150), (1, 5), 1, 1, VALID, 1),
        ((1, 9, 1, 213), (9, 1), 1, 1, VALID, 1),
        ((1, 6, 6, 16), 3, 1, 1, (4, 2, 3, 5), 2),
        ((1, 8, 8, 1), 3, 2, 1, SAME, 20),
        ((1, 18, 19, 3), 17, 1, 1, SAME, 2),
        ((1, 60, 70, 48), 3, (3, 2), 1, SAME, 1),
    ],
)
def test_depthwise(family, shape, size, stride, dilation, padding, times):
    g = Network(family)
    g.check(g.depthwise(g.image(*shape), shape[3], size, stride, dilation, padding, RELU, times))


@each_family
@pytest.mark.parametrize(
    ("size", "stride", "padding"),
    [
        (2, 2, (0, 0, 0, 0)),
        (3, 2, (1, 0, 0, 1)),
        ((4, 5), (2, 3), (1, 2, 1, 1)),
        (3, 1, (1, 1, 1, 1)),
        (2, 3, (0, 0, 0, 0)),
        ((1, 5), (9, 4), (2, 0, 3, 1)),
        (3, 2, (5, 3, 4, 6)),
    ],
)
def test_transposed(family, size, stride, padding):
    g = Network(family)
    g.check(g.transposed(g.image(2, 7, 9, 6), 6, 21, size, stride, padding))


@each_family
def test_filters_given_at_run_time(family):
    g = Network(family, fed_filters=True)
    x = g.image(1, 6, 7, 5)
    transposed = g.transposed(x, 5, 9, 3, 2, (0, 1, 1, 0))
    g.check(g.conv(x, 5, 70, 3), g.depthwise(x, 5), g.grouped(x, 5, 10, 5), transposed)


@each_family
def test_strides_and_dilations_far_beyond_the_image(family):
    g, far = Network(family), 100
    x = g.image(1, 4, 5, 6)
    layers = [g.conv(x, 6, 7, 3, far), g.conv(x, 6, 7, 3, 1, far), g.conv(x, 6, 7, 1, far)]
    g.check(*layers, g.depthwise(x, 6, 3, far), g.depthwise(x, 6, 3, 1, far))


@pytest.mark.parametrize("size", [(1, 1), (16, 16), (17, 17)])
def test_extreme_sums_are_exact(size):
    """Products of -255 and 255 saturate 16 bits in pairs, and pass 2^24 in the largest window."""
    g, code = GraphBuilder(), FAMILIES["uint8"]
    x = g.input(code, (1, *size, 4), 1.0, 255, value=np.zeros((*size, 4)))
    taps, outputs = size[0] * size[1], []
    for name, shape, terms in (
        ("CONV_2D", (4, *size, 4), 4 * taps),
        ("DEPTHWISE_CONV_2D", (1, *size, 4), taps),
    ):
        weights = g.constant(code, shape, 1.0, 0, value=np.full(shape, 255))
        bias = g.constant(I32, (4,), 1.0, value=terms * 255 * 255 + np.arange(4))
        options = (1, NONE) if "DEPTHWISE" in name else (NONE,)
        out = tensor_type(code, None, 1.0, 7)
        outputs.append(g.op(name, x, weights, bias, VALID, 1, 1, *options, out=out))
    assert [y.ravel().tolist() for y in g.check(*outputs)] == [[7, 8, 9, 10]] * 2


@pytest.mark.parametrize("family", ["float32", "int8", "int32"])
@pytest.mark.parametrize("transpose_b", [False, True])
def test_matmul(family, transpose_b):
    g = Network("int8" if family == "int32" else family)
    shapes = (3, 13, 9), (3, 70, 9) if transpose_b else (3, 9, 70)
    a, b = (g.input(I32, shape) if family == "int32" else g.image(*shape) for shape in shapes)
    out = tensor_type(g.code, None, 0.3, -5) if family == "int8" else None
    g.check(g.op("BATCH_MATMUL", a, b, False, transpose_b, out=out))


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"])
def test_a_sum_of_zero_gives_the_zero_point_though_the_ratio_of_scales_passes_float32(name):
    g, is_dense = GraphBuilder(), name == "FULLY_CONNECTED"
    x = g.input(S8, (3, 1) if is_dense else (1, 3, 1, 1), 1.0, 0, value=[-1, 0, 1])
    weights = g.constant(S8, (1, 1) if is_dense else (1, 1, 1, 1), 1.0, 0, value=1)
    bias = g.constant(I32, (1,), 1.0, value=0)
    window = {"CONV_2D": [VALID, 1, 1], "DEPTHWISE_CONV_2D": [VALID, 1, 1, 1]}.get(name, [])
    y = g.op(name, x, weights, bias, *window, NONE, out=tensor_type(S8, None, 1e-45, -20))
    assert g.check(y)[0].ravel().tolist() == [-128, -20, 127]
