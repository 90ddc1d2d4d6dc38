"""Evaluates a canonical graph with the primitives' NumPy references."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnapi_shim.graph import Graph, Node, Tensor
from nnapi_shim.numerics.quantization import store
from nnapi_shim.primitives.base import Primitive


def _evaluate(node: Node[Primitive]) -> list[Tensor]:
    with np.errstate(all="ignore"):
        results = node.op.reference(node)
        pairs = zip(node.outputs, results if isinstance(results, list) else [results], strict=True)
        return [Tensor(y.type, store(np.reshape(array, y.shape), y.type)) for y, array in pairs]


def interpret(graph: Graph[Primitive], inputs: Sequence[Tensor]) -> list[Tensor]:
    """The outputs as constants. Each input is a constant or is omitted. Raises ExecutionError."""
    pairs = zip(graph.inputs, inputs, strict=True)
    known = {x: given if given.omitted else given.with_type(x.type) for x, given in pairs}
    for node in graph.nodes:
        results = _evaluate(replace(node, inputs=tuple(known.get(x, x) for x in node.inputs)))
        known.update(zip(node.outputs, results, strict=True))
    return [known.get(y, y) for y in graph.outputs]
