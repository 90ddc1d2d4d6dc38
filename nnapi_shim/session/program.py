"""A compilation at one set of input shapes, and where a run's inputs and outputs lie.

Large arrays are bound as they are, to an execution for that run alone. Small ones take less time
to copy than to bind, so they go through the buffers of an execution that is kept.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nnapi_shim._ffi import ffi
from nnapi_shim._frontend import MAX_TENSOR_BYTES, Array, ModelError, Shape
from nnapi_shim.client import Compilation, Execution, Memory, NnapiError, OperandType, ResultCode
from nnapi_shim.client._types import c_type
from nnapi_shim.session.cells import Cell, array_of
from nnapi_shim.tflite.library.target import EXTENSION

_FIRST_GUESS_BYTES = 4096
_COPIED_BYTES_PER_PORT = 64 << 10  # Copying so many takes as long as binding a port.
_EMPTY_INPUTS = {(EXTENSION, ffi.integer_const("SHIM_ATTRIBUTE_EMPTY_INPUTS")): b""}

Storage = Array | Memory
Value = Array | Cell


class Residence(Enum):
    """Where state lies between runs."""

    HOST = auto()
    GPU = auto()  # Ours, which updates it in place.
    DEVICE = auto()  # Any other, in two memories that take turns.


class Binding(NamedTuple):
    owner: object  # Stands for its program, which would make a cycle.
    execution: Execution
    results: list[Any]  # The storage of each output.
    copied: list[tuple[int, Array]]  # The inputs that go through a buffer, with that.
    pinned: list[tuple[int, Storage]]  # The inputs that lie in their cells' storage, with that.
    copied_back: list[tuple[Array, Array]]  # Such storage, and its new value if that is elsewhere.
    untied: list[int]  # The outputs that are not the new values of those.

    def run(self, inputs: Sequence[Value]) -> list[Array]:
        for index, buffer in self.copied:
            buffer[...] = array_of(inputs[index])
        self.execution._compute_muted()
        for storage, value in self.copied_back:
            storage[...] = value
        results = self.results.copy()
        for index in self.untied:
            results[index] = results[index].copy()
        return results


class Program:
    """`outputs` has a dtype and a shape for each, which is None if it depends on data.

    `idle` holds the executions that are kept, of this program and of others.
    """

    def __init__(
        self,
        compilation: Compilation,
        inputs: Sequence[Shape],
        outputs: Sequence[tuple[np.dtype[Any], Shape | None]],
        idle: deque[Binding],
        residence: Residence = Residence.HOST,
    ) -> None:
        self._compilation, self._idle = compilation, idle
        self.input_shapes, self._outputs = inputs, outputs
        self._uses_device_memory = residence == Residence.DEVICE
        self._is_on_gpu = residence == Residence.GPU
        # In elements, for the outputs that have no shape to give: NNAPI wants room for any.
        self._room = {
            index: 1 if shape is not None else _FIRST_GUESS_BYTES // dtype.itemsize
            for index, (dtype, shape) in enumerate(outputs)
            if shape is None or 0 in shape
        }
        self._may_grow = any(shape is None for _, shape in outputs)
        self._sizes = [math.prod(shape or ()) * dtype.itemsize for dtype, shape in outputs]
        for (_, shape), size in zip(outputs, self._sizes, strict=True):
            if size > MAX_TENSOR_BYTES:
                raise ModelError(f"an output of the shape {shape} is over the limit of 4 GiB")
        self._kept: list[Any] = []
        self._input_types = [
            self._c_type(type, shape or (1,))
            for type, shape in zip(compilation._input_types, inputs, strict=True)
        ]
        self._output_types = [
            self._c_type(type, shape) if shape and 0 not in shape else ffi.NULL
            for type, (_, shape) in zip(compilation._output_types, outputs, strict=True)
        ]
        self._execution = partial(
            Execution,
            compilation,
            loop_timeout=math.inf if compilation.library._has("Execution_setLoopTimeout") else None,
            attributes=_EMPTY_INPUTS if any(0 in shape for shape in inputs) else None,
        )

    def run(self, inputs: Sequence[Value], kept: Mapping[int, Cell]) -> list[Array]:
        """The outputs at the positions in `kept` go to those cells, if the run succeeds."""
        binding = self._reused(inputs)
        if binding is None:
            ties = self._ties(inputs, kept)
            if not self._is_worth_copying(inputs, kept, ties):
                if not self._uses_device_memory:
                    ties = {y: x for y, x in ties.items() if self._in_place(inputs[x])}
                return self._run_once(inputs, kept, ties)
            binding = self._bind(inputs, kept, ties, reusable=True)
        results = binding.run(inputs)
        for index in binding.untied:
            if index in kept:
                kept[index].write(results[index])
        self._idle.append(binding)
        return results

    def steady_binding(self, inputs: Sequence[Any], kept: Mapping[int, Cell]) -> Binding | None:
        """That of the run which has just ended, if it left each cell in the storage that it had."""
        if not self._idle or (binding := self._idle[-1]).owner is not self._kept:
            return None
        is_copied = any(isinstance(inputs[index], Cell) for index, _ in binding.copied)
        return None if is_copied or kept.keys() & binding.untied else binding

    def _reused(self, inputs: Sequence[Any]) -> Binding | None:
        """One that is not for this program, or not for the cells as they are now, is dropped."""
        try:
            binding = self._idle.pop()
        except IndexError:
            return None
        if binding.owner is not self._kept:
            return None
        for index, storage in binding.pinned:
            if getattr(inputs[index], "storage", None) is not storage:
                return None
        return binding

    def _run_once(
        self, inputs: Sequence[Value], kept: Mapping[int, Cell], ties: Mapping[int, int]
    ) -> list[Array]:
        while True:
            _, execution, results, *_ = self._bind(inputs, kept, ties, reusable=False)
            try:
                execution._compute_muted()
                break
            except NnapiError as error:
                is_short = error.code == ResultCode.OUTPUT_INSUFFICIENT_SIZE
                if not (is_short and self._grow(execution, results)):
                    raise
        for index in self._room:
            shape = self._outputs[index][1] or execution.output_shape(index)
            results[index] = results[index][: math.prod(shape)].reshape(shape)
        for index, cell in kept.items():
            if index not in ties:
                cell.write(results[index])
            elif self._uses_device_memory:
                cell.swap()
        return results

    def _ties(self, inputs: Sequence[Value], kept: Mapping[int, Cell]) -> dict[int, int]:
        """For each output that is the new value of an input, and has its shape, that input.

        A scalar has another rank as an input of the model, so it is left out.
        """
        places = {each: index for index, each in enumerate(inputs) if isinstance(each, Cell)}
        return {
            index: places[cell]
            for index, cell in kept.items()
            if cell in places and index not in self._room
            if self._outputs[index][1] == self.input_shapes[places[cell]] != ()
        }

    def _in_place(self, cell: Any) -> bool:
        """Only our library allows it. A run that may have to be repeated must change nothing."""
        return cell.in_place and self._compilation.library._is_ours and not self._may_grow

    def _read_on_gpu(self, inputs: Sequence[Value], kept: Mapping[int, Cell]) -> dict[int, Cell]:
        """The state that a run only reads, such as the keys of cross-attention."""
        if not self._is_on_gpu:
            return {}
        written = set(kept.values())
        cells = ((index, each) for index, each in enumerate(inputs) if isinstance(each, Cell))
        return {i: x for i, x in cells if x.in_place and x not in written and 0 not in x.shape}

    def _is_worth_copying(
        self, inputs: Sequence[Value], kept: Mapping[int, Cell], ties: Mapping[int, int]
    ) -> bool:
        can_reuse = self._compilation.library._has("Execution_setReusable")
        if self._room or not can_reuse or (ties and self._uses_device_memory):
            return False
        resident = self._read_on_gpu(inputs, kept)
        moved = (x for index, x in enumerate(inputs) if index not in resident)
        size = sum(self._sizes) + sum(math.prod(x.shape) * x.dtype.itemsize for x in moved)
        size -= sum(2 * self._sizes[y] for y, x in ties.items() if self._in_place(inputs[x]))
        return size <= _COPIED_BYTES_PER_PORT * (len(inputs) + len(self._outputs))

    def _bind(
        self,
        inputs: Sequence[Any],
        kept: Mapping[int, Cell],
        ties: Mapping[int, int],
        reusable: bool,
    ) -> Binding:
        sources: dict[int, Any] = {
            i: x.on_gpu() for i, x in self._read_on_gpu(inputs, kept).items()
        }
        placed: dict[int, Storage] = {}  # The outputs that a cell has storage for.
        for output, index in ties.items():
            cell = inputs[index]
            if self._uses_device_memory:
                sources[index], placed[output] = cell.on_device(self._compilation, index, output)
            elif self._in_place(cell):
                sources[index] = placed[output] = cell.on_gpu() if self._is_on_gpu else cell.array()
            else:
                sources[index] = cell.array()
        pinned = list(sources.items())
        others = [(index, value) for index, value in enumerate(inputs) if index not in sources]
        copied = [(index, np.empty(x.shape, x.dtype)) for index, x in others] if reusable else []
        sources.update(copied or ((index, array_of(value)) for index, value in others))
        results: list[Any] = [
            placed[i] if i in placed else np.empty(self._room.get(i, shape or ()), dtype)
            for i, (dtype, shape) in enumerate(self._outputs)
        ]
        execution = self._execution(reusable=reusable)
        for index, type in enumerate(self._input_types):
            execution._bind_as("Input", index, type, sources[index])
        for index, type in enumerate(self._output_types):
            execution._bind_as("Output", index, type, results[index])
        copied_back = [(sources[ties[output]], results[output]) for output in ties.keys() - placed]
        untied = [index for index in range(len(results)) if index not in ties]
        return Binding(self._kept, execution, results, copied, pinned, copied_back, untied)

    def _grow(self, execution: Execution, results: list[Array]) -> bool:
        """With headroom, so that a result which keeps growing is seldom computed twice."""
        has_grown = False
        for index in self._room:
            count = math.prod(execution.output_shape(index))
            limit = MAX_TENSOR_BYTES // results[index].itemsize
            if results[index].size < count <= limit:
                self._room[index], has_grown = min(count + count // 2, limit), True
        return has_grown

    def _c_type(self, declared: OperandType, shape: Shape) -> Any:
        self._kept.append(c_type(declared.with_shape(shape)))
        return self._kept[-1][0]
