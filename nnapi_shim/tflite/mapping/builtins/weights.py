"""Ops that only unpack weights. On a constant they are folded (model/constants.py)."""

from nnapi_shim.tflite.mapping.builder import Builder
from nnapi_shim.tflite.mapping.builtins.table import builtin
from nnapi_shim.tflite.model.graph import Node
from nnapi_shim.tflite.model.refusals import Unsupported


@builtin("DENSIFY", limits="an input that is not constant")
def densify(builder: Builder, node: Node) -> None:
    raise Unsupported("its input is not a constant")
