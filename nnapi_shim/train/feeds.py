"""Makes the inputs of a step from examples: the frozen part's results, and the targets."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Final, NamedTuple

import numpy as np

from nnapi_shim._frontend import Array, Shape, TensorInfo
from nnapi_shim.session.session import as_input
from nnapi_shim.train.data import Dataset
from nnapi_shim.train.data.dataset import squeezed
from nnapi_shim.train.endings import Ending, Layout
from nnapi_shim.train.examples import batches, sample
from nnapi_shim.train.frozen_part import FrozenPart
from nnapi_shim.train.trained_part import TrainedPart

_MAX_BYTES_IN_MEMORY = 64 << 20  # More results than this go to a temporary file.
_EXAMPLES_AT_ONCE = 16  # While results are being kept.
_TARGETS_SAMPLED = 1 << 16  # So many values show what kind they are.
_FOR_KERNELS: Final = ("C_CONTIGUOUS", "ALIGNED")


class Setup(NamedTuple):
    """A model, for examples of certain shapes."""

    inputs: Sequence[TensorInfo]
    shapes: tuple[Shape, ...]  # Of the inputs in one call.
    rows: int  # The examples in one call: the file's batch.
    frozen: FrozenPart
    trained: TrainedPart
    target_shape: Shape  # The output's, for one example.
    layouts: list[Layout]  # Those that it may have, the likeliest first. The targets decide.
    ending: Ending


def call_shapes(
    infos: Sequence[TensorInfo], batch: Sequence[Array]
) -> tuple[tuple[Shape, ...], int]:
    """A Setup's `shapes` and `rows`. An example is an input's row, or else the whole input."""
    shapes, rows = [], set()
    for info, x in zip(infos, batch, strict=True):
        declared, shape = info.shape or (), x.shape[1:]
        is_row = len(shape) == len(declared) - 1
        rows.add(count := (declared[0] or 1) if is_row else 1)
        shape = (count, *shape) if is_row else shape
        if len(shape) != len(declared) or 0 in shape or any(map(_differs, declared, shape)):
            raise ValueError(
                f"input {info.name!r} has the shape {declared}, which examples of the shape "
                f"{x.shape[1:]} do not fit"
            )
        shapes.append(shape)
    if len(rows) > 1:
        raise ValueError(f"the inputs differ in their batches: {', '.join(map(str, shapes))}")
    return tuple(shapes), max(rows, default=1)


def _differs(declared: int | None, size: int) -> bool:
    return declared not in (None, size)


class Feed:
    def __init__(self, data: Dataset, setup: Setup) -> None:
        self.data, self.setup = data, setup
        first = data.targets(np.arange(1))
        if first.dtype.kind not in "biuf":
            raise ValueError(f"targets must be numbers, not {first.dtype}")
        self.has_labels = squeezed(first.shape[1:]) != squeezed(setup.target_shape)
        self.has_one_label = self.has_labels and first.size == 1
        self.layout = setup.layouts[0]
        if self.has_labels:
            self.layout = _layout_for_labels(first.shape[1:], setup)
        elif len(setup.layouts) > 1:
            self.layout = next(filter(self._has_distributions, setup.layouts), self.layout)
        self._results: _Results | None = None

    def filled(self, indices: Array, capacity: int = 0) -> Array:
        """With repeats, up to `capacity` and to whole calls."""
        size = -(-max(len(indices), capacity) // self.setup.rows) * self.setup.rows
        return indices if size == len(indices) else np.resize(indices, size)

    def features(self, indices: Array) -> list[Array]:
        """For whole calls."""
        if self._results:
            return self._results.read(indices)
        return self.setup.frozen.features(self.calls(indices))

    def calls(self, indices: Array) -> list[Array]:
        """The model's inputs, with the calls along their first axis."""
        setup, batch = self.setup, self.data.inputs(indices)
        return [
            _checked(x, info).reshape(len(x) // setup.rows, *shape)
            for x, info, shape in zip(batch, setup.inputs, setup.shapes, strict=True)
        ]

    def targets(self, indices: Array) -> Array:
        """Labels, or else rows with a value for each class."""
        y, classes = self.data.targets(indices), self.layout.classes
        if not self.has_labels:
            with np.errstate(over="ignore"):
                return np.require(self.layout.rows(y), np.float32, _FOR_KERNELS)
        if not (y.min() >= 0 and y.max() < classes) or (y.dtype.kind == "f" and (y % 1).any()):
            stray = next(label for label in y.ravel().tolist() if label not in range(classes))
            raise ValueError(f"there is a label {stray}, but the classes are 0 to {classes - 1}")
        return np.require(y, np.int32, _FOR_KERNELS)

    def labels(self, indices: Array) -> Array:
        """The class of each row of the targets."""
        y = self.targets(indices)
        return y.ravel() if self.has_labels else y.argmax(1)

    def is_categorical(self) -> bool:
        """Whether the targets are labels, or each row of them is a distribution."""
        return self.has_labels or self._has_distributions(self.layout)

    def is_binary(self) -> bool:
        """Whether dense targets are yes or no. Floats have to show both."""
        y = self._some_targets()
        return bool(np.isin(y, (0, 1)).all() and (y.dtype.kind != "f" or y.min() < y.max()))

    def _has_distributions(self, layout: Layout) -> bool:
        rows = layout.rows(self._some_targets())
        return bool(layout.classes > 1 and rows.min() >= 0 and np.allclose(rows.sum(1), 1, 0, 1e-3))

    def _some_targets(self) -> Array:
        count = min(max(_TARGETS_SAMPLED // math.prod(self.setup.target_shape), 4), 1024)
        return self.data.targets(sample(np.arange(len(self.data)), count))

    def check_labels(self) -> None:
        """So that a stray one stops training before it begins."""
        if self.has_one_label:
            self.targets(np.arange(len(self.data)))

    def keep_features(self, progress: Callable[[int], object]) -> None:
        """Runs the frozen part over all examples now, so that no epoch has to."""
        if self.setup.frozen.is_empty or not self._are_by_example():
            return
        results, everything = None, np.arange(len(self.data))
        for indices in batches(everything, math.lcm(_EXAMPLES_AT_ONCE, self.setup.rows)):
            rows = [x[: len(indices)] for x in self._by_example(self.filled(indices))]
            results = results or _Results(rows)
            if not indices[0] and not results.has_room_for(len(everything)):
                return
            results.append(rows)
            progress(int(indices[-1]) + 1)
        self._results = results

    def _by_example(self, indices: Array) -> list[Array]:
        return [x.reshape(len(indices), x.size // len(indices)) for x in self.features(indices)]

    def _are_by_example(self) -> bool:
        """Whether each feature has a row for each example of a call, that depends on no other."""
        if self.setup.rows == 1:
            return True
        indices = self.filled(np.arange(min(self.setup.rows, len(self.data))))
        if any(x.shape[1:2] != (len(indices),) for x in self.features(indices)):
            return False
        mixed, last = self._by_example(indices), self._by_example(indices[-1].repeat(len(indices)))
        return all((a[-1] == b).all() for a, b in zip(mixed, last, strict=True))


def _checked(x: Array, info: TensorInfo) -> Array:
    """A RELU can hide a NaN from the loss, but not from the gradients."""
    if x.dtype != info.dtype:
        x = as_input(x, replace(info, shape=None))
    if x.dtype.kind == "f" and math.isnan(x.min()):
        raise ValueError(f"input {info.name!r} holds a NaN, so the loss is not finite")
    return np.require(x, requirements=_FOR_KERNELS)


def _layout_for_labels(given: Shape, setup: Setup) -> Layout:
    """They have the output's shape without its classes, or are flat if those are no axis of it."""
    shape = setup.target_shape
    for layout in setup.layouts:
        wanted: Shape = (math.prod(shape) // layout.classes,)
        for axis, size in enumerate(shape):
            if layout == (size, math.prod(shape[axis + 1 :])):
                wanted = shape[:axis] + shape[axis + 1 :]
        if squeezed(given) == squeezed(wanted):
            return layout
    target = f"have the shape {given}" if squeezed(given) else "be one label"
    raise ValueError(f"an example's output has the shape {shape}, so its target cannot {target}")


class _Results:
    """Matrices with a row for each example, which are written in order and then read in any."""

    def __init__(self, like: Sequence[Array]) -> None:
        self._record = np.dtype([(str(k), x.dtype, x.shape[1:]) for k, x in enumerate(like)])
        self._names = self._record.names or ()
        self._file = tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def has_room_for(self, count: int) -> bool:
        if (size := count * self._record.itemsize) <= _MAX_BYTES_IN_MEMORY:
            return True
        return 2 * size < shutil.disk_usage(tempfile.gettempdir()).free

    def append(self, arrays: Sequence[Array]) -> None:
        records = np.empty(len(arrays[0]), self._record)
        for name, array in zip(self._names, arrays, strict=True):
            records[name] = array
        self._file.write(records.tobytes())

    def read(self, indices: Array) -> list[Array]:
        size = self._record.itemsize

        def record(index: int) -> bytes:
            self._file.seek(index * size)
            return self._file.read(size)

        records = np.frombuffer(b"".join(map(record, indices.tolist())), self._record)
        return [np.require(records[name], requirements=_FOR_KERNELS) for name in self._names]
