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


def _excess(type: TensorType, max_bytes: int) -> str | None:
    """What follows the tensor's name in a refusal."""
    dims = type.dims or ()
    if len(dims) > MAX_RANK:
        return f" has rank {len(dims)}; the limit is {MAX_RANK}"
    is_filled = type.has_shape and type.size > 0
    filled = type if is_filled else type.with_shape(tuple(max(size, 1) for size in dims))
    if filled.nbytes > max_bytes:
        return f", {type}, is over the limit of {max_bytes} bytes"
    if filled.size > MAX_TENSOR_BYTES and max(dims) > MAX_TENSOR_BYTES:  # Sizes have 32 bits.
        return f", {type}, has a size that is over the limit of {MAX_TENSOR_BYTES}"
    return None


def check_limits(type: TensorType, name: str) -> None:
    if excess := _excess(type, MAX_TENSOR_BYTES):
        raise ModelError(name + excess)


def check_result(node: Node[object], result: Tensor, max_bytes: int = MAX_TENSOR_BYTES) -> None:
    if excess := _excess(result.type, max_bytes):
        raise ModelError(f"{node.origin}: {result.name or 'the result'}{excess}")
