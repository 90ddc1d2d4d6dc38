import numpy as np
import pytest

from nnapi_shim.compiler import Options
from nnapi_shim.devices import CpuDevice
from nnapi_shim.devices.cpu.gemm import batches
from nnapi_shim.graph import Graph, Tensor
from nnapi_shim.runtime import Compilation
from tests.support.filters import F32, Network
from tests.support.graphs import tensor_type

LAYERS = {
    "winograd": lambda g, x: g.add(g.conv(x, 40, 40, 3), x),
    "block": lambda g, x: g.add(g.conv(g.depthwise(g.conv(x, 40, 96), 96), 96, 40), x),
    "pointwise": lambda g, x: g.add(g.conv(x, 40, 40), x),
    "transposed": lambda g, x: g.transposed(x, 40, 5, 2, 3, (0, 0, 0, 0)),
    "joined": lambda g, x: g.op("CONCATENATION", g.conv(x, 40, 8, 3), x, 3),
}


@pytest.mark.parametrize("family", ["float32", "int8"])
@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(("batch", "fed_filters"), [(4, True), (7, False)])
def test_laps_give_the_same_result(monkeypatch, family, name, batch, fed_filters):
    g = Network(family, fed_filters=fed_filters)
    y = LAYERS[name](g, g.image(batch, 12, 12, 40))
    [whole] = g.run(y, device=CpuDevice())
    monkeypatch.setattr(batches, "LAP", 2)
    [lapped] = g.run_guarded(y, isa=CpuDevice().isa, threads=3)
    # A smaller batch may tip the choice of a float algorithm.
    np.testing.assert_allclose(lapped, whole, atol=1e-4)


@pytest.mark.parametrize("family", ["float32", "int8"])
def test_each_matrix_meets_its_own_partner(monkeypatch, family):
    monkeypatch.setattr(batches, "LAP", 2)
    g = Network(family)
    g.check(g.op("BATCH_MATMUL", g.image(7, 5, 9), g.image(7, 9, 3), False, False), steps=1)


def test_the_plan_for_a_million_images_is_small():
    g, x = Network("float32"), Tensor(tensor_type(F32, (10**6, 3, 3, 2)))
    y = g.conv(x, 2, 2, 2)
    compilation = Compilation(Graph(tuple(g.nodes), (x,), (y,)), [CpuDevice()], Options(1))
    assert len(compilation.plan_for([x]).image) < 10**6
