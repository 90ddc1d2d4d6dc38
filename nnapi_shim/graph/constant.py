"""The bytes of a large constant, with an identity, so that what is made from them is made once."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nnapi_shim.graph.types import Array


def as_bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def unpack_nibbles(packed: Array, dtype: DTypeLike) -> Array:
    """Two elements from each byte, the low half first. A signed dtype extends their signs."""
    pairs = packed.view(dtype)
    return np.ravel(np.stack([pairs << 4 >> 4, pairs >> 4], -1))


def digest_of(array: Array) -> bytes:
    return hashlib.sha256(as_bytes(array).data).digest()


class Constant(ABC):
    depth = 0  # How many derivations lie between it and a model's own bytes.
    summaries: dict[Hashable, Any]  # See `Tensor.summary`.

    @abstractmethod
    def read(self) -> Array:
        """The bytes, which are never written to."""

    @property
    @abstractmethod
    def key(self) -> Hashable:
        """Constants with equal keys have equal bytes, whichever models they belong to."""


class Stored(Constant):
    """Bytes that last as long as their model, often in the caller's own mapping of a file."""

    def __init__(self, array: Array) -> None:
        self.summaries = {}
        self._bytes = as_bytes(array)
        self._digest: bytes | None = None

    def read(self) -> Array:
        return self._bytes

    @property
    def key(self) -> bytes:
        self._digest = self._digest or digest_of(self._bytes)
        return self._digest


class Derived(Constant):
    """Bytes computed from other constants whenever they are read, and never kept.

    A plan that finds its packed weights by their key does not read them at all.
    """

    def __init__(
        self, compute: Callable[[], Array], recipe: tuple[Any, ...], sources: list[Constant]
    ) -> None:
        """`recipe` decides the bytes. An item that has a `key` counts by that."""
        self.recipe = recipe
        self.depth = 1 + max((source.depth for source in sources), default=0)
        self.summaries = sources[0].summaries if sources else {}
        self._compute = compute

    def read(self) -> Array:
        with np.errstate(all="ignore"):
            return as_bytes(self._compute())

    @property
    def key(self) -> Hashable:
        return tuple(getattr(item, "key", item) for item in self.recipe)
