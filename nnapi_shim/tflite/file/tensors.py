"""A file's tensors. Their values are read where they lie, once their sizes have been checked."""

import math
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as generated

from nnapi_shim._frontend import MAX_TENSOR_BYTES, ModelError
from nnapi_shim.tflite.file.schemas import Schema, numbers, union_member
from nnapi_shim.tflite.model import constants
from nnapi_shim.tflite.model.graph import Array, Tensor

_LAST_SLOT = 4 + 2 * 10  # In a tensor's vtable.
_MAX_RANK = 64  # Far past the library's limit, of which that tells.
_MAX_SPARSITY = 1 << 12  # Elements for each byte that is stored.
_INDEX_VECTORS = {1: "Int32Vector", 2: "Uint16Vector", 3: "Uint8Vector"}

_GGML_BLOCK = 32
_GGML_BITS = {"ggml_q4_0": 4, "ggml_q8_0": 8}
_DTYPES = constants.DTYPES | dict.fromkeys([*_GGML_BITS, "uint4"], np.dtype(np.int8))


def read_tensor(raw: Any, index: int, stored: Array | None, schema: Schema) -> Tensor:
    """`stored` is its buffer, as int8. Raises ModelError with a predicate about the tensor."""
    type_name = schema.types.get(raw.Type(), f"number {raw.Type()}")
    shape = numbers(raw.ShapeAsNumpy())
    if min(shape, default=0) < 0 or len(shape) > _MAX_RANK:
        raise ModelError("has a negative size, or too many axes")
    tensor = Tensor(_DTYPES.get(type_name, np.dtype("void")), shape, index=index)
    sizes = enumerate(numbers(raw.ShapeSignatureAsNumpy())[: len(shape)])
    tensor.open_axes = tuple(axis for axis, size in sizes if size < 0)
    tensor.usual_shape = tuple(
        0 if a in tensor.open_axes else n for a, n in enumerate(tensor.shape)
    )
    tensor.is_variable = raw.IsVariable()
    tensor.packed_bits = constants.PACKED_BITS.get(type_name, 0)
    _read_quantization(raw.Quantization(), tensor)
    sparsity = raw.Sparsity()

    if type_name == "resource" and stored is None:
        tensor.is_handle = True
    elif type_name not in _DTYPES or (stored is None and type_name not in np.sctypeDict):
        tensor.defect = f"has the type {type_name}"
    elif raw._tab.Offset(_LAST_SLOT) and raw._tab.Bytes[raw._tab.Pos + raw._tab.Offset(_LAST_SLOT)]:
        tensor.defect = schema.last_tensor_slot
    elif stored is None:
        tensor.defect = "is sparse but not constant" if sparsity else tensor.defect
    elif tensor.is_variable:
        raise ModelError("is both a variable and a constant")
    elif type_name in _GGML_BITS:
        _read_ggml(tensor, stored, _GGML_BITS[type_name])
    elif type_name == "uint4":
        _read_uint4(tensor, stored)
    elif sparsity:
        _read_sparse(tensor, stored, sparsity)
    else:
        _read_dense(tensor, stored)
    return tensor


def blockwise_details(raw: Any, schema: Schema) -> Any:
    """None unless the tensor is quantised in blocks along its last axis, with no zero points."""
    quantization = raw.Quantization()
    if not quantization or quantization.DetailsType() != schema.blockwise:
        return None
    details = union_member("BlockwiseQuantization", quantization.Details())
    is_usable = details and details.ZeroPoints() < 0 and not details.BlockShapeLength()
    return details if is_usable else None


def _read_quantization(quantization: Any, tensor: Tensor) -> None:
    if quantization is None:
        return
    if quantization.DetailsType() > generated.QuantizationDetails.CustomQuantization:
        tensor.defect = constants.IN_BLOCKS
    elif scales := numbers(quantization.ScaleAsNumpy()):
        zero_points = numbers(quantization.ZeroPointAsNumpy()) or (0,)
        zero_points *= len(scales) if len(zero_points) == 1 else 1
        # Old converters give a depthwise layer's bias the axis of its filter.
        axis = quantization.QuantizedDimension() if tensor.rank > 1 else 0
        fits = len(scales) == 1 or (axis >= 0 and tensor.shape[axis : axis + 1] == (len(scales),))
        if not fits or len(zero_points) != len(scales) or max(map(abs, zero_points)) >> 31:
            raise ModelError("has scales or zero points that do not fit it")
        tensor.scales, tensor.zero_points, tensor.axis = scales, zero_points, axis


def _head(stored: Array, size: int) -> Array:
    if stored.size < size:
        raise ModelError(f"takes {size} bytes, but its buffer has {stored.size}")
    return stored[:size]


def _read_dense(tensor: Tensor, stored: Array) -> None:
    count, bits = math.prod(tensor.shape), tensor.packed_bits
    if bits:
        tensor.load = constants.Packed(_head(stored, (count * bits + 7) // 8), tensor.shape, bits)
    else:
        values = _head(stored, count * tensor.dtype.itemsize).view(tensor.dtype)
        tensor.load = partial(values.reshape, tensor.shape)


def _read_uint4(tensor: Tensor, stored: Array) -> None:
    """As int4, whose values and zero points are less by 8."""
    tensor.packed_bits = 4
    tensor.zero_points = tuple(zero_point - 8 for zero_point in tensor.zero_points)
    _read_dense(tensor, (stored.view(np.uint8) ^ np.uint8(0x88)).view(np.int8))
    if not tensor.scales:
        tensor.defect = "has the type uint4 but no scale"


def _read_ggml(tensor: Tensor, stored: Array, bits: int) -> None:
    """A block is a float16 scale and 32 values.

    Q4_0 has the first 16 in the low nibbles and the rest in the high ones, each with 8 added.
    """
    if tensor.rank != 2 or tensor.shape[1] % _GGML_BLOCK or 0 in tensor.shape:
        tensor.defect = "has a GGML type, but is not a matrix of whole blocks"
        return
    shape, block_bytes = tensor.shape, 2 + _GGML_BLOCK * bits // 8
    size = math.prod(shape) // _GGML_BLOCK * block_bytes
    blocks = _head(stored, size).reshape(shape[0], -1, block_bytes)
    scales = blocks[..., :2].copy().view(np.float16)[..., 0]
    if bits == 4:
        signed = blocks[..., 2:].view(np.uint8) ^ np.uint8(0x88)
        even, odd = signed[..., 0::2], signed[..., 1::2]
        packed = np.concatenate([even & 0x0F | odd << 4, even >> 4 | odd & 0xF0], axis=-1)
        tensor.load, tensor.packed_bits = (
            constants.Packed(packed.view(np.int8).ravel(), shape, 4),
            4,
        )
    else:
        tensor.load = lambda: blocks[..., 2:].reshape(shape)
    tensor.block_scales = Tensor(scales.dtype, scales.shape, load=lambda: scales)
    tensor.defect = constants.IN_BLOCKS


def _read_sparse(tensor: Tensor, stored: Array, sparsity: Any) -> None:
    """At once, since only the walk shows whether the indices are in range."""
    size = math.prod(tensor.shape)
    if size * tensor.dtype.itemsize > MAX_TENSOR_BYTES or size > _MAX_SPARSITY * max(
        stored.size, 256
    ):
        raise ModelError(f"is sparse, with {size} elements for {stored.size} bytes")
    if bits := tensor.packed_bits:
        values = constants.Packed(stored, (stored.size * 8 // bits,), bits)()
    else:
        values = stored.view(tensor.dtype)
    levels, count = [], 1
    for level in map(sparsity.DimMetadata, range(sparsity.DimMetadataLength())):
        if level.Format() == generated.DimensionType.DENSE:
            levels.append(constants.Level(level.DenseSize()))
            count *= level.DenseSize()
        else:
            segments = _indices(level.ArraySegmentsType(), level.ArraySegments())
            indices = _indices(level.ArrayIndicesType(), level.ArrayIndices())
            levels.append(constants.Level(level.DenseSize(), segments, indices))
            count = len(indices) if min(segments + indices) >= 0 else -1
            count = count if (segments[0], max(segments)) == (0, count) else -1
        if not 0 <= count <= size:
            raise ModelError("is sparse, with indices that do not fit it")
    order, blocked = numbers(sparsity.TraversalOrderAsNumpy()), numbers(sparsity.BlockMapAsNumpy())
    dense = constants.densify(values, tensor.shape, order, blocked, levels)
    tensor.load, tensor.is_sparse = lambda: dense, True


def _indices(tag: int, table: Any) -> tuple[int, ...]:
    return numbers(union_member(_INDEX_VECTORS[tag], table).ValuesAsNumpy())
