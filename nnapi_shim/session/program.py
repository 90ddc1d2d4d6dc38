"""A compilation at one set of input shapes, and running it in the caller's arrays.

Each run has an execution of its own, so threads share a program and nothing is copied. It is made
with bare C calls, since a client.Execution would take longer than a small model does.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnapi_shim._ffi import ffi
from nnapi_shim._frontend import Array, ModelError, Shape
from nnapi_shim.client import Compilation, FeatureLevelCode, NnapiError, OperandType, ResultCode
from nnapi_shim.client._types import c_type
from nnapi_shim.session.cells import Cell
from nnapi_shim.tflite.library.target import EXTENSION

_EMPTY_INPUTS = ffi.integer_const("SHIM_ATTRIBUTE_EMPTY_INPUTS")
_MAX_BYTES = ffi.integer_const("SHIM_MAX_TENSOR_BYTES")
_MAX_RANK = ffi.integer_const("SHIM_MAX_RANK")
_FIRST_GUESS_BYTES = 4096
_LONGEST_NS = 2**63
_EXECUTION = ffi.typeof("ANeuralNetworksExecution**")


class Program:
    """`outputs` has a dtype and a shape for each, which is None if it depends on data."""

    def __init__(
        self,
        compilation: Compilation,
        inputs: Sequence[Shape],
        outputs: Sequence[tuple[np.dtype[Any], Shape | None]],
        *,
        uses_device_memory: bool = False,
    ) -> None:
        self.compilation = compilation
        self._inputs, self._outputs = inputs, outputs
        self._uses_device_memory = uses_device_memory
        self._library = library = compilation.library
        self._has_empty_input = any(0 in shape for shape in inputs)
        self._has_loop_timeout = library.feature_level >= FeatureLevelCode.LEVEL_4
        # In elements, for the outputs that have no shape to give: NNAPI wants room for any.
        self._room = {
            index: 1 if shape is not None else _FIRST_GUESS_BYTES // dtype.itemsize
            for index, (dtype, shape) in enumerate(outputs)
            if shape is None or 0 in shape
        }
        for index, (dtype, shape) in enumerate(outputs):
            if math.prod(shape or ()) * dtype.itemsize > _MAX_BYTES:
                raise ModelError(f"output {index} has the shape {shape}, over the limit of 4 GiB")

        self._kept: list[Any] = []
        model = compilation.model
        self._input_types = [
            self._c_type(operand.type, shape or (1,))
            for operand, shape in zip(model.inputs, inputs, strict=True)
        ]
        self._output_types = [
            self._c_type(operand.type, shape) if shape and 0 not in shape else ffi.NULL
            for operand, (_, shape) in zip(model.outputs, outputs, strict=True)
        ]
        names = ("create", "setInput", "setOutput", "free")
        self._functions = [library._function(f"Execution_{name}") for name in names]

    def run(self, inputs: Sequence[Array | Cell], kept: Mapping[int, Cell]) -> list[Array]:
        """The outputs at the positions in `kept` go to those cells, if the run succeeds."""
        private = self._library._private
        was_muted = private and private.mute_refusals(True)
        try:
            while (outputs := self._try_run(inputs, kept)) is None:
                pass
        finally:
            if private:
                private.mute_refusals(was_muted)
        return outputs

    def _try_run(self, inputs: Sequence[Array | Cell], kept: Mapping[int, Cell]) -> Any:
        """None if an output needed more room, which the next try will have."""
        create, set_input, set_output, free = self._functions
        ties = self._ties(inputs, kept) if kept else {}
        sources = self._locate(inputs, ties)
        results = [
            sources[ties[index]] if index in ties else np.empty(self._room.get(index, shape), dtype)
            for index, (dtype, shape) in enumerate(self._outputs)
        ]
        created = ffi.new(_EXECUTION)
        self._check("create", create(self.compilation._handle, created))
        execution = created[0]
        try:
            self._configure(execution)
            self._bind(execution, "setInput", set_input, self._input_types, sources)
            self._bind(execution, "setOutput", set_output, self._output_types, results)
            code = self._compute(execution)
            if code == ResultCode.OUTPUT_INSUFFICIENT_SIZE and self._grow(execution, results):
                return None
            self._check("compute", code)
            for index in self._room:
                shape = self._outputs[index][1] or self._computed_shape(execution, index)
                results[index] = results[index][: math.prod(shape)].reshape(shape)
        finally:
            free(execution)
        for index, cell in kept.items():
            if index not in ties:
                cell.write(results[index])
        return results

    def _ties(self, inputs: Sequence[Array | Cell], kept: Mapping[int, Cell]) -> dict[int, int]:
        """For each output that is updated in place, its input.

        Only our library allows that. A run that may have to be repeated must change nothing.
        """
        if not self._library._is_ours or any(self._outputs[i][1] is None for i in self._room):
            return {}
        places = {each: index for index, each in enumerate(inputs) if isinstance(each, Cell)}
        return {
            index: places[cell]
            for index, cell in kept.items()
            if cell.in_place and cell in places and index not in self._room
            if self._outputs[index][1] == self._inputs[places[cell]]
        }

    def _locate(self, inputs: Sequence[Array | Cell], ties: Mapping[int, int]) -> list[Any]:
        """An array or a device's memory for each input."""
        sources: list[Any] = list(inputs)
        for output, index in ties.items() if self._uses_device_memory else ():
            if self._inputs[index]:
                sources[index] = sources[index].on_device(self.compilation, index, output)
        return [each.array() if isinstance(each, Cell) else each for each in sources]

    def _configure(self, execution: Any) -> None:
        if self._has_loop_timeout:
            self._library._call("Execution_setLoopTimeout", execution, _LONGEST_NS)
        if self._has_empty_input:
            attribute = EXTENSION.encode(), _EMPTY_INPUTS, ffi.NULL, 0
            self._library._call("Execution_addExtensionAttribute", execution, *attribute)

    def _bind(
        self, execution: Any, name: str, function: Any, types: list[Any], values: list[Any]
    ) -> None:
        for index, value in enumerate(values):
            if isinstance(value, np.ndarray):
                data = ffi.from_buffer(value)
                if code := function(execution, index, types[index], data, value.nbytes):
                    self._check(name, code)
            else:
                place = types[index], value._handle, 0, 0
                self._library._call(f"Execution_{name}FromMemory", execution, index, *place)

    def _compute(self, execution: Any) -> int:
        library = self._library
        if library.feature_level >= FeatureLevelCode.LEVEL_3 and library._has("Execution_compute"):
            return int(library._function("Execution_compute")(execution))
        event = library._get("ANeuralNetworksEvent*", "Execution_startCompute", execution)
        try:
            return int(library._function("Event_wait")(event))
        finally:
            library._function("Event_free")(event)

    def _grow(self, execution: Any, results: list[Array]) -> bool:
        """With headroom, so that a result which keeps growing is seldom computed twice."""
        has_grown = False
        for index in self._room:
            count = math.prod(self._computed_shape(execution, index))
            limit = _MAX_BYTES // results[index].itemsize
            if results[index].size < count <= limit:
                self._room[index], has_grown = min(count + count // 2, limit), True
        return has_grown

    def _computed_shape(self, execution: Any, index: int) -> Shape:
        rank, sizes = ffi.new("uint32_t*"), ffi.new("uint32_t[]", _MAX_RANK)
        self._library._function("Execution_getOutputOperandRank")(execution, index, rank)
        if 0 < rank[0] <= _MAX_RANK:
            self._library._function("Execution_getOutputOperandDimensions")(execution, index, sizes)
        return tuple(sizes)[: rank[0]]

    def _c_type(self, declared: OperandType, shape: Shape) -> Any:
        self._kept.append(c_type(declared.with_shape(shape)))
        return self._kept[-1][0]

    def _check(self, name: str, code: int) -> None:
        if code:
            reason = self._library._last_reason()
            raise NnapiError(f"ANeuralNetworksExecution_{name}", code, reason)
