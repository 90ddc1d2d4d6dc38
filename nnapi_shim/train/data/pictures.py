"""A folder with a subfolder of pictures for each class."""

import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from nnapi_shim._frontend import Array, TensorInfo
from nnapi_shim.toolkit.data.ends import OPEN, End
from nnapi_shim.toolkit.data.photos import GUESSED, Scaling, open_photo, read_photo
from nnapi_shim.train.data.dataset import DataError, Dataset, blaming

_OPEN_SIZE = 224  # Of a picture, where the model leaves it open.
# A file with such a name has to be a picture that we can read. Any other may be one.
_SUFFIXES = ".avif .bmp .gif .heic .heif .jfif .jpe .jpeg .jpg .pgm .png .ppm .tif .tiff .webp"
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


class Pictures(Dataset):
    def __init__(
        self,
        folder: Path,
        info: TensorInfo,
        scaling: Scaling | None,
        stated: Scaling | None,
        threads: int,
    ) -> None:
        self._end, self._threads = _one_picture(info), threads
        self._scaling = scaling or stated
        guess = GUESSED if info.dtype.kind == "f" and not stated else None
        self.scaling = scaling or guess

        entries = list(_entries(folder))
        subfolders = [entry for entry in entries if entry.is_dir()]
        self.classes = [each.name for each in subfolders]
        _check_classes(folder, subfolders)
        self._files: list[str] = []
        counts, strays = [], len(entries) - len(subfolders)
        for subfolder in subfolders:
            first = len(self._files)
            for file in _files_under(subfolder, set()):
                if _is_picture(file):
                    self._files.append(str(file))
                else:
                    strays += 1
            if len(self._files) == first:
                raise DataError(subfolder, "this class has no pictures")
            counts.append(len(self._files) - first)
        self._labels = np.repeat(np.arange(len(counts)), counts)
        scaled = self._read(0)[1][-1]
        others = f"; {strays} other file{'s' * (strays > 1)} passed over" if strays else ""
        self.description = f"{len(self)} pictures of {len(counts)} classes, {scaled}{others}"

    def __len__(self) -> int:
        return len(self._files)

    def inputs(self, indices: Array) -> list[Array]:
        # Each reading changes the warnings' filters, which threads would restore out of order.
        with warnings.catch_warnings(), ThreadPoolExecutor(self._threads) as pool:
            values = [value for value, _ in pool.map(self._read, indices)]
        return [np.concatenate(values) if len(values[0]) == 1 else np.stack(values)]

    def targets(self, indices: Array) -> Array:
        targets: Array = self._labels[indices]
        return targets

    def _read(self, index: int) -> tuple[Array, list[str]]:
        with blaming(file := self._files[index]):
            return read_photo(Path(file).read_bytes(), self._end, self._scaling)


def _one_picture(info: TensorInfo) -> End:
    """The input with a batch of 1, and with all sizes given."""
    end = End.of_info(info)
    sizes = [_OPEN_SIZE if size == OPEN else size for size in end.sizes]
    if len(sizes) == 4 or end.sizes[:1] == (OPEN,):
        sizes[0] = 1
    return replace(end, sizes=tuple(sizes))


def _check_classes(folder: Path, subfolders: list[Path]) -> None:
    if len(subfolders) < 2:
        found = f"only {subfolders[0].name}" if subfolders else "none"
        raise DataError(
            folder, f"it needs a subfolder for each of two or more classes; it has {found}"
        )
    splits = [each for each in subfolders if each.name.lower() in _SPLITS]
    if len(splits) > 1 and all(any(map(Path.is_dir, _entries(each))) for each in splits):
        names = " and ".join(each.name for each in splits)
        raise DataError(folder, f"{names} are not classes; name the one of them to train on")


def _entries(folder: Path) -> Iterator[Path]:
    """In sorted order, without what systems and programs hide there."""
    names = sorted(entry.name for entry in folder.iterdir())
    return (folder / n for n in names if not n.startswith(".") and n not in _SYSTEM_FOLDERS)


def _files_under(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """A link may lead back to a folder that has been seen."""
    if (real := folder.resolve()) not in seen:
        seen.add(real)
        for entry in _entries(folder):
            yield from _files_under(entry, seen) if entry.is_dir() else [entry]


def _is_picture(file: Path) -> bool:
    """By its header alone, so that most bad ones are found before any long work."""
    has_to_be = file.suffix.lower() in _SUFFIXES.split()
    if not (has_to_be or file.is_file()):
        return False
    try:
        with blaming(file), file.open("rb") as stream:
            open_photo(stream)
    except DataError:
        if has_to_be:
            raise
        return False
    return True
