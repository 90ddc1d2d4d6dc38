import numpy as np

from nnapi_shim._enums import OperandCode
from tests.support.cuda import check, launches
from tests.support.cuda.weights import Layers
from tests.support.filters import F32, RELU
from tests.support.graphs import GraphBuilder


def test_dense_and_matmul():
    g = GraphBuilder()
    rows = g.rng.normal(size=(5, 37))
    rows[1], rows[2], rows[3] = 0, abs(rows[2]), -abs(rows[3])
    rows[4] = np.append(np.arange(36) - 20.5, 127) / 64  # Ties.
    x = g.input(F32, rows.shape, value=rows)
    weights = g.constant(OperandCode.TENSOR_QUANT8_SYMM, (20, 37), 0.004)
    bias = g.constant(F32, (20,))
    dense = g.op("FULLY_CONNECTED", x, weights, bias, RELU, extended=True)
    assert launches(g, dense) == ["quantize_rows", "gemm"]
    check(g, dense, g.op("BATCH_MATMUL", x, weights, False, True, extended=True))


def test_only_a_large_layer_has_its_rows_quantised():
    g = Layers()
    weights = g.weights("int8 channel", 1024, 512)
    few, many = (g.dense(g.input(F32, (m, 512)), weights, dynamic=True) for m in (64, 1024))
    assert launches(g, few, many) == ["dense", "quantize_rows", "gemm"]
