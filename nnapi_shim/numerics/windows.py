"""Sliding windows over `[N, ..., C]`: convolution, its transpose and pooling."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Array, Shape
from nnapi_shim.numerics.blas import matmul


class Window(NamedTuple):
    """How a filter slides along one axis."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0  # Padding.
    after: int = 0

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def output_size(self, input_size: int) -> int:
        return (self.before + input_size + self.after - self.span) // self.stride + 1


def transposed_size(window: Window, input_size: int) -> int:
    return (input_size - 1) * window.stride + window.span - window.before - window.after


Box = tuple[slice, ...]


def _tap_ranges(window: Window, tap: int, count: int, size: int) -> tuple[slice, slice]:
    """Along one axis: the outputs for which a tap is inside the image, and the inputs it reads."""
    origin, stride = tap * window.dilation - window.before, window.stride
    first = max(-(origin // stride), 0)
    last = max(min(-((origin - size) // stride), count), first)
    return slice(first, last), slice(origin + first * stride, origin + last * stride, stride)


def taps(over: Sequence[Window], counts: Shape, sizes: Shape) -> Iterator[tuple[Shape, Box, Box]]:
    """Each tap, with the output pixels for which it is inside the image and the pixels it reads.

    Both boxes index `[N, ..., C]`. Padding is never stored, however wide it is.
    """
    for position in itertools.product(*(range(window.size) for window in over)):
        when, where = zip(*map(_tap_ranges, over, position, counts, sizes), strict=True)
        yield position, (slice(None), *when), (slice(None), *where)


def views(image: Array, over: Sequence[Window]) -> Iterator[tuple[Shape, Array]]:
    """Each tap, with what it reads of `[N, ..., C]` for every output pixel: a slice of im2col."""
    batch, *sizes, channels = image.shape
    counts = tuple(map(Window.output_size, over, sizes))
    for position, when, where in taps(over, counts, tuple(sizes)):
        seen = np.zeros((batch, *counts, channels), image.dtype)
        seen[when] = image[where]
        yield position, seen


def correlate(image: Array, weights: Array, over: Sequence[Window]) -> Array:
    """`[N, ..., C]` with `[O, ..., C / groups]` gives `[N, ..., O]`."""
    outputs, depth = weights.shape[0], weights.shape[-1]
    groups = image.shape[-1] // depth
    sums: Array = np.zeros(())
    for position, seen in views(image, over):
        tap = weights[(slice(None), *position)].reshape(groups, -1, depth).transpose(0, 2, 1)
        by_group = matmul(seen.reshape(-1, groups, depth).transpose(1, 0, 2), tap)
        sums = sums + by_group.transpose(1, 0, 2).reshape(*seen.shape[:-1], outputs)
    return sums


def correlate_depthwise(image: Array, weights: Array, over: Sequence[Window]) -> Array:
    """`[N, ..., C]` with `[1, ..., O]` gives `[N, ..., O]`."""
    image = image.repeat(weights.shape[-1] // image.shape[-1], axis=-1)
    return np.asarray(sum(seen * weights[0][position] for position, seen in views(image, over)))


def scatter(image: Array, weights: Array, over: Sequence[Window]) -> Array:
    """The transpose of `correlate`: `[N, ..., C]` with `[O, ..., C]` gives `[N, ..., O]`."""
    counts = image.shape[1:-1]
    sizes = tuple(map(transposed_size, over, counts))
    sums = np.zeros((len(image), *sizes, len(weights)))
    for position, when, where in taps(over, counts, sizes):
        sums[where] += matmul(image[when], weights[(slice(None), *position)].T)
    return sums


def scatter_depthwise(image: Array, weights: Array, over: Sequence[Window]) -> Array:
    """`[N, ..., C]` with `[1, ..., C]` gives `[N, ..., C]`."""
    counts = image.shape[1:-1]
    sizes = tuple(map(transposed_size, over, counts))
    sums = np.zeros((len(image), *sizes, image.shape[-1]))
    for position, when, where in taps(over, counts, sizes):
        sums[where] += image[when] * weights[0][position]
    return sums


def _pool(image: Array, over: Sequence[Window], reduce: Callable[..., Array]) -> Array:
    """Reduces each window, less its padding, one axis after the other."""
    for axis, window in enumerate(over, start=1):
        lines = np.moveaxis(image, axis, 0)
        starts = np.arange(window.output_size(len(lines))) * window.stride - window.before
        seen = (lines[max(start, 0) : start + window.size] for start in starts)
        image = np.stack([reduce(part, axis=0) for part in seen], axis)
    return image


def max_pool(image: Array, over: Sequence[Window]) -> Array:
    return _pool(image, over, partial(np.fmax.reduce, initial=-np.inf))


def average_pool(image: Array, over: Sequence[Window]) -> Array:
    return np.asarray(_pool(image, over, np.sum) / _pool(np.ones_like(image), over, np.sum))


def l2_pool(image: Array, over: Sequence[Window]) -> Array:
    return np.asarray(np.sqrt(average_pool(np.square(image), over)))
