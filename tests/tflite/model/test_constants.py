"""Weights in the forms that need unpacking: float16, quantised, int4 and sparse."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from nnapi_shim.toolkit.interpreters import Kernels
from nnapi_shim.toolkit.writer import TensorSpec
from tests.support.tflite import (
    GraphWriter,
    check_model,
    check_op,
    keep_on_host,
    result,
    tensor,
    weights,
)

SHAPE = (6, 8)


def level(size=0, segments=None, indices=None):
    metadata = schema.DimensionMetadataT()
    metadata.denseSize = size
    if segments is not None:
        metadata.format = schema.DimensionType.SPARSE_CSR
        metadata.arraySegmentsType = metadata.arrayIndicesType = (
            schema.SparseIndexVector.Int32Vector
        )
        metadata.arraySegments, metadata.arrayIndices = schema.Int32VectorT(), schema.Int32VectorT()
        metadata.arraySegments.values, metadata.arrayIndices.values = segments, indices
    return metadata


def sparse(dtype, block):
    """Compressed rows of blocks, about half of which are there."""
    rows, columns = SHAPE[0] // block[0], SHAPE[1] // block[1]
    present = np.random.default_rng(1).random((rows, columns)) < 0.5
    blocked = [axis for axis in (0, 1) if block[axis] > 1]
    sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder, sparsity.blockMap = list(range(2 + len(blocked))), blocked
    segments = [0, *np.cumsum(present.sum(axis=1)).tolist()]
    sparsity.dimMetadata = [level(rows), level(columns, segments, present.nonzero()[1].tolist())]
    sparsity.dimMetadata += [level(block[axis]) for axis in blocked]
    values = weights((present.sum(), *block), dtype).value
    return TensorSpec(SHAPE, dtype, value=values, sparsity=sparsity)


def dense_layer(graph, matrix, x=None):
    x = x or graph.input(tensor((2, SHAPE[1])))
    return graph.add("FULLY_CONNECTED", [x, matrix, None], result())


@pytest.mark.parametrize(
    "stored",
    [
        weights(SHAPE, "float16"),
        weights(SHAPE, "uint8", scale=0.1, zero_point=100),
        weights(SHAPE, "int8", scale=np.linspace(0.1, 1, 6), axis=0),
        weights(SHAPE, "int8", scale=np.linspace(0.1, 1, 8), zero_point=np.arange(8), axis=1),
        weights(SHAPE, "int4", scale=0.3),
    ],
)
def test_dequantised_weights(stored):
    graph = GraphWriter()
    check_model(graph.returning(dense_layer(graph, graph.add("DEQUANTIZE", [stored], result()))))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("block", [(1, 1), (1, 4), (2, 2)])
def test_densified_weights(dtype, block):
    graph = GraphWriter()
    matrix = graph.add("DENSIFY", [sparse(dtype, block)], result(dtype))
    matrix = graph.add("DEQUANTIZE", [matrix], result()) if dtype == "float16" else matrix
    check_model(graph.returning(dense_layer(graph, matrix)))


@pytest.mark.parametrize("block", [(1, 1), (1, 4)])
def test_a_dense_layer_with_sparse_weights(block):
    graph = GraphWriter()
    graph.returning(dense_layer(graph, sparse("float32", block)))
    check_model(graph, kernels=Kernels.BUILTIN)


def test_an_unpacked_constant_as_an_output():
    check_op("DEQUANTIZE", [weights(SHAPE, "float16")], result())


def test_weights_of_a_later_partition_are_still_constants():
    graph = GraphWriter()
    matrix = graph.add("DEQUANTIZE", [weights(SHAPE, "float16")], result())
    x = keep_on_host(graph, graph.input(tensor((2, 8))))
    check_model(graph.returning(dense_layer(graph, matrix, x)), declined=["ADD"])


def test_a_constant_shared_with_the_host():
    graph = GraphWriter()
    matrix = graph.add("DEQUANTIZE", [weights(SHAPE, "float16")], result())
    graph.returning(dense_layer(graph, matrix), keep_on_host(graph, matrix))
    [report] = check_model(graph, declined=["DEQUANTIZE", "ADD"])
    assert "for a node that the host keeps" in report.declined[0].reason
