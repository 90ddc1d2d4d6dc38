"""Reductions, scans and searches, with TFLite's and Android's corner cases."""

from bisect import bisect_left

import numpy as np

from nnapi_shim.graph import Array


def extreme(x: Array, axes: tuple[int, ...], largest: bool) -> Array:
    """Max or min, ignoring NaN. As in Android and TFLite, the initial value is finite."""
    limits = np.iinfo(x.dtype) if x.dtype.kind == "i" else np.finfo(np.float32)
    function, initial = (np.fmax, limits.min) if largest else (np.fmin, limits.max)
    return np.asarray(function.reduce(x, axes, initial=initial))


def index_of_extreme(x: Array, axis: int, largest: bool, leading_nan_wins: bool) -> Array:
    """Argmax or argmin. The first wins a tie. NaN loses, except at 0 with `leading_nan_wins`."""
    x = np.moveaxis(x, axis, 0)
    if not x.size:
        return np.zeros(x.shape[1:], np.int32)
    indices = (x == (np.fmax if largest else np.fmin).reduce(x)).argmax(0)
    return np.asarray(np.where(np.isnan(x[0]), 0, indices) if leading_nan_wins else indices)


def ranking(x: Array, earlier_first: bool) -> Array:
    """The indices along the last axis, from the largest element down. NaN is the smallest."""
    order = np.arange(x.shape[-1])[:: -1 if earlier_first else 1]
    return np.asarray(order[np.lexsort((x[..., order], ~np.isnan(x[..., order])))][..., ::-1])


def search(keys: Array, wanted: Array) -> tuple[Array, Array]:
    """The index of each wanted key or -1, and whether it was found.

    Keys may be out of order. It bisects, since np.searchsorted then depends on NumPy's version.
    """
    rows = np.array([bisect_left(keys, each) for each in wanted], np.int64)
    hits = rows < len(keys)
    hits[hits] = keys[rows[hits]] == wanted[hits]
    return np.where(hits, rows, -1), hits


def cumulative_sum(x: Array, axis: int, exclusive: bool, reverse: bool) -> Array:
    order = slice(None, None, -1 if reverse else 1)
    sums = np.moveaxis(x, axis, 0)[order].cumsum(0)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[order], 0, axis)


def window_sum(x: Array, axis: int, radius: int) -> Array:
    x = np.moveaxis(x, axis, 0)
    sums = x.copy()
    for shift in range(1, min(radius + 1, len(x))):
        sums[shift:] += x[:-shift]
        sums[:-shift] += x[shift:]
    return np.moveaxis(sums, 0, axis)


def log_softmax(x: Array, axis: int) -> Array:
    x = x - x.max(axis, keepdims=True)
    return np.asarray(x - np.log(np.exp(x).sum(axis, keepdims=True)))
