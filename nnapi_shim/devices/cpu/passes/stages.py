"""Finds the part of an epilogue that a GEMM or depthwise kernel does: residual and activation."""

from __future__ import annotations

from typing import Any

from nnapi_shim._enums import Activation, BinaryFunction, UnaryFunction
from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Node, Tensor, TensorType
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives.convolution import (
    Convolution,
    is_dense,
    is_dynamic_range,
)
from nnapi_shim.primitives.elementwise import Binary, Unary
from nnapi_shim.primitives.movement import Pad
from nnapi_shim.primitives.region import Nodes, Region
from nnapi_shim.primitives.storage import Reshape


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


def nodes_of(node: Node[Any]) -> Nodes:
    return node.op.inner_nodes() if type(node.op) is Region else (node,)


def stages_of(node: Node[Any]) -> tuple[list[Stage], list[Node[Any]]]:
    """The stages of a node or region, and the nodes that are left for after the last.

    Only a depthwise block has several: an expansion, the DepthwiseConv, a projection.
    """
    nodes = nodes_of(node)
    layers = list(filter(_is_layer, nodes))
    if len(layers) == len(nodes):
        return [Stage(layer, layer.output) for layer in layers], []
    matcher = _Matcher(nodes)
    return list(map(matcher.stage, layers)), matcher.rest
