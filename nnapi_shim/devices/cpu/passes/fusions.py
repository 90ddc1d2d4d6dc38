"""The passes that join convolutions to each other and to their neighbours."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from nnapi_shim._enums import Activation, BinaryFunction, UnaryFunction
from nnapi_shim._ffi import ffi
from nnapi_shim.devices.cpu.passes.attention import Attention
from nnapi_shim.graph import Graph, Node, Origin, Tensor, TensorType
from nnapi_shim.graph.rewrite import fuse_pairs, remove_dead_nodes
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives import Primitive, Window
from nnapi_shim.primitives.convolution import (
    Conv,
    Convolution,
    DepthwiseConv,
    is_dense,
    is_dynamic_range,
)
from nnapi_shim.primitives.elementwise import Binary, Unary
from nnapi_shim.primitives.movement import Concat, Pad
from nnapi_shim.primitives.storage import Reshape

_MAX_I8_TAPS: int = ffi.integer_const("NK_MAX_DEPTHWISE_I8_TAPS")


class Addition(NamedTuple):
    residual: Tensor
    output: TensorType
    clamp: Clamp


class Link(NamedTuple):
    """A convolution, and what its epilogue goes on to do, in this order."""

    node: Node[Any]
    addition: Addition | None = None
    activation: Activation = Activation.NONE
    slopes: Tensor | None = None


class Chain(Primitive):
    """Convolutions that each read the one before. The last one's result may be reshaped.

    Several are a Conv, a DepthwiseConv and a pointwise Conv, perhaps less the first or the last,
    and only the last has an addition. The node's inputs are all that they read from outside.
    """

    links: tuple[Link, ...]

    def __repr__(self) -> str:
        return f"Chain({', '.join(str(link.node.op) for link in self.links)})"

    @property
    def last(self) -> Link:
        return self.links[-1]

    def ending(self, **changes: Any) -> Chain:
        return Chain((*self.links[:-1], self.last._replace(**changes)))

    def inner_nodes(self) -> Sequence[Node[Primitive]]:
        return [link.node for link in self.links]


class Join(Primitive):
    """A Concat of channels, with the convolutions that write their parts of it in place."""

    parts: tuple[Tensor, ...]
    writers: tuple[Node[Any], ...] = ()

    def __repr__(self) -> str:
        return f"Join({', '.join(str(writer.op) for writer in self.writers)})"

    def inner_nodes(self) -> Sequence[Node[Primitive]]:
        return self.writers


class _Swish(Primitive):
    """(x) -> x * logistic(x), on its way into the epilogue that gives x."""


def chain_of(node: Node[Any]) -> Chain | None:
    if isinstance(node.op, Conv | DepthwiseConv) or is_dense(node):
        return Chain((Link(node),))
    return node.op if isinstance(node.op, Chain) else None


def fused_nodes(node: Node[Any]) -> list[Node[Any]]:
    """The nodes that a fused node stands for. Any other stands for itself."""
    if isinstance(node.op, Attention):
        return list(node.op.parts)
    if isinstance(node.op, Join):
        return [each for writer in node.op.writers for each in fused_nodes(writer)]
    return [link.node for link in node.op.links] if isinstance(node.op, Chain) else [node]


def suits_depthwise_kernel(node: Node[Any]) -> bool:
    """Other depthwise filters run as grouped convolutions."""
    if not isinstance(node.op, DepthwiseConv) or node.inputs[0].shape[-1] == 1:
        return False
    return node.output.type.is_float or node.op.rows.size * node.op.columns.size <= _MAX_I8_TAPS


def _is_plain_conv(node: Node[Any]) -> bool:
    return isinstance(node.op, Conv) and node.op.groups == 1


def _applies(node: Node[Any], function: BinaryFunction | UnaryFunction) -> bool:
    return isinstance(node.op, Binary | Unary) and node.op.function is function


def _fuse_chains(
    graph: Graph[Primitive], may_follow: Callable[[Node[Any], Node[Any]], bool]
) -> Graph[Primitive]:
    """Appends a lone convolution to a chain, if it may follow the last layer of that."""

    def fuse(producer: Node[Any], consumer: Node[Any]) -> Node[Any] | None:
        first, second = chain_of(producer), chain_of(consumer)
        if first is None or second is None or consumer.inputs[0] is not producer.output:
            return None
        if len(second.links) > 1 or not may_follow(first.last.node, second.last.node):
            return None
        inputs = producer.inputs + consumer.inputs[1:]
        return Node(Chain(first.links + second.links), inputs, consumer.outputs)

    return fuse_pairs(graph, fuse)


def fuse_expansions(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Chains a convolution to the depthwise one that reads it."""

    def may_follow(first: Node[Any], second: Node[Any]) -> bool:
        keeps_channels = second.output.shape[-1] == first.output.shape[-1]
        return _is_plain_conv(first) and suits_depthwise_kernel(second) and keeps_channels

    return _fuse_chains(graph, may_follow)


def fuse_projections(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Chains a depthwise convolution to the pointwise one that reads it."""

    def may_follow(first: Node[Any], second: Node[Any]) -> bool:
        pointwise = _is_plain_conv(second) and second.op.rows == second.op.columns == Window()
        return suits_depthwise_kernel(first) and pointwise

    return _fuse_chains(graph, may_follow)


def find_swishes(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Makes one node of a convolution's two readers, the LOGISTIC and the MUL of a swish."""
    readers, sole_readers, outputs = graph.consumers(), graph.sole_consumers(), set(graph.outputs)
    replacements: dict[Node[Any], Node[Any]] = {}
    for x in (node.output for node in graph.nodes if chain_of(node)):
        if len(readers[x]) != 2 or x in outputs or not x.type.is_float:
            continue
        gate, product = readers[x]
        gates = _applies(gate, UnaryFunction.LOGISTIC) and sole_readers.get(gate.output) is product
        if gates and product.op == Binary(BinaryFunction.MUL):
            origin = Origin.union([gate.origin, product.origin])
            replacements[product] = Node(_Swish(), (x,), product.outputs, origin)
    nodes = tuple(replacements.get(node, node) for node in graph.nodes)
    return remove_dead_nodes(replace(graph, nodes=nodes)) if replacements else graph


def fuse_activations(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Has a float32 convolution's epilogue apply a swish, HARD_SWISH or a PRELU by channel."""

    def fuse(producer: Node[Any], consumer: Node[Any]) -> Node[Any] | None:
        chain, x = chain_of(producer), producer.output
        if chain is None or chain.last.activation or not x.type.is_float:
            return None
        if isinstance(consumer.op, _Swish):
            chain = chain.ending(activation=Activation.SWISH)
        elif _applies(consumer, UnaryFunction.HARD_SWISH):
            chain = chain.ending(activation=Activation.HARD_SWISH)
        elif consumer.op == Binary(BinaryFunction.PRELU) and not is_dynamic_range(chain.last.node):
            slopes, channels = consumer.inputs[1], chain.last.node.output.shape[-1]
            by_channel = slopes.shape[-1:] == x.shape[-1:] == (channels,) == (slopes.size,)
            if not slopes.is_constant or not (by_channel or slopes.size == 1):
                return None
            chain = chain.ending(activation=Activation.PRELU, slopes=slopes)
        else:
            return None
        return Node(chain, producer.inputs, consumer.outputs)

    return fuse_pairs(graph, fuse)


def fuse_residuals(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Adds a tensor of the same shape in a convolution's epilogue, even past a Reshape."""

    def fuse(producer: Node[Any], consumer: Node[Any]) -> Node[Any] | None:
        chain, result = chain_of(producer), producer.output
        if chain is None or chain.last.addition or chain.last.activation:
            return None
        if isinstance(consumer.op, Reshape):
            same = consumer.output.type.with_shape(result.shape) == result.type
            return Node(chain, producer.inputs, consumer.outputs) if same else None
        if not _applies(consumer, BinaryFunction.ADD):
            return None
        (residual,) = (tensor for tensor in consumer.inputs if tensor is not result)
        is_aligned = residual.size == result.size == consumer.output.size
        if not is_aligned or not (result.type.is_float or result.type.is_quantized):
            return None
        addition = Addition(residual, consumer.output.type, consumer.op.clamp)
        return Node(chain.ending(addition=addition), (*producer.inputs, residual), consumer.outputs)

    return fuse_pairs(graph, fuse)


def skip_residual_padding(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Reads a float32 residual from before the Pad that widens it with channels of zeros."""

    def fuse(pad: Node[Any], consumer: Node[Any]) -> Node[Any] | None:
        chain = consumer.op
        if not (isinstance(pad.op, Pad) and isinstance(chain, Chain) and chain.last.addition):
            return None
        (narrow, fill), wide, addition = pad.inputs, pad.output, chain.last.addition
        if addition.residual is not wide or wide.shape != chain.last.node.output.shape:
            return None
        if not (wide.type.is_float and fill.omitted) or any(pad.op.before + pad.op.after[:-1]):
            return None
        chain = chain.ending(addition=addition._replace(residual=narrow))
        return Node(chain, (*consumer.inputs[:-1], narrow), consumer.outputs)

    return fuse_pairs(graph, fuse)


def fuse_concatenations(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Has a convolution write straight into the Concat of channels that alone reads it."""

    def fuse(producer: Node[Any], consumer: Node[Any]) -> Node[Any] | None:
        join, part = consumer.op, producer.output
        if join == Concat(axis=3) and consumer.output.rank == 4:
            join = Join(consumer.inputs)
        if not isinstance(producer.op, Convolution | Chain) or not isinstance(join, Join):
            return None
        if part not in join.parts or part.shape != fused_nodes(producer)[-1].output.shape:
            return None
        inputs = (*(x for x in consumer.inputs if x is not part), *producer.inputs)
        return Node(Join(join.parts, (*join.writers, producer)), inputs, consumer.outputs)

    return fuse_pairs(graph, fuse)
