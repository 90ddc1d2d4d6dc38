"""Inputs and targets in .npy, .npz or HDF5 files, with the examples along the first axis."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nnapi_shim._frontend import Array, TensorInfo
from nnapi_shim.toolkit.data.arrays import in_order
from nnapi_shim.toolkit.data.ends import OPEN, End
from nnapi_shim.toolkit.data.photos import Scaling, scale_array
from nnapi_shim.train.data.dataset import DataError, Dataset, blaming, refuse_pixels, squeezed
from nnapi_shim.train.data.rows import Rows, open_rows

_TARGET_NAMES = ("y", "y_train", "train_y", "labels", "label", "train_labels", "targets", "target")
_INPUT_NAMES = ("x", "x_train", "train_x", "inputs", "images", "train_images", "features", "data")


class Arrays(Dataset):
    """Uint8 values for the first input are scaled as a picture's pixels, if a scaling is known."""

    def __init__(
        self,
        path: Path,
        targets: Path | None,
        infos: Sequence[TensorInfo],
        scaling: Scaling | None,
        stated: Scaling | None,
    ) -> None:
        self._path, self._targets_path, self.scaling = path, targets or path, scaling
        with blaming(path):
            arrays = open_rows(path)
            if targets is None:
                self._inputs, self._targets = _inputs_and_targets(arrays, infos)
            else:
                self._inputs = _inputs(arrays, infos)
            self._scaling = _pixel_scaling(self._inputs, infos, scaling, stated)
        with blaming(self._targets_path):
            if targets is not None:
                self._targets = _targets(open_rows(targets))
            self._check_lengths()
            self._labels = self._read_labels()
        self._ends = list(map(_stacked, infos, self._inputs))
        self.inputs(np.arange(1))
        classes = f" of {len(self.classes)} classes" if self.classes else ""
        scaled = f", {self._scaling.description}" if self._scaling else ""
        self.description = f"{len(self)} example{'s' * (len(self) > 1)}{classes}{scaled}"

    def __len__(self) -> int:
        return self._targets.shape[0]

    def inputs(self, indices: Array) -> list[Array]:
        with blaming(self._path):
            pairs = zip(self._ends, self._inputs, strict=True)
            values = [rows.take(indices).reshape(end.sizes) for end, rows in pairs]
            if self._scaling:
                values[0] = scale_array(values[0], self._ends[0], self._scaling)
            return [end.fit(value)[0] for end, value in zip(self._ends, values, strict=True)]

    def targets(self, indices: Array) -> Array:
        with blaming(self._targets_path):
            return self._targets.take(indices) if self._labels is None else self._labels[indices]

    def _check_lengths(self) -> None:
        *inputs, targets = (rows.shape[0] for rows in (*self._inputs, self._targets))
        if {*inputs} != {targets} or not targets:
            counts = " and ".join(map(str, inputs))
            raise ValueError(f"there are {counts} inputs and {targets} targets")

    def _read_labels(self) -> Array | None:
        """Targets that are text name the classes."""
        if self._targets.dtype.kind not in "OSU":
            return None
        texts = self._targets.take(np.arange(len(self))).ravel().tolist()
        if len(texts) != len(self) or not all(isinstance(each, str | bytes) for each in texts):
            raise ValueError("the targets are neither numbers nor one name for each example")
        # Text of a fixed width, as MATLAB's, is padded with spaces.
        texts = [(each.decode() if isinstance(each, bytes) else each).strip() for each in texts]
        names, labels = np.unique(texts, return_inverse=True)
        if not names[0]:
            raise DataError(self._targets_path, f"example {labels.argmin()} has an empty label")
        self.classes = names.tolist()
        return np.asarray(labels)


def _pixel_scaling(
    inputs: list[Rows], infos: Sequence[TensorInfo], given: Scaling | None, stated: Scaling | None
) -> Scaling | None:
    dtypes = [rows.dtype for rows in inputs]
    if given and dtypes[:1] != [np.uint8]:
        raise ValueError("a scale is for pictures and for arrays of uint8 pixels")
    scaling = given or (stated if dtypes and dtypes[0] == np.uint8 != infos[0].dtype else None)
    for position, (dtype, info) in enumerate(zip(dtypes, infos, strict=True)):
        if position or not scaling:
            option = "" if position else ", or give --scale: -1..1, 0..1, imagenet, or 0..255"
            refuse_pixels(dtype, info, f"save them as floats{option}")
    return scaling


def _stacked(info: TensorInfo, rows: Rows) -> End:
    """The input with these examples along its first axis. The trainer checks their shape.

    Grey pictures are usually saved without their one channel, and get it here.
    """
    end, shape = End.of_info(info), rows.shape[1:]
    if shape not in (end.sizes, end.sizes[1:]) and squeezed(shape) == squeezed(end.sizes[1:]):
        shape = end.sizes[1:]
    return replace(end, sizes=(OPEN, *shape))


def _inputs_and_targets(
    arrays: dict[str, Rows], infos: Sequence[TensorInfo]
) -> tuple[list[Rows], Rows]:
    others = {name: rows for name, rows in arrays.items() if name not in [i.name for i in infos]}
    if name := _first_of(_TARGET_NAMES, others):
        return _inputs({k: v for k, v in arrays.items() if k != name}, infos), arrays[name]
    if len(others) == 1 and len(arrays) == len(infos) + 1:
        return _inputs(arrays, infos), next(iter(others.values()))
    if len(ordered := in_order(arrays) or []) == len(infos) + 1:
        return ordered[:-1], ordered[-1]
    found = f"holds {', '.join(arrays)}" if any(arrays) else "is one array"
    raise ValueError(f"it {found}; the targets must be called y, or be in a file of their own")


def _inputs(arrays: dict[str, Rows], infos: Sequence[TensorInfo]) -> list[Rows]:
    names = [info.name for info in infos]
    if arrays.keys() >= {*names}:
        return [arrays[name] for name in names]
    if len(names) == 1 and (name := _first_of(_INPUT_NAMES, arrays)):
        return [arrays[name]]
    if len(ordered := in_order(arrays) or []) == len(names):
        return ordered
    found = ", ".join(arrays) or "one array"
    raise ValueError(f"it holds {found}, but the inputs are {', '.join(names)}")


def _targets(arrays: dict[str, Rows]) -> Rows:
    name = _first_of(_TARGET_NAMES, arrays) if len(arrays) > 1 else next(iter(arrays))
    if name is None:
        raise ValueError(f"it holds {', '.join(arrays)}, and none is called y")
    return arrays[name]


def _first_of(usual: Sequence[str], arrays: dict[str, Rows]) -> str | None:
    return next((name for wanted in usual for name in arrays if name.lower() == wanted), None)
