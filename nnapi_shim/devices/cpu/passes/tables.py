"""Element-wise steps that all depend on one int8 tensor, such as a swish, become one look-up."""

from dataclasses import replace
from typing import Any

from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Element, Graph, Node, Origin, Tensor
from nnapi_shim.graph.rewrite import MAX_FUSED_OPERATIONS, remove_dead_nodes
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.elementwise import Binary, Clip, Lut, every_value

_TABULATED = Binary | Clip | Lut
_ENTRIES = 256
# A smaller tensor does not repay filling a table.
_MIN_SIZE = 4 * _ENTRIES


class _Function(NamedTuple):
    """A tensor that is `table[source]`."""

    source: Tensor
    table: Tensor
    origin: Origin


def _varying_inputs(node: Node[Any]) -> list[Tensor]:
    """Empty unless the node is a function of these int8 tensors, element by element."""
    if not isinstance(node.op, _TABULATED) or node.output.element is not Element.INT8:
        return []
    if node.output.size < _MIN_SIZE or node.op.may_fail(node):  # A table tries every value.
        return []
    operands = node.inputs[:1] if isinstance(node.op, Lut) else node.inputs
    varying = [x for x in operands if not x.is_constant or x.size > 1]
    fits = all(
        x.element is Element.INT8 and x.shape == node.output.shape for x in (*varying, node.output)
    )
    return varying if fits else []


def merge_tables(graph: Graph[Primitive]) -> Graph[Primitive]:
    """The steps fill the table by running on every possible value, so no result changes."""
    if not any(map(_varying_inputs, graph.nodes)):
        return graph
    functions: dict[Tensor, _Function] = {}
    nodes = []
    for node in graph.nodes:
        known = {
            x: functions.get(x) or _Function(x, every_value(x.type), node.origin)
            for x in _varying_inputs(node)
        }
        sources = {function.source for function in known.values()}
        if len(sources) != 1:
            nodes.append(node)
            continue
        (source,) = sources
        table = node.output.with_shape((_ENTRIES,))
        inputs = tuple(known[x].table if x in known else x for x in node.inputs)
        nodes.append(Node(node.op, inputs, (table,), node.origin))
        origin = Origin.union([*(function.origin for function in known.values()), node.origin])
        merges = any(x in functions for x in known)
        nodes.append(Node(Lut(), (source, table), node.outputs, origin) if merges else node)
        if len(origin) < MAX_FUSED_OPERATIONS:
            functions[node.output] = _Function(source, table, origin)
    return remove_dead_nodes(replace(graph, nodes=tuple(nodes)))
