"""Leaves a range of channels inside a wider image, for readers that can step over the rest."""

from dataclasses import replace
from typing import Any

from nnapi_shim.devices.cpu.passes.convolutions import Join
from nnapi_shim.graph import Graph, Node, Tensor
from nnapi_shim.graph.strides import contiguous_strides
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import Convolution
from nnapi_shim.primitives.region import Region
from nnapi_shim.primitives.storage import StridedCopy

# A narrower part would be mostly gaps in the cache.
_MIN_BYTES = 32


class View(Primitive):
    """(whole) -> its channels from this one on, where they are. Nothing is computed."""

    channel: int


def _takes_strides(node: Node[Any], image: Tensor) -> bool:
    if isinstance(node.op, Join):
        return all(_takes_strides(writer, image) for writer in node.op.prologue)
    if image not in node.inputs:
        return True
    first, *_ = node.op.inner_nodes() if isinstance(node.op, Region) else [node]
    return isinstance(first.op, Convolution) and image not in node.inputs[1:]


def _slices_channels(node: Node[Any]) -> bool:
    if not isinstance(node.op, StridedCopy) or node.output.rank != 4:
        return False
    whole, part = node.inputs[0].shape, node.output.shape
    if whole[:-1] != part[:-1] or node.op.offset + part[-1] > whole[-1]:
        return False
    if part[-1] * node.output.dtype.itemsize < _MIN_BYTES:
        return False
    axes = zip(part, node.op.strides, contiguous_strides(whole), strict=True)
    return all(size == 1 or stride == plain for size, stride, plain in axes)


def view_slices(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Has a split or a slice of channels read where it is."""
    slices: list[Node[Any]] = list(filter(_slices_channels, graph.nodes))
    if not slices:
        return graph
    readers, outputs = graph.consumers(), set(graph.outputs)
    views = {
        node: replace(node, op=View(node.op.offset))
        for node in slices
        if node.output not in outputs
        and all(_takes_strides(reader, node.output) for reader in readers[node.output])
    }
    return replace(graph, nodes=tuple(views.get(node, node) for node in graph.nodes))
