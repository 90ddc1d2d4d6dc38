"""Tensors and graphs: the one representation that every later stage reads and rewrites."""

from nnapi_shim.graph.errors import ExecutionError, ModelError, OperandError, UnsupportedError
from nnapi_shim.graph.graph import Graph, Node
from nnapi_shim.graph.tensor import ABSENT, Array, Tensor
from nnapi_shim.graph.types import UNKNOWN, ChannelScales, Shape, TensorType

__all__ = [
    "ABSENT",
    "UNKNOWN",
    "Array",
    "ChannelScales",
    "ExecutionError",
    "Graph",
    "ModelError",
    "Node",
    "OperandError",
    "Shape",
    "Tensor",
    "TensorType",
    "UnsupportedError",
]
