"""Rounds a layer's weights so that its results change least.

Fine-tuning moves most weights by less than half a step, so rounding each to the nearest would undo
it. Here each goes up or down, whichever better cancels the error that those before it have made
on some of the layer's inputs. That is Lybrand and Saab's greedy path-following quantisation.

Products are `einsum`s, since the results of BLAS may change with its number of threads.
"""

from typing import NamedTuple

import numpy as np

from nnapi_shim._frontend import Array

_CAUTION = 0.5  # Against fitting the errors to fewer inputs than there are weights in a sum.
_TAPS_AT_ONCE = 16  # They share a pass over the errors.


class Patches(NamedTuple):
    """What a layer's weights were multiplied by."""

    values: Array  # [taps, groups, count]. The taps are the weights behind one result.
    is_depthwise: bool  # Then the results run along the weights' last axis, and else their first.


def round_together(steps: Array, patches: Patches, low: int, high: int) -> Array:
    """`steps` are the weights in units of their scales. Each stays within 1 of what it was."""
    taps, groups, count = patches.values.shape
    by_tap = steps.reshape(taps, -1) if patches.is_depthwise else steps.reshape(-1, taps).T
    exact = np.ascontiguousarray(by_tap.reshape(taps, groups, -1), np.float32)
    squares = np.einsum("tgn,tgn->tg", patches.values, patches.values)
    damped = squares + squares.mean(0) * (_CAUTION * taps / (taps + count)) + 1e-30
    order = np.argsort(-squares.sum(1), kind="stable")  # Weak inputs make the fine corrections.
    rounded, error = np.empty_like(exact), np.zeros((*exact.shape[1:], count), np.float32)
    for start in range(0, taps, _TAPS_AT_ONCE):
        block = order[start : start + _TAPS_AT_ONCE]
        x = np.ascontiguousarray(patches.values[block])
        pulls, overlaps = np.einsum("grn,tgn->tgr", error, x), np.einsum("sgn,tgn->stg", x, x)
        for k, tap in enumerate(block):
            w = exact[tap]
            wanted = np.rint(w + pulls[k] / damped[tap, :, np.newaxis])
            rounded[tap] = wanted.clip(np.floor(w), np.ceil(w)).clip(low, high)
            pulls += overlaps[k, :, :, np.newaxis] * (w - rounded[tap])
        error += np.einsum("tgr,tgn->grn", exact[block] - rounded[block], x)
    by_tap = rounded.reshape(taps, -1)
    return (by_tap if patches.is_depthwise else by_tap.T).reshape(steps.shape)
