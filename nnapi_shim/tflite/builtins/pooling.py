"""Pooling and resizing."""

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.builder import Builder
from nnapi_shim.tflite.builtins.table import builtin, direct
from nnapi_shim.tflite.graph import Node

for _name in ("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"):
    direct(_name, "padding", "stride_w", "stride_h", "filter_w", "filter_h", "activation")


@builtin("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", limits="a size that is not constant")
def resize(builder: Builder, node: Node) -> None:
    height, width = node.required(1).value.tolist()
    flags = [node.params.align_corners, node.params.half_pixel_centers]
    operands = [node.required(0), width, height, False, *(flags if any(flags) else [])]
    builder.emit(Op[node.name], operands, node.outputs)
