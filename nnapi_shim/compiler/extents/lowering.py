"""Lowers a graph that is laid out for bounds: pads its ports, and fills padding that is read."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from nnapi_shim._enums import BinaryFunction, OperationCode
from nnapi_shim._record import NamedTuple
from nnapi_shim.compiler.extents.algebra import lone_extent
from nnapi_shim.compiler.extents.analysis import Analysis
from nnapi_shim.compiler.extents.buckets import is_fine, needs_exact, needs_fine
from nnapi_shim.compiler.extents.site import Fill, Site, limit_waste
from nnapi_shim.compiler.extents.values import compute_size, compute_sizes
from nnapi_shim.compiler.lowering.builder import Builder
from nnapi_shim.compiler.lowering.compose import binary, select
from nnapi_shim.compiler.lowering.driver import lower, lower_call
from nnapi_shim.compiler.lowering.indexing import gather
from nnapi_shim.graph import Graph, Node, Tensor, TensorType
from nnapi_shim.graph.extents import Extent, Product, Size, Sizes, extents_of, factors_of
from nnapi_shim.numerics.quantization import store
from nnapi_shim.ops import Call
from nnapi_shim.ops.defs.windows import TO_NHWC
from nnapi_shim.passes import optimize
from nnapi_shim.passes.attention import raise_attention
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import MatMul
from nnapi_shim.primitives.movement import Pad
from nnapi_shim.primitives.padding import AddPadding, DropPadding, FillPadding, SetExtent, Truncate
from nnapi_shim.primitives.recurrent import Lstm, Rnn
from nnapi_shim.primitives.storage import Reshape

_SOFTMAXES = (OperationCode.SOFTMAX, OperationCode.LOG_SOFTMAX)
# A GPU takes some tenths of a millisecond for either, and seconds to compile for another bound.
_CHEAP_MACS, _CHEAP_BYTES = 10**10, 10**9


class Bounded(NamedTuple):
    graph: Graph[Primitive]  # Any outputs after the model's own have no place.
    sizes: dict[Tensor, Sizes]  # Of its ports that extents decide, and of other such tensors.


def _scalar(value: float, like: TensorType) -> Tensor:
    """The nearest that the type can hold."""
    if like.dtype.kind in "iu" and not like.is_quantized:
        limits = np.iinfo(like.dtype)
        stored = np.array(min(max(value, limits.min), limits.max), like.dtype)
    else:
        with np.errstate(all="ignore"):
            stored = store(np.array(value, np.float32), like)
    return Tensor(like.with_shape(()), stored)


def _within(b: Builder, indices: Tensor, limits: Sizes) -> Tensor:
    """An index beyond an extent becomes one that every kernel refuses."""
    ends = compute_sizes(b, np.array(limits, object), indices.type.with_shape((len(limits),)))
    is_inside = binary(b, BinaryFunction.LESS, indices, ends)
    return b.reshape(select(b, is_inside, indices, _scalar(-1, indices.type)), indices.shape)


def _aligned_to_end(b: Builder, x: Tensor, axis: int, size: Size) -> Tensor:
    from_end = Tensor.of(np.arange(-x.shape[axis], 0, dtype=np.int32))
    indices = binary(b, BinaryFunction.ADD, from_end, compute_size(b, size, from_end.type))
    return gather(b, x, binary(b, BinaryFunction.MAXIMUM, indices, 0), axis)


def _may_be_operand(nodes: Sequence[Node[Primitive]], result: Sizes, site: Site) -> bool:
    """A slice may be all of its input at the bounds, and yet must not pass its padding on to it."""
    is_new = all(factors_of(*sizes) != factors_of(*result) for sizes in site.open_sizes.values())
    return is_new and all(isinstance(node.op, Reshape) for node in nodes)


class _Lowering:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self.sizes: dict[Tensor, Sizes] = {}
        self.counts: list[Tensor] = []  # Become further outputs, so that their nodes are kept.
        self.rooms: set[Tensor] = set()  # The results of Pads that only add padding.
        # Later readers take the filled tensor, so that it can be filled in place.
        self._filled: dict[Tensor, Tensor] = {}
        self._reshaped: dict[Tensor, Tensor] = {}  # The inputs of Reshapes, by their outputs.

    def __call__(self, b: Builder, call: Call) -> Tensor | Sequence[Tensor]:
        source, node = b.source_node, call.node
        if (site := self._analysis.sites.get(source)) is None:
            return lower_call(b, call)
        working = dict(zip(source.inputs, node.inputs, strict=True))
        self.sizes.update((working[x], sizes) for x, sizes in site.open_sizes.items())
        latest = {x: self._latest(working[x]) for x in source.inputs}
        for x, values in site.computed.items():
            latest[x] = compute_sizes(b, values, working[x].type)
        for x, limits in site.limits.items():
            latest[x] = _within(b, latest[x], limits)
        for x, axis, size in site.alignments:
            latest[x] = _aligned_to_end(b, latest[x], axis, size)
        for fill in site.fills:
            latest[fill.operand] = self._fill(b, latest[fill.operand], fill, site)
        call = Call(replace(node, inputs=tuple(map(latest.__getitem__, source.inputs))))
        first = len(b.nodes)
        results = (site.lowering or lower_call)(b, call)
        results = results if isinstance(results, Sequence) else [results]
        finished = []
        for y, result, like in zip(source.outputs, results, node.outputs, strict=False):
            finished.append(b.convert(b.reshape(result, like.shape), like.type))
            if sizes := self._analysis.sizes.get(y, ()):
                if _may_be_operand(b.nodes[first:], sizes, site):
                    finished[-1] = b.add(Truncate(factors_of(*sizes)), [finished[-1]])
                self.sizes[finished[-1]] = sizes
        if source.op.code == OperationCode.CONCATENATION:
            self.rooms.update(n.output for n in b.nodes[first:] if isinstance(n.op, Pad))
        if site.steps is not None:
            self._limit_steps(b, first, site)
        if site.count is not None:
            y, extent, _ = site.count
            self.counts.append(b.add(SetExtent(extent), [finished[source.outputs.index(y)]]))
        self._note_inner_sizes(Graph(tuple(b.nodes[first:]), (), tuple(finished)))
        return finished

    def _limit_steps(self, b: Builder, first: int, site: Site) -> None:
        for i, node in enumerate(b.nodes[first:], first):
            if isinstance(node.op, Rnn | Lstm):
                b.nodes[i] = replace(node, op=replace(node.op, steps=site.steps))
                self.sizes[node.inputs[0]] = site.open_sizes[site.call.input]

    def _note_inner_sizes(self, lowered: Graph[Primitive]) -> None:
        """What one operation computes for the padding of its result is padding too."""
        inner, readers = lowered.producers(), lowered.sole_consumers()
        for node in reversed(lowered.nodes):
            if isinstance(node.op, Reshape):
                self._reshaped[node.output] = node.inputs[0]
            for x in (node.inputs[k] for k in node.op.aligned_inputs(node)):
                if x in inner and x in readers and node.outputs[0] in self.sizes:
                    self.sizes[x] = self.sizes[node.outputs[0]]

    def _latest(self, x: Tensor) -> Tensor:
        while x in self._filled:
            x = self._filled[x]
        return x

    def _fill(self, b: Builder, x: Tensor, fill: Fill, site: Site) -> Tensor:
        """An image is filled with its channels last, so that its transpositions still cancel."""
        sizes, nchw = self._analysis.sizes[fill.operand], bool(vars(site.call).get("nchw"))
        y = b.to_nhwc(x, nchw)
        if site.node.op.code in _SOFTMAXES:  # No integer is low enough.
            y = b.real(y)
        axes = TO_NHWC if nchw else range(x.rank)
        factors = [(axis, n) for axis in axes for n in factors_of(sizes[axis])]
        for position, (axis, factor) in enumerate(factors):
            if axis in fill.axes and isinstance(factor, Extent):
                op = FillPadding(tuple(n for _, n in factors), position)
                y = b.add(op, [y, _scalar(fill.value, y.type)])
        y = b.from_nhwc(y, nchw)
        same: Tensor | None = x if y.type == x.type and not x.is_constant else None
        while same is not None:
            self._filled[same], same = b.retype(y, same.type), self._reshaped.get(same)
        return y


def _with_padded_ports(
    graph: Graph[Primitive], analysis: Analysis, sizes: dict[Tensor, Sizes]
) -> Graph[Primitive]:
    source, before, after = analysis.graph, [], Builder(lower)
    inputs, outputs = list(graph.inputs), list(graph.outputs)
    for i, (port, x) in enumerate(zip(source.inputs, graph.inputs, strict=True)):
        if found := analysis.sizes.get(port):
            inputs[i] = replace(x)
            sizes[x] = sizes[inputs[i]] = found
            before.append(Node[Primitive](AddPadding(factors_of(*found)), (inputs[i],), (x,)))
    for i, (port, y) in enumerate(zip(source.outputs, graph.outputs, strict=True)):
        if port in analysis.values:
            outputs[i] = compute_sizes(after, analysis.values[port], y.type)
        elif found := analysis.sizes.get(port):
            outputs[i] = after.add(DropPadding(factors_of(*found)), [y])
            sizes[y] = sizes[outputs[i]] = found
    return Graph((*before, *graph.nodes, *after.nodes), tuple(inputs), tuple(outputs))


def _check_unclipped(bounded: Bounded) -> None:
    """For a device that computes all of the padding, and learns the extents before it starts."""
    extents = [n for sizes in bounded.sizes.values() for n in extents_of(*sizes)]
    for node in bounded.graph.nodes:
        if isinstance(node.op, SetExtent):
            raise needs_exact(extents)
        if isinstance(node.op, Rnn | Lstm) and node.op.steps is not None:
            raise needs_exact([node.op.steps])
    works = [node.op.work(node) for node in bounded.graph.nodes if not isinstance(node.op, Reshape)]
    macs = sum(work.float_macs + work.integer_macs for work in works)
    is_costly = macs > _CHEAP_MACS or sum(work.bytes for work in works) > _CHEAP_BYTES
    if is_costly and (coarse := [n for n in extents if not is_fine(n.sizes)]):
        raise needs_fine(coarse)


def _with_room_from_the_start(
    graph: Graph[Primitive], sizes: dict[Tensor, Sizes], rooms: Collection[Tensor]
) -> Graph[Primitive]:
    """An input that is to be appended to is copied just once, into the place of the result."""
    ports, readers = {x: i for i, x in enumerate(graph.inputs)}, graph.sole_consumers()
    inputs, nodes = list(graph.inputs), {node: node for node in graph.nodes}
    for node in graph.nodes:
        pad = readers.get(node.outputs[0]) if isinstance(node.op, AddPadding) else None
        if pad is None or not isinstance(pad.op, Pad) or pad.output not in rooms:
            continue
        own = sizes[node.inputs[0]]
        factors = [
            lone_extent(size).with_room(room) if room and isinstance(size, Product) else size
            for size, room in zip(own, pad.op.after, strict=True)
        ]
        port = inputs[ports[node.inputs[0]]] = replace(node.inputs[0], type=pad.output.type)
        sizes[port] = own
        nodes[pad] = Node(AddPadding(factors_of(*factors)), (port,), pad.outputs, pad.origin)
        del nodes[node]
    return Graph(tuple(nodes.values()), tuple(inputs), graph.outputs)


def lower_bounded(analysis: Analysis, *, is_clipped: bool = True) -> Bounded:
    """Raises TooWideError. A device that does not clip its work raises attention by itself."""
    lowering = _Lowering(analysis)
    graph = lower(analysis.graph, optimized=False, rule=lowering)
    graph = _with_padded_ports(graph, analysis, lowering.sizes)
    graph = optimize(replace(graph, outputs=(*graph.outputs, *lowering.counts)))
    if not is_clipped:
        _check_unclipped(bounded := Bounded(graph, lowering.sizes))
        return bounded
    graph = raise_attention(_with_room_from_the_start(graph, lowering.sizes, lowering.rooms))
    for node in graph.nodes:
        if isinstance(node.op, MatMul) and node.inputs[1].rank > 2:
            limit_waste(*lowering.sizes.get(node.output, ()))
    return Bounded(graph, lowering.sizes)
