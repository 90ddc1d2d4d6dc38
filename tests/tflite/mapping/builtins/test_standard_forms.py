"""The everyday forms of the ops that move data need nothing of our extension."""

import pytest

from tests.support import tflite
from tests.support.stored import element, operand, result, tensor
from tests.support.tflite import check_declined, check_op, constant, given, one_op

_PADDINGS = [[0, 0], [1, 2], [2, 0], [0, 0]]
_WINDOW = {"filter_width": 2, "filter_height": 3, "stride_w": 1, "stride_h": 2}
_LAST_ROW = {"begin_mask": 0b1101, "end_mask": 0b1101, "shrink_axis_mask": 0b0010}

# What follows an image of the shape [4, 2, 6, 4], and the options.
_FORMS = {
    "AVERAGE_POOL_2D": ([], _WINDOW),
    "BATCH_TO_SPACE_ND": ([[2, 2], [[0, 0], [0, 0]]], {}),
    "CONCATENATION": ([], {"axis": -1}),
    "DEPTH_TO_SPACE": ([], {"block_size": 2}),
    "GATHER": ([given([1, 0, 1])], {"axis": 1}),
    "MAX_POOL_2D": ([], _WINDOW),
    "PAD": ([constant(_PADDINGS, "int64")], {}),
    "RESHAPE": ([[8, -1]], {}),
    "RESIZE_BILINEAR": ([[4, 12]], {}),
    "RESIZE_NEAREST_NEIGHBOR": ([[3, 7]], {}),
    "SLICE": ([[1, 0, 2, 0], [2, -1, 3, 4]], {}),
    "SPACE_TO_BATCH_ND": ([[2, 3], [[1, 1], [0, 0]]], {}),
    "SPACE_TO_DEPTH": ([], {"block_size": 2}),
    "SQUEEZE": ([], {}),
    "STRIDED_SLICE": ([[0, -1, 0, 0], [0, 0, 0, 0], [1, 1, 1, 1]], _LAST_ROW),
    "TILE": ([[1, 2, 1, 3]], {}),
    "TRANSPOSE": ([[0, -1, 1, 2]], {}),
    "EXPAND_DIMS": ([-1], {}),
    "PADV2": ([_PADDINGS], {}),
}


@pytest.mark.parametrize("name", _FORMS)
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_a_library_of_feature_level_3_takes_them(library, name, dtype):
    others, options = _FORMS[name]
    inputs = [tensor((4, 2, 6, 4), dtype), *map(operand, others)]
    inputs += [element(3, dtype)] if name == "PADV2" else []
    check_op(name, inputs, result(dtype), check={"nnapi_library": library}, **options)


def test_top_k_stays_with_the_host_since_the_standard_form_orders_ties_otherwise(library):
    graph = one_op(
        "TOPK_V2", [tensor((2, 9), "uint8"), operand(3)], [result("uint8"), tflite.result("int32")]
    )
    check_declined(graph, "needs this package's", nnapi_library=library)


@pytest.mark.parametrize(("form", "weighted"), [("SPARSE", True), ("DENSE", False)])
def test_projections_that_android_fails_to_run_stay_with_the_host(library, form, weighted):
    inputs = [tflite.weights((6, 9)), tflite.tensor((3, 2), "int32")]
    inputs += [tflite.weights((3,))] * weighted
    graph = one_op("LSH_PROJECTION", inputs, tflite.result("int32"), type=form)
    check_declined(graph, "needs this package's", nnapi_library=library)
