"""Turns operations with known values into a case, which holds nothing but what the C API takes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from nnapi_shim.client import OperandType
from nnapi_shim.conformance import cases
from nnapi_shim.conformance.cases import Case, Lifetime, Operand, Operation
from nnapi_shim.conformance.suite import bounds
from nnapi_shim.conformance.suite.draft import Step
from nnapi_shim.conformance.suite.levels import feature_level
from nnapi_shim.graph import Array, Graph, Tensor, TensorType
from nnapi_shim.ops import Operator
from nnapi_shim.ops.schema.operand_types import code_of

_UNSPECIFIED_OUTPUTS = ("scratch",)


def to_case(name: str, steps: Sequence[Step], shown: Collection[Tensor] = ()) -> Case:
    """Its outputs are what no step reads, and `shown`. What no step makes is fed as an input."""
    nodes = tuple(step.node for step in steps)
    lifetimes = {tensor: kind for step in steps for tensor, kind in step.lifetimes.items()}
    read = dict.fromkeys(tensor for node in nodes for tensor in node.inputs)
    made = dict.fromkeys(tensor for node in nodes for tensor in node.outputs)
    fed = (t for t in read if t not in made and lifetimes.get(t, Lifetime.INPUT) is Lifetime.INPUT)
    graph = Graph(nodes, tuple(fed), tuple(t for t in made if t in shown or t not in read))

    referenced = [tensor.subgraph for tensor in read if tensor.subgraph]
    case = Case(
        name,
        _graph(graph, lifetimes, _with_values(graph), referenced),
        tuple(_graph(inner, {}, {}, ()) for inner in referenced),
    )
    return replace(case, feature_level=feature_level(case))


def operand_type(of: TensorType) -> OperandType:
    channels = (tuple(of.per_axis.scales.tolist()), of.per_axis.axis) if of.per_axis else (None, 0)
    return OperandType(code_of(of), of.dims or (), of.scale, of.zero_point, *channels)


def _with_values(graph: Graph[Operator]) -> dict[Tensor, Operand]:
    """The inputs and outputs of a main graph."""
    operands = {t: _operand("input", t, Lifetime.INPUT, t.array.tobytes()) for t in graph.inputs}
    errors: dict[Tensor, Array] = {}
    for node in graph.nodes:
        if not set(node.outputs).isdisjoint(graph.outputs):
            extras = bounds.slack(node, errors)
            for slot, tensor, extra in zip(node.op.output_slots, node.outputs, extras, strict=True):
                stored = bounds.whole_steps(extra, tensor) / (tensor.type.scale or 1)
                if tensor in graph.outputs:
                    operands[tensor] = replace(
                        _operand(slot.name, tensor, Lifetime.OUTPUT, tensor.array.tobytes()),
                        ignored=slot.name in _UNSPECIFIED_OUTPUTS,
                        exact=bounds.is_exact(node, tensor),
                        slack=stored.astype("<f4").tobytes() if np.any(stored) else b"",
                    )
        if node is not graph.nodes[-1]:
            errors |= bounds.carry(node, errors)
    return operands


def _operand(name: str, tensor: Tensor, lifetime: Lifetime, data: bytes = b"") -> Operand:
    return Operand(name, operand_type(tensor.type), lifetime, data)


def _graph(
    graph: Graph[Operator],
    lifetimes: Mapping[Tensor, Lifetime],
    ends: Mapping[Tensor, Operand],
    referenced: Sequence[Graph[Operator]],
) -> cases.Graph:
    made = graph.producers()

    def operand(name: str, tensor: Tensor) -> Operand:
        if tensor in ends:
            return replace(ends[tensor], name=name)
        if tensor in graph.inputs or tensor in graph.outputs:
            return _operand(name, tensor, Lifetime.OUTPUT if tensor in made else Lifetime.INPUT)
        if tensor in made:
            return _operand(name, tensor, Lifetime.TEMPORARY)
        if tensor.subgraph:
            model = _operand(name, tensor, Lifetime.SUBGRAPH)
            return replace(model, subgraph=referenced.index(tensor.subgraph))
        data = b"" if tensor.omitted else tensor.array.tobytes()
        return _operand(name, tensor, lifetimes.get(tensor, Lifetime.CONSTANT), data)

    names: dict[Tensor, str] = {}
    for node in graph.nodes:
        slots = node.op.input_slots + node.op.output_slots
        for slot, tensor in zip(slots, node.inputs + node.outputs, strict=True):
            names.setdefault(tensor, slot.name)
    names |= {tensor: "unused" for tensor in graph.inputs if tensor not in names}
    places = {tensor: index for index, tensor in enumerate(names)}

    def indices(tensors: Sequence[Tensor]) -> tuple[int, ...]:
        return tuple(places[tensor] for tensor in tensors)

    return cases.Graph(
        tuple(operand(name, tensor) for tensor, name in names.items()),
        tuple(Operation(n.op.code, indices(n.inputs), indices(n.outputs)) for n in graph.nodes),
        indices(graph.inputs),
        indices(graph.outputs),
    )
