"""The rules of operations that move elements, or make a tensor of a given shape."""

import operator
from collections.abc import Iterator, Sequence
from functools import partial, reduce

from nnapi_shim._enums import OperationCode
from nnapi_shim.compiler.extents.algebra import (
    add,
    broadcast,
    divide,
    fixed,
    minimum,
    regroup,
    require,
    require_equal,
    same,
    unmerged,
)
from nnapi_shim.compiler.extents.site import Site, rule
from nnapi_shim.compiler.extents.values import compute_size
from nnapi_shim.compiler.lowering.builder import Builder
from nnapi_shim.compiler.lowering.movement import concatenate, pad
from nnapi_shim.graph import Element, Tensor, TensorType, with_size
from nnapi_shim.graph.extents import Product, Size, Sizes, bound_of, extents_of, low_of, product
from nnapi_shim.ops import Call
from nnapi_shim.ops.defs.arrangement import permutation, reversed_axes
from nnapi_shim.ops.defs.gathering import gather_axes
from nnapi_shim.ops.defs.padding import margins
from nnapi_shim.ops.defs.slicing import cuts, slice_corner, split_sizes
from nnapi_shim.ops.defs.stored import axis_of, vector
from nnapi_shim.primitives.movement import DynamicUpdateSlice


def _common(shapes: list[Sizes]) -> Sizes:
    return tuple(reduce(same, sizes) for sizes in zip(*shapes, strict=True))


@rule("RESHAPE")
def _reshape(site: Site) -> Sizes:
    sizes, wanted = site.sizes(site.call.input), site.vector("shape")
    require(site.call.input.size, *sizes, *wanted)
    result = regroup(sizes, site.call.output.shape)
    for size, given in zip(result, wanted, strict=False):
        if given != -1:
            require_equal(size, given)
    if -1 in wanted and not all(map(low_of, wanted)):  # Only the axes with elements then count.
        emptied = ([size for size in each if not low_of(size)] for each in (sizes, wanted))
        require(operator.eq(*emptied), *sizes)
    return result


@rule("SQUEEZE", "EXPAND_DIMS")
def _squeeze(site: Site) -> Sizes:
    sizes = site.sizes(site.call.input)
    if site.node.op.code == OperationCode.SQUEEZE and not vector(site.call, "axes"):
        require(all(size == 1 or low_of(size) > 1 for size in sizes), *sizes)
    return regroup(sizes, site.call.output.shape)


@rule("TRANSPOSE")
def _transpose(site: Site) -> Sizes:
    return tuple(site.sizes(site.call.input)[axis] for axis in permutation(site.call))


@rule("REVERSE")
def _reverse(site: Site) -> Sizes:
    sizes = site.sizes(site.call.input)
    for axis in reversed_axes(site.call):
        site.align_end(site.call.input, axis)
    return sizes


@rule("CHANNEL_SHUFFLE")
def _shuffle(site: Site) -> Sizes:
    sizes = site.sizes(site.call.input)
    fixed(sizes[axis_of(site.call, len(sizes))])
    return sizes


@rule("MIRROR_PAD")
def _mirror_pad(site: Site) -> Sizes:
    sizes = site.sizes(site.call.input)
    axes = list(zip(sizes, map(sum, margins(site.call, len(sizes))), strict=True))
    return tuple(fixed(size)[0] + margin if margin else size for size, margin in axes)


@rule("ZEROS_LIKE")
def _zeros_like(site: Site) -> Sizes:
    return site.sizes(site.call.input)


@rule("RANK")
def _rank(site: Site) -> Sizes:
    site.sizes(site.call.input)
    return ()


@rule("FILL")
def _fill(site: Site) -> Sizes:
    return site.vector("shape")


@rule("BROADCAST_TO")
def _broadcast_to(site: Site) -> Sizes:
    return broadcast(site.sizes(site.call.input), site.vector("shape"))


@rule("TILE")
def _tile(site: Site) -> Sizes:
    return tuple(map(product, site.vector("multiples"), site.sizes(site.call.input)))


def _count(start: int, stop: Size, step: int) -> Size:
    if (start, step) == (0, 1):
        return stop
    require(start < low_of(stop) and step > 0, stop)
    return divide(add(stop, step - 1 - start), step)


@rule("RANGE")
def _range(site: Site) -> Sizes:
    (start, step), (limit,) = (
        fixed(*site.vector("start"), *site.vector("step")),
        site.vector("limit"),
    )
    return (unmerged(_count(start, limit, step)),)


def _sliced(size: Size, start: Size, stop: Size, step: int, at_bounds: int) -> Size:
    """The length of `[start:stop:step]`, where an end may be negative but not left out."""
    if all(isinstance(each, int) for each in (size, start, stop)):
        return at_bounds
    (first,) = fixed(start)
    require(step > 0 and first >= 0, size, stop)
    stop = add(size, stop) if low_of(stop) < 0 else minimum(size, stop)
    if (first, step) == (0, 1) and stop is size:
        return size
    require(first == 0 or first < low_of(stop), size, stop)
    unmerged(size)
    return unmerged(_count(first, stop, step))


def _sliced_from_end(size: Product, start: int, stop: Size, step: int, at_bounds: int) -> Size:
    """Likewise for a negative start, once the axis ends where its bound does."""
    require(-start <= low_of(size), size)
    if step < 0:
        require(fixed(stop)[0] < -bound_of(size), size)
        return _count(0, add(size, start + 1), -step)
    require(stop == size or fixed(stop)[0] not in range(bound_of(size)), size)
    return at_bounds


@rule("SLICE")
def _slice(site: Site) -> Sizes:
    call, sizes = site.call, site.sizes(site.call.input)
    if slice_corner(call) is None:
        fixed(*sizes)
        return site.node.output.shape
    axes = zip(sizes, fixed(*site.vector("begin")), site.vector("size"), strict=True)
    result = []
    for (size, start, length), at_bounds in zip(axes, call.output.shape, strict=True):
        stop = size if length == -1 else add(length, start)
        require_equal(minimum(stop, size), stop)
        result.append(_sliced(size, start, stop, 1, at_bounds))
    return tuple(result)


def _entries(site: Site, count: int) -> Iterator[int | None]:
    """For each of STRIDED_SLICE's `count` cuts, the entry that makes it, if one does."""
    entries = len(vector(site.call, "strides"))
    for entry in range(entries):
        yield from (
            [None] * (count - entries + 1) if site.call.ellipsis_mask >> entry & 1 else [entry]
        )
    while True:
        yield None


@rule("STRIDED_SLICE")
def _strided_slice(site: Site) -> Sizes:
    call, axes, result = site.call, enumerate(site.sizes(site.call.input)), list[Size]()
    begins, ends, steps = site.vector("begin"), site.vector("end"), vector(call, "strides")
    all_cuts = cuts(call)
    for cut, entry in zip(all_cuts, _entries(site, len(all_cuts)), strict=False):
        axis, size = (-1, 1) if cut.indices is None else next(axes)
        if entry is not None and cut.indices is not None:
            step, at_bounds = steps[entry], len(cut.indices)
            first, last = (0, size) if step > 0 else (-1, -1 - bound_of(size))
            start = first if call.begin_mask >> entry & 1 else begins[entry]
            stop = last if call.end_mask >> entry & 1 else ends[entry]
            require(not call.end_is_offset, size, start, stop)
            if call.shrinks_at_begin and not cut.kept:
                stop = size if start == -1 else add(start, 1)
            if isinstance(size, Product) and isinstance(start, int) and start < 0:
                site.align_end(call.input, axis)
                size = _sliced_from_end(size, start, stop, step, at_bounds)
            else:
                size = _sliced(size, start, stop, step, at_bounds)
        if cut.kept:
            result.append(size)
        else:
            require(size == 1, size)
    return tuple(result)


@rule("SPLIT", "SPLIT_V", "UNPACK")
def _split(site: Site) -> list[Sizes]:
    (axis, lengths), sizes = split_sizes(site.call), site.sizes(site.call.input)
    fixed(sizes[axis])
    if site.node.op.code == OperationCode.UNPACK:
        return [with_size(sizes, axis)] * len(lengths)
    return [with_size(sizes, axis, length) for length in lengths]


@rule("CONCATENATION")
def _concatenation(site: Site) -> Sizes:
    """Only the longest part may have padding along the axis. Any later ones go over that."""
    axis, parts = axis_of(site.call, site.call.output.rank), list(map(site.sizes, site.call.parts))
    lengths = [part[axis] for part in parts]
    at = max(range(len(parts)), key=lambda i: (len(extents_of(lengths[i])), bound_of(lengths[i])))
    before, after = (sum(fixed(*some)) for some in (lengths[:at], lengths[at + 1 :]))
    if after and extents_of(lengths[at]):
        site.lowering = partial(_append, at + 1, add(unmerged(lengths[at]), before))
    length = add(lengths[at], before + after)
    return _common([with_size(part, axis, length) for part in parts])


def _append(count: int, length: Size, b: Builder, call: Call) -> Tensor:
    """Writes the parts after the first `count` where those end, which is at `length`."""
    axis, shape = axis_of(call, call.output.rank), call.output.shape
    parts = [b.convert(part, call.output.type) for part in call.parts]
    head, tail = (concatenate(b, some, axis) for some in (parts[:count], parts[count:]))
    roomy = pad(b, head, [(0, n - own) for n, own in zip(shape, head.shape, strict=True)])
    offset = product(length, *shape[axis + 1 :])
    start = compute_size(b, offset, TensorType(Element.INT64))
    return b.add(DynamicUpdateSlice(), [roomy, tail, start])


@rule("PACK")
def _pack(site: Site) -> Sizes:
    call = site.call
    axis, sizes = axis_of(call, call.output.rank), _common(list(map(site.sizes, call.parts)))
    return (*sizes[:axis], len(call.parts), *sizes[axis:])


@rule("PAD", "PAD_V2")
def _pad(site: Site) -> Sizes:
    call, sizes = site.call, site.sizes(site.call.input)
    pairs, value = margins(call, len(sizes)), call.operand("value")
    at_end = [axis for axis, (_, after) in enumerate(pairs) if after]
    is_known = value is None or (value.is_constant and call.input.type.is_float)
    is_alike = call.input.type.quantization == call.output.type.quantization
    require(is_known and is_alike, *(sizes[axis] for axis in at_end))
    if is_known:
        site.fill(call.input, at_end, 0.0 if value is None else value.array.item())
    return tuple(map(add, sizes, map(sum, pairs)))


def _check_indices(site: Site, indices: Tensor, limits: Sequence[Size]) -> None:
    """Kernels check indices against the bounds only, and those in the padding too."""
    lowest = [low_of(unmerged(size)) for size in limits]
    if extents_of(*limits) and not (indices.is_constant and (indices.array < lowest).all()):
        site.limits[indices] = tuple(limits)
    site.guard(indices, 0)


@rule("GATHER")
def _gather(site: Site) -> Sizes:
    call, (shared, axis) = site.call, gather_axes(site.call)
    sizes, indices = site.sizes(call.input), site.sizes(call.indices)
    _common([sizes[:shared], indices[:shared]])
    _check_indices(site, call.indices, [sizes[axis]])
    return with_size(sizes, axis, *indices[shared:])


@rule("GATHER_ND")
def _gather_nd(site: Site) -> Sizes:
    sizes, (*places, depth) = site.sizes(site.call.input), site.sizes(site.call.indices)
    (count,) = fixed(depth)
    _check_indices(site, site.call.indices, sizes[:count])
    return (*places, *sizes[count:])


@rule("EMBEDDING_LOOKUP")
def _embedding_lookup(site: Site) -> Sizes:
    rows, *others = site.sizes(site.call.table)
    _check_indices(site, site.call.lookups, [rows])
    return (*site.sizes(site.call.lookups), *others)


@rule("ONE_HOT")
def _one_hot(site: Site) -> Sizes:
    sizes, shape = site.sizes(site.call.indices), site.call.output.shape
    axis = axis_of(site.call, len(shape))
    return (*sizes[:axis], shape[axis], *sizes[axis:])
