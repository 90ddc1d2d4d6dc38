"""Dynamic-range quantisation: each row of activations gets its own int8 scale."""

import numpy as np

from nnapi_shim.graph import Array


def quantize_rows(rows: Array, asymmetric: bool = True) -> tuple[Array, Array, Array]:
    """Float32 [R, N] as stored values, scales [R, 1] and zero points [R, 1], all float32.

    The range includes zero, which stays exact. A row of zeros has scale 1. Only recurrent layers
    are ever symmetric: XNNPACK does not run those, and TFLite's kernels follow the model's flag.
    """
    rows = rows.astype(np.float32)
    low, high = rows.min(1, keepdims=True, initial=0), rows.max(1, keepdims=True, initial=0)
    span, max_units = (high - low, 255) if asymmetric else (np.maximum(-low, high), 127)
    span = np.where(span == 0, np.float32(max_units), span)
    inverses = max_units / span
    zero_points = -128 - np.rint(low * inverses) if asymmetric else np.zeros_like(low)
    stored = np.clip(np.rint(rows * inverses) + zero_points, -128, 127)
    return stored, span / max_units, zero_points


def round_rows(x: Array) -> Array:
    """The real numbers that `quantize_rows` keeps along the last axis, as float64."""
    stored, scales, zero_points = quantize_rows(x.reshape(-1, x.shape[-1]))
    return np.reshape((stored - zero_points).astype(np.float64) * scales, x.shape)
