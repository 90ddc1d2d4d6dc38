"""Detection post-processing, non-maximum suppression and hashing."""

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.mapping.builder import Argument, Builder
from nnapi_shim.tflite.mapping.builtins.table import builtin
from nnapi_shim.tflite.model.graph import Node
from nnapi_shim.tflite.model.refusals import Unsupported

_DETECTION_DEFAULTS = {"detections_per_class": 100, "use_regular_nms": False}
_DENSE = 2
# From TFLite's sparse and dense. Its sparse form offsets the signatures, as NNAPI's third does.
_PROJECTION_FORMS = {1: 3, _DENSE: _DENSE}


@builtin("TFLite_Detection_PostProcess", custom=True)
def detection_post_process(builder: Builder, node: Node) -> None:
    from flatbuffers import flexbuffers  # Few models need it.

    options = _DETECTION_DEFAULTS | flexbuffers.Loads(node.custom_options)
    deltas, scores, anchors = map(node.required, range(3))
    parameters: list[Argument] = [
        *(float(options[f"{axis}_scale"]) for axis in "yxhw"),
        bool(options["use_regular_nms"]),
        int(options["max_detections"]),
        int(options["max_classes_per_detection"]),
        int(options["detections_per_class"]),
        float(options["nms_score_threshold"]),
        float(options["nms_iou_threshold"]),
        False,  # Labels count from the first class after the background.
        int(options["num_classes"]),
        True,  # A box that meets a threshold exactly is kept.
        True,  # Each box has as many rows as it may have classes.
    ]
    boxes, classes, found_scores, count = node.outputs
    labels, found = builder.temporary(np.int32), builder.temporary(np.int32)
    builder.emit(
        Op.DETECTION_POSTPROCESSING,
        [scores, deltas, anchors, *parameters],
        [found_scores, boxes, labels, found],
        extended=True,
    )
    builder.emit(Op.CAST, [labels], [classes])
    builder.emit(Op.CAST, [found], [count])


@builtin("NON_MAX_SUPPRESSION_V4", limits="quantised boxes")
def hard_suppression(builder: Builder, node: Node) -> None:
    indices, count = node.outputs
    outputs = [indices, builder.temporary(np.float32), count]
    builder.emit(Op.NON_MAX_SUPPRESSION, [*node.operands, np.zeros(1, np.float32)], outputs)


@builtin("NON_MAX_SUPPRESSION_V5", limits="quantised boxes")
def soft_suppression(builder: Builder, node: Node) -> None:
    builder.emit(Op.NON_MAX_SUPPRESSION, node.operands, node.outputs)


@builtin("LSH_PROJECTION")
def lsh_projection(builder: Builder, node: Node) -> None:
    if node.params.type not in _PROJECTION_FORMS:
        raise Unsupported(f"{node.params.type} is no type of projection")
    operands = [node.required(0), node.required(1), node.optional(2)]
    form = _PROJECTION_FORMS[node.params.type]
    # Android's kernel takes weights in the dense form, and only there.
    is_unusual = (node.optional(2) is None) == (form == _DENSE)
    builder.emit(Op.LSH_PROJECTION, [*operands, form], node.outputs, extended=is_unusual)
