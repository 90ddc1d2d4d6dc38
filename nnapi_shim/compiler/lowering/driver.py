"""Applies the rules to a whole graph."""

from collections.abc import Sequence
from functools import partial

from nnapi_shim.compiler.lowering.builder import RULES, Builder, Lowering, working_type
from nnapi_shim.graph import Graph, Node, Origin, Tensor
from nnapi_shim.ops import Call, Operator
from nnapi_shim.ops.schema.operand_types import undeclared
from nnapi_shim.passes import optimize
from nnapi_shim.primitives import Primitive


def declines(node: Node[Operator]) -> str | None:
    """Why the node has no canonical form, or None if it has one."""
    rule = RULES.get(node.op.code)
    return f"{node.op} has no kernels" if rule is None else rule.declines(node)


def lower_call(builder: Builder, call: Call) -> Tensor | Sequence[Tensor]:
    return RULES[call.node.op.code].lower(builder, call)


def lower(
    graph: Graph[Operator],
    *,
    nested: bool = False,
    optimized: bool = True,
    rule: Lowering = lower_call,
) -> Graph[Primitive]:
    """The canonical form of a specialised graph.

    Its inputs and outputs keep their types, but those of a nested graph take their working types.
    """
    builder = Builder(partial(lower, nested=True))
    port_type = working_type if nested else undeclared
    inputs = [Tensor(port_type(t.type), name=t.name, omitted=t.omitted) for t in graph.inputs]
    given = {old: new for old, new in zip(graph.inputs, inputs, strict=True) if not old.is_constant}
    lowered: dict[Tensor, Tensor] = {}

    def working(tensor: Tensor) -> Tensor:
        if tensor not in lowered:
            if tensor.omitted or tensor.subgraph is not None:
                return tensor
            stored = given.get(tensor) or Tensor(undeclared(tensor.type), tensor.data, tensor.name)
            lowered[tensor] = builder.convert(stored, working_type(stored.type))
        return lowered[tensor]

    for node in graph.nodes:
        builder.origin, builder.source_node = node.origin, node
        operands = list(node.inputs)
        for position in node.op.data:
            operands[position] = working(operands[position])
        wanted = tuple([Tensor(working_type(t.type), None, t.name) for t in node.outputs])
        results = rule(builder, Call(Node(node.op, tuple(operands), wanted, node.origin)))
        results = [results] if isinstance(results, Tensor) else results
        for output, result, like in zip(node.outputs, results, wanted, strict=False):
            lowered[output] = builder.convert(builder.reshape(result, like.shape), like.type)

    builder.origin = Origin()
    outputs = [builder.convert(working(t), port_type(t.type)) for t in graph.outputs]
    canonical = Graph(tuple(builder.nodes), tuple(inputs), tuple(outputs))
    return optimize(canonical) if optimized else canonical
