"""A part of a graph that an accelerator computes, as one step of the CPU's plan."""

from nnapi_shim.devices.base import Offload
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.graph import Node


@emits(Offload)
def _offload(emit: Emitter, node: Node[Offload]) -> None:
    op, ends = node.op, (emit.refs(node.inputs), emit.refs(node.outputs))
    extents = emit.extents if emit.has_extents else None
    emit.add(op.device.step(op.graph, *ends, emit.origin, emit.algorithms, op.relaxed, extents))
