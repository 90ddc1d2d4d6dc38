"""Slices of channels that are read where they are."""

import pytest

from nnapi_shim.devices.cpu import passes
from nnapi_shim.devices.cpu.passes.views import View
from tests.support.filters import FAMILIES, Network

each_family = pytest.mark.parametrize("family", FAMILIES)


def views(g, *outputs):
    return sum(isinstance(node.op, View) for node in passes.fuse(g.canonical(*outputs)).nodes)


def channels(g, x, first, count):
    return g.op("SLICE", x, [0, 0, 0, first], [*x.shape[:3], count])


@each_family
@pytest.mark.parametrize("shape", [(2, 13, 12, 90), (1, 1, 1, 90), (1, 1, 20, 90), (3, 1, 1, 90)])
def test_every_kind_of_convolution_reads_a_slice_in_place(family, shape):
    g = Network(family)
    x = g.image(*shape)
    results = [
        g.conv(channels(g, x, 0, 64), 64, 20),
        g.conv(channels(g, x, 50, 40), 40, 32, 3),
        g.conv(channels(g, x, 7, 33), 33, 5, 3, 2),
        g.conv(g.depthwise(channels(g, x, 42, 48), 48), 48, 9),
        g.transposed(channels(g, x, 58, 32), 32, 6, 2, 2, (0, 0, 0, 0)),
    ]
    assert views(g, *results) == len(results)
    g.check(*results)


@each_family
def test_a_half_that_passes_by_is_copied_once(family):
    g = Network(family)
    x = g.image(2, 6, 5, 72)
    kept, changed = g.op("SPLIT", x, 3, 2, out=[x.type.with_shape(None)] * 2)
    g.result = lambda: x.type.with_shape(None)
    y = g.op("CONCATENATION", g.conv(changed, 36, 36), kept, 3)
    assert views(g, y) == 2
    g.check(y)


def test_other_readers_get_a_copy():
    g = Network("float32")
    x = g.image(1, 6, 5, 40)
    output, added, rows = (channels(g, x, first, 16) for first in (0, 8, 16))
    results = [
        output,
        g.conv(output, 16, 4),
        g.add(g.conv(added, 16, 16), added),
        g.op("TANH", rows),
        g.conv(g.op("SLICE", x, [0, 1, 0, 0], [1, 4, 5, 16]), 16, 4),
    ]
    assert views(g, *results) == 0
    g.check(*results)
