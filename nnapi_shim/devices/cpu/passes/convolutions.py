"""Regions around convolutions: what a GEMM's own epilogue takes, depthwise blocks, and joins."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from nnapi_shim._enums import Activation, BinaryFunction, UnaryFunction
from nnapi_shim._ffi import ffi
from nnapi_shim.graph import Graph, Node, Tensor, TensorType
from nnapi_shim.graph.rewrite import fuse_pairs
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
from nnapi_shim.primitives.region import Nodes, Region
from nnapi_shim.primitives.storage import Reshape

_MAX_I8_TAPS: int = ffi.integer_const("NK_MAX_DEPTHWISE_I8_TAPS")


class Addition(NamedTuple):
    residual: Tensor  # It may lack the last channels, which are then zero.
    output: TensorType
    clamp: Clamp


class Stage(NamedTuple):
    """A convolution or dense layer, and what its kernel then does, in this order, for `result`."""

    node: Node[Any]
    result: Tensor
    addition: Addition | None = None
    activation: Activation = Activation.NONE
    slopes: Tensor | None = None


class Join(Region):
    """Its anchor is a Concat of channels. Each node of its prologue writes a part in place."""


def _applies(node: Node[Any], function: BinaryFunction | UnaryFunction) -> bool:
    return isinstance(node.op, Binary | Unary) and node.op.function is function


def _only_reshapes(node: Node[Any]) -> bool:
    x, y = node.inputs[0], node.output
    return isinstance(node.op, Reshape) and y.type.with_shape(x.shape) == x.type


class _Matcher:
    """Takes the stages out of a region's nodes."""

    def __init__(self, nodes: Nodes) -> None:
        self.rest = list(nodes)

    def _readers(self, x: Tensor) -> list[Node[Any]]:
        return [node for node in self.rest for each in node.inputs if each is x]

    def _producer(self, x: Tensor) -> Node[Any] | None:
        return next((node for node in self.rest if node.output is x), None)

    def _take(self, *nodes: Node[Any]) -> Tensor:
        self.rest = [node for node in self.rest if node not in nodes]
        return nodes[-1].output

    def stage(self, node: Node[Any]) -> Stage:
        stage = Stage(node, self._take(node))
        while len(readers := self._readers(stage.result)) == 1 and _only_reshapes(readers[0]):
            stage = stage._replace(result=self._take(readers[0]))
        return self._activated(self._added(stage))

    def _added(self, stage: Stage) -> Stage:
        x, readers = stage.result, self._readers(stage.result)
        if len(readers) != 1 or not _applies(add := readers[0], BinaryFunction.ADD):
            return stage
        (residual,) = (tensor for tensor in add.inputs if tensor is not x)
        if not residual.size == x.size == add.output.size:
            return stage
        sources = []
        while (source := self._producer(residual)) and len(self._readers(residual)) == 1:
            pads = isinstance(source.op, Pad) and residual.shape == stage.node.output.shape
            if not (pads or _only_reshapes(source)):
                break
            sources.append(source)
            residual = source.inputs[0]
        if source or not (x.type.is_float or x.type.is_quantized):
            return stage
        addition = Addition(residual, add.output.type, add.op.clamp)
        return stage._replace(result=self._take(*sources, add), addition=addition)

    def _activated(self, stage: Stage) -> Stage:
        x, readers = stage.result, self._readers(stage.result)
        if not x.type.is_float:
            return stage
        match readers:
            case [gate, product] if product.op == Binary(BinaryFunction.MUL):
                gates = self._readers(gate.output) == [product]
                if gates and _applies(gate, UnaryFunction.LOGISTIC):
                    return stage._replace(result=self._take(*readers), activation=Activation.SWISH)
            case [node] if _applies(node, UnaryFunction.HARD_SWISH):
                return stage._replace(result=self._take(node), activation=Activation.HARD_SWISH)
            case [node] if node.op == Binary(BinaryFunction.PRELU):
                if is_dynamic_range(stage.node):  # Its scales take the place of the slopes.
                    return stage
                slopes, channels = node.inputs[1], stage.node.output.shape[-1]
                by_channel = slopes.shape[-1:] == x.shape[-1:] == (channels,) == (slopes.size,)
                if slopes.is_constant and (by_channel or slopes.size == 1):
                    stage = stage._replace(activation=Activation.PRELU, slopes=slopes)
                    return stage._replace(result=self._take(node))
        return stage


def _is_layer(node: Node[Any]) -> bool:
    return isinstance(node.op, Convolution) or is_dense(node)


def _nodes_of(node: Node[Any]) -> Nodes:
    return node.op.inner_nodes() if type(node.op) is Region else (node,)


def stages_of(node: Node[Any]) -> tuple[list[Stage], list[Node[Any]]]:
    """The stages of a node or region, and the nodes that are left for after the last.

    Several are a Conv, a DepthwiseConv and a pointwise Conv, perhaps less the first or the last.
    """
    matcher = _Matcher(nodes := _nodes_of(node))
    return [matcher.stage(n) for n in nodes if _is_layer(n)], matcher.rest


def _convolutions(node: Node[Any]) -> list[Node[Any]]:
    return [each for each in _nodes_of(node) if isinstance(each.op, Convolution)]


def _is_all_in_kernels(node: Node[Any]) -> bool:
    """Whether it is convolutions, and its result is the image that the last one's kernel writes."""
    stages, rest = stages_of(node)
    return bool(stages) and not rest and node.output.shape == stages[-1].node.output.shape


def suits_depthwise_kernel(node: Node[Any]) -> bool:
    """Other depthwise filters run as grouped convolutions."""
    if not isinstance(node.op, DepthwiseConv) or node.inputs[0].shape[-1] == 1:
        return False
    return node.output.type.is_float or node.op.rows.size * node.op.columns.size <= _MAX_I8_TAPS


def _is_plain_conv(node: Node[Any]) -> bool:
    return isinstance(node.op, Conv) and node.op.groups == 1


def _fuse_blocks(
    graph: Graph[Primitive], may_follow: Callable[[Node[Any], Node[Any]], bool]
) -> Graph[Primitive]:
    """Joins the region of one convolution to that before it. The depthwise one is the anchor."""

    def fuse(producer: Node[Any], consumer: Node[Any]) -> Node[Any] | None:
        first, second = _convolutions(producer), _convolutions(consumer)
        if not first or len(second) != 1 or second[0].inputs[0] is not producer.output:
            return None
        if not may_follow(first[-1], second[0]) or not _is_all_in_kernels(producer):
            return None
        if stages_of(producer)[0][-1].addition:
            return None
        nodes = _nodes_of(producer) + _nodes_of(consumer)
        at = next(i for i, node in enumerate(nodes) if isinstance(node.op, DepthwiseConv))
        return Region(nodes[:at], nodes[at], nodes[at + 1 :]).as_node()

    return fuse_pairs(graph, fuse)


def fuse_expansions(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Makes a convolution the prologue of the depthwise one that reads it."""

    def may_follow(first: Node[Any], second: Node[Any]) -> bool:
        keeps_channels = second.output.shape[-1] == first.output.shape[-1]
        return _is_plain_conv(first) and suits_depthwise_kernel(second) and keeps_channels

    return _fuse_blocks(graph, may_follow)


def fuse_projections(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Makes a pointwise convolution the epilogue of the depthwise one that it reads."""

    def may_follow(first: Node[Any], second: Node[Any]) -> bool:
        pointwise = _is_plain_conv(second) and second.op.rows == second.op.columns == Window()
        return suits_depthwise_kernel(first) and pointwise

    return _fuse_blocks(graph, may_follow)


def fuse_concatenations(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Has a convolution write straight into the Concat of channels that alone reads it."""

    def fuse(producer: Node[Any], consumer: Node[Any]) -> Node[Any] | None:
        join = consumer.op
        if join == Concat(axis=3) and consumer.output.rank == 4:
            join = Join((), consumer, ())
        if not isinstance(join, Join) or join.anchor is None:
            return None
        if producer.output not in join.anchor.inputs or not _is_all_in_kernels(producer):
            return None
        return Join((*join.prologue, producer), join.anchor, ()).as_node()

    return fuse_pairs(graph, fuse)
