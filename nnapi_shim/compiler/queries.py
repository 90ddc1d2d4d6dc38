"""Questions about a model that are answered without compiling it."""

from collections.abc import Sequence
from dataclasses import replace

from nnapi_shim import ops
from nnapi_shim.compiler.folding import Folder
from nnapi_shim.compiler.options import Options
from nnapi_shim.compiler.partition import configure_devices, refusal
from nnapi_shim.compiler.specialize import DataDependentError, Propagation, specialize_node
from nnapi_shim.devices import Device
from nnapi_shim.graph import ExecutionError, Graph, ModelError, Node, Shape, Tensor
from nnapi_shim.ops import Operator

# Only values as small as a shape are worth computing to learn another shape.
_SHAPE_ELEMENTS = 256


class _ShapeFolder(Folder):
    def fold(self, node: Node[Operator]) -> tuple[Tensor, ...] | None:
        is_small = all(t.type.has_shape and t.size <= _SHAPE_ELEMENTS for t in node.outputs)
        return super().fold(node) if is_small else None


class ShapeInference(Propagation):
    """Finds each shape that does not depend on data. The inputs' go into `known`."""

    def __init__(self) -> None:
        super().__init__(_ShapeFolder())

    def shape_of(self, tensor: Tensor) -> Shape | None:
        found = self.known.get(tensor, tensor)
        return found.shape if found.type.has_shape else None

    def visit(self, node: Node[Operator]) -> ModelError | ExecutionError | None:
        """The node's fault, if it has one. Its results then stay unknown."""
        for tensor in self.found(node.inputs):
            if not (tensor.type.has_shape or tensor.omitted):
                return None
        try:
            self.add(node)
        except DataDependentError:
            pass
        except (ModelError, ExecutionError) as fault:
            return fault
        return None

    def is_standard(self, node: Node[Operator]) -> bool:
        """Whether the standard form of an extended node is known to give the same shapes."""
        inputs = self.found(node.inputs)
        if not all(tensor.omitted or tensor.type.has_shape for tensor in inputs):
            return False
        try:
            forms = node, ops.bind(node.op.code, inputs, node.outputs, origin=node.origin)
            a, b = (specialize_node(form, inputs, self._folder).outputs for form in forms)
        except (DataDependentError, ModelError):
            return False
        return [tensor.type for tensor in a] == [tensor.type for tensor in b]


def supported(
    graph: Graph[Operator], devices: Sequence[Device], relaxed: bool = False
) -> list[str | None]:
    """For each node, why it cannot run on the devices. None if no reason is known yet."""
    devices = configure_devices(devices, Options(threads=1, relaxed=relaxed))
    graph = with_shapes_for(graph, devices)
    faults = map(ShapeInference().visit, graph.nodes)
    return [
        refusal(node, devices)
        or (str(fault) if isinstance(fault, ModelError) and _is_settled(node, graph) else None)
        for node, fault in zip(graph.nodes, faults, strict=True)
    ]


def _is_settled(node: Node[Operator], graph: Graph[Operator]) -> bool:
    """False if an execution could still omit one of the node's inputs, and so mend a fault."""
    operands = zip(node.op.input_slots, node.inputs, strict=True)
    return not any(slot.omittable and tensor in graph.inputs for slot, tensor in operands)


def with_shapes_for(graph: Graph[Operator], devices: Sequence[Device]) -> Graph[Operator]:
    """The graph with every shape that its inputs decide, if a device judges nodes by theirs."""
    if not any(device.needs_shapes for device in devices):
        return graph
    inference = ShapeInference()
    # An execution may omit these, which can change a shape.
    inference.known = {
        tensor: Tensor(tensor.type.with_shape(None))
        for node in graph.nodes
        for slot, tensor in zip(node.op.input_slots, node.inputs, strict=True)
        if (slot.omittable or slot.extended_omittable) and tensor in graph.inputs
    }
    for node in graph.nodes:
        inference.visit(node)
    found = inference.known.items()
    shaped = {old: old.with_shape(new.shape) for old, new in found if new.type.has_shape}

    def renewed(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(shaped.get(tensor, tensor) for tensor in tensors)

    nodes = (replace(n, inputs=renewed(n.inputs), outputs=renewed(n.outputs)) for n in graph.nodes)
    return Graph(tuple(nodes), graph.inputs, renewed(graph.outputs))
