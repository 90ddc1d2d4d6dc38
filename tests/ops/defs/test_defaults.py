"""Operands that the specification calls optional, and that CTS always gives."""

import numpy as np
import pytest

from nnapi_shim._enums import OperandCode
from nnapi_shim.ops.schema.slots import F32, I32
from tests.support import recurrent
from tests.support.graphs import GraphBuilder, omitted

ONE_STEP = {"steps": None, "batch": 2, "depth": 4, "units": 6}


def test_a_transposition_without_an_order_reverses_the_axes():
    g = GraphBuilder()
    x = g.input(F32, (2, 1, 3), value=range(6))
    [y] = g.check(g.op("TRANSPOSE", x, omitted(I32)))
    assert y.tolist() == [[[0, 3]], [[1, 4]], [[2, 5]]]


def test_a_product_without_flags_transposes_nothing():
    g = GraphBuilder()
    a, b = (g.input(F32, (2, 2), value=value) for value in ([1, 2, 3, 4], [0, 1, 2, 0]))
    [y] = g.check(g.op("BATCH_MATMUL", a, b, *(omitted(OperandCode.BOOL) for _ in "ab")))
    assert y.tolist() == [[4, 1], [8, 3]]


@pytest.mark.parametrize(
    ("op", "operands", "parameters", "optional"),
    [
        ("RNN", recurrent.one_direction("rnn", **ONE_STEP), {}, ["activation"]),
        (
            "SVDF",
            recurrent.svdf(batch=2, depth=3, units=4, rank=2, memory=5),
            {"rank": 2},
            ["activation"],
        ),
        (
            "QUANTIZED_LSTM",
            recurrent.one_direction("projection", arithmetic="integer", **ONE_STEP),
            recurrent.quantized_scales("projection"),
            ["cell_clip", "projection_clip"],
        ),
    ],
)
def test_a_layer_takes_an_omitted_activation_or_clip_for_none(op, operands, parameters, optional):
    def run(value):
        g = GraphBuilder()
        chosen = parameters | dict.fromkeys(optional, value)
        return g.check(*recurrent.add_layer(g, op, operands, **chosen).values())

    for without, with_zero in zip(run(None), run(0), strict=True):
        np.testing.assert_array_equal(without, with_zero)
