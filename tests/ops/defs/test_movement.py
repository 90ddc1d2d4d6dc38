"""The operands that shape rules refuse, and values that the conformance cases do not pin down."""

import numpy as np
import pytest

from nnapi_shim._enums import PaddingCode
from nnapi_shim.graph import ModelError, OperandError
from nnapi_shim.ops.schema.slots import F32, I32, S8, U8
from tests.support.graphs import GraphBuilder, tensor_type

HUGE = 2**31 - 1

# Each follows a float32 input of the shape [1, 4, 6, 2].
REFUSED = [
    ("RESHAPE", [[5, -1]], "does not fit"),
    ("RESHAPE", [[-1, -1]], "only once"),
    ("RESHAPE", [[0, -1]], "does not fit"),
    ("RESHAPE", [[-2, -24]], "at least -1"),
    ("RESHAPE", [[[48]]], "rank 1"),
    ("SQUEEZE", [[1]], "axes of size 1"),
    ("SQUEEZE", [[-5]], "axes of size 1"),
    ("EXPAND_DIMS", [5], "from -5 to 4"),
    ("TRANSPOSE", [[0, 1, 1, 2]], "each axis once"),
    ("TRANSPOSE", [[0, 1, 2, -1]], "each axis once"),
    ("TRANSPOSE", [[0, 1, 2]], "4 elements"),
    ("TILE", [[1, 1, 1]], "4 elements"),
    ("TILE", [[HUGE] * 4], "over the limit"),
    ("REVERSE", [[4]], "different axes"),
    ("CHANNEL_SHUFFLE", [4, 2], "must divide 6"),
    ("CONCATENATION", [-1], "from 0 to 3"),
    ("CONCATENATION", [np.zeros((1, 4, 5, 2), np.float32), 1], "every axis but 1"),
    ("SLICE", [[0, 3, 0, 0], [1, 2, 1, 1]], "reaches outside"),
    ("SLICE", [[0, -1, 0, 0], [1, 1, 1, 1]], "reaches outside"),
    ("SLICE", [[0, 5, 0, 0], [1, -1, 1, 1]], "reaches outside"),
    ("STRIDED_SLICE", [[0] * 4, [1] * 4, [1, 0, 1, 1], 0, 0, 0], "may not hold 0"),
    ("STRIDED_SLICE", [[0] * 4, [2] * 4, [1] * 4, 0, 0, 2], "needs one index"),
    ("SPLIT", [1, 2], "number of outputs"),
    ("PAD", [[[0, 1]] * 3], r"shape \[4, 2\]"),
    ("PAD", [[[0, -1]] * 4], "at least 0"),
    ("PAD", [[[HUGE, HUGE]] * 4], "over the limit"),
    ("MIRROR_PAD", [[[0, 0], [4, 0], [0, 0], [0, 0]], 0], "at most 3"),
    ("MIRROR_PAD", [[[0, 0]] * 4, 2], "one of"),
    ("DEPTH_TO_SPACE", [2], "divides 2 channels"),
    ("SPACE_TO_DEPTH", [4], "must divide"),
    ("SPACE_TO_BATCH_ND", [[2, 2], [[0, 1], [0, 0]]], "must divide"),
    ("BATCH_TO_SPACE_ND", [[2, 1]], "divides 1"),
    ("BATCH_TO_SPACE_ND", [[0, 1]], "at least 1"),
    ("GATHER", [4, [0]], "from -4 to 3"),
    ("MAX_POOL_2D", [2, 0, 0, 0, 1, 1, 2, 2, 0], "must exceed the padding"),
    ("MAX_POOL_2D", [PaddingCode.VALID, 1, 1, 7, 1, 0], "smaller than the window"),
    ("RESIZE_BILINEAR", [0, 1], "at least 1"),
    ("RESIZE_BILINEAR", [0.1, 1.0], "no valid size"),
    ("RESIZE_BILINEAR", [1.0, float("nan")], "no valid size"),
    ("RESIZE_BILINEAR", [1e30, 1.0], "over the limit"),
    ("RESIZE_NEAREST_NEIGHBOR", [2, 2, False, True, True], "does not go with"),
    ("BROADCAST_TO", [[4, 1, 2]], "is smaller"),
    ("GATHER_ND", [[0] * 5], "at most 4"),
    ("REVERSE_SEQUENCE", [[1, 1], 2, 1], r"shape \[4\]"),
    ("DYNAMIC_UPDATE_SLICE", [np.zeros((2, 1, 1, 1), np.float32), [0] * 4], "does not fit"),
]


@pytest.mark.parametrize(("name", "operands", "cause"), REFUSED)
def test_refusals(name, operands, cause):
    g = GraphBuilder()
    y = g.op(name, g.input(F32, (1, 4, 6, 2)), *operands)
    with pytest.raises(ModelError, match=f"{name}.*{cause}"):
        g.run(y)


def test_only_the_extended_form_may_change_the_scale():
    g = GraphBuilder()
    x, other = g.input(U8, (2,), 0.5, 1, value=[3, 200]), tensor_type(U8, None, 0.25, 9)
    (same_bytes,) = g.check(g.op("RESHAPE", x, [2], out=other, extended=True))
    assert same_bytes.tolist() == [3, 200]
    with pytest.raises(OperandError, match="scale and zero point"):
        g.run(g.op("RESHAPE", x, [2], out=other))


@pytest.mark.parametrize(
    ("code", "pixels", "means"),
    [(S8, [-2, -1, 1, 2, -1, 0], [-2, 2, -1]), (U8, [1, 2, 127, 128, 254, 255], [2, 128, 255])],
)
def test_an_average_rounds_its_stored_value_away_from_zero(code, pixels, means):
    g = GraphBuilder()
    x = g.input(code, (1, 1, 6, 1), 0.1, 100, value=pixels)
    (result,) = g.check(g.op("AVERAGE_POOL_2D", x, PaddingCode.VALID, 2, 1, 2, 1, 0))
    assert result.ravel().tolist() == means


@pytest.mark.parametrize(("extended", "shape"), [(False, (1,)), (True, ())])
def test_only_the_extended_form_gives_rank_0(extended, shape):
    g = GraphBuilder()
    x = g.input(F32, (3,), value=[5, 6, 7])
    (picked,) = g.check(g.op("STRIDED_SLICE", x, [1], [2], [1], 0, 0, 1, extended=extended))
    assert (picked.shape, picked.item()) == (shape, 6)


def test_a_stride_far_longer_than_the_axis():
    g = GraphBuilder()
    x = g.input(I32, (2, 3), value=range(6))
    bounds = [HUGE, 1], [-HUGE, HUGE], [-HUGE - 1, HUGE]
    (picked,) = g.check(g.op("STRIDED_SLICE", x, *bounds, 0, 0, 0, extended=True))
    assert picked.tolist() == [[4]]
