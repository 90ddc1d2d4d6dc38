"""The walks that passes are made of. Each takes time in proportion to the graph."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from nnapi_shim.graph.graph import Graph, Node
from nnapi_shim.graph.origin import Origin
from nnapi_shim.graph.tensor import Tensor

Op = TypeVar("Op")

# Given a producer and its one consumer, the node that does the work of both, or None.
Fusion = Callable[[Node[Op], Node[Op]], Node[Op] | None]
Pass = Callable[[Graph[Op]], Graph[Op]]

# A node that grows by one operation at a time stops here, since each step copies all of it.
MAX_FUSED_OPERATIONS = 256

# The tests set this, to verify each graph. It is also given the pass that made it, if one did.
_observer: Callable[[Graph[Any], Pass[Any] | None], None] | None = None


def run_passes(graph: Graph[Op], passes: Iterable[Pass[Op]]) -> Graph[Op]:
    """Runs the passes in the order given. Every pipeline goes through here."""
    if _observer:
        _observer(graph, None)
    for rewrite in passes:
        graph = rewrite(graph)
        if _observer:
            _observer(graph, rewrite)
    return graph


def replace_nodes(graph: Graph[Op], rule: Callable[[Node[Op]], Iterable[Node[Op]]]) -> Graph[Op]:
    """Puts in each node's place the nodes that `rule` gives, which write the same outputs."""
    nodes = tuple(new for node in graph.nodes for new in rule(node))
    return Graph(nodes, graph.inputs, graph.outputs)


def fuse_pairs(graph: Graph[Op], fusion: Fusion[Op]) -> Graph[Op]:
    """Applies `fusion` wherever a node's only output has one reader and is no output of the graph.

    The fused node takes the consumer's place, gets both origins, and may be fused again.
    """
    reads = graph.reads()
    producers: dict[Tensor, Node[Op]] = {}
    nodes: dict[Node[Op], None] = {}  # An ordered set.
    for node in graph.nodes:
        pending = list(filter(producers.__contains__, node.inputs))
        while pending:
            producer = producers.get(pending.pop())
            if producer is None or len(producer.origin) + len(node.origin) > MAX_FUSED_OPERATIONS:
                continue
            if fused := fusion(producer, node):
                del nodes[producer], producers[producer.output]
                origin = Origin.union([producer.origin, node.origin])
                node = Node(fused.op, fused.inputs, fused.outputs, origin)
                pending = list(node.inputs)
        nodes[node] = None
        if len(node.outputs) == 1 and reads[node.output] == 1:
            producers[node.output] = node
    return Graph(tuple(nodes), graph.inputs, graph.outputs)


def remove_dead_nodes(graph: Graph[Op]) -> Graph[Op]:
    """Drops the nodes that no output depends on."""
    needed = set(graph.outputs)
    kept = []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            kept.append(node)
            needed.update(node.inputs)
    return Graph(tuple(reversed(kept)), graph.inputs, graph.outputs)
