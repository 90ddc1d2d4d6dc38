import pytest

from nnapi_shim.ops.schema.slots import F32
from tests.support.filters import kernels_used
from tests.support.graphs import ISAS, GraphBuilder, omitted


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("has_bias", [False, True])
def test_a_matrix_that_comes_at_run_time_is_not_packed_for_one_row(rows, has_bias):
    g = GraphBuilder()
    x, matrix = g.input(F32, (rows, 77)), g.input(F32, (67, 77))
    bias = g.input(F32, (67,)) if has_bias else omitted(F32)
    y = g.op("FULLY_CONNECTED", x, matrix, bias, 1, extended=True)
    g.check(y, atol=1e-4)
    assert ("gemm_f32_thin" in kernels_used(g, y, isa=ISAS[0])) == (rows == 1)
