"""The expressions that only choose which element to take."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nnapi_shim.devices.cuda.fusion import expression_of
from nnapi_shim.devices.cuda.maps import MAX_INPUTS
from nnapi_shim.devices.cuda.routine import Routine, Run, Values, element
from nnapi_shim.graph import Graph, Node, with_size
from nnapi_shim.graph.rewrite import replace_nodes
from nnapi_shim.graph.strides import contiguous_strides
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.movement import Concat, DynamicSlice, Pad
from nnapi_shim.primitives.storage import StridedCopy


@expression_of(StridedCopy)
def _strided_copy(code: Routine, node: Node[StridedCopy], run: Run) -> Values:
    return code.view(node.inputs[0], node.output.shape, node.op.strides, run, node.op.offset)


@expression_of(DynamicSlice)
def _dynamic_slice(code: Routine, node: Node[DynamicSlice], run: Run) -> Values:
    (x, start), y = node.inputs, node.output
    if run.width > 1:
        return code.one_by_one(y, run)
    position = code.position(code.coordinates(run.first, y.shape), node.op.strides)
    return [code.value(x, f"{position} + {code.value(start, '0')}")]


@expression_of(Concat)
def _concat(code: Routine, node: Node[Concat], run: Run) -> Values:
    y = node.output
    rows = math.prod(y.shape[: node.op.axis])
    spans = [part.size // rows for part in node.inputs]
    if math.gcd(*spans) % run.width:
        return code.one_by_one(y, run)
    row, column = code.coordinates(run.first, (rows, sum(spans)))
    starts = [0, *itertools.accumulate(spans)]

    def part(k: int) -> Values:
        position = code.index(f"{row} * {spans[k]}u + {column} - {starts[k]}u")
        return code.values(node.inputs[k], Run(position, run.width))

    conditions = [*(f"{column} < {end}u" for end in starts[1:-1]), None]
    return code.choose(y, run.width, [(c, partial(part, k)) for k, c in enumerate(conditions)])


def _in_stages(node: Node[Any]) -> Iterator[Node[Any]]:
    while isinstance(node.op, Concat) and len(node.inputs) > MAX_INPUTS:
        joined, axis = [], node.op.axis
        for first in range(0, len(node.inputs), MAX_INPUTS):
            parts = node.inputs[first : first + MAX_INPUTS]
            shape = with_size(node.output.shape, axis, sum(part.shape[axis] for part in parts))
            joined.append(node.output.with_shape(shape))
            yield replace(node, inputs=parts, outputs=(joined[-1],))
        node = replace(node, inputs=tuple(joined))
    yield node


def split_concatenations(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Joins in stages the parts that are too many for the parameters of one launch."""
    return replace_nodes(graph, _in_stages)


def _padded_axes(node: Node[Pad]) -> list[tuple[int, ...]]:
    """The margins before, the sizes and the padded sizes, once axes without margins are merged."""
    axes: list[tuple[int, ...]] = []
    for axis in zip(node.op.before, node.inputs[0].shape, node.output.shape, strict=True):
        _, size, padded = axis
        if axes and size == padded:
            axes[-1] = tuple(n * size for n in axes[-1])
        else:
            axes.append(axis)
    return list(zip(*axes, strict=True))


@expression_of(Pad)
def _pad(code: Routine, node: Node[Pad], run: Run) -> Values:
    (x, fill), y = node.inputs, node.output
    zero = element(np.array(y.type.zero_point, y.dtype))
    margin = [zero if fill.omitted else code.value(fill, "0")] * run.width
    if not x.size:
        return margin
    before, sizes, padded = _padded_axes(node)
    if math.gcd(before[-1], sizes[-1], padded[-1]) % run.width:
        return code.one_by_one(y, run)
    # A coordinate in the margin before wraps around, so one comparison tests both ends.
    outer = code.coordinates(run.first, padded)
    place = [code.index(f"{c} - {first}u") for c, first in zip(outer, before, strict=True)]
    inside = " && ".join(f"{c} < {size}u" for c, size in zip(place, sizes, strict=True))
    source = Run(code.position(place, contiguous_strides(sizes)), run.width)
    interior = partial(code.values, x, source)
    return code.choose(y, run.width, [(inside, interior), (None, lambda: margin)])
