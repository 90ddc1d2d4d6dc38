import numpy as np
import pytest

from nnapi_shim._enums import Space
from nnapi_shim.devices import CpuDevice
from nnapi_shim.devices.cpu import passes
from nnapi_shim.devices.cpu.passes.attention import Attention, fuse_attention
from nnapi_shim.ops.schema.slots import BOOL8, F32
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.buffer_assignment import assign_buffers
from tests.support.graphs import ISAS, GraphBuilder, tensor_type

NONE = 0


def scores_of(g, heads, queries, keys, depth=5):
    q, k = g.input(F32, (*heads, queries, depth)), g.input(F32, (*heads, keys, depth))
    return g.op("BATCH_MATMUL", q, k, False, True)


def mixed(g, scores, heads, keys, depth=7):
    shares = g.op("SOFTMAX", scores, 1.0)
    return g.op("BATCH_MATMUL", shares, g.input(F32, (*heads, keys, depth)), False, False)


def fusions(g, *outputs):
    return sum(isinstance(n.op, Attention) for n in passes.fuse(g.canonical(*outputs)).nodes)


@pytest.fixture
def check(monkeypatch):
    """Asserts the right answer, and the very bytes that whole tensors of scores give."""

    def check(g, *outputs, fused=1):
        assert fusions(g, *outputs) == fused
        g.check(*outputs)
        banded = [g.run_guarded(*outputs, isa=isa) for isa in ISAS]
        monkeypatch.setattr(passes, "PASSES", [p for p in passes.PASSES if p != fuse_attention])
        assert fusions(g, *outputs) == 0
        for isa, results in zip(ISAS, banded, strict=True):
            for got, want in zip(results, g.run_guarded(*outputs, isa=isa), strict=True):
                assert got.tobytes() == want.tobytes()

    return check


@pytest.mark.parametrize(
    ("heads", "queries", "keys", "depth"),
    [(1, 300, 1025, 7), (3, 97, 128, 64), (20, 49, 49, 2), (2, 9000, 3, 1), (1, 40000, 1, 3)],
)
def test_sizes(check, heads, queries, keys, depth):
    g = GraphBuilder()
    check(g, mixed(g, scores_of(g, [heads], queries, keys, depth), [heads], keys, depth))


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(
    "shape", [(1,), (37,), (201, 1), (201, 37), (3, 1, 1), (2, 1, 1, 37), (2, 3, 201, 37)]
)
def test_a_mask_of_any_shape(check, shape, is_constant):
    g = GraphBuilder()
    mask = (g.constant if is_constant else g.input)(F32, shape)
    check(g, mixed(g, g.op("ADD", mask, scores_of(g, [2, 3], 201, 37), NONE), [2, 3], 37))


def test_capped_scores_under_a_causal_mask(check):
    g = GraphBuilder()
    scores = g.op("DIV", scores_of(g, [2], 130, 130), np.float32([3]), NONE)
    scores = g.op("MUL", g.op("TANH", scores), np.float32([3]), NONE)
    mask, hidden = g.input(BOOL8, (130, 130), value=np.tri(130)), np.float32([-np.inf])
    scores = g.op("SELECT", mask, scores, hidden, out=tensor_type(F32), extended=True)
    check(g, mixed(g, scores, [2], 130))


def test_a_bias_whose_rows_are_not_those_of_the_scores(check):
    g = GraphBuilder()
    scores = g.op("RESHAPE", scores_of(g, [2], 250, 70), [140, 250])
    scores = g.op("RESHAPE", g.op("ADD", scores, g.input(F32, (250,)), NONE), [2, 250, 70])
    check(g, mixed(g, scores, [2], 70))


def test_only_one_of_two_summed_products_is_taken_in(check):
    g = GraphBuilder()
    scores = g.op("ADD", scores_of(g, [2], 130, 130), scores_of(g, [2], 130, 130), NONE)
    check(g, mixed(g, scores, [2], 130))


def test_scores_that_are_needed_whole_are_stored(check):
    g = GraphBuilder()
    shown = scores_of(g, [2], 130, 130)
    across = g.op("SOFTMAX", g.op("RESHAPE", scores_of(g, [2], 130, 130), [130, 260]), 1.0)
    as_values = g.input(F32, (2, 130, 130)), scores_of(g, [2], 130, 130)
    results = (
        mixed(g, shown, [2], 130),
        mixed(g, g.op("RESHAPE", across, [2, 130, 130]), [2], 130),
        g.op("BATCH_MATMUL", *as_values, False, False),
    )
    check(g, shown, *results, fused=0)


def test_memory_grows_with_the_length_of_a_sequence_and_not_its_square():
    g = GraphBuilder()
    graph = g.canonical(mixed(g, scores_of(g, [8], 4096, 4096), [8], 4096))
    sizes = assign_buffers(CpuDevice().schedule(graph, 1, Algorithms({})).steps).sizes
    assert sizes[Space.ARENA] + sizes[Space.SCRATCH] < 16 << 20  # The scores take 512 MB.


@pytest.mark.parametrize(
    ("queries", "keys", "depth", "fused"),
    [(128, 3072, 768, 0), (24, 3072, 256, 1), (4096, 4096, 512, 1)],
)
def test_wide_layers_on_few_rows_are_not_taken_for_attention(queries, keys, depth, fused):
    g = GraphBuilder()
    assert fusions(g, mixed(g, scores_of(g, [1], queries, keys, depth), [1], keys, depth)) == fused


@pytest.mark.parametrize(("heads", "fused"), [(1, 0), (8, 1)])
def test_threads_share_out_the_keys_where_there_are_too_few_rows(heads, fused):
    g = GraphBuilder()
    assert fusions(g, mixed(g, scores_of(g, [heads], 24, 20000), [heads], 20000)) == fused


def test_any_number_of_heads_and_parts_is_fused():
    g = GraphBuilder()
    scores = scores_of(g, [5000], 24, 1)
    for _ in range(200):
        scores = g.op("TANH", scores)
    assert fusions(g, mixed(g, scores, [5000], 1)) == 1
