"""Operations on regions of interest within images. Regions are (x1, y1, x2, y2)."""

import math
from collections.abc import Iterator

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim.graph import Array, Element, Shape
from nnapi_shim.numerics.blas import matmul
from nnapi_shim.numerics.quantization import real, round_half_away
from nnapi_shim.ops.defs import boxes, windows
from nnapi_shim.ops.defs.boxes import check_shape, coordinates, real32
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import FLOATS, I32, NCHW, QUANT8, Slot, float_scalar, parameter
from nnapi_shim.ops.schema.table import Op

_REGION_INPUTS = (
    Slot("input"),
    Slot("rois", coordinates),
    Slot("batches", I32),
    parameter("output_height", minimum=1),
    parameter("output_width", minimum=1),
    parameter("stride_height", float_scalar),
    parameter("stride_width", float_scalar),
)
_MAX_SAMPLES = 1024  # Along one axis of one bin.
# A keypoint is refined by at most this many pixels.
_MAX_REFINEMENT = 1.5


def _regions_shape(call: Call) -> Shape:
    *_, channels = windows.image_shape(call)
    count = call.batches.size
    call.require(call.input.size, "input", "may not be empty")
    check_shape(call, "rois", count, 4)
    check_shape(call, "batches", count)
    for name in ("stride_height", "stride_width"):
        call.require(getattr(call, name) > 0, name, "must be positive")
    return windows.shape_in_layout(call, (count, call.output_height, call.output_width, channels))


def _regions(call: Call) -> Iterator[tuple[Array, Array]]:
    """Each region's image, and its corners in that image's pixels."""
    images = windows.as_nhwc(call, real(call.input))
    count, height, width, _ = images.shape
    strides = np.array([call.stride_width, call.stride_height] * 2, np.float32)
    corners = real32(call.rois) * (1 / strides)
    boxes.check_batches(call, count)
    boxes.check_corners(call, "rois", corners)
    inside = (corners >= 0) & (corners <= [width, height] * 2)
    boxes.check_values(call, inside, "rois", "has a region outside the image")
    return zip((images[index] for index in call.batches.array), corners, strict=True)


def _bin_weights(low: float, high: float, bins: int, samples: int, size: int) -> Array:
    """[bins, size]: each pixel's share in the mean of a bin's linearly interpolated samples."""
    step = np.float32(max(high - low, 1)) / np.float32(bins)
    samples = samples or math.ceil(step)
    positions = low + (np.arange(bins * samples) + 0.5) * (float(step) / samples)
    distances = np.abs(np.minimum(positions, size - 1)[:, None] - np.arange(size))
    return np.asarray(np.maximum(1 - distances, 0).reshape(bins, samples, size).mean(axis=1))


def _align(call: Call) -> Array:
    results = []
    for image, (x1, y1, x2, y2) in _regions(call):
        rows = _bin_weights(y1, y2, call.output_height, call.samples_height, image.shape[0])
        columns = _bin_weights(x1, x2, call.output_width, call.samples_width, image.shape[1])
        ys, xs = rows.any(axis=0), columns.any(axis=0)
        lines = matmul(rows[:, ys], image[np.ix_(ys, xs)].swapaxes(0, 1))
        results.append(matmul(columns[:, xs], lines.swapaxes(0, 1)))
    return windows.in_layout(call, np.stack(results))


def _align_shape(call: Call) -> Shape:
    for name in ("samples_height", "samples_width"):
        call.require(getattr(call, name) <= _MAX_SAMPLES, name, f"is over {_MAX_SAMPLES}")
    return _regions_shape(call)


Op(
    code=OperationCode.ROI_ALIGN,
    types=FLOATS + QUANT8,
    inputs=(
        *_REGION_INPUTS,
        parameter("samples_height", minimum=0),
        parameter("samples_width", minimum=0),
        NCHW,
    ),
    shape=_align_shape,
    reference=_align,
)


def _bins(first: float, last: float, count: int) -> list[slice]:
    step = np.float32(last - first + 1) / np.float32(count)
    edges = step * np.arange(count + 1, dtype=np.float32) + np.float32(first)
    return [slice(math.floor(edges[i]), math.ceil(edges[i + 1])) for i in range(count)]


def _pool(call: Call) -> Array:
    def largest(pixels: Array) -> Array:
        return np.asarray(pixels.max(axis=(0, 1)) if pixels.size else np.zeros(pixels.shape[2]))

    results = []
    for image, corners in _regions(call):
        x1, y1, x2, y2 = round_half_away(corners)
        rows, columns = _bins(y1, y2, call.output_height), _bins(x1, x2, call.output_width)
        results.append([[largest(image[row, column]) for column in columns] for row in rows])
    return windows.in_layout(call, np.array(results))


Op(
    code=OperationCode.ROI_POOLING,
    types=FLOATS + QUANT8,
    inputs=(*_REGION_INPUTS, NCHW),
    shape=_regions_shape,
    reference=_pool,
)


def _keypoints_shape(call: Call) -> list[Shape]:
    count, height, width, keypoints = windows.image_shape(call)
    call.require(height == width >= 2, "input", "must be square, and at least 2 by 2")
    check_shape(call, "rois", count, 4)
    return [(count, keypoints), (count, keypoints, 2)]


def _refine(around: Array, tolerance: float) -> tuple[float, Array]:
    """The top of the parabola through a 3x3 patch: its height and its (x, y) from the centre."""
    row, column = around[1], around[:, 1]
    slope = np.array([row[2] - row[0], column[2] - column[0]]) / 2
    xx, yy = (np.sum(line * [1, -2, 1]) for line in (row, column))
    xy = (around[2, 2] - around[2, 0] - around[0, 2] + around[0, 0]) / 4
    determinant = xx * yy - xy * xy
    if abs(determinant) < tolerance * (1 + xx * yy):
        return around[1, 1], np.zeros(2)
    step = (xy * slope[::-1] - slope * [yy, xx]) / determinant
    step /= max(np.abs(step).max() / _MAX_REFINEMENT, 1)
    curve = np.sum(np.outer(step, step) * [[xx, xy], [xy, yy]])
    return around[1, 1] + np.sum(slope * step) + curve / 2, step


def _keypoints(call: Call) -> list[Array]:
    heatmaps = windows.as_nhwc(call, real(call.input)).transpose(0, 3, 1, 2)
    rois, size = real(call.rois), heatmaps.shape[2]
    boxes.check_corners(call, "rois", rois)
    scores, points = np.empty(heatmaps.shape[:2]), np.empty((*heatmaps.shape[:2], 2))
    for index in np.ndindex(scores.shape):
        y, x = divmod(int(heatmaps[index].argmax()), size)
        around = np.pad(heatmaps[index], 1, mode="reflect")[y : y + 3, x : x + 3]
        scores[index], step = _refine(
            around, 1e-3 if call.input.element is Element.FLOAT16 else 1e-5
        )
        points[index] = (step + np.array([x, y]) + 0.5) / size
    low, high = rois[:, None, :2], rois[:, None, 2:]
    return [scores, low + points * (high - low)]


Op(
    code=OperationCode.HEATMAP_MAX_KEYPOINT,
    types=FLOATS + QUANT8,
    inputs=(Slot("input"), Slot("rois", coordinates), NCHW),
    outputs=(Slot("scores"), Slot("keypoints", coordinates)),
    shape=_keypoints_shape,
    reference=_keypoints,
)
