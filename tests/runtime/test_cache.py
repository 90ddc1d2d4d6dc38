import numpy as np
import pytest

from nnapi_shim._enums import Isa
from nnapi_shim.compiler import CacheEntry, Options
from nnapi_shim.devices import CpuDevice, available
from nnapi_shim.graph import UNKNOWN, Element, Graph, PerBlock, Tensor, TensorType
from nnapi_shim.graph.constant import Stored
from nnapi_shim.ops.schema.slots import F32, I32
from nnapi_shim.runtime import Compilation, Limits, cache, planner
from tests.support.caching import overwrite
from tests.support.graphs import ISAS, GraphBuilder, tensor_type


@pytest.fixture
def lowered(monkeypatch):
    """The graphs that the passes have run on."""
    graphs, lower = [], planner.lower
    monkeypatch.setattr(planner, "lower", lambda graph: graphs.append(graph) or lower(graph))
    return graphs


@pytest.fixture
def run(tmp_path, lowered):
    """Compiles a dense layer with caching, checks its result, and says if the passes ran."""

    def compile_and_run(seed=0, isa=ISAS[-1], threads=1, folder=tmp_path):
        g = GraphBuilder(seed)
        operands = g.input(F32, (2, 9)), g.constant(F32, (5, 9)), g.constant(F32, (5,))
        y = g.op("FULLY_CONNECTED", *operands, 0)
        lowered.clear()
        options = Options(threads, cache=CacheEntry(folder, bytes(32)))
        compilation = Compilation(g.graph(y), [CpuDevice(isa=isa)], options)
        (result,) = compilation.run(list(g.feeds.values()), Limits())
        np.testing.assert_allclose(result, g.run(y)[0], atol=1e-5)
        return "cold" if lowered else "warm"

    return compile_and_run


def test_a_warm_compile_skips_the_passes(run, tmp_path):
    assert [run(), run()] == ["cold", "warm"]
    assert [file.suffix for file in tmp_path.iterdir()] == [".nnapi-shim"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data + b"\0",
        lambda data: data[:300] + bytes([data[300] ^ 1]) + data[301:],
        lambda data: bytes(len(data)),
    ],
    ids=["empty", "cut short", "too long", "one bit flipped", "zeroed"],
)
def test_a_damaged_entry_is_rebuilt(run, tmp_path, damage):
    run()
    (entry,) = tmp_path.iterdir()
    overwrite(entry, damage(entry.read_bytes()))
    assert [run(), run()] == ["cold", "warm"]


def test_other_weights_under_the_same_token_are_not_trusted(run):
    assert [run(seed=0), run(seed=1), run(seed=1)] == ["cold", "cold", "warm"]


def test_an_entry_for_another_target_is_not_trusted(run):
    assert [run(isa=Isa.PORTABLE, threads=2), run(), run()] == ["cold", "cold", "warm"]


def test_a_folder_that_cannot_be_written_to_is_no_error(run, tmp_path):
    assert [run(folder=tmp_path / "absent") for _ in range(2)] == ["cold", "cold"]


def test_plans_for_different_shapes_share_a_table(tmp_path):
    g, words = GraphBuilder(), Tensor(tensor_type(I32, (UNKNOWN,)))
    vectors = g.op("GATHER", g.constant(F32, (1000, 8)), 0, words)
    graph = Graph(tuple(g.nodes), (words,), (vectors,))
    options = Options(1, cache=CacheEntry(tmp_path, bytes(32)))
    for _ in range(2):
        compilation = Compilation(graph, [CpuDevice()], options)
        plans = [compilation.plan_for([words.with_shape((length,))]) for length in (3, 400)]
        assert len({np.asarray(plan.constants[0]).ctypes.data for plan in plans}) == 1
    (entry,) = tmp_path.iterdir()
    assert entry.stat().st_size // 32000 == 1


def test_a_table_is_stored_once_for_all_its_readers(tmp_path):
    g, rows = GraphBuilder(), np.zeros((1000, 64), np.float32)
    table = Tensor(tensor_type(F32, rows.shape), Stored(rows))
    graph = g.graph(*(g.op("GATHER", table, 0, g.input(I32, (2,))) for _ in range(3)))
    Compilation(graph, [CpuDevice()], Options(1, cache=CacheEntry(tmp_path, bytes(32))))
    (entry,) = tmp_path.iterdir()
    assert entry.stat().st_size // rows.nbytes == 1


def test_every_scale_of_a_block_is_in_the_fingerprint():
    def fingerprint(middle_scale):
        scales = np.ones((100, 100), np.float32)
        scales[50, 50] = middle_scale
        of = TensorType(Element.INT8, (100, 200), PerBlock(2, scales))
        return cache._fingerprint(Graph((), (), (Tensor(of, np.ones(of.shape, np.int8)),)))

    assert fingerprint(1) == fingerprint(1) != fingerprint(2)


def test_the_parts_around_a_reference_operation_are_cached(tmp_path, lowered):
    g = GraphBuilder()
    image = g.op("NEG", g.input(F32, (1, 2, 2, 1), value=[4, 3, 2, 5]))
    pooled = g.op("ROI_POOLING", image, np.float32([[0, 0, 1, 1]]), [0], 1, 1, 1.0, 1.0, False)
    graph = g.graph(g.op("ABS", pooled))
    options = Options(1, cache=CacheEntry(tmp_path, bytes(32)))
    for _ in range(2):
        (y,) = Compilation(graph, available(), options).run(list(g.feeds.values()), Limits())
        assert (y.item(), len(lowered)) == (2, 2)
