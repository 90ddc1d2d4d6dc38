"""Turning the forms in which a file stores weights into plain arrays."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nnapi_shim.tflite.model.graph import Array, Node, Shape, Tensor


class Level(NamedTuple):
    """One level of a sparse tensor's tree: `size` children each, or those listed in `indices`."""

    size: int
    segments: Sequence[int] | None = None  # Where each parent's part of `indices` begins.
    indices: Sequence[int] = ()


def unpack_int4(packed: Array, count: int) -> Array:
    """Two values to a byte, the first in its low half."""
    pairs: Array = np.stack([(packed << 4) >> 4, packed >> 4], axis=-1)
    return pairs.ravel()[:count]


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


def _dequantize(tensor: Tensor) -> Array:
    real = tensor.value.astype(np.float32)
    if tensor.is_float:
        return real
    per_channel = len(tensor.scales) > 1
    along_axis = (-1,) + (1,) * (tensor.rank - 1 - tensor.axis) if per_channel else ()
    real -= np.array(tensor.zero_points, np.float32).reshape(along_axis)
    real *= np.array(tensor.scales, np.float32).reshape(along_axis)
    return real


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
        result.load = partial(_dequantize, source)
    else:
        return
    result.shape = source.shape
    node.is_folded = True
