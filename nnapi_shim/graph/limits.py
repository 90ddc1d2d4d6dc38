"""The limits of csrc/base/model_limits.h, which explains them."""

from nnapi_shim._ffi import ffi
from nnapi_shim.graph.errors import ModelError
from nnapi_shim.graph.types import TensorType

MAX_RANK: int = ffi.integer_const("SHIM_MAX_RANK")
MAX_TENSOR_BYTES: int = ffi.integer_const("SHIM_MAX_TENSOR_BYTES")
MAX_OPERANDS: int = ffi.integer_const("SHIM_MAX_OPERANDS")
MAX_OPERATIONS: int = ffi.integer_const("SHIM_MAX_OPERATIONS")
MAX_NESTING: int = ffi.integer_const("SHIM_MAX_NESTING")
MAX_PARAMETER_ELEMENTS: int = ffi.integer_const("SHIM_MAX_PARAMETER_ELEMENTS")


def check_limits(type: TensorType, name: str) -> None:
    dims = type.dims or ()
    if len(dims) > MAX_RANK:
        raise ModelError(f"{name} has rank {len(dims)}; the limit is {MAX_RANK}")
    if type.with_shape(tuple(max(size, 1) for size in dims)).nbytes > MAX_TENSOR_BYTES:
        raise ModelError(f"{name}, {type}, is over the limit of {MAX_TENSOR_BYTES} bytes")
