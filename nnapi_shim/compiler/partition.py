"""Chooses a device for each node, and cuts a graph into the parts that run as one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nnapi_shim._record import NamedTuple
from nnapi_shim.compiler import lowering
from nnapi_shim.compiler.options import Options
from nnapi_shim.devices import REFERENCE, Accelerator, CpuDevice, Device, ModelDevice, PlanDevice
from nnapi_shim.graph import Graph, Node, Tensor
from nnapi_shim.ops import Operator
from nnapi_shim.ops.schema.slots import Role


class Part(NamedTuple):
    """Consecutive nodes for one plan or one driver. Without a device, one node that Python runs."""

    graph: Graph[Operator]
    device: PlanDevice | ModelDevice | None


def configure_devices(devices: Sequence[Device], options: Options) -> list[Device]:
    """The devices for these options, in order of preference.

    An accelerator becomes a `MixedDevice`. If a CPU follows it in the list, that runs the nodes
    which it declines or would not speed up. If a CPU precedes it, it is dropped.
    """
    cpu = next((device for device in devices if isinstance(device, CpuDevice)), None)
    found: list[Device] = []
    for device in devices:
        if isinstance(device, ModelDevice):
            found.append(replace(device, relaxed=options.relaxed))
        elif not isinstance(device, Accelerator):
            found.append(device)
        elif cpu not in found:
            from nnapi_shim.compiler.mixed import MixedDevice  # Imported late, for start-up.

            found.append(
                MixedDevice(
                    name=device.name,
                    accelerator=device,
                    cpu=cpu or CpuDevice(),
                    cpu_may_compute=cpu is not None,
                    options=options,
                )
            )
    return found


def refusal(node: Node[Operator], devices: Sequence[Device]) -> str | None:
    """Why none of the devices can run the node and the models that it calls, or None if one can."""
    if REFERENCE in devices:
        return None
    for leaf in _leaves([node]):
        if all(_declines(device, leaf) for device in devices):
            causes = (f"{d.name} cannot run it: {_declines(d, leaf)}" for d in devices)
            return f"{leaf.origin}: {'; '.join(causes)}"
    return None


def device_for(nodes: Sequence[Node[Operator]], devices: Sequence[Device]) -> PlanDevice | None:
    """The first device that can run all the nodes as a plan."""
    for device in devices:
        if isinstance(device, PlanDevice) and not any(_declines(device, n) for n in _leaves(nodes)):
            return device
    return None


def driver_for(nodes: Sequence[Node[Operator]], devices: Sequence[Device]) -> ModelDevice | None:
    """The first driver that can run any of the nodes, or any in the models that they call."""
    for device in devices:
        if isinstance(device, ModelDevice) and not all(map(device.declines, _leaves(nodes))):
            return device
    return None


def _leaves(nodes: Sequence[Node[Operator]]) -> Iterator[Node[Operator]]:
    """The nodes, with each one that calls models, such as IF, replaced by those models' nodes."""
    for node in nodes:
        models = [tensor.subgraph for tensor in node.inputs if tensor.subgraph is not None]
        if not models:
            yield node
        for model in models:
            yield from _leaves(model.nodes)


def _declines(device: Device, node: Node[Operator]) -> str | None:
    if isinstance(device, ModelDevice):
        return device.declines(node)
    assert isinstance(device, PlanDevice)
    return lowering.declines(node) or device.declines(node)


def _place(node: Node[Operator], devices: Sequence[Device]) -> PlanDevice | ModelDevice | None:
    if any(tensor.subgraph is not None for tensor in node.inputs):
        return None
    plan_device = None if node.op.entry.shape is None else device_for([node], devices)
    return driver_for([node], devices) or plan_device


def partition(graph: Graph[Operator], devices: Sequence[Device]) -> list[Part]:
    """Cuts where the device changes, and where a plan would need a parameter that it computes."""
    groups: list[tuple[list[Node[Operator]], PlanDevice | ModelDevice | None]] = []
    computed: set[Tensor] = set()  # By the last group.
    for node in graph.nodes:
        device = _place(node, devices)
        slots = zip(node.op.input_slots, node.inputs, strict=True)
        waits = isinstance(device, PlanDevice) and any(
            slot.role is Role.PARAMETER and tensor in computed for slot, tensor in slots
        )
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
