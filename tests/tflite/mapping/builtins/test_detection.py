import numpy as np
import pytest
from flatbuffers import flexbuffers

from tests.support.tflite import check_op, constant, given, result, tensor, weights

ANCHORS = 120


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize(
    "options",
    [
        {"num_classes": 5},
        {"num_classes": 6},
        {"num_classes": 5, "use_regular_nms": True, "detections_per_class": 3},
    ],
    ids=["background", "no background", "per class"],
)
def test_detection_post_process(dtype, options):
    if dtype == "float32":
        inputs = [tensor((1, ANCHORS, 4)), tensor((1, ANCHORS, 6), low=0, high=1)]
        inputs.append(weights((ANCHORS, 4), low=0.1, high=1))
    else:
        inputs = [tensor((1, ANCHORS, 4), dtype, scale=0.02, zero_point=128)]
        inputs.append(tensor((1, ANCHORS, 6), dtype, scale=1 / 256))
        inputs.append(weights((ANCHORS, 4), dtype, low=20, scale=1 / 256))
    scales = {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    thresholds = {"nms_score_threshold": 0.5, "nms_iou_threshold": 0.4}
    limits = {"max_detections": 10, "max_classes_per_detection": 1}
    encoded = bytes(flexbuffers.Dumps(scales | thresholds | limits | options))
    outputs = [result() for _ in range(4)]
    check_op("TFLite_Detection_PostProcess", inputs, outputs, custom_options=encoded)


@pytest.mark.parametrize("limit", [constant(7), constant(90), given(7)], ids=["7", "90", "given"])
@pytest.mark.parametrize("sigma", [None, 0.0, 0.5])
def test_non_max_suppression(limit, sigma):
    inputs = [tensor((60, 4)), tensor((60,)), limit, given(0.4), constant(0.1)]
    if sigma is None:
        check_op("NON_MAX_SUPPRESSION_V4", inputs, [result("int32"), result("int32")])
    else:
        outputs = [result("int32"), result(), result("int32")]
        check_op("NON_MAX_SUPPRESSION_V5", [*inputs, constant(sigma)], outputs)


@pytest.mark.parametrize("device", ["shim-cpu", "nnapi-reference"])
@pytest.mark.parametrize(("count", "sigma"), [(1, 0.0), (2, 0.0), (9, 0.0), (90, 0.0), (91, 0.3)])
@pytest.mark.parametrize("has_empty_box", [False, True])
def test_suppression_breaks_ties_as_the_host_does(device, count, sigma, has_empty_box):
    """Scores that were quantised are often equal. An empty box is picked again and again."""
    corners = weights((count, 4)).value
    corners[-1] *= not has_empty_box
    scores = weights((count,), "int32", 1, 4).value / 4
    inputs = [given(corners), given(scores, "float32"), *map(constant, (40, 0.4, 0.1, sigma))]
    outputs = [result("int32"), result(), result("int32")]
    check = {"accelerator_name": device, "on_reference": True, "runs": 1}
    check_op("NON_MAX_SUPPRESSION_V5", inputs, outputs, check=check)


# With its seed, a row of these many words falls in each of the hash function's ranges of length.
@pytest.mark.parametrize("words", [1, 3, 4, 7, 8, 15, 16, 31, 32, 50])
@pytest.mark.parametrize("form", ["SPARSE", "DENSE"])
def test_lsh_projection(words, form):
    inputs = [weights((6, 9)), tensor((3, words), "int32"), *[weights((3,))] * (words % 2)]
    check_op("LSH_PROJECTION", inputs, result("int32"), type=form, check={"on_reference": True})


def test_lsh_projection_of_single_bytes():
    inputs = [weights((6, 9)), given(np.uint8([3, 200, 7]))]
    check_op("LSH_PROJECTION", inputs, result("int32"), type="DENSE", check={"on_reference": True})
