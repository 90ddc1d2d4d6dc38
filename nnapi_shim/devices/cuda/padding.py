"""A graph that is laid out for bounds. Kernels compute all of it, and extents are inputs."""

from dataclasses import replace
from typing import Any

from nnapi_shim.devices.cuda.emitter import Emitter, emits
from nnapi_shim.devices.cuda.fusion import expression_of
from nnapi_shim.devices.cuda.routine import Routine, Run, Values
from nnapi_shim.graph import Element, Graph, Node, Tensor, TensorType
from nnapi_shim.graph.extents import Extent, bound_of
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.padding import (
    AddPadding,
    DropPadding,
    ExtentValue,
    FillPadding,
    Truncate,
)
from nnapi_shim.primitives.storage import Reshape


class ExtentsAsInputs:
    """The graph with a further input for each extent, and with no node but fills left of them.

    Adding and dropping padding at a tensor's end is left to its transfer, which moves fewer bytes.
    """

    def __init__(self, graph: Graph[Primitive]) -> None:
        self.inputs: dict[Extent, Tensor] = {}
        self._shares: dict[Tensor, Extent] = {}
        nodes = tuple(map(self._rewritten, graph.nodes))
        self.graph = Graph(nodes, (*graph.inputs, *self.inputs.values()), graph.outputs)
        # For each port, the extent to which its bytes are in proportion, or None.
        self.input_shares = list(map(self._shares.get, self.graph.inputs))
        self.output_shares = list(map(self._shares.get, graph.outputs))

    def _input(self, extent: Extent) -> Tensor:
        return self.inputs.setdefault(extent, Tensor(TensorType(Element.INT32, ())))

    def _rewritten(self, node: Node[Any]) -> Node[Any]:
        op = node.op
        if isinstance(op, FillPadding):
            return replace(node, inputs=(*node.inputs, self._input(op.extent)))
        if isinstance(op, ExtentValue):
            return replace(node, op=Reshape(), inputs=(self._input(op.extent),))
        if isinstance(op, AddPadding | DropPadding):
            port = node.inputs[0] if isinstance(op, AddPadding) else node.output
            self._shares.update((port, n) for n in op.factors if isinstance(n, Extent))
        elif not isinstance(op, Truncate):
            return node
        return replace(node, op=Reshape())


def _has_inner_padding(node: Node[Any]) -> str | None:
    is_inner = any(isinstance(factor, Extent) for factor in node.op.factors[1:])
    return "the host spreads or gathers its elements" if is_inner else None


@emits(AddPadding, DropPadding, declines=_has_inner_padding)
@emits(ExtentValue, Truncate)
def _rewritten_already(emit: Emitter, node: Node[Any]) -> None:
    raise AssertionError(f"{node.op} should have become a reshape")


@expression_of(FillPadding)
def _fill_padding(code: Routine, node: Node[FillPadding], run: Run) -> Values:
    (x, value, extent), op = node.inputs, node.op
    inner = bound_of(*op.factors[op.position + 1 :])
    count, fill = code.value(extent, "0"), code.value(value, "0")
    return [
        f"(int32_t)(({run.first} + {lane}u) / {inner}u % {op.extent.bound}u) < {count}"
        f" ? {kept} : {fill}"
        for lane, kept in enumerate(code.values(x, run))
    ]
