"""FarmHash's Fingerprint64, whose values LSH_PROJECTION is defined by.

Python's integers do not wrap, so a value is cut to 64 bits wherever its high bits could move down.
"""

import struct

_MASK = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_Pair = tuple[int, int]


def fingerprint64(data: bytes) -> int:
    """Of at least 4 bytes."""
    size = len(data)
    factor = _K2 + 2 * size
    if size < 8:
        head, tail = (int.from_bytes(part, "little") for part in (data[:4], data[-4:]))
        return _combine(size + (head << 3), tail, factor)
    if size <= 16:
        a, b = _words(data[:8])[0] + _K2, _words(data[-8:])[0]
        return _combine(_rotate(b, 37) * factor + a, (_rotate(a, 25) + b) * factor, factor)
    if size > 64:
        return _long(data)

    head_words, (d, c) = _words(data[:16]), _words(data[-16:])
    a, b = head_words[0] * (_K1 if size <= 32 else _K2), head_words[1]
    y = _rotate(a + b, 43) + _rotate(c * factor, 30) + d * _K2
    z = _combine(y, a + _rotate(b + _K2, 18) + c * factor, factor)
    if size <= 32:
        return z
    (e, f), (g, h) = _words(data[16:32]), _words(data[-32:-16])
    e, g, h = e * factor, (y + g) * factor, (z + h) * factor
    return _combine(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, factor)


def _long(data: bytes) -> int:
    seed = 81
    y = seed * _K1 + 113
    x, z = seed * _K2 + _words(data[:8])[0], _mix(y * _K2 + 113) * _K2
    v = w = (0, 0)

    def absorb(block: bytes, factor: int, weight: int) -> None:
        nonlocal x, y, z, v, w
        words = _words(block)
        next_z = (_rotate(x + y + v[0] + words[1], 37) * factor) ^ (w[1] * weight)
        y = _rotate(y + v[1] + words[6], 42) * factor + v[0] * weight + words[5]
        x, z = _rotate(z + w[0], 33) * factor, next_z
        v, w = _weak(words[:4], v[1] * factor, z + w[0]), _weak(words[4:], x + w[1], y + words[2])

    for start in range(0, len(data) - 64, 64):
        absorb(data[start : start + 64], _K1, 1)
    factor = _K1 + 2 * (z & 0xFF)
    w0 = w[0] + (len(data) - 1) % 64
    v, w = (v[0] + w0, v[1]), (v[0] + 2 * w0, w[1])
    absorb(data[-64:], factor, 9)
    low = _combine(v[0], w[0], factor) + _mix(y) * _K0 + z
    return _combine(low, _combine(v[1], w[1], factor) + x, factor)


def _words(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // 8}Q", data)


def _rotate(value: int, bits: int) -> int:
    value &= _MASK
    return (value >> bits | value << 64 - bits) & _MASK


def _mix(value: int) -> int:
    value &= _MASK
    return value ^ value >> 47


def _combine(u: int, v: int, factor: int) -> int:
    return _mix((v ^ _mix((u ^ v) * factor)) * factor) * factor & _MASK


def _weak(words: tuple[int, ...], a: int, b: int) -> _Pair:
    first = a + words[0]
    total = first + words[1] + words[2]
    mixed = _rotate(b + first + words[3], 21) + _rotate(total, 44)
    return (total + words[3]) & _MASK, (mixed + first) & _MASK
