"""Addressing elements by data. After a fault the run goes on, and touches only its own memory."""

from functools import partial
from typing import Any

import numpy as np

from nnapi_shim._enums import Status
from nnapi_shim.devices.cuda.emitter import Emitter, emits
from nnapi_shim.devices.cuda.fusion import expression_of
from nnapi_shim.devices.cuda.routine import Routine, Run, Values, element
from nnapi_shim.devices.cuda.source import Defines
from nnapi_shim.devices.cuda.thread_groups import launch_groups
from nnapi_shim.graph import Graph, Node, Tensor
from nnapi_shim.graph.rewrite import replace_nodes
from nnapi_shim.graph.strides import contiguous_strides
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.indexing import (
    Gather,
    NonZero,
    RavelIndex,
    ReversedPrefixes,
    Scatter,
    Search,
)
from nnapi_shim.primitives.storage import Reshape

# Each of a scatter's threads reads every position, so more than fill the GPU would only cost.
_SCATTERING_THREADS = 2**15
_FEW_UPDATES = 64  # With more, that takes longer than finding the last update of each row first.


@expression_of(Gather)
def _gather(code: Routine, node: Node[Gather], run: Run) -> Values:
    (x, indices), y = node.inputs, node.output
    if y.shape[3] % run.width:
        return code.one_by_one(y, run)
    batch, outer, place, inner = code.coordinates(run.first, y.shape)
    index = code.value(indices, code.position([batch, place], contiguous_strides(indices.shape)))
    position = code.position([batch, outer, index, inner], contiguous_strides(x.shape))
    found = partial(code.values, x, Run(position, run.width))
    if not Gather.may_miss(node):
        return found()
    outside = f"{index} < 0 || {index} >= {x.shape[2]}"
    if node.op.missing is None:
        code.fail_if(outside, Status.INDEX_OUT_OF_RANGE)
    filler = np.full(y.dtype.itemsize, node.op.missing or 0, np.uint8).view(y.dtype)
    missing = [element(filler)] * run.width
    return code.choose(y, run.width, [(outside, lambda: missing), (None, found)])


@expression_of(RavelIndex)
def _ravel_index(code: Routine, node: Node[RavelIndex], run: Run) -> Values:
    op, rank = node.op, len(node.op.limits)
    if run.width > 1:
        return code.one_by_one(node.output, run)
    terms = ["0"]
    for axis, (limit, stride) in enumerate(zip(op.limits, op.strides, strict=True)):
        given = code.value(node.inputs[0], f"{run.first} * {rank}u + {axis}u")
        if op.wraps:
            given = code.let("int64_t", f"{given} < 0 ? {given} + {op.wraps[axis]}ll : {given}")
        if not op.saturates:
            code.fail_if(f"{given} < 0 || {given} >= {limit}", Status.INDEX_OUT_OF_RANGE)
        terms.append(f"clamp_integer({given}, 0, {max(limit - 1, 0)}) * {stride}")
    return [" + ".join(terms)]


def fold_positions(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Ravels constant coordinates now. A gather that cannot fail can be fused with its readers."""
    known: dict[Tensor, Tensor] = {}

    def folded(given: Node[Any]) -> list[Node[Any]]:
        node = given.reading(tuple(known.get(x, x) for x in given.inputs))
        if not isinstance(node.op, RavelIndex | Reshape) or not node.inputs[0].is_constant:
            return [node]
        x = node.inputs[0]
        if node.output in graph.outputs:
            return [node]
        if isinstance(node.op, Reshape):
            known[node.output] = x.with_type(node.output.type)
        elif np.all((x.array >= 0) & (x.array < node.op.limits)):
            known[node.output] = Tensor.of(x.array @ np.array(node.op.strides, np.int64))
        return [] if node.output in known else [node]

    return replace_nodes(graph, folded) if graph.has(RavelIndex) else graph


@expression_of(ReversedPrefixes)
def _reversed_prefixes(code: Routine, node: Node[ReversedPrefixes], run: Run) -> Values:
    if run.width > 1:
        return code.one_by_one(node.output, run)
    row, place = code.coordinates(run.first, node.output.shape)
    length = code.let("int64_t", code.value(node.inputs[0], row))
    code.fail_if(f"{length} < 0 || {length} > {node.output.shape[1]}", Status.INDEX_OUT_OF_RANGE)
    return [f"{place} < {length} ? {length} - 1 - {place} : {place}"]


@emits(Scatter)
def _scatter(emit: Emitter, node: Node[Scatter]) -> None:
    (x, positions, updates), kind = node.inputs, node.output.dtype.kind
    rows, inner = x.shape
    knows_last = not node.op.add and positions.size > _FEW_UPDATES
    lines = positions.size if knows_last else min(rows, max(_SCATTERING_THREADS // inner, 1))
    last = emit.temporary(4 * rows) if knows_last else None
    addition = "old || update" if kind == "b" else "old + update"
    defines: Defines = {
        "ITEM": x.dtype if kind == "f" else f"uint{8 * x.dtype.itemsize}_t",
        "UPDATED(old, update)": addition if node.op.add else "update",
        "ROWS": rows,
        "INNER": inner,
        "UPDATES": positions.size,
        "LINES": lines,
        "KNOWS_LAST": knows_last,
    }
    emit.copy(x, node.output, x.type.nbytes)
    if knows_last:
        sizes = {"ROWS": rows, "UPDATES": positions.size}
        emit.launch("last_updates", sizes, [positions, last], blocks=1, threads=1024)
    emit.each("scatter", defines, [positions, updates, last, node.output], lines * inner)


@emits(Search)
def _search(emit: Emitter, node: Node[Search]) -> None:
    wanted, keys = node.inputs
    emit.each("search", {"KEYS": keys.size}, [wanted, keys, *node.outputs], wanted.size)


@emits(NonZero)
def _non_zero(emit: Emitter, node: Node[NonZero]) -> None:
    (x,) = node.inputs
    defines: Defines = {"RANK": x.rank, "SHAPE": x.shape or 1}
    launch_groups(emit, "non_zero", defines, [x, *node.outputs], 1, x.size)
