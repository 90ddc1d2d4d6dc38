import numpy as np

from nnapi_shim._enums import OperandCode
from tests.support.cuda import check, launches
from tests.support.filters import F32, RELU, in_blocks, packed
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


def test_weights_in_blocks_are_dequantized():
    g = GraphBuilder()
    steps = g.constant(
        OperandCode.TENSOR_QUANT8_SYMM, (70, 64), 1, value=g.rng.integers(-8, 8, (70, 64))
    )
    rows = g.rng.integers(0, 256, (3, 64))
    rows[:, 0] = 255  # So that quantising them would change nothing.
    operands = g.input(F32, rows.shape, value=rows / 256), in_blocks(g, packed(steps, 4), 32)
    check(g, g.op("FULLY_CONNECTED", *operands, g.constant(F32, (70,)), RELU, extended=True))
