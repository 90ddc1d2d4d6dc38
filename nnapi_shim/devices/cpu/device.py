"""The device itself."""

from __future__ import annotations

from dataclasses import field
from typing import TYPE_CHECKING

from nnapi_shim import _native
from nnapi_shim._enums import Isa, Space
from nnapi_shim.devices.base import PlanDevice
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.passes import fuse
from nnapi_shim.graph import Graph
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.steps import StepList
from nnapi_shim.primitives import Primitive

if TYPE_CHECKING:
    from nnapi_shim.plan.extents import Extents


class CpuDevice(PlanDevice, kw_only=True):
    name: str = "shim-cpu"
    isa: Isa = field(default_factory=lambda: Isa(_native.setting_isa()))

    def schedule(
        self,
        graph: Graph[Primitive],
        threads: int,
        algorithms: Algorithms,
        extents: Extents | None = None,
    ) -> StepList:
        inputs, outputs = (
            [
                None if tensor.omitted else Ref(Buffer(space, tensor.type.nbytes, index))
                for index, tensor in enumerate(tensors)
            ]
            for space, tensors in ((Space.INPUT, graph.inputs), (Space.OUTPUT, graph.outputs))
        )
        if extents is not None:
            outputs[len(extents.outputs) :] = [None] * (len(outputs) - len(extents.outputs))
        emitter = Emitter(self.isa, threads, fuse, algorithms, extents)
        with emitter.block() as steps:
            sections = emitter.graph(graph, inputs, outputs)
        return StepList(steps, self.isa, threads, sections, extents)
