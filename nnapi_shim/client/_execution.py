"""Running a compilation on the caller's buffers: at once, in a burst or in the background."""

from __future__ import annotations

import _thread
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from nnapi_shim._enums import DurationCode, ResultCode
from nnapi_shim._ffi import ffi
from nnapi_shim.client._library import Library, Owner, default_library, nanoseconds
from nnapi_shim.client._memory import Memory, Region, region_of
from nnapi_shim.client._model import Model
from nnapi_shim.client._types import Array, OperandType, Shape, c_type

Attributes = Mapping[tuple[str, int], bytes]  # Keyed by an extension's name and a code within it.
Buffer = Array | bytes | bytearray | memoryview | Memory | Region

_NOT_MEASURED = 2**64 - 1


def add_attributes(owner: Owner, kind: str, attributes: Attributes | None) -> None:
    for (extension, code), data in (attributes or {}).items():
        arguments = (extension.encode(), code, ffi.from_buffer(data), len(data))
        owner.library._call(f"{kind}_addExtensionAttribute", owner._handle, *arguments)


_E = TypeVar("_E", bound="Executable")


class Executable(Owner):
    """What executions need of a Compilation, which in turn makes executions to `run`."""

    def __init__(self, model: Model, constructor: str, *arguments: Any) -> None:
        super().__init__(model.library, "Compilation", constructor, model._handle, *arguments)
        self.model = model
        self._kept.append(model)
        self._input_types = [operand.type for operand in model.inputs]
        self._output_types = [operand.type for operand in model.outputs]

    @classmethod
    def _adopt(
        cls: type[_E],
        library: Library,
        address: int,
        inputs: list[OperandType],
        outputs: list[OperandType],
    ) -> _E:
        """One that was restored from a compiled file, and so has no `model`."""
        adopted = cls.__new__(cls)
        adopted._own(library, "Compilation", ffi.cast("ANeuralNetworksCompilation*", address))
        adopted._input_types, adopted._output_types = inputs, outputs
        return adopted


class Burst(Owner):
    """Lets a device keep state between executions of one compilation that follow each other."""

    def __init__(self, compilation: Executable) -> None:
        super().__init__(compilation.library, "Burst", "Burst_create", compilation._handle)
        self._kept.append(compilation)


class Event(Owner):
    """The end of some work. Made by `Execution.start` or `from_fence`."""

    @classmethod
    def from_fence(cls, fd: int, *, library: Library | None = None) -> Event:
        """The signalling of a sync fence. The caller may close the descriptor afterwards."""
        return cls(library or default_library(), "Event", "Event_createFromSyncFenceFd", fd)

    def wait(self) -> None:
        """Blocks until the work is done, and raises its error if it failed."""
        self.library._call("Event_wait", self._handle)

    def _finalizer(self, kind: str) -> Callable[[], None]:
        """Freeing waits for the work, and the collector may run on the very thread that does it."""
        free, private = super()._finalizer(kind), self.library._private

        def finalize() -> None:
            if private and private.is_in_background():
                _thread.start_new_thread(free, ())  # Unlike `threading`, it takes no lock.
            else:
                free()

        return finalize

    def fence(self) -> int:
        """A new descriptor that becomes readable with the event. The caller closes it."""
        return int(self.library._get("int", "Event_getSyncFenceFd", self._handle))


class Execution(Owner):
    """One run of a compilation or, if `reusable`, many on the same buffers.

    `padding` admits buffers that are longer than their operands. `timeout` and `measure` need a
    compilation for exactly one device.
    """

    def __init__(
        self,
        compilation: Executable,
        *,
        reusable: bool = False,
        padding: bool = False,
        measure: bool = False,
        timeout: float | None = None,
        loop_timeout: float | None = None,
        attributes: Attributes | None = None,
    ) -> None:
        library = compilation.library
        super().__init__(library, "Execution", "Execution_create", compilation._handle)
        self._compute = library._find("Execution_compute")
        self.compilation = compilation
        self._kept.append(compilation)
        if reusable:
            self._call("setReusable", True)
        if padding:
            self._call("enableInputAndOutputPadding", True)
        if measure:
            self._call("setMeasureTiming", True)
        if timeout is not None:
            self._call("setTimeout", nanoseconds(timeout))
        if loop_timeout is not None:
            self._call("setLoopTimeout", nanoseconds(loop_timeout))
        add_attributes(self, "Execution", attributes)

    def set_input(self, index: int, buffer: Buffer | None, shape: Shape | None = None) -> None:
        """Binds a buffer, which is read at each computation and never copied. None omits it.

        An array must be contiguous and have the operand's dtype, and brings its shape. Any other
        buffer is plain bytes, and needs `shape` if the model left that open.
        """
        self._bind("Input", self.compilation._input_types, index, buffer, shape)

    def set_output(self, index: int, buffer: Buffer | None, shape: Shape | None = None) -> None:
        """Like `set_input`. Without a shape, plain bytes take a result of any shape that fits."""
        self._bind("Output", self.compilation._output_types, index, buffer, shape)

    def compute(self, burst: Burst | None = None) -> None:
        if burst is not None:
            self._call("burstCompute", burst._handle_in(self.library))
        elif self._compute is None:
            self.start().wait()
        elif code := self._compute(self._handle):
            raise self.library._error("Execution_compute", code)

    def start(self, after: Sequence[Event] | None = None, timeout: float | None = None) -> Event:
        """Computes in the background.

        With `after`, even if empty, the execution is fenced: it begins once those events have
        happened, and `timeout` counts from then.
        """
        if after is None and timeout is None:
            event = Event(self.library, "Event", "Execution_startCompute", self._handle)
        else:
            waits = [event._handle_in(self.library) for event in after or ()]
            duration = 0 if timeout is None else nanoseconds(timeout)
            arguments = (self._handle, waits or ffi.NULL, len(waits), duration)
            event = Event(
                self.library, "Event", "Execution_startComputeWithDependencies", *arguments
            )
        event._kept += [self, *(after or ())]
        return event

    def output_shape(self, index: int) -> Shape:
        """The shape of a computed output, even if its buffer was too small for it."""
        allow = ResultCode.OUTPUT_INSUFFICIENT_SIZE
        library, handle = self.library, self._handle
        rank = library._get(
            "uint32_t", "Execution_getOutputOperandRank", handle, index, allow=allow
        )
        if rank == 0:
            return ()
        sizes = ffi.new("uint32_t[]", rank)
        library._call("Execution_getOutputOperandDimensions", handle, index, sizes, allow=allow)
        return tuple(sizes)

    def duration(self, code: DurationCode = DurationCode.DURATION_IN_DRIVER) -> float | None:
        """How long the last computation took. None if the device cannot tell. Needs `measure`."""
        measured = self.library._get("uint64_t", "Execution_getDuration", self._handle, code)
        return None if measured == _NOT_MEASURED else float(measured / 1e9)

    def _compute_muted(self) -> None:
        """Raises a failure without logging it. `Library._muted` takes as long as a small run."""
        was_muted = self.library._mute(True)
        try:
            self.compute()
        finally:
            self.library._mute(was_muted)

    def _call(self, name: str, *arguments: Any) -> None:
        self.library._call(f"Execution_{name}", self._handle, *arguments)

    def _bind(
        self,
        side: str,
        types: Sequence[OperandType],
        index: int,
        buffer: Buffer | None,
        shape: Shape | None,
    ) -> None:
        if not 0 <= index < len(types):
            raise IndexError(f"the model has no {side.lower()} {index}; it has {len(types)}")
        type = types[index]
        if isinstance(buffer, np.ndarray):
            _check_array(buffer, type, f"{side.lower()} {index}")
            shape = buffer.shape if shape is None else shape
        struct = ffi.NULL
        if shape is not None and tuple(shape) != type.shape:
            struct, _sizes = c_type(type.with_shape(shape))
        self._bind_as(side, index, struct, buffer)

    def _bind_as(self, side: str, index: int, struct: Any, buffer: Buffer | None) -> None:
        """`struct` is an ANeuralNetworksOperandType*, or NULL. Only the library checks it."""
        call, name = self.library._call, f"Execution_set{side}"
        if buffer is None:
            call(name, self._handle, index, struct, ffi.NULL, 0)
        elif isinstance(buffer, (Memory, Region)):
            memory, offset, length = region_of(buffer)
            place = (memory._handle_in(self.library), offset, length)
            call(f"{name}FromMemory", self._handle, index, struct, *place)
            self._kept.append(memory)
        else:
            data = ffi.from_buffer(buffer, require_writable=side == "Output")
            call(name, self._handle, index, struct, data, len(data))
            self._kept.append(data)


def _check_array(array: Array, type: OperandType, name: str) -> None:
    if type.dtype is not None and array.dtype != type.dtype:
        raise TypeError(f"{name} holds {type.dtype}, not {array.dtype}")
    if not array.flags.c_contiguous:
        raise ValueError(f"the array for {name} is not C-contiguous")
