"""Regions of several convolutions: depthwise blocks, and those that write into one Concat."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from nnapi_shim._ffi import ffi
from nnapi_shim.devices.cpu.passes.stages import Stage, nodes_of, stages_of
from nnapi_shim.graph import Graph, Node
from nnapi_shim.graph.rewrite import fuse_pairs
from nnapi_shim.primitives import Primitive, Window
from nnapi_shim.primitives.convolution import (
    Conv,
    Convolution,
    DepthwiseConv,
)
from nnapi_shim.primitives.movement import Concat
from nnapi_shim.primitives.region import Region

_MAX_I8_TAPS: int = ffi.integer_const("NK_MAX_DEPTHWISE_I8_TAPS")


class Join(Region):
    """Its anchor is a Concat of channels. Each node of its prologue writes a part in place."""


def _convolutions(node: Node[Any]) -> list[Node[Any]]:
    return [each for each in nodes_of(node) if isinstance(each.op, Convolution)]


def _last_stage(node: Node[Any]) -> Stage | None:
    """None unless it is convolutions, and its result is the image that the last kernel writes."""
    if isinstance(node.op, Convolution):
        return Stage(node, node.output)
    stages, rest = stages_of(node)
    is_all = stages and not rest and node.output.shape == stages[-1].node.output.shape
    return stages[-1] if is_all else None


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
        stage = _last_stage(producer) if may_follow(first[-1], second[0]) else None
        if stage is None or stage.addition:
            return None
        nodes = nodes_of(producer) + nodes_of(consumer)
        at = next(i for i, node in enumerate(nodes) if isinstance(node.op, DepthwiseConv))
        return Region(nodes[:at], nodes[at], nodes[at + 1 :]).as_node()

    has_depthwise = any(isinstance(n.op, DepthwiseConv) for x in graph.nodes for n in nodes_of(x))
    return fuse_pairs(graph, fuse) if has_depthwise else graph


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
        if isinstance(join, Concat) and join.axis == 3 and consumer.output.rank == 4:
            join = Join((), consumer, ())
        if not isinstance(join, Join) or join.anchor is None:
            return None
        if producer.output not in join.anchor.inputs or not _last_stage(producer):
            return None
        return Join((*join.prologue, producer), join.anchor, ()).as_node()

    return fuse_pairs(graph, fuse) if graph.has(Concat) else graph
