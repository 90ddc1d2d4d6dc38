"""The forms in which a file stores weights. They become plain arrays only when one is asked for."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from nnapi_shim._record import NamedTuple, Record
from nnapi_shim.tflite.model.graph import Array, Node, Shape, Tensor

_HELD_TYPES = "bool complex64 float16 float32 int8 int16 int32 int64 uint8 uint16"
MAX_COMPARED_BYTES = 4096  # Larger constants count as equal only if they lie in one place.
PACKED_BITS = {"int2": 2, "int4": 4}
DTYPES = {name: np.dtype(name) for name in _HELD_TYPES.split()}  # By the schema's names.
DTYPES |= dict.fromkeys(PACKED_BITS, np.dtype("int8"))
IN_BLOCKS = "is quantised by blocks or along several axes"  # A tensor's defect.


class Level(NamedTuple):
    """One level of a sparse tensor's tree: `size` children each, or those listed in `indices`."""

    size: int
    segments: Sequence[int] | None = None  # Where each parent's part of `indices` begins.
    indices: Sequence[int] = ()


def unpack_bits(packed: Array, bits: int) -> Array:
    """Along the last axis, the low bits of a byte first. Int8 has signed values, uint8 unsigned."""
    spare = 8 - bits  # Each value goes to the top of a byte, and down with its sign.
    parts = [packed << above >> spare for above in range(spare, -1, -bits)]
    values: Array = np.stack(parts, axis=-1)
    return values.reshape(*packed.shape[:-1], packed.shape[-1] * len(parts))


def dequantize(steps: Array, scales: Array, zero_points: Array, dtype: type = np.float32) -> Array:
    """`scales` has the rank of `steps`, and along each axis one value for each of its blocks."""
    # Each axis becomes two: which block, and where in it.
    sizes = zip(scales.shape, steps.shape, strict=True)
    real: Array = steps.reshape([n for count, size in sizes for n in (count, size // (count or 1))])
    real, within = real.astype(dtype), tuple(range(1, real.ndim, 2))
    real -= np.expand_dims(np.broadcast_to(zero_points, scales.shape), within).astype(dtype)
    real *= np.expand_dims(scales, within).astype(dtype)
    return real.reshape(steps.shape)


def along_axis(values: ArrayLike, axis: int, rank: int) -> Array:
    """A tensor's scales or zero points, with its rank. For a single one, any axis will do."""
    count = np.size(values)
    return np.reshape(values, [count if each == axis else 1 for each in range(rank)])


class Packed(Record, eq=False):
    """A tensor's `load`, for values that are stored several to a byte."""

    packed: Array  # Of int8, or of uint8 if the values have no sign.
    shape: Shape
    bits: int

    def __call__(self) -> Array:
        values = unpack_bits(self.packed.ravel(), self.bits)
        return values[: math.prod(self.shape)].reshape(self.shape)


class Dequantized(Record, eq=False):
    """A tensor's `load`, for the result of a DEQUANTIZE of a constant."""

    source: Tensor

    def __call__(self) -> Array:
        x = self.source
        if x.is_float:
            return x.value.astype(np.float32)
        if x.block_scales:
            return dequantize(x.value, x.block_scales.value, np.zeros(()))
        scales, zero_points = (along_axis(p, x.axis, x.rank) for p in (x.scales, x.zero_points))
        return dequantize(x.value, scales, zero_points)


def stored_values(tensor: Tensor) -> Array:
    """A constant as the file has it, unless that is sparse."""
    if isinstance(tensor.load, Dequantized):
        return stored_values(tensor.load.source)
    return tensor.load.packed if isinstance(tensor.load, Packed) else tensor.value


def reshaped(tensor: Tensor, shape: Shape) -> Tensor:
    """A constant with the same elements, which stay packed if they are."""
    if isinstance(tensor.load, Packed):
        return replace(tensor, shape=shape, load=replace(tensor.load, shape=shape))
    return tensor.with_value(tensor.value.reshape(shape))


def block_scales(tensor: Tensor, scales: Tensor, size: int) -> Tensor | None:
    """None unless it is an int4 matrix in whole blocks, each with a float16 scale."""
    if not isinstance(tensor.load, Packed) or (tensor.load.bits, tensor.rank) != (4, 2):
        return None
    rows, depth = tensor.shape
    if (
        min(rows, depth, size) <= 0
        or depth % size
        or math.prod(scales.shape) * size != rows * depth
    ):
        return None
    is_usable = scales.is_constant and scales.dtype == np.float16 and not scales.defect
    return reshaped(scales, (rows, depth // size)) if is_usable else None


def densify(
    values: Array, shape: Shape, order: Sequence[int], blocked: Sequence[int], levels: list[Level]
) -> Array:
    """Level i walks axis `order[i]`. Axis `len(shape) + k` runs inside blocks of `blocked[k]`."""
    coordinates: dict[int, Array] = {}
    count = 1
    for axis, level in zip(order, levels, strict=True):
        if level.segments is None:
            children = np.full(count, level.size)
            positions = np.tile(np.arange(level.size), count)
        else:
            children = np.diff(level.segments)
            positions = np.array(level.indices, np.intp)
        coordinates = {key: np.repeat(value, children) for key, value in coordinates.items()}
        coordinates[axis] = positions
        count = len(positions)
    for inner, axis in enumerate(blocked, start=len(shape)):
        coordinates[axis] = coordinates[axis] * levels[order.index(inner)].size + coordinates[inner]
    dense = np.zeros(shape, values.dtype)
    dense[tuple(coordinates[axis] for axis in range(len(shape)))] = values[:count]
    return dense


def fold(node: Node) -> None:
    """If the node only unpacks a constant, makes its output a constant.

    Every partition then has such weights to itself, wherever the host places the node.
    """
    if node.custom_options is not None or len(node.inputs) != 1 or len(node.outputs) != 1:
        return
    [source], [result] = node.inputs, node.outputs
    if not source.is_constant or source.defect:
        return
    if node.name == "DENSIFY":
        result.load = source.load
    elif node.name == "DEQUANTIZE" and result.dtype == np.float32:
        result.load = Dequantized(source)
    else:
        return
    result.shape = source.shape
    node.is_folded = True
