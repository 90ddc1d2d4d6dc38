"""Operations that move elements about."""

import math

import numpy as np

from nnapi_shim._enums import OperationCode as Code
from nnapi_shim.conformance.suite.draft import Draft
from nnapi_shim.conformance.suite.encoding import Quantization
from nnapi_shim.conformance.suite.recipes.book import recipe
from nnapi_shim.graph import Shape, Tensor, with_size
from nnapi_shim.ops.schema.operand_types import code_of
from nnapi_shim.ops.schema.slots import U8


def _divisor(d: Draft, number: int, most: int = 8) -> int:
    """Above 1 if there is one."""
    return d.pick(*[n for n in range(2, most + 1) if number % n == 0] or [1])


def _multiplied(d: Draft, factor: int) -> tuple[Tensor, int]:
    """The input, and an axis whose size has this factor unless the input comes from a graph."""
    shape = d.shape()
    axis = d.axis(len(shape))
    x = d.input(with_size(shape, axis % len(shape), factor * min(shape[axis], 17)))
    return x, d.axis(x.rank) if d.earlier else axis


@recipe("RESHAPE")
def _reshape(d: Draft) -> None:
    sizes = [d.input().size]
    for _ in range(d.between(0, 3)):
        factor = _divisor(d, sizes[-1])
        sizes[-1:] = [factor, sizes[-1] // factor]
    if d.either("inferred"):
        sizes[d.between(0, len(sizes) - 1)] = -1
    d.set(shape=sizes)


@recipe("SQUEEZE")
def _squeeze(d: Draft) -> None:
    shape = d.shape(least_rank=2)
    x = d.input(with_size(shape, d.between(0, len(shape) - 1), 1))
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    d.require(0 < len(ones) < x.rank)
    if d.either("all"):
        d.omit("axes")
    else:
        d.set(axes=ones[d.between(0, len(ones) - 1) :])


@recipe("EXPAND_DIMS")
def _expand(d: Draft) -> None:
    d.set(axis=d.axis(d.input().rank + 1))


@recipe("FILL")
def _fill(d: Draft) -> None:
    d.set(shape=d.shape(), value=d.between(-1000, 1000) / (1 if "INT" in d.lead.name else 8))


@recipe("TRANSPOSE")
def _transpose(d: Draft) -> None:
    if d.in_turn("omitted", (True, False, False, False)):
        d.input((d.length(), d.length()))
        d.omit("order")
    else:
        d.set(order=d.rng.permutation(d.input(d.shape(least_rank=2)).rank))


@recipe("TILE")
def _tile(d: Draft) -> None:
    d.set(multiples=[d.pick(1, 1, 2, 3) for _ in d.input().shape])


@recipe("REVERSE")
def _reverse(d: Draft) -> None:
    d.set(axes=[d.between(0, d.input().rank - 1)])


@recipe("CHANNEL_SHUFFLE")
def _shuffle(d: Draft) -> None:
    x, axis = _multiplied(d, d.between(2, 4))
    d.set(axis=axis, groups=_divisor(d, x.shape[axis]))


@recipe("SPLIT")
def _split(d: Draft) -> None:
    x, axis = _multiplied(d, d.between(2, 4))
    d.set(axis=axis, count=_divisor(d, x.shape[axis], most=4))


@recipe("CONCATENATION")
def _concatenate(d: Draft) -> None:
    x = d.input()
    axis, rescales = d.between(0, x.rank - 1), d.either("rescale")
    others = with_size(x.shape, axis)
    fitting = [
        t for t in d.earlier if code_of(t) == code_of(x) and with_size(t.shape, axis) == others
    ]
    for _ in range(d.between(1, 3)):
        if rescales and fitting:
            d.reuse("parts", d.pick(*fitting))
        else:
            values = d.noise(with_size(x.shape, axis, d.length(17)))
            d.give("parts", values, None if rescales else Quantization.of(x))
    d.set(axis=axis)
    if rescales:
        d.rescale_output()


@recipe("PACK")
def _pack(d: Draft) -> None:
    x = d.input()
    for _ in range(d.in_turn("parts", range(4))):
        d.give("parts", d.noise(x.shape), Quantization.of(x))
    d.set(axis=d.between(0, x.rank))


@recipe("PAD PAD_V2")
def _pad(d: Draft) -> None:
    x = d.input()
    margins = d.rng.integers(0, 4, (x.rank, 2))
    if d.earlier and x.rank == 4:  # As before a convolution.
        margins[[0, 3]] = 0
    d.set(paddings=margins)
    if "value" in d:
        d.set(value=d.rng.choice(x.array.ravel()))


@recipe("MIRROR_PAD")
def _mirror(d: Draft) -> None:
    """Mode 0 does not repeat the edge, and so reaches one element less."""
    widest = [min(size - 1 + d["mode"], 4) for size in d.input().shape]
    d.set(paddings=[[d.between(0, most), d.between(0, most)] for most in widest])


def _ranges(d: Draft, shape: Shape) -> list[tuple[int, int]]:
    return [(d.between(0, size // 3), size - d.between(0, (size - 1) // 3)) for size in shape]


@recipe("SLICE")
def _slice(d: Draft) -> None:
    ranges = _ranges(d, d.input().shape)
    d.set(begin=[begin for begin, _ in ranges], size=[end - begin for begin, end in ranges])


@recipe("STRIDED_SLICE")
def _strided_slice(d: Draft) -> None:
    shape = d.input().shape
    shrunk = d.between(0, 2 ** len(shape) - 2) * d.either("shrinks")
    cuts = []
    for axis, (size, (begin, end)) in enumerate(zip(shape, _ranges(d, shape), strict=True)):
        stride = d.pick(1, 1, 2, 3, -1, -2)
        if shrunk >> axis & 1:
            cuts.append((begin, begin + 1, 1))
        elif stride > 0:
            cuts.append((begin - d.pick(0, size), end, stride))
        else:
            cuts.append((end - 1, begin - 1 - size, stride))
    begins, ends, strides = np.transpose(cuts)
    d.set(begin=begins, end=ends, strides=strides, shrink_mask=shrunk)
    for mask in ("begin_mask", "end_mask"):
        d.give(mask, d.between(0, 2 ** len(shape) - 1) & d.between(0, 15) & ~shrunk)


@recipe("DEPTH_TO_SPACE SPACE_TO_DEPTH")
def _depth_blocks(d: Draft) -> None:
    block = d.between(2, 3)
    side, depth = (block, 1) if d.code == Code.SPACE_TO_DEPTH else (1, block**2)
    d.image(d.between(1, 2), side * d.between(1, 5), side * d.between(1, 9), depth * d.length(17))
    d.set(block=block)


@recipe("BATCH_TO_SPACE_ND")
def _from_batches(d: Draft) -> None:
    block = [d.between(1, 3), d.between(1, 3)]
    d.image(math.prod(block) * d.between(1, 2), d.between(1, 5), d.between(1, 9), d.length(33))
    d.set(block_shape=block)


@recipe("SPACE_TO_BATCH_ND")
def _to_batches(d: Draft) -> None:
    _, (_, *sides, _) = d.image(d.between(1, 2), d.between(1, 9), d.between(1, 9), d.length(33))
    block, before = d.rng.integers(1, 4, 2), d.rng.integers(0, 3, 2)
    d.set(block_shape=block, paddings=np.stack([before, -(before + sides) % block], axis=1))


@recipe("GATHER")
def _gather(d: Draft) -> None:
    x = d.input()
    axis, shape = d.axis(x.rank), d.pick((d.length(9),), (2, d.between(1, 3)))
    d.set(axis=axis, indices=d.rng.integers(0, x.shape[axis], shape))


@recipe("EMBEDDING_LOOKUP")
def _embed(d: Draft) -> None:
    rows = d.give("table", d.noise(d.shape(2, 4))).shape[0]
    d.set(lookups=d.rng.integers(0, rows, d.length(17)))


@recipe("HASHTABLE_LOOKUP")
def _look_up(d: Draft) -> None:
    """With a zero point of 0, a missing row is zeros on either reading of the specification."""
    table = d.noise(d.shape(2, 4))
    d.give("table", np.abs(table) if d.lead == U8 else table)
    keys = np.sort(d.rng.choice(1000, len(table), replace=False)) * 2 - 1000
    count = d.length(17, least=3)
    d.set(keys=keys, lookups=d.rng.choice(keys, count) + d.rng.choice([0, 0, 1], count))
    d.quantize_output("hits", Quantization(1.0))
