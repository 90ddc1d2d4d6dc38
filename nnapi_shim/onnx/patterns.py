"""Joins the nodes that a dynamically quantised product is written as, and drops unused nodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from nnapi_shim.onnx.model import MICROSOFT, Node


def _in_floats(product: Node, x: str, scale: str, result: Node) -> list[Node]:
    """The product of x itself and the weights, which have this scale."""
    weights = product.inputs[1], scale, *product.inputs[3:]
    if product.name == "MatMulInteger":
        return [replace(result, name=MICROSOFT + "DynamicQuantizeMatMul", inputs=(x, *weights))]
    real = product.outputs[0] + "\0weights"
    return [
        Node("DequantizeLinear", product.opset, weights, (real,), {}, product.index),
        replace(product, name="Conv", inputs=(x, real), outputs=result.outputs),
    ]


def _dynamic_product(node: Node, writers: Mapping[str, Node]) -> list[Node] | None:
    """Of `Cast(product(q, weights, zero, their zero)) * (scale * their scale)`.

    There q, scale and zero are the results of one DynamicQuantizeLinear.
    """

    def inputs(name: str, *operators: str) -> tuple[str, ...]:
        writer = writers.get(name)
        return writer.inputs if writer and writer.name in operators else ()

    for real_sums, unit in (node.inputs, node.inputs[::-1]):
        sums = (*inputs(real_sums, "Cast"), "")[0]
        match inputs(sums, "MatMulInteger", "ConvInteger"), inputs(unit, "Mul"):
            case [steps, _, zero, *_], [_, _] as scales:
                for scale, weights_scale in (scales, scales[::-1]):
                    x = inputs(steps, "DynamicQuantizeLinear")
                    if x and writers[steps].outputs == (steps, scale, zero):
                        return _in_floats(writers[sums], x[0], weights_scale, node)
    return None


def simplified(nodes: Sequence[Node], outputs: Iterable[str]) -> list[Node]:
    writers = {name: node for node in nodes for name in node.outputs if name}
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            is_pair = node.name == "Mul" and len(node.inputs) == 2
            for each in reversed((is_pair and _dynamic_product(node, writers)) or [node]):
                kept.append(each)
                needed.update(each.reads)
    return kept[::-1]
