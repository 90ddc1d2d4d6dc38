"""Arrays that stay in their files. A mapping would count against the process's memory."""

import math
import os
import shutil
import struct
import tempfile
import weakref
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from nnapi_shim._cached import cached_property
from nnapi_shim._frontend import Array, Shape
from nnapi_shim.session.formats import HEAD_BYTES, describe_other
from nnapi_shim.toolkit.data.arrays import HDF5_SIGNATURE, hdf5_datasets, holds_arrays

_LOCAL_HEADER = struct.Struct("<26xHH")  # Of a zip's member. A name and an extra field follow.


class Rows(ABC):
    shape: Shape
    dtype: np.dtype[Any]

    def take(self, indices: Array) -> Array:
        with _parsing():
            return self._take(indices)

    @abstractmethod
    def _take(self, indices: Array) -> Array: ...


def open_rows(path: Path) -> dict[str, Rows]:
    """By name. The one array of a .npy file has the name "". Raises ValueError."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
        if not holds_arrays(head):
            raise ValueError(f"it is {describe_other(head) or 'not a folder, .npy, .npz or HDF5'}")
        with _parsing():
            found = dict(_hdf5(path) if head.startswith(HDF5_SIGNATURE) else _numpy(file, head))
    if not (arrays := {name: rows for name, rows in found.items() if rows.shape}):
        raise ValueError("it holds no arrays; if it is an archive of pictures, unpack it")
    return arrays


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # The parsers let through whatever damage leads to.
        raise ValueError(f"its arrays cannot be read: {error}") from None


def _hdf5(path: Path) -> Iterator[tuple[str, Rows]]:
    import h5py

    return ((name, _Hdf5Rows(each)) for name, each in hdf5_datasets(h5py.File(path)).items())


def _numpy(file: IO[bytes], head: bytes) -> Iterator[tuple[str, Rows]]:
    file.seek(0)
    if head.startswith(np.lib.format.MAGIC_PREFIX):
        yield "", _NpyRows(file, file)
        return
    archive = zipfile.ZipFile(file)
    for member in archive.infolist():
        if member.filename.endswith(".npy"):
            with archive.open(member) as stream:
                yield member.filename.removesuffix(".npy"), _NpyRows(stream, file, member)


class _Hdf5Rows(Rows):
    def __init__(self, dataset: Any) -> None:
        self._dataset, self.shape, self.dtype = dataset, dataset.shape, dataset.dtype

    def _take(self, indices: Array) -> Array:
        distinct, places = np.unique(indices, return_inverse=True)  # It wants them increasing.
        rows: Array = self._dataset[distinct][places]
        return rows


class _NpyRows(Rows):
    def __init__(
        self, stream: IO[bytes], file: IO[bytes], member: zipfile.ZipInfo | None = None
    ) -> None:
        npy: Any = np.lib.format
        is_first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        self.shape, self._is_transposed, self.dtype = read_header(stream)
        self._header_bytes, self._member = stream.tell(), member
        self._file = self._keep(os.fdopen(os.dup(file.fileno()), "rb", buffering=0))

    def _take(self, indices: Array) -> Array:
        if self.dtype.hasobject:
            raise ValueError("one holds Python objects; save numbers, or text with dtype=str")
        if self._is_transposed:
            return np.array(self._mapped()[indices])
        rows = np.empty((len(indices), *self.shape[1:]), self.dtype)
        (file, start), size = self._place, math.prod(self.shape[1:]) * self.dtype.itemsize
        for row, index in zip(rows.view(np.uint8).reshape(len(rows), size), indices, strict=True):
            if os.preadv(file.fileno(), [row.data], start + int(index) * size) < size:
                raise ValueError("the file is cut short")
        return rows

    def _mapped(self) -> Array:
        file, start = self._place
        return np.memmap(file, self.dtype, "r", start, self.shape, order="F")

    @cached_property
    def _place(self) -> tuple[IO[bytes], int]:
        """Where the values begin. Compressed ones are first unpacked to a file with no name."""
        if (member := self._member) is None:
            return self._file, self._header_bytes
        if member.compress_type == zipfile.ZIP_STORED:
            header = os.pread(self._file.fileno(), _LOCAL_HEADER.size, member.header_offset)
            start = member.header_offset + len(header) + sum(_LOCAL_HEADER.unpack(header))
            return self._file, start + self._header_bytes
        unpacked = self._keep(tempfile.TemporaryFile())  # noqa: SIM115
        with zipfile.ZipFile(self._file).open(member) as stream:
            shutil.copyfileobj(stream, unpacked)
        unpacked.flush()
        return unpacked, self._header_bytes

    def _keep(self, file: IO[bytes]) -> IO[bytes]:
        weakref.finalize(self, file.close)
        return file
