"""Resampling. What NNAPI's two operations cannot do is a weighted sum of gathered elements."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.onnx.arrays import (
    axes_of,
    clip,
    dim,
    dims,
    ints,
    move_axis,
    reduce,
    require,
    reshape,
    take,
    unsqueeze,
    vector,
    where,
)
from nnapi_shim.onnx.operators.table import operator
from nnapi_shim.onnx.quantized import move
from nnapi_shim.onnx.values import Value, binary, cast, const, emit, unary
from nnapi_shim.tflite.model.graph import Array

_MAX_SIZE = 1 << 22  # Of an axis. Each place has its entries in a table.
_TIE = 1e-6  # A place this near to a half is one, as in ONNX Runtime.
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "ceil": np.ceil,
    "floor": np.floor,
    "round_prefer_ceil": lambda x: np.floor(x + 0.5 + _TIE),
    "round_prefer_floor": lambda x: np.ceil(x - 0.5 - _TIE),
}


class _Axis(NamedTuple):
    size: int
    new_size: int
    scale: float
    region: tuple[float, float]

    def positions(self, transformation: str, precision: DTypeLike = np.float64) -> Array:
        """Where each new element lies among the old, with quotients rounded to `precision`."""
        places, exact = np.arange(self.new_size, dtype=np.float64), self.size * self.scale

        def unscaled(new: Array) -> Array:
            return (new / self.scale).astype(precision).astype(np.float64)

        centres, (start, end) = unscaled(places + 0.5) - 0.5, self.region
        steps = places * (self.size - 1) / max(self.new_size - 1, 1)
        match transformation:
            case "half_pixel":
                return centres
            case "half_pixel_symmetric":
                return centres + self.size / 2 * (1 - self.new_size / exact)
            case "pytorch_half_pixel":
                return centres if self.new_size > 1 else places
            case "tf_half_pixel_for_nn":
                return centres + 0.5
            case "asymmetric":
                return unscaled(places)
            case "align_corners":
                return steps
        require(transformation == "tf_crop_and_resize", f"it has the mode {transformation!r}")
        inside = steps if self.new_size > 1 else places + (self.size - 1) / 2
        return start * (self.size - 1) + inside * (end - start)


def _cubic(x: Array, a: float) -> Array:
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, (((x - 5) * x + 8) * x - 4) * a
    return np.where(x <= 1, near, np.where(x < 2, far, 0))


def _new_sizes(
    old: list[int], scales: Value | None, sizes: Value | None, policy: str
) -> tuple[list[int], list[float]]:
    if sizes is None or not sizes.value.size:
        require(scales, "it has neither scales nor sizes")
        factors = const(scales).value.astype(np.float32)
        return [int(n) for n in np.array(old, np.float32) * factors], factors.tolist()
    ratios = [new / size for new, size in zip(ints(sizes), old, strict=True)]
    if policy == "stretch":
        return ints(sizes), ratios
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    return [int(size * scale + 0.5) for size in old], [scale] * len(old)


def _resize_image(x: Value, places: dict[int, Array], is_nearest: bool) -> Value | None:
    """By one operation, if that reads the same places."""
    if x.rank != 4 or not places.keys() <= {2, 3}:
        return None
    old = x.shape[2:]
    wanted = [places.get(axis, np.arange(x.shape[axis])) for axis in (2, 3)]
    pairs, size = list(zip(old, wanted, strict=True)), [len(each) for each in wanted[::-1]]
    if is_nearest:
        repeats = all(np.array_equal(p, np.arange(n).repeat(len(p) // n)) for n, p in pairs)
        return move(Op.RESIZE_NEAREST_NEIGHBOR, x, *size, True, False, True) if repeats else None
    for flags, name in (
        ((False, False), "asymmetric"),
        ((False, True), "half_pixel"),
        ((True, False), "align_corners"),
    ):
        offered = (_Axis(n, len(p), len(p) / n, (0, 1)).positions(name) for n, p in pairs)
        if all(np.allclose(a, b, 1e-7, 1e-7) for a, b in zip(offered, wanted, strict=True)):
            return emit(Op.RESIZE_BILINEAR, x, *size, True, *flags)
    return None


@operator("Resize", settings=[1, 2, 3], since=11, limits="interpolating integers")
def resize(
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    antialias: int = 0,
    axes: list[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Value:
    require(mode == "nearest" or (x.is_float and mode in ("linear", "cubic")), f"it is {mode!r}")
    numbers = axes_of(axes or range(x.rank), x.rank)
    old, crops = [x.shape[a] for a in numbers], coordinate_transformation_mode.startswith("tf_crop")
    new, factors = _new_sizes(old, scales, sizes, keep_aspect_ratio_policy)
    require(all(0 < n <= _MAX_SIZE for n in old + new), f"it cannot resize {old} to {new}")
    regions = roi.value.reshape(2, -1).T.tolist() if roi and crops else [(0, 1)] * len(old)
    given = zip(numbers, map(_Axis, old, new, factors, regions), strict=True)
    changed = {a: each for a, each in given if each.scale != 1 or tuple(each.region) != (0, 1)}
    # A scale is a float32, so 6 / 1.2 is 5 only in float32, and just below it in float64.
    how = coordinate_transformation_mode, np.float32 if mode == "nearest" else np.float64
    exact = {a: each.positions(*how) for a, each in changed.items()}
    places = exact
    if mode == "nearest":
        rounding = _ROUNDINGS[nearest_mode]
        places = {a: rounding(p.round(9)).clip(0, changed[a].size - 1) for a, p in exact.items()}
    is_plain = mode != "cubic" and not (crops or (antialias and min(factors) < 1))
    if is_plain and (image := _resize_image(x, places, mode == "nearest")):
        return image

    for number, axis in changed.items():
        inner = (1,) * (x.rank - 1 - number)
        if mode == "nearest":
            x = take(x, const(places[number], np.int32), number)
        else:
            narrowing = min(axis.scale, 1) if antialias else 1
            radius = math.ceil((2 if mode == "cubic" else 1) / narrowing)
            taps = np.floor(places[number])[:, None] + np.arange(1 - radius, radius + 1)
            distances = abs(taps - places[number][:, None]) * narrowing
            weights = (
                _cubic(distances, cubic_coeff_a) if mode == "cubic" else (1 - distances).clip(0)
            )
            weights *= ((taps >= 0) & (taps < axis.size)) | (not exclude_outside)
            weights /= np.maximum(weights.sum(1, keepdims=True), np.finfo(np.float64).tiny)
            terms = take(x, const(taps.clip(0, axis.size - 1), np.int32), number)
            x = reduce(Op.REDUCE_SUM, terms * weights.reshape(taps.shape + inner), [number + 1])
    for number, axis in changed.items() if crops else ():
        is_outside = (exact[number] < 0) | (exact[number] > axis.size - 1)
        shaped = is_outside.reshape(-1, *[1] * (x.rank - 1 - number))
        x = where(const(shaped), extrapolation_value, x)
    return x


def _inside(place: Value, size: Value, padding_mode: str, align_corners: int) -> Value:
    """Moves a place outside an axis into it, unless the padding is zeros."""
    if padding_mode == "reflection":
        low, span = (0, clip(size - 1, 1)) if align_corners else (-0.5, size)
        place = span - abs(binary(Op.FLOOR_MOD, place - low, 2 * span) - span) + low
    return place if padding_mode == "zeros" else clip(place, 0, size - 1)


@operator(
    "GridSample",
    refuses={"mode": ("cubic interpolation", lambda m: m not in ("nearest", "linear", "bilinear"))},
)
def grid_sample(
    x: Value,
    grid: Value,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Value:
    require(x.rank <= 5, "it has over three dimensions")
    # For each corner of a cell: the index of its pixel, and its weight.
    corners = [(const(0, np.int32), const(1, np.float32))]
    for axis in range(2, x.rank):
        count = cast(dim(x, axis), np.int32)
        size, unit = (
            cast(count, np.float32),
            cast(take(grid, const(x.rank - 1 - axis), -1), np.float32) + 1,
        )
        place = unit * 0.5 * (size - 1) if align_corners else (unit * size - 1) * 0.5
        place = _inside(place, size, padding_mode, align_corners)
        first = unary(Op.ROUND if mode == "nearest" else Op.FLOOR, place)
        taps = (
            [(first, const(1, np.float32))]
            if mode == "nearest"
            else [(first, first + 1 - place), (first + 1, place - first)]
        )
        seen = [
            (clip(cast(tap, np.int32), 0, count - 1), where((tap >= 0) & (tap < size), share, 0))
            for tap, share in taps
        ]
        corners = [
            (pixel * count + index, weight * share)
            for pixel, weight in corners
            for index, share in seen
        ]
    pixels = reshape(move_axis(x, 1, -1), vector(dims(x, 0, 1), -1, dims(x, 1, 2)))
    terms = [
        cast(emit(Op.GATHER, pixels, 1, pixel, 1, rank=x.rank, extended=True), np.float32)
        * unsqueeze(weight, -1)
        for pixel, weight in corners
    ]
    return move_axis(cast(sum(terms[1:], terms[0]), x.dtype), -1, 1)


@operator("Upsample", settings=[1])
def upsample(x: Value, scales: Value | list[float], *, mode: str = "nearest") -> Value:
    rules = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return resize(x, None, const(scales), mode=mode, **rules)  # type: ignore[arg-type]
