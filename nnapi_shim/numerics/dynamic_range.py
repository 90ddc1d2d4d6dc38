"""Dynamic-range quantisation: as in TFLite, each row of activations gets its own int8 scale."""

import numpy as np

from nnapi_shim.graph import Array
from nnapi_shim.numerics.quantization import round_half_away


def quantize_rows(rows: Array, asymmetric: bool) -> tuple[Array, Array, Array]:
    """Float32 [R, N] as stored values, scales [R, 1] and zero points [R, 1], all float32.

    A row of zeros has scale 1 and zero point 0. The precisions, and the zero point added after
    rounding, are those of TFLite's vector code: an image scaled to -1..1 lies wholly on ties.
    """
    rows = rows.astype(np.float32)
    low, high = rows.min(1, keepdims=True, initial=0), rows.max(1, keepdims=True, initial=0)
    blank = low == high
    if asymmetric:
        step = np.where(blank, 1, (high - low).astype(np.float64) / 255)
        # Zero is placed from the end of the range that loses less precision.
        from_low = 128 - low / step < 127 + high / step
        zero = np.clip(
            round_half_away(np.where(from_low, -128 - low / step, 127 - high / step)), -128, 127
        )
        scales, zero_points = step.astype(np.float32), np.where(blank, 0, zero).astype(np.float32)
        inverses = 1 / scales
    else:
        reach = np.where(blank, np.float32(127), np.maximum(-low, high))
        scales, zero_points, inverses = reach / 127, np.zeros_like(reach), 127 / reach
    stored = round_half_away(rows * inverses) + zero_points
    return np.clip(stored, -128 if asymmetric else -127, 127), scales, zero_points


def round_rows(rows: Array, asymmetric: bool) -> Array:
    """The real numbers that `quantize_rows` keeps of each row, as float64."""
    stored, scales, zero_points = quantize_rows(rows, asymmetric)
    return np.asarray((stored - zero_points).astype(np.float64) * scales)
