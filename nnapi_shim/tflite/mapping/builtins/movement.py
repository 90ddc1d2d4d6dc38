"""Ops that reorder, join and pad."""

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.mapping.builder import Builder
from nnapi_shim.tflite.mapping.builtins.stored import (
    axes_from_zero,
    emit_move,
    from_zero,
    is_rescaled,
    mover,
    narrowed,
    number,
)
from nnapi_shim.tflite.mapping.builtins.table import builtin
from nnapi_shim.tflite.model.graph import Node
from nnapi_shim.tflite.model.refusals import Unsupported

mover("TRANSPOSE", lambda node: [axes_from_zero(node.required(1), sum(node.required(1).shape))])
mover("TILE", lambda node: [narrowed(node.required(1))])
mover("MIRROR_PAD", lambda node: [narrowed(node.required(1)), node.params.mode - 1])
mover("DEPTH_TO_SPACE", lambda node: [node.params.block_size])
mover("SPACE_TO_DEPTH", lambda node: [node.params.block_size])


@builtin("PAD", "PADV2")
def pad(builder: Builder, node: Node) -> None:
    operands, value = [node.required(0), narrowed(node.required(1))], node.optional(2)
    if value is None:
        emit_move(builder, Op.PAD, operands, node)
    else:
        has_scalar = value.dtype not in (np.int64, np.bool_)
        emit_move(builder, Op.PAD_V2, [*operands, number(value) if has_scalar else value], node)


@builtin("REVERSE_V2")
def reverse(builder: Builder, node: Node) -> None:
    x = node.required(0)
    axes = axes_from_zero(node.required(1), x.rank if builder.knows_shape(x) else 0)
    emit_move(
        builder, Op.REVERSE, [x, axes], node, extended=axes.shape != (1,) or not axes.is_constant
    )


@builtin("SPACE_TO_BATCH_ND")
def space_to_batch(builder: Builder, node: Node) -> None:
    emit_move(builder, Op.SPACE_TO_BATCH_ND, node.inputs, node, extended=node.required(0).rank != 4)


@builtin("BATCH_TO_SPACE_ND")
def batch_to_space(builder: Builder, node: Node) -> None:
    x, block, crops = map(node.required, range(3))
    if x.rank == 4 and crops.is_constant and not crops.value.any():
        emit_move(builder, Op.BATCH_TO_SPACE_ND, [x, block], node)
    else:
        emit_move(builder, Op.BATCH_TO_SPACE_ND, [x, block, False, crops], node, extended=True)


@builtin("CONCATENATION", limits="a fused activation; int16 parts of different scales")
def concatenation(builder: Builder, node: Node) -> None:
    first, (output,) = node.required(0), node.outputs
    if node.params.fused_activation_function:
        raise Unsupported("it has a fused activation")
    if output.dtype == np.int16 and is_rescaled(output, node.inputs):
        builder.host_differs("its int16 parts have different scales, which the host ignores")
    if first.rank == 0 and all(part.is_constant for part in node.inputs):
        builder.emit(Op.PACK, [node.params.axis, *node.inputs], [output])
    else:
        axis = from_zero(node.params.axis, first.rank if builder.knows_shape(first) else 0)
        builder.emit(Op.CONCATENATION, [*node.inputs, axis], [output])


@builtin("PACK")
def pack(builder: Builder, node: Node) -> None:
    first = node.required(0)
    axis = from_zero(node.params.axis, first.rank + 1 if builder.knows_shape(first) else 0)
    builder.emit(Op.PACK, [axis, *node.inputs], node.outputs)
