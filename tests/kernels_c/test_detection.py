import pytest

from nnapi_shim.devices import REFERENCE, CpuDevice
from nnapi_shim.graph import ExecutionError
from nnapi_shim.ops.schema.slots import F32, I32, U8
from tests.support.graphs import GraphBuilder, tensor_type

FLOAT, INT = tensor_type(F32), tensor_type(I32)


@pytest.mark.parametrize("per_class", [False, True])
@pytest.mark.parametrize(("classes", "labels"), [(2, 1), (7, 3), (3, 4)])
@pytest.mark.parametrize("extended", [False, True])
def test_detect(per_class, classes, labels, extended):
    g = GraphBuilder(classes)
    # Quantised scores are full of ties.
    scores = (
        g.input(U8, (2, 150, classes), 1 / 256) if extended else g.input(F32, (2, 150, classes))
    )
    anchors = g.constant(F32, (150, 4), value=g.rng.uniform(0.2, 1, (150, 4)))
    tensors = scores, g.input(F32, (2, 150, 6)), anchors
    parameters = (
        10.0,
        10.0,
        5.0,
        5.0,
        per_class,
        12,
        labels,
        5,
        0.5,
        0.3,
        False,
        *[classes, True, True] * extended,
    )
    outputs = g.op(
        "DETECTION_POSTPROCESSING",
        *tensors,
        *parameters,
        out=[FLOAT, FLOAT, INT, INT],
        extended=extended,
    )
    *_, counts = g.check(*outputs)
    assert counts.min() >= 5


def suppress(g, boxes, scores, limit, iou, least, sigma):
    thresholds = (g.input(F32, (1,), value=value) for value in (iou, least, sigma))
    return g.op("NON_MAX_SUPPRESSION", boxes, scores, [limit], *thresholds, out=[INT, FLOAT, INT])


@pytest.mark.parametrize(
    ("limit", "sigma"), [(5, 0), (300, 0), (40, 0.5), (40, -1e-40), (40, 1e-40)]
)
def test_suppress(limit, sigma):
    g = GraphBuilder()
    outputs = suppress(g, g.input(F32, (200, 4)), g.input(F32, (200,)), limit, 0.4, 0.1, sigma)
    assert g.check(*outputs)[2] >= 5


def test_the_better_of_two_overlapping_boxes_stays():
    g = GraphBuilder()
    boxes = g.input(F32, (3, 4), value=[[0, 0, 2, 2], [2, 2.2, 0, 0], [5, 5, 6, 6]])
    outputs = suppress(g, boxes, g.input(F32, (3,), value=[0.5, 0.75, 0.25]), 3, 0.5, 0, 0)
    assert [result.tolist() for result in g.check(*outputs)] == [[1, 2, 0], [0.75, 0.25, 0], 2]


@pytest.mark.parametrize("device", [REFERENCE, CpuDevice()], ids=lambda device: device.name)
def test_a_negative_sigma_fails(device):
    g = GraphBuilder()
    outputs = suppress(g, g.input(F32, (2, 4)), g.input(F32, (2,)), 1, 0.5, 0, -1)
    with pytest.raises(ExecutionError, match="NON_MAX_SUPPRESSION"):
        g.run(*outputs, device=device)
