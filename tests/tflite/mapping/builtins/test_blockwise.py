"""Dense layers and look-ups whose int4 weights have a scale for each block."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from nnapi_shim.numerics.dynamic_range import round_rows
from nnapi_shim.toolkit.editing import pack, unpack
from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain, run
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from tests.support.caching import open_cached

N, K = 70, 192


def blockwise(name, x, rows, size):
    """A model of one node, and its real weights."""
    rng = np.random.default_rng(0)
    steps = rng.integers(-8, 8, (N, K))
    scales = rng.uniform(0.001, 0.02, (N, K // size)).astype(np.float16)
    g, is_dense = GraphWriter(), name == "FULLY_CONNECTED"
    inputs = [g.input(x), constant(steps, "int4"), *[None] * is_dense]
    y = g.add(name, inputs, TensorSpec((rows, N if is_dense else K)))
    model = unpack(write_model(g.returning(y, constant(scales))))
    graph = model.subgraphs[0]
    graph.tensors[graph.operators[0].inputs[1]].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(graph.outputs[1], zeroPoints=-1, blockSize=size),
    )
    graph.outputs = graph.outputs[:1]
    return pack(model), steps * scales.astype(np.float32).repeat(size, 1)


@pytest.mark.parametrize(("rows", "size"), [(1, 32), (5, 16), (40, 64)])
def test_a_dense_layer(rows, size):
    content, weights = blockwise("FULLY_CONNECTED", TensorSpec((rows, K)), rows, size)
    interpreter, [report] = open_delegated(content)
    assert not report.declined
    x = np.random.default_rng(1).normal(size=(rows, K)).astype(np.float32)
    np.testing.assert_allclose(run(interpreter, [x])[0], round_rows(x) @ weights.T, atol=1e-4)


@pytest.mark.parametrize(("rows", "size"), [(1, 32), (5, 96), (100, 32)])
def test_a_look_up(rows, size):
    content, weights = blockwise("EMBEDDING_LOOKUP", TensorSpec((rows,), "int32"), rows, size)
    interpreter, [report] = open_delegated(content)
    assert not report.declined
    indices = np.random.default_rng(1).integers(0, N, rows, np.int32)
    for each in (interpreter, open_plain(content, Kernels.BUILTIN)):
        np.testing.assert_array_equal(run(each, [indices])[0], weights[indices])


def test_scales_that_the_user_overwrites_do_not_reach_the_compiled_file(tmp_path):
    content, weights = blockwise("FULLY_CONNECTED", TensorSpec((1, K)), 1, 32)
    x = np.random.default_rng(1).normal(size=(9, K)).astype(np.float32)
    open_cached(content, tmp_path)
    changed = open_cached(bytes(bytearray(content)), tmp_path)
    [scales] = (t for t in changed.get_tensor_details() if t["dtype"] == np.float16)
    changed.set_tensor(scales["index"], np.ones(scales["shape"], np.float16))
    run(changed, [x])
    [y] = run(open_cached(content, tmp_path), [x])
    np.testing.assert_allclose(y, round_rows(x) @ weights.T, atol=1e-4)


def test_blocks_without_a_fast_kernel_stay_with_the_host():
    content, _ = blockwise("FULLY_CONNECTED", TensorSpec((2, K)), 2, 8)
    _, [report] = open_delegated(content)
    assert len(report.declined) == 1
