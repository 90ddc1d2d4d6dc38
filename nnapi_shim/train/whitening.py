"""A new classifier learns from whitened features. The weights that are saved take that in.

Features are standardised, so that one learning rate suits every backbone. Then the directions in
which the examples of a class vary most are damped, as in discriminant analysis with shrinkage.
Those are noise to a classifier, and make gradient descent slow.

Features of earlier stages are noise too if the last ones already suit the classes. So they get a
gain of 0 unless they help to predict examples that are left out.

Products are `einsum`s, since the results of BLAS may change with its number of threads.
"""

from typing import NamedTuple

import numpy as np

from nnapi_shim.tflite.model.graph import Array

_MAX_DIRECTIONS = 128
_ITERATIONS = 3  # Of the power method. Directions need not be exact to be damped.
_MAX_JUDGES = 512  # The examples that judge the early features. The cost is their cube.
_RIDGE = 0.5  # In parts of an example's sum of squares.


class Whitening(NamedTuple):
    """With `u = (x - mean) * gain`, the classifier sees `u - u @ damping.T @ damping`."""

    mean: Array  # All are float32.
    gain: Array
    damping: Array  # [directions, features]

    @classmethod
    def of(cls, x: Array, labels: Array, *, centers: bool, early: int = 0) -> "Whitening":
        """From a row of features for each label, of which the last are `early`."""
        mean = x.mean(0, np.float64).astype(np.float32)
        if not centers or (x == x[0]).all():
            mean[:] = 0
        u = x - mean
        own = x.shape[1] - early
        gain = np.concatenate([_gain(u[:, :own]), _gain(u[:, own:])])
        u *= gain
        if early and not _are_of_use(u, labels, own):
            gain[own:], u = 0, u[:, :own]
        for label in np.unique(labels):
            u[labels == label] -= u[labels == label].mean(0)
        return cls(mean, gain, np.pad(_damping(u), ((0, 0), (0, len(gain) - u.shape[1]))))

    def fold(self, axis: int, weights: Array, *bias: Array) -> list[Array]:
        """Those that give the same logits from the plain features, which run along `axis`."""
        rows = np.moveaxis(weights, axis, -1).astype(np.float64)
        rows -= np.einsum("...k,kd", np.einsum("...d,kd", rows, self.damping), self.damping)
        rows = (rows * self.gain).astype(np.float32)
        shifts = np.einsum("...d,d", rows, self.mean, dtype=np.float64)
        moved = [(b - shifts.reshape(*b.shape, -1).sum(-1)).astype(np.float32) for b in bias]
        return [np.ascontiguousarray(np.moveaxis(rows, -1, axis)), *moved]


def _gain(u: Array) -> Array:
    variance = np.einsum("nd,nd->d", u, u, dtype=np.float64) / len(u)
    # A feature that has hardly varied so far must not get a gain that drowns all others later.
    floor = np.quantile(variance[variance > 0], 0.5, method="lower") if variance.any() else 1
    return np.asarray((variance + floor) ** -0.5, np.float32)


def _are_of_use(u: Array, labels: Array, own: int) -> bool:
    """Whether the features from `own` on add to what those before them say of the labels."""
    picked = np.linspace(0, len(u) - 1, min(len(u), _MAX_JUDGES), dtype=int)
    targets = labels[picked, np.newaxis] == np.unique(labels[picked])
    last, early = (np.einsum("nd,md->nm", part, part) for part in np.split(u[picked], [own], 1))
    return _left_out_error(last + early, targets) < _left_out_error(last, targets)


def _left_out_error(products: Array, targets: Array) -> float:
    """The squared error of ridge regression, with each example left out in turn.

    `products` are those of each two examples' features. Adding 1 to them stands for a bias.
    """
    kernel = products / (products.diagonal().mean() or 1) + 1 + _RIDGE * np.eye(len(products))
    inverse = _inverse(kernel)
    errors = np.einsum("nm,mc->nc", inverse, targets) / inverse.diagonal()[:, np.newaxis]
    return float(np.square(errors).sum())


def _inverse(matrix: Array) -> Array:
    """Of a positive definite one, by way of that of its Cholesky factor."""
    rows = np.zeros_like(matrix)
    for k in range(len(matrix)):
        known = np.einsum("ij,j", rows[:k, :k], matrix[k, :k])
        rows[k, :k], rows[k, k] = -np.einsum("i,ij", known, rows[:k, :k]), 1
        rows[k] /= np.sqrt(matrix[k, k] - np.square(known).sum())
    return np.asarray(np.einsum("ki,kj->ij", rows, rows))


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
