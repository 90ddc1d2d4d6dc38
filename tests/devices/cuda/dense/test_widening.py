import pytest

from tests.support import cuda
from tests.support.cuda.weights import Layers
from tests.support.filters import F32


@pytest.mark.slow
@pytest.mark.parametrize(
    "format, rows, depth",
    [("int2 channel", 2, 75), ("int4 channel", 2, 76), ("uint8 tensor", 2, 76), ("int4 32", 9, 64)],
)
def test_odd_depths_and_exact_blocks_go_through_the_general_product(format, rows, depth):
    g = Layers()
    y = g.dense(g.input(F32, (rows, depth)), g.weights(format, 35, depth))
    assert cuda.launches(g, y) == ["map", "gemm"]
    cuda.check(g, y)
