"""Questions about a model that are answered without compiling it."""

from collections.abc import Iterator, Sequence

from nnapi_shim import ops
from nnapi_shim.compiler.partition import refusal
from nnapi_shim.compiler.specialize import DataDependentError, specialize_node
from nnapi_shim.devices import Device
from nnapi_shim.graph import ExecutionError, Graph, ModelError, Shape, Tensor
from nnapi_shim.ops import Operator
from nnapi_shim.ops.slots import Role

# Only values as small as a shape are worth computing to learn another shape.
_SHAPE_ELEMENTS = 256


def supported(graph: Graph[Operator], devices: Sequence[Device]) -> list[str | None]:
    """For each node, why it cannot run on the devices. None if no reason is known yet."""
    faults = _propagate(graph, {})
    return [
        refusal(node, devices) or (str(fault) if fault else None)
        for node, fault in zip(graph.nodes, faults, strict=True)
    ]


def output_shapes(graph: Graph[Operator], inputs: Sequence[Tensor]) -> list[Shape | None]:
    """Each output's shape, or None where it depends on data. Raises ModelError."""
    known = dict(zip(graph.inputs, inputs, strict=True))
    for fault in _propagate(graph, known):
        if fault:
            raise fault
    outputs = [known.get(tensor, tensor) for tensor in graph.outputs]
    return [tensor.shape if tensor.type.has_shape else None for tensor in outputs]


def _propagate(graph: Graph[Operator], known: dict[Tensor, Tensor]) -> Iterator[ModelError | None]:
    """Adds what can be inferred to `known`, going on past faults. Yields each node's fault."""
    for source in graph.nodes:
        inputs = [known.get(tensor, tensor) for tensor in source.inputs]
        fault = None
        if all(tensor.omitted or tensor.type.has_shape for tensor in inputs):
            try:
                node = specialize_node(source, inputs)
                slots = zip(node.op.input_slots, inputs, strict=True)
                given = all(
                    s.role is Role.SHAPE or t.omitted or t.value is not None for s, t in slots
                )
                small = all(t.type.has_shape and t.size <= _SHAPE_ELEMENTS for t in node.outputs)
                results = ops.evaluate(node) if given and small else node.outputs
                known.update(zip(source.outputs, results, strict=True))
            except (DataDependentError, ExecutionError):
                pass
            except ModelError as error:
                fault = error
        yield fault
