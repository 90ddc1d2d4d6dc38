"""Dynamic-range convolutions in 8-bit products."""

from unittest import mock

import numpy as np
import pytest

from nnapi_shim._enums import Isa
from nnapi_shim.devices.cpu.gemm import dynamic_range
from nnapi_shim.devices.cpu.gemm.machine import machine
from nnapi_shim.numerics.dynamic_range import round_rows
from nnapi_shim.ops.schema.slots import S8_CHANNEL
from tests.support.filters import F32, NONE, RELU, VALID, Network, kernels_used
from tests.support.graphs import ISAS, tensor_type


@pytest.fixture
def always():
    with mock.patch.object(dynamic_range, "cycles", return_value=0):
        yield


def quantizes(g, *results, isa=ISAS[-1]):
    return bool({"pack_a_dynamic", "quantize_rows"} & kernels_used(g, *results, isa=isa))


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((3, 9, 11, 24), {"size": 3}),
        ((1, 40, 37, 3), {"size": 7, "stride": 2}),
        ((2, 8, 8, 70), {"size": 1, "stride": 2}),
        ((1, 1, 300, 40), {"size": (1, 3)}),
        ((1, 12, 13, 16), {"size": 2, "stride": 2, "padding": VALID}),
        ((1, 30, 30, 64), {"size": 3, "dilation": 2}),
    ],
)
def test_each_image_has_its_own_range_and_pads_with_zero(always, shape, options):
    g = Network("float32")
    y = g.dynamic_conv(g.image_on_steps(*shape), shape[-1], 37, **options)
    g.check(y)
    assert quantizes(g, y)


def test_an_image_is_rounded_as_one_row(always):
    g = Network("float32")
    x = g.image(2, 20, 20, 32)
    y = g.dynamic_conv(x, 32, 20, 3)
    found = [g.run_guarded(y, isa=isa)[0] for isa in ISAS]
    g.feeds[x] = g.constant(F32, x.shape, value=round_rows(g.feeds[x].array.reshape(2, -1)))
    for each in found:
        np.testing.assert_allclose(each, g.run(y)[0], atol=1e-5)


def test_the_whole_epilogue_and_a_place_in_a_concatenation(always):
    g = Network("float32")
    x = g.image_on_steps(1, 9, 9, 16)
    y = g.op("HARD_SWISH", g.add(g.dynamic_conv(x, 16, 16, 3), x, RELU))
    joined = g.op("CONCATENATION", g.dynamic_conv(x, 16, 9, 3), y, 3)
    g.check(joined)
    assert "gemm_f32" not in kernels_used(g, joined, isa=ISAS[-1])


def test_the_range_of_a_slice_leaves_out_the_other_channels(always):
    g = Network("float32")
    part = g.feeds.pop(g.image_on_steps(1, 9, 9, 16)).array
    x = g.input(F32, (1, 9, 9, 32), value=np.concatenate([1000 * part, part], axis=3))
    _, second = g.op("SPLIT", x, 3, 2, out=[tensor_type(F32, None)] * 2)
    y = g.dynamic_conv(second, 16, 8, 3)
    g.check(y)
    assert quantizes(g, y)


def test_each_pixel_of_a_pointwise_layer_has_its_own_range(always):
    g = Network("float32")
    pixels = g.feeds.pop(g.image_on_steps(30, 40)).array
    y = g.dynamic_conv(g.input(F32, (1, 5, 6, 40), value=pixels), 40, 42)
    g.check(y)
    assert quantizes(g, y)


def test_prelu_and_weight_only_layers_stay_in_float32(always):
    g = Network("float32")
    x, bias = g.image(1, 9, 9, 16), g.constant(F32, (8,))
    sloped = g.op("PRELU", g.dynamic_conv(x, 16, 8, 3), bias)
    stored = g.constant(S8_CHANNEL, (8, 3, 3, 16), channels=(0, [0.01] * 8))
    weights = g.op("DEQUANTIZE", stored, out=tensor_type(F32, stored.shape), extended=True)
    plain = g.op("CONV_2D", x, weights, bias, VALID, 1, 1, NONE)
    g.check(sloped, plain)
    assert not quantizes(g, sloped, plain)


@pytest.mark.parametrize("isa", ISAS, ids=lambda isa: isa.name)
def test_bytes_are_used_only_where_they_are_quicker(isa):
    g = Network("float32")
    x = g.image(1, 28, 28, 128)
    assert quantizes(g, g.dynamic_conv(x, 128, 256, 3, 2), isa=isa) == (isa != Isa.PORTABLE)
    assert not quantizes(g, g.dynamic_conv(x, 128, 9, 1, 2), isa=isa)
    if machine(isa).widens_bytes:  # Winograd's method saves more than products of 16 bits do.
        assert not quantizes(g, g.dynamic_conv(x, 128, 128, 3), isa=isa)
