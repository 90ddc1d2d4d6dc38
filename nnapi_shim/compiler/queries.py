"""Questions about a model that are answered without compiling it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nnapi_shim import ops
from nnapi_shim.compiler.folding import Folder
from nnapi_shim.compiler.options import Options
from nnapi_shim.compiler.partition import joined, refusal
from nnapi_shim.compiler.specialize import DataDependentError, specialize_node
from nnapi_shim.devices import Device
from nnapi_shim.graph import ExecutionError, Graph, ModelError, Node, Shape, Tensor
from nnapi_shim.ops import Operator
from nnapi_shim.ops.schema.slots import Role

# Only values as small as a shape are worth computing to learn another shape.
_SHAPE_ELEMENTS = 256


def supported(
    graph: Graph[Operator], devices: Sequence[Device], relaxed: bool = False
) -> list[str | None]:
    """For each node, why it cannot run on the devices. None if no reason is known yet."""
    devices = joined(devices, Options(threads=1, relaxed=relaxed))
    graph = with_shapes_for(graph, devices)
    faults = _propagate(graph, {})
    return [
        refusal(node, devices) or (str(fault) if fault and _is_settled(node, graph) else None)
        for node, fault in zip(graph.nodes, faults, strict=True)
    ]


def _is_settled(node: Node[Operator], graph: Graph[Operator]) -> bool:
    """False if an execution could still omit one of the node's inputs, and so mend a fault."""
    operands = zip(node.op.input_slots, node.inputs, strict=True)
    return not any(slot.omittable and tensor in graph.inputs for slot, tensor in operands)


def output_shapes(graph: Graph[Operator], inputs: Sequence[Tensor]) -> list[Shape | None]:
    """Each output's shape, or None where it depends on data. Raises ModelError."""
    known = dict(zip(graph.inputs, inputs, strict=True))
    for fault in _propagate(graph, known):
        if fault:
            raise fault
    outputs = [known.get(tensor, tensor) for tensor in graph.outputs]
    return [tensor.shape if tensor.type.has_shape else None for tensor in outputs]


def with_shapes_for(graph: Graph[Operator], devices: Sequence[Device]) -> Graph[Operator]:
    """The graph with every shape that its inputs decide, if a device judges nodes by theirs."""
    if not any(device.needs_shapes for device in devices):
        return graph
    # An execution may omit these, which can change a shape.
    known = {
        tensor: Tensor(tensor.type.with_shape(None))
        for node in graph.nodes
        for slot, tensor in zip(node.op.input_slots, node.inputs, strict=True)
        if (slot.omittable or slot.extended_omittable) and tensor in graph.inputs
    }
    list(_propagate(graph, known))
    shaped = {t: t.with_shape(found.shape) for t, found in known.items() if found.type.has_shape}

    def renewed(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(shaped.get(tensor, tensor) for tensor in tensors)

    nodes = (replace(n, inputs=renewed(n.inputs), outputs=renewed(n.outputs)) for n in graph.nodes)
    return Graph(tuple(nodes), graph.inputs, renewed(graph.outputs))


def _propagate(graph: Graph[Operator], known: dict[Tensor, Tensor]) -> Iterator[ModelError | None]:
    """Adds what can be inferred to `known`, going on past faults. Yields each node's fault."""
    folder = Folder()
    for source in graph.nodes:
        inputs = [known.get(tensor, tensor) for tensor in source.inputs]
        fault = None
        if all(tensor.omitted or tensor.type.has_shape for tensor in inputs):
            try:
                node = specialize_node(source, inputs, folder)
                slots = zip(node.op.input_slots, inputs, strict=True)
                given = all(s.role is Role.SHAPE or t.omitted or t.is_constant for s, t in slots)
                small = all(t.type.has_shape and t.size <= _SHAPE_ELEMENTS for t in node.outputs)
                results = ops.evaluate(node) if given and small else node.outputs
                known.update(zip(source.outputs, results, strict=True))
            except (DataDependentError, ExecutionError):
                pass
            except ModelError as error:
                fault = error
        yield fault
