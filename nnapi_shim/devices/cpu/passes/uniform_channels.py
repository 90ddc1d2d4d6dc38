"""Channels that are the same in every pixel, as a pyramid's image-level branch makes them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nnapi_shim.graph import Array, Graph, Node, Tensor, derive
from nnapi_shim.graph.rewrite import remove_dead_nodes, replace_nodes
from nnapi_shim.primitives import Primitive, Window
from nnapi_shim.primitives.convolution import Conv
from nnapi_shim.primitives.image import ResizeBilinear
from nnapi_shim.primitives.movement import Concat
from nnapi_shim.primitives.storage import Reshape

# A computed bias has the filter packed in every run, which costs as much as some dozen pixels.
_MIN_PIXELS = 128


def fold_uniform_channels(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Moves what a float32 1x1 convolution makes of one upsampled pixel into its bias."""
    if not graph.has(ResizeBilinear):
        return graph
    producers = graph.producers()

    def fold(node: Node[Primitive]) -> list[Node[Primitive]]:
        joined = producers.get(node.inputs[0]) if _is_pointwise(node) else None
        parts = joined.inputs if joined is not None and joined.op == Concat(3) else ()
        for index, part in enumerate(parts):
            if pixel := _only_pixel(producers.get(part)):
                return _split(node, parts, index, pixel)
        return [node]

    folded = replace_nodes(graph, fold)
    return graph if folded.nodes == graph.nodes else remove_dead_nodes(folded)


def _is_pointwise(node: Node[Any]) -> bool:
    op = node.op
    if not isinstance(op, Conv) or (op.rows, op.columns, op.groups) != (Window(), Window(), 1):
        return False
    image, weights, _ = node.inputs
    batch, height, width, _ = image.shape
    is_worthwhile = batch == 1 and height * width >= _MIN_PIXELS
    return is_worthwhile and image.type.is_float and weights.is_constant


def _only_pixel(node: Node[Any] | None) -> Tensor | None:
    """The single pixel that the node upsamples, if that is what it does."""
    if node is None or not isinstance(node.op, ResizeBilinear):
        return None
    return node.inputs[0] if node.inputs[0].shape[1:3] == (1, 1) else None


def _channels(weights: Tensor, kept: Sequence[int]) -> Array:
    return weights.array[..., kept]


def _split(
    conv: Node[Any], parts: tuple[Tensor, ...], index: int, pixel: Tensor
) -> list[Node[Primitive]]:
    image, weights, bias = conv.inputs
    first = sum(part.shape[3] for part in parts[:index])
    uniform, channels = range(first, first + pixel.size), range(weights.shape[3])
    for_pixel, for_others = (
        derive(weights.type.with_shape((*weights.shape[:3], len(kept))), _channels, weights, kept)
        for kept in (uniform, (*channels[: uniform.start], *channels[uniform.stop :]))
    )

    sums, new_bias = bias.with_shape((1, 1, 1, bias.size)), bias.with_shape(bias.shape)
    nodes: list[Node[Primitive]] = [
        Node(Conv(), (pixel, for_pixel, bias), (sums,), conv.origin),
        Node(Reshape(), (sums,), (new_bias,), conv.origin),
    ]
    others = parts[:index] + parts[index + 1 :]
    if len(others) > 1:
        narrower = image.with_shape((*image.shape[:3], for_others.shape[3]))
        nodes.append(Node(Concat(3), others, (narrower,), conv.origin))
        others = (narrower,)
    return [*nodes, replace(conv, inputs=(*others, for_others, new_bias))]
