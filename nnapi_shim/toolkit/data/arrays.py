"""Named arrays in NumPy's files, and in HDF5 as Samsung's ONE lays them out."""

import io
import zipfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from nnapi_shim.session.formats import MAX_BYTES
from nnapi_shim.tflite.model.graph import Array

_Array = TypeVar("_Array")

HDF5_SIGNATURE = b"\x89HDF"
_STORED_AS = {"float32": ">f4", "bool": "u1"}  # In HDF5.


def holds_arrays(content: bytes) -> bool:
    return content.startswith((np.lib.format.MAGIC_PREFIX, b"PK", HDF5_SIGNATURE))


def read_arrays(content: bytes) -> dict[str, Array]:
    """By name, or by a position's digits. The one array of a .npy file has the name ""."""
    is_hdf5 = content.startswith(HDF5_SIGNATURE)
    try:
        arrays = _read_hdf5(content) if is_hdf5 else _read_numpy(content)
    except MemoryError:
        raise
    except Exception as error:  # The parsers let through whatever damage leads to.
        kind = "HDF5" if is_hdf5 else "NumPy's arrays"
        raise ValueError(f"cannot be read as {kind}: {error}") from None
    if not arrays:
        raise ValueError("it holds no arrays")
    return arrays


def _read_numpy(content: bytes) -> dict[str, Array]:
    loaded = np.load(io.BytesIO(content))
    if isinstance(loaded, np.ndarray):
        return {"": loaded}
    return {name: value for name, value in loaded.items() if isinstance(value, np.ndarray)}


def _read_hdf5(content: bytes) -> dict[str, Array]:
    import h5py

    with h5py.File(io.BytesIO(content)) as file:
        datasets = hdf5_datasets(file)
        for item in datasets.values():
            if item.nbytes > MAX_BYTES:
                raise ValueError(f"{item.name} is over the limit of {MAX_BYTES} bytes")
        return {name: np.asarray(item[()]) for name, item in datasets.items()}


def hdf5_datasets(file: Any) -> dict[str, Any]:
    """Those under /value, if it has that group."""
    import h5py

    datasets = {}

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            if item.external or item.is_virtual:
                raise ValueError(f"the data of {item.name} are in another file")
            datasets[name] = item

    values = file.get("value")
    (values if isinstance(values, h5py.Group) else file).visititems(visit)
    return datasets


def in_order(arrays: Mapping[str, _Array]) -> list[_Array] | None:
    """The arrays, if their keys are positions or there is only one."""
    numbers = range(len(arrays))
    for names in ([str(n) for n in numbers], [f"arr_{n}" for n in numbers]):
        if arrays.keys() == {*names}:
            return [arrays[name] for name in names]
    return [*arrays.values()] if len(arrays) == 1 else None


def as_hdf5(names: Sequence[str], values: Sequence[Array]) -> bytes:
    import h5py

    stream = io.BytesIO()
    with h5py.File(stream, "w") as file:
        name_group, value_group = file.create_group("name"), file.create_group("value")
        for position, (name, value) in enumerate(zip(names, values, strict=True)):
            name_group.attrs[str(position)] = name
            stored = value.astype(_STORED_AS.get(value.dtype.name, value.dtype), copy=False)
            value_group.create_dataset(str(position), data=stored)
    return stream.getvalue()


def _as_npy(_names: Sequence[str], values: Sequence[Array]) -> bytes:
    stream = io.BytesIO()
    np.save(stream, values[0])
    return stream.getvalue()


def _as_npz(names: Sequence[str], values: Sequence[Array]) -> bytes:
    """np.savez takes names as keywords, some of which it keeps for itself."""
    are_distinct = all(names) and len(set(names)) == len(names)
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for position, (name, value) in enumerate(zip(names, values, strict=True)):
            archive.writestr(f"{name if are_distinct else position}.npy", _as_npy([name], [value]))
    return stream.getvalue()


WRITERS: dict[str, Callable[[Sequence[str], Sequence[Array]], bytes]] = {
    ".npy": _as_npy,
    ".npz": _as_npz,
    ".h5": as_hdf5,
    ".hdf5": as_hdf5,
}
