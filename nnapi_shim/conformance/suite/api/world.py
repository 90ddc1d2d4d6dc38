"""What a rule is checked in: a library, with an object of each kind in each state."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import numpy as np

from nnapi_shim._cached import cached_property
from nnapi_shim.client import (
    Burst,
    Compilation,
    Device,
    FeatureLevelCode,
    Library,
    Memory,
    Model,
    OperandCode,
    OperandType,
    OperationCode,
)
from nnapi_shim.client._levels import level
from nnapi_shim.conformance.rule import Rule
from nnapi_shim.conformance.suite.api.caller import Caller


def floats(*shape: int) -> OperandType:
    return OperandType(OperandCode.TENSOR_FLOAT32, shape)


class World(Caller):
    """Objects are made when asked for. Those that a call may change are made anew each time."""

    def __init__(self, library: Library, device: str | None = None) -> None:
        super().__init__(library)
        self._device_name = device
        self._files = ExitStack()
        self.array = np.ones(2, np.float32)

    def close(self) -> None:
        super().close()
        self._files.close()

    def has_level(self, number: int) -> bool:
        return self.library.feature_level >= level(number)

    def adder(self, *shape: int) -> Model:
        """`x + y`. A 0 in the shape is an unknown size."""
        model = Model(self.library)
        x, y = (model.add_operand(floats(*shape)) for _ in range(2))
        model.finish([x, y], [model.add_operation(OperationCode.ADD, [x, y, 0], floats(*shape))])
        return model

    def compile(self, model: Model) -> Compilation:
        return Compilation(model, [self._device_for(model)] if self.has_level(3) else None)

    def _device_for(self, model: Model) -> Device:
        for device in self.library.devices:
            is_candidate = self._device_name in (None, device.name)
            if is_candidate and all(model.supported_operations([device])):
                return device
        raise NotImplementedError(f"{self._device_name or 'every device'} declines ADD")

    @cached_property
    def device(self) -> Device:
        return self._device_for(self.finished_model)

    @property
    def devices(self) -> list[Device]:
        return [self.device]

    @cached_property
    def folder(self) -> bytes:
        return self._files.enter_context(tempfile.TemporaryDirectory(prefix=b""))

    @cached_property
    def fd(self) -> int:
        file = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        file.truncate(self.array.nbytes)
        return file.fileno()

    @cached_property
    def memory(self) -> Memory:
        return Memory.shared(self.array.nbytes, library=self.library)

    @property
    def device_memory(self) -> Memory:
        return Memory.for_roles(inputs=[(self.compilation, 0)])

    @property
    def two_scales(self) -> Any:
        return self.channels(0, [1, 2])

    @property
    def open_model(self) -> Any:
        """Operands 0 to 2 are floats, 3 is scaled per channel and 4 is a model, as levels allow."""
        per_channel = OperandType(OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL, (2,))
        later = [per_channel] * self.has_level(3)
        later += [OperandType(OperandCode.MODEL)] * self.has_level(4)
        return self.model(*[floats(2)] * 3, *later)

    @property
    def complete_model(self) -> Any:
        model = self.model(floats(2), floats(2))
        self.ok("Model_addOperation", model, OperationCode.FLOOR, 1, [0], 1, [1])
        self.ok("Model_identifyInputsAndOutputs", model, 1, [0], 1, [1])
        return model

    @cached_property
    def finished_model(self) -> Model:
        return self.adder(2)

    @property
    def open_compilation(self) -> Any:
        if not self.has_level(3):
            return self.new("Compilation", "Compilation_create", self.finished_model)
        arguments = (self.finished_model, self.devices, 1)
        return self.new("Compilation", "Compilation_createForDevices", *arguments)

    @cached_property
    def compilation(self) -> Compilation:
        return self.compile(self.finished_model)

    @property
    def burst(self) -> Burst:
        return Burst(self.compilation)

    @property
    def open_description(self) -> Any:
        description = self.new("MemoryDesc", "MemoryDesc_create")
        self.ok("MemoryDesc_addInputRole", description, self.compilation, 0, 1.0)
        return description

    @property
    def description(self) -> Any:
        description = self.open_description
        self.ok("MemoryDesc_finish", description)
        return description

    @property
    def open_execution(self) -> Any:
        return self.execution(self.compilation)

    @property
    def bound_execution(self) -> Any:
        return self.execution(self.compilation, [self.array] * 2, [self.array.copy()])

    @property
    def event(self) -> Any:
        return self.new("Event", "Execution_startCompute", self.bound_execution)

    @property
    def ended_execution(self) -> Any:
        execution = self.bound_execution
        if self.has_level(3):
            self.ok("Execution_setMeasureTiming", execution, True)
        self.ok("Event_wait", self.new("Event", "Execution_startCompute", execution))
        return execution


class Check(NamedTuple):
    subject: str  # A function or an operation.
    topic: str
    run: Callable[[World], None]
    feature_level: int = FeatureLevelCode.LEVEL_1

    @property
    def name(self) -> str:
        return f"api.{self.subject}.{self.topic}"

    def as_rule(self) -> Rule:
        return Rule(self.name, self.subject, self._run_on, self.feature_level)

    def _run_on(self, library: Library, device: str | None) -> None:
        with closing(World(library, device)) as world:
            self.run(world)
