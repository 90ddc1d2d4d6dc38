"""What the compiler makes of a model, as data for `describe` of csrc/bridge/client_calls.h."""

from collections.abc import Iterator
from typing import Any

from nnapi_shim.compiler.lowering import lower
from nnapi_shim.devices import CpuDevice, PlanDevice
from nnapi_shim.devices.base import Offload
from nnapi_shim.graph import Graph, Node, Tensor
from nnapi_shim.ops import Operator
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.storage import Reshape


def describe(specialized: Graph[Operator], device: PlanDevice) -> dict[str, object]:
    """The canonical graph before and after the passes, and the device of each operation."""
    divided = device.divide(lower(specialized))
    return {
        "lowered": _graph(lower(specialized, optimized=False), with_devices=False),
        "optimized": _graph(divided, with_devices=True),
        "devices": _devices(specialized, divided),
    }


def _placed(graph: Graph[Primitive]) -> Iterator[tuple[Node[Any], str]]:
    for node in graph.nodes:
        if isinstance(node.op, Offload):
            yield from ((inner, node.op.device.name) for inner in node.op.graph.nodes)
        else:
            yield node, CpuDevice.name


def _graph(graph: Graph[Primitive], *, with_devices: bool) -> dict[str, object]:
    numbers: dict[Tensor, int] = {}

    def numbered(tensors: tuple[Tensor, ...]) -> list[int]:
        return [numbers.setdefault(t, len(numbers)) for t in tensors if not t.omitted]

    inputs = numbered(graph.inputs)
    nodes = [
        {
            "op": type(node.op).__name__,
            "origin": node.origin.numbers,
            "device": device if with_devices else None,
            "inputs": numbered(node.inputs),
            "outputs": numbered(node.outputs),
        }
        for node, device in _placed(graph)
    ]
    outputs = numbered(graph.outputs)
    tensors = [(str(t.type), t.type.nbytes, t.is_constant) for t in numbers]
    return {"nodes": nodes, "tensors": tensors, "inputs": inputs, "outputs": outputs}


def _devices(source: Graph[Operator], divided: Graph[Primitive]) -> list[tuple[int, str]]:
    """By number. An operation that computes nothing, such as a reshape, goes with a neighbour."""
    found: dict[int, str] = {}
    for node, device in _placed(divided):
        for number in [] if isinstance(node.op, Reshape) else node.origin.numbers:
            if found.get(number, CpuDevice.name) == CpuDevice.name:
                found[number] = device
    numbers = {node: node.origin.numbers[0] for node in source.nodes}
    producers, readers = source.producers(), source.consumers()
    earlier = [(n, [producers[t] for t in n.inputs if t in producers]) for n in source.nodes]
    later = [(n, [r for t in n.outputs for r in readers[t]]) for n in reversed(source.nodes)]
    for node, neighbours in earlier + later:
        for other in neighbours:
            if numbers[other] in found:
                found.setdefault(numbers[node], found[numbers[other]])
    usual = next((device for _, device in _placed(divided)), CpuDevice.name)
    return [(number, found.get(number, usual)) for number in numbers.values()]
