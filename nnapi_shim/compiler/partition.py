"""Chooses a device for each node, and cuts a graph into the parts that run as one."""

from collections.abc import Sequence
from dataclasses import dataclass

from nnapi_shim.compiler import lowering
from nnapi_shim.devices import Device, PlanDevice
from nnapi_shim.graph import Graph, ModelError, Node, Tensor
from nnapi_shim.ops import Operator
from nnapi_shim.ops.slots import Role


class UnsupportedError(ModelError):
    """None of the devices can run an operation."""


@dataclass(frozen=True)
class Part:
    """Consecutive nodes for one plan or, with no device, a node that Python runs."""

    graph: Graph[Operator]
    device: PlanDevice | None


def refusal(node: Node[Operator], devices: Sequence[Device]) -> str | None:
    """Why none of the devices can run the node and the models that it calls, or None if one can."""
    if not all(isinstance(device, PlanDevice) for device in devices):
        return None
    if reason := lowering.declines(node):
        return f"{node.label}: {', '.join(d.name for d in devices)} cannot run it: {reason}"
    called = (inner for t in node.inputs if t.subgraph is not None for inner in t.subgraph.nodes)
    return next(filter(None, (refusal(inner, devices) for inner in called)), None)


def device_for(nodes: Sequence[Node[Operator]], devices: Sequence[Device]) -> PlanDevice | None:
    """The first device that can run all the nodes as a plan."""
    for device in devices:
        if isinstance(device, PlanDevice) and not any(refusal(node, [device]) for node in nodes):
            return device
    return None


def partition(graph: Graph[Operator], devices: Sequence[Device]) -> list[Part]:
    """Parts in which no shape depends on data, given the values of each part's parameters."""
    groups: list[tuple[list[Node[Operator]], PlanDevice | None]] = []
    computed: set[Tensor] = set()  # By the last group.
    for node in graph.nodes:
        device = None if node.op.entry.shape is None else device_for([node], devices)
        slots = zip(node.op.input_slots, node.inputs, strict=True)
        waits = any(slot.role is Role.PARAMETER and t in computed for slot, t in slots)
        if device is None or waits or not groups or groups[-1][1] != device:
            groups.append(([], device))
            computed = set()
        groups[-1][0].append(node)
        computed.update(node.outputs)

    variables = {*graph.inputs, *graph.producers()}
    needed = set(graph.outputs)
    parts = []
    for nodes, device in reversed(groups):
        written = dict.fromkeys(tensor for node in nodes for tensor in node.outputs)
        read = dict.fromkeys(
            t for n in nodes for t in n.inputs if t in variables and t not in written
        )
        outputs = tuple(tensor for tensor in written if tensor in needed)
        if outputs:
            parts.append(Part(Graph(tuple(nodes), tuple(read), outputs), device))
            needed.update(read)
    return parts[::-1]
