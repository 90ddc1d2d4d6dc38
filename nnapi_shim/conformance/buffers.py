"""The inputs and outputs of one execution: in the caller's memory, the device's, or shared."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from nnapi_shim.client import Execution, Memory
from nnapi_shim.conformance.builder import share
from nnapi_shim.conformance.cases import Case, Operand
from nnapi_shim.conformance.hardware_buffer import HardwareBuffer
from nnapi_shim.conformance.judge import TrialError

_GUARD = b"\xa5" * 64


def _decoy(output: Operand) -> bytes:
    """What an output holds beforehand: far from the answer, so that writing nothing fails."""
    if not output.data:
        return b"\0"  # A length of 0 would omit the output.
    expected = np.frombuffer(output.data, np.uint8)
    return bytes((expected == 0 if output.type.dtype == bool else expected ^ 0x55).data)


class HostBuffers:
    def __init__(self, execution: Execution, case: Case) -> None:
        self._decoys = [_decoy(output) for output in case.outputs]
        self._outputs = [memoryview(bytearray(decoy + _GUARD)) for decoy in self._decoys]
        for index, operand in enumerate(case.inputs):
            execution.set_input(index, bytearray(operand.data) or None)
        for index, output in enumerate(self._outputs):
            execution.set_output(index, output[: -len(_GUARD)])

    def reset(self) -> None:
        for output, decoy in zip(self._outputs, self._decoys, strict=True):
            output[: len(decoy)] = decoy

    def read(self, index: int) -> memoryview:
        output = self._outputs[index]
        if output[-len(_GUARD) :] != _GUARD:
            raise TrialError(f"the bytes after output {index} were overwritten")
        return output[: -len(_GUARD)]


class DeviceBuffers:
    def __init__(self, execution: Execution, case: Case) -> None:
        compilation, library = execution.compilation, execution.library
        for index, operand in enumerate(case.inputs):
            memory = None
            if operand.data:
                memory = Memory.for_roles(inputs=[(compilation, index)])
                share(library, operand.data).copy_to(memory)
            execution.set_input(index, memory)
        self._decoys = [share(library, _decoy(output)) for output in case.outputs]
        self._outputs = []
        for index in range(len(case.outputs)):
            self._outputs.append(Memory.for_roles(outputs=[(compilation, index)]))
            execution.set_output(index, self._outputs[index])

    def reset(self) -> None:
        for output, decoy in zip(self._outputs, self._decoys, strict=True):
            decoy.copy_to(output)

    def read(self, index: int) -> memoryview:
        decoy = self._decoys[index]
        host = share(decoy.library, bytes(decoy.buffer))
        self._outputs[index].copy_to(host)
        return host.buffer


class HardwareBuffers:
    def __init__(self, execution: Execution, case: Case) -> None:
        library = execution.library
        for index, operand in enumerate(case.inputs):
            memory = HardwareBuffer(library, operand.data).memory if operand.data else None
            execution.set_input(index, memory)
        self._decoys = [_decoy(output) for output in case.outputs]
        self._outputs = [HardwareBuffer(library, decoy) for decoy in self._decoys]
        for index, output in enumerate(self._outputs):
            execution.set_output(index, output.memory)

    def reset(self) -> None:
        for output, decoy in zip(self._outputs, self._decoys, strict=True):
            output.write(decoy)

    def read(self, index: int) -> memoryview:
        return memoryview(self._outputs[index].read())


# By the name that a mode gives.
BUFFERS: dict[str, Callable[[Execution, Case], HostBuffers | DeviceBuffers | HardwareBuffers]] = {
    "host": HostBuffers,
    "device": DeviceBuffers,
    "hardware": HardwareBuffers,
}
