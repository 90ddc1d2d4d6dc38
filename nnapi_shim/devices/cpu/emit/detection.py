"""Selection among boxes."""

from dataclasses import asdict

from nnapi_shim._ffi import ffi
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.graph import Node
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.detection import Detect, Suppress


@emits(Detect)
def _detect(emit: Emitter, node: Node[Detect]) -> Tileable:
    scores, deltas, _ = node.inputs
    images, anchors, classes = scores.shape
    sizes = {"anchors": anchors, "classes": classes, "delta_stride": deltas.shape[2]}
    fields = params("nk_detect_params", **asdict(node.op), **sizes, rows=node.outputs[0].shape[1])
    work = emit.scratch((anchors + node.op.limit) * ffi.sizeof("nk_candidate"))
    return emit.call(
        "detect", fields, [*node.inputs, work, *node.outputs], images, cycles=anchors * classes
    )


@emits(Suppress)
def _suppress(emit: Emitter, node: Node[Suppress]) -> Tileable:
    boxes, limit = node.inputs[1].size, node.outputs[0].size
    work = emit.scratch(boxes * ffi.sizeof("nk_queued_box"))
    fields = params("nk_suppress_params", boxes=boxes, limit=limit, is_plain=node.op.is_plain)
    return emit.call("suppress", fields, [*node.inputs, work, *node.outputs])
