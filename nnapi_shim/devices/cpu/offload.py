"""A part of a graph that an accelerator computes, as one step of the CPU's plan."""

from dataclasses import field

from nnapi_shim.devices.base import Accelerator
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.graph import Graph, Node
from nnapi_shim.graph.canonical import Primitive


class Offload(Primitive):
    """(*the graph's inputs) -> its outputs. Only these are copied there and back."""

    graph: Graph[Primitive] = field(repr=False)
    device: Accelerator = field(repr=False)
    relaxed: bool


@emits(Offload)
def _offload(emit: Emitter, node: Node[Offload]) -> None:
    op, ends = node.op, (emit.refs(node.inputs), emit.refs(node.outputs))
    emit.add(op.device.step(op.graph, *ends, emit.label, emit.algorithms, op.relaxed))
