"""Builds, compiles and runs NNAPI models from NumPy, on any `libneuralnetworks.so`.

    model = Model()
    x = model.add_operand(OperandType(OperandCode.TENSOR_FLOAT32, (2, 3)))
    y = model.add_operation(OperationCode.SOFTMAX, [x, 1.0], x.type)
    model.finish([x], [y])
    [probabilities] = Compilation(model).run(numpy.ones((2, 3)))

Each object keeps alive what the C API needs it to, and is freed with its last reference.
Durations are in seconds.
"""

from nnapi_shim._enums import (
    DeviceTypeCode,
    DurationCode,
    FeatureLevelCode,
    FuseCode,
    OperandCode,
    OperationCode,
    PaddingCode,
    PreferenceCode,
    PriorityCode,
    ResultCode,
)
from nnapi_shim.client._compilation import Compilation
from nnapi_shim.client._execution import Burst, Event, Execution
from nnapi_shim.client._library import Device, Library, NnapiError
from nnapi_shim.client._memory import Memory, Region
from nnapi_shim.client._model import Model, Operand
from nnapi_shim.client._types import OperandType

__all__ = [
    "Burst",
    "Compilation",
    "Device",
    "DeviceTypeCode",
    "DurationCode",
    "Event",
    "Execution",
    "FeatureLevelCode",
    "FuseCode",
    "Library",
    "Memory",
    "Model",
    "NnapiError",
    "Operand",
    "OperandCode",
    "OperandType",
    "OperationCode",
    "PaddingCode",
    "PreferenceCode",
    "PriorityCode",
    "Region",
    "ResultCode",
]
