import numpy as np
import pytest

from nnapi_shim.compiler import Options
from nnapi_shim.devices import CpuDevice
from nnapi_shim.devices.cpu import tiling
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.gemm import blocks, direct
from nnapi_shim.devices.cpu.gemm.machine import machine
from nnapi_shim.devices.cpu.passes import fuse
from nnapi_shim.devices.cpu.tiling import Bands, Cost, Grid, Tileable
from nnapi_shim.graph import Graph, Origin, Tensor
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.steps import KernelCall, Tiles
from nnapi_shim.runtime import Compilation
from tests.support.filters import F32, Network
from tests.support.graphs import tensor_type
from tests.support.plans import expand, forced_cuts

LAYERS = {
    "winograd": lambda g, x: g.add(g.conv(x, 40, 40, 3), x),
    "dilated": lambda g, x: g.add(g.conv(x, 40, 40, 3, dilation=2), x),
    "strided": lambda g, x: g.conv(x, 40, 40, 3, stride=2),
    "grouped": lambda g, x: g.grouped(x, 40, 36, 2, 3),
    "depthwise": lambda g, x: g.depthwise(x, 40, 5),
    "block": lambda g, x: g.add(g.conv(g.depthwise(g.conv(x, 40, 96), 96), 96, 40), x),
    "pointwise": lambda g, x: g.add(g.conv(x, 40, 40), x),
    "transposed": lambda g, x: g.transposed(x, 40, 20, 3, 2, (0, 0, 0, 0)),
    "joined": lambda g, x: g.op("CONCATENATION", g.conv(x, 40, 8, 3), x, 3),
}


def marks(rows, channels):
    return [KernelCall("mark", b"", (), rows, channels)]


def times_marked(shape, *works, threads=3):
    counts = np.zeros(shape, int)
    for tile in expand(Tiles(Origin(), *tiling.tile(works, threads))):
        for call in (call for call in tile if call.kernel == "mark"):
            assert 0 <= call.rows.start < call.rows.stop <= shape[0]
            assert 0 <= call.channels.start < call.channels.stop <= shape[1]
            counts[np.ix_(call.rows, call.channels)] += 1
    return counts


@pytest.mark.parametrize("seed", range(40))
def test_bands_of_tiles_cover_a_grid_once(seed):
    rng = np.random.default_rng(seed)
    rows, channels, *units, batch, unit, height = rng.integers(
        1, [200, 30, 9, 9, 4, 9, 30]
    ).tolist()

    def calls(tile):
        return marks(tile.rows.plus(tile.image * rows), tile.channels)

    grid = Grid(rows, channels, *units, batch, channel_major=seed % 2)
    with forced_cuts(*rng.integers(1, 6, 2).tolist()):
        work = Tileable(grid, Cost(1), calls, Bands(height + unit, unit))
        assert (times_marked((batch * rows, channels), work) == 1).all()


def test_works_of_one_step_take_turns():
    def work(first, rows):
        return Tileable(Grid(rows), Cost(1e6), lambda t: marks(t.rows.plus(first), t.channels))

    works = work(0, 2), work(2, 50), work(52, 1), work(53, 5)
    assert (times_marked((58, 1), *works) == 1).all()
    assert {len(tile) for tile in expand(Tiles(Origin(), *tiling.tile(works, 3)))} == {1, 2}


@pytest.mark.parametrize("width", [1, 4, 5, 30, 60])
def test_any_cells_are_a_few_rectangles(width):
    inner = Tileable(Grid(60 // width, width), Cost(1), lambda t: marks(t.rows, t.channels))
    outer = Tileable(Grid(60), Cost(1), lambda tile: inner.over_cells(tile.rows))
    with forced_cuts():
        assert (times_marked((60 // width, width), outer) == 1).all()


@pytest.mark.parametrize("name", ["strided", "grouped", "depthwise", "block", "pointwise"])
def test_a_follower_meets_each_output_once(name):
    g = Network("int8")
    (node,) = fuse(g.canonical(LAYERS[name](g, g.image(2, 60, 50, 40)))).nodes
    shape = node.output.size // node.output.shape[-1], node.output.shape[-1]
    with forced_cuts(2, 2):
        work = Emitter(CpuDevice().isa, 3, fuse, Algorithms()).tileable(node)
        chained = work.then(lambda tile: marks(*work.written(tile)))
        assert (times_marked(shape, chained) == 1).all()


@pytest.mark.parametrize("family", ["float32", "int8"])
@pytest.mark.parametrize("name", LAYERS)
def test_low_bands_within_tiles_change_nothing(monkeypatch, family, name):
    g = Network(family)
    y = LAYERS[name](g, g.image(3, 41, 25, 40))
    [whole] = g.run(y, device=CpuDevice())
    for module in (blocks, direct):
        monkeypatch.setattr(module, "machine", lambda isa: machine(isa)._replace(cache=1 << 15))
    with forced_cuts(3, 2):
        [cut] = g.run_guarded(y, isa=CpuDevice().isa, threads=3)
    assert cut.tobytes() == whole.tobytes()


@pytest.mark.parametrize("family", ["float32", "int8"])
def test_each_matrix_meets_its_own_partner(family):
    g = Network(family)
    g.check(g.op("BATCH_MATMUL", g.image(7, 5, 9), g.image(7, 9, 3), False, False), steps=1)


def test_a_step_may_have_more_tiles_than_the_pool_counts():
    g, shape = Network("int8"), (2**24 + 5, 1, 1, 1)
    y = g.depthwise(g.image(*shape), 1)
    [x], [got] = g.feeds.values(), g.run(y, device=CpuDevice(), threads=2)
    # Each output depends on its own input alone, and the first few thousand meet every value.
    table = np.zeros(256, np.int8)
    table[x.array.ravel()[:5000]] = got.ravel()[:5000]
    assert len(set(table)) > 1
    assert np.array_equal(got, table[x.array])


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(
    ("batch", "height", "threads"), [(10**4, 12, 1), (1, 10**5, 1), (1, 10**5, 256), (9, 999, 256)]
)
def test_a_plan_stays_small(name, batch, height, threads):
    g, x = Network("float32"), Tensor(tensor_type(F32, (batch, height, 12, 40)))
    y = LAYERS[name](g, x)
    compilation = Compilation(Graph(tuple(g.nodes), (x,), (y,)), [CpuDevice()], Options(threads))
    assert len(compilation.plan_for([x]).image) < 20_000
