"""Makes and remembers the plans of one graph on one device."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from nnapi_shim.compiler.encoding import encode
from nnapi_shim.compiler.lowering import lower
from nnapi_shim.compiler.options import Options
from nnapi_shim.compiler.plan import Plan
from nnapi_shim.compiler.specialize import DataDependentError, key_inputs, specialize
from nnapi_shim.devices import PlanDevice
from nnapi_shim.graph import Graph, Shape, Tensor
from nnapi_shim.ops import Operator

_PLANS_KEPT = 16


class InputKey(NamedTuple):
    """What a plan knows of one input."""

    shape: Shape | None  # None if the input is omitted.
    value: bytes | None


class Planner:
    def __init__(self, graph: Graph[Operator], device: PlanDevice, options: Options) -> None:
        self.key_inputs = key_inputs(graph)
        self._plan = lru_cache(_PLANS_KEPT)(partial(_make_plan, graph, device, options))

    def plan_for(self, inputs: Sequence[Tensor]) -> Plan | None:
        """The plan for these inputs, or None if a shape in the graph depends on data."""
        keys = (
            InputKey(None, None)
            if tensor.omitted
            else InputKey(tensor.shape, tensor.array.tobytes() if i in self.key_inputs else None)
            for i, tensor in enumerate(inputs)
        )
        return self._plan(tuple(keys))


def _make_plan(
    graph: Graph[Operator], device: PlanDevice, options: Options, keys: tuple[InputKey, ...]
) -> Plan | None:
    try:
        specialized = specialize(graph, list(map(_input, graph.inputs, keys)))
    except DataDependentError:
        return None
    image, constants = encode(device.schedule(lower(specialized), options.threads))
    return Plan(image, constants, [tensor.type for tensor in specialized.outputs])


def _input(declared: Tensor, key: InputKey) -> Tensor:
    if key.shape is None:
        return Tensor(declared.type, omitted=True)
    if key.value is None:
        return declared.with_shape(key.shape)
    return declared.with_value(np.frombuffer(key.value, declared.dtype).reshape(key.shape))
