"""8-bit dense layers of a few rows, which have kernels of their own."""

import numpy as np
import pytest

from nnapi_shim._enums import Isa, OperandCode
from tests.support.filters import F32, FAMILIES, I32, RELU, kernels_used
from tests.support.graphs import ISAS, GraphBuilder, tensor_type

S8 = FAMILIES["int8"]
# Inputs and outputs: every count of vectors in a panel, parts of words, and enough for threads.
SIZES = [(1, 1), (7, 70), (50, 12), (33, 24), (64, 27), (6, 40), (9, 47), (130, 55), (700, 640)]
X86 = [isa for isa in ISAS if isa in (Isa.AVX2, Isa.AVX512, Isa.AMX)]


def int8_dense(g, x, weights, scale):
    outputs = len(weights)
    weights = g.constant(S8, weights.shape, 1.0, value=weights)
    bias = g.constant(I32, (outputs,), 1.0)
    return g.op("FULLY_CONNECTED", x, weights, bias, 0, out=tensor_type(S8, None, scale, 5))


def dynamic_dense(g, rows, inputs, outputs, span=(-127, 128)):
    values = g.rng.integers(*span, (outputs, inputs))
    channels = 0, g.rng.uniform(0.5, 1.5, outputs) / 127 / inputs**0.5
    code = OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL
    weights = g.constant(code, values.shape, channels=channels, value=values)
    operands = g.input(F32, (rows, inputs)), weights, g.constant(F32, (outputs,))
    return g.op("FULLY_CONNECTED", *operands, RELU, extended=True)


@pytest.mark.parametrize("rows", [1, 2, 8])
def test_int8_is_exact(rows):
    g, results = GraphBuilder(), []
    for inputs, outputs in SIZES:
        weights = g.rng.integers(-127, 128, (outputs, inputs))
        results.append(
            int8_dense(g, g.input(S8, (rows, inputs), 1.0, -9), weights, 150 * inputs**0.5)
        )
    g.check(*results)
    for isa in X86 if rows == 1 else []:
        assert kernels_used(g, *results, isa=isa) == {"dense_rows_i8"}


@pytest.mark.parametrize("weight", [-128, -127, 127])
def test_the_largest_products_do_not_saturate(weight):
    g = GraphBuilder()
    x = g.input(S8, (2, 8), 1.0, value=[[-128] * 8, [127] * 8])
    (result,) = g.check(int8_dense(g, x, np.full((3, 8), weight), 2048.0))
    assert result[0, 0] - 5 == pytest.approx(-128 * 8 * weight / 2048, abs=1)


@pytest.mark.parametrize("rows", [1, 2, 9])
def test_dynamic_range(rows):
    g = GraphBuilder()
    results = [dynamic_dense(g, rows, *size) for size in SIZES]
    g.check(*results)
    for isa in X86 if rows == 1 else []:
        assert kernels_used(g, *results, isa=isa) == {"dense_rows_dynamic"}


@pytest.mark.parametrize("rows", [1, 8])
@pytest.mark.parametrize("span", [(-8, 8), (7, 8), (-8, -7)])
def test_weights_of_4_bits_stay_so(span, rows):
    g = GraphBuilder()
    results = [dynamic_dense(g, rows, *size, span) for size in SIZES]
    g.check(*results)
    if Isa.AVX2 in ISAS:
        assert kernels_used(g, *results, isa=Isa.AVX2) == {"dense_rows_dynamic_i4"}


@pytest.mark.parametrize("span", [(-9, 8), (-8, 9)])
def test_weights_just_beyond_4_bits(span):
    g = GraphBuilder()
    g.check(dynamic_dense(g, 1, 130, 55, span))
