import pytest

from nnapi_shim.devices.cpu.passes.uniform_channels import fold_uniform_channels
from nnapi_shim.ops.schema.slots import F32
from tests.support.graphs import GraphBuilder

SAME = 1


def pyramid(g, position=0, branches=1, batch=1, size=1):
    pixel = g.input(F32, (batch, 1, 1, 10))
    parts = [g.input(F32, (batch, 13, 11, 7)) for _ in range(branches)]
    parts.insert(position, g.op("RESIZE_BILINEAR", pixel, 11, 13))
    weights, bias = g.constant(F32, (19, size, size, 10 + 7 * branches)), g.constant(F32, (19,))
    return g.op("CONV_2D", g.op("CONCATENATION", *parts, 3), weights, bias, SAME, 1, 1, 1)


def depths(g, y):
    nodes = fold_uniform_channels(g.canonical(y)).nodes
    return [node.inputs[0].shape[3] for node in nodes if type(node.op).__name__ == "Conv"]


@pytest.mark.parametrize(("position", "branches"), [(0, 1), (1, 1), (1, 3)])
def test_the_repeated_pixel_is_multiplied_once(position, branches):
    g = GraphBuilder()
    y = pyramid(g, position, branches)
    assert depths(g, y) == [10, 7 * branches]
    g.check(y)


@pytest.mark.parametrize("form", [{"batch": 2}, {"size": 3}], ids=str)
def test_a_result_that_differs_by_image_or_at_the_edges_is_no_bias(form):
    g = GraphBuilder()
    y = pyramid(g, **form)
    assert depths(g, y) == [17]
    g.check(y)
