"""Primitives that hold graphs. All their shapes are fixed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field

from nnapi_shim.graph import Array, Element, Node, TensorType
from nnapi_shim.graph.graph import Graph
from nnapi_shim.numerics import functions
from nnapi_shim.primitives.base import Primitive, Work
from nnapi_shim.primitives.interpreter import interpret
from nnapi_shim.primitives.type_rules import (
    Inputs,
    Types,
    expect,
    require_alike,
    reshaped,
)


def _check_ends(inner: Inputs, outer: Types) -> None:
    for x, other in zip(inner, outer, strict=True):
        if not x.omitted:
            require_alike(x.type, reshaped(x, other))


def _check_call(graph: Graph[Primitive], arguments: Inputs, results: Types) -> None:
    _check_ends(graph.inputs, [x.type for x in arguments])
    _check_ends(graph.outputs, results)


class If(Primitive):
    """(condition, *arguments) -> the outputs of one branch."""

    then: Graph[Primitive] = field(repr=False)
    otherwise: Graph[Primitive] = field(repr=False)

    def infer(self, inputs: Inputs, like: Types) -> Types:
        expect(inputs[0], Element.BOOL, shape=(1,))
        _check_call(self.then, inputs[1:], like)
        _check_call(self.otherwise, inputs[1:], like)
        return like

    def reference(self, node: Node[Primitive]) -> list[Array]:
        branch = self.then if functions.truth(node.inputs[0]).item() else self.otherwise
        return [y.array for y in interpret(branch, node.inputs[1:])]

    def may_fail(self, node: Node[If]) -> bool:
        return True

    def work(self, node: Node[If]) -> Work:
        return Work()  # It depends on data.


class While(Primitive):
    """(*arguments) -> the first arguments, which the body's outputs replace on each iteration."""

    condition: Graph[Primitive] = field(repr=False)
    body: Graph[Primitive] = field(repr=False)
    is_timed: bool = True  # Whether the execution's loop timeout applies.

    def infer(self, inputs: Inputs, like: Types) -> Types:
        state = [x.type for x in inputs[: len(self.body.outputs)]]
        _check_call(self.condition, inputs, [TensorType(Element.BOOL, (1,))])
        _check_call(self.body, inputs, state)
        _check_ends(inputs[: len(like)], like)
        return like

    def reference(self, node: Node[Primitive]) -> list[Array]:
        arguments = list(node.inputs)
        while functions.truth(interpret(self.condition, arguments)[0]).item():
            arguments[: len(self.body.outputs)] = interpret(self.body, arguments)
        return [y.array for y in arguments[: len(node.outputs)]]

    def may_fail(self, node: Node[While]) -> bool:
        return True

    def work(self, node: Node[While]) -> Work:
        return Work()  # It depends on data.


class Composite(Primitive):
    """(*arguments) -> the body's outputs. `passes.composites` leaves none for a device."""

    name: str
    attributes: Mapping[str, object] = field(hash=False)
    body: Graph[Primitive] = field(repr=False)

    def infer(self, inputs: Inputs, like: Types) -> Types:
        _check_call(self.body, inputs, like)
        return like

    def reference(self, node: Node[Primitive]) -> list[Array]:
        return [y.array for y in interpret(self.body, node.inputs)]

    def inner_nodes(self) -> Sequence[Node[Primitive]]:
        return self.body.nodes
