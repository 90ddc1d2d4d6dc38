"""Makes and remembers the plans of one graph on one device."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from nnapi_shim import _native
from nnapi_shim._enums import LogLevel
from nnapi_shim._record import NamedTuple
from nnapi_shim.compiler.lowering import lower
from nnapi_shim.compiler.options import Options
from nnapi_shim.compiler.specialize import DataDependentError, key_inputs, specialize
from nnapi_shim.devices import PlanDevice
from nnapi_shim.graph import Graph, Shape, Tensor
from nnapi_shim.ops import Operator
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.encoding import encode
from nnapi_shim.plan.steps import StepList
from nnapi_shim.primitives import Primitive
from nnapi_shim.runtime.memo import PlanMemo
from nnapi_shim.runtime.plan import Plan

if TYPE_CHECKING:
    from nnapi_shim.runtime.cache import PlanCache


class InputKey(NamedTuple):
    """What a plan knows of one input."""

    shape: Shape | None  # None if the input is omitted.
    value: bytes | None


class Planner:
    def __init__(
        self, graph: Graph[Operator], device: PlanDevice, options: Options, recent: int = 1
    ) -> None:
        """`recent` is for plans that only Python runs, of which so many are kept."""
        self._graph, self._device = graph, device
        self.key_inputs = key_inputs(graph)
        self._plan = PlanMemo(_PlanMaker(graph, device, options), recent)

    def plan_for(self, inputs: Sequence[Tensor]) -> Plan | None:
        """The plan for these inputs, or None if a shape in the graph depends on data."""
        return self._plan(self.keys_of(inputs))

    def keys_of(self, inputs: Sequence[Tensor]) -> tuple[InputKey, ...]:
        return tuple(
            InputKey(None, None)
            if tensor.omitted
            else InputKey(tensor.shape, tensor.array.tobytes() if i in self.key_inputs else None)
            for i, tensor in enumerate(inputs)
        )

    def describe(self, inputs: Sequence[Tensor]) -> dict[str, object] | None:
        from nnapi_shim.compiler.description import describe  # Only our tools ask.

        if (plan := self.plan_for(inputs)) is None:
            return None
        graphs = describe(specialize(self._graph, inputs), self._device)
        return graphs | {"decisions": plan.decisions}


class _PlanMaker:
    def __init__(self, graph: Graph[Operator], device: PlanDevice, options: Options) -> None:
        self._graph, self._device, self._options = graph, device, options
        self._cache = open_cache(graph, device, options)

    def __call__(self, keys: tuple[InputKey, ...]) -> Plan | None:
        if self._cache is None:
            return self._compile(keys)
        plan = self._cache.load(repr(keys))
        if plan is None and (plan := self._compile(keys)) is not None:
            self._cache.store(repr(keys), plan)
        return plan

    def _compile(self, keys: tuple[InputKey, ...]) -> Plan | None:
        try:
            specialized = specialize(self._graph, list(map(input_for, self._graph.inputs, keys)))
        except DataDependentError:
            return None
        canonical = lower(specialized)
        log_graph(canonical)
        algorithms = Algorithms(self._options.placement.algorithms)
        divided = self._device.divide(canonical)
        steps = self._device.schedule(divided, self._options.threads, algorithms)
        return make_plan(steps, specialized, algorithms, self._options)


def open_cache(graph: Graph[Operator], device: PlanDevice, options: Options) -> "PlanCache | None":
    if options.cache is None:
        return None
    from nnapi_shim.runtime.cache import PlanCache  # Its imports are slow.

    return PlanCache(options.cache, graph, repr((device, replace(options, cache=None))))


def log_graph(canonical: Graph[Primitive]) -> None:
    if _native.setting_log() >= LogLevel.DEBUG:
        from nnapi_shim.graph.printer import format_graph

        _native.log(LogLevel.DEBUG, format_graph(canonical))


def make_plan(
    steps: StepList, specialized: Graph[Operator], algorithms: Algorithms, options: Options
) -> Plan:
    image, constants = encode(steps, flushes_denormals=options.flushes_denormals)
    return Plan(image, constants, [t.type for t in specialized.outputs], algorithms.decisions)


def input_for(declared: Tensor, key: InputKey) -> Tensor:
    if key.shape is None:
        return Tensor(declared.type, omitted=True)
    if key.value is None:
        return declared.with_shape(key.shape)
    return declared.with_value(np.frombuffer(key.value, declared.dtype).reshape(key.shape))
