"""Which sizes share a plan.

Each size starts in a coarse bucket, which is narrowed for as long as the graph objects to it. An
objection depends on the buckets alone, so no two plans serve one shape.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import UNKNOWN, Origin, Shape, Tensor
from nnapi_shim.graph.extents import Extent

Buckets = tuple[tuple[range, ...], ...]  # For each axis of each input.
Axis = tuple[int, int]  # The number of an input, and one of its axes.
Crowds = tuple[tuple[Axis, ...], ...]

# A fine bucket is an eighth of an octave, which wastes 4% on average if padding is computed.
_FINE_BITS = 4
# Two octaves each: a plan takes as long to make as many short sequences take to run.
_SHORT_LENGTHS = range(5, 17), range(17, 65)
_CROWD = 4
_MAX_LEAD = 2  # The tokens of a step. More would be an extent themselves.
_MAX_STEP = 8  # Each remainder has plans of its own.


def only(n: int) -> range:
    return range(n, n + 1)


def shifted(sizes: range, amount: int) -> range:
    return range(sizes.start + amount, sizes.stop + amount, sizes.step)


def _aligned(n: int, width: int) -> range:
    """The `width` sizes that end in a multiple of it."""
    return range(n - (n - 1) % width, n + -n % width + 1)


def _coarse(n: int, usual: int, is_batch: bool) -> range:
    if n <= 2 or n == usual:
        return only(n)
    octave = _aligned(n, 1 << (n - 1).bit_length() - 1)
    sizes = octave if is_batch else next((each for each in _SHORT_LENGTHS if n in each), octave)
    if usual not in sizes:
        return sizes
    return range(sizes.start, usual) if n < usual else range(usual + 1, sizes.stop)


def coarse_buckets(declared: Tensor, shape: Shape, usual: Shape) -> tuple[range, ...]:
    """A size that is declared, or is the usual one, has a plan to itself."""
    if not declared.type.admits(shape):
        return tuple(map(only, shape))
    unknown = (UNKNOWN,) * len(shape)
    fixed, usual = declared.type.dims or unknown, usual if len(usual) == len(shape) else unknown
    return tuple(
        _coarse(n, usual[axis], is_batch=axis == 0) if fixed[axis] == UNKNOWN else only(n)
        for axis, n in enumerate(shape)
    )


def fine(sizes: range, n: int) -> range:
    near = _aligned(n, 1 << max((n - 1).bit_length() - _FINE_BITS, 0))
    return sizes[bisect_left(sizes, near.start) : bisect_left(sizes, near.stop)]


def is_fine(sizes: range) -> bool:
    return fine(sizes, sizes[0]) == sizes


def _open_axes(buckets: Buckets, shapes: Sequence[Shape]) -> dict[Axis, tuple[int, range]]:
    return {
        (i, axis): (shapes[i][axis], sizes)
        for i, axes in enumerate(buckets)
        for axis, sizes in enumerate(axes)
        if len(sizes) > 1
    }


def crowds(buckets: Buckets, shapes: Sequence[Shape]) -> Crowds:
    """Many axes of one size, as the caches of all layers are, get one extent from the start."""
    by_size = defaultdict(list)
    for axis, size in _open_axes(buckets, shapes).items():
        by_size[size].append(axis)
    return tuple(tuple(axes) for axes in by_size.values() if len(axes) >= _CROWD)


def trailing(buckets: Buckets, shapes: Sequence[Shape]) -> Iterator[Buckets]:
    """Each way in which one axis may run ahead of others, as a growing cache's mask does.

    Both keep within their bucket, so they serve only shapes that have met the same objection.
    """
    axes, copies = _open_axes(buckets, shapes), Counter(shapes)
    for ahead, (n, sizes) in axes.items():
        for lead in range(1, min(_MAX_LEAD + 1, len(sizes) - 1)):
            behind = [
                axis for axis, found in axes.items() if found == (n - lead * sizes.step, sizes)
            ]
            if behind and copies[shapes[ahead[0]]] < _CROWD:
                moved = dict.fromkeys(behind, sizes[:-lead]) | {ahead: sizes[lead:]}
                yield replaced(buckets, moved)


def overrunning(buckets: Buckets, shapes: Sequence[Shape]) -> Iterator[tuple[Axis, range]]:
    """Each axis that may run ahead of others, with the sizes that it has over all their bucket."""
    axes, copies = _open_axes(buckets, shapes), Counter(shapes)
    for ahead, (n, _) in axes.items():
        if copies[shapes[ahead[0]]] < _CROWD:
            for behind, sizes in dict.fromkeys(axes.values()):
                if 0 < n - behind <= _MAX_LEAD:
                    yield ahead, shifted(sizes, n - behind)


def replaced(buckets: Buckets, moved: Mapping[Axis, range]) -> Buckets:
    return tuple(
        tuple(moved.get((i, axis), old) for axis, old in enumerate(each))
        for i, each in enumerate(buckets)
    )


class Narrowing(NamedTuple):
    """How to narrow these buckets, on whichever axes they are."""

    buckets: frozenset[range]
    rule: Callable[[range, int], range]

    def apply(self, buckets: Buckets, shapes: Iterable[Shape]) -> Buckets:
        return tuple(
            tuple(
                self.rule(sizes, n) if sizes in self.buckets else sizes
                for sizes, n in zip(axes, shape, strict=True)
            )
            for axes, shape in zip(buckets, shapes, strict=True)
        )


def narrow_all(buckets: Buckets) -> Narrowing:
    """For a fault at the bounds, which names no extent."""
    varying = frozenset(sizes for axes in buckets for sizes in axes if len(sizes) > 1)
    coarse = frozenset(sizes for sizes in varying if not is_fine(sizes))
    return Narrowing(coarse, fine) if coarse else Narrowing(varying, lambda sizes, n: only(n))


class TooWideError(Exception):
    """One graph cannot be shown to serve all sizes of some extents, or would serve them slowly."""

    def __init__(self, extents: Iterable[Extent], rule: Callable[[range, int], range]) -> None:
        self.narrowing = Narrowing(frozenset(extent.sizes for extent in extents), rule)
        self.origin = Origin()  # Of the operation that objects, if one does.


def needs_exact(extents: Iterable[Extent]) -> TooWideError:
    return TooWideError(extents, lambda sizes, n: only(n))


def needs_fine(extents: Iterable[Extent]) -> TooWideError:
    return TooWideError(extents, fine)


def needs_step(extent: Extent, step: int) -> TooWideError:
    """The sizes must all leave the same remainder."""
    every, rest = divmod(step, extent.sizes.step)
    if step > _MAX_STEP or rest or every == 1:
        return needs_exact([extent])
    return TooWideError([extent], lambda sizes, n: sizes[sizes.index(n) % every :: every])
