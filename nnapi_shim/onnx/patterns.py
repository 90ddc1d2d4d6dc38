"""Joins the nodes that a dynamically quantised product is written as, and drops unused nodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from nnapi_shim.onnx.model import MICROSOFT, Node


def _in_floats(product: Node, x: str, scale: str, result: Node) -> list[Node]:
    """The product of x itself and the weights, times a scale that broadcasts against it."""
    _, weights, _, *zero = product.inputs
    if product.name == "MatMulInteger":
        inputs = x, weights, scale, *zero
        return [replace(result, name=MICROSOFT + "DynamicQuantizeMatMul", inputs=inputs)]
    one, steps, sums = (f"{result.outputs[0]}\0{name}" for name in ("one", "steps", "sums"))
    unit = {"value": np.ones((), np.float32)}
    return [
        replace(result, name="Constant", inputs=(), outputs=(one,), attributes=unit),
        replace(result, name="DequantizeLinear", inputs=(weights, one, *zero), outputs=(steps,)),
        replace(product, name="Conv", inputs=(x, steps), outputs=(sums,)),
        replace(result, inputs=(sums, scale)),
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
