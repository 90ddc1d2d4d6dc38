"""Operations on boxes and regions, and those that hash or sample."""

import math
from collections.abc import Callable

import numpy as np

from nnapi_shim._enums import OperationCode as Code
from nnapi_shim.conformance.suite.draft import Draft, Step, rerun
from nnapi_shim.conformance.suite.encoding import Quantization
from nnapi_shim.conformance.suite.recipes.book import recipe
from nnapi_shim.conformance.suite.recipes.reduction import distinct
from nnapi_shim.graph import Array, Shape
from nnapi_shim.numerics.quantization import real
from nnapi_shim.ops.defs.windows import TO_NCHW

_EIGHTHS = Quantization(0.125)  # Of quantised coordinates.
_SIDE = 40  # Of an image, in pixels.
_LSH_DENSE = 2
_SAMPLES = 10_000
_NUDGE = 0.01  # Twenty times float16's rounding error.


def _boxes(d: Draft, *shape: int) -> Array:
    """Corners in eighths of a pixel, close enough together for many boxes to overlap."""
    low = d.rng.integers(0, _SIDE * 2, (*shape, 2))
    high = low + d.rng.integers(_SIDE * 2, _SIDE * 5, low.shape)
    return np.concatenate([low / 8, high / 8], -1)


def _batches(d: Draft, count: int, images: int) -> None:
    """Grouped by image, from the first, with none skipped."""
    d.set(batches=np.arange(count) * min(images, count) // count)


def _in_layout(d: Draft, nhwc: Array) -> Array:
    return nhwc.transpose(TO_NCHW) if d["nchw"] else nhwc


def _scores(d: Draft, shape: Shape) -> Array:
    return distinct(d, (math.prod(shape),)).reshape(shape)


def _is_clear_cut(step: Step) -> bool:
    """Whether the same boxes win when any one threshold moves a little."""
    node = step.node
    for slot, tensor in zip(node.op.input_slots, node.inputs, strict=True):
        if not slot.name.endswith(("threshold", "min_size", "sigma")):
            continue
        for factor in (1 - _NUDGE, 1 + _NUDGE):
            nudged = tensor.with_value(np.asarray(tensor.array * factor))
            results = rerun(node, {tensor: nudged}).outputs
            # All but the scores, which a soft suppression changes with its parameters.
            pairs = zip(results[1:], node.outputs[1:], strict=True)
            if not all(np.array_equal(a.array, b.array) for a, b in pairs):
                return False
    return True


@recipe("AXIS_ALIGNED_BBOX_TRANSFORM")
def _transform(d: Draft) -> None:
    count, images = d.length(33), d.between(1, 3)
    d.give("rois", _boxes(d, count), _EIGHTHS)
    d.give("deltas", d.noise((count, 4 * d.between(1, 3)), 0.5))
    d.give("image_sizes", d.rng.integers(_SIDE // 2, _SIDE, (images, 2)) * 1.0, _EIGHTHS)
    _batches(d, count, images)


@recipe("BOX_WITH_NMS_LIMIT")
def _suppress(d: Draft) -> Callable[[Step], bool]:
    count, classes = d.between(5, 12), d.between(2, 3)
    d.give("scores", _scores(d, (count, classes)))
    d.give("rois", _boxes(d, count, classes).reshape(count, -1), _EIGHTHS)
    _batches(d, count, d.between(1, 2))
    d.set(score_threshold=d.rng.uniform(0.1, 0.3), discard_threshold=d.rng.uniform(0.05, 0.1))
    d.set(limit=d.in_turn("limit", (-1, 4)), iou_threshold=d.rng.uniform(0.3, 0.5), sigma=0.5)
    d.quantize_output("output_rois", _EIGHTHS)

    def is_fair(step: Step) -> bool:
        """Softened scores may not have come close enough to change places."""
        scores = np.sort(real(step.node.outputs[0]))
        return bool(np.all(np.diff(scores) > _NUDGE * scores[1:])) and _is_clear_cut(step)

    return is_fair


@recipe("GENERATE_PROPOSALS")
def _propose(d: Draft) -> Callable[[Step], bool]:
    """The images are large, so that whether a box's centre lies in one is never in doubt."""
    images, height, width, anchors = d.rng.integers((1, 2, 2, 2), (3, 4, 4, 4)).tolist()
    d.give("input", _in_layout(d, _scores(d, (images, height, width, anchors))))
    d.give("deltas", _in_layout(d, d.noise((images, height, width, 4 * anchors), 0.3)))
    d.give("anchors", _boxes(d, anchors), _EIGHTHS)
    d.give("image_sizes", d.rng.integers(_SIDE, 2 * _SIDE, (images, 2)) * 1.0, _EIGHTHS)
    d.set(stride_height=d.pick(4, 8), stride_width=d.pick(4, 8), min_size=d.rng.uniform(1, 12))
    d.set(limit_before=d.pick(-1, 7), limit_after=d.pick(-1, 3))
    d.set(iou_threshold=d.rng.uniform(0.3, 0.5))
    d.quantize_output("output_rois", _EIGHTHS)
    return _is_clear_cut


@recipe("DETECTION_POSTPROCESSING")
def _detect(d: Draft) -> Callable[[Step], bool]:
    images, anchors, limit = d.between(1, 2), d.between(9, 20), d.between(2, 5)
    d.give("scores", _scores(d, (images, anchors, d.between(2, 4))))
    d.give("deltas", d.noise((images, anchors, d.pick(4, 6)), 2))
    d.give("anchors", d.rng.uniform(0.3, 0.7, (anchors, 4)))
    d.set(scale_y=10, scale_x=8, scale_h=5, scale_w=4, limit=limit, classes_per_detection=1)
    d.set(limit_per_class=d.between(2, 5), score_threshold=d.rng.uniform(0.1, 0.4))
    d.set(iou_threshold=d.rng.uniform(0.3, 0.5))
    # What rows without a detection hold is left open.
    return lambda step: bool(np.all(step.node.outputs[3].array == limit)) and _is_clear_cut(step)


@recipe("ROI_ALIGN ROI_POOLING")
def _regions(d: Draft) -> None:
    """Pooling rounds: its corners are away from halves, and powers of 2 keep its bins exact."""
    images, count = d.between(1, 2), d.between(1, 5)
    _, (_, height, width, _) = d.image(images, d.between(8, 14), d.between(8, 14), d.length(33))
    strides = d.pick(1, 2, 4), d.pick(1, 2, 4)
    low = d.rng.integers(0, 3, (count, 2))
    high = d.rng.integers(low + 3, (width - 1, height - 1))
    corners = np.hstack([low, high]) + d.rng.choice([0, 0.25, 0.75], (count, 4))
    d.give("rois", corners * np.tile(strides, 2), _EIGHTHS)
    _batches(d, count, images)
    d.set(stride_width=strides[0], stride_height=strides[1])
    if d.code == Code.ROI_POOLING:
        d.set(output_height=d.pick(1, 2, 4), output_width=d.pick(1, 2, 4))
        return
    d.set(output_height=d.between(1, 5), output_width=d.between(1, 5))
    samples = d.rng.integers(1, 4, 2) * d.either("samples")
    d.set(samples_height=samples[0], samples_width=samples[1])
    d.rescale_output()


@recipe("HEATMAP_MAX_KEYPOINT")
def _keypoints(d: Draft) -> None:
    """Each map has one smooth peak, nearer to one inner pixel than to any other."""
    count, size, keypoints = d.between(1, 3), d.between(4, 8), d.length(17)
    shape = (2, count, 1, 1, keypoints)
    y, x = d.rng.integers(1, size - 1, shape) + d.noise(shape, 0.3)
    rows, columns = np.indices((size, size))[..., np.newaxis]
    peaks = d.rng.uniform(2, 4, shape[1:]) * np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 2)
    d.give("input", _in_layout(d, peaks))
    d.give("rois", _boxes(d, count), _EIGHTHS)
    d.rescale_output("scores")
    d.quantize_output("keypoints", _EIGHTHS)


@recipe("LSH_PROJECTION")
def _project(d: Draft) -> None:
    rows = d.between(1, 9)
    d.set(seeds=d.noise((d.between(2, 4), d.between(2, 8))), input=d.noise((rows, d.length(33))))
    if d["form"] == _LSH_DENSE:
        d.set(weights=d.noise((rows,)))
    else:
        d.omit("weights")


@recipe("RANDOM_MULTINOMIAL")
def _sample(d: Draft) -> None:
    """One class of each row stands out, so that a uniform sampler is far off."""
    logits = d.noise((d.between(1, 3), d.length(17, least=3)), 1)
    logits[np.arange(len(logits)), d.rng.integers(0, logits.shape[1], len(logits))] = 3
    d.set(logits=logits, samples=_SAMPLES, seeds=d.rng.integers(1, 1000, 2))
