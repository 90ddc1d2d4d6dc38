"""A known composite becomes a primitive, and any other is inlined.

The body says what a composite computes. Its name only says what to look for: exporters have put a
further factor into `odml.rms_norm`, and have written `odml.group_norm` for a layer norm.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nnapi_shim.graph import Graph, Node, Tensor, TensorType
from nnapi_shim.passes.norms import raise_norms
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.control import Composite
from nnapi_shim.primitives.reduction import Norm
from nnapi_shim.primitives.storage import Reshape


def _inlined(node: Node[Composite], arguments: Sequence[Tensor]) -> list[Node[Primitive]]:
    """The body's nodes, reading these arguments and writing the node's outputs."""
    body, nodes = node.op.body, list[Node[Primitive]]()
    known = dict(zip(body.inputs, arguments, strict=True))
    for each in expand_composites(body).nodes:
        inputs = tuple(known.get(x, x) for x in each.inputs)
        if isinstance(each.op, Reshape) and inputs[0].is_constant:
            known[each.output] = inputs[0].with_type(each.output.type)
        else:
            nodes.append(replace(each, inputs=inputs, origin=node.origin))
    ends = zip(body.outputs, node.outputs, strict=True)
    return nodes + [Node(Reshape(), (known.get(x, x),), (y,), node.origin) for x, y in ends]


def _norm(node: Node[Composite], centered: bool) -> Node[Primitive] | None:
    """The operands are x, a gain and, if it is centred, a shift."""
    epsilon = node.op.attributes.get("epsilon")
    if not isinstance(epsilon, float) or (len(node.inputs), len(node.outputs)) != (2 + centered, 1):
        return None
    x, *rows = node.inputs
    row = TensorType.of(np.float32, x.type.dims[-1:] if x.type.dims else (0,))
    if any(given.omitted or given.type != row for given in rows) or x.type != node.output.type:
        return None

    # `raise_norms` needs constants, so numbers that no body would hold stand in for other rows.
    ramp = np.linspace(np.e, np.pi, row.shape[0], dtype=np.float32)
    probes = [r if r.is_constant else Tensor.of(ramp + k) for k, r in enumerate(rows)]
    body = raise_norms(Graph(tuple(_inlined(node, [x, *probes])), (x,), node.outputs))
    zeros = [] if centered else [Tensor.of(np.zeros_like(ramp))]
    match [each for each in body.nodes if not isinstance(each.op, Reshape)]:
        case [Node(Norm() as op, (_, *found))] if op.centered == centered:
            pairs = zip(found, probes + zeros, strict=True)
            same_rows = all(np.array_equal(a.array, b.array) for a, b in pairs)
            if same_rows and math.isclose(op.epsilon, epsilon, rel_tol=1e-6):
                return Node(op, (x, *rows, *zeros), node.outputs, node.origin)
    return None


# Each gives None if the attributes, the operands or the body are not what it knows.
_KNOWN: dict[str, Callable[[Node[Composite]], Node[Primitive] | None]] = {
    "odml.rms_norm": partial(_norm, centered=False),
    "odml.layer_norm": partial(_norm, centered=True),
    "odml.group_norm": partial(_norm, centered=True),
}


def expand_composites(graph: Graph[Primitive]) -> Graph[Primitive]:
    nodes: list[Node[Primitive]] = []
    for node in graph.nodes:
        if isinstance(node.op, Composite):
            composite = Node(node.op, node.inputs, node.outputs, node.origin)
            found = _KNOWN[node.op.name](composite) if node.op.name in _KNOWN else None
            nodes += [found] if found else _inlined(composite, node.inputs)
        else:
            nodes.append(node)
    return replace(graph, nodes=tuple(nodes))
