"""Detection post-processing and non-maximum suppression."""

from collections.abc import Sequence

from nnapi_shim._enums import OperationCode
from nnapi_shim.compiler.lowering.builder import Builder, lowers
from nnapi_shim.graph import Tensor
from nnapi_shim.ops import Call
from nnapi_shim.ops.defs.detection import detector
from nnapi_shim.primitives.detection import Suppress


@lowers(OperationCode.DETECTION_POSTPROCESSING)
def _detect(b: Builder, call: Call) -> Sequence[Tensor]:
    inputs = [b.real(x) for x in (call.scores, call.deltas, call.anchors)]
    return b.add_many(detector(call), inputs, [output.type for output in call.node.outputs])


@lowers(OperationCode.NON_MAX_SUPPRESSION)
def _suppress(b: Builder, call: Call) -> Sequence[Tensor]:
    inputs = [call.boxes, call.scores, call.iou_threshold, call.score_threshold, call.sigma]
    return b.add_many(
        Suppress(call.is_plain), inputs, [output.type for output in call.node.outputs]
    )
