"""Ops that read or change only a shape, or make a tensor of a given one."""

import numpy as np

from nnapi_shim._enums import OperandCode
from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.mapping.builder import Argument, Builder, Omitted
from nnapi_shim.tflite.mapping.builtins.stored import mover, narrowed, number
from nnapi_shim.tflite.mapping.builtins.table import builtin, direct
from nnapi_shim.tflite.model.graph import Node
from nnapi_shim.tflite.model.refusals import Unsupported

for _name in ("BROADCAST_ARGS", "BROADCAST_TO", "RANGE", "RANK", "SHAPE", "ZEROS_LIKE"):
    direct(_name)


def _new_shape(node: Node) -> list[Argument]:
    shape = node.optional(1)
    if shape is not None and shape.rank == 1 and shape.dtype == np.int32:
        return [shape]
    if shape is not None and not shape.is_constant:
        # It may have no data, which the host forgives in this op alone.
        raise Unsupported("its second input is neither a shape nor a constant")
    sizes = node.params.new_shape
    # Old converters write the shape of a scalar as [0].
    return [np.array(() if sizes == (0,) else sizes, np.int32)]


def _squeezed_axes(node: Node) -> list[Argument]:
    axes = node.params.squeeze_dims
    return [np.array(axes, np.int32) if axes else Omitted(OperandCode.TENSOR_INT32)]


mover("RESHAPE", _new_shape)
mover("SQUEEZE", _squeezed_axes)
mover("EXPAND_DIMS", lambda node: [number(node.required(1))])


@builtin("FILL")
def fill(builder: Builder, node: Node) -> None:
    shape, value = narrowed(node.required(0)), node.required(1)
    has_scalar = value.is_float or value.dtype == np.int32
    builder.emit(Op.FILL, [shape, number(value) if has_scalar else value], node.outputs)
