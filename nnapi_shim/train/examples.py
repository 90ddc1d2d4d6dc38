"""The user's examples: arrays, their order, and the split for validation."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nnapi_shim._frontend import Array, TensorInfo
from nnapi_shim.train.data.dataset import Dataset, refuse_pixels


class InMemory(Dataset):
    """Arrays, which may be mapped from a file. Only the batches are converted."""

    def __init__(self, x: Any, y: Any, infos: Sequence[TensorInfo], copies: bool = False) -> None:
        names = [info.name for info in infos]
        if y is None:
            raise ValueError("no targets are given for these inputs")
        if isinstance(x, Mapping):
            if set(x) != set(names):
                raise ValueError(f"the inputs are {', '.join(names)}, not {', '.join(map(str, x))}")
            x = [x[name] for name in names]
        elif not isinstance(x, list | tuple):
            x = [x]
        elif len(infos) == 1 and (len(x) != 1 or np.ndim(x[0]) < len(infos[0].shape or ())):
            x = [x]  # It is a list of examples.
        if len(x) != len(infos):
            raise ValueError(f"{len(x)} inputs are given for {', '.join(names)}")
        *self._inputs, self._targets = map(np.array if copies else np.asarray, (*x, y))
        counts = [len(each) if each.ndim else 0 for each in (*self._inputs, self._targets)]
        if len(set(counts)) > 1:
            raise ValueError(
                f"the inputs and targets differ in their numbers of examples: {counts}"
            )
        self._count = counts[0]
        for each, info in zip(self._inputs, infos, strict=True):
            refuse_pixels(each.dtype, info, "give floats, such as x / 127.5 - 1 or x / 255")

    def __len__(self) -> int:
        return self._count

    def inputs(self, indices: Array) -> list[Array]:
        return [x[indices] for x in self._inputs]

    def targets(self, indices: Array) -> Array:
        return np.asarray(self._targets[indices])


class Reordered(Dataset):
    """With the same classes in another order."""

    def __init__(self, data: Dataset, classes: list[str]) -> None:
        numbers = {name: number for number, name in enumerate(classes)}
        self._data, self._labels = data, np.array([numbers[name] for name in data.classes or ()])
        self.classes, self.scaling = classes, data.scaling

    def __len__(self) -> int:
        return len(self._data)

    def inputs(self, indices: Array) -> list[Array]:
        return self._data.inputs(indices)

    def targets(self, indices: Array) -> Array:
        return np.asarray(self._labels[self._data.targets(indices)])


def split(data: Dataset, fraction: float, seed: int, *, by_label: bool) -> tuple[Array, Array]:
    """The indices to train on and to validate with. Each class gives up the same part.

    A class keeps one example to train on, however few it has.
    """
    if not 0 <= fraction < 1:
        raise ValueError(f"the validation split must be at least 0 and less than 1, not {fraction}")
    count = len(data)
    is_held = np.zeros(count, bool)
    if fraction:
        if count < 2:
            raise ValueError("a validation split needs at least 2 examples")
        order = shuffled(np.arange(count), seed, 0)
        labels = data.targets(np.arange(count)).ravel() if by_label else np.zeros(count, bool)
        order = order[np.argsort(labels[order], kind="stable")]
        held = min(max(round(count * fraction), 1), count - 1)
        is_held[order[(2 * np.arange(held) + 1) * count // (2 * held)]] = True
        firsts = order[np.unique(labels[order], return_index=True)[1]]
        is_held[firsts[~np.isin(labels[firsts], labels[~is_held])]] = False
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def shuffled(indices: Array, seed: int, epoch: int) -> Array:
    """RandomState's streams, unlike Generator's, are the same in every release of NumPy."""
    return np.random.RandomState([seed % 2**32, epoch]).permutation(indices)


def sample(indices: Array, count: int = 1024) -> Array:
    """By default enough of them to show a range, or how features vary."""
    return np.sort(shuffled(indices, 0, 0)[:count])


def batches(indices: Array, size: int) -> Iterator[Array]:
    return (indices[start : start + size] for start in range(0, len(indices), size))
