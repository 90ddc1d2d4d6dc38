import numpy as np
import pytest

from nnapi_shim.graph import OperandError, Tensor
from nnapi_shim.ops import Call
from nnapi_shim.ops.schema.binding import signature
from nnapi_shim.ops.schema.slots import F32, I32
from tests.support.graphs import GraphBuilder, omitted, tensor_type


def convolve(g, *parameters, bias=None, **keywords):
    x, weights = g.input(F32, (1, 4, 4, 2)), g.constant(F32, (3, 1, 1, 2))
    return g.op("CONV_2D", x, weights, bias or g.constant(F32, (3,)), *parameters, **keywords)


def test_forms_of_one_length_are_told_apart_by_type():
    g = GraphBuilder()
    convolve(g, 1, 1, 1, 0, False, 2, 3)
    convolve(g, 1, 2, 3, 4, 1, 1, 0)
    implicit, explicit = map(Call, g.nodes)
    assert (implicit.padding, implicit.dilation_height, implicit.pad_top) == (1, 3, None)
    assert (explicit.padding, explicit.dilation_height, explicit.pad_top) == (None, 1, 3)


def test_a_wrong_count_lists_the_right_ones():
    with pytest.raises(
        OperandError,
        match=r"CONV_2D .*: has 9 inputs but takes 7 or 8 or 10 or 11 or 13",
    ):
        convolve(GraphBuilder(), 1, 1, 1, 0, False, 2)


def test_a_wrong_type_names_the_operand():
    g = GraphBuilder()
    with pytest.raises(OperandError, match=r"bias \(TENSOR_INT32\[3\]\) must be TENSOR_FLOAT32"):
        convolve(g, 1, 1, 1, 0, bias=g.constant(I32, (3,)))


@pytest.mark.parametrize(
    ("parameters", "keywords", "message"),
    [
        ((1, 0, 1, 0), {}, r"stride_width \(INT32, value 0\) must be at least 1"),
        ((1, 1, 1, 9), {}, r"activation \(INT32, value 9\) must be one of \[0, 1, 2, 3\]"),
        ((1, 1, 1, 0), {"bias": omitted(F32)}, r"bias .* may not be omitted"),
        ((1, 1, 1, 0), {"out": tensor_type(F32, (1, 4, 4, 2))}, r"shape \[1, 4, 4, 3\]"),
    ],
)
def test_values_and_shapes_are_checked_when_the_model_runs(parameters, keywords, message):
    g = GraphBuilder()
    y = convolve(g, *parameters, **keywords)
    with pytest.raises(OperandError, match=message):
        g.run(y)


def test_only_the_extended_form_takes_higher_ranks_and_more_parameters():
    g = GraphBuilder()
    operands = g.input(F32, (1, 1, 2, 1, 2)), g.constant(F32, (3, 2)), g.constant(F32, (3,)), 0
    with pytest.raises(OperandError, match="at most 4, unless NNAPI_SHIM_LENIENT=1"):
        g.op("FULLY_CONNECTED", *operands)
    with pytest.raises(OperandError, match="has 5 inputs but takes 4"):
        g.op("FULLY_CONNECTED", *operands, True)
    (result,) = g.run(g.op("FULLY_CONNECTED", *operands, True, extended=True))
    assert result.shape == (1, 1, 2, 1, 3)


@pytest.mark.parametrize(("name", "others"), [("CAST", []), ("MUL", [np.float32([1]), 0])])
def test_a_required_operand_that_is_omitted_fails_the_execution(name, others):
    g = GraphBuilder()
    y = g.op(name, omitted(F32), *others)
    with pytest.raises(OperandError, match=rf"{name} \(operation 0\): .* may not be omitted"):
        g.run(y)


def test_operations_are_alike_only_with_the_same_types_and_the_very_same_constants():
    g = GraphBuilder()
    x, twin, wider = (Tensor(tensor_type(F32, shape)) for shape in ((2,), (2,), (3,)))
    axis, equal_axis = (g.constant(I32, (1,), value=[0]) for _ in range(2))
    assert signature([x, axis], [twin]) == signature([twin, axis], [x])
    others = ([wider, axis], [x]), ([x, equal_axis], [x]), ([x, axis], [wider]), ([x], [axis, x])
    assert signature([x, axis], [x]) not in [signature(*each) for each in others]
