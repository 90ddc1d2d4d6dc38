"""An ONNX model: nodes in an order that they can run in, with constants as arrays."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from onnx import helper

from nnapi_shim._cached import cached_property
from nnapi_shim._frontend import ModelError, TensorInfo
from nnapi_shim.tflite.model.graph import Tensor

MICROSOFT = "com.microsoft."  # The domain of ONNX Runtime's operators.


class Reference(NamedTuple):
    """An attribute in a function's body, which takes its value from this one of the call."""

    name: str


@dataclass(frozen=True, eq=False)
class Node:
    name: str  # The operator's, after its domain and a dot unless that is ONNX's own.
    opset: int
    inputs: tuple[str, ...]  # "" for one that is left out.
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]
    index: int  # In the file's list.

    @property
    def graphs(self) -> list[Graph]:
        return [value for value in self.attributes.values() if isinstance(value, Graph)]

    @property
    def reads(self) -> list[str]:
        """Its inputs, and what its graphs take from around them."""
        return [*filter(None, self.inputs), *(name for g in self.graphs for name in g.captures)]

    def __str__(self) -> str:
        return f"node {self.index} ({self.name})"


@dataclass(frozen=True, eq=False)
class Graph:
    """The model's, one that a node holds, or the body of a function."""

    nodes: Sequence[Node]
    inputs: Sequence[str]
    outputs: Sequence[str]
    constants: Mapping[str, Tensor]
    defaults: Mapping[str, Any]  # Of a function's attributes.

    @cached_property
    def captures(self) -> list[str]:
        """The names that it reads and does not define."""
        own = {*self.inputs, *self.constants, *(name for n in self.nodes for name in n.outputs)}
        read = (*(name for node in self.nodes for name in node.reads), *self.outputs)
        return [name for name in dict.fromkeys(read) if name not in own]

    def walk(self) -> Iterator[Node]:
        """Its nodes, and those of the graphs that they hold."""
        for node in self.nodes:
            yield node
            for graph in node.graphs:
                yield from graph.walk()


class Model(NamedTuple):
    graph: Graph
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    functions: Mapping[str, Graph]  # By the name that a node calls.


def dtype_of(code: int) -> np.dtype[Any]:
    if code not in helper.get_all_tensor_dtypes():
        raise ModelError(f"there is no element type {code}")
    return np.dtype(helper.tensor_dtype_to_np_dtype(code))
