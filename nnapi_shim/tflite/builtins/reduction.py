"""Reductions, softmax and normalisation."""

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.builder import Builder
from nnapi_shim.tflite.builtins.table import builtin, direct
from nnapi_shim.tflite.graph import Node

direct("SOFTMAX", "beta")


@builtin("MEAN")
def mean(builder: Builder, node: Node) -> None:
    axes = builder.as_vector(node.required(1))
    builder.emit(Op.MEAN, [node.required(0), axes, int(node.params.keep_dims)], node.outputs)
