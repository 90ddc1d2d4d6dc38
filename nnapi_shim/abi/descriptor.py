"""Reads the shim_tensor_descriptor of csrc/api/extension.h."""

from typing import Any

import numpy as np

from nnapi_shim._ffi import ffi
from nnapi_shim.graph import Array, Element, ModelError, PerAxis, PerBlock, PerTensor, TensorType
from nnapi_shim.graph.types import Quantization
from nnapi_shim.ops.schema.operand_types import described_type

_SIZE = ffi.sizeof("shim_tensor_descriptor")


def read_descriptor(data: Any, declared: TensorType) -> TensorType:
    """Raises ModelError, whose message continues a sentence that begins with the operand."""
    fields = ffi.new("shim_tensor_descriptor*")
    ffi.memmove(fields, data, min(len(data), _SIZE))
    scale_type = np.dtype(np.float16 if fields.block_size else np.float32)
    if len(data) < _SIZE or len(data) % scale_type.itemsize:
        raise ModelError(f"cannot have a descriptor of {len(data)} bytes")
    name = ffi.string(fields.element).decode(errors="replace")
    if (element := Element.__members__.get(name.upper())) is None:
        raise ModelError(f"cannot have elements of the type {name!r}")
    dims = declared.dims
    if fields.is_exact_shape:
        dims = tuple(max(size, 0) for size in dims or ())
    scales = np.frombuffer(data, scale_type, offset=_SIZE).copy()
    plain = TensorType(element, dims)
    return described_type(
        element, dims, _quantization(fields, scales, plain) if scales.size else None
    )


def _quantization(fields: Any, scales: Array, of: TensorType) -> Quantization:
    if of.dtype.kind not in "iu" or not np.isfinite(scales).all():
        raise ModelError("needs integer elements and finite scales to be quantised")
    is_symmetric = of.dtype.kind == "i" and not fields.zero_point
    if size := fields.block_size:
        *rows, depth = of.shape if of.has_shape and of.dims else (0,)
        if not is_symmetric or depth % size or scales.size * size != np.prod([*rows, depth]):
            raise ModelError(f"is not symmetric with {scales.size} blocks of {size}")
        return PerBlock(size, scales.reshape(*rows, -1))
    if scales.min() <= 0:
        raise ModelError("has a scale that is not positive")
    if (axis := fields.axis) >= 0:
        if not is_symmetric or (of.dims or ())[axis : axis + 1] != (scales.size,):
            raise ModelError(f"is not symmetric with {scales.size} channels along axis {axis}")
        return PerAxis(axis, scales)
    limits = np.iinfo(of.dtype)
    if scales.size > 1 or not limits.min <= fields.zero_point <= limits.max:
        raise ModelError("needs one scale, and a zero point in its elements' range")
    return PerTensor(scales.item(), fields.zero_point)
