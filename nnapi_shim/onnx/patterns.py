"""Joins the nodes that a dynamically quantised product is written as."""

from dataclasses import replace

from nnapi_shim.onnx.model import Graph, Node
from nnapi_shim.onnx.operators.table import MICROSOFT


def _dynamic_product(node: Node, writers: dict[str, Node]) -> Node | None:
    """Of `Cast(MatMulInteger(q, weights, zero, their zero)) * (scale * their scale)`.

    There q, scale and zero are the results of one DynamicQuantizeLinear.
    """

    def inputs(name: str, operator: str) -> tuple[str, ...]:
        writer = writers.get(name)
        return writer.inputs if writer and writer.name == operator else ()

    for sums, unit in (node.inputs, node.inputs[::-1]):
        match inputs("".join(inputs(sums, "Cast")), "MatMulInteger"), inputs(unit, "Mul"):
            case [rows, weights, zero, *weights_zero], [_, _] as scales:
                for scale, weights_scale in (scales, scales[::-1]):
                    real = inputs(rows, "DynamicQuantizeLinear")
                    if real and writers[rows].outputs == (rows, scale, zero):
                        operands = (*real, weights, weights_scale, *weights_zero)
                        name = MICROSOFT + "DynamicQuantizeMatMul"
                        return replace(node, name=name, opset=1, inputs=operands)
    return None


def simplified(graph: Graph) -> list[Node]:
    """The nodes that its outputs need."""
    writers = {name: node for node in graph.nodes for name in node.outputs if name}
    needed, kept = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            is_product = node.name == "Mul" and len(node.inputs) == 2
            kept.append((is_product and _dynamic_product(node, writers)) or node)
            needed.update(kept[-1].reads)
    return kept[::-1]
