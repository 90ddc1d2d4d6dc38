import pytest

from nnapi_shim.ops.schema.slots import F32
from tests.support.filters import kernels_used
from tests.support.graphs import ISAS, GraphBuilder, omitted


@pytest.mark.parametrize("rows", [1, 7, 30])
@pytest.mark.parametrize("has_bias", [False, True])
def test_a_matrix_that_comes_at_run_time_is_not_packed_for_a_few_rows(rows, has_bias):
    g = GraphBuilder()
    x, matrix = g.input(F32, (rows, 77)), g.input(F32, (67, 77))
    bias = g.input(F32, (67,)) if has_bias else omitted(F32)
    y = g.op("FULLY_CONNECTED", x, matrix, bias, 1, extended=True)
    g.check(y, atol=1e-4)
    assert (kernels_used(g, y, isa=ISAS[0]) == {"matmul_f32"}) == (rows < 30)


@pytest.mark.parametrize("transposes", [False, True])
def test_the_heads_of_a_product_are_read_and_written_where_they_lie(transposes):
    g, heads_first = GraphBuilder(), [1, 0, 2]
    a, b = g.input(F32, (2, 3, 70)), g.input(F32, (75, 3, 70) if transposes else (70, 3, 75))
    operands = (g.op("TRANSPOSE", x, heads_first) for x in (a, b))
    y = g.op("TRANSPOSE", g.op("BATCH_MATMUL", *operands, False, transposes), heads_first)
    g.check(y, atol=1e-4)
    assert kernels_used(g, y, isa=ISAS[0]) == {"matmul_f32"}


def test_an_epilogue_follows_it():
    g = GraphBuilder()
    y = g.op("BATCH_MATMUL", g.input(F32, (3, 2, 40)), g.input(F32, (3, 40, 300)), False, False)
    g.check(g.op("ADD", g.op("TANH", y), g.input(F32, (3, 2, 300)), 0), atol=1e-4)
