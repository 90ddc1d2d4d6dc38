"""Operators that make, reshape, reorder, cut, join and pad tensors."""

from itertools import accumulate
from typing import Any

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.onnx import arrays
from nnapi_shim.onnx.arrays import (
    END,
    Integers,
    Size,
    arange,
    axes_of,
    axis_of,
    broadcast,
    clip,
    concat,
    cut,
    dim,
    dims,
    equal,
    full,
    ints,
    length,
    move_axis,
    narrowed,
    product,
    require,
    reshape,
    take,
    transpose,
    unsqueeze,
    vector,
    where,
)
from nnapi_shim.onnx.model import dtype_of
from nnapi_shim.onnx.operators.table import inlined, operator
from nnapi_shim.onnx.quantized import move
from nnapi_shim.onnx.values import Value, cast, const, emit, shape_of
from nnapi_shim.tflite.model.graph import Array

operator("Identity")(lambda x: x)
operator("Shape")(dims)
operator("Size")(lambda x: product(shape_of(x)))
operator("Concat")(lambda *parts, axis: concat(parts, axis))
operator("Unsqueeze", settings=[1])(lambda x, axes: unsqueeze(x, *ints(axes)))
inlined("CenterCropPad AffineGrid", settings=[1])
inlined("BlackmanWindow HammingWindow HannWindow", settings=[0])


@operator(
    "Constant",
    refuses=dict.fromkeys(
        ["sparse_value", "value_string", "value_strings"],
        ("strings; a sparse value", lambda _: True),
    ),
)
def constant(
    *,
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Value:
    given = [const(x, np.float32) for x in (value_float, value_floats) if x is not None]
    given += [const(x, np.int64) for x in (value_int, value_ints) if x is not None]
    given += [] if value is None else [const(value)]
    require(len(given) == 1, "it must have one value")
    return given[0]


@operator("ConstantOfShape", settings=[0])
def constant_of_shape(shape: Value, *, value: Array | None = None) -> Value:
    return broadcast(const(np.float32(0) if value is None else value.reshape(())), shape)


@operator("Range", settings=[0, 1, 2])
def range_(start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    """RANGE refuses to be empty, and lets the errors of floats add up."""
    dtype = np.float32 if start.is_float else np.int64
    first, last, step = (cast(reshape(x, ()), dtype) for x in (start, limit, delta))
    if start.is_float:
        count = cast(emit(Op.CEIL, (last - first) / step), np.int64)
    elif (first.number, step.number) == (0, 1):
        return cast(arange(clip(last, 0)), start.dtype)
    else:
        count = (last - first + step - clip(step, -1, 1)) / step
    return cast(cast(arange(clip(count, 0)), dtype) * step + first, start.dtype)


def _diagonals(x: Value) -> Value:
    """For each element of a matrix, its column less its row."""
    return arange(dim(x, -1)) - unsqueeze(arange(dim(x, -2)), 1)


@operator("EyeLike")
def eye_like(x: Value, *, dtype: int = 0, k: int = 0) -> Value:
    return cast(equal(_diagonals(x), k), dtype_of(dtype) if dtype else x.dtype)


@operator("Trilu")
def triangle(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    offsets, limit = _diagonals(x), reshape(k, ()) if k else 0
    return where(offsets >= limit if upper else offsets <= limit, x, 0)


@operator("Dropout", settings=[1, 2], limits="training")
def dropout(
    x: Value, ratio: Any = 0.5, training: Value | None = None, *, seed: int = 0, outputs: int
) -> list[Value]:
    keeps_all = not (training and training.value) or (isinstance(ratio, Value) and not ratio.value)
    require(keeps_all, "it drops elements at random")
    return [x, full(shape_of(x), True, np.bool_)] if outputs > 1 else [x]


@operator("Reshape", settings=[1])
def reshape_(x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    """A size of 0 keeps the input's. If one became 0 later, a tensor would be empty."""
    if allowzero or (shape.is_known and shape.present_value.all()):
        return reshape(x, shape)
    own = cut(vector(shape_of(x), [0] * length(shape)), {0: (0, length(shape), 1)})
    return reshape(x, where(equal(shape, 0), own, shape))


@operator("Flatten")
def flatten(x: Value, *, axis: int = 1) -> Value:
    require(abs(axis) <= x.rank, f"a tensor of rank {x.rank} has no axis {axis}")
    return reshape(x, vector(product(dims(x, 0, axis)), product(dims(x, axis))))


@operator("Squeeze", settings=[1])
def squeeze(x: Value, axes: Integers | None = None) -> Value:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1] if axes is None else axes
    return arrays.squeeze(x, *ints(ones))


@operator("Transpose")
def transpose_(x: Value, *, perm: list[int] | None = None) -> Value:
    return transpose(x, range(x.rank)[::-1] if perm is None else perm)


@operator("Expand", settings=[1])
def expand(x: Value, shape: Value) -> Value:
    both, rank = emit(Op.BROADCAST_ARGS, shape_of(x), shape), max(x.rank, length(shape))
    return emit(Op.BROADCAST_TO, x, narrowed(both), rank=rank)


@operator("Tile", settings=[1])
def tile(x: Value, repeats: Value) -> Value:
    return emit(Op.TILE, x, narrowed(repeats), rank=x.rank)


def _each(given: Integers) -> list[Size]:
    if not isinstance(given, Value) or given.is_constant:
        return [*ints(given)]
    return [take(given, const(index), 0) for index in range(length(given))]


@operator("Slice", settings=[1, 2, 3, 4])
def slice_(
    x: Value,
    starts: Integers,
    ends: Integers,
    axes: Integers | None = None,
    steps: Value | None = None,
) -> Value:
    count, slices = length(starts), {}
    bounds = _each(starts), _each(ends), _each(steps or [1] * count)
    for axis, start, end, step in zip(
        range(count) if axes is None else ints(axes), *bounds, strict=True
    ):
        if not (isinstance(step, int) and step > 0):  # Going back, it begins at 0 or later.
            start = clip(cast(const(start), np.int64), 0 - dim(x, axis))
        slices[axis] = start, end, step
    return cut(x, slices)


@operator("Split", settings=[1])
def split_(
    x: Value, split: Integers | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> list[Value]:
    axis = axis_of(axis, x.rank)
    sizes = [(dim(x, axis) + (outputs - 1)) / outputs] * outputs if split is None else _each(split)
    require(len(sizes) == outputs, f"it has {len(sizes)} sizes for {outputs} outputs")
    starts: list[Size] = list(accumulate(sizes, initial=0))
    return [cut(x, {axis: (starts[i], starts[i + 1], 1)}) for i in range(outputs)]


@operator("Pad", settings=[1, 3])
def pad(
    x: Value,
    pads: Integers,
    value: Value | float | None = None,
    axes: Value | None = None,
    *,
    mode: str = "constant",
) -> Value:
    pairs = np.zeros((x.rank, 2), np.int64)
    pairs[axes_of(axes or range(x.rank), x.rank)] = np.reshape(ints(pads), (2, -1)).T
    require(abs(pairs).max(initial=0) < END, "its padding is too large")
    crops = {a: (max(-m, 0), min(n, 0) or END, 1) for a, (m, n) in enumerate(pairs.tolist())}
    is_cropped, pairs = (pairs < 0).any(), pairs.clip(0)
    if mode == "constant":
        x = arrays.pad(x, pairs.tolist(), value or 0)
        return cut(x, crops) if is_cropped else x
    x = cut(x, crops) if is_cropped else x
    require(mode in ("edge", "reflect", "wrap"), f"it has the mode {mode!r}")
    if x.rank < 3 or pairs[:2].any():
        return _repeat_margins(x, pairs, mode)
    # The convolutions around it work with channels last.
    image = _repeat_margins(move_axis(x, 1, -1), np.vstack([pairs[1:], pairs[:1]]), mode)
    return move_axis(image, -1, 1)


def _repeat_margins(x: Value, pairs: Array, mode: Any) -> Value:
    if mode == "reflect" and x.has_shape and (pairs.max(1) < x.present_shape).all():
        return move(Op.MIRROR_PAD, x, pairs.astype(np.int32), 0)
    for axis, (before, after) in enumerate(pairs.tolist()):
        if before or after:
            size = dim(x, axis)
            places = arange(size + (before + after)) - before
            if mode == "edge":
                places = clip(places, 0, size - 1)
            elif mode == "wrap":
                places = emit(Op.FLOOR_MOD, places, size)
            else:
                period = clip(2 * size - 2, 1)
                places = size - 1 - abs(emit(Op.FLOOR_MOD, places, period) - (size - 1))
            x = take(x, places, axis)
    return x


@operator("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, _, rows, columns = _each(shape_of(x))
    parts = [blocksize, blocksize, -1] if mode == "DCR" else [-1, blocksize, blocksize]
    order = (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)
    blocks = transpose(reshape(x, vector(batch, parts, rows, columns)), order)
    return reshape(blocks, vector(batch, -1, rows * blocksize, columns * blocksize))


@operator("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    rows, columns = (dim(x, axis) / blocksize for axis in (2, 3))
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = reshape(x, vector(dims(x, 0, 2), rows, blocksize, columns, blocksize))
    return reshape(transpose(blocks, order), vector(dim(x, 0), -1, rows, columns))


@operator("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    return emit(Op.REVERSE_SEQUENCE, x, lengths, time_axis, batch_axis)
