"""FarmHash's Fingerprint64, whose values LSH_PROJECTION is defined by.

Every value is an array of uint64, with an element for each string, and wraps around.
"""

import numpy as np

from nnapi_shim.graph import Array

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F


def fingerprint64(strings: Array) -> Array:
    """The hash of each row of a matrix of uint8, which has at least 4 columns."""
    size = strings.shape[1]
    factor = _K2 + 2 * size
    if size < 8:
        head, tail = (_words(part, "<u4")[0] for part in (strings[:, :4], strings[:, -4:]))
        return _combine(size + (head << 3), tail, factor)
    if size <= 16:
        a, b = _words(strings[:, :8])[0] + _K2, _words(strings[:, -8:])[0]
        return _combine(_rotate(b, 37) * factor + a, (_rotate(a, 25) + b) * factor, factor)
    if size > 64:
        return _long(strings)

    (a, b), (d, c) = _words(strings[:, :16]), _words(strings[:, -16:])
    a = a * (_K1 if size <= 32 else _K2)
    y = _rotate(a + b, 43) + _rotate(c * factor, 30) + d * _K2
    z = _combine(y, a + _rotate(b + _K2, 18) + c * factor, factor)
    if size <= 32:
        return z
    (e, f), (g, h) = _words(strings[:, 16:32]), _words(strings[:, -32:-16])
    e, g, h = e * factor, (y + g) * factor, (z + h) * factor
    return _combine(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, factor)


def _long(strings: Array) -> Array:
    count, size = strings.shape
    zero: Array = np.zeros(count, np.uint64)
    seed = zero + 81
    y = seed * _K1 + 113
    x, z = seed * _K2 + _words(strings[:, :8])[0], _mix(y * _K2 + 113) * _K2
    v = w = (zero, zero)

    def absorb(block: Array, factor: Array | int, weight: int) -> None:
        nonlocal x, y, z, v, w
        words = _words(block)
        next_z = (_rotate(x + y + v[0] + words[1], 37) * factor) ^ (w[1] * weight)
        y = _rotate(y + v[1] + words[6], 42) * factor + v[0] * weight + words[5]
        x, z = _rotate(z + w[0], 33) * factor, next_z
        v, w = _weak(words[:4], v[1] * factor, z + w[0]), _weak(words[4:], x + w[1], y + words[2])

    for start in range(0, size - 64, 64):
        absorb(strings[:, start : start + 64], _K1, 1)
    factor = _K1 + 2 * (z & 0xFF)
    w0 = w[0] + (size - 1) % 64
    v, w = (v[0] + w0, v[1]), (v[0] + 2 * w0, w[1])
    absorb(strings[:, -64:], factor, 9)
    low = _combine(v[0], w[0], factor) + _mix(y) * _K0 + z
    return _combine(low, _combine(v[1], w[1], factor) + x, factor)


def _words(strings: Array, dtype: str = "<u8") -> Array:
    """[word, string]."""
    return strings.view(dtype).T.astype(np.uint64, order="C")


def _rotate(value: Array, bits: int) -> Array:
    return value >> bits | value << 64 - bits


def _mix(value: Array) -> Array:
    mixed: Array = value ^ value >> 47
    return mixed


def _combine(u: Array, v: Array, factor: Array | int) -> Array:
    return _mix((v ^ _mix((u ^ v) * factor)) * factor) * factor


def _weak(words: Array, a: Array, b: Array) -> tuple[Array, Array]:
    first = a + words[0]
    total = first + words[1] + words[2]
    return total + words[3], _rotate(b + first + words[3], 21) + _rotate(total, 44) + first
