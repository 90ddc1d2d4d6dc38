"""Memory that the library knows about: shared through a descriptor, or its own."""

from __future__ import annotations

import ctypes
import mmap
import os
from collections.abc import Iterable
from typing import NamedTuple

from nnapi_shim.client._library import Library, Owner, default_library
from nnapi_shim.client._types import Shape

Role = tuple[Owner, int]  # A Compilation, and the index of one of its inputs or outputs.


class Region(NamedTuple):
    """Part of a Memory, in bytes."""

    memory: Memory
    offset: int
    length: int


class Memory(Owner):
    """Made by one of the class methods. Stands for a whole value, or holds several Regions."""

    size = 0  # In bytes. 0 where the layout is the device's secret.
    buffer: memoryview  # The contents. Only memory made by `shared` has it.

    @classmethod
    def from_fd(
        cls,
        fd: int,
        size: int,
        offset: int = 0,
        *,
        writable: bool = False,
        library: Library | None = None,
    ) -> Memory:
        """Part of a file, memfd or dma-buf. The caller may close the descriptor afterwards."""
        protection = mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0)
        arguments = (size, protection, fd, offset)
        memory = cls(library or default_library(), "Memory", "Memory_createFromFd", *arguments)
        memory.size = size
        return memory

    @classmethod
    def shared(cls, size: int, *, library: Library | None = None) -> Memory:
        """New zeroed memory that Python reads and writes through `buffer`."""
        fd = _create_memfd()
        try:
            os.ftruncate(fd, size)
            memory = cls.from_fd(fd, size, writable=True, library=library)
            memory.buffer = memoryview(mmap.mmap(fd, size))
        finally:
            os.close(fd)
        return memory

    @classmethod
    def for_roles(
        cls,
        *,
        inputs: Iterable[Role] = (),
        outputs: Iterable[Role] = (),
        shape: Shape | None = None,
    ) -> Memory:
        """Memory laid out by the device, for use as these inputs and outputs and no others."""
        roles = [("Input", *role) for role in inputs] + [("Output", *role) for role in outputs]
        if not roles:
            raise ValueError("device memory needs at least one role")
        library = roles[0][1].library
        description = Owner(library, "MemoryDesc", "MemoryDesc_create")
        handle = description._handle
        for side, compilation, index in roles:
            user = compilation._handle_in(library)
            library._call(f"MemoryDesc_add{side}Role", handle, user, index, 1.0)
        if shape is not None:
            library._call("MemoryDesc_setDimensions", handle, len(shape), tuple(shape))
        library._call("MemoryDesc_finish", handle)
        memory = cls(library, "Memory", "Memory_createFromDesc", handle)
        memory._kept += roles
        return memory

    @classmethod
    def _adopt(cls, library: Library, handle: object, size: int) -> Memory:
        memory = cls.__new__(cls)
        memory._own(library, "Memory", handle)
        memory.size = size
        return memory

    def copy_to(self, destination: Memory) -> None:
        self.library._call("Memory_copy", self._handle, destination._handle_in(self.library))


def region_of(value: Memory | Region) -> Region:
    return value if isinstance(value, Region) else Region(value, 0, value.size)


def _create_memfd() -> int:
    """Conda's Pythons were built for a glibc without it, so they have no os.memfd_create."""
    close_on_exec = 1
    fd: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"nnapi", close_on_exec)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd
