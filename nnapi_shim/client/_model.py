"""Building a model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from nnapi_shim._enums import OperandCode
from nnapi_shim._ffi import ffi
from nnapi_shim.client._library import Device, Library, Owner, default_library
from nnapi_shim.client._memory import Memory, Region, region_of
from nnapi_shim.client._types import Array, OperandType, c_type, convert, infer_type

_COPIED_BYTES = 128  # The library copies a value up to this size, and points into a larger one.
_INT32 = OperandType(OperandCode.INT32)
_BOOL = OperandType(OperandCode.BOOL)


@dataclass(frozen=True, eq=False, slots=True)
class Operand:
    """Made by a Model, and of use in that model alone."""

    index: int
    type: OperandType
    _owner: object = field(repr=False)


class Model(Owner):
    """A graph of operations. Add operands and operations, then call `finish`."""

    def __init__(self, library: Library | None = None) -> None:
        super().__init__(library or default_library(), "Model", "Model_create")
        if self.library._private:
            self.library._private.lend_values(self._handle)
        self.inputs: tuple[Operand, ...] = ()
        self.outputs: tuple[Operand, ...] = ()
        self._operand_count = 0
        self._operation_count = 0
        self._integers: dict[tuple[bool, int], Operand] = {}  # Most operands: strides, flags.
        self._identity = object()  # Operands point here, as pointing at the model is a cycle.

    def add_operand(self, type: OperandType) -> Operand:
        """An operand without a value: an input of the model, or the output of an operation."""
        struct, _sizes = c_type(type)
        self.library._call("Model_addOperand", self._handle, struct)
        operand = Operand(self._operand_count, type, self._identity)
        self._operand_count += 1
        if type.channel_scales is not None:
            scales = ffi.new("float[]", type.channel_scales)
            fields = (type.channel_axis, len(scales), scales)
            parameters = ffi.new("ANeuralNetworksSymmPerChannelQuantParams*", fields)
            self._set("SymmPerChannelQuantParams", operand, parameters)
        return operand

    def add_constant(
        self, value: ArrayLike | Memory | Region | Model | None, type: OperandType | None = None
    ) -> Operand:
        """An operand with a value. None leaves out an optional operand.

        A model, and unquantised numbers and arrays, need no `type`. An array that is already as
        the library needs it is not copied, and must not change while the model lives.
        """
        if isinstance(value, Model):
            operand = self.add_operand(type or OperandType(OperandCode.MODEL))
            self._set("ValueFromModel", operand, value._handle_in(self.library))
            self._kept.append(value)
        elif value is not None and not isinstance(value, Memory | Region):
            operand = self._add_array(value, type)
        elif type is None:
            raise TypeError("an omitted operand, or one in memory, needs an explicit OperandType")
        elif value is None:
            operand = self.add_operand(type)
            self._set("Value", operand, ffi.NULL, 0)
        else:
            operand = self.add_operand(type)
            memory, offset, length = region_of(value)
            self._set("ValueFromMemory", operand, memory._handle_in(self.library), offset, length)
            self._kept.append(memory)
        return operand

    @overload
    def add_operation(
        self, code: int, inputs: Iterable[Operand | ArrayLike], outputs: Operand | OperandType
    ) -> Operand: ...

    @overload
    def add_operation(
        self,
        code: int,
        inputs: Iterable[Operand | ArrayLike],
        outputs: Iterable[Operand | OperandType],
    ) -> list[Operand]: ...

    def add_operation(
        self,
        code: int,
        inputs: Iterable[Operand | ArrayLike],
        outputs: Operand | OperandType | Iterable[Operand | OperandType],
    ) -> Operand | list[Operand]:
        """Returns the output, or the list of them if given several.

        An input that is a value becomes a constant, and an output that is a type a new operand.
        """
        if isinstance(outputs, Operand | OperandType):
            return self.add_operation(code, inputs, [outputs])[0]
        sources = [item if isinstance(item, Operand) else self._literal(item) for item in inputs]
        results = [i if isinstance(i, Operand) else self.add_operand(i) for i in outputs]
        self.library._call(
            "Model_addOperation", self._handle, code, *self._list(sources), *self._list(results)
        )
        self._operation_count += 1
        return results

    def finish(
        self, inputs: Sequence[Operand], outputs: Sequence[Operand], *, relaxed: bool = False
    ) -> None:
        """Names the inputs and outputs and ends building. `relaxed` lets float32 run as float16."""
        call, handle = self.library._call, self._handle
        call("Model_identifyInputsAndOutputs", handle, *self._list(inputs), *self._list(outputs))
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        if relaxed and self.library._has("Model_relaxComputationFloat32toFloat16"):
            call("Model_relaxComputationFloat32toFloat16", handle, True)
        call("Model_finish", handle)

    def supported_operations(self, devices: Iterable[Device | str]) -> list[bool]:
        """For each operation, in the order added, whether one of the devices can run it."""
        supported = ffi.new("bool[]", self._operation_count)
        chosen = self.library._device_array(devices)
        query = "Model_getSupportedOperationsForDevices"
        self.library._call(query, self._handle, *chosen, supported)
        return list(supported)

    def extension_operand_code(self, extension: str, code: int) -> int:
        """What this model calls an extension's operand type, for `OperandType.code`."""
        query = "Model_getExtensionOperandType"
        return int(self.library._get("int32_t", query, self._handle, extension.encode(), code))

    def extension_operation_code(self, extension: str, code: int) -> int:
        """What this model calls an extension's operation, for `add_operation`."""
        query = "Model_getExtensionOperationType"
        return int(self.library._get("int32_t", query, self._handle, extension.encode(), code))

    def set_extension_data(self, operand: Operand, data: bytes) -> None:
        """Gives an operand of an extension's type the parameters which that extension defines."""
        self._set("ExtensionData", operand, ffi.from_buffer(data) if data else ffi.NULL, len(data))

    def _add_array(self, value: ArrayLike, type: OperandType | None) -> Operand:
        type = type or infer_type(np.asarray(value))
        array = convert(value, type)
        if array.ndim > 1 and array.shape != type.shape:
            raise ValueError(f"a value of shape {array.shape} for an operand of shape {type.shape}")
        operand = self.add_operand(type)
        self._set_value(operand, array)
        return operand

    def _set_value(self, operand: Operand, array: Array) -> None:
        self._set("Value", operand, ffi.from_buffer(array), array.nbytes)
        if array.nbytes > _COPIED_BYTES:
            self._kept.append(array)

    def _literal(self, value: ArrayLike) -> Operand:
        if not isinstance(value, int):
            return self.add_constant(value)
        is_flag = isinstance(value, bool)
        if (is_flag, value) not in self._integers:
            self._integers[is_flag, value] = self._add_array(value, _BOOL if is_flag else _INT32)
        return self._integers[is_flag, value]

    def _set(self, what: str, operand: Operand, *arguments: object) -> None:
        self.library._call(
            f"Model_setOperand{what}", self._handle, self._index(operand), *arguments
        )

    def _list(self, operands: Sequence[Operand]) -> tuple[int, list[int]]:
        return len(operands), list(map(self._index, operands))

    def _index(self, operand: Operand) -> int:
        if operand._owner is not self._identity:
            raise ValueError(f"operand {operand.index} belongs to another model")
        return operand.index
