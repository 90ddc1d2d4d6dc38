"""Addressing elements by data."""

import math

from nnapi_shim._enums import ScatterMode
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.devices.emitting import Args
from nnapi_shim.graph import Node
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.indexing import (
    Gather,
    NonZero,
    RavelIndex,
    ReversedPrefixes,
    Scatter,
    Search,
    TopK,
)

_ADDITIONS = {"f": ScatterMode.ADD_FLOAT, "b": ScatterMode.OR}
_HEAP_ENTRY_BYTES = 16


@emits(Gather)
def _gather(emit: Emitter, node: Node[Gather]) -> Tileable:
    x, indices = node.inputs
    batches, outer, count, inner = node.output.shape
    size = inner * x.dtype.itemsize
    layout = params(
        "nk_gather_params",
        outer=outer,
        size=x.shape[2],
        count=count,
        slice=size,
        index_size=indices.dtype.itemsize,
        missing=-1 if node.op.missing is None else node.op.missing,
    )
    args: Args = [emit.table(x), indices, node.output]
    work = emit.call("gather", layout, args, batches * outer * count, size, 2 / size + 1 / 16)
    return work.clipped(emit.share(node.output))


@emits(Scatter)
def _scatter(emit: Emitter, node: Node[Scatter]) -> Tileable:
    x, positions, updates = node.inputs
    count, inner = updates.shape
    addition = _ADDITIONS.get(x.dtype.kind, ScatterMode.ADD_INTEGER)
    mode = addition if node.op.add else ScatterMode.REPLACE
    layout = params(
        "nk_scatter_params", count=count, slice=inner, element_size=x.dtype.itemsize, mode=mode
    )
    return emit.call("scatter", layout, [positions, updates, node.output], 1, inner, count / 4)


@emits(RavelIndex)
def _ravel_index(emit: Emitter, node: Node[RavelIndex]) -> Tileable:
    (coordinates,) = node.inputs
    rows, rank = coordinates.shape
    size = coordinates.dtype.itemsize
    layout = params("nk_locate_params", rank=rank, index_size=size, **vars(node.op))
    return emit.call("locate", layout, [coordinates, node.output], rows, 1, 3 * rank)


@emits(Search)
def _search(emit: Emitter, node: Node[Search]) -> Tileable:
    wanted, keys = node.inputs
    layout = params("nk_sequence_params", size=keys.size)
    cycles = 8 * keys.size.bit_length()
    return emit.call("search", layout, [wanted, keys, *node.outputs], wanted.size, 1, cycles)


@emits(ReversedPrefixes)
def _reversed_prefixes(emit: Emitter, node: Node[ReversedPrefixes]) -> Tileable:
    (lengths,), (rows, size) = node.inputs, node.output.shape
    layout = params("nk_sequence_params", size=size, index_size=lengths.dtype.itemsize)
    return emit.call("reversed_prefixes", layout, [lengths, node.output], rows, 1, size)


@emits(NonZero)
def _non_zero(emit: Emitter, node: Node[NonZero]) -> Tileable:
    (x,) = node.inputs
    layout = params("nk_non_zero_params", size=x.size, rank=x.rank, shape=x.shape)
    return emit.call("non_zero", layout, [x, *node.outputs])


@emits(TopK)
def _top_k(emit: Emitter, node: Node[TopK]) -> Tileable:
    (x,), (rows, k) = node.inputs, node.output.shape
    size = x.shape[1]
    layout = params("nk_top_k_params", size=size, k=k, element_size=x.dtype.itemsize)
    args: Args = [x, emit.scratch(k * _HEAP_ENTRY_BYTES), node.output]
    kernel = "top_k_f32" if x.type.is_float else "top_k_integer"
    return emit.call(kernel, layout, args, rows, 1, 3 * size + 20 * k * math.log2(k + 1))
