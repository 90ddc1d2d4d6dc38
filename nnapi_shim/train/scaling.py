"""A new classifier learns from standardised features, whatever their offset and scale.

So one learning rate suits every backbone. The scaling is folded into the weights that are saved.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nnapi_shim.tflite.model.graph import Array


class Scaling(NamedTuple):
    """The classifier sees `(x - mean) * gain`. Both are float32 vectors."""

    mean: Array
    gain: Array

    @classmethod
    def of(cls, batches: Iterable[Array], *, centers: bool) -> "Scaling":
        """Each batch is [rows, features]. Only a layer with a bias can take in a mean."""
        count, sums, squares = 0, np.zeros(()), np.zeros(())
        for batch in batches:
            x = batch.astype(np.float64)
            count, sums, squares = count + len(x), sums + x.sum(0), squares + (x * x).sum(0)
        mean, power = sums / count, squares / count
        variance = power - mean * mean
        varies = variance > power * 1e-12
        if not (centers and varies.any()):
            mean, variance, varies = np.zeros_like(mean), power, power > 0
        # A feature that has hardly varied so far must not get a gain that drowns all others later.
        floor = np.quantile(variance[varies], 0.5, method="lower") if varies.any() else 1.0
        gain = (np.maximum(variance, 0) + floor) ** -0.5
        return cls(mean.astype(np.float32), gain.astype(np.float32))

    def fold(self, weights: Array, bias: Array | None, axis: int) -> tuple[Array, Array | None]:
        """Those that give the same logits from the plain features, which run along `axis`."""
        rows = np.moveaxis(weights, axis, -1) * self.gain
        if bias is not None:
            shift = (rows * self.mean.astype(np.float64)).sum(-1)
            bias = (bias - shift.reshape(bias.shape)).astype(np.float32)
        return np.ascontiguousarray(np.moveaxis(rows, -1, axis)), bias
