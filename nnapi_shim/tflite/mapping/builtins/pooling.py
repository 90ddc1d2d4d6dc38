"""Pooling and resizing."""

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.mapping.builder import Argument, Builder
from nnapi_shim.tflite.mapping.builtins.stored import emit_move
from nnapi_shim.tflite.mapping.builtins.table import builtin, fuse_code
from nnapi_shim.tflite.model.graph import Node, Tensor
from nnapi_shim.tflite.model.refusals import Unsupported


@builtin("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D")
def pool(builder: Builder, node: Node) -> None:
    """As in XNNPACK, a window may overhang an image that has become too small for it."""
    p, nchw, overhangs = node.params, False, True
    window = [p.padding, p.stride_w, p.stride_h, p.filter_width, p.filter_height]
    operands = [node.required(0), *window, fuse_code(node)]
    emit_move(builder, Op[node.name], operands, node, if_extended=[nchw, overhangs])


def _width_and_height(builder: Builder, size: Tensor) -> list[Argument]:
    if size.is_constant:
        if size.shape != (2,):
            raise Unsupported("its size does not have two elements")
        return list(size.value[::-1].tolist())
    height, width = (builder.temporary(size, (1,)) for _ in range(2))
    builder.emit(Op.SPLIT, [size, 0, 2], [height, width])
    return [width, height]


@builtin("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(builder: Builder, node: Node) -> None:
    image = node.required(0)
    flags = [node.params.align_corners, node.params.half_pixel_centers]
    extended = all(flags)
    # The reference kernels interpolate signed integers in fixed point. Other libraries cannot.
    if node.name == "RESIZE_BILINEAR" and image.dtype.kind == "i" and builder.has_extension:
        flags.append(True)
    operands = [image, *_width_and_height(builder, node.required(1)), False]
    emit_move(
        builder, Op[node.name], operands + (flags if any(flags) else []), node, extended=extended
    )
