"""Tensors and graphs: the one representation that every later stage reads and rewrites."""

from nnapi_shim.graph.errors import ExecutionError, ModelError, OperandError, UnsupportedError
from nnapi_shim.graph.graph import Graph, Node
from nnapi_shim.graph.origin import Origin
from nnapi_shim.graph.tensor import ABSENT, Tensor, derive
from nnapi_shim.graph.types import (
    UNKNOWN,
    Array,
    Element,
    PerAxis,
    PerBlock,
    PerTensor,
    Shape,
    TensorType,
    with_size,
)

__all__ = [
    "ABSENT",
    "UNKNOWN",
    "Array",
    "Element",
    "ExecutionError",
    "Graph",
    "ModelError",
    "Node",
    "OperandError",
    "Origin",
    "PerAxis",
    "PerBlock",
    "PerTensor",
    "Shape",
    "Tensor",
    "TensorType",
    "UnsupportedError",
    "derive",
    "with_size",
]
