"""Values that last from run to run: variables, and inputs that are paired with outputs."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nnapi_shim._frontend import Array, Shape, TensorInfo, filled
from nnapi_shim.client import Compilation, Memory


class Cell:
    """Its value is in an array, or in a device's memory once `on_device` has moved it there."""

    def __init__(self, initial: Callable[[], Array] | None, *, in_place: bool) -> None:
        """With no `initial`, it has no value until one is written."""
        self.in_place = in_place
        self._initial = initial
        self.reset()

    @classmethod
    def of_zeros(cls, info: TensorInfo) -> "Cell":
        sizes = [size for size in info.shape or () if size is not None]
        zero = info.zero_points[0] if len(info.scales) == 1 else 0
        is_fixed = tuple(sizes) == info.shape
        return cls(partial(filled, sizes, info.dtype, zero) if is_fixed else None, in_place=True)

    def reset(self) -> None:
        self.storage: Array | Memory | None = None  # Until the value is first needed.
        self._roles: set[tuple[Compilation, int, int]] = set()

    @property
    def has_value(self) -> bool:
        return self.storage is not None or self._initial is not None

    @property
    def shape(self) -> Shape:
        return self.array().shape if self.storage is None else self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array().dtype if self.storage is None else self._dtype

    def array(self) -> Array:
        """The value itself, which a run may update."""
        if isinstance(self.storage, np.ndarray):
            return self.storage
        initial = self._initial if self.storage is None else self.read
        assert initial is not None
        self.write(array := initial())
        return array

    def read(self) -> Array:
        """A copy of the value."""
        if not isinstance(self.storage, Memory):
            return self.array().copy()
        size = math.prod(self._shape) * self._dtype.itemsize
        staging = Memory.shared(size, library=self.storage.library)
        self.storage.copy_to(staging)
        return np.frombuffer(staging.buffer, self._dtype).reshape(self._shape).copy()

    def write(self, array: Array) -> None:
        """Takes the array over."""
        self.storage, self._shape, self._dtype = array, array.shape, array.dtype

    def on_device(self, compilation: Compilation, input: int, output: int) -> tuple[Memory, Memory]:
        """Where the value is, and where the next goes. Each new role needs new memories."""
        role = compilation, input, output
        if not (isinstance(self.storage, Memory) and role in self._roles):
            roles = {role} | (self._roles if isinstance(self.storage, Memory) else set())
            array = self.array()
            inputs = [(user, index) for user, index, _ in roles]
            outputs = [(user, index) for user, _, index in roles]
            memory, self._spare = (
                Memory.for_roles(inputs=inputs, outputs=outputs, shape=array.shape)
                for _ in range(2)
            )
            staging = Memory.shared(array.nbytes, library=memory.library)
            staging.buffer[:] = array.data.cast("B")
            staging.copy_to(memory)
            self.storage, self._roles = memory, roles
        return self.storage, self._spare

    def swap(self) -> None:
        """After a run that has written the second memory of `on_device`."""
        assert isinstance(self.storage, Memory)
        self.storage, self._spare = self._spare, self.storage


def array_of(value: Array | Cell) -> Array:
    return value if isinstance(value, np.ndarray) else value.array()
