"""Reductions, softmax and normalisation."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.onnx.arrays import (
    Integers,
    along,
    arange,
    axes_of,
    axis_of,
    dim,
    dims,
    equal,
    ints,
    move_axis,
    reduce,
    reshape,
    squeeze,
    unsqueeze,
    vector,
    where,
)
from nnapi_shim.onnx.operators.elementwise import exp, log, sqrt
from nnapi_shim.onnx.operators.movement import flatten
from nnapi_shim.onnx.operators.table import inlined, operator
from nnapi_shim.onnx.values import Value, binary, cast, emit, shape_of, unary, writer
from nnapi_shim.tflite.mapping.builtins.elementwise import float_like

# Takes the axes, and whether they are kept.
Reduction = Callable[[Value, Sequence[int], bool], Value]

total, mean = partial(reduce, Op.REDUCE_SUM), partial(reduce, Op.MEAN)
inlined("LogCumSumExp MeanVarianceNormalization NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")


def _extreme(largest: bool, x: Value, axes: Sequence[int], keeps: bool) -> Value:
    if x.dtype == np.bool_:
        return reduce(Op.REDUCE_ANY if largest else Op.REDUCE_ALL, x, axes, keeps)
    result = reduce(Op.REDUCE_MAX if largest else Op.REDUCE_MIN, x, axes, keeps)
    if not x.is_float or writer().is_standard:
        return result
    end = -math.inf if largest else math.inf  # NNAPI starts from the last finite number.
    return where(reduce(Op.REDUCE_ANY, binary(Op.NOT_EQUAL, x, end), axes, keeps), result, end)


def _log_sum_exp(x: Value, axes: Sequence[int], keeps: bool) -> Value:
    peak = reduce(Op.REDUCE_MAX, x, axes, True)
    peak = where(equal(abs(peak), math.inf), 0, peak)
    result = log(total(exp(x - peak), axes, True)) + peak
    return result if keeps else squeeze(result, *axes)


def lp_norm(p: float, x: Value, add_up: Callable[[Value], Value]) -> Value:
    if p == 2:
        return sqrt(add_up(x * x))
    return add_up(abs(x)) if p == 1 else binary(Op.POW, add_up(binary(Op.POW, abs(x), p)), 1 / p)


def _norm(p: float, x: Value, axes: Sequence[int], keeps: bool) -> Value:
    return lp_norm(p, x, lambda powers: total(powers, axes, keeps))


def _in_float32(reduction: Reduction) -> Reduction:
    """For one of several steps, between which float16 may overflow."""
    return lambda x, *how: cast(reduction(cast(x, np.float32) if x.is_float else x, *how), x.dtype)


def _reduce_by(reduction: Reduction) -> Callable[..., Value]:
    def mapping(
        x: Value, axes: Integers | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Value:
        given = axes_of(axes or (), x.rank)
        chosen = given or (() if noop_with_empty_axes else range(x.rank))
        return reduction(x, chosen, bool(keepdims))

    return mapping


_REDUCTIONS: dict[str, Reduction] = {
    "L1": partial(_norm, 1),
    "L2": _in_float32(partial(_norm, 2)),
    "LogSum": _in_float32(lambda x, axes, keeps: log(total(x, axes, keeps))),
    "LogSumExp": _in_float32(_log_sum_exp),
    "Max": partial(_extreme, True),
    "Mean": mean,
    "Min": partial(_extreme, False),
    "Prod": partial(reduce, Op.REDUCE_PROD),
    "Sum": total,
    "SumSquare": lambda x, axes, keeps: total(x * x, axes, keeps),
}
for _name, _reduction in _REDUCTIONS.items():
    operator(f"Reduce{_name}", settings=[1])(_reduce_by(_reduction))
operator("GlobalAveragePool")(lambda x: mean(x, range(2, x.rank), True))
operator("GlobalMaxPool")(lambda x: _extreme(True, x, range(2, x.rank), True))
operator("GlobalLpPool")(lambda x, *, p=2: _norm(p, x, range(2, x.rank), True))


@operator("CumSum", settings=[1])
def cumulative_sum(x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    return emit(Op.CUMSUM, x, *ints(axis), bool(exclusive), bool(reverse))


def _along_axis(name: str, function: Callable[[Value, int], Value]) -> None:
    @operator(name)
    def mapping(x: Value, *, axis: int | None = None, opset: int) -> Value:
        """Before opset 13, the axes from `axis` on count as one."""
        axis = axis_of((1 if opset < 13 else -1) if axis is None else axis, x.rank)
        if opset < 13 and axis < x.rank - 1:
            return reshape(function(flatten(x, axis=axis), 1), shape_of(x))
        return function(x, axis)


def _hardmax(x: Value, axis: int) -> Value:
    first = unsqueeze(emit(Op.ARGMAX, x, axis, like=np.int64, rank=x.rank - 1), axis)
    return cast(equal(first, along(arange(dim(x, axis)), axis, x.rank)), x.dtype)


_along_axis("Softmax", lambda x, axis: emit(Op.SOFTMAX, x, float_like(x.tensor, 1.0), axis))
_along_axis("LogSoftmax", lambda x, axis: emit(Op.LOG_SOFTMAX, x, float_like(x.tensor, 1.0), axis))
_along_axis("Hardmax", _hardmax)


def _standardized(x: Value, axes: Sequence[int], epsilon: float) -> list[Value]:
    """With the mean and the inverse of the deviation. The compiler makes one Norm of this."""
    centre = mean(wide := cast(x, np.float32), axes, True)
    deviations = wide - centre
    inverse = unary(Op.RSQRT, mean(deviations * deviations, axes, True) + epsilon)
    return [cast(deviations * inverse, x.dtype), centre, inverse]


def _affine(x: Value, scale: Value, bias: Value) -> Value:
    """By channel."""
    return x * along(cast(scale, x.dtype), 1, x.rank) + along(cast(bias, x.dtype), 1, x.rank)


@operator("LayerNormalization")
def layer_normalization(
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Value]:
    y, *statistics = _standardized(x, range(axis_of(axis, x.rank), x.rank), epsilon)
    return [y * scale + bias if bias else y * scale, *statistics]


@operator("RMSNormalization", "SimplifiedLayerNormalization")
def rms_normalization(
    x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    wide = cast(x, np.float32)
    mean_square = mean(wide * wide, range(axis_of(axis, x.rank), x.rank), True)
    return cast(wide * unary(Op.RSQRT, mean_square + epsilon), scale.dtype) * scale


@operator("InstanceNormalization")
def instance_normalization(x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    return _affine(_standardized(x, range(2, x.rank), epsilon)[0], scale, bias)


@operator("GroupNormalization", since=21)
def group_normalization(
    x: Value,
    scale: Value,
    bias: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    groups = reshape(x, vector(dims(x, 0, 1), num_groups, -1))
    return _affine(reshape(_standardized(groups, [2], epsilon)[0], shape_of(x)), scale, bias)


@operator(
    "BatchNormalization",
    refuses={
        "outputs": ("training", lambda count: count > 1),
        "training_mode": ("training", bool),
        "spatial": ("statistics for each position", lambda on: not on),
    },
)
def batch_normalization(
    x: Value,
    *parameters: Value,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Value:
    scale, bias, centre, variance = (cast(each, np.float32) for each in parameters)
    gain = scale / sqrt(variance + epsilon)
    shift = bias - centre * gain
    return _affine(x, gain, shift) if x.rank > 1 else x * gain + shift


@operator("LpNormalization")
def lp_normalization(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    norm = _norm(p, x, [axis_of(axis, x.rank)], True)
    return where(equal(norm, 0), 0, x / norm)


@operator("LRN", refuses={"size": ("an even size", lambda size: size % 2 == 0)})
def local_response_normalization(
    x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    operands = move_axis(cast(x, np.float32), 1, -1), size // 2, bias, alpha / size, beta
    return cast(move_axis(emit(Op.LOCAL_RESPONSE_NORMALIZATION, *operands), -1, 1), x.dtype)
