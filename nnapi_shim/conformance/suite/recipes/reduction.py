"""Operations along axes: reductions, normalisations and rankings."""

import math

import numpy as np

from nnapi_shim._enums import OperationCode as Code
from nnapi_shim.conformance.suite.draft import REACH, Draft
from nnapi_shim.conformance.suite.recipes.book import recipe
from nnapi_shim.conformance.suite.recipes.elementwise import set_unit_range
from nnapi_shim.graph import Array, Shape

_MAX_DISTINCT = 150


def _axes(d: Draft, shape: Shape) -> int:
    """Sets `axes`, in any order and from either end. Returns how many elements go into each."""
    rank = len(shape)
    axes = d.rng.permutation(rank)[: d.between(1, rank)]
    d.set(axes=axes - rank * d.rng.integers(0, 2, axes.size), keep_dims=d.either("keep_dims"))
    return math.prod(shape[axis] for axis in axes)


@recipe("MEAN REDUCE_SUM REDUCE_MAX REDUCE_MIN")
def _reduce(d: Draft) -> None:
    d.require(_axes(d, d.input().shape) <= 600)  # More would swamp a float16 accumulator.


@recipe("REDUCE_PROD")
def _product(d: Draft) -> None:
    shape = d.shape()
    terms = _axes(d, shape)
    d.require(terms <= 100)
    d.give("input", np.exp(d.noise(shape, terms**-0.5)) * d.rng.choice([-1, 1], shape))


@recipe("REDUCE_ANY REDUCE_ALL")
def _logical(d: Draft) -> None:
    """About half of the results are decided, and mostly by one element."""
    shape = d.shape()
    decisive = d.rng.random(shape) > 0.5 ** (1 / _axes(d, shape))
    d.give("input", decisive if d.code == Code.REDUCE_ANY else ~decisive)


def distinct(d: Draft, shape: Shape, axis: int = -1) -> Array:
    """Numbers in (0, 1] that stay apart along an axis even in 8 bits."""
    d.require(shape[axis] <= _MAX_DISTINCT)
    return np.asarray((d.rng.random(shape).argsort(axis) + 1) / shape[axis])


@recipe("ARGMAX ARGMIN")
def _index(d: Draft) -> None:
    shape = d.earlier[-1].shape if d.earlier else d.shape()
    axis = d.axis(len(shape))
    x = d.input() if d.earlier else d.give("input", (distinct(d, shape, axis) - 0.5) * REACH)
    best = (np.max if d.code == Code.ARGMAX else np.min)(x.array, axis, keepdims=True)
    d.require(shape[axis] > 2 and np.count_nonzero(x.array == best) == best.size)
    d.set(axis=axis)


@recipe("TOPK_V2")
def _top(d: Draft) -> None:
    shape = d.shape()
    d.set(input=(distinct(d, shape) - 0.5) * REACH, k=d.between(1, shape[-1]))


@recipe("SOFTMAX LOG_SOFTMAX")
def _softmax(d: Draft) -> None:
    d.set(axis=d.axis(d.input().rank), beta=d.pick(1, d.rng.uniform(0.3, 2)))
    set_unit_range(d, signed=False)


@recipe("L2_NORMALIZATION")
def _l2(d: Draft) -> None:
    x = d.input()
    axis = d.axis(x.rank) if "axis" in d else -1
    d.set(axis=axis)
    d.require((x.array != x.type.zero_point).any(axis).all())  # Undefined before level 4.
    set_unit_range(d, signed=True)


@recipe("LOCAL_RESPONSE_NORMALIZATION")
def _local_response(d: Draft) -> None:
    d.set(axis=d.axis(d.input().rank), radius=d.pick(0, 1, 2, 5, 20), bias=d.rng.uniform(0.5, 3))
    d.set(alpha=d.rng.uniform(0.01, 1), beta=d.pick(0.5, 0.75, 1, d.rng.uniform(0.2, 1)))


@recipe("INSTANCE_NORMALIZATION")
def _instance(d: Draft) -> None:
    d.image(d.between(1, 2), d.between(3, 9), d.between(3, 9), d.length())
    d.set(gamma=d.rng.uniform(0.5, 2), beta=d.rng.uniform(-1, 1), epsilon=d.pick(1e-3, 0.5))
