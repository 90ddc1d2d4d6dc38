"""A graph as text, a node to a line."""

from collections.abc import Iterable

from nnapi_shim.graph.graph import Graph
from nnapi_shim.graph.tensor import Tensor

_MAX_ELEMENTS_SHOWN = 8


def format_graph(graph: Graph[object]) -> str:
    numbers: dict[Tensor, int] = {}

    def define(tensors: Iterable[Tensor]) -> str:
        return ", ".join(f"%{numbers.setdefault(t, len(numbers))}: {t.type}" for t in tensors)

    def mention(tensor: Tensor) -> str:
        if tensor in numbers:
            return f"%{numbers[tensor]}"
        if tensor.is_constant and tensor.size <= _MAX_ELEMENTS_SHOWN:
            return str(tensor.array.tolist())
        return "_" if tensor.omitted else str(tensor.type)

    lines = [f"graph({define(graph.inputs)})"]
    for node in graph.nodes:
        arguments = ", ".join(map(mention, node.inputs))
        lines.append(f"  {define(node.outputs)} = {node.op}({arguments})")
    lines.append(f"  return {', '.join(map(mention, graph.outputs))}")
    return "\n".join(lines)
