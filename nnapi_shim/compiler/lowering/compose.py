"""Arithmetic for rules to compose an operation from."""

import math
from collections.abc import Collection

import numpy as np

from nnapi_shim._enums import BinaryFunction, ReduceFunction, UnaryFunction
from nnapi_shim.compiler.lowering.builder import Builder
from nnapi_shim.graph import Tensor, TensorType
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives.elementwise import Binary, Cast, Clip, Select, Unary
from nnapi_shim.primitives.reduction import Reduce

_NO_CLAMP = Clamp()


def binary(
    b: Builder,
    function: BinaryFunction,
    x: Tensor,
    y: Tensor | float,
    clamp: Clamp = _NO_CLAMP,
    like: TensorType | None = None,
) -> Tensor:
    """The result is stored as `like`; by default as `x` is, or as booleans for a comparison."""
    if not isinstance(y, Tensor):
        y = Tensor.of(np.array(y, x.dtype))
    return b.add(Binary(function, clamp), [x, y], like and like.with_shape(None))


def unary(b: Builder, function: UnaryFunction, x: Tensor, alpha: float = 1.0) -> Tensor:
    return b.add(Unary(function, alpha), [x])


def clip(b: Builder, x: Tensor, clamp: Clamp) -> Tensor:
    return x if clamp == _NO_CLAMP else b.add(Clip(clamp), [x])


def select(b: Builder, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return b.add(Select(), [condition, x, y])


def cast(b: Builder, x: Tensor, like: TensorType) -> Tensor:
    to = like.with_shape(x.shape)
    return b.retype(x, to) if x.dtype == to.dtype else b.add(Cast(), [x], to)


def around_axes(b: Builder, x: Tensor, axes: Collection[int]) -> Tensor:
    """`x` as [outer, N, inner], where N spans `axes` and the other axes keep their order."""
    long = [axis for axis in range(x.rank) if x.shape[axis] != 1]
    inside = [axis for axis in long if axis in axes]
    last = max(inside, default=-1)
    before = [axis for axis in long if axis < last and axis not in axes]
    after = [axis for axis in long if axis > last]
    ones = [axis for axis in range(x.rank) if axis not in long]
    sizes = [math.prod(x.shape[axis] for axis in group) for group in (before, inside, after)]
    return b.reshape(b.transpose(x, ones + before + inside + after), sizes)


def reduce(
    b: Builder,
    function: ReduceFunction,
    x: Tensor,
    axes: Collection[int],
    like: TensorType | None = None,
) -> Tensor:
    """The result keeps `axes`, each of size 1. It is stored as `like`, by default as `x` is."""
    result = b.add(Reduce(function), [around_axes(b, x, axes)], like and like.with_shape(None))
    return b.reshape(result, [1 if axis in axes else n for axis, n in enumerate(x.shape)])
