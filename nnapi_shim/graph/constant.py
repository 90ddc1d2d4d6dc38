"""The bytes of a large constant, with an identity, so that what is made from them is made once."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nnapi_shim import _native
from nnapi_shim.graph.types import Array

_MAX_COMPUTATIONS = 8  # Of one derived constant. Planning a layer reads its weights less often.


def as_bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def unpack_bits(packed: Array, dtype: DTypeLike, bits: int) -> Array:
    """The elements of each byte, the low bits first. A signed dtype extends their signs."""
    whole, spare = packed.view(dtype), 8 - bits
    return np.ravel(np.stack([whole << above >> spare for above in range(spare, -1, -bits)], -1))


def digest_of(array: Array) -> bytes:
    return _native.digest(np.ascontiguousarray(array))


class Stored:
    """Bytes that last as long as their model, often in the caller's own mapping of a file."""

    depth = 0

    def __init__(self, array: Array) -> None:
        self.summaries: dict[Hashable, Any] = {}  # See `Tensor.summary`.
        self._bytes = as_bytes(array)
        self._digest: bytes | None = None

    def read(self) -> Array:
        return self._bytes

    @property
    def key(self) -> bytes:
        self._digest = self._digest or digest_of(self._bytes)
        return self._digest


class Derived:
    """Bytes computed from other constants whenever they are read.

    A plan that finds its packed weights by their key does not read them at all. They are kept only
    if they are read again and again, as are stacked weights of which each layer takes a slice.
    """

    def __init__(
        self, compute: Callable[[], Array], recipe: tuple[Any, ...], sources: list[Constant]
    ) -> None:
        """`recipe` decides the bytes. An item that has a `key` counts by that."""
        self.recipe = recipe
        # How many derivations lie between it and a model's own bytes.
        self.depth: int = 1 + max((source.depth for source in sources), default=0)
        self.summaries: dict[Hashable, Any] = sources[0].summaries if sources else {}
        self._compute, self._computations = compute, 0
        self._kept: Array | None = None

    def read(self) -> Array:
        if self._kept is not None:
            return self._kept
        with np.errstate(all="ignore"):
            result = as_bytes(self._compute())
        self._computations += 1
        if self._computations >= _MAX_COMPUTATIONS:
            self._kept = result
        return result

    @property
    def key(self) -> Hashable:
        return tuple(getattr(item, "key", item) for item in self.recipe)


# `read` gives the bytes, which are never written to. Constants with an equal `key` have equal
# bytes, whichever models they belong to.
Constant = Stored | Derived
