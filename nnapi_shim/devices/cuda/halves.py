"""Keeps the operands of products in float16, which halves their bytes and suits tensor cores.

That rounds them in a relaxed model. In any other it is done only where they were float16 anyway.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from nnapi_shim.devices.cuda import fusion
from nnapi_shim.devices.cuda.dense.product import Dense
from nnapi_shim.devices.cuda.target import GpuTarget
from nnapi_shim.graph import Element, Graph, Node, Tensor
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.attention import Attention
from nnapi_shim.primitives.convolution import Convolution, MatMul
from nnapi_shim.primitives.image import Pool
from nnapi_shim.primitives.storage import Convert, Reshape


def permitted(graph: Graph[Primitive], target: GpuTarget) -> GpuTarget:
    """The target, but not relaxed for int16: its float32 stand-ins need more bits than float16."""
    has_int16 = any(
        x.element is Element.INT16
        for node in graph.nodes
        if isinstance(node.op, Convert)
        for x in node.inputs
    )
    return target._replace(relaxed=False) if has_int16 else target


def _widens(node: Node[Any]) -> bool:
    return isinstance(node.op, Convert) and node.inputs[0].dtype == np.float16


def _gains(reader: Node[Any], x: Tensor) -> bool:
    if isinstance(reader.op, Attention):
        return x not in reader.inputs[3:]
    if isinstance(reader.op, Dense):
        return reader.op.gains_from_halves(reader)
    return isinstance(reader.op, Convolution | MatMul | Pool) and x not in reader.inputs[2:]


def _shapes_of_results(graph: Graph[Primitive]) -> dict[Tensor, list[Tensor]]:
    """Each tensor that is no reshape of another, with all that share its bytes."""
    origins: dict[Tensor, Tensor] = {}
    shapes: dict[Tensor, list[Tensor]] = defaultdict(list)
    for node in graph.nodes:
        for y in node.outputs:
            source = node.inputs[0] if isinstance(node.op, Reshape) else y
            origins[y] = origins.get(source, source)
            shapes[origins[y]].append(y)
    return shapes


def narrow_operands(graph: Graph[Primitive], target: GpuTarget) -> Graph[Primitive]:
    producers, readers, outputs = graph.producers(), graph.consumers(), set(graph.outputs)
    halves: dict[Tensor, Tensor] = {}
    for origin, tensors in _shapes_of_results(graph).items():
        producer = producers.get(origin)
        if producer is None or not (target.relaxed or _widens(producer)):
            continue
        if any(x.dtype != np.float32 or x in outputs for x in tensors):
            continue
        uses = [(n, x) for x in tensors for n in readers[x] if not isinstance(n.op, Reshape)]
        others = [use for use in uses if not _gains(*use)]
        if len(others) < len(uses) and all(
            fusion.goes_through_access(*use) for use in [(producer, origin), *others]
        ):
            for x in tensors:
                halves[x] = replace(x, type=replace(x.type, element=Element.FLOAT16))

    def narrowed(node: Node[Any]) -> Node[Any]:
        op = Reshape() if _widens(node) and node.output in halves else node.op
        inputs, results = (
            tuple(halves.get(x, x) for x in end) for end in (node.inputs, node.outputs)
        )
        return Node(op, inputs, results, node.origin)

    return replace(graph, nodes=tuple(map(narrowed, graph.nodes))) if halves else graph
