"""What the CPU runs as one region: the policy that it gives the shared fuser."""

from collections.abc import Collection, Sequence
from typing import Any

from nnapi_shim.graph import Graph, Node, Tensor
from nnapi_shim.graph.strides import merge_axes
from nnapi_shim.passes.fusion import Policy, fuse_regions
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import (
    Conv,
    Convolution,
    DepthwiseConv,
    MatMul,
    TransposedDepthwiseConv,
)
from nnapi_shim.primitives.elementwise import Lut
from nnapi_shim.primitives.fixed_point import RescaleSums
from nnapi_shim.primitives.movement import Concat, Pad
from nnapi_shim.primitives.reduction import Norm, Reduce, Softmax
from nnapi_shim.primitives.region import Nodes, Region
from nnapi_shim.primitives.storage import Reshape, StridedCopy

MAX_NODES = 48
_MAX_INPUTS = 24  # Distinct ones. A kernel has 32 arguments.
_MAX_PARTS = 4  # Of a Concat. The instructions are repeated for each.
_MIN_RUN_BYTES = 32  # Of a slice or a part. Shorter runs are better copied by themselves.
_MAX_RAGGED_ROWS = 64  # Of a part under two vectors wide. With more, idle lanes outweigh a copy.
_MAX_ROW_LENGTH = 8192  # A thread takes whole rows, so longer ones may be too few to share out.


def computes(node: Node[Any]) -> bool:
    """Whether the kernel `map` has instructions for the node. RescaleSums has its own kernel."""
    return node.op.is_elementwise and not isinstance(node.op, Reshape | RescaleSums)


def row_length(node: Node[Any]) -> int:
    """Of a node that works on each row of its first input by itself, or else 0."""
    if isinstance(node.op, Softmax | Norm):
        return node.inputs[1].size if isinstance(node.op, Norm) else node.output.shape[-1]
    is_of_rows = isinstance(node.op, Reduce) and node.inputs[0].shape[2] == 1
    return node.inputs[0].shape[1] if is_of_rows else 0


def _is_view(node: Node[Any]) -> bool:
    """Whether the result can be read from the input, in long enough runs."""
    if isinstance(node.op, Reshape):
        return node.inputs[0].size == node.output.size
    if not isinstance(node.op, StridedCopy):
        return False
    axes = merge_axes(node.output.shape, node.op.strides)
    if not axes or any(stride <= 0 for _, stride in axes):
        return False
    return axes[-1][1] == 1 and axes[-1][0] * node.output.dtype.itemsize >= _MIN_RUN_BYTES


def _adds_zero_channels(node: Node[Any]) -> bool:
    """A GEMM's epilogue takes a residual with fewer channels."""
    if not isinstance(node.op, Pad) or any(node.op.before + node.op.after[:-1]):
        return False
    return node.output.type.is_float and node.inputs[1].omitted


class _Policy(Policy):
    def __init__(self, graph: Graph[Primitive]) -> None:
        # Convolutions do better to write such tensors straight into a Concat.
        self._convolved: set[Tensor] = set()
        for node in graph.nodes:
            follows = node.op.is_elementwise and not self._convolved.isdisjoint(node.inputs)
            if follows or isinstance(node.op, Convolution):
                self._convolved.add(node.output)

    def _joins_equal_parts(self, node: Node[Any]) -> bool:
        if not isinstance(node.op, Concat) or node.op.axis != node.output.rank - 1:
            return False
        parts, width = node.inputs, node.inputs[0].shape[-1]
        run = width * node.output.dtype.itemsize
        is_ragged = run % _MIN_RUN_BYTES and run < 2 * _MIN_RUN_BYTES
        if is_ragged and parts[0].size > _MAX_RAGGED_ROWS * width:
            return False
        fits = len(parts) <= _MAX_PARTS and run >= _MIN_RUN_BYTES
        return fits and all(x.shape[-1] == width and x not in self._convolved for x in parts)

    def inlines(self, node: Node[Any]) -> bool:
        if computes(node) or _is_view(node):
            return True
        return self._joins_equal_parts(node) or _adds_zero_channels(node)

    def inlines_through(self, node: Node[Any], readers: Sequence[Node[Any]]) -> bool:
        """A view costs nothing. Anything else must still be computed just once for an element."""
        if any(isinstance(reader.op, Lut | Pad) for reader in readers):
            return False
        is_part = len(readers) == 1 and isinstance(readers[0].op, Concat)
        return _is_view(node) or (is_part and computes(node))

    def anchors(self, node: Node[Any]) -> bool:
        is_product = isinstance(node.op, Conv | DepthwiseConv | TransposedDepthwiseConv | MatMul)
        return is_product or 0 < row_length(node) <= _MAX_ROW_LENGTH

    def prologue_inputs(self, anchor: Node[Any]) -> Collection[int]:
        return (0,) if row_length(anchor) else ()

    def admits(self, nodes: Nodes) -> bool:
        inputs = {x for node in nodes for x in node.inputs} - {node.output for node in nodes}
        return len(nodes) <= MAX_NODES and len(inputs) <= _MAX_INPUTS

    def repays(self, region: Region) -> bool:
        nodes = region.inner_nodes()
        return len(nodes) > 1 and any(map(computes, nodes))


def fuse_elementwise(graph: Graph[Primitive]) -> Graph[Primitive]:
    return fuse_regions(graph, _Policy(graph))
