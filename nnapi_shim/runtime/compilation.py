"""A model made ready to run on some devices."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from nnapi_shim import _native
from nnapi_shim._cached import cached_property
from nnapi_shim._enums import LogLevel
from nnapi_shim.compiler.options import Options
from nnapi_shim.compiler.partition import configure_devices, device_for, driver_for, refusal
from nnapi_shim.compiler.queries import with_shapes_for
from nnapi_shim.devices import Device, DriverError, ModelDevice
from nnapi_shim.graph import (
    Array,
    ExecutionError,
    Graph,
    ModelError,
    Shape,
    Tensor,
    UnsupportedError,
)
from nnapi_shim.ops import Operator
from nnapi_shim.runtime.plan import Limits, Plan
from nnapi_shim.runtime.planner import Planner

if TYPE_CHECKING:
    from nnapi_shim.runtime.bounded import BoundedPlanner
    from nnapi_shim.runtime.executor import Executor


def _has_own_plan(x: Tensor, usual: Shape | None) -> bool:
    """No range of sizes holds a usual one or 1, which is what a file has for an open batch."""
    if x.omitted or usual is None or x.rank != len(usual):
        return x.omitted
    return all(size in (expected, 1) for size, expected in zip(x.shape, usual, strict=True))


def _executor(graph: Graph[Operator], devices: Sequence[Device], options: Options) -> "Executor":
    from nnapi_shim.runtime.executor import Executor  # Most models start without it.

    return Executor(graph, devices, options)


class Compilation:
    def __init__(self, graph: Graph[Operator], devices: Sequence[Device], options: Options) -> None:
        """Plans at once if the inputs' shapes are all it needs to know.

        Raises UnsupportedError and DriverError.
        """
        self._options = options
        self._workspaces = _native.Workspaces()
        # An executor runs the model in parts, none of which is the whole.
        in_parts = replace(options, placement=options.placement._replace(is_whole=False))
        for_parts = configure_devices(devices, in_parts)
        devices = configure_devices(devices, options)
        self._devices = [device for device in for_parts if not isinstance(device, ModelDevice)]
        shaped = with_shapes_for(graph, devices)
        self._graph = shaped if any(device.needs_shapes for device in self._devices) else graph
        device = device_for(shaped.nodes, devices)
        if device is None and (reasons := [r for n in shaped.nodes if (r := refusal(n, devices))]):
            raise UnsupportedError(reasons[0])
        self._split = None  # Runs the model if any part of it is a driver's.
        if driver_for(shaped.nodes, devices):
            with self._falling_back():
                self._split, device = _executor(shaped, for_parts, options), None
        self._planner = None if device is None else Planner(graph, device, options)
        self._device = device
        self._usual_shapes = options.usual_shapes or [x.type.dims for x in graph.inputs]
        # The inputs whose values `plan_for` reads.
        self.key_inputs = () if self._planner is None else self._planner.key_inputs

        if not self.key_inputs and all(tensor.type.has_shape for tensor in graph.inputs):
            try:
                self.plan_for(graph.inputs)
            except UnsupportedError:
                raise
            except (ModelError, ExecutionError):
                pass  # As on Android, operands that do not fit together fail the execution.

    def plan_for(self, inputs: Sequence[Tensor]) -> Plan | None:
        """The plan that runs the whole model on such inputs, or None if `run` is needed."""
        return None if self._planner is None else self._planner.plan_for(inputs)

    def shared_plan_for(self, inputs: Sequence[Tensor]) -> Plan | None:
        """Likewise, but one for a range of shapes where that can be. Only C can run it."""
        if self._planner is None:
            return None
        keys = self._planner.keys_of(inputs)
        is_usual = all(map(_has_own_plan, inputs, self._usual_shapes))
        plan = (None if is_usual else self._bounded.plan_for(keys)) or self.plan_for(inputs)
        return plan or self._bounded.plan_for_counts(keys)

    def describe(self, inputs: Sequence[Tensor]) -> dict[str, object] | None:
        """What became of the model for these shapes, if they are enough to make a plan."""
        if self._planner is None or self.key_inputs:
            return None
        return self._planner.describe(inputs)

    def run(self, inputs: Sequence[Tensor], limits: Limits) -> list[Array]:
        """Computes the outputs, by any means. Each input has a value or is omitted."""
        if self._split is not None:
            with self._falling_back():
                return [t.array for t in self._split.run(inputs, self._workspaces, limits)]
        plan = self.plan_for(inputs)
        if plan is not None:
            return plan.run([tensor.value for tensor in inputs], self._workspaces, limits)
        return [tensor.array for tensor in self._executor.run(inputs, self._workspaces, limits)]

    @contextmanager
    def _falling_back(self) -> Iterator[None]:
        """As on Android, falls back after a driver's failure if the caller named no device."""
        try:
            yield
        except DriverError as error:
            if error.is_final or not self._options.may_fall_back:
                raise
            _native.log(LogLevel.INFO, f"{error}; falling back to the CPU")

    @cached_property
    def _bounded(self) -> "BoundedPlanner":
        from nnapi_shim.runtime.bounded import BoundedPlanner  # Most models start without it.

        assert self._device is not None
        return BoundedPlanner(self._graph, self._device, self._options)

    @cached_property
    def _executor(self) -> "Executor":
        return _executor(self._graph, self._devices, self._options)
