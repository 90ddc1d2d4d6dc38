"""The passes that only this device's kernels make possible. None changes a result."""

from dataclasses import dataclass, replace
from typing import Any

from nnapi_shim._enums import BinaryFunction
from nnapi_shim._ffi import ffi
from nnapi_shim.graph import Graph, Node, Tensor
from nnapi_shim.graph.canonical import Primitive, Window
from nnapi_shim.graph.canonical.convolution import Conv, DepthwiseConv
from nnapi_shim.graph.canonical.elementwise import Binary
from nnapi_shim.graph.canonical.movement import Pad
from nnapi_shim.graph.canonical.storage import Reshape
from nnapi_shim.graph.rewrite import fuse_pairs

_MAX_I8_TAPS: int = ffi.integer_const("NK_MAX_DEPTHWISE_I8_TAPS")


@dataclass(frozen=True)
class Chain(Primitive):
    """Convolutions that each read the one before, perhaps followed by an addition.

    Several layers are a Conv, a DepthwiseConv and a pointwise Conv, less the first or the last.
    The node reads what its layers read, then the residual. Its output may be reshaped.
    """

    layers: tuple[Node[Any], ...]
    addition: Binary | None = None

    def __repr__(self) -> str:
        return f"Chain{(*(layer.op for layer in self.layers), self.addition)}"


def chain_of(node: Node[Any]) -> Chain | None:
    if isinstance(node.op, Conv | DepthwiseConv):
        return Chain((node,))
    return node.op if isinstance(node.op, Chain) else None


def suits_depthwise_kernel(node: Node[Any]) -> bool:
    """Other depthwise filters run as grouped convolutions."""
    if not isinstance(node.op, DepthwiseConv) or node.inputs[0].shape[-1] == 1:
        return False
    return node.output.type.is_float or node.op.rows.size * node.op.columns.size <= _MAX_I8_TAPS


def _is_plain_conv(node: Node[Any]) -> bool:
    return isinstance(node.op, Conv) and node.op.groups == 1


def _chained(chain: Chain, producer: Node[Any], consumer: Node[Any]) -> Node[Chain] | None:
    if consumer.inputs[0] is not producer.output:
        return None
    inputs = producer.inputs + consumer.inputs[1:]
    return Node(Chain((*chain.layers, consumer)), inputs, consumer.outputs)


def fuse_expansions(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Chains a convolution to the depthwise one that reads it."""

    def fuse(producer: Node[Any], consumer: Node[Any]) -> Node[Any] | None:
        if not (_is_plain_conv(producer) and suits_depthwise_kernel(consumer)):
            return None
        keeps_channels = consumer.output.shape[-1] == producer.output.shape[-1]
        return _chained(Chain((producer,)), producer, consumer) if keeps_channels else None

    return fuse_pairs(graph, fuse)


def fuse_projections(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Chains a depthwise convolution to the pointwise one that reads it."""

    def fuse(producer: Node[Any], consumer: Node[Any]) -> Node[Any] | None:
        chain = chain_of(producer)
        if chain is None or not suits_depthwise_kernel(chain.layers[-1]):
            return None
        pointwise = _is_plain_conv(consumer) and consumer.op.rows == consumer.op.columns == Window()
        return _chained(chain, producer, consumer) if pointwise else None

    return fuse_pairs(graph, fuse)


def fuse_residuals(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Adds a tensor of the same shape in a convolution's epilogue, even past a Reshape."""

    def fuse(producer: Node[Any], consumer: Node[Any]) -> Node[Any] | None:
        chain, result = chain_of(producer), producer.output
        if chain is None or chain.addition is not None:
            return None
        if isinstance(consumer.op, Reshape):
            same = consumer.output.type.with_shape(result.shape) == result.type
            return Node(chain, producer.inputs, consumer.outputs) if same else None
        if not isinstance(consumer.op, Binary) or consumer.op.function != BinaryFunction.ADD:
            return None
        (residual,) = (tensor for tensor in consumer.inputs if tensor is not result)
        if residual.shape != result.shape or not (result.type.is_float or result.type.is_quantized):
            return None
        chain = replace(chain, addition=consumer.op)
        return Node(chain, (*producer.inputs, residual), consumer.outputs)

    return fuse_pairs(graph, fuse)


def skip_residual_padding(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Reads a float32 residual from before the Pad that widens it with channels of zeros."""

    def fuse(pad: Node[Any], consumer: Node[Any]) -> Node[Any] | None:
        chain = consumer.op
        if not (isinstance(pad.op, Pad) and isinstance(chain, Chain) and chain.addition):
            return None
        narrow, fill = pad.inputs
        wide: Tensor = pad.output
        if consumer.inputs[-1] is not wide or wide.shape != chain.layers[-1].output.shape:
            return None
        if not (wide.type.is_float and fill.omitted) or any(pad.op.before + pad.op.after[:-1]):
            return None
        return Node(chain, (*consumer.inputs[:-1], narrow), consumer.outputs)

    return fuse_pairs(graph, fuse)


# Expansions come first: their results are the widest, and cost the most to store.
PASSES = (fuse_expansions, fuse_projections, fuse_residuals, skip_residual_padding)


def fuse(graph: Graph[Primitive]) -> Graph[Primitive]:
    for rewrite in PASSES:
        graph = rewrite(graph)
    return graph
