"""A new classifier learns from whitened features. The weights that are saved take that in.

Features are standardised, so that one learning rate suits every backbone. Then the directions in
which the examples of a class vary most are damped, as in discriminant analysis with shrinkage.
Those are noise to a classifier, and make gradient descent slow.

Products are `einsum`s, since the results of BLAS may change with its number of threads.
"""

from typing import NamedTuple

import numpy as np

from nnapi_shim.tflite.model.graph import Array

_MAX_DIRECTIONS = 128
_ITERATIONS = 3  # Of the power method. Directions need not be exact to be damped.


class Whitening(NamedTuple):
    """With `u = (x - mean) * gain`, the classifier sees `u - u @ damping.T @ damping`."""

    mean: Array  # All are float32.
    gain: Array
    damping: Array  # [directions, features]

    @classmethod
    def of(cls, x: Array, labels: Array, *, centers: bool) -> "Whitening":
        """From a row of features for each label."""
        mean = x.mean(0, np.float64).astype(np.float32)
        if not centers or (x == x[0]).all():
            mean[:] = 0
        u = x - mean
        variance = np.einsum("nd,nd->d", u, u, dtype=np.float64) / len(u)
        # A feature that has hardly varied so far must not get a gain that drowns all others later.
        floor = np.quantile(variance[variance > 0], 0.5, method="lower") if variance.any() else 1
        gain = ((variance + floor) ** -0.5).astype(np.float32)
        u *= gain
        for label in np.unique(labels):
            u[labels == label] -= u[labels == label].mean(0)
        return cls(mean, gain, _damping(u))

    def fold(self, axis: int, weights: Array, *bias: Array) -> list[Array]:
        """Those that give the same logits from the plain features, which run along `axis`."""
        rows = np.moveaxis(weights, axis, -1).astype(np.float64)
        rows -= np.einsum("...k,kd", np.einsum("...d,kd", rows, self.damping), self.damping)
        rows = (rows * self.gain).astype(np.float32)
        shifts = np.einsum("...d,d", rows, self.mean, dtype=np.float64)
        moved = [(b - shifts.reshape(*b.shape, -1).sum(-1)).astype(np.float32) for b in bias]
        return [np.ascontiguousarray(np.moveaxis(rows, -1, axis)), *moved]


def _damping(noise: Array) -> Array:
    """Scales a direction of the variance v by `(1 + v / the mean variance) ** -0.5`."""
    count, depth = noise.shape
    picked = np.linspace(0, count - 1, min(_MAX_DIRECTIONS, count // 2, depth), dtype=int)
    directions = noise[picked]
    for _ in range(_ITERATIONS):
        lengths = np.einsum("kd,nd->kn", directions, noise)
        directions = _orthonormal(np.einsum("kn,nd->kd", lengths, noise))
    variances = np.square(np.einsum("kd,nd->kn", directions, noise)).mean(1, keepdims=True)
    kept = (1 + variances / np.square(noise).mean()) ** -0.5
    return np.asarray(directions * np.sqrt(1 - kept), np.float32)


def _orthonormal(rows: Array) -> Array:
    """By Gram and Schmidt's method. A row that adds nothing to those before it is left out."""
    basis, count = np.empty(rows.shape), 0
    for row in rows.astype(np.float64):
        rest = row - np.einsum("k,kd", np.einsum("kd,d", basis[:count], row), basis[:count])
        if (square := np.square(rest).sum()) > 1e-10 * np.square(row).sum():
            basis[count], count = rest / np.sqrt(square), count + 1
    return basis[:count].astype(np.float32)
