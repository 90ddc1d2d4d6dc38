"""Compiling a model, and the shortest way to run it."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from nnapi_shim._enums import PreferenceCode, PriorityCode, ResultCode
from nnapi_shim._ffi import ffi
from nnapi_shim.client._execution import Attributes, Executable, Execution, add_attributes
from nnapi_shim.client._library import Device, NnapiError, nanoseconds
from nnapi_shim.client._model import Model
from nnapi_shim.client._types import Array, OperandType, convert

_TOKEN_BYTES = 32
_THREADS_ATTRIBUTE = ("org.nnapi_shim.tflite", 0)
_FIRST_GUESS_BYTES = 4096
_MAX_OUTPUT_BYTES: int = ffi.integer_const("SHIM_MAX_TENSOR_BYTES")


class Compilation(Executable):
    """A finished model, made ready to run on the devices given or on the library's choice.

    `cache` is a folder and a 32-byte token that identifies the model. `threads` applies to this
    package's library; NNAPI gives no way to tell another one.
    """

    def __init__(
        self,
        model: Model,
        devices: Iterable[Device | str] | None = None,
        *,
        preference: PreferenceCode | None = None,
        priority: PriorityCode | None = None,
        timeout: float | None = None,
        cache: tuple[str | os.PathLike[str], bytes] | None = None,
        threads: int | None = None,
        attributes: Attributes | None = None,
    ) -> None:
        library = model.library
        if devices is None:
            super().__init__(model, "Compilation_create")
        else:
            super().__init__(model, "Compilation_createForDevices", *library._device_array(devices))
        self._capacities = [_FIRST_GUESS_BYTES] * len(model.outputs)

        if preference is not None:
            library._call("Compilation_setPreference", self._handle, preference)
        if priority is not None:
            library._call("Compilation_setPriority", self._handle, priority)
        if timeout is not None:
            library._call("Compilation_setTimeout", self._handle, nanoseconds(timeout))
        if cache is not None:
            folder, token = cache
            if len(token) != _TOKEN_BYTES:
                raise ValueError(f"a cache token has {_TOKEN_BYTES} bytes, not {len(token)}")
            library._call("Compilation_setCaching", self._handle, os.fsencode(folder), token)
        if threads is not None and not 0 < threads < 2**32:
            raise ValueError(f"the number of threads must be positive, not {threads}")
        if threads is not None and library._is_ours:
            attributes = {**(attributes or {}), _THREADS_ATTRIBUTE: np.uint32(threads).tobytes()}
        add_attributes(self, "Compilation", attributes)
        library._call("Compilation_finish", self._handle)

    def run(self, *inputs: ArrayLike | None) -> list[Array]:
        """Computes new output arrays, whatever their shapes turn out to be. None omits an input."""
        operands = self.model.inputs
        if len(inputs) != len(operands):
            raise TypeError(f"the model takes {len(operands)} inputs, not {len(inputs)}")
        arrays = [
            None if value is None else convert(value, operand.type)
            for value, operand in zip(inputs, operands, strict=True)
        ]
        while (outputs := self._try_run(arrays)) is None:
            pass
        return outputs

    def preferred_input_layout(self, index: int) -> tuple[int, int]:
        """The alignment and the padding, in bytes, with which this input's buffer is fastest."""
        return self._preferred_layout("Input", index)

    def preferred_output_layout(self, index: int) -> tuple[int, int]:
        """The alignment and the padding, in bytes, with which this output's buffer is fastest."""
        return self._preferred_layout("Output", index)

    def _preferred_layout(self, side: str, index: int) -> tuple[int, int]:
        alignment, padding = (
            self.library._get(
                "uint32_t", f"Compilation_getPreferredMemory{query}", self._handle, index
            )
            for query in (f"AlignmentFor{side}", f"PaddingFor{side}")
        )
        return alignment, padding

    def _try_run(self, inputs: list[Array | None]) -> list[Array] | None:
        """None if an output of unknown shape needed more room, which the next try will have."""
        execution = Execution(self)
        for index, array in enumerate(inputs):
            execution.set_input(index, array)
        outputs = []
        unknown = []
        for index, operand in enumerate(self.model.outputs):
            dtype = _dtype(operand.type)
            if operand.type.has_shape:
                outputs.append(np.empty(operand.type.shape, dtype))
                execution.set_output(index, outputs[-1])
            else:
                outputs.append(np.empty(self._capacities[index] // dtype.itemsize, dtype))
                execution.set_output(index, outputs[-1].data)
                unknown.append(index)
        try:
            (execution._compute_muted if unknown else execution.compute)()
        except NnapiError as error:
            if error.code != ResultCode.OUTPUT_INSUFFICIENT_SIZE:
                raise
            if not self._grow(execution, {index: outputs[index] for index in unknown}):
                raise
            return None
        for index in unknown:
            shape = execution.output_shape(index)
            outputs[index] = outputs[index][: math.prod(shape)].reshape(shape)
        return outputs

    def _grow(self, failed: Execution, buffers: dict[int, Array]) -> bool:
        """Makes room for the shapes reported. Where a device reports none, doubles the room."""
        wanted = {
            index: size
            for index, buffer in buffers.items()
            if (size := math.prod(failed.output_shape(index)) * buffer.itemsize) > buffer.nbytes
        } or {index: 2 * buffer.nbytes for index, buffer in buffers.items()}
        if not wanted or max(wanted.values()) > _MAX_OUTPUT_BYTES:
            return False
        for index, size in wanted.items():
            self._capacities[index] = size
        return True


def _dtype(type: OperandType) -> np.dtype[np.generic]:
    if type.dtype is None:
        raise TypeError("an output of an extension's type needs an Execution and your own buffer")
    return type.dtype
