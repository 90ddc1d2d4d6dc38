"""The Fourier transform on every instruction set."""

import pytest

from nnapi_shim.graph import OperandError
from nnapi_shim.ops.schema.slots import C64, F32
from tests.support.graphs import GraphBuilder, tensor_type


@pytest.mark.parametrize(
    ("shape", "lengths"),
    [
        ((1, 1), [1, 1]),
        ((3, 1), [4, 1]),
        ((37, 1, 400), [1, 512]),
        ((2, 3, 9, 5), [8, 16]),
        ((17, 70), [32, 64]),
        ((2, 0, 3), [2, 4]),
    ],
)
def test_rfft2d(shape, lengths):
    g = GraphBuilder()
    g.check(g.op("RFFT2D", g.input(F32, shape), lengths, out=tensor_type(C64)), atol=2e-5)


def test_lengths_are_powers_of_two():
    g = GraphBuilder()
    with pytest.raises(OperandError, match="powers of two"):
        g.run(g.op("RFFT2D", g.input(F32, (4, 6)), [4, 6], out=tensor_type(C64)))
