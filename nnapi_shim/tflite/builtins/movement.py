"""Ops that change shapes and move data."""

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.builder import Builder
from nnapi_shim.tflite.builtins.table import builtin, direct
from nnapi_shim.tflite.graph import Declined, Node, constant

direct("PAD")


@builtin("CONCATENATION", limits="a fused activation")
def concatenation(builder: Builder, node: Node) -> None:
    if node.params.activation:
        raise Declined("it has a fused activation")
    axis = node.params.axis % max(node.required(0).rank, 1)
    builder.emit(Op.CONCATENATION, [*node.inputs, axis], node.outputs)


@builtin("RESHAPE")
def reshape(builder: Builder, node: Node) -> None:
    shape = node.optional(1)
    if shape is None or shape.rank != 1 or shape.dtype != np.int32:
        sizes = node.params.shape[: node.params.shape_length]
        # Old converters write the shape of a scalar as [0].
        shape = constant(np.array(() if sizes == (0,) else sizes, np.int32))
    builder.emit(Op.RESHAPE, [node.required(0), shape], node.outputs)
