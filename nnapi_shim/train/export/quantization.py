"""One tensor's scales and zero points: reading them, fitting them to a range, and applying them."""

from functools import partial

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from nnapi_shim._frontend import Array, ModelError
from nnapi_shim.tflite.model import constants
from nnapi_shim.toolkit.editing import text, type_name
from nnapi_shim.train.export.document import Tensor
from nnapi_shim.train.export.rounding import Patches, round_together

# Of the types that are fitted to a range. Wider ones are biases, whose scales follow from others.
LIMITS = {f"int{bits}": (-(1 << bits - 1), (1 << bits - 1) - 1) for bits in (2, 4, 8, 16)}
LIMITS |= {f"uint{bits}": (0, (1 << bits) - 1) for bits in (4, 8)}
FLOATS, BIASES = ("float16", "float32"), ("int32", "int64")
# The types of a layer's weights and bias, by that of its data.
LAYER_TYPES = {
    "float32": ("float32", "float32"),
    "int8": ("int8", "int32"),
    "int16": ("int8", "int64"),
    "uint8": ("uint8", "int32"),
}


def scales_of(tensor: Tensor) -> Array:
    """Empty unless it is quantised."""
    scales = tensor.quantization and tensor.quantization.scale
    is_quantized = scales is not None and type_name(tensor) not in FLOATS
    return np.asarray(scales if is_quantized else (), np.float32)


def zero_points_of(tensor: Tensor) -> Array:
    points = tensor.quantization.zeroPoint
    return np.asarray(points if points is not None and len(points) else (0,), np.int64)


def set_scales(tensor: Tensor, scales: Array, zero_points: Array | int = 0) -> None:
    scales = np.array(scales, np.float32, ndmin=1)
    tensor.quantization = schema.QuantizationParametersT(
        scale=scales,
        zeroPoint=np.full(len(scales), zero_points, np.int64),
        quantizedDimension=_axis(tensor),
    )


def fit_range(tensor: Tensor, low: Array, high: Array, least: Array, *, is_weights: bool) -> None:
    """With scales of at least `least`. 0 stays exact.

    Signed weights that had no zero point get none, and nor does anything of 16 bits.
    """
    first, last = LIMITS[name := type_name(tensor)]
    low, high = np.minimum(low, 0.0, dtype=float), np.maximum(high, 0.0, dtype=float)
    if first < 0 and (is_weights or name == "int16") and not zero_points_of(tensor).any():
        set_scales(tensor, np.maximum(np.maximum(-low, high) / last, least))
    else:
        scales = np.maximum((high - low) / (last - first), least)
        set_scales(tensor, scales, first + np.rint(-low / scales))


def fit_weights(tensor: Tensor, values: Array, least: Array) -> None:
    """A channel keeps its scale if that serves better, as where its values have hardly moved."""
    old = scales_of(tensor), zero_points_of(tensor)

    def rows(x: Array) -> Array:
        return np.moveaxis(np.atleast_1d(x), _axis(tensor), 0).reshape(len(old[0]), -1)

    def errors() -> Array:
        with np.errstate(all="ignore"):
            steps = _steps(tensor, values)
            error = dequantize(tensor, np.rint(steps).clip(*_limits(tensor))) - values
        return np.asarray(np.square(rows(error)).sum(1))

    before = errors()
    fit_range(tensor, rows(values).min(1), rows(values).max(1), least, is_weights=True)
    keeps = (before <= errors()) & (old[0] >= least)
    new = scales_of(tensor), zero_points_of(tensor)
    set_scales(tensor, *map(np.where, (keeps, keeps), old, new))


def quantize(tensor: Tensor, real: Array, patches: Patches | None = None) -> Array:
    """The values that it stores, in any type. Those of under a byte get one each."""
    name, values = type_name(tensor), real
    if name not in FLOATS:
        steps, limits = _steps(tensor, real), _limits(tensor)
        values = (
            round_together(steps, patches, *limits) if patches else np.rint(steps).clip(*limits)
        )
    with np.errstate(all="ignore"):
        stored = values.astype(name if name in np.sctypeDict else "int8")
    if not (np.isfinite(real).all() and np.isfinite(stored).all()):
        raise ModelError(f"the trained values of {text(tensor.name)} do not fit in {name}")
    return stored


def dequantize(tensor: Tensor, steps: Array) -> Array:
    """In float64, which holds a bias's 32 bits."""
    return constants.dequantize(steps, *_along_axis(tensor, steps.ndim), np.float64)


def _steps(tensor: Tensor, real: Array) -> Array:
    scales, zero_points = _along_axis(tensor, real.ndim)
    steps: Array = real / scales + zero_points
    return steps


def _limits(tensor: Tensor) -> tuple[int, int]:
    """TFLite's kernels take it that symmetric int8 weights are never -128."""
    if (name := type_name(tensor)) == "int8" and not zero_points_of(tensor).any():
        return -127, 127
    return LIMITS.get(name) or (np.iinfo(name).min, np.iinfo(name).max)


def _along_axis(tensor: Tensor, rank: int) -> tuple[Array, Array]:
    along = partial(constants.along_axis, axis=_axis(tensor), rank=rank)
    return along(scales_of(tensor).astype(float)), along(zero_points_of(tensor))


def _axis(tensor: Tensor) -> int:
    """Old converters give a depthwise layer's bias the axis of its filter."""
    has_axis = len(scales_of(tensor)) > 1 and len(tensor.shape) > 1
    return int(tensor.quantization.quantizedDimension) if has_axis else 0
