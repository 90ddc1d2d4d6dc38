"""The limits of csrc/base/model_limits.h, which explains them."""

from nnapi_shim._ffi import ffi
from nnapi_shim.graph.errors import ModelError
from nnapi_shim.graph.graph import Node
from nnapi_shim.graph.tensor import Tensor
from nnapi_shim.graph.types import TensorType

MAX_RANK: int = ffi.integer_const("SHIM_MAX_RANK")
MAX_TENSOR_BYTES: int = ffi.integer_const("SHIM_MAX_TENSOR_BYTES")
MAX_TEMPORARY_BYTES: int = ffi.integer_const("SHIM_MAX_TEMPORARY_BYTES")
MAX_OPERANDS: int = ffi.integer_const("SHIM_MAX_OPERANDS")
MAX_OPERATIONS: int = ffi.integer_const("SHIM_MAX_OPERATIONS")
MAX_NESTING: int = ffi.integer_const("SHIM_MAX_NESTING")
MAX_PARAMETER_ELEMENTS: int = ffi.integer_const("SHIM_MAX_PARAMETER_ELEMENTS")


def check_limits(type: TensorType, name: str, max_bytes: int = MAX_TENSOR_BYTES) -> None:
    dims = type.dims or ()
    if len(dims) > MAX_RANK:
        raise ModelError(f"{name} has rank {len(dims)}; the limit is {MAX_RANK}")
    if type.with_shape(tuple(max(size, 1) for size in dims)).nbytes > max_bytes:
        raise ModelError(f"{name}, {type}, is over the limit of {max_bytes} bytes")
    if max(dims, default=0) > MAX_TENSOR_BYTES:  # NNAPI's sizes have 32 bits.
        raise ModelError(f"{name}, {type}, has a size that is over the limit of {MAX_TENSOR_BYTES}")


def check_result(node: Node[object], result: Tensor, max_bytes: int = MAX_TENSOR_BYTES) -> None:
    check_limits(result.type, f"{node.origin}: {result.name or 'the result'}", max_bytes)
