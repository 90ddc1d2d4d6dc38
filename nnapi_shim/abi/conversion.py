"""Between C's shapes and buffers and the graph's tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnapi_shim._dtypes import SCALARS
from nnapi_shim._enums import OperandCode
from nnapi_shim._ffi import ffi
from nnapi_shim.graph import UNKNOWN, Array, Shape, Tensor, TensorType
from nnapi_shim.graph.limits import MAX_RANK, check_limits
from nnapi_shim.ops.schema.operand_types import code_of, declared_type


def read_shape(shape: Any) -> Shape:
    return tuple(shape.sizes[0 : shape.rank])


def read_operand_type(code: OperandCode, type: Any) -> TensorType:
    """The type for an `ANeuralNetworksOperandType`, with `code` in place of its own."""
    dims: Shape | None = () if code in SCALARS or code == OperandCode.MODEL else None
    if rank := type.dimensionCount:
        dims = tuple([size or UNKNOWN for size in ffi.unpack(type.dimensions, rank)])
    return declared_type(code, dims, type.scale, type.zeroPoint)


def c_shape(dims: Shape | None) -> tuple[int, Sequence[int]]:
    """What initialises a `shim_shape`. No shape that fits one will match a rank over the limit."""
    if dims is None or len(dims) > MAX_RANK:
        return -1, []
    return len(dims), [max(size, 0) for size in dims] if UNKNOWN in dims else dims


def c_port(type: TensorType) -> tuple[int, int, int, tuple[int, Sequence[int]]]:
    """What initialises a `shim_port`."""
    code = min(code_of(type), OperandCode.TENSOR_DESCRIBED)
    # As text, since numbers collide: hash(-1) == hash(-2).
    return code, type.dtype.itemsize, hash(repr(type.with_shape(None))), c_shape(type.dims)


def stored_shape(type: TensorType) -> Shape:
    """Packed elements are a row of bytes."""
    return type.shape if type.element.bits >= 8 else (type.nbytes,)


def view(type: TensorType, data: Any) -> Array:
    """The caller's bytes as an array, copied only if NumPy cannot use them as they are."""
    stored = np.frombuffer(ffi.buffer(data, type.nbytes), type.dtype).reshape(stored_shape(type))
    stored.flags.writeable = False
    if type.dtype == np.bool_ and stored.view(np.uint8).max(initial=0) > 1:
        return np.asarray(stored.view(np.uint8) != 0)  # Any byte but 0 is true.
    return stored if stored.flags.aligned else stored.copy()


def shaped_input(declared: Tensor, shape: Any) -> Tensor:
    tensor = declared.with_shape(read_shape(shape))
    check_limits(tensor.type, tensor.name)
    return tensor


def given_operand(declared: Tensor, given: Any) -> Tensor:
    """The tensor for a `shim_operand_shape`."""
    tensor = shaped_input(declared, given.shape)
    has_value = given.value_bytes == tensor.type.nbytes > 0
    return tensor.with_value(view(tensor.type, given.value).copy()) if has_value else tensor


def describe_operand(tensor: Tensor, asked: Any) -> None:
    """Fills in a `shim_operand_shape`."""
    asked.shape = c_shape(tensor.shape if tensor.type.has_shape else None)
    is_known = tensor.data is not None and tensor.dtype.kind == "i" and tensor.dtype.itemsize >= 4
    if is_known and tensor.type.nbytes <= ffi.sizeof(asked.value):
        asked.value_bytes = tensor.type.nbytes
        ffi.memmove(asked.value, tensor.array.tobytes(), asked.value_bytes)


def read_input(declared: Tensor, value: Any, *, with_value: bool) -> Tensor:
    """The tensor for a `shim_value`."""
    if value.data == ffi.NULL:
        return Tensor(declared.type, name=declared.name, omitted=True)
    tensor = shaped_input(declared, value.shape)
    return tensor.with_value(view(tensor.type, value.data)) if with_value else tensor
