import numpy as np
import pytest

from nnapi_shim.graph import ExecutionError
from nnapi_shim.ops.schema.slots import F32, I32
from tests.support.graphs import GraphBuilder, tensor_type


def regions(name, roi, batch, *extra):
    g = GraphBuilder()
    image = g.input(F32, (1, 4, 4, 1), value=np.arange(16))
    rois, batches = g.input(F32, (1, 4), value=roi), g.input(I32, (1,), value=batch)
    return g.run(g.op(name, image, rois, batches, 1, 2, 1.0, 1.0, *extra, False))[0].ravel()


def test_roi_align_takes_the_mean_of_each_bin():
    assert regions("ROI_ALIGN", [0, 0, 2, 2], 0, 2, 2).tolist() == [4.5, 5.5]


def test_roi_pooling_takes_the_largest_of_each_bin():
    assert regions("ROI_POOLING", [0, 0, 3, 1], 0).tolist() == [5, 7]


@pytest.mark.parametrize(
    ("roi", "batch", "message"),
    [
        ([0, 0, 2, 2], 1, "batches .* has an index out of range"),
        ([0, 0, 2, 5], 0, "rois .* has a region outside the image"),
        ([2, 0, 1, 2], 0, "rois .* has a box of negative size"),
        ([0, 0, np.nan, 2], 0, "rois .* has a box of negative size"),
    ],
)
def test_bad_regions_fail_the_execution(roi, batch, message):
    with pytest.raises(ExecutionError, match=message):
        regions("ROI_POOLING", roi, batch)


def test_roi_align_reads_no_pixel_outside_its_region():
    g = GraphBuilder()
    image = g.input(F32, (1, 4, 4, 1), value=[*range(15), np.inf])
    y = g.op("ROI_ALIGN", image, np.float32([[0, 0, 2, 2]]), [0], 1, 2, 1.0, 1.0, 2, 2, False)
    assert g.run(y)[0].ravel().tolist() == [4.5, 5.5]


@pytest.mark.parametrize(("limit", "expected"), [(-1, [3, 2, 1]), (0, [3, 2, 1]), (2, [3, 2])])
def test_only_a_positive_number_limits_the_proposals(limit, expected):
    g = GraphBuilder()
    scores = g.input(F32, (1, 1, 3, 1), value=[1, 3, 2])
    deltas = np.zeros((1, 1, 3, 4), np.float32)
    tensors = scores, deltas, np.float32([[0, 0, 4, 4]]), np.float32([[30, 30]])
    types = [tensor_type(code) for code in (F32, F32, I32)]
    outputs = g.op("GENERATE_PROPOSALS", *tensors, 8.0, 8.0, 0, limit, 0.5, 1.0, False, out=types)
    assert g.run(*outputs)[0].tolist() == expected
