from unittest.mock import Mock

import numpy as np
import pytest

from nnapi_shim._enums import Isa
from nnapi_shim.compiler import Options
from nnapi_shim.devices import CpuDevice
from nnapi_shim.devices.cpu.gemm import winograd
from nnapi_shim.devices.cpu.gemm.machine import machine
from nnapi_shim.graph import Graph, Tensor
from nnapi_shim.ops.schema.slots import F32
from nnapi_shim.runtime import Compilation
from tests.support.filters import FAMILIES, I32, NONE, RELU, SAME, VALID, Network, kernels_used
from tests.support.graphs import ISAS, GraphBuilder, tensor_type


def uses_winograd(g, y, isa=Isa.PORTABLE):
    return "winograd_input" in kernels_used(g, y, isa=isa)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("shape", "outputs", "padding"),
    [
        ((1, 30, 33, 32), 48, SAME),
        ((3, 13, 10, 45), 139, VALID),
        ((1, 11, 15, 64), 70, (3, 0, 2, 5)),
    ],
)
def test_matches_the_reference(family, shape, outputs, padding):
    g = Network(family)
    y = g.conv(g.image(*shape), shape[3], outputs, 3, padding=padding, clamp=RELU)
    has_wide_operands = [isa for isa in ISAS if machine(isa).widens_bytes]
    assert all(
        uses_winograd(g, y, isa) for isa in (ISAS if family == "float32" else has_wide_operands)
    )
    g.check(y)


@pytest.mark.parametrize("shape", [(1, 10, 10, 70), (1, 9, 12, 96), (2, 8, 8, 64)])
def test_a_small_image_gets_small_tiles(shape, monkeypatch):
    transformed = Mock(wraps=winograd._transformed)
    monkeypatch.setattr(winograd, "_transformed", transformed)
    g = Network("float32")
    g.check(g.conv(g.image(*shape), shape[3], 75, 3, clamp=RELU))
    assert {call.args[1].across for call in transformed.call_args_list} == {2}


@pytest.mark.parametrize("family", ["float32", "int8"])
@pytest.mark.parametrize("dilation", [1, 2, (1, 3)])
def test_ends_in_a_residual(family, dilation):
    g = Network(family)
    x = g.image(2, 15, 23, 40)
    y = g.add(g.conv(x, 40, 40, 3, dilation=dilation), x, RELU)
    assert uses_winograd(g, y)
    g.check(y, steps=1)


@pytest.mark.parametrize("outlier", [np.nan, np.inf, -3e38, 1e9, -99999])
@pytest.mark.parametrize(
    ("shape", "dilation"), [((2, 15, 23, 41), 1), ((2, 15, 23, 41), 2), ((2, 8, 8, 70), 1)]
)
def test_an_outlier_reaches_only_the_outputs_that_read_it(outlier, shape, dilation):
    g = Network("float32")
    x = g.image(*shape)
    g.feeds[x].array[1, 5, 6, -1] = g.feeds[x].array[0, 0, -1, 0] = outlier
    y = g.conv(x, shape[3], 75, 3, dilation=dilation)
    assert uses_winograd(g, y)
    g.check(y, rtol=1e-5)  # Those that do read it round hundreds of terms at its magnitude.


@pytest.mark.parametrize(("inputs", "used"), [(917, True), (918, False)])
def test_is_used_only_while_four_times_the_sum_fits(inputs, used):
    g, code = GraphBuilder(), FAMILIES["uint8"]
    x = g.input(code, (1, 12, 12, inputs), 1.0, 255, value=np.zeros((12, 12, inputs)))
    weights = g.constant(code, (32, 3, 3, inputs), 1.0, 0, value=np.full((32, 9, inputs), 255))
    bias = g.constant(I32, (32,), 1.0, value=9 * inputs * 255 * 255 + np.arange(32))
    y = g.op("CONV_2D", x, weights, bias, VALID, 1, 1, NONE, out=tensor_type(code, None, 1.0, 0))
    assert uses_winograd(g, y) == used
    assert (g.check(y)[0] == np.arange(32)).all()


def test_leaves_thin_layers_and_filters_given_at_run_time():
    for g, inputs in ((Network("float32"), 3), (Network("float32", fed_filters=True), 32)):
        assert not uses_winograd(g, g.conv(g.image(1, 32, 32, inputs), inputs, 32, 3))


def test_a_plan_for_another_size_does_not_transform_the_filter_again(monkeypatch):
    transformed = Mock(wraps=winograd._transformed)
    monkeypatch.setattr(winograd, "_transformed", transformed)
    g, x = GraphBuilder(), Tensor(tensor_type(F32))
    operands = g.constant(F32, (64, 3, 3, 64)), g.constant(F32, (64,)), 1, 1, 1, 0
    y = g.op("CONV_2D", x, *operands)
    graph = Graph(tuple(g.nodes), (x,), (y,))
    compilation = Compilation(graph, [CpuDevice(isa=Isa.PORTABLE)], Options(1))
    for size in (32, 40):
        compilation.plan_for([x.with_shape((1, size, size, 64))])
    assert transformed.call_count == 1
