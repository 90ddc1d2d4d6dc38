"""Rounds a layer's weights so that its results change least.

Fine-tuning moves most weights by less than half a step, so rounding each to the nearest would undo
it. Here each goes up or down, whichever better cancels the error that those before it have made
on some of the layer's inputs. That is Lybrand and Saab's greedy path-following quantisation.
"""

from typing import NamedTuple

import numpy as np

from nnapi_shim._frontend import Array

_CAUTION = 0.5  # Against fitting the errors to fewer inputs than there are weights in a sum.


class Patches(NamedTuple):
    """What a layer's weights were multiplied by."""

    values: Array  # [taps, groups, count]. The taps are the weights behind one result.
    is_depthwise: bool  # Then the results run along the weights' last axis, and else their first.


def round_together(steps: Array, patches: Patches, low: int, high: int) -> Array:
    """`steps` are the weights in units of their scales. Each stays within 1 of what it was."""
    x = patches.values
    taps, groups, count = x.shape
    by_tap = steps.reshape(taps, -1) if patches.is_depthwise else steps.reshape(-1, taps).T
    exact = by_tap.reshape(taps, groups, -1).astype(np.float32)
    squares = np.einsum("tgn,tgn->tg", x, x)
    damped = squares + squares.mean(0) * (_CAUTION * taps / (taps + count)) + 1e-30
    rounded, error = np.empty_like(exact), np.zeros((*exact.shape[1:], count), np.float32)
    for tap in np.argsort(-squares.sum(1), kind="stable"):  # Weak inputs make the fine corrections.
        w = exact[tap]
        wanted = w + np.einsum("grn,gn->gr", error, x[tap]) / damped[tap, :, np.newaxis]
        rounded[tap] = np.rint(wanted).clip(np.floor(w), np.ceil(w)).clip(low, high)
        error += np.einsum("gr,gn->grn", w - rounded[tap], x[tap])
    by_tap = rounded.reshape(taps, -1)
    return (by_tap if patches.is_depthwise else by_tap.T).reshape(steps.shape)
