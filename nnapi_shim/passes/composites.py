"""A known composite becomes a primitive, and any other is inlined.

The body says what a composite computes. Its name only says what to look for: exporters have put a
further factor into `odml.rms_norm`, and have written `odml.group_norm` for a layer norm.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from nnapi_shim.graph import Graph, Node, Origin, Tensor, TensorType
from nnapi_shim.graph.rewrite import replace_nodes
from nnapi_shim.passes.norms import raise_norms
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.control import Composite
from nnapi_shim.primitives.reduction import Norm
from nnapi_shim.primitives.storage import Reshape

# They are x, a gain and, if it is centred, a shift.
_NORM_INPUTS = {"odml.rms_norm": 2, "odml.layer_norm": 3, "odml.group_norm": 3}


def _inlined(
    body: Graph[Primitive], inputs: Sequence[Tensor], outputs: Sequence[Tensor], origin: Origin
) -> list[Node[Primitive]]:
    """The body's nodes, with new tensors between these inputs and outputs."""
    nodes = list[Node[Primitive]]()
    known = dict(zip(body.inputs, inputs, strict=True))
    for each in expand_composites(body).nodes:
        read = tuple(map(known.get, each.inputs, each.inputs))
        if isinstance(each.op, Reshape) and read[0].is_constant:
            known[each.output] = read[0].with_type(each.output.type)
        else:
            nodes.append(Node(each.op, read, tuple(Tensor(y.type) for y in each.outputs), origin))
            known.update(zip(each.outputs, nodes[-1].outputs, strict=True))
    ends = zip(body.outputs, outputs, strict=True)
    return nodes + [Node(Reshape(), (known.get(x, x),), (y,), origin) for x, y in ends]


def _find_norm(body: Graph[Primitive], rows: tuple[Tensor | None, ...]) -> Norm | None:
    """The norm of its first input that the body computes with these rows. None stands for any."""
    x, y, centered = body.inputs[0], Tensor(body.outputs[0].type), len(rows) == 2
    # `raise_norms` needs constants, so numbers that no body would hold stand in for any row.
    ramp = np.linspace(np.e, np.pi, x.shape[-1], dtype=np.float32)
    probes = [row or Tensor.of(ramp + k) for k, row in enumerate(rows)]
    graph = raise_norms(Graph(tuple(_inlined(body, [x, *probes], [y], Origin())), (x,), (y,)))
    zeros = [] if centered else [Tensor.of(np.zeros_like(ramp))]
    match [each for each in graph.nodes if not isinstance(each.op, Reshape)]:
        case [Node(Norm() as op, (_, *found))] if op.centered == centered:
            pairs = zip(found, probes + zeros, strict=True)
            return op if all(np.array_equal(a.array, b.array) for a, b in pairs) else None
    return None


def _as_norm(node: Node[Composite], find_norm: Callable[..., Norm | None]) -> Node[Norm] | None:
    """None if the name, the attributes, the operands or the body are not those of a norm."""
    body, epsilon = node.op.body, node.op.attributes.get("epsilon")
    if len(node.inputs) != _NORM_INPUTS.get(node.op.name) or len(node.outputs) != 1:
        return None
    x, *rows = node.inputs
    row = TensorType.of(np.float32, x.type.dims[-1:] if x.type.dims else (0,))
    if any(given.omitted or given.type != row for given in rows) or x.type != node.output.type:
        return None
    # A constant that the body does not read has been built into it.
    reads, pairs = body.reads(), zip(body.inputs[1:], rows, strict=True)
    op = find_norm(body, tuple(r if r.is_constant and not reads[k] else None for k, r in pairs))
    if not (op and isinstance(epsilon, float) and math.isclose(op.epsilon, epsilon, rel_tol=1e-6)):
        return None
    zeros = [] if op.centered else [Tensor.of(np.zeros(row.shape, np.float32))]
    return Node(op, (x, *rows, *zeros), node.outputs, node.origin)


def expand_composites(graph: Graph[Primitive]) -> Graph[Primitive]:
    if not graph.has(Composite):
        return graph
    find_norm = cache(_find_norm)  # Layers share their bodies.

    def expand(node: Node[Any]) -> Sequence[Node[Primitive]]:
        if not isinstance(node.op, Composite):
            return [node]
        norm = _as_norm(node, find_norm)
        return [norm] if norm else _inlined(node.op.body, node.inputs, node.outputs, node.origin)

    return replace_nodes(graph, expand)
