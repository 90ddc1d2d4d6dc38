"""An accelerator and the CPU as one device, whose plans have steps on both."""

from dataclasses import field, replace
from typing import Any
from weakref import WeakKeyDictionary

from nnapi_shim._enums import OperationCode
from nnapi_shim.compiler.lowering import lower
from nnapi_shim.compiler.options import Options
from nnapi_shim.compiler.placement import cut, worth_offloading
from nnapi_shim.compiler.specialize import DataDependentError, specialize
from nnapi_shim.devices import Accelerator, PlanDevice
from nnapi_shim.devices.base import Offload
from nnapi_shim.graph import (
    UNKNOWN,
    ExecutionError,
    Graph,
    ModelError,
    Node,
    Tensor,
    UnsupportedError,
)
from nnapi_shim.ops import Operator
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.extents import Extents
from nnapi_shim.plan.steps import StepList
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.control import If, While
from nnapi_shim.primitives.padding import AddPadding, DropPadding

# Tried for a size that a model leaves open, to learn which primitives an operation becomes.
_STAND_IN_SIZES = (1, 32)
# The operations that become primitives for which an accelerator has no kernels.
_ONLY_ON_THE_CPU = {OperationCode.DETECTION_POSTPROCESSING, OperationCode.NON_MAX_SUPPRESSION}


class MixedDevice(PlanDevice, kw_only=True):
    """The CPU runs the plan and its control flow, and other nodes if `cpu_may_compute`."""

    accelerator: Accelerator
    cpu: PlanDevice
    cpu_may_compute: bool
    options: Options = field(compare=False, repr=False)
    _answers: WeakKeyDictionary[Node[Operator], str | None] = field(
        default_factory=WeakKeyDictionary, compare=False, repr=False
    )

    @property
    def needs_shapes(self) -> bool:
        return not self.cpu_may_compute

    def declines(self, node: Node[Operator]) -> str | None:
        if self.cpu_may_compute:
            return None
        if node not in self._answers:
            self._answers[node] = self._declines_lowered(node)
        return self._answers[node]

    def divide(self, graph: Graph[Primitive]) -> Graph[Primitive]:
        return self._divide(graph, is_nested=False)

    def schedule(
        self,
        graph: Graph[Primitive],
        threads: int,
        algorithms: Algorithms,
        extents: Extents | None = None,
    ) -> StepList:
        return self.cpu.schedule(graph, threads, algorithms, extents)

    def _declines_lowered(self, node: Node[Operator]) -> str | None:
        """Lowers the node alone, and asks about each primitive."""
        inputs = node.variable_inputs
        if all(tensor.type.dims is not None for tensor in inputs):
            alone = Graph((node,), inputs, node.outputs)
            for size in _STAND_IN_SIZES:
                try:
                    canonical = lower(specialize(alone, [_filled(t, size) for t in inputs]))
                except (DataDependentError, ExecutionError, ModelError):
                    continue
                return next(filter(None, map(self.accelerator.declines, canonical.nodes)), None)
        # Its primitives are unknown until the inputs give its shapes or settings.
        return "only the CPU has kernels for it" if node.op.code in _ONLY_ON_THE_CPU else None

    def _divide(self, graph: Graph[Primitive], *, is_nested: bool) -> Graph[Primitive]:
        graph = replace(graph, nodes=tuple(map(self._with_divided_bodies, graph.nodes)))
        return cut(
            graph,
            self._offloaded(graph, is_nested=is_nested),
            lambda part: Offload(part, self.accelerator, self.options.relaxed),
        )

    def _with_divided_bodies(self, node: Node[Any]) -> Node[Any]:
        if not isinstance(node.op, If | While):
            return node
        graphs = {name: g for name, g in vars(node.op).items() if isinstance(g, Graph)}
        bodies: Any = {name: self._divide(g, is_nested=True) for name, g in graphs.items()}
        return replace(node, op=replace(node.op, **bodies))

    def _offloaded(self, graph: Graph[Primitive], *, is_nested: bool) -> set[Node[Any]]:
        leaves = (node for node in graph.nodes if not isinstance(node.op, If | While))
        reasons = {node: self.accelerator.declines(node) for node in leaves}
        able = {node for node, reason in reasons.items() if reason is None}
        # Spreading a port's elements out to their bounds is part of moving it, as is the reverse.
        moves = {node for node in reasons if isinstance(node.op, AddPadding | DropPadding)}
        if not self.cpu_may_compute:
            for node, reason in reasons.items():
                if reason is not None and node not in moves:
                    raise UnsupportedError(f"{node.origin}: {self.name} cannot run it: {reason}")
            return able
        if self.options.placement.devices and not is_nested:
            return self._scheduled(graph, able)
        is_whole = self.options.placement.is_whole and not is_nested
        is_whole = is_whole and len(able | moves) == len(graph.nodes)
        return able if is_whole else worth_offloading(graph, able)

    def _scheduled(self, graph: Graph[Primitive], able: set[Node[Any]]) -> set[Node[Any]]:
        """A node runs where the schedule puts its first operation, or else where an input is."""
        devices, producers = self.options.placement.devices, graph.producers()
        chosen: set[Node[Any]] = set()
        for node in graph.nodes:
            names = [devices[number] for number in node.origin.numbers if number in devices]
            follows = not chosen.isdisjoint(map(producers.get, node.inputs))
            if node in able and (names[0] == self.name if names else follows):
                chosen.add(node)
        return chosen


def _filled(tensor: Tensor, size: int) -> Tensor:
    return tensor.with_shape(tuple(size if n == UNKNOWN else n for n in tensor.type.dims or ()))
