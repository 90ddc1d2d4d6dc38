"""Values that last from run to run: variables, and inputs that are paired with outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnapi_shim._frontend import Array, Shape, TensorInfo
from nnapi_shim.client import Compilation, Memory


class Cell:
    """Its value is in an array, or in a device's memory once `on_device` has moved it there."""

    def __init__(self, initial: Callable[[], Array], *, in_place: bool) -> None:
        self.in_place = in_place
        self._initial = initial
        self.reset()

    @classmethod
    def of_zeros(cls, info: TensorInfo) -> "Cell":
        def zeros() -> Array:
            sizes = [size for size in info.shape or () if size is not None]
            if info.shape is None or len(sizes) < len(info.shape):
                raise ValueError(f"input {info.name!r} has open sizes, so give its first value")
            array = np.zeros(sizes, info.dtype)
            if len(info.zero_points) == 1:
                array[...] = info.zero_points[0]
            return array

        return cls(zeros, in_place=True)

    def reset(self) -> None:
        self._array: Array | None = None
        self._memory: Memory | None = None  # If it is set, the array is stale.
        self._roles: set[tuple[Compilation, int, int]] = set()

    @property
    def shape(self) -> Shape:
        return (self.array() if self._array is None else self._array).shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return (self.array() if self._array is None else self._array).dtype

    def array(self) -> Array:
        """The value itself, which a run may update."""
        if self._array is None:
            self._array = self._initial()
        if self._memory is not None:
            staging = Memory.shared(self._array.nbytes, library=self._memory.library)
            self._memory.copy_to(staging)
            self.write(np.frombuffer(staging.buffer, self._array.dtype).reshape(self.shape))
        return self._array

    def read(self) -> Array:
        return self.array().copy()

    def write(self, array: Array) -> None:
        """Takes the array over."""
        self._array, self._memory = array, None

    def on_device(self, compilation: Compilation, input: int, output: int) -> Memory:
        """A memory's roles are fixed, so the value moves to a new one for each new role."""
        if self._memory is None or (compilation, input, output) not in self._roles:
            array = self.array()
            self._roles.add((compilation, input, output))
            memory = Memory.for_roles(
                inputs=[(user, index) for user, index, _ in self._roles],
                outputs=[(user, index) for user, _, index in self._roles],
                shape=array.shape,
            )
            staging = Memory.shared(array.nbytes, library=memory.library)
            staging.buffer[:] = array.data.cast("B")
            staging.copy_to(memory)
            self._memory = memory
        return self._memory
