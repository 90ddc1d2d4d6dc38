"""The strided copies, at sizes around their blocks and for every size of element."""

import itertools

import numpy as np
import pytest

from nnapi_shim._enums import Isa, OperandCode
from nnapi_shim.graph.limits import MAX_RANK
from nnapi_shim.ops.schema.slots import F16, F32, I32, I64, S8, S16, U8
from tests.support.graphs import GraphBuilder

each_size = pytest.mark.parametrize("kind", [(S8, 0.5, 3), (S16, 0.5), (F32,), (I64,)], ids="1248")


def source(g, kind, shape):
    return g.input(kind[0], shape, *kind[1:])


def exact(g, outputs):
    g.check(*outputs, atol=0, rtol=0)


@each_size
def test_transposing_matrices(kind):
    g = GraphBuilder()
    shapes = itertools.product((2, 3, 4, 5, 16, 17, 32, 71), repeat=2)
    exact(g, [g.op("TRANSPOSE", source(g, kind, shape), [1, 0], extended=True) for shape in shapes])


@each_size
@pytest.mark.parametrize("shape", [(2, 3, 37, 4), (3, 40, 19, 35), (1, 3, 150, 150)])
def test_every_permutation(kind, shape):
    g = GraphBuilder()
    x = source(g, kind, shape)
    exact(
        g,
        [g.op("TRANSPOSE", x, order, extended=True) for order in itertools.permutations(range(4))],
    )


@each_size
def test_runs_of_every_length(kind):
    g = GraphBuilder()
    lengths = [*range(1, 35), 63, 64, 65, 1023, 1025]
    parts = [source(g, kind, (3, length)) for length in lengths]
    padded = [g.op("PAD", x, [[0, 0], [x.shape[1], 0]], extended=True) for x in parts]
    exact(g, [g.op("CONCATENATION", *parts, 1, extended=True), *padded])


@each_size
def test_boxes_large_enough_to_be_tiled(kind):
    g = GraphBuilder()
    x, line = source(g, kind, (2, 61, 47, 13)), source(g, kind, (200_001,))
    fill = source(g, kind, (1,))
    outputs = [
        g.op("PAD_V2", x, [[1, 0], [2, 3], [0, 1], [3, 2]], fill, extended=True),
        g.op("PAD_V2", line, [[150_003, 5]], fill, extended=True),
        g.op("CONCATENATION", x, source(g, kind, (2, 61, 47, 1)), x, 3, extended=True),
        g.op("CONCATENATION", line, fill, line, 0, extended=True),
        g.op(
            "STRIDED_SLICE",
            x,
            [1, 60, 1, 12],
            [2, 0, 47, 0],
            [1, -1, 2, -3],
            0,
            0,
            0,
            extended=True,
        ),
        g.op("REVERSE", line, [0], extended=True),
        g.op("BROADCAST_TO", source(g, kind, (300, 1)), [2, 300, 201]),
        g.op("MIRROR_PAD", x, [[1, 1], [9, 0], [3, 4], [0, 2]], 0, extended=True),
    ]
    exact(g, outputs)


def test_tiling_every_axis_of_the_highest_rank():
    g = GraphBuilder()
    x = g.input(S8, (2,) * (MAX_RANK - 2) + (1, 1), 1.0)
    exact(g, [g.op("TILE", x, [2] * MAX_RANK)])


def test_contiguous_parts_are_right_wherever_they_go():
    g = GraphBuilder()
    x = g.input(F32, (3, 5))
    first, second, third = g.op("SPLIT", g.op("NEG", x), 0, 3, out=[x.type.with_shape(None)] * 3)
    tail = g.op("SLICE", x, [1, 0], [2, 5])
    exact(g, [first, g.op("ADD", g.op("RELU", second), third, 0), second, tail])


@pytest.mark.parametrize("kind", [(U8, 0.5, 9), (S8, 0.5, -9)])
@pytest.mark.parametrize("make", ["constant", "input"])
def test_a_quantised_fill_given_as_an_int32(kind, make):
    g = GraphBuilder()
    fill = getattr(g, make)(OperandCode.INT32, (), value=77)
    (padded,) = g.check(g.op("PAD_V2", source(g, kind, (2,)), [[1, 1]], fill))
    assert padded[[0, -1]].tolist() == [77, 77]


def test_padding_keeps_the_sign_of_zero():
    g = GraphBuilder()
    y = g.op("PAD_V2", g.input(F32, (1,)), [[1, 0]], -0.0)
    assert np.signbit(g.run_guarded(y, isa=Isa.PORTABLE)[0][0])


@pytest.mark.parametrize("kind", [(F16,), (U8, 0.5, 9), (I32,)])
@pytest.mark.parametrize("nchw", [False, True])
def test_blocks(kind, nchw):
    g = GraphBuilder()
    x = source(g, kind, (6, 12, 6, 12))
    outputs = [
        g.op("DEPTH_TO_SPACE", x, 2, nchw, extended=True),
        g.op("SPACE_TO_DEPTH", x, 3, nchw, extended=True),
        g.op("SPACE_TO_BATCH_ND", x, [3, 2], [[1, 2], [2, 0]], nchw, extended=True),
        g.op("BATCH_TO_SPACE_ND", x, [3, 2], nchw, [[1, 2], [0, 3]], extended=True),
    ]
    exact(g, outputs)
