"""What becomes of files: bytes that are lost or changed, and JSON that was edited by hand."""

import json
import re

from tests.fuzz.operations import pick

_ODD_VALUES = (
    *(None, True, [], {}, [[]], [None], {"": 0}, -1, 0, 1, 2, 7, 2**31, 2**32, -(2**63), 10**30),
    *(0.5, 1.0, 1e308, float("nan"), float("inf"), "", "0", "\0", "\ud800", "../x", "é" * 5000),
)


def damage_bytes(rng, data):
    start, end = sorted(rng.integers(len(data) + 1, size=2))
    if rng.random() < 0.7:
        end = min(end, start + pick(rng, (1, 1, 4, 8, 512)))
    piece = data[start:end]
    flipped = bytes([data[start % len(data)] ^ 1 << rng.integers(8)])
    others = (b"", flipped, piece * 2, bytes(len(piece)), b"\xff" * len(piece), b"[" * 100_000)
    middle = pick(rng, (*others, rng.bytes(len(piece))))
    return data[:start] + middle + data[end:] * (rng.random() < 0.8)


def damage_number(rng, data):
    """Changes one byte or word, which in a model is often a size, an index or an offset."""
    size = pick(rng, (1, 4))
    start = int(rng.integers(len(data))) // size * size
    old = int.from_bytes(data[start : start + size], "little")
    new = pick(rng, (0, 1, 2, -1, -2, old + 1, old - 1, old + 4, 2 * old, 100, 1 << 14, 2**31 - 1))
    return data[:start] + (new % 256**size).to_bytes(size, "little") + data[start + size :]


def damage_json(rng, text):
    """Mostly it stays JSON, with one value removed, repeated, odd, or taken from elsewhere."""
    if rng.random() < 0.2:
        return damage_bytes(rng, text)
    root = [json.loads(text)]
    places = list(_places(root))
    (holder, key), (other, other_key) = pick(rng, places), pick(rng, places)
    value, way = holder[key], rng.integers(6)
    if way == 0 and holder is not root:
        del holder[key]
    elif way == 1 and isinstance(value, list):
        value += value[-1:] * pick(rng, (1, 20))
    elif way == 2:
        holder[key] = json.loads(json.dumps(other[other_key]))
    elif way == 3 and type(value) is int:
        holder[key] += pick(rng, (-1, 1))
    elif way == 3 and isinstance(value, str):
        holder[key] = re.sub(r"\d", lambda _: str(rng.integers(3)), value)
    else:
        holder[key] = pick(rng, _ODD_VALUES)
    return json.dumps(root[0]).encode()


def _places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from _places(value)
