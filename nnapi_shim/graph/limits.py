"""The limits of csrc/base/model_limits.h, which explains them."""

from nnapi_shim._ffi import ffi

MAX_RANK: int = ffi.integer_const("SHIM_MAX_RANK")
MAX_TENSOR_BYTES: int = ffi.integer_const("SHIM_MAX_TENSOR_BYTES")
MAX_OPERANDS: int = ffi.integer_const("SHIM_MAX_OPERANDS")
MAX_OPERATIONS: int = ffi.integer_const("SHIM_MAX_OPERATIONS")
MAX_NESTING: int = ffi.integer_const("SHIM_MAX_NESTING")
MAX_PARAMETER_ELEMENTS: int = ffi.integer_const("SHIM_MAX_PARAMETER_ELEMENTS")
