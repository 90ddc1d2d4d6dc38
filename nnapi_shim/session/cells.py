"""Values that last from run to run: variables, and inputs that are paired with outputs."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nnapi_shim._frontend import Array, ModelError, Shape, TensorInfo, filled
from nnapi_shim.client import Compilation, Memory, NnapiError
from nnapi_shim.tflite.library.private import create_state, private_calls, refusals_muted


class Cell:
    """Its value is in an array, or in the memory to which `on_gpu` or `on_device` has moved it."""

    def __init__(self, initial: Callable[[], Array] | None, *, in_place: bool) -> None:
        """With no `initial`, it has no value until one is written."""
        self.in_place = in_place
        self._initial = initial
        # It outlasts resets and writes, since the GPU's graphs are made for its address.
        self._state: Memory | None = None
        self._starts_blank = False  # Whether the first value is known to be all zero bits.
        self.reset()

    @classmethod
    def of_zeros(cls, info: TensorInfo) -> "Cell":
        sizes = [size for size in info.shape or () if size is not None]
        zero = info.zero_points[0] if len(info.scales) == 1 else 0
        is_fixed = tuple(sizes) == info.shape
        cell = cls(partial(filled, sizes, info.dtype, zero) if is_fixed else None, in_place=True)
        cell._starts_blank = zero == 0
        return cell

    def reset(self) -> None:
        self.storage: Array | Memory | None = None  # Until the value is first needed.
        self._roles: set[tuple[Compilation, int, int]] = set()

    @property
    def has_value(self) -> bool:
        return self.storage is not None or self._initial is not None

    @property
    def shape(self) -> Shape:
        return self._first_type[0] if self.storage is None else self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._first_type[1] if self.storage is None else self._dtype

    @property
    def _first_type(self) -> tuple[Shape, np.dtype[Any]]:
        assert self._initial is not None
        first = self._initial() if self._starts_blank else self.array()  # Zeros cost nothing.
        return first.shape, first.dtype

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
        try:
            with refusals_muted():
                self.storage.copy_to(staging)
        except NnapiError as error:
            raise ModelError(f"the state cannot be read: {error.reason or error}") from None
        return np.frombuffer(staging.buffer, self._dtype).reshape(self._shape).copy()

    def write(self, array: Array) -> None:
        """Takes the array over."""
        self.storage, self._shape, self._dtype = array, array.shape, array.dtype

    def on_gpu(self) -> Memory:
        """The value itself, in memory that any of our compilations may update."""
        if not isinstance(self.storage, Memory):
            self._shape, self._dtype = self.shape, self.dtype
            size = math.prod(self._shape) * self._dtype.itemsize
            if self._state is None or self._state.size != size:
                self._state = create_state(size)
            if self.storage is None:  # Only a blank value is still unmade.
                private_calls().clear_state(self._state._handle)
            else:
                _fill(self._state, self.storage)
            self.storage = self._state
        return self.storage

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
            _fill(memory, array)
            self.storage, self._roles = memory, roles
        return self.storage, self._spare

    def swap(self) -> None:
        """After a run that has written the second memory of `on_device`."""
        assert isinstance(self.storage, Memory)
        self.storage, self._spare = self._spare, self.storage


def _fill(memory: Memory, array: Array) -> None:
    staging = Memory.shared(array.nbytes, library=memory.library)
    staging.buffer[:] = array.data.cast("B")
    staging.copy_to(memory)


def array_of(value: Array | Cell) -> Array:
    return value if isinstance(value, np.ndarray) else value.array()
